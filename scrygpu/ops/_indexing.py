"""Reading and adding at indices."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.arrays import indexing as kernels
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, stored_dtype
from scrygpu.ops._functions import add, maximum, minimum, where
from scrygpu.ops._operands import (
    Input,
    Operand,
    as_integers,
    as_operand,
    as_reals,
    checked_axis,
    shape_error,
    whole_number,
)
from scrygpu.ops._parts import Starts
from scrygpu.ops._reductions import as_lines, reduce, with_upper_bound
from scrygpu.ops._run import Output, Plan, Split, run
from scrygpu.ops._wrapping import sum_problem


def check_range(
    op: str, name: str, x: Operand, allowed: range, error: type[Exception] = IndexError
) -> None:
    """Raise unless all of ``x`` is allowed.

    The host knows the bounds of indices that it uploaded or that an op found. Those that a GPU
    computed by arithmetic cost a readback of two numbers.
    """
    known = x._bounds if isinstance(x, Array) else []
    if x.size == 0 or (known and known[0] in allowed and known[1] in allowed):
        return
    if isinstance(x, Array):
        ends = [reduce(kind, x, None, False, "auto")._data for kind in ("min", "max")]
        low, high = map(int, x._device.read(*ends))
    else:
        low, high = int(x.min()), int(x.max())
    if low not in allowed or high not in allowed:
        raise error(
            f"{op}: {name} has {low if low not in allowed else high}, which is out of bounds: "
            f"they must be from {allowed.start} to {allowed.stop - 1}."
        )


def take(x: Input, indices: Input, axis: int | None = None, *, device: str = "auto") -> Any:
    """The elements at ``indices`` along ``axis``, or of the flattened ``x``, as in NumPy.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.take([[1.0, 2.0], [3.0, 4.0]], [-1, 0, 0], axis=0).tolist()
    [[3.0, 4.0], [1.0, 2.0], [1.0, 2.0]]
    """
    array, places = as_operand("take", "x", x), as_integers("take", "indices", indices)
    array = array.reshape(array.size) if axis is None else array
    along = checked_axis("take", 0 if axis is None else axis, array.shape)
    length = array.shape[along]
    check_range("take", "indices", places, range(-length, length))
    shape = (*array.shape[:along], *places.shape, *array.shape[along + 1 :])

    def plan() -> Plan:
        lines, flat = as_lines(array, [along]), places.reshape(places.size)

        def in_halves(middle: int, gpu: str) -> Any:
            return _take_in_halves(lines, flat, middle, gpu).reshape(shape)[()]

        outer, _, inner = lines.shape
        # Cutting the indices would upload a large NumPy operand once for each part.
        travels = not (isinstance(array, Array) or isinstance(places, Array))
        return Plan(
            lambda program, _, *tensors: kernels.take(program, *tensors),
            [(lines, "a.b"), (flat, "i")],
            [Output((outer, flat.size, inner), stored_dtype(array.dtype), "aib", shape)],
            Split(length, in_halves, first=travels and length > math.prod(shape)),
        )

    def numpy_form(values: HostArray, at: HostArray) -> Any:
        return values.take(at.astype(np.intp, copy=False), along)

    result = run("take", device, {"x": array, "indices": places}, numpy_form, plan)
    if isinstance(array, Array):
        result._bounds[:] = array._bounds
    return result


def _take_in_halves(lines: Any, places: Any, middle: int, gpu: str) -> Any:
    """Take from both halves of the middle axis, and keep for each index the half that it is in."""
    length = lines.shape[1]
    # NumPy's int32, unlike Python's int, widens int8 indices.
    wide = add(places, np.int32(0), device=gpu)
    wide = where(wide < 0, wide + length, wide, device=gpu)
    early = with_upper_bound(minimum(wide, middle - 1, device=gpu), middle)
    late = with_upper_bound(maximum(wide - middle, 0, device=gpu), length - middle)
    first = take(lines[:, :middle], early, 1, device=gpu)
    second = take(lines[:, middle:], late, 1, device=gpu)
    return where((wide < middle)[:, None], first, second, device=gpu)


def scatter_add(updates: Input, indices: Input, size: int, *, device: str = "auto") -> Any:
    """Add each ``updates[i]`` to row ``indices[i]`` of ``size`` rows of zeros.

    A GPU adds in fixed point and rounds once, so the order of the updates changes no bit; the CPU
    adds in float64. ``indices`` may have several axes, which are then the first of ``updates``.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.scatter_add([1.0, 2.0, 4.0], [2, 0, 2], size=3).tolist()
    [2.0, 0.0, 5.0]
    """
    op = "scatter_add"
    values, places = as_reals(op, "updates", updates), as_integers(op, "indices", indices)
    length = whole_number(op, "size", size, 0)
    if values.shape[: places.ndim] != places.shape:
        operands = {"updates": values, "indices": places}
        raise shape_error(op, operands, "updates must have a row for each index")
    check_range(op, "indices", places, range(-length, length))
    shape = (length, *values.shape[places.ndim :])
    rows, flat = values.reshape((places.size, math.prod(shape[1:]))), places.reshape(places.size)

    def in_halves(middle: int, gpu: str) -> Any:
        halves = slice(middle), slice(middle, None)
        first, second = (scatter_add(rows[i], flat[i], length, device=gpu) for i in halves)
        return add(first, second, out=first, device=gpu).reshape(shape)

    def plan() -> Plan:
        dtype = np.float32 if values.dtype.kind == "f" else np.int32

        def record(program: Program, starts: Starts, *tensors: Tensor) -> None:
            kernels.scatter_add(program, *tensors, first_row=starts["r"], length=length)

        output = Output((length, rows.shape[1]), dtype, "rb", shape)
        return Plan(record, [(rows, ".b"), (flat, ".")], [output], Split(flat.size, in_halves))

    def numpy_form(*operands: HostArray) -> Any:
        return kernels.scatter_add_numpy(operands[0], operands[1], length).reshape(shape)

    def obstacle() -> str | None:
        return sum_problem("updates", rows, lambda wide: numpy_form(wide, np.asarray(flat)))

    return run(op, device, {"updates": rows, "indices": flat}, numpy_form, plan, obstacle=obstacle)
