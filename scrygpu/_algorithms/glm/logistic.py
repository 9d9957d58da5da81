"""L-BFGS for logistic regression: a GPU descends in float32, and float64 finishes if it must."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.objective import Objective
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.legacy import logistic_objective
from scrygpu._compat.mlp.overflow import Float32OverflowError
from scrygpu._dispatch.legacy import give_up_on_gpu, reason_for
from scrygpu._runtime.errors import DeviceFaultError
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device, HostArray

# Features with a root mean square above this are ill-conditioned beside the intercept.
_LARGEST_USUAL = 10.0
# A float32 gradient is good to about this much of a feature's size.
_GRADIENT_NOISE = 1e-6
# Outliers rule a feature whose standard deviation is this many times its usual deviation.
_MOST_SPREAD = 100
# Float64 starts with no curvature, so its first small gains are no sign that it has stalled.
_STALLED_IN_SINGLE, _STALLED_IN_DOUBLE = 1e-9, 0.0
# Below this gradient, a step gains less than the rounding of a float64 loss.
_FINEST_GRADIENT = 1e-7

Report = Callable[[HostArray], None]
"""Is given the parameters after each iteration."""


def is_badly_scaled(X: HostArray) -> bool:
    """Every row counts, since one outlier can stall a fit. Non-finite data is not judged."""
    with np.errstate(all="ignore"):
        largest = np.einsum("ij,ij->j", X, X).max() / len(X)
    return bool(largest > _LARGEST_USUAL**2 and (largest < np.inf or np.isfinite(X).all()))


@dataclass(frozen=True)
class Standardised:
    """(X − mean) / scale in float32, made a few rows at a time as a table uploads them."""

    X: HostArray
    mean: HostArray
    scale: HostArray
    """Where outliers rule a feature, these two describe the other rows."""
    size: HostArray
    """Each feature's root mean square."""

    @staticmethod
    def of(X: HostArray) -> "Standardised":
        sample = sample_rows(X)
        guess = middle(sample)

        def moments(part: slice) -> list[HostArray]:
            with np.errstate(all="ignore"):
                block = X[part] - guess
                return [block.sum(axis=0), np.einsum("ij,ij->j", block, block)]

        with np.errstate(all="ignore"):
            sums, squares = (
                total / len(X) for total in sum_over_blocks(moments, *X.shape, heavy=False)
            )
            mean, spread = guess + sums, np.sqrt(np.maximum(squares - sums**2, 0))
            # The median of the deviations that are not zero, which suits sparse features too.
            gaps = np.sort(np.abs(sample - guess), axis=0)
            halfway = (np.count_nonzero(gaps == 0, axis=0) + len(gaps) - 1) // 2
            usual = gaps[halfway, np.arange(X.shape[1])]
            ruled = (usual > 0) & (spread > _MOST_SPREAD * usual)
            scale, size = np.where(ruled, usual, spread), np.hypot(mean, spread)
        return Standardised(
            X, np.where(ruled, guess, mean), np.where(scale > 1e-150, scale, 1), size
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> HostArray:
        block = self.X[rows] - self.mean
        narrowed = np.empty(block.shape, np.float32)
        with np.errstate(over="ignore"):  # the first evaluation notices
            np.divide(block, self.scale, out=narrowed)
        return narrowed


class LogisticSolver:
    """Minimises the mean loss plus ``strength`` / 2 times the squared weights.

    Parameters are (features + 1, outputs), with the intercepts last. On features of usual sizes the
    steps are scikit-learn's. On others they are taken in standardised units, and so go further.
    """

    def __init__(
        self,
        device: Device,
        data: Standardised,
        labels: HostArray,
        weights: HostArray | None,
        outputs: int,
        *,
        strength: float,
        fit_intercept: bool,
    ) -> None:
        self._data, self._strength = data, strength
        self._fit_intercept, self._shape = fit_intercept, (data.shape[1] + 1, outputs)
        architecture = Architecture(
            (data.shape[1], outputs), "identity", "logistic" if outputs == 1 else "softmax"
        )
        targets = labels[:, None].astype(np.float32) if outputs == 1 else labels
        shares = None if weights is None else weights / np.abs(weights).max()
        problem = Problem(architecture, data, targets, shares, np.dtype(float), clipped=False)
        self._has_gpu = device.is_gpu
        self._survived: tuple[type[DeviceFaultError], ...] = ()
        if device.is_gpu:
            self._objective = largest_that_fits(
                lambda size: Objective(device, problem, 0, size), len(data)
            )

        self._in_float64 = logistic_objective(data.X, labels, weights, outputs, strength)

        self._largest = max(1.0, float(data.size.max()))
        self._origin, self._units = np.zeros(data.shape[1]), np.ones(data.shape[1])
        if self._largest > _LARGEST_USUAL:
            # A unit that also covers the penalty's curvature, so that small features stay tame.
            self._origin = data.mean * fit_intercept
            spread = np.hypot(data.scale, data.mean - self._origin)
            self._units = np.hypot(spread, 2 * strength**0.5)

    def solve(
        self,
        op: str,
        start: HostArray,
        tol: float,
        max_iter: int,
        report: Report,
        *,
        resumes: bool = False,
    ) -> OptimizeResult:
        """Return SciPy's result, with ``x`` as parameters and the iterations of both stages.

        If it ``resumes``, float64 goes on from where a GPU gave up, and ``fault`` says why.
        """
        if not self._has_gpu:
            return self._descend(self._in_float64, start, tol, max_iter, _STALLED_IN_DOUBLE, report)
        self._survived = (DeviceFaultError,) if resumes else ()
        result = self._descend(self._on_gpu, start, tol, max_iter, _STALLED_IN_SINGLE, report)
        if fault := result.get("fault"):
            give_up_on_gpu(op, fault)
        trusted = result.met_tol and tol >= _GRADIENT_NOISE * self._largest
        if trusted or result.status == 1 or 0 < max_iter <= result.nit:
            return result
        used = result.nit
        result = self._descend(
            self._in_float64, result.x, tol, max_iter - used, _STALLED_IN_DOUBLE, report
        )
        result.fault = fault
        if result.nit and not fault:
            reason = (
                f"float32 cannot reach tol={tol:g}, so float64 took the last {result.nit} steps"
            )
            note_decision(f"{op} (float64)", "cpu", reason)
        result.nit += used
        return result

    def _descend(
        self,
        evaluate: Any,
        start: HostArray,
        tol: float,
        max_iter: int,
        stalled: float,
        report: Report,
    ) -> OptimizeResult:
        """Stop as scikit-learn does, on the gradient in the features' own units."""
        state = OptimizeResult(x=start, nit=0, calls=0, met_tol=False, settled=False)

        def in_units(flat: HostArray) -> tuple[float, HostArray]:
            scaled = flat.reshape(self._shape)
            parameters = _from_units(scaled, self._origin, self._units)
            loss, gradient = evaluate(parameters)
            gradient[-1] *= self._fit_intercept
            state.trial, state.met_tol = parameters, np.abs(gradient).max() <= tol
            gradient[:-1] -= np.outer(self._origin, gradient[-1])
            gradient[:-1] /= self._units[:, None]
            state.calls += 1
            state.flat = np.abs(gradient).max() <= max(tol, _FINEST_GRADIENT)
            state.settled |= state.calls == 1 and state.flat
            # A gradient of zero tells SciPy that the very first point will do.
            return loss, gradient.ravel() * (state.calls > 1 or not state.met_tol)

        def accept(_: HostArray) -> None:
            state.x, state.nit, state.settled = state.trial, state.nit + 1, state.flat
            report(state.x)
            if state.met_tol:
                raise StopIteration

        options = {"maxiter": max_iter, "maxls": 50, "gtol": 0, "ftol": stalled}
        try:
            flat = _to_units(start, self._origin, self._units).ravel()
            outcome = minimize(
                in_units, flat, method="L-BFGS-B", jac=True, callback=accept, options=options
            )
        except Float32OverflowError:
            outcome, state.met_tol = OptimizeResult(status=2, message="overflow"), False
        except self._survived as error:
            outcome, state.met_tol = OptimizeResult(status=2, message="fault"), False
            state.fault = reason_for(error)
        # A line search that fails at the optimum has met rounding, and is no cause for a warning.
        done = state.met_tol or (outcome.status == 2 and state.settled)
        state.update(status=0 if done else outcome.status, message=outcome.message)
        return state

    def _on_gpu(self, parameters: HostArray) -> tuple[float, HostArray]:
        mean, scale = self._data.mean, self._data.scale
        with np.errstate(over="ignore"):
            loss, flat = self._objective(_to_units(parameters, mean, scale).ravel())
        gradient, weights = flat.reshape(self._shape), parameters[:-1]
        if self._shape[1] > 1:
            # It sums to zero over the classes. Nothing else would stop rounding's drift that way.
            gradient -= gradient.mean(axis=1, keepdims=True)
        gradient[:-1] = gradient[:-1] * scale[:, None] + np.outer(mean, gradient[-1])
        gradient[:-1] += self._strength * weights
        return loss + self._strength / 2 * float(np.square(weights).sum()), gradient


def _to_units(parameters: HostArray, origin: HostArray, units: HostArray) -> HostArray:
    """The parameters that give the same scores on (X − origin) / units."""
    weights = parameters[:-1]
    return np.vstack([weights * units[:, None], parameters[-1] + origin @ weights])


def _from_units(scaled: HostArray, origin: HostArray, units: HostArray) -> HostArray:
    weights = scaled[:-1] / units[:, None]
    return np.vstack([weights, scaled[-1] - origin @ weights])
