"""Runs a GPU's searches a batch of queries at a time, while the host measures the last batch's."""

from collections.abc import Callable, Iterator

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.neighbors.distances import Shortlists
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

LIST_ENTRIES = 2**22
"""The most entries in all of a batch's lists."""

# Each round scans this many times the rows seen so far, and so finds about this many times k.
_GROWTH = 3
_BATCHES, _SMALLEST_BATCH = 8, 1024


def list_capacity(rows: int, k: int, spare: int) -> int:
    return min(rows, (_GROWTH + 2) * k + 2 * spare + 96)


def overlapping_batch(queries: int) -> int:
    """Return a size that leaves the host and the GPU little to do alone, and still fills a GPU."""
    return ceil_div(queries, max(1, min(_BATCHES, queries // _SMALLEST_BATCH)))


def rounds(count: int, first: int) -> Iterator[slice]:
    """Cut ``count`` shuffled rows into stretches that are unlikely to overfill a shortlist."""
    start, stop = 0, first
    while start < count:
        yield slice(start, min(stop, count))
        start, stop = stop, (_GROWTH + 1) * stop


def shortlists(
    gpu: GpuDevice, queries: int, size: int, keep: int, scan: Callable[[slice], Shortlists]
) -> Iterator[tuple[slice, HostArray, HostArray]]:
    """Yield each batch, its queries' numbers of candidates, and the first ``keep`` of those.

    ``scan`` runs a batch's search. The next batch is under way while the caller has this one.
    """

    def launch(part: slice) -> tuple[Tensor, Tensor]:
        count = part.stop - part.start
        kept = gpu.empty((count, keep), np.intp)
        lists, program = scan(part), Program(gpu)
        copy(program, lists.rows[:count, :keep], kept)
        program.run()
        return lists.counts[:count], kept

    done = None
    for part in spans(queries, size):
        results = launch(part)
        if done:
            gpu.flush()
            yield done
        counts, found = gpu.read(*results)
        done = part, counts, found
        del results
    if done:
        yield done


def listed_rows(counts: HostArray, found: HostArray, rows: int) -> tuple[HostArray, HostArray]:
    """Return which entries of the complete lists are in use, and the lists in ascending order."""
    keep = found.shape[1]
    used = (np.arange(keep) < counts[:, None]) & (counts <= keep)[:, None]
    return used, np.sort(np.where(used, found, rows), axis=1).astype(np.intp)
