"""The largest or smallest few values along an axis."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.arrays import topk as kernels
from scrygpu._runtime.program import HostArray
from scrygpu.ops._array import stored_dtype
from scrygpu.ops._indexing import take
from scrygpu.ops._layout import concat
from scrygpu.ops._operands import Input, as_reals, shape_error, whole_number
from scrygpu.ops._reductions import as_indices, with_upper_bound
from scrygpu.ops._run import Output, Plan, Split, run


def topk(x: Input, k: int, largest: bool = True, *, device: str = "auto") -> Any:
    """The ``k`` largest or smallest values along the last axis, in order, and their indices.

    NaN counts as the largest value. Of equal values, the earlier comes first.

    Examples
    --------
    >>> from scrygpu import ops
    >>> values, indices = ops.topk([3.0, 9.0, 5.0], 2)
    >>> values.tolist(), indices.tolist()
    ([9.0, 5.0], [1, 2])
    """
    array, count = as_reals("topk", "x", x), whole_number("topk", "k", k, 0)
    if array.ndim == 0 or count > array.shape[-1]:
        raise shape_error("topk", {"x": array}, f"its last axis must have k={count} elements")
    length, shape = array.shape[-1], (*array.shape[:-1], count)

    def plan() -> Plan:
        rows = array.reshape((math.prod(shape[:-1]), length))

        def in_halves(middle: int, gpu: str) -> Any:
            values, places = _topk_in_halves(rows, count, largest, middle, gpu)
            return values.reshape(shape), places.reshape(shape)

        dtypes = stored_dtype(array.dtype), np.intp
        return Plan(
            lambda program, _, *tensors: kernels.topk(program, *tensors, largest=largest),
            [(rows, "a.")],
            [Output((len(rows), count), dtype, "a.", shape) for dtype in dtypes],
            Split(length, in_halves) if length > 4 * count else None,
        )

    def numpy_form(values: HostArray) -> Any:
        return kernels.topk_numpy(values, count, largest=largest)

    work = 100 * array.size * max(1, count).bit_length()
    values, places = run(
        "topk", device, {"x": array}, numpy_form, plan, work=work, result_size=2 * math.prod(shape)
    )
    return values, with_upper_bound(places, length)


def _topk_in_halves(rows: Any, k: int, largest: bool, middle: int, gpu: str) -> tuple[Any, Any]:
    """Pick among the best of each half."""
    early_values, early_places = topk(rows[:, :middle], k, largest, device=gpu)
    late_values, late_places = topk(rows[:, middle:], k, largest, device=gpu)
    candidates = concat([early_values, late_values], 1, device=gpu)
    places = concat([early_places, late_places + middle], 1, device=gpu)
    values, picks = topk(candidates, k, largest, device=gpu)
    flat_picks = with_upper_bound(picks + 2 * k * np.arange(len(rows))[:, None], places.size)
    return values, as_indices(take(places, flat_picks, device=gpu))
