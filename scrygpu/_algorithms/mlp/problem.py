"""A validated training set, in the form that the kernels take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.table import Table
from scrygpu._kernels.mlp.losses import Loss
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import Device, DeviceArray, HostArray

OVERFLOW = "training went beyond float32's range, so it was redone; scale X and y"


@dataclass
class Problem:
    architecture: Architecture
    X: Any
    targets: HostArray
    weights: HostArray | None
    dtype: np.dtype[Any]
    """What the CPU computes in."""
    clipped: bool = True
    """Whether a probability counts as no less than the dtype's precision, as in the MLP."""
    shape: float = 0.0
    """The loss's own parameter, if it has one."""
    sources: HostArray | None = None
    """Each target's row of ``X``, where several fits share the rows."""

    def table(self, device: Device, window: int) -> Table:
        return Table(device, self.X, self.targets, self.weights, self.dtype, window, self.sources)

    def loss(self, targets: DeviceArray, weights: DeviceArray | None) -> Loss:
        # scikit-learn clips probabilities by the precision of the input, so both devices do.
        floor = float(np.finfo(self.dtype).eps) if self.clipped else 0.0
        return Loss(self.architecture.loss, targets, weights, floor, self.shape)

    def check_range(self, device: Device, *results: HostArray) -> None:
        """No look at the inputs can rule an overflow out, so results are checked as well."""
        narrowed = device.is_gpu and self.dtype != np.float32
        if narrowed and not all(np.isfinite(result).all() for result in results):
            raise PrecisionLost(OVERFLOW, by_design=True)
