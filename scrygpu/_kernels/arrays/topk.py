"""The k best of each row, in order. NaN is the largest value, and ties go to the earlier one."""

from typing import Any

import numpy as np

from scrygpu._kernels.arrays.copy import as_words
from scrygpu._kernels.arrays.elementwise import convert
from scrygpu._kernels.arrays.lanes import power_of_two_from
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_SORT, _MERGE, _FINISH = range(3)
_BLOCK = 1024


def topk(program: Program, x: Tensor, values: Tensor, indices: Tensor, *, largest: bool) -> None:
    """Record filling ``values`` and ``indices``, (rows, k), from ``x``, (rows, length)."""
    x, (rows, k) = as_words(program, x), values.shape
    found = values if values.dtype == x.dtype else program.gpu.empty(values.shape, x.dtype)
    width = min(_BLOCK, power_of_two_from(x.shape[1]))
    # Each pass reads `count` runs of `width` for every row, and writes runs of `kept`.
    count, kept = ceil_div(x.shape[1], width), min(k, width)
    passes = [(_SORT, count, width, kept)]
    half = count * kept
    while count > 1:
        width, kept = kept, min(k, 2 * kept)
        passes.append((_MERGE, count, width, kept))
        count = ceil_div(count, 2)
        half = max(half, count * kept)
    passes.append((_FINISH, 1, kept, k))

    runs = program.gpu.empty((min(2, len(passes) - 1), rows * half, 2), np.int32)
    for number, (phase, count, width, kept) in enumerate(passes):
        threads = rows * width * (count + count % 2 * (phase == _MERGE))
        program.dispatch(
            shader("topk"),
            {"source": x, "runs": runs, "values": found, "indices": indices},
            ceil_div(threads, _BLOCK if phase == _SORT else 256),
            Cost(300 * threads, 16 * threads, dispatches=1),
            phase=phase,
            is_float=x.dtype.kind == "f",
            largest=largest,
            rows=rows,
            length=x.shape[1],
            width=width,
            count=count,
            kept=kept,
            read_at=(number + 1) % 2 * rows * half,
            write_at=number % 2 * rows * half,
        )
    if found is not values:
        convert(program, found, values)


def topk_numpy(x: HostArray, k: int, *, largest: bool) -> tuple[HostArray, HostArray]:
    length = x.shape[-1]
    if 0 < 8 * k < length and x.size > 2**10:
        indices = _best_places(x, k, largest)
        order = _in_order(np.take_along_axis(x, indices, -1), largest)
        indices = np.take_along_axis(indices, order, -1)
    else:
        indices = np.ascontiguousarray(_in_order(x, largest)[..., :k])
    return np.take_along_axis(x, indices, -1), indices


def _in_order(x: HostArray, largest: bool) -> Any:
    if not largest:
        return x.argsort(kind="stable")
    # Sorting the reverse and reversing that keeps ties in order, and puts NaN first.
    return x.shape[-1] - 1 - x[..., ::-1].argsort(kind="stable")[..., ::-1]


def _best_places(x: HostArray, k: int, largest: bool) -> Any:
    """The places of each row's k best, in rising order, found without a sort."""
    rows, place = x.reshape(-1, x.shape[-1]), x.shape[-1] - k if largest else k - 1
    edge = np.partition(rows, place)[:, place, None]
    chosen = ~(rows < edge) if largest else rows <= edge
    # Only ties at the edge, or NaN there, leave another number than k.
    for row in np.flatnonzero(np.count_nonzero(chosen, axis=1) != k):
        chosen[row] = False
        chosen[row, _in_order(rows[row], largest)[:k]] = True
    return (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], k)
