"""Searches on the CPU: BLAS scores a tile at a time, and only likely rows are kept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from scrygpu._algorithms.neighbors.matrix import Matrix
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import Neighbours, best_of, by_query, unravel
from scrygpu._algorithms.neighbors.scaling import Points, Scaler
from scrygpu._algorithms.neighbors.views import UnitRows
from scrygpu._runtime.host import parallel_map, thread_count, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

# Scoring a pair with BLAS is about this much cheaper than measuring it from differences.
MEASURING_COST = 50

_MOST_QUERIES = 1024
_FEWEST_QUERIES = 64
_WORTH_THREADS = 2**24
_GROUPS = 61
# Up to this many rows, picking the neighbours from a single tile beats keeping a shortlist.
_MOST_ROWS_TO_PICK_FROM = 2**14
_DEEPEST_GROUP = 16
# The most scores in such a tile, and the most values that are converted for a tile of any kind.
_WHOLE_TILE = 2**20


@dataclass
class HostScan:
    """Searches ``rows`` on the CPU, under a Euclidean metric."""

    metric: Metric
    rows: Any
    scaler: Scaler
    points: Points | None = None
    """The scaled rows, if they are worth keeping. If not, each tile is converted afresh."""

    def keep_points(self, room: int) -> None:
        """Scale the rows once and for all, if that needs no copy or one of ``room`` bytes."""
        rows, scaler = self.rows, self.scaler
        is_free = (
            isinstance(rows, np.ndarray) and rows.flags.c_contiguous and rows.dtype == scaler.dtype
        )
        is_free = is_free and scaler.centre is None and scaler.scale == 1
        if not is_free and rows.size * scaler.dtype.itemsize > room:
            return
        if isinstance(rows, np.ndarray) or self._takes_rough_units:
            self.points = self.points_at(slice(0, len(rows)))
            return
        points = Points(np.empty(rows.shape, scaler.dtype), *np.empty((2, len(rows)), scaler.dtype))
        for part in spans(len(rows), max(1, _WHOLE_TILE // rows.shape[1])):
            own = self.points_at(part)
            points.coordinates[part], points.low[part] = own.coordinates, own.low
            points.slack[part] = own.slack
        self.points = points

    def nearest(self, queries: HostArray, k: int, out: Neighbours) -> HostArray:
        """Fill ``out``, and return the queries that this precision could not settle."""
        count, rows, picks = len(queries), len(self.rows), self._can_pick(k)
        threaded, most = queries.size * rows > _WORTH_THREADS, self._tile_size // 1024
        if picks:
            # Picking is mostly BLAS, which has threads of its own and gains from large operands.
            threaded, most = count * (rows + 256 * k) > 4 * _WHOLE_TILE, _WHOLE_TILE // rows
        tasks = thread_count() if threaded else 1
        most = min(_MOST_QUERIES, most, max(1, 2**21 // k))
        # As many blocks for each thread, so that they finish together.
        size = min(
            most, max(_FEWEST_QUERIES, ceil_div(count, tasks * ceil_div(count, tasks * most)))
        )

        def search(part: slice) -> HostArray:
            if picks and self._pick(queries[part], k, out[part]):
                return np.empty(0, np.intp)
            return _Shortlist(self, queries[part], k).search(out[part]) + int(part.start)

        blocks = spans(count, size)
        return np.concatenate(parallel_map(search, blocks) if tasks > 1 else [*map(search, blocks)])

    def _can_pick(self, k: int) -> bool:
        # A tile of whole rows has few queries, which is too few for BLAS if the rows are wide.
        rows, width = self.rows.shape
        most = _MOST_ROWS_TO_PICK_FROM // (1 if width < 128 else 4)
        return self.points is not None and k < rows <= most

    def _pick(self, queries: HostArray, k: int, out: Neighbours) -> bool:
        """Fill ``out`` from each query's lowest scores, unless too many rows are close behind."""
        own, points = self.scaler.points(queries), cast(Points, self.points)
        few = k <= 2 and len(points) <= 1024
        keys = (_lowest_in_turn if few else _lowest_by_groups)(own, points, k)
        if keys is None:
            return False
        i, j = unravel(np.sort(keys), len(points))
        out[:] = best_of(self.metric, queries, i, self.rows, j, k)[1]
        return True

    def within(self, X: Matrix, part: slice, radius: float, most: int) -> HostArray | None:
        """Return a key for each pair that may be in the radius, or None if they exceed ``most``.

        A key is ``2 * (query * rows + row)``, plus 1 if the pair is surely inside. The queries are
        ``X[part]``.
        """
        queries = X[part]
        own, rows, found = self.scaler.points(queries), len(self.rows), []
        limits = self.scaler.limits(radius, own.low)
        sure_limits = limits - own.slack

        def search(share: slice) -> None:
            for first, scores, slack, mask in self.tiles(own, share):
                places = np.flatnonzero(np.less_equal(scores, limits[:, None], out=mask))
                i, j = unravel(places, scores.shape[1])
                sure = scores.ravel()[places] + slack[j] <= sure_limits[i]
                found.append(2 * (i * rows + (j + first)) + sure)
                if sum(map(len, found)) > most:
                    return

        tasks = thread_count() if queries.size * rows > _WORTH_THREADS else 1
        parallel_map(search, spans(rows, ceil_div(rows, tasks)))
        return None if sum(map(len, found)) > most else np.concatenate(found)

    def points_at(self, rows: slice | HostArray) -> Points:
        if self.points is not None:
            return self.points[rows]
        if self._takes_rough_units:
            units = self.rows.roughly(rows, self.scaler.dtype)
            return Points(units, *self.scaler.error_terms(np.ones(len(units)), False))
        return self.scaler.points(self.rows[rows])

    @property
    def _takes_rough_units(self) -> bool:
        scaler = self.scaler
        return isinstance(self.rows, UnitRows) and scaler.centre is None and scaler.scale == 1

    def tiles(
        self, queries: Points, share: slice
    ) -> Iterator[tuple[int, HostArray, HostArray, HostArray]]:
        """Yield each tile's first row, its scores, its rows' slack, and room for a mask."""
        count, rows = len(queries), share.stop - share.start
        width = min(rows, max(1024, self._tile_size // count))
        if self.points is None:
            width = min(width, max(64, _WHOLE_TILE // self.rows.shape[1]))
        block, masks = np.empty(count * width, queries.low.dtype), np.empty(count * width, bool)
        doubled = -2 * queries.coordinates
        for first in until_abandoned(range(share.start, share.stop, width)):
            part = slice(first, min(first + width, share.stop))
            points = self.points_at(part)
            shape, size = (count, len(points)), count * len(points)
            scores = np.matmul(doubled, points.coordinates.T, block[:size].reshape(shape))
            scores += points.low
            yield first, scores, points.slack, masks[:size].reshape(shape)

    @property
    def _tile_size(self) -> int:
        """Return the scores in a tile: an L2 cache's worth, or more for BLAS if rows are wide."""
        return 2**18 if self.rows.shape[1] < 128 else 2**20


def _lowest_in_turn(own: Points, points: Points, k: int) -> HostArray | None:
    """Return ``query * rows + row`` for each candidate, or None if there are too many."""
    scores = (-2 * own.coordinates) @ points.coordinates.T
    scores += points.low
    rows, lower = _take_lowest(scores, k)
    limits = (lower + points.slack[rows]).max(axis=1) + own.slack
    keys: HostArray = (rows + len(points) * np.arange(len(rows))[:, None]).ravel()
    if len(doubtful := np.flatnonzero(scores.min(axis=1) <= limits)):
        i, j = np.nonzero(scores[doubtful] <= limits[doubtful, None])
        if len(i) > len(own) * (k + 16):
            return None
        keys = np.concatenate([keys, doubtful[i] * len(points) + j])
    return keys


def _lowest_by_groups(own: Points, points: Points, k: int) -> HostArray | None:
    """The same in one pass: the k lowest of the groups' minima bound the k-th score."""
    count, (rows, width) = len(own), points.coordinates.shape
    depth = max(1, min(_DEEPEST_GROUP, math.isqrt(rows // (4 * k)), rows // (16 * k)))
    groups = ceil_div(rows, depth)
    # Rows lie above queries, so that every pass runs along whole stretches of memory.
    scores, slack = (
        np.empty((depth * groups, count), own.low.dtype),
        np.zeros(depth * groups, own.low.dtype),
    )
    scores[rows:], slack[:rows] = np.inf, points.slack
    if width < count // 2:  # then a column for `low` costs less than a pass to add it
        right = np.vstack([-2 * own.coordinates.T, np.ones(count, scores.dtype)])
        np.matmul(np.column_stack([points.coordinates, points.low]), right, scores[:rows])
    else:
        np.matmul(points.coordinates, -2 * own.coordinates.T, scores[:rows])
        scores[:rows] += points.low[:, None]
    layers = scores.reshape(depth, -1)
    minima = layers.min(axis=0).reshape(groups, count)
    uppers = np.add(minima.T, slack.reshape(depth, groups).max(axis=0), order="C")
    uppers.partition(k - 1, axis=1)
    limits = uppers[:, k - 1] + own.slack
    places = np.flatnonzero(minima <= limits)
    if len(places) > count * (2 * k + 64):
        return None
    layer, hits = unravel(
        np.flatnonzero(layers.take(places, 1) <= limits[places % count]), len(places)
    )
    if len(hits) > count * (2 * k + 64):
        return None
    j, i = unravel(places[hits], count)
    keys: HostArray = i * rows + (j + layer * groups)
    return keys


def _take_lowest(scores: HostArray, k: int) -> tuple[HostArray, HostArray]:
    """Return the columns and values of each row's k lowest, and leave infinity in their places.

    They come in order, with ties to the earlier column.
    """
    each = np.arange(len(scores))
    columns, values = np.empty((k, len(each)), np.intp), np.empty((k, len(each)), scores.dtype)
    for column, value in zip(columns, values, strict=True):
        scores.argmin(axis=1, out=column)
        value[...] = scores[each, column]
        scores[each, column] = np.inf
    return columns.T, values.T


class _Shortlist:
    """For a block of queries, the rows that could still be among the k nearest."""

    def __init__(self, scan: HostScan, queries: HostArray, k: int) -> None:
        self.scan, self.queries, self.k = scan, queries, k
        self.points = scan.scaler.points(queries)
        dtype = self.points.low.dtype
        self.limits = np.full(len(queries), np.inf, dtype)
        # Each entry holds (query, row, lower, upper) arrays, with the rows in ascending order.
        self.entries: list[tuple[HostArray, ...]] = []
        self.counts = np.zeros(len(queries), np.intp)
        self.crowd = 2 * k + 128
        patience = 4 * self.crowd + len(scan.rows) / MEASURING_COST
        self.patience = np.full(len(queries), patience if dtype == np.float32 else np.inf)

    def search(self, out: Neighbours) -> HostArray:
        fair_share, pruned_size = len(self.queries) * self.k, 0
        for first, scores, slack, mask in self.scan.tiles(
            self.points, slice(0, len(self.scan.rows))
        ):
            np.less_equal(scores, self.limits[:, None], out=mask)
            if np.count_nonzero(mask) > 4 * fair_share and self._tighten(scores, slack):
                np.less_equal(scores, self.limits[:, None], out=mask)
            places = np.flatnonzero(mask)
            i, j = unravel(places, scores.shape[1])
            lower = scores.ravel()[places]
            self.entries.append((i, j + first, lower, lower + slack[j]))
            self.counts += np.bincount(i, minlength=len(self.counts))
            # Pruning pads every list to the longest, so no single list may grow unchecked either.
            too_long = self.counts.max() > 4 * self.crowd
            if too_long or self.counts.sum() > 2 * pruned_size + fair_share:
                pruned_size = self._prune()
        if len(self.entries) > 1 or not pruned_size:
            self._prune()
        i, j, _, _ = self.entries[0]
        settled, best = best_of(self.scan.metric, self.queries, i, self.scan.rows, j, self.k)
        out[settled] = best
        return np.flatnonzero(self.patience < 0)

    def _tighten(self, scores: HostArray, slack: HostArray) -> bool:
        """Lower the limits from one tile, whose k smallest group minima are k distinct rows."""
        groups = max(_GROUPS, 4 * self.k + 1)
        if (depth := scores.shape[1] // groups) > 1:
            used = depth * groups
            scores = scores[:, :used].reshape(-1, depth, groups).min(axis=1)
            slack = slack[:used].reshape(depth, groups).max(axis=0)
        if scores.shape[1] <= self.k:
            return False
        self._lower_limits(scores + slack)
        return True

    def _lower_limits(self, uppers: HostArray) -> None:
        uppers.partition(self.k - 1, axis=1)
        np.minimum(self.limits, uppers[:, self.k - 1] + self.points.slack, out=self.limits)

    def _prune(self) -> int:
        """Drop each row whose lower bound is above the k-th upper bound. Return how many stay."""
        i, j, lower, upper = (np.concatenate(column) for column in zip(*self.entries, strict=True))
        order = np.argsort(i.astype(np.int16), kind="stable")
        self._lower_limits(by_query(i[order], upper[order], len(self.queries), self.k, np.inf))
        # A query that takes no more rows keeps those that it has.
        limits = np.where(self.limits == -np.inf, np.inf, self.limits)
        order = order[lower[order] <= limits[i[order]]]
        counts = np.bincount(i[order], minlength=len(self.queries))
        if counts.max() > self.crowd:
            order = order[self._thin_crowds(i[order], j[order], counts)]
        self.entries = [(i[order], j[order], lower[order], upper[order])]
        self.counts = np.bincount(i[order], minlength=len(self.queries))
        return len(order)

    def _thin_crowds(self, i: HostArray, j: HostArray, counts: HostArray) -> HostArray:
        """Measure the rows that the bound cannot tell apart, and return which of them stay.

        A query that needs much of this is given up, for a search in a higher precision.
        """
        scan, crowded = self.scan, counts > self.crowd
        self.patience[crowded] -= counts[crowded]
        self.limits[self.patience < 0] = -np.inf
        measured = (crowded & (self.patience >= 0))[i]
        own, best = best_of(scan.metric, self.queries, i[measured], scan.rows, j[measured], self.k)
        last = best.distances[:, -1]
        limits = scan.scaler.limits(last, self.points.low[own])
        # Nothing beats distance zero, because ties go to the earlier row.
        self.limits[own] = np.where(last == 0, -np.inf, np.minimum(self.limits[own], limits))
        winners = (own[:, None] * len(scan.rows) + best.rows).ravel()
        stay = ~crowded[i]
        stay[np.searchsorted(i * len(scan.rows) + j, winners)] = True
        return stay
