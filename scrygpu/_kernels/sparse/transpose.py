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


def transpose_cost(nnz: float, width: int) -> Cost:
    passes = _digits(width)[0]
    moved = nnz * (passes * (_COUNT_BYTES + _MOVE_BYTES) + _BUILD_BYTES) + 4 * width
    return Cost(memory_bytes=moved, dispatches=5 * passes + 1)


def transpose(program: Program, a: CsrTensor, scratch: SortScratch) -> None:
    """Record the filling of ``a.T``, whose rows have their entries in the order of ``a``'s rows."""
    (passes, bits), tiles = _digits(a.shape[1]), ceil_div(a.nnz, _TILE)
    counts, offsets = scratch.counts[: tiles << bits], scratch.offsets[: tiles << bits]
    # The result's own memory serves every other pass, but never the last.
    sides = (scratch.keys, scratch.entries), (a.T.indices, a.T.values)
    keys = entries = a.indices
    for done in range(passes if a.nnz else 0):
        sorted_keys, sorted_entries = sides[(passes - 1 - done) % 2]
        digit = {"count": a.nnz, "shift": done * bits, "digits": 1 << bits}
        program.dispatch(
            shader("sparse_sort", moves=False),
            {"keys": keys, "counts": counts},
            tiles,
            Cost(memory_bytes=_COUNT_BYTES * a.nnz, dispatches=1),
            **digit,
        )
        scan(program, counts[None, :, None], offsets[None, :, None], exclusive=True)
        program.dispatch(
            shader("sparse_sort", moves=True),
            {"keys": keys, "entries": entries, "offsets": offsets}
            | {"sorted_keys": sorted_keys, "sorted_entries": sorted_entries},
            tiles,
            Cost(memory_bytes=_MOVE_BYTES * a.nnz, dispatches=1),
            **digit,
        )
        keys, entries = sorted_keys, sorted_entries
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
