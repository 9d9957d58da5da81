"""Euclidean and cosine distances between sparse rows in float64, which have the last word.

A distance comes from the rows' product and their lengths, so that equal products tie exactly. Close
pairs, where that would cancel, are measured from their differences.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from scrygpu._algorithms.neighbors.ranking import Neighbours, lowest
from scrygpu._algorithms.neighbors.ties import earlier_copies
from scrygpu._dispatch.sparse_rows import as_csr
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_SAMPLE = 63
_ENTRIES = 2**18
_BLOCK = 2**19
# The product of two squared lengths must stay within float64's range.
_LONGEST = 2.0**450
# Shares of the squared lengths. Below them, a pair is measured from its differences.
_CLOSE, _CLOSE_COSINE = 2.0**-6, 2.0**-10
_ROUGH = 2.0**-32
# Rows that were normalised get the same length when it is rounded to this many bits.
_LENGTH_BITS = 47
# Taking one pair's product costs about as much as this many of a whole block's.
_PAIR_COST = 64
_OUT_OF_RANGE = (
    "sparse rows longer than 1e67 or shorter than 1e-67 are CPU-only; scale X to use the GPU"
)


@dataclass(frozen=True)
class SparsePoints:
    """Rows in canonical CSR form, with no stored zeros."""

    given: Any
    moved: Any
    """Less the centre, if there is one."""
    squares: HostArray
    """The squared lengths of the moved rows."""

    def __len__(self) -> int:
        return len(self.squares)

    def __getitem__(self, rows: slice | HostArray) -> Self:
        given = self.given[rows]
        moved = given if self.moved is self.given else self.moved[rows]
        return type(self)(given, moved, self.squares[rows])


class SparseMetric:
    """Measures from queries to the rows ``X``."""

    def __init__(self, X: Any, *, cosine: bool) -> None:
        self.cosine, X = cosine, _canonical(X)
        self._centre = None if cosine else _centre_of(X)
        self.rows = self.points(X)
        self.columns, indices = _compacted(self.rows.moved)
        """The columns that some row uses."""
        self.compact = with_entries(self.rows.moved, None, indices, len(self.columns))
        """The moved rows, in just those columns."""

    def points(self, X: Any) -> SparsePoints:
        """Return any matrix as the other methods take it."""
        moved = given = _canonical(X)
        if self._centre is not None:
            moved = given.astype(np.float64) - self._centre[np.zeros(X.shape[0], np.intp)]
        with np.errstate(over="ignore", under="ignore"):
            squares = row_sums(moved, np.square(moved.data, dtype=np.float64))
        filled = squares[np.diff(moved.indptr) > 0]
        if len(filled) and not 1 / _LONGEST < filled.min() <= filled.max() < _LONGEST:
            raise Unsupported(_OUT_OF_RANGE)
        if not self.cosine:
            fractions, exponents = np.frexp(squares)
            digits = np.rint(np.ldexp(fractions, _LENGTH_BITS))
            squares = np.ldexp(digits, exponents - _LENGTH_BITS)
        return SparsePoints(given, moved, squares)

    def in_columns(self, queries: Any) -> Any:
        """Return the entries of moved queries that lie in ``columns``, numbered as there."""
        places = np.searchsorted(self.columns, queries.indices)
        shared = self.columns[np.minimum(places, len(self.columns) - 1)] == queries.indices
        starts = np.r_[0, np.cumsum(shared)][queries.indptr]
        entries = queries.data[shared].astype(np.float64), places[shared], starts
        return csr_array(entries, (queries.shape[0], len(self.columns)))

    def between_pairs(
        self, queries: SparsePoints, i: HostArray, rows: SparsePoints, j: HostArray
    ) -> HostArray:
        """Measure from ``queries[i]`` to ``rows[j]``. ``i`` is sorted, and ``rows`` are ours."""
        products = np.empty(len(i))
        if len(i) and len(i) * _PAIR_COST > (i[-1] + 1 - i[0]) * len(rows):
            for part, block in self._products(queries, int(i[0]), int(i[-1]) + 1):
                own = slice(*np.searchsorted(i, (part.start, part.stop)))
                products[own] = block[i[own] - part.start, j[own]]
        else:

            def multiply(part: slice) -> None:
                both = _picked(queries.moved, i[part]).multiply(_picked(rows.moved, j[part]))
                products[part] = row_sums(both, both.data)

            parallel_map(multiply, _pieces(queries.moved, i, rows.moved, j))
        squares, is_close = self._squares(products, queries.squares[i], rows.squares[j])
        squares[is_close] = self._from_differences(queries, i[is_close], j[is_close])
        return self._distances(squares)

    def if_disjoint(self, queries: SparsePoints, row: int) -> HostArray:
        """Return each query's distance from this row, if they shared no column."""
        products = np.zeros(len(queries))
        return self._distances(self._squares(products, queries.squares, self.rows.squares[row])[0])

    def nearest(self, queries: SparsePoints, k: int) -> Neighbours:
        """Scan all the rows. Ties go to the earlier row."""
        found, is_spare = Neighbours.empty(len(queries), k), self.copies >= k
        for part, products in self._products(queries, 0, len(queries)):
            own = queries.squares[part, None]
            squares, is_close = self._squares(products, own, self.rows.squares)
            squares[:, is_spare] = np.inf
            if is_close.any():
                doubt = _ROUGH * is_close * (1 if self.cosine else own)
                last = np.partition(squares + doubt, k - 1, axis=1)[:, k - 1, None]
                i, j = np.nonzero(is_close & (squares - doubt <= last))
                squares[i, j] = self._from_differences(queries, i + part.start, j)
            distances = self._distances(squares)
            rows = lowest(distances, k)
            found[part] = Neighbours(np.take_along_axis(distances, rows, 1), rows)
        return found

    @functools.cached_property
    def copies(self) -> HostArray:
        """For each row, a number of earlier rows that are equal to it."""
        X = self.rows.given

        def are_equal(a: HostArray, b: HostArray) -> HostArray:
            return np.asarray(np.diff((X[a] != X[b]).indptr) == 0)

        keys = self.compact @ np.random.default_rng(0).random(len(self.columns))
        return earlier_copies(keys, are_equal, max(1, _ENTRIES * X.shape[0] // max(1, X.nnz)))

    @functools.cached_property
    def _by_column(self) -> Any:
        return self.compact.T.tocsr().astype(np.float64, copy=False)

    def _products(
        self, queries: SparsePoints, start: int, stop: int
    ) -> Iterator[tuple[slice, HostArray]]:
        for own in spans(stop - start, max(1, _BLOCK // len(self.rows))):
            part = slice(start + own.start, start + own.stop)
            yield part, (self.in_columns(queries.moved[part]) @ self._by_column).toarray()

    def _squares(self, products: HostArray, own: Any, theirs: Any) -> tuple[HostArray, HostArray]:
        """Return squared distances, or cosine distances, and which are too close for this way."""
        if not self.cosine:
            lengths = own + theirs
            squares = lengths - 2 * products
            return squares, squares < _CLOSE * lengths
        # By way of the square, which is one rounding from exact for whole numbers.
        with np.errstate(under="ignore"):
            cosines = np.square(products) / np.where(theirs == 0, 1, theirs)
            cosines /= np.where(own == 0, 1, own)
        distances = 1 - np.copysign(np.sqrt(np.minimum(cosines, 1)), products)
        return distances, distances < _CLOSE_COSINE

    def _distances(self, squares: HostArray) -> HostArray:
        return squares if self.cosine else np.sqrt(np.maximum(squares, 0))

    def _from_differences(self, queries: SparsePoints, i: HostArray, j: HostArray) -> HostArray:
        squares = np.empty(len(i))

        def measure(part: slice) -> None:
            a, b = _picked(queries.given, i[part]), _picked(self.rows.given, j[part])
            gaps = _directions(a) - _directions(b) if self.cosine else a - b
            with np.errstate(under="ignore"):
                squares[part] = row_sums(gaps, np.square(gaps.data)) / (1 + self.cosine)

        parallel_map(measure, _pieces(queries.given, i, self.rows.given, j))
        return squares


def row_sums(X: Any, values: HostArray) -> HostArray:
    """Add up each row's share of ``values``, in order."""
    return np.asarray(with_entries(X, values, np.zeros_like(X.indices), 1) @ np.ones(1))


def for_entries(X: Any, values: HostArray) -> HostArray:
    """Repeat each row's value for its entries."""
    return np.repeat(values, np.diff(X.indptr))


def with_entries(X: Any, values: HostArray | None, indices: HostArray, width: int) -> Any:
    """Return a matrix with the rows' lengths of ``X``."""
    return csr_array((X.data if values is None else values, indices, X.indptr), (X.shape[0], width))


def _canonical(X: Any) -> Any:
    X = as_csr(csr_array(X.astype(np.float64)) if isinstance(X, np.ndarray) else X, canonical=True)
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    return X


def _compacted(X: Any) -> tuple[HostArray, HostArray]:
    """Return the columns in use, which are never none, and each entry's place among them."""
    if not X.nnz:
        return np.zeros(1, np.intp), X.indices
    if X.shape[1] > 4 * X.nnz:
        columns, places = np.unique(X.indices, return_inverse=True)
        return columns, places.astype(X.indices.dtype)
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    places = X.indices if used.all() else (np.cumsum(used, dtype=X.indices.dtype) - 1)[X.indices]
    return np.flatnonzero(used), places


def _centre_of(X: Any) -> Any:
    """Return a row with the medians of the columns that lie far from zero, such as years.

    Most rows have an entry there already. None means that there are no such columns.
    """
    sample = _picked(X, np.linspace(0, X.shape[0] - 1, min(X.shape[0], _SAMPLE)).astype(np.intp))
    columns, places, counts = np.unique(sample.indices, return_inverse=True, return_counts=True)
    if not (is_full := 2 * counts > sample.shape[0]).any():
        return None
    sample = with_entries(sample, None, places, len(columns))
    full, others = sample[:, is_full].toarray(), sample[:, ~is_full]
    centre = np.sort(full, axis=0)[len(full) // 2]
    with np.errstate(all="ignore"):
        spreads = row_sums(others, np.square(others.data)) + np.square(full - centre).sum(axis=1)
        if not spreads.any():
            return None
        is_far = np.square(centre) > 64 * np.median(spreads[spreads > 0])
    entries = centre[is_far], columns[is_full][is_far], [0, is_far.sum()]
    return csr_array(entries, (1, X.shape[1])) if is_far.any() else None


def _picked(X: Any, rows: HostArray) -> Any:
    picked = X[rows]
    picked.data = picked.data.astype(np.float64, copy=False)
    return picked


def _pieces(a: Any, i: HostArray, b: Any, j: HostArray) -> list[slice]:
    """Cut pairs of rows into runs of a bounded number of entries."""
    sizes = np.cumsum(1 + a.indptr[i + 1] - a.indptr[i] + b.indptr[j + 1] - b.indptr[j])
    starts = np.flatnonzero(np.diff(sizes // _ENTRIES, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(i)]))


def _directions(X: Any) -> Any:
    """Turn rows that have entries into unit vectors, in place. Multiples of a row become equal."""
    with np.errstate(under="ignore"):
        X.data /= for_entries(X, np.maximum.reduceat(np.abs(X.data), X.indptr[:-1]))
        X.data /= for_entries(X, np.sqrt(row_sums(X, np.square(X.data))))
    return X
