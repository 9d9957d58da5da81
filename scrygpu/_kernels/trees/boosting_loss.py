"""Boosting's scores on a GPU, and the gradients and hessians that follow from them."""

import math

import numpy as np

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader

MOST_OUTPUTS = 2048
"""The most classes whose loops stay within Mesa's limit."""
OVERFLOW = "its predictions grew beyond the GPU's range; lower learning_rate"

_LOG_STEP = 2.0**-36
_RESIDUAL_BITS = 52
# Rounding a tree whose largest leaf has fewer steps than this would cost it over 1e-5 of its size.
_FEWEST_STEPS = 2**16
# A Poisson target below this share of the mean is too small to measure its row's rate by.
_NEGLIGIBLE = 1e-6


def loss_cost(rows: int, outputs: int) -> Cost:
    return Cost(100 * rows * outputs, 24 * rows * outputs, dispatches=1)


def drowns_the_rest(y: HostArray) -> bool:
    """Whether a step that suits the largest residual is too coarse for the usual ones."""
    sample = y[:: max(1, len(y) // 10_000)]
    if sample.size == 0:
        return False
    middle = np.median(sample)
    gaps = np.abs(sample[sample != middle] - middle)
    # Not the median, which is next to nothing for targets such as probabilities.
    usual = np.quantile(gaps, 0.9, method="lower") if gaps.size else np.inf
    return bool(np.ptp(y) > usual * 2.0 ** (_RESIDUAL_BITS - 16))


class Scores:
    """Each row's raw predictions, in 64-bit fixed point, so that adding a tree rounds nothing.

    What float32 would lose is taken out first, in float64. For "squared" a score is the residual,
    and for "poisson" the logarithm of the rate over the target. ``loss`` may also be "logistic" or
    "softmax". Weights and residuals are scaled by powers of two, to about one.
    """

    def __init__(
        self, gpu: GpuDevice, loss: str, y: HostArray, weights: HostArray | None, raw: HostArray
    ) -> None:
        rows, outputs = raw.shape
        self.gpu, self.unit_hessians = gpu, loss == "squared" and weights is None
        self._holds_residuals = loss == "squared"
        self._total_weight = rows if weights is None else float(weights.sum())
        self._loss_offset, self._score_unit, self._step = 0.0, 1.0, _LOG_STEP
        if weights is not None and loss in ("squared", "poisson"):
            # A row without weight often holds a placeholder, which must not set the scales.
            y, raw = np.where(weights > 0, y, 0), np.where(weights[:, None] > 0, raw, 0)
        if loss == "squared":
            raw = raw - y[:, None]
            self._score_unit = _power_of_two_above(raw)
            self._step = self._score_unit * 2.0**-_RESIDUAL_BITS
        elif loss == "poisson":
            units = np.where(y > _NEGLIGIBLE * y.mean(), y, y.mean() or 1)
            given = np.ones(rows) if weights is None else weights
            self._loss_offset = float(given @ (y * (1 - np.log(units))))
            raw = np.where(given > 0, raw[:, 0] - np.log(units), 0)[:, None]
            y, weights = y / units, given * units
        self.hessian_unit = 1.0 if weights is None else _power_of_two_above(weights)
        self.gradient_unit = self.hessian_unit * self._score_unit
        self._reach = np.zeros(outputs)
        starts = [self.to_steps(raw[:, output], output) for output in range(outputs)]

        parts = ceil_div(rows, 256)
        self.values = gpu.empty((outputs, rows, 2), np.int32)
        self.derivatives = gpu.empty((outputs, rows, 2))
        self.magnitudes = gpu.empty((outputs, parts, 2))
        self._losses = gpu.empty((parts,))
        inputs = {} if loss == "squared" else {"targets": gpu.put(y)}
        inputs |= {} if weights is None else {"weights": gpu.put(weights / self.hessian_unit)}
        for output, steps in enumerate(starts):
            gpu.write(self.values[output], steps.view("<i4").reshape(rows, 2))
        self.differentiate = Program(gpu)
        self.differentiate.dispatch(
            shader("boosting_loss", loss=loss, weighted=weights is not None),
            inputs
            | {"scores": self.values, "derivatives": self.derivatives}
            | {"magnitudes": self.magnitudes, "losses": self._losses},
            parts,
            loss_cost(rows, outputs),
            rows=rows,
            outputs=outputs,
            step=self._step / self._score_unit,
        )

    def rounded(self, values: HostArray) -> HostArray:
        """Round a tree's leaves to steps. A residual's step differs from start to start."""
        if self._holds_residuals or np.abs(values).max() < _FEWEST_STEPS * self._step:
            return values
        with np.errstate(all="ignore"):
            return np.rint(values / self._step) * self._step

    def to_steps(self, values: HostArray, output: int) -> HostArray:
        """Convert values that will be added to an output's scores, unless those could overflow."""
        with np.errstate(all="ignore"):
            steps = np.rint(values / self._step)
        self._reach[output] += np.abs(steps).max()
        # Half the range, so that differences between scores fit too.
        if not self._reach[output] < 2.0**62:
            raise PrecisionLost(OVERFLOW)
        return steps.astype("<i8")

    def mean_loss(self) -> float:
        """Read the mean loss, as of the last run of ``differentiate``."""
        with np.errstate(invalid="ignore"):
            total = float(self.gpu.read(self._losses)[0].sum(dtype=float))
        if not math.isfinite(total):
            raise PrecisionLost(OVERFLOW)
        total = total * self.gradient_unit * self._score_unit + self._loss_offset
        return total / self._total_weight


def _power_of_two_above(values: HostArray) -> float:
    return math.ldexp(1, math.frexp(float(np.abs(values).max()))[1])
