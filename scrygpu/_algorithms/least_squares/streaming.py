"""Sums over the rows of a matrix that is only ever held a block at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows
from scrygpu._kernels.least_squares.centring import centre, centre_and_weigh
from scrygpu._kernels.least_squares.gram import accumulate, gram, span_count
from scrygpu._kernels.products.padding import padded_zeros, read_padded
from scrygpu._runtime.host import parallel_map, thread_count, until_abandoned
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program

_CACHED_BLOCK = 2**17
_TALLEST_BLOCK = 4096
_WORTH_THREADS = 2**22
# From this width on BLAS threads well by itself, and a d x d sum for each thread would be large.
_WIDE = 1024
_GPU_CHUNK = 2**24
# The host prepares this much while the GPU multiplies as much. Wide chunks are larger, since
# adding a short one to the total would cost as much as its product.
_STREAMED_CHUNK, _FEWEST_STREAMED_ROWS = 2**21, 1024
# Where nothing refines the result, no float32 sum runs over more rows than this.
_LONGEST_RUN = 1024

Terms = Sequence[HostArray]


def sum_over_blocks(
    terms: Callable[[slice], Terms],
    rows: int,
    width: int,
    *,
    heavy: bool,
    worth_threads: int = _WORTH_THREADS,
) -> list[HostArray]:
    """Add up ``terms(block of rows)`` in float64, in a fixed order.

    ``heavy`` work multiplies matrices, and wants blocks taller than the cache would.
    """
    alone = rows * width < worth_threads or (heavy and width >= _WIDE)
    threads = 1 if alone else thread_count()
    size = max(1, _CACHED_BLOCK // max(1, width))
    if heavy:
        # Together, the threads' blocks are at most a quarter of a large matrix.
        size = max(size, min(_TALLEST_BLOCK, max(512, rows // (4 * threads))))

    def add_up(share: slice) -> list[HostArray]:
        parts = until_abandoned(spans(share.stop - share.start, size))
        with np.errstate(all="ignore"):
            return _total(terms(slice(share.start + p.start, share.start + p.stop)) for p in parts)

    return _total(parallel_map(add_up, spans(rows, ceil_div(rows, threads))))


class _RunningGram:
    """XᵀX and Xᵀy, which add up on a GPU over chunks of rows, and come down once."""

    def __init__(self, gpu: Any, chunk: int, width: int, targets: int) -> None:
        self._gpu = gpu
        self._partials: list[Any] = []
        self._totals: list[tuple[Any, Any]] = []
        for right in (None, targets):
            shape = (width, width if right is None else right)
            self._partials.append(padded_zeros(gpu, (span_count(chunk, width, right), *shape)))
            self._totals.append((padded_zeros(gpu, shape), padded_zeros(gpu, shape)))

    def add(self, program: Program, x: Any, y: Any) -> None:
        for right, partials, total in zip((None, y), self._partials, self._totals, strict=True):
            gram(program, x, right, partials)
            accumulate(program, partials, *total)

    def read(self) -> list[HostArray]:
        planes = read_padded(self._gpu, *self._totals[0], *self._totals[1])
        # What an infinite sum has dropped is NaN.
        return [
            np.add(rounded, np.where(np.isfinite(dropped), dropped, 0), dtype=np.float64)
            for rounded, dropped in (planes[:2], planes[2:])
        ]


def gram_on_gpu(
    gpu: Any, X: Any, load: Callable[[Any], Terms], targets: int, shift: HostArray | None = None
) -> list[HostArray]:
    """Return float64 XᵀX and Xᵀy. ``load`` gives some rows of X and y, and gets each row once.

    The GPU takes ``shift`` off each row of X, which spares the host a copy.
    """
    length, width = X.shape

    def allocate(chunk: int) -> tuple[DeviceRows, _RunningGram, Any]:
        rows = DeviceRows(gpu, X, chunk, load, [((targets,), np.float32)], used_once=True)
        centring = () if shift is None else (gpu.put(shift), padded_zeros(gpu, (chunk, width)))
        return rows, _RunningGram(gpu, chunk, width, targets), centring

    most = max(_STREAMED_CHUNK // max(width, targets), _FEWEST_STREAMED_ROWS)
    # Never so much at once that the host's staging would come near a copy of X.
    most = min(most, max(1, length // 16, 2 * _CACHED_BLOCK // width))
    rows, total, centring = largest_that_fits(allocate, min(length, most))
    # Streamed chunks take turns in one buffer, so those of one length share a program.
    programs: dict[tuple[int, int], Program] = {}
    with np.errstate(all="ignore"):
        for part, x, y in rows.blocks():
            if (key := (x.shape[0], part.start * rows.is_resident)) not in programs:
                program = programs[key] = Program(gpu)
                a = centring[1][: x.shape[0]] if centring else x
                if centring:
                    centre(program, x, centring[0], a)
                total.add(program, a, y)
            programs[key].run()
        return total.read()


def gram_in_place(X: DeviceMatrix, shift: HostArray, scale: HostArray, y: HostArray) -> Terms:
    """Return AᵀA and Aᵀy, where A is ``(X - shift) * scale`` times y's last column."""
    gpu, (length, width), targets = X.gpu, X.shape, y.shape[1]

    def add_up(chunk: int) -> Terms:
        rows = DeviceRows(gpu, X, None, lambda part: (None, y[part]), [((targets,), np.float32)])
        scratch, factors = padded_zeros(gpu, (chunk, width)), gpu.put(np.array([shift, scale]))
        total = _RunningGram(gpu, chunk, width, targets)
        for _, x, own in rows.blocks(chunk):
            program, a = Program(gpu), scratch[: x.shape[0]]
            centre_and_weigh(program, x, factors[0], factors[1], own[:, -1:], a)
            total.add(program, a, own)
            program.run()
        return total.read()

    most = min(length, _GPU_CHUNK // width)
    return largest_that_fits(add_up, min(most, _LONGEST_RUN * span_count(most, width)))


def _total(all_terms: Any) -> list[HostArray]:
    totals: list[HostArray] = []
    for terms in all_terms:
        if not totals:
            totals = [np.asarray(term, np.result_type(term, np.float64)) for term in terms]
            continue
        for total, term in zip(totals, terms, strict=True):
            np.add(total, term, total)
    return totals
