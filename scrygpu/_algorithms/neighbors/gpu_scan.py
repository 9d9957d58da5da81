"""Searches on a GPU: the tiled product scores and filters at once, so no distance is stored."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.neighbors.device_rows import scaled_batch
from scrygpu._algorithms.neighbors.matrix import Matrix, on_host
from scrygpu._algorithms.neighbors.ranking import Neighbours, best_of
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._algorithms.neighbors.shortlists import (
    LIST_ENTRIES,
    list_capacity,
    listed_rows,
    overlapping_batch,
    rounds,
    shortlists,
)
from scrygpu._algorithms.neighbors.shuffled_rows import Shard, ShuffledRows, places_for
from scrygpu._algorithms.neighbors.ties import SLACK_PER_GAP, Grid, dense_copies
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.neighbors import distances as kernels
from scrygpu._kernels.neighbors.distances import PairList, Shortlists
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

LARGEST_K = 2**15
"""Keeps a shortlist within what one workgroup's loops may visit on Mesa."""

_MOST_QUERIES = 2**14
# Measuring a crowded query's longer list costs about as much as looking this many rows over.
_ROWS_PER_CROWD = 128
_PIECE = 2**17


def k_problem(k: int) -> str | None:
    """Say why no GPU can list this many neighbours, if none can."""
    if k > LARGEST_K:
        return f"n_neighbors={k} is above the GPU's limit of {LARGEST_K}; lower it to use the GPU"
    return None


class _Ties(NamedTuple):
    """How a search breaks ties on the GPU."""

    gap: float = 0.0
    """The least difference between unequal scaled distances, or 0 if none is known."""
    is_spare: HostArray | None = None
    """Marks the rows that have k earlier copies, and so are no query's neighbours."""


class GpuScan:
    """Searches ``rows``, which stay on a GPU if they fit."""

    def __init__(self, gpu: GpuDevice, scaler: Scaler, rows: Matrix) -> None:
        self.gpu, self.scaler, self.rows = gpu, scaler, rows
        self.most_queries = max(
            1, min(_MOST_QUERIES, (gpu.max_elements - 64) // row_pitch(rows.shape[1]))
        )
        placed = self._place()
        # Streamed rows get a window in each pass, so that threads may share this object.
        self.resident = list(placed.shards()) if placed.is_resident else []
        self._has_met_ties = False

    def nearest(
        self,
        queries: Matrix,
        k: int,
        out: Neighbours,
        spare: int,
        ordered: bool,
        last: bool = False,
    ) -> HostArray:
        """Fill ``out``, and return the queries that have more than ``k + spare`` candidates.

        ``last`` says that the host would have to scan for those.
        """
        if self._has_met_ties and not isinstance(queries, DeviceMatrix):
            return self._break_ties(queries, k, out, spare, ordered)
        left = self._search(queries, k, out, spare, ordered, _Ties())
        is_at_hand = not isinstance(self.rows, DeviceMatrix)
        pays = last or (is_at_hand and len(left) * _ROWS_PER_CROWD >= len(self.rows))
        if not (len(left) and pays and (self._grid or self._copies.max() >= k)):
            return left
        self._has_met_ties = True
        again = Neighbours.empty(len(left), k)
        unsettled = self._break_ties(queries[left], k, again, spare, ordered)
        out[left] = again
        return left[unsettled]

    def within(self, queries: Matrix, part: slice, radius: float, most: int) -> HostArray | None:
        """Return the keys of :meth:`HostScan.within`."""
        gpu, size = self.gpu, part.stop - part.start
        pairs = PairList(gpu, size, min(most, size * len(self.rows)))
        own, low = scaled_batch(gpu, self.scaler, queries, part)
        gpu.write(pairs.limits, self.scaler.limits(radius, low))
        for shard in self.shards():
            program = Program(gpu)
            kernels.propose(program, self.scaler.metric.p, own, shard.points, shard.numbers, pairs)
            program.run()
        return pairs.keys(gpu, len(self.rows))

    def shards(self) -> Iterable[Shard]:
        """Run each shard's work before asking for the next."""
        return self.resident or self._place().shards()

    def _break_ties(
        self, queries: Matrix, k: int, out: Neighbours, spare: int, ordered: bool
    ) -> HostArray:
        """Search with a gap for the queries on the rows' grid, and without copies for the rest."""
        queries = np.asarray(queries)
        on_grid = self._on_grid(self._grid, queries) if self._grid else np.zeros(len(queries), bool)
        left = []
        for has_gap in np.unique(on_grid):
            if has_gap and self._grid:
                ties = _Ties(self._gap(self._grid))
            else:
                ties = _Ties(is_spare=self._copies >= k)
            own = np.flatnonzero(on_grid == has_gap)
            found, picked = Neighbours.empty(len(own), k), queries[own]
            left.append(own[self._search(picked, k, found, spare, ordered, ties)])
            out[own] = found
        return np.sort(np.concatenate(left))

    def _search(
        self, queries: Matrix, k: int, out: Neighbours, spare: int, ordered: bool, ties: _Ties
    ) -> HostArray:
        gpu, rows = self.gpu, len(self.rows)
        keep, capacity = min(k + spare, rows), list_capacity(rows, k, spare)
        # Streamed rows go up again for each batch.
        most = overlapping_batch(len(queries)) if self.resident else len(queries)
        resident_numbers: dict[int, Tensor] = {}

        def scan(part: slice) -> Shortlists:
            count, p = part.stop - part.start, self.scaler.metric.p
            lists = Shortlists(gpu, count, capacity, ties.gap)
            own = scaled_batch(gpu, self.scaler, queries, part)[0]
            gpu.write(lists.limits, np.full(count, 2 * self.scaler.unbounded))
            for shard in self.shards():
                program, first = Program(gpu), shard.rows.start
                numbers = resident_numbers.get(first) or self._numbers(shard, ties.is_spare)
                if self.resident:
                    resident_numbers[first] = numbers
                # The rows may be sorted, so what earlier shards held says nothing about this one.
                room = capacity - keep if first and capacity < rows else capacity
                for stretch in rounds(len(shard.points), max(k, room)):
                    kernels.propose(program, p, own, shard.points[stretch], numbers[stretch], lists)
                    kernels.prune(program, own.terms, lists, k)
                program.run()
            return lists

        def search(size: int) -> HostArray:
            unsettled = []
            for part, counts, listed in shortlists(gpu, len(queries), size, keep, scan):
                used, found = listed_rows(counts, listed, rows)
                if not ordered:  # a list of just k needs no measuring
                    out.rows[part][counts == k], used[counts == k] = found[counts == k, :k], False
                i, j = np.nonzero(used)[0] + part.start, found[used]
                settled, best = best_of(self.scaler.metric, queries, i, self.rows, j, k)
                out[settled] = best
                unsettled.append(np.flatnonzero(counts > keep) + part.start)
            return np.concatenate(unsettled)

        return largest_that_fits(search, min(most, self.most_queries, LIST_ENTRIES // capacity))

    def _place(self) -> ShuffledRows:
        place = functools.partial(ShuffledRows, self.gpu, self.scaler, self.rows)
        return largest_that_fits(place, len(self.rows))

    def _numbers(self, shard: Shard, is_spare: HostArray | None) -> Tensor:
        """Return the shard's row numbers, with -1 for the spare rows."""
        if is_spare is None or not is_spare[shard.rows].any():
            return shard.numbers
        own = np.where(is_spare[shard.rows], -1, np.arange(shard.rows.start, shard.rows.stop))
        numbers = np.empty_like(own)
        numbers[places_for(len(own))] = own
        return self.gpu.put(numbers)

    @property
    def _host_rows(self) -> Any:
        return on_host(self.rows) if isinstance(self.rows, DeviceMatrix) else self.rows

    @functools.cached_property
    def _copies(self) -> HostArray:
        return dense_copies(self._host_rows)

    @functools.cached_property
    def _grid(self) -> Grid | None:
        """The grid of all the rows, if float32 can tell its steps apart."""
        if self.scaler.metric.p not in (1, 2, math.inf):
            return None
        rows = self._host_rows
        if (grid := Grid.of_rows(rows)) is None:
            return None
        pieces = spans(len(rows), max(1, 8 * _PIECE // rows.shape[1]))
        return grid if all(self._on_grid(grid, rows[part]).all() for part in pieces) else None

    def _gap(self, grid: Grid) -> float:
        step = abs(grid.unit) * self.scaler.scale
        return step * step if self.scaler.metric.p == 2 else step

    def _on_grid(self, grid: Grid, X: HostArray) -> HostArray:
        """Return which rows lie on the grid, with an error that is small beside its gap."""
        found, gap = np.empty(len(X), bool), self._gap(grid)
        most = SLACK_PER_GAP * gap if gap < self.scaler.reach else 0
        for part in spans(len(X), max(1, _PIECE // X.shape[1])):
            found[part] = grid.holds(X[part]).all(axis=1)
            if found[part].any():
                found[part] &= self.scaler.points(X[part]).slack <= most
        return found
