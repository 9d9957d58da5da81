"""Reads the nearest rows, or those within a radius, off a table of distances."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from scrygpu._algorithms.neighbors.host_scan import MEASURING_COST
from scrygpu._algorithms.neighbors.ranking import (
    Neighbours,
    best_of,
    by_query,
    places_of_lowest,
    stable_order,
    true_counts,
    unravel,
)
from scrygpu._algorithms.neighbors.tables import Table
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

_ENTRIES = 2**18
_WORTH_THREADS = 2**23


def blocks_of(table: Table, queries: int, most: int | None = None) -> list[slice]:
    """Cut the queries into blocks, of which each thread gets as many."""
    most = min(table.most_queries, most or queries)
    tasks = thread_count() if queries * table.rows.size > _WORTH_THREADS and queries >= 32 else 1
    return list(spans(queries, ceil_div(queries, tasks * ceil_div(queries, tasks * most))))


def nearest_in(table: Table, queries: HostArray, k: int, out: Neighbours) -> None:
    def search(part: slice) -> None:
        out[part] = (_roughly_nearest if table.tolerance else _nearest)(table, queries[part], k)

    longest = len(table.rows) // 2 if table.tolerance else k
    parallel_map(search, blocks_of(table, len(queries), max(8, _ENTRIES // max(1, longest))))


def _nearest(table: Table, queries: HostArray, k: int) -> Neighbours:
    """Keep the k best so far, in the rows' order. A later row must be nearer than the last."""
    best, count = Neighbours.empty(len(queries), 0), len(queries)
    for first, whole in table.scores(queries):
        tile = whole
        rows = np.broadcast_to(np.arange(first, first + tile.shape[1]), tile.shape)
        if best.rows.shape[1] == k:
            nearer = tile < best.distances.max(axis=1, keepdims=True)
            if not (hits := np.count_nonzero(nearer)):
                continue
            if hits < tile.size // 8:
                places = np.flatnonzero(nearer)
                i, j = unravel(places, tile.shape[1])
                tile = by_query(i, tile.ravel()[places], count, 0, np.inf)
                rows = by_query(i, j + first, count, 0, 0)
        if first:
            tile, rows = np.hstack([best.distances, tile]), np.hstack([best.rows, rows])
        if tile.shape[1] > k:
            places = places_of_lowest(tile, k)
            i, j = unravel(places, tile.shape[1])
            tile, rows = tile.ravel()[places], rows[i, j]
        best = Neighbours(tile.copy(), rows)
    return _in_order(
        table, queries, Neighbours(table.from_scores(queries, best.distances), best.rows)
    )


def _roughly_nearest(table: Table, queries: HostArray, k: int) -> Neighbours:
    whole = np.empty((len(queries), len(table.rows)))
    for first, tile in table.tiles(queries):
        whole[:, first : first + tile.shape[1]] = tile
    last = np.partition(whole, k - 1, axis=1)[:, k - 1, None]
    places = np.flatnonzero(whole * (1 - 3 * table.tolerance) <= last)
    i, j = unravel(places, whole.shape[1])
    if k * MEASURING_COST <= whole.shape[1]:  # so few are cheap to measure, as a scan would
        return best_of(table.metric, queries, i, table.rows, j, k)[1]
    distances = by_query(i, whole.ravel()[places], len(queries), k, np.inf)
    found = _in_order(table, queries, Neighbours(distances, by_query(i, j, len(queries), k, 0)))
    return Neighbours(found.distances[:, :k], found.rows[:, :k])


def _in_order(table: Table, queries: HostArray, found: Neighbours) -> Neighbours:
    """Sort lists that are in the rows' order, and measure the entries too close to call."""
    distances, offsets = found.distances, found.rows.shape[1] * np.arange(len(queries))[:, None]
    places = stable_order(distances) + offsets
    if table.tolerance:
        ordered = distances.take(places)
        later = ordered[:, 1:]
        close = (later * (1 - 3 * table.tolerance) <= ordered[:, :-1]) & (later > 0)
        close &= later < np.inf
        if close.any():
            unsure = np.unique(np.r_[places[:, 1:][close], places[:, :-1][close]])
            i, j = unsure // distances.shape[1], found.rows.take(unsure)
            distances.put(unsure, table.metric.between_pairs(queries, i, table.rows, j))
            places = stable_order(distances) + offsets
    return Neighbours(distances.take(places), found.rows.take(places))


def masks_within(
    table: Table, queries: HostArray, radius: float
) -> Iterator[tuple[int, HostArray, HostArray]]:
    """Yield each tile's first row, its distances, and which of them are within the radius."""
    for first, tile in table.tiles(queries):
        inside = tile <= radius * (1 + 2 * table.tolerance)
        if table.tolerance:
            unsure = tile > radius * (1 - 2 * table.tolerance)
            if len(places := np.flatnonzero(np.logical_and(unsure, inside, out=unsure))):
                i, j = unravel(places, tile.shape[1])
                tile[i, j] = table.metric.between_pairs(queries, i, table.rows, j + first)
                inside[i, j] = tile[i, j] <= radius
        yield first, tile, inside


def keys_within(table: Table, queries: HostArray, radius: float, most: int) -> HostArray | None:
    """Return the keys of :meth:`HostScan.within`."""
    found = []
    for part in blocks_of(table, len(queries)):
        for first, _, inside in masks_within(table, queries[part], radius):
            i, j = unravel(np.flatnonzero(inside), inside.shape[1])
            found.append(2 * ((i + part.start) * len(table.rows) + (j + first)) + 1)
            if sum(map(len, found)) > most:
                return None
    return np.concatenate(found)


def lists_within(
    table: Table, queries: HostArray, radius: float, *, distances: bool, sort: bool
) -> list[list[HostArray]]:
    """Return each query's rows and, if asked for, each query's distances."""
    count, tiles = len(queries), []
    for first, tile, inside in masks_within(table, queries, radius):
        places, counts = np.flatnonzero(inside), true_counts(inside)
        columns = [places, tile.take(places)] if distances else [places]
        places -= np.repeat(tile.shape[1] * np.arange(count) - first, counts)
        tiles.append((columns, [0, *np.cumsum(counts).tolist()]))
    lists = []
    for column in range(1 + distances):
        pieces = [[own[column][a:b] for a, b in pairwise(ends)] for own, ends in tiles]
        several = map(np.concatenate, zip(*pieces, strict=True))
        lists.append(pieces[0] if len(pieces) == 1 else list(several))
    if sort:
        _sort_lists(table, queries, lists[0], lists[1])
    return lists


def _sort_lists(
    table: Table, queries: HostArray, rows: list[HostArray], distances: list[HostArray]
) -> None:
    """Put each query's rows and distances in the order of the distances, in place."""
    counts = np.fromiter(map(len, rows), np.intp, len(rows))
    for part in spans(len(rows), max(1, _ENTRIES // 8 // max(1, counts.max()))):
        used = np.arange(counts[part].max()) < counts[part, None]
        found = Neighbours(np.full(used.shape, np.inf), np.zeros(used.shape, np.intp))
        found.distances[used] = np.concatenate(distances[part])
        found.rows[used] = np.concatenate(rows[part])
        found = _in_order(table, queries[part], found)
        for place, query in enumerate(range(part.start, part.stop)):
            rows[query][:] = found.rows[place, : len(rows[query])]
            distances[query][:] = found.distances[place, : len(rows[query])]
