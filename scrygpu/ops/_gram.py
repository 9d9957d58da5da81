"""The Gram matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scrygpu._algorithms.least_squares.streaming import gram_on_gpu, sum_over_blocks
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import Op, gpu_or_cpu, refusal, stays_as_it_is
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.least_squares import gram as kernel
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.memory import spans
from scrygpu._runtime.precision import largest_magnitude, range_problem
from scrygpu._runtime.program import Device, HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array
from scrygpu.ops._operands import as_floats, as_operand
from scrygpu.ops._products import matmul
from scrygpu.ops._run import Output, Plan, Split, is_plainly_for_cpu, run

# BLAS adds a matrix-vector product up in one run, which drifts in float32 beyond this many rows.
_LONGEST_RUN = 512
_ROWS_PER_PRODUCT = 2048


def gram(X: ArrayLike | Array, y: ArrayLike | Array | None = None, *, device: str = "auto") -> Any:
    """``X.T @ X``, and with ``y`` also ``X.T @ y``, in one pass over the rows.

    The rows stream through in chunks, whose products add up in float64, so a long sum loses
    nothing and a memory-mapped ``X`` is never copied whole.

    Parameters
    ----------
    X : array-like or Array of shape (n_rows, n_features)
    y : array-like or Array of shape (n_rows,) or (n_rows, n_targets), optional
    device : {"auto", "cpu", "gpu", "gpu:N"}
        "auto" sends large float32 jobs to a hardware GPU. "gpu" also takes other dtypes, and
        returns float32.

    Returns
    -------
    XtX or (XtX, Xty) : ndarrays, or Arrays if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> XtX, Xty = ops.gram([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0], device="cpu")
    >>> XtX.tolist(), Xty.tolist()
    ([[10.0, 14.0], [14.0, 20.0]], [4.0, 6.0])
    """
    given = {"X": X} if y is None else {"X": X, "y": y}
    operands: dict[str, Any] = {name: as_operand("gram", name, x) for name, x in given.items()}
    _check(operands)
    data = operands["X"]
    if any(isinstance(x, Array) for x in operands.values()):
        floats = {name: _columns(as_floats("gram", name, x)) for name, x in operands.items()}
        results = _resident(floats, device)
    else:
        results = _placed(data, data[:, :0] if y is None else _columns(operands["y"]), device)
    if y is None:
        return results[0]
    return results[0], results[1].reshape((data.shape[1], *operands["y"].shape[1:]))


def _check(operands: dict[str, Any]) -> None:
    shape = operands["X"].shape
    if len(shape) != 2:
        raise ValueError(f"gram: X must have shape (n_rows, n_features), got {shape}.")
    if "y" in operands and (operands["y"].ndim > 2 or operands["y"].shape[:1] != shape[:1]):
        raise ValueError(
            f"gram: X has shape {shape} and y {operands['y'].shape}, but y must be a vector or a "
            "matrix with as many rows."
        )
    for name, x in operands.items():
        if x.dtype.kind == "c":
            raise TypeError(f"gram: {name} must be real, not {x.dtype}.")
    check_result_fits("gram", f"a {shape[1]:,} x {shape[1]:,} matrix", 8 * shape[1] ** 2)


def _columns(y: Any) -> Any:
    return y[:, None] if y.ndim == 1 else y


def _placed(X: HostArray, y: HostArray, requested: str) -> list[Any]:
    (rows, width), targets = X.shape, y.shape[1]
    dtype = np.result_type(X, y, np.float32)
    if is_plainly_for_cpu(requested, 2 * X.size * (width + targets), "gram"):
        return [total.astype(dtype, copy=False) for total in _on_cpu(X, y, dtype)]
    moved = Cost(transfer_bytes=4 * (X.size + y.size + width * width), readbacks=1)

    def compute(device: Device) -> list[HostArray]:
        sums = _on_gpu(device, X, y) if device.is_gpu and X.size else _on_cpu(X, y, dtype)
        return [total.astype(np.float32 if device.is_gpu else dtype, copy=False) for total in sums]

    stays = stays_as_it_is(dtype)
    wider = {"refusal": refusal(slower=stays), "obstacle": lambda _: _range_problem(X, y)}
    cost = kernel.gram_cost(rows, width, targets) + moved
    routes = gpu_or_cpu(cost, compute, dtype.itemsize, **({} if dtype == np.float32 else wider))
    return execute(Op("gram", "gram"), routes, requested)[0]


def _on_gpu(gpu: Any, X: HostArray, y: HostArray) -> list[HostArray]:
    size, room = X.shape[1] * max(X.shape[1], y.shape[1]), gpu.free_elements()
    if size <= gpu.max_elements:
        try:
            return gram_on_gpu(gpu, X, lambda part: (X[part], y[part]), y.shape[1])
        except DeviceMemoryError:
            if size > room:
                raise
    # The symmetric kernel holds its result three times, each in one binding. matmul can cut it.
    sums = [np.zeros((X.shape[1], right.shape[1])) for right in (X, y)]
    for part in spans(len(X), _ROWS_PER_PRODUCT):
        blocks = np.asarray(X[part], np.float32), np.asarray(y[part], np.float32)
        for total, right in zip(sums, blocks, strict=True):
            np.add(total, matmul(blocks[0].T, right, device=gpu.name), out=total)
    return sums


def _on_cpu(X: HostArray, y: HostArray, dtype: np.dtype[Any]) -> list[HostArray]:
    (rows, width), targets = X.shape, y.shape[1]
    if X.size == 0:
        return [np.zeros((width, width)), np.zeros((width, targets))]

    def terms(part: slice) -> list[HostArray]:
        block, right = np.asarray(X[part], dtype), np.asarray(y[part], dtype)
        cross = np.zeros((width, targets), np.result_type(dtype, np.float64))
        for some in spans(len(block), _LONGEST_RUN if dtype == np.float32 and targets else rows):
            cross += block[some].T @ right[some]
        return [block.T @ block, cross]

    if rows <= _LONGEST_RUN:
        block, right = np.asarray(X, dtype), np.asarray(y, dtype)
        with np.errstate(all="ignore"):
            return [block.T @ block, block.T @ right]
    return sum_over_blocks(terms, rows, width, heavy=True)


def _resident(operands: dict[str, Any], requested: str) -> Any:
    """Return a product for each operand."""
    X = operands["X"]

    def numpy_form(data: HostArray, y: HostArray | None = None) -> Any:
        sums = _on_cpu(data, data[:, :0] if y is None else y, np.dtype(np.float32))
        return tuple(sums[: len(operands)])

    def record(program: Program, _: Any, *tensors: Tensor) -> None:
        rights = (None, *tensors[1 : len(operands)])
        for right, out in zip(rights, tensors[len(operands) :], strict=True):
            count = kernel.span_count(len(X), X.shape[1], None if right is None else right.shape[1])
            partials = program.gpu.empty((count, *out.shape))
            kernel.gram(program, tensors[0], right, partials)
            lines, total = partials.reshape((1, count, out.size)), out.reshape((1, 1, out.size))
            reduce(program, "sum", lines, total)

    def in_halves(middle: int, gpu: str) -> Any:
        if len(X) <= max(x.shape[1] for x in operands.values()):
            # Halving the rows would not shrink the result, which is by now the larger.
            return tuple(matmul(X.T, x, device=gpu) for x in operands.values())
        first, second = (
            _resident({name: x[half] for name, x in operands.items()}, gpu)
            for half in (slice(middle), slice(middle, None))
        )
        return tuple(a + b for a, b in zip(first, second, strict=True))

    def plan() -> Plan:
        outputs = [Output((X.shape[1], x.shape[1]), np.float32, "") for x in operands.values()]
        inputs = [(x, "") for x in operands.values()]
        return Plan(record, inputs, outputs, Split(len(X), in_halves, shortest=-1))

    results = run("gram", requested, operands, numpy_form, plan)
    return results if isinstance(results, tuple) else (results,)


def _range_problem(X: HostArray, y: HostArray) -> str | None:
    x = largest_magnitude(X)
    sizes = {"X": x, "y": largest_magnitude(y), "X.T @ X": x * x * len(X)}
    sizes["X.T @ y"] = x * sizes["y"] * len(X)
    return next(filter(None, (range_problem(name, size) for name, size in sizes.items())), None)
