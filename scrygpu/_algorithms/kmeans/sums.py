"""Sums over the rows of X in float64, in an order that no device or thread count changes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from scipy.spatial.distance import cdist

from scrygpu._algorithms.kmeans.fixed_point import FixedPointMatrix
from scrygpu._algorithms.kmeans.sparse_matrix import MOST_TURNOVER, SparseMatrix
from scrygpu._algorithms.neighbors.matrix import Matrix, fetched
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**15
_PIECES_PER_TASK = 64


def squares_to_centres(
    X: Matrix | SparseMatrix, centres: HostArray, labels: HostArray
) -> HostArray:
    """Return each row's squared distance from ``centres[labels]``."""
    if isinstance(X, SparseMatrix):
        return X.squares_to_centres(centres, labels)
    if isinstance(X, FixedPointMatrix):
        return _squares_on_gpu(X, centres, labels, np.arange(len(X)))
    wide, origin = centres.astype(np.float64, copy=False), np.zeros((1, X.shape[1]))

    def measure(part: slice) -> Any:
        offsets = wide.take(labels[part], axis=0)
        with np.errstate(over="ignore"):
            offsets -= X[part]
        return cdist(origin, offsets, "sqeuclidean")[0]

    return _in_pieces(measure, *X.shape)


def squares_to_row(X: Matrix | SparseMatrix, row: int, rows: HostArray) -> HostArray:
    """Return the squared distances from these rows to one."""
    if isinstance(X, SparseMatrix):
        return X.squares_to_row(row, rows)
    point = X[row : row + 1].astype(np.float64)
    if isinstance(X, FixedPointMatrix):
        return _squares_on_gpu(X, point, np.broadcast_to(0, rows.shape), rows)

    def measure(part: slice) -> Any:
        return cdist(point, _take(X, rows[part]).astype(np.float64, copy=False), "sqeuclidean")[0]

    return _in_pieces(measure, len(rows), X.shape[1])


def _squares_on_gpu(
    X: FixedPointMatrix, centres: HostArray, labels: HostArray, rows: HostArray
) -> HostArray:
    squares = X.squares(rows, centres, labels)
    if len(left := np.flatnonzero(np.isnan(squares))):
        squares[left] = Metric(squared=True).between_pairs(centres, labels[left], X, rows[left])
    return squares


def _in_pieces(measure: Callable[[slice], HostArray], count: int, width: int) -> HostArray:
    """Return a number for each row, from pieces that stay in the cache."""
    out, most = np.empty(count), max(1, _PIECE // width)
    pieces = list(spans(count, most))

    def fill(task: slice) -> None:
        for part in pieces[task]:
            out[part] = measure(part)

    parallel_map(fill, spans(len(pieces), _PIECES_PER_TASK))
    return out


def _take(X: Any, rows: HostArray) -> Any:
    # `take` is several times as quick as indexing, but copies an array that is not C-ordered.
    return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]


def inertia(
    X: Matrix | SparseMatrix, weights: HostArray, centres: HostArray, labels: HostArray
) -> float:
    return float((weights * squares_to_centres(X, centres, labels)).sum())


def mean_row(X: Matrix) -> HostArray:
    if isinstance(X, np.ndarray):
        return np.asarray(X.mean(axis=0, dtype=np.float64))
    return np.asarray(ClusterSums(X, np.ones(len(X)), np.zeros(len(X), np.intp), 1).means()[0])


def mean_variance(X: Matrix) -> float:
    """Return the columns' average variance, without a copy of X."""
    if isinstance(X, FixedPointMatrix):
        return inertia(X, np.ones(len(X)), mean_row(X)[None], np.zeros(len(X), np.intp)) / X.size

    def moments(part: slice) -> tuple[int, HostArray, float]:
        block = X[part].astype(np.float64)
        mean = np.einsum("ij->j", block) / len(block)
        block -= mean
        return len(block), mean, float(np.vdot(block, block))

    pieces = parallel_map(moments, spans(len(X), max(16, 2 * _PIECE // X.shape[1])))
    counts, means, within = map(np.array, zip(*pieces, strict=True))
    between = counts @ np.square(means - counts @ means / len(X)).sum(axis=1)
    return float((within.sum() + between) / X.size)


class ClusterSums:
    """Each cluster's weighted sum, kept up to date from the rows that move.

    Rows are summed as offsets from one member, the anchor. So no offset costs any digits, and a
    cluster of equal rows has exactly that row for its mean.
    """

    def __init__(self, X: Matrix, weights: HostArray, labels: HostArray, count: int) -> None:
        self._X, self._weights, self._labels = X, weights, labels.copy()
        self._anchors = np.zeros(count, np.intp)
        self._anchor_rows, self._sums = np.zeros((2, count, X.shape[1]))
        self.totals = np.zeros(count)
        """Each cluster's weight."""
        # The magnitudes of the weights and of the offsets: those held now, and all ever handled.
        self._held, self._handled = np.zeros((2, count, 2))
        self._rebuild(np.ones(count, bool))

    def means(self) -> HostArray:
        """Return each cluster's mean, which is arbitrary if it has no weight."""
        totals = np.where(self.totals > 0, self.totals, 1)
        means: HostArray = self._anchor_rows + self._sums / totals[:, None]
        return means

    def move(self, rows: HostArray, labels: HostArray) -> None:
        """Give these rows, which are distinct, these labels."""
        moving = labels != self._labels[rows]
        rows, labels = rows[moving], labels[moving]
        before = self._labels[rows]
        self._labels[rows] = labels
        stale = self._labels[self._anchors] != np.arange(len(self.totals))
        stale |= 2 * len(rows) > len(self._X)
        clusters, signs = np.concatenate([before, labels]), np.repeat([-1, 1], len(rows))
        wanted = ~stale[clusters]
        self._add(np.tile(rows, 2)[wanted], clusters[wanted], signs[wanted])
        # An outlier that passes through takes the other rows' digits with it.
        stale |= ~(self._handled <= MOST_TURNOVER * self._held).all(axis=1)
        if stale.any():
            self._rebuild(stale)

    def _rebuild(self, stale: HostArray) -> None:
        rows = np.flatnonzero(stale[self._labels])
        labels, weights = self._labels[rows], np.abs(self._weights[rows])
        heaviest = np.zeros(len(stale))
        np.maximum.at(heaviest, labels, weights)
        eligible = weights == heaviest[labels]
        self._anchors[stale] = len(self._X) - 1
        np.minimum.at(self._anchors, labels[eligible], rows[eligible])
        self._anchor_rows[stale] = self._X[self._anchors[stale]]
        for table in (self._sums, self.totals, self._held, self._handled):
            table[stale] = 0
        self._add(rows, labels, np.ones(len(rows), np.int8))

    def _add(self, rows: HostArray, labels: HostArray, signs: HostArray) -> None:
        if isinstance(self._X, FixedPointMatrix):
            squares = self._X.squares(rows, self._anchor_rows, labels, exact=True)
            served = ~np.isnan(squares)
            own, weights, own_signs = labels[served], self._weights[rows[served]], signs[served]
            self._sums += self._X.sums(rows[served], self._anchor_rows, own, own_signs * weights)
            self._tally(own, weights, np.sqrt(squares[served]), own_signs)
            rows, labels, signs = rows[~served], labels[~served], signs[~served]
        if len(rows):
            self._add_on_host(rows, labels, signs)

    def _add_on_host(self, rows: HostArray, labels: HostArray, signs: HostArray) -> None:
        (count, width), weights = self._sums.shape, self._weights[rows]
        (X, rows), sizes, signed = fetched(self._X, rows), np.empty(len(rows)), signs * weights
        piece = max(count, 4 * _PIECE // width)

        def add_up(task: slice) -> HostArray:
            sums, own_sizes = np.zeros((count, width)), sizes[task]
            room = np.empty((min(piece, len(own_sizes)), width))
            for part in spans(len(own_sizes), piece):
                own = labels[task][part]
                offsets = self._anchor_rows.take(own, 0, room[: len(own)], "clip")
                np.subtract(_take(X, rows[task][part]), offsets, out=offsets)
                entries = (signed[task][part], own, np.arange(len(own) + 1, dtype=own.dtype))
                sums += csc_array(entries, shape=(count, len(own))) @ offsets
                own_sizes[part] = np.einsum("ij->i", np.abs(offsets, out=offsets))
            return sums

        for sums in parallel_map(add_up, spans(len(rows), piece * _PIECES_PER_TASK // 4)):
            self._sums += sums
        self._tally(labels, weights, sizes, signs)

    def _tally(self, labels: HostArray, weights: HostArray, sizes: HostArray, sign: Any) -> None:
        count = len(self.totals)
        self.totals += np.bincount(labels, sign * weights, count)
        for column, magnitudes in enumerate((np.abs(weights), np.abs(weights) * sizes)):
            self._held[:, column] += np.bincount(labels, sign * magnitudes, count)
            self._handled[:, column] += np.bincount(labels, magnitudes, count)
