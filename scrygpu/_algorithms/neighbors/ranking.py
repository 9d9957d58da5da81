"""Turns candidates into neighbours, in float64, and counts their votes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scrygpu._algorithms.neighbors.matrix import Matrix
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.program import HostArray


@dataclass(frozen=True)
class Neighbours:
    """(queries, k) distances and row numbers, nearest first."""

    distances: HostArray
    rows: HostArray

    @classmethod
    def empty(cls, queries: int, k: int) -> Self:
        return cls(np.empty((queries, k)), np.empty((queries, k), np.intp))

    def __getitem__(self, queries: slice | HostArray) -> Self:
        return type(self)(self.distances[queries], self.rows[queries])

    def __setitem__(self, queries: slice | HostArray, found: Self) -> None:
        self.distances[queries], self.rows[queries] = found.distances, found.rows

    def without_self(self) -> Self:
        """Drop row i from query i's neighbours, or the first if copies of it crowd it out."""
        count, k = self.rows.shape
        others = np.arange(k) != (self.rows == np.arange(count)[:, None]).argmax(axis=1)[:, None]
        return type(self)(*(x[others].reshape(count, k - 1) for x in (self.distances, self.rows)))


def best_of(
    metric: Metric, queries: Matrix, i: HostArray, rows: Matrix, j: HostArray, k: int
) -> tuple[HostArray, Neighbours]:
    """Measure the pairs (i, j), and return the queries among them with the k nearest of each.

    The pairs are sorted, and each query in them has at least k. Ties go to the earlier row, so the
    answer does not depend on the device or on which other candidates came along.
    """
    distances = metric.between_pairs(queries, i, rows, j)
    starts = np.flatnonzero(np.r_[len(i) > 0, i[1:] != i[:-1]])
    if len(i) == k * len(starts):
        table = distances.reshape(-1, k)
    else:
        counts = np.diff(starts, append=len(i))
        table = np.full((len(starts), counts.max()), np.inf)
        table[np.arange(table.shape[1]) < counts[:, None]] = distances
    places = starts[:, None] + lowest(table, k)
    return i[starts], Neighbours(distances[places], j[places])


def lowest(table: HostArray, k: int) -> HostArray:
    """Return the columns of each row's k lowest values, in order, with ties to the earlier."""
    if table.shape[1] <= 2 * k + 16:
        return stable_order(table)[:, :k]
    places = places_of_lowest(table, k)
    order = stable_order(table.ravel()[places])
    starts = table.shape[1] * np.arange(len(table))[:, None]
    return np.asarray(np.take_along_axis(places, order, 1) - starts)


def places_of_lowest(table: HostArray, k: int) -> HostArray:
    """Return the flat places of each row's k lowest values, ascending. Ties go to the earlier."""
    last = np.partition(table, k - 1, axis=1)[:, k - 1, None]
    chosen = table <= last
    if np.count_nonzero(chosen) > k * len(table):
        tied = table == last
        chosen ^= tied
        wanted, counts = k - true_counts(chosen), true_counts(tied)
        firsts = runs(np.cumsum(counts) - counts, wanted)
        np.put(chosen, np.flatnonzero(tied)[firsts], True)
    return np.flatnonzero(chosen).reshape(-1, k)


def stable_order(table: HostArray) -> HostArray:
    """Return each row's stable argsort. The table holds distances, whose bits sort as they do."""
    width = table.shape[1]
    if width <= 16 or table.size < 2**10:
        return np.argsort(table, axis=1, kind="stable")
    # With the column in place of its last bits, one vectorised sort orders nearly every row.
    columns = (1 << width.bit_length()) - 1
    order = table.view(np.int64) & ~columns
    order |= np.arange(width)
    order.sort(axis=1)
    order &= columns
    ordered = table.take(order + width * np.arange(len(table))[:, None])
    if len(wrong := np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1))):
        mended = np.argsort(ordered[wrong], axis=1, kind="stable")
        order[wrong] = np.take_along_axis(order[wrong], mended, 1)
    return np.asarray(order)


def runs(starts: HostArray, lengths: HostArray) -> HostArray:
    """Return the ranges with these starts and lengths, end to end."""
    shifts = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return np.asarray(np.arange(len(shifts)) + shifts)


def true_counts(mask: HostArray) -> HostArray:
    """Count along each row. NumPy's own count is several times as slow when given an axis."""
    bits = np.bitwise_count(np.packbits(mask, axis=1))
    return np.asarray(bits.sum(axis=1, dtype=np.intp))


def by_query(i: HostArray, values: HostArray, queries: int, least: int, fill: float) -> HostArray:
    """Lay values out with a row for each query, at least ``least`` wide. ``i`` is sorted."""
    counts = np.bincount(i, minlength=queries)
    table = np.full((queries, max(least, counts.max(initial=0))), fill, values.dtype)
    table[np.arange(table.shape[1]) < counts[:, None]] = values
    return table


def commonest(votes: HostArray) -> Any:
    """Return the lowest of each row's commonest values. SciPy's ``mode`` is slow to start."""
    votes, places = np.sort(votes, axis=1), np.arange(votes.shape[1])
    starts = np.maximum.accumulate(places * (votes != np.roll(votes, 1, axis=1)), axis=1)
    return votes[np.arange(len(votes)), (places - starts).argmax(axis=1)]


def shares(votes: HostArray, classes: int) -> HostArray:
    """Return each class's share of each row's votes."""
    cells = votes + classes * np.arange(len(votes))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(votes) * classes)
    return counts.reshape(-1, classes) / int(votes.shape[1])


def unravel(places: HostArray, width: int) -> tuple[HostArray, HostArray]:
    """Return ``np.divmod``, by the plain division that NumPy vectorises."""
    rows = places // width
    return rows, places - rows * width
