"""Sums over the rows of a matrix that is only ever held a block at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scrygpu._kernels.least_squares.gram import gram, span_count
from scrygpu._kernels.products.padding import padded_zeros, read_padded, write_padded
from scrygpu._runtime.host import parallel_map, thread_count, until_abandoned
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray, Program

_CACHED_BLOCK = 2**17
_TALLEST_BLOCK = 8192
_WORTH_THREADS = 2**22
# From this width on BLAS threads well by itself, and a d x d sum for each thread would be large.
_WIDE = 1024
_GPU_CHUNK = 2**24

Terms = Sequence[HostArray]


def sum_over_blocks(
    terms: Callable[[slice], Terms], rows: int, width: int, *, heavy: bool
) -> list[HostArray]:
    """Add up ``terms(block of rows)`` in float64, in a fixed order.

    ``heavy`` work multiplies matrices, and wants blocks taller than the cache would.
    """
    alone = rows * width < _WORTH_THREADS or (heavy and width >= _WIDE)
    threads = 1 if alone else thread_count()
    size = max(1, _CACHED_BLOCK // max(1, width))
    if heavy:
        # Together, the threads' blocks are at most a quarter of a large matrix.
        size = max(size, min(_TALLEST_BLOCK, max(512, rows // (4 * threads))))

    def add_up(share: slice) -> list[HostArray]:
        parts = until_abandoned(spans(share.stop - share.start, size))
        with np.errstate(all="ignore"):
            return _total(terms(slice(share.start + p.start, share.start + p.stop)) for p in parts)

    return _total(parallel_map(add_up, spans(rows, -(-rows // threads))))


def gram_on_gpu(
    gpu: Device,
    load: Callable[[slice], tuple[HostArray, HostArray]],
    rows: int,
    width: int,
    targets: int,
) -> list[HostArray]:
    """Return float64 XᵀX and Xᵀy. ``load`` gives some rows of X and y, and gets each row once."""

    def allocate(chunk: int) -> list[Any]:
        count = span_count(chunk, width)
        shapes = (chunk, width), (chunk, targets), (count, width, width), (count, width, targets)
        return [padded_zeros(gpu, shape) for shape in shapes]

    # Never so much at once that the host's staging would come near a copy of X.
    most = min(_GPU_CHUNK // width, max(rows // 16, 2 * _CACHED_BLOCK // width))
    x, y, squares, crosses = largest_that_fits(allocate, min(rows, most))

    def terms(part: slice) -> Terms:
        count, program = part.stop - part.start, Program(gpu)
        for target, values in zip((x, y), load(part), strict=True):
            write_padded(gpu, target[:count], values)
        gram(program, x[:count], None, squares)
        gram(program, x[:count], y[:count], crosses)
        program.run()
        return [part.sum(axis=0, dtype=np.float64) for part in read_padded(gpu, squares, crosses)]

    with np.errstate(all="ignore"):
        return _total(map(terms, spans(rows, x.shape[0])))


def _total(all_terms: Any) -> list[HostArray]:
    totals: list[HostArray] = []
    for terms in all_terms:
        if not totals:
            totals = [np.asarray(term, np.result_type(term, np.float64)) for term in terms]
            continue
        for total, term in zip(totals, terms, strict=True):
            np.add(total, term, total)
    return totals
