"""Searches on a GPU: the tiled product scores and filters at once, so no distance is stored."""

from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.neighbors.device_rows import scaled_batch, scaled_rows
from scrygpu._algorithms.neighbors.matrix import Matrix
from scrygpu._algorithms.neighbors.ranking import Neighbours, best_of
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.neighbors import distances as kernels
from scrygpu._kernels.neighbors.distances import DevicePoints, PairList, Shortlists
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program

LARGEST_K = 2**15
"""Keeps a shortlist within what one workgroup's loops may visit on Mesa."""

_MOST_QUERIES = 2**14
_LIST_ENTRIES = 2**22
# Each round scans this many times the rows seen so far, and so finds about this many times k.
_GROWTH = 3


class GpuScan:
    """Keeps ``rows`` on a GPU in a shuffled order, so that every stretch is a fair sample."""

    def __init__(self, gpu: GpuDevice, scaler: Scaler, rows: Matrix) -> None:
        self.gpu, self.scaler, self.rows = gpu, scaler, rows
        self._order = np.random.default_rng(0).permutation(len(rows))
        self.most_queries = max(
            1, min(_MOST_QUERIES, (gpu.max_elements - 64) // row_pitch(rows.shape[1]))
        )
        placed = scaled_rows(gpu, scaler, rows, self._order)
        # Streamed rows get a window in each pass, so that threads may share this object.
        self.resident = list(placed.blocks()) if placed.is_resident else []

    def nearest(
        self, queries: Matrix, k: int, out: Neighbours, spare: int, ordered: bool
    ) -> HostArray:
        """Fill ``out``, and return the queries that have more than ``k + spare`` candidates."""
        keep = min(k + spare, len(self.rows))
        capacity = min(len(self.rows), (_GROWTH + 2) * k + 2 * spare + 96)
        most = min(len(queries), self.most_queries, _LIST_ENTRIES // capacity)

        def search(size: int) -> HostArray:
            unsettled = []
            for part in spans(len(queries), size):
                counts, found = self._shortlists(queries, part, k, keep, capacity)
                used = (np.arange(keep) < counts[:, None]) & (counts <= keep)[:, None]
                found = np.sort(np.where(used, self._order[found], len(self.rows)), axis=1)
                if not ordered:  # a list of just k needs no measuring
                    out.rows[part][counts == k], used[counts == k] = found[counts == k, :k], False
                i, j = np.nonzero(used)[0] + part.start, found[used]
                settled, best = best_of(self.scaler.metric, queries, i, self.rows, j, k)
                out[settled] = best
                unsettled.append(np.flatnonzero(counts > keep) + part.start)
            return np.concatenate(unsettled)

        return largest_that_fits(search, most)

    def within(self, queries: Matrix, part: slice, radius: float, most: int) -> HostArray | None:
        """Return the keys of :meth:`HostScan.within`."""
        gpu, size = self.gpu, part.stop - part.start
        pairs = PairList(gpu, size, min(most, size * len(self.rows)))
        own, low = scaled_batch(gpu, self.scaler, queries, part)
        gpu.write(pairs.limits, self.scaler.limits(radius, low))
        for first, shard in self._shards():
            program = Program(gpu)
            kernels.propose(program, self.scaler.metric.p, own, shard, first, pairs)
            program.run()
        (count,) = gpu.read(pairs.counts)[0].view(np.uint32)
        if count > pairs.capacity:
            return None
        marked, places = gpu.read(pairs.pairs[: int(count)])[0].astype(np.int64).T
        keys: HostArray = 2 * ((marked >> 1) * len(self.rows) + self._order[places]) + (marked & 1)
        return keys

    def _shards(self) -> Iterator[tuple[int, DevicePoints]]:
        """Yield each shard with the number of its first row. Run its work before the next."""
        blocks = (
            self.resident or scaled_rows(self.gpu, self.scaler, self.rows, self._order).blocks()
        )
        for rows, coordinates, terms in blocks:
            yield rows.start, DevicePoints(coordinates, terms)

    def _shortlists(
        self, queries: Matrix, part: slice, k: int, keep: int, capacity: int
    ) -> list[HostArray]:
        """Return each query's number of candidates, and the first ``keep`` of them."""
        gpu, count = self.gpu, part.stop - part.start
        lists, kept = Shortlists(gpu, count, capacity), gpu.empty((count, keep), np.intp)
        own, p = scaled_batch(gpu, self.scaler, queries, part)[0], self.scaler.metric.p
        gpu.write(lists.limits, np.full(count, 2 * self.scaler.unbounded))
        for first, shard in self._shards():
            program = Program(gpu)
            for rows in _rounds(first, len(shard), capacity):
                kernels.propose(program, p, own, shard[rows], first + rows.start, lists)
                kernels.prune(program, own, lists, k)
            program.run()
        program = Program(gpu)
        copy(program, lists.rows[:, :keep], kept)
        program.run()
        return gpu.read(lists.counts, kept)


def _rounds(seen: int, count: int, capacity: int) -> Iterator[slice]:
    """Cut a shard of ``count`` rows into stretches that are unlikely to overfill a shortlist."""
    start = 0
    while start < count:
        before = seen + start
        stop = min(count, start + (_GROWTH * before if before >= capacity else capacity - before))
        yield slice(start, stop)
        start = stop
