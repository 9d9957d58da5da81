"""Sums, extremes and running sums along an axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._kernels.arrays import reductions as kernels
from scrygpu._runtime.program import HostArray
from scrygpu.ops._array import Array, stored_dtype
from scrygpu.ops._functions import add, divide, equal, where
from scrygpu.ops._layout import concat, transposed
from scrygpu.ops._operands import Input, Operand, as_reals, checked_axis, shape_error, whole_number
from scrygpu.ops._run import Output, Plan, Split, run
from scrygpu.ops._wrapping import sum_problem

Axes: TypeAlias = int | Sequence[int] | None

_NUMPY_FORMS: dict[str, Callable[..., Any]] = {
    "sum": np.add.reduce,
    "mean": np.mean,
    "max": np.maximum.reduce,
    "min": np.minimum.reduce,
    "argmax": np.ndarray.argmax,
    "magnitude": lambda x, **axes: np.maximum.reduce(np.abs(x), **axes),
}


def sum(x: Input, axis: Axes = None, *, keepdims: bool = False, device: str = "auto") -> Any:
    """The sum over ``axis``, which may be several, or by default all.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.sum([[1.0, 2.0], [3.0, 4.0]], axis=0).tolist()
    [4.0, 6.0]
    """
    return reduce("sum", x, axis, keepdims, device)


def mean(x: Input, axis: Axes = None, *, keepdims: bool = False, device: str = "auto") -> Any:
    """The mean over ``axis``, which may be several, or by default all.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.mean([[1.0, 2.0], [3.0, 4.0]], axis=-1).tolist()
    [1.5, 3.5]
    """
    return reduce("mean", x, axis, keepdims, device)


def max(x: Input, axis: Axes = None, *, keepdims: bool = False, device: str = "auto") -> Any:
    """The largest value over ``axis``, or NaN if there is one.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.max([[1.0, 5.0], [3.0, 4.0]], axis=1).tolist()
    [5.0, 4.0]
    """
    return reduce("max", x, axis, keepdims, device)


def min(x: Input, axis: Axes = None, *, keepdims: bool = False, device: str = "auto") -> Any:
    """The smallest value over ``axis``, or NaN if there is one.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.min([[1.0, 5.0], [3.0, 4.0]], axis=1).tolist()
    [1.0, 3.0]
    """
    return reduce("min", x, axis, keepdims, device)


def argmax(
    x: Input, axis: int | None = None, *, keepdims: bool = False, device: str = "auto"
) -> Any:
    """The place of the first largest value, or first NaN, along ``axis`` or in the flattened ``x``.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.argmax([[1.0, 5.0], [4.0, 4.0]], axis=1).tolist()
    [1, 0]
    """
    along = None if axis is None else whole_number("argmax", "axis", axis)
    return reduce("argmax", x, along, keepdims, device)


def reduce(op: str, given: Input, axis: Axes, keepdims: bool, device: str) -> Any:
    x = as_reals(op, "x", given)
    axes = _checked_axes(op, axis, x.shape)
    length = math.prod(x.shape[each] for each in axes)
    if length == 0 and op not in ("sum", "mean"):
        raise shape_error(op, {"x": x}, f"there is no {op} of an empty axis")

    def plan() -> Plan:
        lines = as_lines(x, axes)
        shape = tuple(
            1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes
        )
        kind, divisor = ("sum", length) if op == "mean" else (op, 1)

        def in_halves(middle: int, gpu: str) -> Any:
            return _reduce_in_halves(op, lines, middle, gpu).reshape(shape)[()]

        return Plan(
            lambda program, _, source, out: kernels.reduce(program, kind, source, out, divisor),
            [(lines, "a.b")],
            [Output((lines.shape[0], 1, lines.shape[2]), _result_dtype(op, x), "a.b", shape)],
            Split(length, in_halves),
        )

    along = axis if axis is None or op == "argmax" else tuple(axes)

    def numpy_form(values: HostArray) -> Any:
        return _NUMPY_FORMS[op](values, axis=along, keepdims=keepdims)

    def obstacle() -> str | None:
        return sum_problem("x", x, numpy_form) if op == "sum" else None

    result = run(op, device, {"x": x}, numpy_form, plan, obstacle=obstacle)
    return with_upper_bound(result, length) if op == "argmax" else result


def _checked_axes(op: str, axis: Axes, shape: tuple[int, ...]) -> list[int]:
    if axis is None:
        return list(range(len(shape)))
    listed = axis if isinstance(axis, Sequence) else [axis]
    axes = sorted(checked_axis(op, each, shape) for each in listed)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: axis={axis!r} names an axis twice.")
    return axes


def _result_dtype(op: str, x: Operand) -> DTypeLike:
    """The dtype of a GPU's result."""
    if op == "argmax":
        return np.intp
    if op == "mean" or x.dtype.kind == "f":
        return np.float32
    return np.int32 if op in ("sum", "cumulative_sum") else stored_dtype(x.dtype)


def as_lines(x: Operand, axes: Sequence[int]) -> Any:
    """View or copy ``x`` as (outer, length, inner), where the sorted ``axes`` make the length."""
    first = axes[0] if axes else 0
    others = [axis for axis in range(x.ndim) if axis not in axes]
    groups = others[:first], axes, others[first:]
    moved = transposed(x, [axis for group in groups for axis in group])
    return moved.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])


def with_upper_bound(places: Any, length: int) -> Any:
    """Note that indices are below ``length``, which spares a later check its readback."""
    if isinstance(places, Array):
        places._bounds[:] = 0, length - 1
    return places


def _reduce_in_halves(op: str, lines: Any, middle: int, gpu: str) -> Any:
    halves = lines[:, :middle], lines[:, middle:]
    if op == "mean":
        # Multiplying by one makes floats, so that no sum of integers can wrap.
        floats = (half if half.dtype.kind == "f" else half * 1.0 for half in halves)
        sums = (sum(half, 1, device=gpu) for half in floats)
        return divide(add(*sums, device=gpu), lines.shape[1], device=gpu)
    kind = "max" if op == "argmax" else op
    both = concat([reduce(kind, half, 1, True, gpu) for half in halves], 1, device=gpu)
    if op != "argmax":
        return reduce(op, both, 1, False, gpu)
    first, second = (argmax(half, 1, device=gpu) for half in halves)
    first_wins = equal(argmax(both, 1, device=gpu), 0, device=gpu)
    return as_indices(where(first_wins, first, second + middle, device=gpu))


def as_indices(places: Any) -> Any:
    return places if isinstance(places, Array) else places.astype(np.intp)


def cumulative_sum(
    x: Input, axis: int | None = None, exclusive: bool = False, *, device: str = "auto"
) -> Any:
    """The running sums along ``axis``, which only a vector may leave out.

    With ``exclusive``, each sum stops before its own element, so the first is zero.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.cumulative_sum([1.0, 2.0, 3.0], exclusive=True).tolist()
    [0.0, 1.0, 3.0]
    """
    op = "cumulative_sum"
    array = as_reals(op, "x", x)
    array = array if array.ndim else array.reshape(1)
    if axis is None and array.ndim > 1:
        raise shape_error(op, {"x": array}, "only a vector may leave out axis")
    along = checked_axis(op, 0 if axis is None else axis, array.shape)

    def plan() -> Plan:
        lines = as_lines(array, [along])

        def in_halves(middle: int, gpu: str) -> Any:
            halves = lines[:, :middle], lines[:, middle:]
            first, second = (cumulative_sum(half, 1, exclusive, device=gpu) for half in halves)
            carry = sum(halves[0], 1, keepdims=True, device=gpu)
            add(second, carry, out=second, device=gpu)
            return concat([first, second], 1, device=gpu).reshape(array.shape)

        return Plan(
            lambda program, _, source, out: kernels.scan(program, source, out, exclusive=exclusive),
            [(lines, "a.b")],
            [Output(lines.shape, _result_dtype(op, array), "a.b", array.shape)],
            Split(lines.shape[1], in_halves),
        )

    def numpy_form(values: HostArray) -> HostArray:
        return _running_sums(values, along, exclusive)

    return run(
        op,
        device,
        {"x": array},
        numpy_form,
        plan,
        obstacle=lambda: sum_problem("x", array, numpy_form),
    )


def _running_sums(x: HostArray, axis: int, exclusive: bool) -> HostArray:
    # One long float32 sum would drift, where a GPU's tree does not.
    if x.dtype.kind == "f" and x.shape[axis] > 256:
        sums = x.cumsum(axis, np.result_type(x, np.float64)).astype(x.dtype, copy=False)
    else:
        sums = x.cumsum(axis)
    if exclusive:
        along = sums.swapaxes(0, axis)
        along[1:], along[:1] = along[:-1], 0
    return sums
