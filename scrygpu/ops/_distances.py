"""Distances between rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import distance_costs, distance_matrix
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.placement import effective_device
from scrygpu._dispatch.route import Op, Route, refusal, stays_as_it_is
from scrygpu._kernels.neighbors.distances import power_sums
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.precision import FLOAT32_MAX, FLOAT32_TINY, largest_magnitude
from scrygpu._runtime.program import Device, HostArray
from scrygpu.ops._array import Array
from scrygpu.ops._functions import add
from scrygpu.ops._operands import as_floats, as_operand
from scrygpu.ops._run import Output, Plan, Split, is_plainly_for_cpu, run

_OP = "squared_distances"
_METRIC = Metric(squared=True)


def squared_distances(X: ArrayLike | Array, Y: ArrayLike | Array, *, device: str = "auto") -> Any:
    """Compute ``((X[i] - Y[j]) ** 2).sum()`` for each pair, within 1e-5 however close they are.

    Parameters
    ----------
    X : array-like or Array of shape (m, n_features)
    Y : array-like or Array of shape (n, n_features)
    device : {"auto", "cpu", "gpu", "gpu:N"}
        "auto" sends large float32 jobs to a hardware GPU. "gpu" also takes other dtypes, and
        returns float32.

    Returns
    -------
    ndarray of shape (m, n), or Array if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.squared_distances([[0.0, 0.0]], [[3.0, 4.0], [0.0, 0.0]], device="cpu")
    array([[25.,  0.]])
    """
    operands: dict[str, Any] = {"X": as_operand(_OP, "X", X), "Y": as_operand(_OP, "Y", Y)}
    left, right = operands.values()
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[1]:
        raise ValueError(
            f"{_OP}: X has shape {left.shape} and Y {right.shape}, but they must be matrices with "
            "the same number of columns."
        )
    if "c" in (left.dtype.kind, right.dtype.kind):
        raise TypeError(f"{_OP}: X and Y must be real, not {left.dtype} and {right.dtype}.")
    if any(isinstance(x, Array) for x in operands.values()):
        return _resident({name: as_floats(_OP, name, x) for name, x in operands.items()}, device)

    dtype = np.result_type(left, right, np.float32)

    def compute(chosen: Device) -> HostArray:
        return _distances(chosen, left, right, np.float32 if chosen.is_gpu else dtype)

    # A large result goes through execute, so that an error about its size names the op.
    is_small = len(left) * len(right) < 2**24
    if is_small and is_plainly_for_cpu(device, 2 * len(left) * right.size, "distances"):
        return compute(CPU)
    is_wider = dtype != np.float32
    stays = is_wider and effective_device(device) == "auto"
    slower = stays_as_it_is(dtype) if stays else None
    on_gpu, on_cpu = distance_costs(_METRIC, len(left), *right.shape)
    refused = refusal(_METRIC.gpu_problem(left.shape[1]), slower=slower)
    obstacle = (lambda _: _range_problem(left, right)) if is_wider else None
    routes = [Route("gpu", on_gpu, compute, "", refused, obstacle), Route("cpu", on_cpu, compute)]
    return execute(Op(_OP, "distances"), routes, device)[0]


def _resident(operands: dict[str, Any], requested: str) -> Any:
    left, right = operands.values()
    shape, width = (len(left), len(right)), left.shape[1]

    def numpy_form(X: HostArray, Y: HostArray) -> HostArray:
        return _distances(CPU, X, Y, np.float32)

    def in_halves(middle: int, gpu: str) -> Any:
        first, second = (
            _resident({name: x[:, half] for name, x in operands.items()}, gpu)
            for half in (slice(middle), slice(middle, None))
        )
        return add(first, second, out=first)

    def plan() -> Plan:
        return Plan(
            lambda program, _, *tensors: power_sums(program, 2, *tensors),
            [(left, "m."), (right, "n.")],
            [Output(shape, np.float32, "mn")],
            Split(width, in_halves, shortest=1),
        )

    if _METRIC.gpu_problem(width):  # too wide for one float32 sum
        return in_halves(width // 2, requested)
    return run(_OP, requested, operands, numpy_form, plan)


def _distances(device: Device, left: HostArray, right: HostArray, dtype: Any) -> HostArray:
    """Return the matrix. Rows with NaN or infinity have no error bound, and are measured."""
    bad_left, bad_right = (np.asarray(~np.isfinite(x).all(axis=1)) for x in (left, right))
    if not (bad_left.any() or bad_right.any()):
        return distance_matrix(device, _METRIC, left, right, dtype)
    clean = (np.where(bad[:, None], 0, x) for bad, x in ((bad_left, left), (bad_right, right)))
    out = distance_matrix(device, _METRIC, next(clean), next(clean), dtype)
    out[bad_left] = _METRIC.between_all(left[bad_left], right)
    out[:, bad_right] = _METRIC.between_all(left, right[bad_right])
    return out


def _range_problem(left: HostArray, right: HostArray) -> str | None:
    largest = max(largest_magnitude(left), largest_magnitude(right))
    if largest == 0 or FLOAT32_TINY**0.5 < largest < (FLOAT32_MAX / 4 / left.shape[1]) ** 0.5:
        return None
    return f"the squares of values up to {largest:.3g} go beyond float32's range; rescale them"
