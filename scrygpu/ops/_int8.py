"""Symmetric int8 quantisation, and the product that reads it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from scrygpu._kernels.products.matmul import matmul
from scrygpu._kernels.products.tiles import Quantized
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, empty
from scrygpu.ops._functions import add, divide, multiply, where
from scrygpu.ops._fuse import Traced, compute
from scrygpu.ops._layout import concat
from scrygpu.ops._operands import (
    Input,
    Operand,
    as_floats,
    as_operand,
    shape_error,
    whole_number,
)
from scrygpu.ops._parts import Starts
from scrygpu.ops._reductions import reduce
from scrygpu.ops._run import Output, Plan, Split, run

# The CPU widens this many weights at a time.
_HOST_BLOCK = 2**18


def quantize_int8(x: Input, block_size: int | None = None, *, device: str = "auto") -> Any:
    """Return int8 ``q`` from -127 to 127, and ``scale``, such that ``q * scale`` is nearest ``x``.

    By default there is one scale. With ``block_size``, each block of the last axis has its own, so
    ``scale`` is (..., blocks). The size is an upper bound: blocks are ``ceil(length / blocks)``
    long, so that the two shapes always tell it. 70 elements by 32 give 24, 24 and 22.

    Examples
    --------
    >>> from scrygpu import ops
    >>> q, scale = ops.quantize_int8([[254.0, -100.0, 0.0, 127.0]], block_size=2)
    >>> q.tolist(), scale.tolist()
    ([[127, -50, 0, 127]], [[2.0, 1.0]])
    """
    op = "quantize_int8"
    array = as_floats(op, "x", x, least_axes=0 if block_size is None else 1)
    q = _new(array, array.shape, np.int8)

    def quantize(values: Any, axis: int | None, out: Any) -> Any:
        kind = "magnitude" if values.size else "sum"
        scale = divide(reduce(kind, values, axis, axis is not None, device), 127, device=device)
        given, size = Traced(None, [values], "x"), Traced(None, [scale], "scale")
        nearest = Traced("quantize", [given / where(size == 0, 1, size)])
        with np.errstate(invalid="ignore"):
            compute(op, [nearest], {"q": out}, device)
        return scale

    if block_size is None:
        return q, quantize(array, None, q)
    blocks = ceil_div(array.shape[-1], whole_number(op, "block_size", block_size, 1))
    scales = [
        quantize(_blocked(array, columns, count), -1, _blocked(q, columns, count))[..., 0]
        for columns, _, count in _even_runs(array.shape[-1], blocks)
    ]
    return q, scales[0] if len(scales) == 1 else concat(scales, -1, device=device)


def dequantize_int8(q: Input, scale: Input, *, device: str = "auto") -> Any:
    """``q * scale``, for the scales of :func:`quantize_int8` or any that broadcast to ``q``.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ops.dequantize_int8(np.int8([[127, -50, 0, 127]]), [[2.0, 1.0]]).tolist()
    [[254.0, -100.0, 0.0, 127.0]]
    """
    values, scales = _checked("dequantize_int8", q, scale)
    if values.ndim == 0 or scales.shape[-1] in (1, values.shape[-1]):
        return multiply(values, scales, device=device)
    parts = [
        multiply(_blocked(values, columns, count), scales[..., blocks, None], device=device)
        for columns, blocks, count in _even_runs(values.shape[-1], scales.shape[-1])
    ]
    parts = [part.reshape((*part.shape[:-2], math.prod(part.shape[-2:]))) for part in parts]
    return parts[0] if len(parts) == 1 else concat(parts, -1, device=device)


def quantized_matmul(x: Input, q: Input, scale: Input, *, device: str = "auto") -> Any:
    """``x @ dequantize_int8(q, scale)`` for ``q`` of shape (n_in, n_out), widened a tile at a time.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.quantized_matmul([[1.0, 2.0]], *ops.quantize_int8([[127.0], [3.0]])).tolist()
    [[133.0]]
    """
    op = "quantized_matmul"
    array, (values, scales) = as_floats(op, "x", x, 1), _checked(op, q, scale)
    if values.ndim != 2 or array.shape[-1] != values.shape[0]:
        raise shape_error(op, {"x": array, "q": values}, "q must be (n_in, n_out), with x's n_in")
    (k, n), shape = values.shape, (*array.shape[:-1], values.shape[1])
    rows = array.reshape((math.prod(shape[:-1]), k))
    block = _block_size(n, scales.shape[1])

    def record(program: Program, starts: Starts, *tensors: Tensor) -> None:
        left, right, factors, out = tensors
        factors = factors.broadcast_to((k, factors.shape[1]))
        matmul(program, left[None], Quantized(right[None], factors, block, starts["n"]), out[None])

    def of_rows(part: slice) -> tuple[Any, Any, Any]:
        return rows[:, part], values[part], scales[part] if len(scales) > 1 else scales

    def in_halves(middle: int, gpu: str) -> Any:
        halves = (
            quantized_matmul(*of_rows(i), device=gpu) for i in (slice(middle), slice(middle, None))
        )
        return add(*halves, device=gpu).reshape(shape)

    def plan() -> Plan:
        output = Output((len(rows), n), np.float32, "mn", shape)
        first = k > max(len(rows), n)
        split = Split(k, in_halves, first, shortest=1)
        return Plan(record, [(rows, "m."), (values, ".n"), (scales, "..")], [output], split)

    def numpy_form(left: HostArray, right: HostArray, factors: HostArray) -> HostArray:
        out = np.zeros((len(left), n), np.result_type(left, factors))
        for part in spans(k, max(64, _HOST_BLOCK // max(1, n))):
            own = factors[part] if len(factors) > 1 else factors
            per_column = own if block >= n else own.repeat(block, 1)[:, :n]
            out += left[:, part] @ (right[part] * per_column)
        return out.reshape(shape)

    operands = {"x": rows, "q": values, "scale": scales}
    return run(
        op,
        device,
        operands,
        numpy_form,
        plan,
        work=2 * len(rows) * k * n,
        result_size=len(rows) * n,
    )


def _checked(op: str, q: Input, scale: Input) -> tuple[Operand, Operand]:
    """Return ``q``, and ``scale`` with as many axes."""
    values, given = as_operand(op, "q", q), as_floats(op, "scale", scale)
    if values.dtype != np.int8:
        raise TypeError(f"{op}: q must be int8, not {values.dtype}.")
    scales = given.reshape((1,) * (values.ndim - given.ndim) + given.shape)
    fits = scales.ndim == values.ndim
    if fits and values.ndim:
        (*rows, length), (*own, blocks) = values.shape, scales.shape
        even = blocks == ceil_div(length, _block_size(length, blocks)) or (length, blocks) == (0, 1)
        fits = even and all(m in (1, n) for m, n in zip(own, rows, strict=True))
    if not fits:
        problem = "scale must broadcast to q, apart from having one for each block of the last axis"
        raise shape_error(op, {"q": values, "scale": given}, problem)
    return values, scales


def _block_size(length: int, blocks: int) -> int:
    return max(1, ceil_div(length, max(1, blocks)))


def _even_runs(length: int, blocks: int) -> Iterator[tuple[slice, slice, int]]:
    """The whole blocks, and then a shorter last one: their columns, their numbers and how many."""
    size = _block_size(length, blocks)
    whole = length // size
    yield slice(whole * size), slice(whole), whole
    if whole < blocks:
        yield slice(whole * size, None), slice(whole, None), 1


def _blocked(x: Any, columns: slice, count: int) -> Any:
    own = x[..., columns]
    return own.reshape((*x.shape[:-1], count, own.shape[-1] // max(1, count)))


def _new(like: Operand, shape: tuple[int, ...], dtype: type) -> Any:
    return empty(like._device, shape, dtype) if isinstance(like, Array) else np.empty(shape, dtype)
