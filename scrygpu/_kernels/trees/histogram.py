"""Sums of gradients and hessians, and counts, for each feature and bin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.arrays.elementwise import convert, elementwise
from scrygpu._kernels.arrays.formula import Formula, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.precision import FLOAT32_MAX
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

SUMS = np.dtype([("gradient", "<i8"), ("hessian", "<i8"), ("count", "<u4")])
"""One bin on a GPU. A sum is in steps of two to the power of minus its shift."""
REQUEST = np.dtype(
    [("shifts", "<i4", 2), ("in_order", "<u4"), ("first", "<u4", 2), ("count", "<u4", 2)]
)
"""As in shaders/trees/lib/histogram_request.wgsl."""

# At four features to a workgroup, each of its threads then has a cell.
_SHORTEST_STRETCH = 64
_BUSY_GROUPS = 1024
# Keeps a thread's loop within Mesa's limit.
_LONGEST_STRETCH = 2**23
# A block of this many cells is turned from columns into rows within the cache.
_PACKED_AT_ONCE = 2**18
_UPLOADED_AT_ONCE = 2**24
_MARKED_PER_THREAD = 256
# Of (x, the largest float, zero).
_FINITE_OR_ZERO = Formula((("abs", (0,)), ("less_equal", (3, 1)), ("where", (4, 0, 2))), (5,))


class Shard(NamedTuple):
    """Some features of all the rows, four to a word."""

    words: Tensor
    first_feature: int
    features: int


class PackedBins:
    """A table of bin numbers on a GPU, at a byte a cell.

    It is cut by features, so that a shard fits a binding and no watchdog ends a pass over it.
    """

    def __init__(self, gpu: GpuDevice, rows: int, features: int) -> None:
        self.gpu, self.rows, self.features = gpu, rows, features
        passes = math.ceil(gpu.rates.seconds(histogram_cost(rows, features)) / SUBMIT_SECONDS)
        words = min(gpu.max_elements // rows, math.ceil(features / 4 / passes))
        self.shards = [
            Shard(gpu.empty((rows, ceil_div(len(own), 4)), np.int32), own.start, len(own))
            for part in spans(features, 4 * max(1, words))
            for own in [range(features)[part]]
        ]

    def write(self, binned: HostArray) -> None:
        """Fill the first rows from an array of any layout."""
        for words, first, count in self.shards:
            width = 4 * words.shape[1]
            for part in spans(len(binned), max(1, _UPLOADED_AT_ONCE // width)):
                source = binned[part, first : first + count]
                cells = np.zeros((len(source), width), np.uint8)
                for block in spans(len(source), max(1, _PACKED_AT_ONCE // width)):
                    cells[block, :count] = source[block]
                self.gpu.write(words[part], cells.view("<i4"))


def words_of(dtype: np.dtype[np.void]) -> int:
    return dtype.itemsize // 4


def shift_for(total: float) -> int:
    """The shift that brings a sum of magnitudes just below 2**61, as the shaders' own does."""
    return 61 - math.frexp(total)[1]


def histogram_cost(rows: float, features: int) -> Cost:
    # An atomic addition in workgroup memory takes about as long as thirty multiplications.
    return Cost(150 * rows * features, rows * (3 * features + 12), dispatches=1)


def add_histograms(
    program: Program,
    table: PackedBins,
    derivatives: Tensor,
    rows: Tensor,
    request: Tensor,
    totals: Tensor,
    *,
    usual_rows: float,
    unit_hessians: bool = False,
) -> None:
    """Record adding to ``totals``, (histograms, features, bins, 5), the rows that are requested.

    ``derivatives`` is (rows, 2). Only the device knows how many rows there will be, so
    ``usual_rows`` sets the cost.
    """
    histograms, _, bins, _ = totals.shape
    room = program.gpu.adapter.limits["max-compute-workgroup-storage-size"]
    together = 4 if room >= 4 * 256 * SUMS.itemsize else 2
    code = shader(
        "histogram",
        together=together,
        unit_hessians=unit_hessians,
        shortest_stretch=_SHORTEST_STRETCH,
    )
    tensors = {"request": request, "derivatives": derivatives, "rows": rows, "totals": totals}
    for words, first, count in table.shards:
        sets = ceil_div(count, together)
        wanted = max(ceil_div(_BUSY_GROUPS, sets), ceil_div(table.rows, _LONGEST_STRETCH))
        stretches = min(wanted, ceil_div(table.rows, _SHORTEST_STRETCH))
        program.dispatch(
            code,
            tensors | {"binned": words},
            histograms * stretches * sets,
            histogram_cost(usual_rows, count),
            features=count,
            first_feature=first,
            all_features=table.features,
            bins=bins,
            stretches=stretches,
        )


def histogram_of_arrays(
    program: Program, operands: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """Record the sums and counts of (binned, gradients, hessians), scaled on the device."""
    gpu, (binned, *pair), bins = program.gpu, operands, outputs[0].shape[1]
    rows, features = binned.shape
    if rows == 0:
        return
    table, derivatives, largest = (
        PackedBins(gpu, rows, features),
        gpu.empty((rows, 2)),
        gpu.empty((2,)),
    )
    for words, first, count in table.shards:
        width = 4 * words.shape[1]
        cells = Tensor(words.buffer, np.dtype(np.int8), (rows, count), (width, 1))
        convert(program, binned[:, first : first + count], cells)
    for column, values in enumerate(pair):
        convert(program, values, derivatives[:, column])
    specials = _set_aside_specials(program, table, derivatives, bins)
    reduce(program, "magnitude", derivatives[None], largest[None, None])
    request = gpu.empty((words_of(REQUEST),), np.int32)
    totals = gpu.zeros((1, features, bins, words_of(SUMS)), np.int32)
    tensors = dict(zip(("gradient_sums", "hessian_sums", "counts"), outputs, strict=True))
    tensors |= {"largest": largest, "totals": totals, "request": request, "specials": specials}
    for size in (0, features * bins):
        if size:
            add_histograms(program, table, derivatives, request, request, totals, usual_rows=rows)
        groups, params = max(1, ceil_div(size, 256)), {"rows": rows, "headroom": rows.bit_length()}
        program.dispatch(
            shader("histogram_ends"),
            tensors,
            groups,
            Cost(dispatches=1),
            size=size,
            bins=bins,
            **params,
        )


def _set_aside_specials(
    program: Program, table: PackedBins, derivatives: Tensor, bins: int
) -> Tensor:
    """Record marking the bins that get NaN or infinity, and turning those values into zeros."""
    specials = program.gpu.zeros((table.features, bins), np.int32)
    for words, first, count in table.shards:
        threads = table.rows * ceil_div(count, _MARKED_PER_THREAD)
        program.dispatch(
            shader("histogram_specials"),
            {"binned": words, "derivatives": derivatives, "specials": specials},
            ceil_div(threads, 256),
            Cost(threads, 8 * threads, dispatches=1),
            rows=table.rows,
            features=count,
            first_feature=first,
            run=_MARKED_PER_THREAD,
            bins=bins,
        )
    steps = typed(_FINITE_OR_ZERO, ("float32", "float", "float"))
    elementwise(program, _FINITE_OR_ZERO, steps, [derivatives, FLOAT32_MAX, 0.0], [derivatives])
    return specials


def histogram_numpy(
    binned: HostArray, gradients: HostArray, hessians: HostArray, bins: int
) -> tuple[HostArray, HostArray, HostArray]:
    """The two sums in float64, and the counts."""
    sums, counts = np.empty((2, binned.shape[1], bins)), np.empty((binned.shape[1], bins), np.int64)
    weights = [np.ascontiguousarray(values, np.float64) for values in (gradients, hessians)]
    for feature in range(binned.shape[1]):
        column = binned[:, feature].astype(np.intp)
        sums[:, feature] = [np.bincount(column, own, bins) for own in weights]
        counts[feature] = np.bincount(column, minlength=bins)
    return sums[0], sums[1], counts
