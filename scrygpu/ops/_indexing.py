"""Reading and adding at indices."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels import indexing as kernels
from scrygpu._runtime.program import HostArray
from scrygpu.ops._array import Array, stored_dtype
from scrygpu.ops._functions import add, less, maximum, minimum, where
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
from scrygpu.ops._reductions import as_lines, reduce
from scrygpu.ops._run import Halves, Output, Plan, run


def check_range(
    op: str, name: str, x: Operand, allowed: range, error: type[Exception] = IndexError
) -> None:
    """The host knows the bounds of indices that it uploaded or that an op found.

    Those that a GPU computed by arithmetic cost a readback of two numbers.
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
    along = checked_axis("take", axis or 0, array.shape)
    length = array.shape[along]
    check_range("take", "indices", places, range(-length, length))
    shape = (*array.shape[:along], *places.shape, *array.shape[along + 1 :])

    def plan() -> Plan:
        lines, flat = as_lines(array, [along]), places.reshape(places.size)

        def in_halves(middle: int, gpu: str) -> Any:
            own = flat if isinstance(flat, Array) else flat.astype(np.intp)
            own = where(less(own, 0), own + length, own)
            first = take(lines[:, :middle], minimum(own, middle - 1), 1, device=gpu)
            second = take(lines[:, middle:], maximum(own - middle, 0), 1, device=gpu)
            return where(less(own, middle)[:, None], first, second, device=gpu).reshape(shape)[()]

        return Plan(
            lambda program, _, *tensors: kernels.take(program, *tensors),
            [(lines, "a.b"), (flat, "i")],
            [
                Output(
                    (len(lines), flat.size, lines.shape[2]), stored_dtype(array.dtype), "aib", shape
                )
            ],
            Halves(length, in_halves, first=length > math.prod(shape)),
        )

    def numpy_form(values: HostArray, at: HostArray) -> Any:
        return values.take(at.astype(np.intp, copy=False), along)

    result = run("take", device, {"x": array, "indices": places}, numpy_form, plan)
    if isinstance(array, Array):
        result._bounds[:] = array._bounds
    return result


def scatter_add(updates: Input, indices: Input, size: int, *, device: str = "auto") -> Any:
    """Add each ``updates[i]`` to row ``indices[i]`` of ``size`` rows of zeros.

    Each sum is rounded once, so it does not depend on the order of the updates. ``indices`` may
    have several axes, which are then the first of ``updates``.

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
        return Plan(
            lambda program, _, *tensors: kernels.scatter_add(program, *tensors),
            [(rows, ".b"), (flat, ".")],
            [Output((length, rows.shape[1]), dtype, ".b", shape)],
            Halves(flat.size, in_halves) if flat.size > length else None,
        )

    def numpy_form(*operands: HostArray) -> Any:
        return kernels.scatter_add_numpy(operands[0], operands[1], length).reshape(shape)

    return run(op, device, {"updates": rows, "indices": flat}, numpy_form, plan)
