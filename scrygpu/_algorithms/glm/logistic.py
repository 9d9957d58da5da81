"""L-BFGS for logistic regression: a GPU descends in float32, and float64 finishes if it must."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult
from scipy.sparse import issparse

from scrygpu._algorithms.glm import lbfgs
from scrygpu._algorithms.glm.objective import GpuObjective, in_float64
from scrygpu._algorithms.glm.scaling import LARGEST_USUAL, Standardised
from scrygpu._algorithms.glm.sparse import SparseFeatures
from scrygpu._dispatch.sparse_rows import upload_cost, windows
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._kernels.sparse.product import sparse_matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

# Nobody knows when a fit will converge, so its cost counts on no more evaluations than this.
_EVALUATIONS_COUNTED_ON = 40
# Rare features have small gradients, so these fits meet `tol` sooner.
_SPARSE_EVALUATIONS = 15
# The host's seconds in an iteration: for a parameter in our update and in SciPy's, for a score's
# loss, and for a sparse entry and each of its terms.
_UPDATE_SECONDS, _SCIPY_SECONDS, _LOSS_SECONDS = 3e-8, 8e-8, 5e-9
_ENTRY_SECONDS, _TERM_SECONDS = 1e-9, 4e-10
# A float32 gradient is good to about this much of a feature's size.
_GRADIENT_NOISE = 1e-6
# Float64 starts with no curvature, so its first small gains are no sign that it has stalled.
_STALLED_IN_SINGLE, _STALLED_IN_DOUBLE = 1e-9, 0.0
# Below this gradient, a step gains less than the rounding of a float64 loss.
_FINEST_GRADIENT = 1e-7
# As shares of the loss: its rounding in float32, and a change that the slopes give more exactly.
_LOSS_NOISE, _SMALL_CHANGE = 1e-6, 2e-5
_LONG_HISTORY = 2**14

Evaluate = Callable[[HostArray], tuple[float, HostArray]]
Report = Callable[[HostArray], bool]
"""Is given the parameters after each iteration, and says whether to stop."""


def fit_costs(X: Any, shape: tuple[int, int], classes: int, max_iter: int) -> tuple[Cost, Cost]:
    """Return the costs on a GPU and in scikit-learn. ``X`` has not been checked yet."""
    (rows, width), outputs = shape, classes if classes > 2 else 1
    size = (width + 1) * outputs
    update = Cost(0, 0, 2, 8 * size, 1, _UPDATE_SECONDS * size)
    on_cpu = Cost(host_seconds=_SCIPY_SECONDS * size + _LOSS_SECONDS * rows * outputs)
    if issparse(X):
        products, upload = (
            sparse_matmul_cost(rows, X.nnz, outputs) * 2,
            upload_cost(X, transposed=True),
        )
        on_cpu += Cost(host_seconds=2 * X.nnz * (_ENTRY_SECONDS + _TERM_SECONDS * outputs))
    else:
        products = matmul_cost(1, rows, width, outputs) * 2
        itemsize = 4 if getattr(X, "dtype", None) == np.float32 else 8
        upload = Cost(memory_bytes=28 * rows * width, transfer_bytes=itemsize * rows * width)
        on_cpu += products.on_cpu(itemsize)
    count = min(max_iter, _SPARSE_EVALUATIONS if issparse(X) else _EVALUATIONS_COUNTED_ON)
    return (products + update) * count + upload, on_cpu * count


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
        harmless = min(LARGEST_USUAL, max(1, tol / _GRADIENT_NOISE) ** 0.5)
        self._data = SparseFeatures(X, harmless) if issparse(X) else Standardised(X)
        self._labels, self._weights = labels, weights
        self._strength, self._fit_intercept = strength, fit_intercept
        self._tol, self._max_iter = tol, max_iter
        self._parameters, self._iterations = start, 0
        self._units: _Units | None = None

    def objective_on(self, device: Device) -> Evaluate | None:
        """Measure the features, and choose the units. A GPU also gets the rows, and evaluates."""
        data, outputs = self._data, self._parameters.shape[1]
        objective: GpuObjective | None = None
        build = partial(GpuObjective, device, data, self._labels, self._weights, outputs)
        if not device.is_gpu:
            data.measure()
        elif isinstance(data, Standardised):
            objective = largest_that_fits(build, data.shape[0])
            data.fill(objective.rows)
        else:
            objective = largest_that_fits(build, *windows(data.X))
            data.fill(objective.rows)
        if not np.isfinite(data.size).all():
            raise Unsupported("the squares of these values go beyond float64's range; scale X")
        if data.size.max() > LARGEST_USUAL:
            # A unit that also covers the penalty's curvature, so that small features stay tame.
            origin = data.mean * self._fit_intercept
            spread = np.hypot(data.scale, data.mean - origin)
            self._units = _Units(origin, np.hypot(spread, 2 * self._strength**0.5))
        if objective is None:
            return None
        # On large features the slopes are noisy too, and float64 finishes once float32 stalls.
        evaluate = partial(self._on_gpu, objective)
        return evaluate if self._units else _steadied(evaluate)

    def solve(self, objective: Evaluate, report: Report) -> OptimizeResult:
        """Descend on a GPU, and finish in float64 if float32 cannot prove ``tol``."""
        # A long history is read twice as fast in float32, which rounds less than the gradient has.
        is_long = self._parameters.size > _LONG_HISTORY and self._units is None
        result = self._descend(objective, _STALLED_IN_SINGLE, report, "f4" if is_long else "f8")
        # Sparse features are not centred, so their size enters the scores' rounding too.
        largest = self._data.size.max(initial=1) ** (1 + isinstance(self._data, SparseFeatures))
        trusted = result.met_tol and self._tol >= _GRADIENT_NOISE * largest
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

    def _descend(
        self, evaluate: Evaluate, stalled: float, report: Report, dtype: str = "f8"
    ) -> OptimizeResult:
        """Run L-BFGS, and stop as scikit-learn does: on the gradient in the features' own units."""
        state, units = OptimizeResult(met_tol=False, settled=False, stopped=False), self._units

        def in_units(flat: HostArray) -> tuple[float, HostArray]:
            scaled = flat.reshape(self._parameters.shape)
            parameters = units.restore(scaled) if units else scaled
            loss, gradient = evaluate(parameters)
            pull = self._strength * parameters[:-1]
            loss += float(np.vdot(pull, parameters[:-1])) / 2
            gradient[:-1] += pull
            gradient[-1] *= self._fit_intercept
            steepest = max(gradient.max(), -gradient.min())
            state.trial, state.met_tol = parameters, steepest <= self._tol
            if units:
                gradient[:-1] -= np.outer(units.origin, gradient[-1])
                gradient[:-1] /= units.scale[:, None]
                steepest = np.abs(gradient).max()
            state.flat = steepest <= max(self._tol, _FINEST_GRADIENT)
            return loss, gradient.ravel()

        ending = lbfgs.Ending(0)
        try:
            flat = (units.convert(self._parameters) if units else self._parameters).ravel()
            steps = lbfgs.descend(in_units, lbfgs.Point(flat, *in_units(flat)), stalled, dtype)
            state.settled = state.flat
            while not (state.met_tol or state.stopped or ending.status):
                if ended := next(steps):
                    # The last point that was tried may not have been taken.
                    ending, state.met_tol = ended, False
                    break
                self._parameters, self._iterations = state.trial, self._iterations + 1
                state.settled, state.stopped = state.flat, report(state.trial)
                if self._iterations >= self._max_iter:
                    ending = lbfgs.out_of_iterations()
        except PrecisionLost:
            ending, state.met_tol = lbfgs.Ending(2, "overflow"), False
        # A line search that fails at the optimum has met rounding, and is no cause for a warning.
        done = state.met_tol or state.stopped or (ending.status == 2 and state.settled)
        state.update(status=0 if done else ending.status, message=ending.message)
        return OptimizeResult(state, x=self._parameters, nit=self._iterations)

    def _on_gpu(self, objective: GpuObjective, parameters: HostArray) -> tuple[float, HostArray]:
        data = self._data
        units = _Units(data.mean, data.scale) if isinstance(data, Standardised) else None
        with np.errstate(over="ignore"):
            loss, gradient = objective(units.convert(parameters) if units else parameters)
        if (classes := parameters.shape[1]) > 1:
            # It sums to zero over the classes. Nothing else would stop rounding's drift that way.
            gradient -= gradient @ np.full((classes, 1), 1 / classes)
        if units:
            gradient[:-1] *= units.scale[:, None]
            gradient[:-1] += np.outer(units.origin, gradient[-1])
        return loss, gradient

    def _in_float64(self, parameters: HostArray) -> tuple[float, HostArray]:
        return in_float64(self._data.on_host(), self._labels, self._weights, parameters)


class _Units(NamedTuple):
    """The features as (X − origin) / scale."""

    origin: HostArray
    scale: HostArray

    def convert(self, parameters: HostArray) -> HostArray:
        """Return the parameters that give the same scores in these units."""
        weights = parameters[:-1]
        return np.vstack([weights * self.scale[:, None], parameters[-1] + self.origin @ weights])

    def restore(self, scaled: HostArray) -> HostArray:
        weights = scaled[:-1] / self.scale[:, None]
        return np.vstack([weights, scaled[-1] - self.origin @ weights])


def _steadied(evaluate: Evaluate) -> Evaluate:
    """Take small changes of a float32 loss from the slopes, by the trapezoid rule.

    Near the optimum a step changes the loss by little more than its rounding, which would sway
    the line search, and at last stall it.
    """
    last: tuple[HostArray, HostArray, float, float] | None = None

    def steady(parameters: HostArray) -> tuple[float, HostArray]:
        nonlocal last
        measured, gradient = evaluate(parameters)
        loss = measured
        if last:
            before, slopes, measured_before, loss_before = last
            change = measured - measured_before
            if abs(change) <= _SMALL_CHANGE * measured:
                estimate = float(np.vdot(gradient + slopes, parameters - before)) / 2
                if abs(estimate - change) <= _LOSS_NOISE * measured:
                    loss = loss_before + estimate
        last = parameters, gradient.copy(), measured, loss
        return loss, gradient

    return steady
