"""Ops that move elements and compute nothing. Where NumPy would return a view, so do they."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.arrays.elementwise import convert
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, empty, run_on_device, stored_dtype
from scrygpu.ops._elementwise import assign
from scrygpu.ops._operands import (
    Input,
    Operand,
    as_operand,
    as_sequence,
    checked_axis,
    resident_op,
    shape_error,
    whole_number,
)
from scrygpu.ops._parts import WHOLE, letters
from scrygpu.ops._run import Output, Plan, Split, run


def permute_dims(x: Input, axes: Sequence[int], *, device: str = "auto") -> Any:
    """Put the axes of ``x`` in the order ``axes``.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ops.permute_dims(np.zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    array = as_operand("permute_dims", "x", x)
    listed = as_sequence("permute_dims", "axes", axes)
    order = [checked_axis("permute_dims", axis, array.shape) for axis in listed]
    if sorted(order) != list(range(array.ndim)):
        raise shape_error("permute_dims", {"x": array}, f"axes={axes!r} is no order of its axes")
    return _rearranged("permute_dims", array, order, None, device)


def broadcast_to(x: Input, shape: Any, *, device: str = "auto") -> Any:
    """Repeat ``x`` along new axes and axes of length one. A view that does so is read-only.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.broadcast_to([1.0, 2.0], (2, 2)).tolist()
    [[1.0, 2.0], [1.0, 2.0]]
    """
    array, given = as_operand("broadcast_to", "x", x), shape if np.iterable(shape) else [shape]
    lengths = tuple(whole_number("broadcast_to", "shape", length, 0) for length in given)
    pairs = zip(array.shape[::-1], lengths[::-1], strict=False)
    if array.ndim > len(lengths) or any(own not in (1, wanted) for own, wanted in pairs):
        raise shape_error("broadcast_to", {"x": array}, f"that does not broadcast to {lengths}")
    array = array[(None,) * (len(lengths) - array.ndim) + (...,)]
    return _rearranged("broadcast_to", array, range(len(lengths)), lengths, device)


def split_heads(x: Input, n_heads: int, *, device: str = "auto") -> Any:
    """From (..., seq, heads * dim) to (..., heads, seq, dim).

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ops.split_heads(np.zeros((5, 12)), 3).shape
    (3, 5, 4)
    """
    op = "split_heads"
    array, heads = as_operand(op, "x", x), whole_number(op, "n_heads", n_heads, 1)
    if array.ndim < 2 or array.shape[-1] % heads:
        raise shape_error(op, {"x": array}, f"it must be (..., seq, {heads} heads * dim)")
    array = array.reshape((*array.shape[:-1], heads, array.shape[-1] // heads))
    return _rearranged(op, array, _heads_swapped(array.ndim), None, device)


def merge_heads(x: Input, *, device: str = "auto") -> Any:
    """From (..., heads, seq, dim) to (..., seq, heads * dim).

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ops.merge_heads(np.zeros((3, 5, 4))).shape
    (5, 12)
    """
    array = _with_heads("merge_heads", x)
    *batch, heads, length, width = array.shape
    swapped = _rearranged("merge_heads", array, _heads_swapped(array.ndim), None, device)
    return swapped.reshape((*batch, length, heads * width))


def repeat_kv(x: Input, repeats: int, *, device: str = "auto") -> Any:
    """Repeat each head of (..., heads, seq, dim), next to itself.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.repeat_kv([[[1.0]], [[2.0]]], 2).ravel().tolist()
    [1.0, 1.0, 2.0, 2.0]
    """
    array, count = _with_heads("repeat_kv", x), whole_number("repeat_kv", "repeats", repeats, 1)
    *batch, heads, length, width = array.shape
    shape = (*batch, heads, count, length, width)
    spread = _rearranged("repeat_kv", array[..., None, :, :], range(len(shape)), shape, device)
    # A view would repeat elements, and so could not be written.
    if isinstance(spread, Array):
        spread = spread.__copy__()
    elif not spread.flags.writeable:
        spread = spread.copy()
    return spread.reshape((*batch, heads * count, length, width))


def concat(arrays: Sequence[Input], axis: int | None = 0, *, device: str = "auto") -> Any:
    """Join arrays along an existing axis, or flattened if ``axis`` is None.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.concat([[[1.0], [2.0]], [[3.0], [4.0]]], axis=-1).tolist()
    [[1.0, 3.0], [2.0, 4.0]]
    """
    op = "concat"
    given = {f"arrays[{i}]": x for i, x in enumerate(as_sequence(op, "arrays", arrays))}
    operands = {name: as_operand(op, name, x) for name, x in given.items()}
    if not operands:
        raise ValueError("concat: arrays is empty, but there must be at least one.")
    if axis is None:
        operands, axis = {name: x.reshape(x.size) for name, x in operands.items()}, 0
    parts = list(operands.values())
    axis = checked_axis(op, axis, parts[0].shape, "arrays[0]")
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise shape_error(op, operands, f"they may differ only along axis {axis}")
    ends = [0, *itertools.accumulate(x.shape[axis] for x in parts)]
    shape, leading = (*before, ends[-1], *after), (slice(None),) * axis
    slots = [(*leading, slice(*ends[i : i + 2])) for i in range(len(parts))]

    def result_dtype() -> np.dtype[Any]:
        return stored_dtype(np.result_type(*(stored_dtype(x.dtype) for x in parts)))

    def join(home: Any) -> Array:
        joined = empty(home, shape, result_dtype())
        for slot, x in zip(slots, parts, strict=True):
            assign(joined[slot], x)
        bounds = [getattr(x, "_bounds", []) for x in parts if x.size]
        if bounds and all(bounds):
            joined._bounds += min(low for low, _ in bounds), max(high for _, high in bounds)
        return joined

    if pinned := resident_op(op, operands, device):
        return run_on_device(pinned, device, lambda _: join(pinned.home))

    def record(program: Program, _: Any, *tensors: Tensor) -> None:
        for slot, x in zip(slots, tensors, strict=False):
            (copy if x.dtype == tensors[-1].dtype else convert)(program, x, tensors[-1][slot])

    def one_by_one(_: int, gpu: str) -> Any:
        copies = [_rearranged(op, x, range(x.ndim), None, gpu) for x in parts]
        return np.concatenate(copies, axis, dtype=result_dtype())

    def plan() -> Plan:
        labels = letters(len(shape)).replace(letters(len(shape))[axis], WHOLE)
        output = Output(shape, result_dtype(), labels)
        split = Split(math.prod(shape), one_by_one, first=True)
        return Plan(record, [(x, labels) for x in parts], [output], split)

    return run(op, device, operands, lambda *xs: np.concatenate(xs, axis), plan)


def transposed(x: Operand, axes: Sequence[int]) -> Any:
    return x._like(x._data.transpose(axes)) if isinstance(x, Array) else x.transpose(axes)


def _with_heads(op: str, x: Input) -> Operand:
    array = as_operand(op, "x", x)
    if array.ndim < 3:
        raise shape_error(op, {"x": array}, "it must be (..., heads, seq, dim)")
    return array


def _heads_swapped(ndim: int) -> list[int]:
    return [*range(ndim - 3), ndim - 2, ndim - 3, ndim - 1]


def _rearranged(
    op: str, x: Operand, axes: Sequence[int], shape: tuple[int, ...] | None, device: str
) -> Any:
    """Permute ``x``, and then broadcast it if there is a ``shape``."""

    def view(data: Any, wanted: tuple[int, ...] | None = shape) -> Any:
        moved = data.transpose(axes)
        if wanted is None:
            return moved
        if isinstance(data, Tensor):
            return moved.broadcast_to(wanted)
        spread = np.broadcast_to(moved, wanted)
        # An Array is read-only just where it repeats an element, on the CPU as on a GPU.
        spread.flags.writeable = isinstance(x, Array)
        return spread

    if isinstance(x, Array) and (pinned := resident_op(op, {"x": x}, device)):
        return run_on_device(pinned, device, lambda _: x._like(view(x._data)))

    def record(program: Program, _: Any, source: Tensor, out: Tensor) -> None:
        copy(program, view(source, out.shape), out)

    def plan() -> Plan:
        labels = letters(x.ndim)
        output = Output(view(x).shape, stored_dtype(x.dtype), "".join(labels[i] for i in axes))
        return Plan(record, [(x, labels)], [output])

    return run(op, device, {"x": x}, view, plan)
