"""Matrix products."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scrygpu._errors import DeviceMemoryError
from scrygpu._kernels import matmul as kernel
from scrygpu._kernels.activations import ACTIVATIONS, activate
from scrygpu._placement import Job, effective_device, place_and_build
from scrygpu._precision import beyond_float32, largest_magnitude, range_problem
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu.ops._array import Array
from scrygpu.ops._operands import as_operand, resident_device, resident_floats

_ALIASES = {None: "identity", "sigmoid": "logistic"}
_SMALLEST_PART = 16


def matmul(a: ArrayLike | Array, b: ArrayLike | Array, *, device: str = "auto") -> Any:
    """The matrix product ``a @ b``, with NumPy's rules for vectors, batches and broadcasting.

    Parameters
    ----------
    a : array-like or Array of shape (..., m, k) or (k,)
    b : array-like or Array of shape (..., k, n) or (k,)
    device : {"auto", "cpu", "gpu", "gpu:N"}
        "auto" sends large float32 products to a hardware GPU. "gpu" also takes float64, and
        computes and returns float32.

    Returns
    -------
    ndarray, or Array if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.matmul([[1.0, 2.0]], [[3.0], [4.0]], device="cpu")
    array([[11.]])
    """
    operands = {"a": as_operand("matmul", "a", a), "b": as_operand("matmul", "b", b)}
    return _product("matmul", operands, "identity", device)


def linear(
    x: ArrayLike | Array,
    weight: ArrayLike | Array,
    bias: ArrayLike | Array | None = None,
    activation: str | None = None,
    *,
    device: str = "auto",
) -> Any:
    """``activation(x @ weight + bias)``, fused into one kernel on a GPU.

    Parameters
    ----------
    x : array-like or Array of shape (..., n_in)
    weight : array-like or Array of shape (n_in, n_out)
    bias : array-like or Array of shape (n_out,), optional
    activation : {"identity", "relu", "logistic", "sigmoid", "tanh", "silu", "gelu"}, optional
        "sigmoid" is another name for "logistic", and "gelu" is the tanh form.
    device : {"auto", "cpu", "gpu", "gpu:N"}
        As for :func:`matmul`.

    Returns
    -------
    ndarray of shape (..., n_out), or Array if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.linear([[1.0, 2.0]], [[1.0, -1.0], [1.0, -1.0]], [0.5, 0.5], "relu", device="cpu")
    array([[3.5, 0. ]])
    """
    if activation not in (*ACTIVATIONS, *_ALIASES):
        raise ValueError(
            f"linear: activation must be one of {(*ACTIVATIONS, *_ALIASES)}, got {activation!r}."
        )
    given = {"x": x, "weight": weight} | ({} if bias is None else {"bias": bias})
    operands = {name: as_operand("linear", name, value) for name, value in given.items()}
    shape = operands["weight"].shape
    if len(shape) != 2:
        raise ValueError(f"linear: weight must have shape (n_in, n_out), got {shape}.")
    if bias is not None and operands["bias"].shape != shape[1:]:
        raise ValueError(
            f"linear: bias has shape {operands['bias'].shape}, but weight has {shape}."
        )
    return _product("linear", operands, _ALIASES.get(activation, str(activation)), device)


def _product(op: str, operands: dict[str, Any], activation: str, requested: str) -> Any:
    """``operands`` are the left matrix, the right one and perhaps a bias."""
    batch, m, k, n, shape = _sizes(op, operands)
    if home := resident_device(op, operands, requested):
        data = resident_floats(op, home, operands)
        out = home.empty((*batch, m, n))
        program = Program(home)
        _record(program, *_as_matrices(*data.values()), out, activation)
        program.run()
        return Array._wrap(home, out.reshape(shape))

    dtype = np.result_type(*operands.values())
    cost = kernel.matmul_cost(math.prod(batch), m, k, n)
    cost.transfer_bytes = 4 * (sum(x.size for x in operands.values()) + math.prod(shape))
    cost.readbacks = 1
    job = Job(op, op, cost, dtype.itemsize, obstacle=lambda _: _range_problem(operands, k))
    if dtype.kind != "f":
        job.unsupported = f"there is no GPU kernel for dtype {dtype}"
    elif dtype.itemsize > 4 and effective_device(requested) == "auto":
        job.prefers_cpu = f"{dtype} stays {dtype}, and GPUs compute in float32"

    def compute(device: Device) -> Any:
        if not device.is_gpu:
            left, right, *bias = operands.values()
            return _finish_on_host(np.matmul(left, right), bias[0] if bias else None, activation)
        out = np.empty((*batch, m, n), np.float32)
        _stream(device, *_as_matrices(*operands.values()), out, activation)
        return out.reshape(shape)[()]

    return place_and_build(job, requested, compute)


def _range_problem(operands: dict[str, HostArray], k: int) -> str | None:
    """Say so if float64 operands, or the largest sum that they could give, do not suit float32."""
    if np.result_type(*operands.values()).itemsize <= 4:
        return None
    left, right, *_ = (largest_magnitude(x) for x in operands.values())
    return beyond_float32(**operands) or range_problem("the product", left * right * k)


def _sizes(
    op: str, operands: dict[str, Any]
) -> tuple[tuple[int, ...], int, int, int, tuple[int, ...]]:
    """Return the batch shape, m, k, n and the result's shape."""
    (left_name, left), (right_name, right), *_ = ((k, x.shape) for k, x in operands.items())
    problem, batch = None, left[:-2]
    if not left or not right:
        problem = "a product needs at least one axis on each side"
    elif left[-1] != right[-2:][0]:
        problem = f"the inner lengths {left[-1]} and {right[-2:][0]} differ"
    elif len(right) > 2:
        try:
            batch = np.broadcast_shapes(batch, right[:-2])
        except ValueError:
            problem = "their leading axes do not broadcast"
    if problem:
        raise ValueError(
            f"{op}: {left_name} has shape {left} and {right_name} {right}, but {problem}."
        )
    rows, cols = left[-2:-1], right[-1:] if len(right) > 1 else ()
    return batch, math.prod(rows), left[-1], math.prod(cols), (*batch, *rows, *cols)


def _as_matrices(left: Any, right: Any, bias: Any = None) -> tuple[Any, Any, Any]:
    return (
        left[None] if left.ndim == 1 else left,
        right[:, None] if right.ndim == 1 else right,
        bias,
    )


def _record(
    program: Program, a: DeviceArray, b: DeviceArray, bias: Any, out: DeviceArray, activation: str
) -> None:
    """Record a broadcast product, in one dispatch if the batch axes fold into one."""
    if not program.on_gpu:
        program.call(lambda: _finish_on_host(np.matmul(a, b, out), bias, activation))
        return
    *batch, m, n = out.shape
    count, k = math.prod(batch), a.shape[-1]
    a = a.broadcast_to((*batch, m, k))
    if b.ndim == 2 and (tall := a.reshaped_or_none((1, count * m, k))) is not None:
        left, right = tall, b[None]
    else:
        b = b.broadcast_to((*batch, k, n))
        left, right = a.reshaped_or_none((count, m, k)), b.reshaped_or_none((count, k, n))
    if left is None or right is None:
        for index in range(batch[0]):
            _record(program, a[index], b[index], bias, out[index], activation)
        return
    biases = None if bias is None else bias.broadcast_to((left.shape[0], n))
    folded = out.reshape((*left.shape[:2], n))
    kernel.matmul(program, left, right, folded, kernel.Epilogue(biases, activation))


def _stream(
    gpu: Device, a: HostArray, b: HostArray, bias: Any, out: HostArray, activation: str
) -> None:
    """Fill ``out`` from host operands, halving the longest axis until the parts fit the GPU."""
    lengths = [*out.shape, a.shape[-1]]
    try:
        _round_trip(gpu, a, b, bias, out, activation)
        return
    except DeviceMemoryError:
        if max(lengths[-3:]) <= _SMALLEST_PART and math.prod(lengths[:-3]) == 1:
            raise
    batched = [axis for axis, length in enumerate(lengths[:-3]) if length > 1]
    # Counted from the end, as broadcasting does: -2 is m, -1 is n, and 0 stands for k.
    axis = (batched[0] if batched else out.ndim - 2 + int(np.argmax(lengths[-3:]))) - out.ndim
    middle = lengths[out.ndim + axis] // 2
    halves = (slice(middle), slice(middle, None))
    if axis == 0:
        parts = np.empty((2, *out.shape), out.dtype)
        for part, half in zip(parts, halves, strict=True):
            _stream(gpu, a[..., half], b[..., half, :], None, part, "identity")
        _finish_on_host(parts.sum(axis=0, out=out), bias, activation)
        return
    for half in halves:
        left = a if axis == -1 else _cut(a, axis, half)
        right = b if axis == -2 else _cut(b, axis, half)
        own_bias = None if bias is None else _cut(bias, axis, half)
        _stream(gpu, left, right, own_bias, _cut(out, axis, half), activation)


def _cut(x: HostArray, axis: int, part: slice) -> HostArray:
    """Slice a negative ``axis``, unless ``x`` is broadcast along it."""
    if x.ndim < -axis or x.shape[axis] == 1:
        return x
    return x[(slice(None),) * (x.ndim + axis) + (part,)]


def _round_trip(
    gpu: Device, a: HostArray, b: HostArray, bias: Any, out: HostArray, activation: str
) -> None:
    uploads = []

    def reserve(x: HostArray) -> DeviceArray:
        # A transposed operand goes up as it lies in memory.
        flip = x.ndim > 1 and not x.flags.c_contiguous and x.mT.flags.c_contiguous
        stored = x.mT if flip else x
        tensor = gpu.empty(stored.shape)
        uploads.append((tensor, stored))
        return tensor.mT if flip else tensor

    program, result = Program(gpu), gpu.empty(out.shape)
    biases = None if bias is None else reserve(bias)
    _record(program, reserve(a), reserve(b), biases, result, activation)
    for tensor, values in uploads:
        gpu.write(tensor, values)
    program.run()
    (out[...],) = gpu.read(result)


def _finish_on_host(product: Any, bias: HostArray | None, activation: str) -> Any:
    """Apply the bias and the activation, in place where the dtype allows."""
    if bias is not None:
        in_place = np.result_type(product, bias) == product.dtype
        product = np.add(product, bias, out=product if in_place else None)
    if activation != "identity":
        if product.dtype.kind in "iub" and activation != "relu":
            product = product.astype(np.float64)
        program = Program(CPU)
        activate(program, product, activation)
        program.run()
    return product
