"""A sparse matrix as k-means sees it on the host: its distances and its clusters' sums.

Sparse rows often tie but for rounding, as unit rows that share no column with any centre do. So
these add their terms in the order that scikit-learn's do.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scrygpu._dispatch.rows import Picked
from scrygpu._dispatch.sparse_rows import as_csr
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

MOST_TURNOVER = 256
"""A cluster's sum is taken afresh once this many times its contents have passed through it."""

_ENTRIES = 2**16
_PRODUCTS = 2**17
# Such clusters' centres are likely to tie, and cheap to sum afresh.
_SMALL_CLUSTER = 64


class SparseMatrix:
    """CSR rows in float64. Indexing gives dense ones, and is for the few that become centres."""

    def __init__(self, X: Any) -> None:
        self.csr = csr = as_csr(X, canonical=True)
        csr.data = csr.data.astype(np.float64, copy=False)
        self._kind, self.shape, self.lengths = type(X), csr.shape, np.diff(csr.indptr)
        self._most_rows = max(1, _ENTRIES * len(self) // max(1, csr.nnz))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Picked) -> HostArray:
        return np.asarray(self.csr[rows].toarray())

    def for_users(self) -> Any:
        """Return the rows in the class that they came in."""
        return self._kind(self.csr)

    @cached_property
    def sizes(self) -> HostArray:
        """Each row's squared length."""
        with np.errstate(over="ignore", under="ignore"):
            return row_sums(self.csr, np.square(self.csr.data))

    def squares_to_centres(self, centres: HostArray, labels: HostArray) -> HostArray:
        wide = np.ascontiguousarray(centres, np.float64)

        def measure(part: slice) -> HostArray:
            block = self.csr[part]
            met = wide.take(self._places(block, labels[part]))
            return row_sums(block, np.square(block.data - met) - np.square(met))

        sums = np.concatenate(parallel_map(measure, spans(len(self), self._most_rows)))
        return np.asarray(np.maximum(sums + _sizes(wide)[labels], 0))

    def squares_to_row(self, row: int, rows: HostArray) -> HostArray:
        point = self[row : row + 1][0]
        # Picking rows takes longer than multiplying them.
        products = (self.csr @ point)[rows] if 3 * len(rows) > len(self) else self.csr[rows] @ point
        return np.asarray(np.maximum(self.sizes[row] - 2 * products + self.sizes[rows], 0))

    def nearest_centres(self, rows: HostArray, centres: HostArray) -> HostArray:
        """Return these rows' nearest centres. Ties go to the first."""
        return np.concatenate(self._scored(rows, centres, lambda _, scores: scores.argmin(axis=1)))

    def measure(self, rows: HostArray, centres: HostArray, out: HostArray) -> None:
        """Fill these rows of ``out`` with their distances from the centres."""

        def fill(own: HostArray, scores: HostArray) -> None:
            out[own] = np.sqrt(np.maximum(scores + self.sizes[own, None], 0))

        self._scored(rows, centres, fill)

    def add_to(self, sums: HostArray, rows: HostArray, labels: HostArray, by: HostArray) -> None:
        """Add ``by`` times these rows to ``sums[labels]``, in order."""
        for part in spans(len(rows), self._most_rows):
            block = self.csr[rows[part]]
            terms = block.data * by[part].repeat(np.diff(block.indptr))
            np.add.at(sums.reshape(-1), self._places(block, labels[part]), terms)

    def _places(self, block: Any, labels: HostArray) -> HostArray:
        """Return where each entry's centre has that column, among all the centres' elements."""
        starts = labels.astype(np.intp) * self.shape[1]
        return np.asarray(starts.repeat(np.diff(block.indptr)) + block.indices)

    def _scored(self, rows: HostArray, centres: HostArray, use: Any) -> list[Any]:
        """Call ``use`` with blocks of these rows, and their ``|c|² - 2 x·c`` for every centre."""
        wide = np.ascontiguousarray(centres, np.float64)
        picked, columns = without_empty_columns(self.csr[rows])
        sizes, transposed = _sizes(wide), np.ascontiguousarray(wide.T[columns])

        def score(part: slice) -> Any:
            return use(rows[part], sizes - 2 * (picked[part] @ transposed))

        return parallel_map(score, spans(len(rows), max(1, _PRODUCTS // len(wide))))


class SparseSums:
    """Each cluster's weighted sum of sparse rows, kept up to date from the rows that move."""

    def __init__(self, X: SparseMatrix, weights: HostArray, labels: HostArray, count: int) -> None:
        self._X, self._weights, self._labels = X, weights, labels.copy()
        self._sums, self.totals = np.zeros((count, X.shape[1])), np.zeros(count)
        # The magnitudes of the weights and of the rows: those held now, and all ever handled.
        self._held, self._handled = np.zeros((2, 2, count))
        self._rebuild(np.ones(count, bool))

    def means(self) -> HostArray:
        """Return each cluster's mean, which is arbitrary if it has no weight."""
        return np.asarray(self._sums * (1 / np.where(self.totals > 0, self.totals, 1))[:, None])

    def move(self, rows: HostArray, labels: HostArray) -> None:
        """Give these rows, which are distinct, these labels."""
        moving = labels != self._labels[rows]
        rows, labels = rows[moving], labels[moving]
        clusters = np.concatenate([self._labels[rows], labels])
        self._labels[rows] = labels
        moves, members = (
            np.bincount(own, None, len(self.totals)) for own in (clusters, self._labels)
        )
        stale = (moves > 0) & (members <= np.maximum(moves, _SMALL_CLUSTER))
        wanted = ~stale[clusters]
        self._add(np.tile(rows, 2)[wanted], clusters[wanted], np.repeat([-1, 1], len(rows))[wanted])
        # An outlier that passes through takes the other rows' digits with it.
        stale |= ~(self._handled <= MOST_TURNOVER * self._held).all(axis=0)
        if stale.any():
            self._rebuild(stale)

    def _rebuild(self, stale: HostArray) -> None:
        self._sums[stale] = self.totals[stale] = self._held[:, stale] = self._handled[:, stale] = 0
        rows = np.flatnonzero(stale[self._labels])
        self._add(rows, self._labels[rows], 1)

    def _add(self, rows: HostArray, labels: HostArray, signs: Any) -> None:
        weights, count = self._weights[rows], len(self.totals)
        self._X.add_to(self._sums, rows, labels, signs * weights)
        self.totals += np.bincount(labels, signs * weights, count)
        for line, sizes in enumerate((1, np.sqrt(self._X.sizes[rows]))):
            self._held[line] += np.bincount(labels, signs * np.abs(weights) * sizes, count)
            self._handled[line] += np.bincount(labels, np.abs(weights) * sizes, count)


def row_sums(X: Any, values: HostArray) -> HostArray:
    """Add up each row's ``values``, which stand for its entries, in order."""
    column = csr_array((values, np.zeros_like(X.indices), X.indptr), shape=(X.shape[0], 1))
    return np.asarray(column @ np.ones(1))


def without_empty_columns(X: Any) -> tuple[Any, Picked]:
    """Return ``X[:, columns]`` and ``columns``, which are all unless half of them are empty."""
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = is_used[0] = True
    if 2 * len(columns := np.flatnonzero(is_used)) > len(is_used):
        return X, slice(None)
    places = np.empty(len(is_used), X.indices.dtype)
    places[columns] = np.arange(len(columns))
    return csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], len(columns))), columns


def _sizes(centres: HostArray) -> HostArray:
    return np.asarray(np.einsum("ij,ij->i", centres, centres))
