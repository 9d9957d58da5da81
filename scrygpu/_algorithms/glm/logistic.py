"""L-BFGS for logistic regression: a GPU descends in float32, and float64 finishes if it must."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit, log_softmax

from scrygpu._algorithms.glm.scaling import LARGEST_USUAL, Standardised
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.objective import Objective
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

# Nobody knows when a fit will converge, so its cost counts on no more evaluations than this.
_EVALUATIONS_COUNTED_ON = 40
# A float32 gradient is good to about this much of a feature's size.
_GRADIENT_NOISE = 1e-6
# Float64 starts with no curvature, so its first small gains are no sign that it has stalled.
_STALLED_IN_SINGLE, _STALLED_IN_DOUBLE = 1e-9, 0.0
# Below this gradient, a step gains less than the rounding of a float64 loss.
_FINEST_GRADIENT = 1e-7

Evaluate = Callable[[HostArray], tuple[float, HostArray]]
Report = Callable[[HostArray], bool]
"""Is given the parameters after each iteration, and says whether to stop."""


def fit_cost(rows: int, width: int, classes: int, max_iter: int) -> Cost:
    products = matmul_cost(1, rows, width, classes if classes > 2 else 1) * 2
    evaluation = products + Cost(dispatches=3, readbacks=1)
    upload = Cost(transfer_bytes=8 * rows * width)
    return evaluation * min(max_iter, _EVALUATIONS_COUNTED_ON) + upload


class LogisticSolver:
    """Minimises the mean loss plus ``strength`` / 2 times the squared weights.

    Parameters are (features + 1, outputs), with the intercepts last. On features of usual sizes the
    steps are scikit-learn's. On others they are taken in standardised units, and so go further.
    Results are SciPy's, with ``x`` as parameters and the iterations of both precisions.
    """

    def __init__(
        self,
        X: Any,
        labels: HostArray,
        weights: HostArray | None,
        start: HostArray,
        *,
        strength: float,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        self._X, self._labels, self._weights, self._strength = X, labels, weights, strength
        self._fit_intercept, self._tol, self._max_iter = fit_intercept, tol, max_iter
        self._parameters, self._iterations = start, 0
        data = Standardised(X)
        if isinstance(X, DeviceMatrix) and not np.isfinite(data.size).all():
            data = Standardised(self._on_host())
        if not np.isfinite(data.size).all():
            raise Unsupported("the squares of these values go beyond float64's range; scale X")
        self._data, self._largest = data, max(1.0, float(data.size.max()))
        self._origin, self._units = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self._largest > LARGEST_USUAL:
            # A unit that also covers the penalty's curvature, so that small features stay tame.
            self._origin = data.mean * fit_intercept
            spread = np.hypot(data.scale, data.mean - self._origin)
            self._units = np.hypot(spread, 2 * strength**0.5)

    def objective_on(self, gpu: Device) -> Evaluate:
        """Allocate the model as a network with no hidden layer, over the standardised rows."""
        data, weights, outputs = self._data, self._weights, self._parameters.shape[1]
        architecture = Architecture(
            (data.shape[1], outputs), "identity", "logistic" if outputs == 1 else "softmax"
        )
        rows = data.in_place() if isinstance(data.X, DeviceMatrix) else data
        targets = self._labels[:, None].astype(np.float32) if outputs == 1 else self._labels
        shares = None if weights is None else weights / np.abs(weights).max()
        problem = Problem(architecture, rows, targets, shares, np.dtype(float), clipped=False)
        objective = largest_that_fits(lambda size: Objective(gpu, problem, 0, size), len(data))
        return lambda parameters: self._on_gpu(objective, parameters)

    def solve(self, objective: Evaluate, report: Report) -> OptimizeResult:
        """Descend on a GPU, and finish in float64 if float32 cannot prove ``tol``."""
        result = self._descend(objective, _STALLED_IN_SINGLE, report)
        trusted = result.met_tol and self._tol >= _GRADIENT_NOISE * self._largest
        if trusted or result.stopped or result.status == 1 or 0 < self._max_iter <= result.nit:
            return result
        final = self.solve_in_float64(report)
        if steps := final.nit - result.nit:
            note_float64_step(
                f"float32 cannot reach tol={self._tol:g}, so the CPU took the last {steps} steps; "
                "raise tol to stay on the GPU"
            )
        return final

    def solve_in_float64(self, report: Report) -> OptimizeResult:
        """Go on from the last step that was taken, if any."""
        while True:
            before = self._iterations
            result = self._descend(self._in_float64, _STALLED_IN_DOUBLE, report)
            # An outlier's curvature can stall L-BFGS far from the optimum, until it is forgotten.
            ended = result.met_tol or result.stopped or result.settled
            if ended or result.nit <= before + 1 or result.nit >= self._max_iter:
                return result

    def _descend(self, evaluate: Evaluate, stalled: float, report: Report) -> OptimizeResult:
        """Run L-BFGS, and stop as scikit-learn does: on the gradient in the features' own units."""
        state = OptimizeResult(calls=0, met_tol=False, settled=False, stopped=False)

        def in_units(flat: HostArray) -> tuple[float, HostArray]:
            scaled = flat.reshape(self._parameters.shape)
            parameters = _from_units(scaled, self._origin, self._units)
            loss, gradient = evaluate(parameters)
            loss += self._strength / 2 * float(np.square(parameters[:-1]).sum())
            gradient[:-1] += self._strength * parameters[:-1]
            gradient[-1] *= self._fit_intercept
            state.trial, state.met_tol = parameters, np.abs(gradient).max() <= self._tol
            gradient[:-1] -= np.outer(self._origin, gradient[-1])
            gradient[:-1] /= self._units[:, None]
            state.calls += 1
            state.flat = np.abs(gradient).max() <= max(self._tol, _FINEST_GRADIENT)
            state.settled |= state.calls == 1 and state.flat
            # A gradient of zero tells SciPy that the very first point will do.
            return loss, gradient.ravel() * (state.calls > 1 or not state.met_tol)

        def accept(_: HostArray) -> None:
            self._parameters, self._iterations = state.trial, self._iterations + 1
            state.settled, state.stopped = state.flat, report(state.trial)
            if state.met_tol or state.stopped:
                raise StopIteration

        left = self._max_iter - self._iterations
        options = {"maxiter": left, "maxls": 50, "gtol": 0, "ftol": stalled}
        try:
            flat = _to_units(self._parameters, self._origin, self._units).ravel()
            outcome = minimize(
                in_units, flat, method="L-BFGS-B", jac=True, callback=accept, options=options
            )
        except PrecisionLost:
            outcome, state.met_tol = OptimizeResult(status=2, message="overflow"), False
        # A line search that fails at the optimum has met rounding, and is no cause for a warning.
        done = state.met_tol or state.stopped or (outcome.status == 2 and state.settled)
        state.update(status=0 if done else outcome.status, message=outcome.message)
        return OptimizeResult(state, x=self._parameters, nit=self._iterations)

    def _on_gpu(self, objective: Objective, parameters: HostArray) -> tuple[float, HostArray]:
        mean, scale = self._data.mean, self._data.scale
        with np.errstate(over="ignore"):
            loss, flat = objective(_to_units(parameters, mean, scale).ravel())
        gradient = flat.reshape(parameters.shape)
        if parameters.shape[1] > 1:
            # It sums to zero over the classes. Nothing else would stop rounding's drift that way.
            gradient -= gradient.mean(axis=1, keepdims=True)
        gradient[:-1] = gradient[:-1] * scale[:, None] + np.outer(mean, gradient[-1])
        return loss, gradient

    def _in_float64(self, parameters: HostArray) -> tuple[float, HostArray]:
        """Return the mean loss and its gradient, in blocks so that X is never widened whole."""
        X, weights = self._on_host(), self._weights

        def terms(part: slice) -> list[HostArray]:
            block = np.asarray(X[part], np.float64)
            losses, slopes = _log_loss(block @ parameters[:-1] + parameters[-1], self._labels[part])
            if weights is not None:
                losses, slopes = losses * weights[part], slopes * weights[part, None]
            return [losses.sum(), np.vstack([(slopes.T @ block).T, slopes.sum(axis=0)])]

        loss, gradient = sum_over_blocks(terms, *X.shape, heavy=False)
        total = len(X) if weights is None else weights.sum()
        return float(loss / total), gradient / total

    def _on_host(self) -> Any:
        if isinstance(self._X, DeviceMatrix):
            note_float64_step("this fit needs float64, so X is downloaded; nothing to change")
            self._X = np.asarray(self._X)
        return self._X


def _log_loss(scores: HostArray, labels: HostArray) -> tuple[HostArray, HostArray]:
    """Return each row's loss, and its slopes by the scores."""
    if scores.shape[1] == 1:
        signs = 1 - 2 * labels[:, None]
        return np.logaddexp(0, signs * scores)[:, 0], signs * expit(signs * scores)
    logs, own = log_softmax(scores, axis=1), (np.arange(len(labels)), labels)
    slopes = np.exp(logs)
    slopes[own] -= 1
    return -logs[own], slopes


def _to_units(parameters: HostArray, origin: HostArray, units: HostArray) -> HostArray:
    """Return the parameters that give the same scores on (X − origin) / units."""
    weights = parameters[:-1]
    return np.vstack([weights * units[:, None], parameters[-1] + origin @ weights])


def _from_units(scaled: HostArray, origin: HostArray, units: HostArray) -> HostArray:
    weights = scaled[:-1] / units[:, None]
    return np.vstack([weights, scaled[-1] - origin @ weights])
