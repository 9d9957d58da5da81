"""A validated training set, in the form that the kernels take."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.mlp.architecture import Architecture, parameters_of
from scrygpu._algorithms.mlp.table import Table
from scrygpu._dispatch.legacy import Job
from scrygpu._kernels.mlp.losses import Loss
from scrygpu._kernels.mlp.sparse import WIDEST_SPARSE
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.precision import FLOAT32_MAX, beyond_float32, largest_magnitude, range_problem
from scrygpu._runtime.program import Device, DeviceArray, HostArray

# SciPy takes about this many times as long for each stored entry as BLAS does for each dense one.
_SPARSE_PENALTY = 20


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

    @staticmethod
    def of(
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: HostArray | None,
        dropout: tuple[float, ...] = (),
    ) -> "Problem":
        """``y`` is two-dimensional, and binarised for a classifier."""
        architecture = Architecture.of(estimator, dropout)
        if architecture.loss == "none":
            raise ValueError(f"No loss goes with out_activation_={estimator.out_activation_!r}.")
        if y.shape[1] != architecture.widths[-1]:
            raise ValueError(
                f"y has {y.shape[1]} outputs, but {type(estimator).__name__} was fitted with "
                f"{architecture.widths[-1]}."
            )
        dtype = np.result_type(X.dtype, estimator.coefs_[0].dtype)
        if sample_weight is not None and not _suits_float32(largest_magnitude(sample_weight) or 1):
            dtype = np.dtype(np.float64)
        y = y.toarray() if issparse(y) else y
        if architecture.loss == "softmax":
            targets = y.argmax(axis=1)
        else:
            with np.errstate(over="ignore"):
                targets = np.ascontiguousarray(y, dtype)
            if not np.isfinite(targets).all():
                dtype, targets = np.dtype(np.float64), np.ascontiguousarray(y, np.float64)
        weights = None if sample_weight is None else np.ascontiguousarray(sample_weight, dtype)
        shape = {"huber": "delta", "quantile": "quantile"}.get(architecture.loss)
        X = X.tocsr() if issparse(X) else X
        return Problem(
            architecture,
            X,
            targets,
            weights,
            dtype,
            shape=getattr(estimator, shape) if shape else 0.0,
        )

    def job(self, estimator: Any, method: str, cost: Cost) -> Job:
        """Describe a fit whose arithmetic is ``cost``, adding the trip of the data and weights."""
        stored = 2 * self.X.nnz if issparse(self.X) else math.prod(self.X.shape)
        moved = Cost(transfer_bytes=4 * (stored + self.targets.size + 4 * self.architecture.size))
        job = Job(
            f"{type(estimator).__name__}.{method}",
            "mlp",
            cost + moved,
            self.dtype.itemsize,
            obstacle=lambda _: self._range_problem(estimator),
        )
        suit_to_sparse(job, self.X)
        return job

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
            raise PrecisionLost("training went beyond float32's range")

    def _range_problem(self, estimator: Any) -> str | None:
        if self.dtype == np.float32:
            return None
        x, y = largest_magnitude(stored_values(self.X)), largest_magnitude(self.targets)
        if why := range_problem("X", x) or range_problem("y", y) or parameter_problem(estimator):
            return why
        # Adam squares gradients, and a regressor's grow with X twice over: input times residual.
        gradient = x * max(x, y) if self.architecture.loss in ("squared", "poisson") else x
        if 100 * max(gradient, y) > FLOAT32_MAX**0.5:
            return f"with values up to {max(x, y):.3g}, squared gradients go beyond float32's range"
        if self.weights is not None and self.weights.any():
            sizes = np.abs(self.weights[self.weights != 0])
            if not (_suits_float32(sizes.min()) and _suits_float32(sizes.max())):
                return "sums over sample_weight could go beyond float32's range"
        return rate_problem(estimator)


def rate_problem(estimator: Any) -> str | None:
    """Say so if a number that steers training is beyond float32's range."""
    numbers = ("alpha", "epsilon", "learning_rate_init")
    return beyond_float32(**{n: np.array(getattr(estimator, n), float) for n in numbers})


def stored_values(X: Any) -> HostArray:
    values: HostArray = X.data if issparse(X) else X
    return values


def suit_to_sparse(job: Job, X: Any) -> None:
    """A GPU multiplies a dense minibatch, where the CPU visits the stored entries alone."""
    if issparse(X):
        job.cpu_slowness = min(1, max(0.2, _SPARSE_PENALTY * X.nnz / math.prod(X.shape)))
        if X.shape[1] > WIDEST_SPARSE:
            job.unsupported = f"the GPU kernel takes up to {WIDEST_SPARSE:,} sparse features"


def _suits_float32(weight: float) -> bool:
    """Whether sums of such sample weights, and their reciprocals, stay well within range."""
    return 1e-15 < weight < 1e15


def parameter_problem(estimator: Any) -> str | None:
    """Say so if the fitted weights are beyond float32's range. Vanishing ones do no harm."""
    arrays = parameters_of(estimator)
    return range_problem("coefs_", max(1.0, *(largest_magnitude(array) for array in arrays)))
