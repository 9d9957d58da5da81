"""The transpose of a CSR matrix, made on the GPU by a stable radix sort of its entries."""

from typing import NamedTuple, Self

import numpy as np

from scrygpu._kernels.arrays.reductions import scan
from scrygpu._kernels.sparse.product import CsrTensor
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_TILE = 4096
# Scattered accesses are counted as whole sectors.
_COUNT_BYTES, _MOVE_BYTES, _BUILD_BYTES = 4, 32, 96


class SortScratch(NamedTuple):
    keys: Tensor
    entries: Tensor
    counts: Tensor
    offsets: Tensor

    @classmethod
    def empty(cls, gpu: GpuDevice, nnz: int, width: int) -> Self:
        cells = ceil_div(nnz, _TILE) << _digits(width)[1]
        return cls(*(gpu.empty((size,), np.int32) for size in (nnz, nnz, cells, cells)))


def sort_cost(count: float, width: int) -> Cost:
    return Cost(memory_bytes=count * (_COUNT_BYTES + _MOVE_BYTES), dispatches=5) * _digits(width)[0]


def transpose_cost(nnz: float, width: int) -> Cost:
    return sort_cost(nnz, width) + Cost(memory_bytes=nnz * _BUILD_BYTES + 4 * width, dispatches=1)


def sort(
    program: Program,
    keys: Tensor,
    count: int,
    width: int,
    scratch: SortScratch,
    spare: tuple[Tensor, Tensor],
) -> None:
    """Record a stable sort of keys below ``width``, into the scratch's ``keys`` and ``entries``.

    The entries are the keys' former places. ``spare`` serves every other pass, but never the last.
    """
    (passes, bits), tiles = _digits(width), ceil_div(count, _TILE)
    counts, offsets = scratch.counts[: tiles << bits], scratch.offsets[: tiles << bits]
    sides, entries = ((scratch.keys, scratch.entries), spare), keys
    for done in range(passes if count else 0):
        sorted_keys, sorted_entries = sides[(passes - 1 - done) % 2]
        digit = {"count": count, "shift": done * bits, "digits": 1 << bits}
        program.dispatch(
            shader("sparse_sort", moves=False),
            {"keys": keys, "counts": counts},
            tiles,
            Cost(memory_bytes=_COUNT_BYTES * count, dispatches=1),
            **digit,
        )
        scan(program, counts[None, :, None], offsets[None, :, None], exclusive=True)
        program.dispatch(
            shader("sparse_sort", moves=True),
            {"keys": keys, "entries": entries, "offsets": offsets}
            | {"sorted_keys": sorted_keys, "sorted_entries": sorted_entries},
            tiles,
            Cost(memory_bytes=_MOVE_BYTES * count, dispatches=1),
            **digit,
        )
        keys, entries = sorted_keys, sorted_entries


def transpose(program: Program, a: CsrTensor, scratch: SortScratch) -> None:
    """Record the filling of ``a.T``, whose rows have their entries in the order of ``a``'s rows."""
    sort(program, a.indices, a.nnz, a.shape[1], scratch, (a.T.indices, a.T.values))
    program.dispatch(
        shader("sparse_transpose"),
        {"keys": scratch.keys, "entries": scratch.entries, "starts": a.starts, "values": a.values}
        | {"new_starts": a.T.starts, "new_indices": a.T.indices, "new_values": a.T.values}
        | {"whole_runs": a.T.whole_runs},
        ceil_div(max(a.nnz, a.shape[1] + 1), 256),
        Cost(memory_bytes=_BUILD_BYTES * a.nnz + 4 * a.shape[1], dispatches=1),
        count=a.nnz,
        rows=a.shape[0],
        columns=a.shape[1],
    )


def _digits(width: int) -> tuple[int, int]:
    """The fewest passes that sort the columns' numbers, and the bits of each."""
    bits = max(1, (width - 1).bit_length())
    passes = ceil_div(bits, 8)
    return passes, ceil_div(bits, passes)
