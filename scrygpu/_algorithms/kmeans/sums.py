"""Sums over the rows of X in float64, in an order that no device or thread count changes."""

import numpy as np
from scipy.sparse import csc_array

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**17
_PIECES_PER_TASK = 16
# A sum is taken afresh once this many times its contents have passed through it.
_MOST_TURNOVER = 256


def squares_to_centres(X: HostArray, centres: HostArray, labels: HostArray) -> HostArray:
    return Metric(squared=True).between_pairs(centres, labels, X, np.arange(len(X)))


def inertia(X: HostArray, weights: HostArray, centres: HostArray, labels: HostArray) -> float:
    return float((weights * squares_to_centres(X, centres, labels)).sum())


def mean_variance(X: HostArray) -> float:
    """Return the columns' average variance, without a copy of X."""

    def moments(part: slice) -> tuple[int, HostArray, float]:
        block = X[part].astype(np.float64)
        mean = block.mean(axis=0)
        block -= mean
        return len(block), mean, float(np.vdot(block, block))

    pieces = parallel_map(moments, spans(len(X), max(16, _PIECE // X.shape[1])))
    counts, means, within = map(np.array, zip(*pieces, strict=True))
    between = counts @ np.square(means - counts @ means / len(X)).sum(axis=1)
    return float((within.sum() + between) / X.size)


class ClusterSums:
    """Each cluster's weighted sum, kept up to date from the rows that move.

    Rows are summed as offsets from one member, the anchor. So no offset costs any digits, and a
    cluster of equal rows has exactly that row for its mean.
    """

    def __init__(self, X: HostArray, weights: HostArray, labels: HostArray, count: int) -> None:
        self._X, self._weights, self._labels = X, weights, labels.copy()
        self._anchors = np.zeros(count, np.intp)
        self._sums = np.zeros((count, X.shape[1]))
        self.totals = np.zeros(count)
        """Each cluster's weight."""
        # The magnitudes of the weights and of the offsets: those held now, and all ever handled.
        self._held, self._handled = np.zeros((2, count, 2))
        self._rebuild(np.ones(count, bool))

    def means(self) -> HostArray:
        """Return each cluster's mean, which is arbitrary if it has no weight."""
        totals = np.where(self.totals > 0, self.totals, 1)
        means: HostArray = self._X[self._anchors] + self._sums / totals[:, None]
        return means

    def move(self, rows: HostArray, labels: HostArray) -> None:
        """Give these rows, which are distinct, these labels."""
        moving = labels != self._labels[rows]
        rows, labels = rows[moving], labels[moving]
        before = self._labels[rows]
        self._labels[rows] = labels
        stale = self._labels[self._anchors] != np.arange(len(self.totals))
        stale |= 2 * len(rows) > len(self._X)
        for clusters, sign in ((before, -1), (labels, 1)):
            wanted = ~stale[clusters]
            self._add(rows[wanted], clusters[wanted], sign)
        # An outlier that passes through takes the other rows' digits with it.
        stale |= ~(self._handled <= _MOST_TURNOVER * self._held).all(axis=1)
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
        for table in (self._sums, self.totals, self._held, self._handled):
            table[stale] = 0
        self._add(rows, labels, 1)

    def _add(self, rows: HostArray, labels: HostArray, sign: int) -> None:
        (count, width), weights = self._sums.shape, self._weights[rows]
        anchors, sizes = self._X[self._anchors].astype(np.float64), np.empty(len(rows))
        piece = max(count, _PIECE // width)

        def add_up(task: slice) -> HostArray:
            sums = np.zeros((count, width))
            for part in spans(task.stop - task.start, piece):
                own = labels[task][part]
                offsets = anchors[own]
                np.subtract(self._X[rows[task][part]], offsets, out=offsets)
                entries = (weights[task][part], own, np.arange(len(own) + 1))
                sums += csc_array(entries, shape=(count, len(own))) @ offsets
                sizes[task][part] = np.einsum("ij->i", np.abs(offsets, out=offsets))
            return sums

        for sums in parallel_map(add_up, spans(len(rows), piece * _PIECES_PER_TASK)):
            self._sums += sign * sums
        self.totals += sign * np.bincount(labels, weights, count)
        for column, magnitudes in enumerate((np.abs(weights), np.abs(weights) * sizes)):
            passing = np.bincount(labels, magnitudes, count)
            self._held[:, column] += sign * passing
            self._handled[:, column] += passing
