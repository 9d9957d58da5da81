"""Tables of the distances from a few queries to every row, for searches that would measure many."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import Products, sample_of
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_TILE = 2**18
_PIECE = 2**16
_TASK = 2**21
_FINEST_STEP = 2**-8
_TOLERANCE = 1e-11
# Squares of these values, and of their differences, are far from the ends of float64's range.
_MODERATE = 2.0**200


class Table:
    """Measures every pair from differences. A subclass knows a quicker way to the same numbers."""

    tolerance = 0.0
    """How far an entry may be from the measured distance, as a share of itself."""
    most_queries = 128

    def __init__(self, metric: Metric, rows: Any) -> None:
        self.metric, self.rows = metric, rows

    def tiles(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        """Yield each tile's first row, and its (queries, rows) distances, valid until the next."""
        queries, width = np.asarray(queries, np.float64), self.rows.shape[1]
        for part in until_abandoned(spans(len(self.rows), max(1024, _TILE // len(queries)))):
            tile = np.empty((len(queries), part.stop - part.start))

            def fill(task: slice, tile: HostArray = tile, first: int = part.start) -> None:
                for piece in spans(task.stop - task.start, max(8, _PIECE // width)):
                    start, stop = task.start + piece.start, task.start + piece.stop
                    rows = self.rows[first + start : first + stop]
                    tile[:, start:stop] = self.metric.between_all(queries, rows)

            parallel_map(fill, spans(tile.shape[1], max(64, _TASK // queries.size)))
            yield part.start, tile

    def scores(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        """Yield tiles that rank each query's rows as the distances do. They may share memory."""
        return self.tiles(queries)

    def from_scores(self, queries: HostArray, scores: HostArray) -> HostArray:
        return scores


class LatticeTable(Table):
    """Products of small whole multiples of a power of two, which round nothing."""

    most_queries = 256

    def __init__(self, metric: Metric, rows: Any, sizes: HostArray, dtype: type) -> None:
        super().__init__(metric, rows)
        self._sizes: HostArray = sizes.astype(dtype)
        self._dtype = dtype

    def tiles(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        return ((first, self.from_scores(queries, own)) for first, own in self.scores(queries))

    def scores(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        doubled: HostArray = -2 * queries.astype(self._dtype)
        for part, block in _parts(self.rows, len(queries), self._dtype):
            np.matmul(doubled, np.asarray(self.rows[part], self._dtype).T, block)
            yield part.start, np.add(block, self._sizes[part], block)

    def from_scores(self, queries: HostArray, scores: HostArray) -> HostArray:
        sizes = np.square(queries, dtype=np.float64).sum(axis=1, keepdims=True)
        return self.metric.from_power_sums(scores + sizes, 1)


def lattice_of(values: Any) -> tuple[float, HostArray] | None:
    """Return a step of which every value is a whole multiple, and the rows' squared lengths."""
    step, sizes = 1.0, np.empty(len(values))
    for part in spans(len(values), max(1, _PIECE // values.shape[1])):
        block = values[part]
        block = block if block.dtype.char in "fd" else block.astype(np.float64)
        with np.errstate(over="ignore"):
            while not np.array_equal(multiples := block / step, np.rint(multiples)):
                if (step := step / 16) < _FINEST_STEP:
                    return None
            sizes[part] = np.vecdot(block, block)
            if block.dtype == np.float32 and sizes[part].max() >= 2**24 * step**2:
                sizes[part] = np.vecdot(block, block, dtype=np.float64)
    return step, sizes


def lattice_dtype(step: float, largest_size: float) -> type | None:
    """Return the narrowest type in which no sum is rounded, and no two sums have one root."""
    steps = 4 * largest_size / step**2
    return np.float32 if steps < 2**24 else np.float64 if steps < 2**48 else None


class SparseTable(Table):
    """Adds up only the columns in which the query or the row departs from the usual value.

    The others add exact zeros. The terms go in the columns' order, so the sums are SciPy's to the
    last bit, and ties fall as they do on every other route.
    """

    def __init__(self, metric: Metric, rows: Any, usual: HostArray) -> None:
        super().__init__(metric, rows)
        self._usual, width = usual.astype(np.float64), rows.shape[1]
        self.most_queries = max(1, _TILE // len(rows))

        def gather(part: slice) -> tuple[HostArray, HostArray]:
            block = np.ascontiguousarray(rows[part])
            places = np.flatnonzero(block != usual)
            return places + part.start * width, block.ravel()[places].astype(np.float64)

        pieces = parallel_map(gather, spans(len(rows), max(1, 4 * _PIECE // width)))
        places, values = map(np.concatenate, zip(*pieces, strict=True))
        numbers, columns = np.divmod(places, width)
        order = np.argsort(columns.astype(np.min_scalar_type(width)), kind="stable")
        self._numbers, self._values = numbers[order], values[order]
        self._starts = np.r_[0, np.cumsum(np.bincount(columns, minlength=width))].tolist()
        self._term = np.square if metric.p == 2 else np.abs
        self._add = np.maximum if metric.p == math.inf else np.add
        self.is_usable = _are_moderate(values) and _are_moderate(self._usual)
        if self.is_usable:
            self._terms = self._term(self._values - self._usual[columns[order]])

    def tiles(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        queries, add, term = np.asarray(queries, np.float64), self._add, self._term
        if not _are_moderate(queries[queries != self._usual]):
            yield from super().tiles(queries)
            return
        table = np.zeros((len(queries), len(self.rows)))
        for query, sums in until_abandoned(zip(queries, table, strict=True)):
            done = 0
            for column in np.flatnonzero(query != self._usual).tolist():
                start, stop = self._starts[column : column + 2]
                add.at(sums, self._numbers[done:start], self._terms[done:start])
                own, done = self._numbers[start:stop], stop
                both = add(sums[own], term(query[column] - self._values[start:stop]))
                add(sums, term(query[column] - self._usual[column]), out=sums)
                sums[own] = both
            add.at(sums, self._numbers[done:], self._terms[done:])
        yield 0, self.metric.from_measured_sums(table)


@functools.cache
def scipy_adds_in_order() -> bool:
    """Whether SciPy rounds each square and adds them in turn. Some compilers fuse the two."""
    rows = np.sqrt(np.arange(9.0 * 40)).reshape(9, 40)
    in_order = np.square(rows[:1] - rows).cumsum(axis=1)[:, -1]
    return np.array_equal(Metric(squared=True).between_all(rows[:1], rows)[0], in_order)


class ProductTable(Table):
    """Float64 products. An entry that is not proven to be within the tolerance is measured."""

    def __init__(self, metric: Metric, rows: Any, queries: Any) -> None:
        super().__init__(metric, rows)
        self.most_queries = min(256, max(32, _TASK // 2 // rows.shape[1]))
        self.tolerance = max(_TOLERANCE, 32 * rows.shape[1] * 2.0**-52)
        self._products = Products(metric, queries, rows, self.tolerance)
        self.doubt = self._products.doubt
        held = rows.size <= _TASK and len(queries) > self.most_queries // 2
        self._held = self._products.operand(rows) if held else None

    def tiles(self, queries: HostArray) -> Iterator[tuple[int, HostArray]]:
        products, metric = self._products, self.metric
        a = products.operand(queries)
        for part, block in _parts(self.rows, len(queries), np.float64):
            b = self._held[part] if self._held else products.operand(self.rows, part)

            def measure(i: HostArray, j: HostArray, first: int = part.start) -> HostArray:
                return metric.between_pairs(queries, i, self.rows, j + first)

            yield part.start, products.distances(products.sums(a, b, block), a, b, measure)
            del b  # or two tiles' rows would be held at once


def usual_row(rows: Any, count: int) -> tuple[HostArray, HostArray]:
    """Return a sample of the rows, and its columns' medians."""
    sample = sample_of(rows, count)
    few = sample[:: max(1, len(sample) // 15)]
    return sample, np.sort(few, axis=0)[len(few) // 2]


def _parts(rows: Any, queries: int, dtype: type) -> Iterator[tuple[slice, HostArray]]:
    """Yield each tile's rows, and room for it. New room for each would fault its pages in."""
    # Wide rows may need converting, but BLAS needs about as many of them as there are queries.
    converted = max(64, queries, 2 * _TILE // rows.shape[1])
    size = min(len(rows), max(1, _TILE // queries), converted)
    block: HostArray = np.empty(queries * size, dtype)
    for part in until_abandoned(spans(len(rows), size)):
        yield part, block[: queries * (part.stop - part.start)].reshape(queries, -1)


def _are_moderate(values: HostArray) -> bool:
    sizes = np.abs(values[values != 0])
    return bool(((sizes > 1 / _MODERATE) & (sizes < _MODERATE)).all())
