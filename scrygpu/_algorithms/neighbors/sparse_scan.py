"""Searches sparse rows on a GPU, which multiplies them by a dense block of queries at a time.

Most pairs share no column. Their distances follow from the lengths alone, so only the shortest few
rows are proposed in that case, and those masses of ties never reach a list.
"""

import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from scrygpu._algorithms.neighbors.ranking import Neighbours, best_of
from scrygpu._algorithms.neighbors.shortlists import (
    LIST_ENTRIES,
    list_capacity,
    listed_rows,
    rounds,
    shortlists,
)
from scrygpu._algorithms.neighbors.shuffled_rows import places_for
from scrygpu._algorithms.neighbors.sparse_metric import (
    SparseMetric,
    SparsePoints,
    for_entries,
    with_entries,
)
from scrygpu._algorithms.neighbors.sparse_scaling import UNBOUNDED, SparseScaler
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, windows
from scrygpu._kernels.neighbors.distances import PairList, Shortlists, prune
from scrygpu._kernels.neighbors.products import RowFacts, propose_products, set_entries
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._kernels.sparse.product import sparse_matmul
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, largest_that_fits
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

MOST_QUERIES = 512
"""In a block, unless the rows use so many columns that it would pass ``DENSE_ELEMENTS``."""
DENSE_ELEMENTS = 2**25

_BLOCK_ROWS = 2**15
# The queries that must still find room beside the rows.
_FEWEST_QUERIES = 16

_Filter = Callable[[Program, slice, Tensor, RowFacts, Tensor], None]
"""Records the proposals from some rows' products, given their facts and the queries' terms."""


class SparseScan:
    """Keeps a metric's rows on a GPU in a shuffled order, or streams them through it."""

    def __init__(self, gpu: GpuDevice, metric: SparseMetric) -> None:
        self.gpu, self.metric, self.scaler = gpu, metric, SparseScaler(metric)
        X, count = metric.compact, len(metric.rows)
        values, terms = self.scaler.scaled(metric.rows)
        self._gap = self.scaler.gap(float(terms[:, 1].max()))
        # Negative values get columns of their own, so that one product can also take magnitudes.
        self.signs = 2 if X.nnz and values.min() < 0 else 1
        indices = X.indices if self.signs == 1 else 2 * X.indices + (values < 0)
        self.width = self.signs * X.shape[1]
        self._by_length = (
            np.arange(count) if metric.cosine else np.argsort(metric.rows.squares, kind="stable")
        )
        precedence, order = np.column_stack([metric.copies] * 2), places_for(count)
        precedence[self._by_length, 0] = np.arange(count)
        shuffled = with_entries(X, np.abs(values), indices, self.width)[order]
        columns = terms[order], order, precedence[order]
        tallest = max(1, min(_BLOCK_ROWS, gpu.max_elements // (2 * _FEWEST_QUERIES)))

        def place(window: int) -> DeviceSparseRows:
            rows = DeviceSparseRows(
                gpu, shuffled, window, columns=columns, outputs=128, most_rows=tallest
            )
            spare = _FEWEST_QUERIES * (rows.most_rows + min(self.width, window))
            gpu.empty((min(spare, gpu.max_elements),))
            return rows

        self.rows = largest_that_fits(place, *windows(shuffled))
        if self.rows.is_resident:
            list(self.rows.blocks())
        self.most_queries = max(1, min(MOST_QUERIES, DENSE_ELEMENTS // self.width // 4 * 4))
        # The rows' products share scratch memory, and streamed rows a window.
        self._lock = threading.Lock()

    def nearest(self, queries: SparsePoints, k: int, out: Neighbours, spare: int) -> HostArray:
        """Fill ``out``, and return the queries that lists of about ``k + spare`` leave open."""
        on_grid = np.zeros(len(queries), bool)
        if self._gap:
            slack = self.scaler.scaled(queries)[1][:, 1]
            on_grid = self.scaler.keep_gap(queries, slack, self._gap)
        left = []
        for has_gap in np.unique(on_grid):
            own = np.flatnonzero(on_grid == has_gap)
            found = Neighbours.empty(len(own), k)
            picked = queries if len(own) == len(queries) else queries[own]
            with self._lock:
                left.append(own[self._search(picked, k, found, spare, self._gap * has_gap)])
            out[own] = found
        return np.sort(np.concatenate(left))

    def within(self, queries: SparsePoints, radius: float, most: int) -> HostArray | None:
        """Return the keys of :meth:`HostScan.within`, for one block of queries."""
        gpu, rows = self.gpu, len(self.metric.rows)
        pairs = PairList(gpu, len(queries), min(most, len(queries) * rows))

        def propose(
            program: Program, _: slice, products: Tensor, facts: RowFacts, terms: Tensor
        ) -> None:
            propose_products(program, products, facts, terms, pairs)

        with self._lock:
            block = _QueryBlock(self, len(queries), propose, with_magnitudes=False)
            block.run(queries, pairs.limits, lambda low: self.scaler.limits(radius, low))
            return pairs.keys(gpu, rows)

    def _search(
        self, queries: SparsePoints, k: int, out: Neighbours, spare: int, gap: float
    ) -> HostArray:
        gpu, rows, metric = self.gpu, len(self.metric.rows), cast(Any, self.metric)
        is_signed = self.signs == 2 or bool((queries.moved.data < 0).any())
        # Sharing columns can only bring the k shortest rows nearer, unless values are negative.
        shortest = min(rows, k + spare // 2 if is_signed else k)
        keep = min(rows, k + spare + shortest)
        capacity = list_capacity(rows, k, spare + shortest)

        def search(size: int) -> HostArray:
            lists = Shortlists(gpu, size, capacity, gap)

            def propose(
                program: Program, part: slice, products: Tensor, facts: RowFacts, terms: Tensor
            ) -> None:
                for stretch in rounds(rows, capacity):
                    start, stop = max(stretch.start, part.start), min(stretch.stop, part.stop)
                    if start < stop:
                        own = slice(start - part.start, stop - part.start)
                        those = RowFacts(*(column[own] for column in facts))
                        lone = shortest, k
                        propose_products(program, products[own], those, terms, lists, *lone)
                        prune(program, terms, lists, k)

            block = _QueryBlock(self, size, propose, with_magnitudes=is_signed)

            def scan(part: slice) -> Shortlists:
                gpu.write(lists.counts, np.zeros(size, np.int32))
                block.run(queries[part], lists.limits, lambda _: 2 * UNBOUNDED)
                return lists

            unsettled = np.ones(len(queries), bool)
            for part, counts, listed in shortlists(gpu, len(queries), size, keep, scan):
                used, found = listed_rows(counts, listed, rows)
                i, j = np.nonzero(used)[0] + part.start, found[used]
                settled, best = best_of(metric, cast(Any, queries), i, metric.rows, j, k)
                out[settled], unsettled[settled] = best, False
            if is_signed and shortest < rows:
                own = np.flatnonzero(~unsettled)
                unsettled[own] = self._may_have_missed(queries[own], out[own], shortest)
            return np.flatnonzero(unsettled)

        most = min(len(queries), max(1, self.most_queries >> is_signed), LIST_ENTRIES // capacity)
        # Even blocks, since the last is padded.
        return largest_that_fits(search, ceil_div(len(queries), ceil_div(len(queries), most)))

    def _may_have_missed(
        self, queries: SparsePoints, found: Neighbours, shortest: int
    ) -> HostArray:
        """Whether a row that was left out for sharing no column could beat the last neighbour."""
        first_left_out = self._by_length[shortest]
        bound = self.metric.if_disjoint(queries, first_left_out)
        distance, row = found.distances[:, -1], found.rows[:, -1]
        wins_ties = (row < first_left_out) | np.isin(row, self._by_length[:shortest])
        return np.asarray((distance > bound) | ((distance == bound) & ~wins_ties))


class _QueryBlock:
    """Room for ``size`` dense queries, and the programs that multiply and filter the rows.

    Only the queries' entries go up. They are cleared again after use, so the rest stays zero.
    """

    def __init__(
        self, scan: SparseScan, size: int, record: _Filter, *, with_magnitudes: bool
    ) -> None:
        gpu, self._columns = scan.gpu, size * (1 + with_magnitudes)
        self._scan, self._size, self._record = scan, size, record
        pitch = row_pitch(self._columns) if self._columns > 4 else self._columns
        self._dense = gpu.zeros((scan.width, pitch))
        self._products = gpu.empty((scan.rows.most_rows, pitch))
        self._terms = gpu.empty((size, 2))
        self._programs: dict[int, Program] = {}

    def run(self, queries: SparsePoints, limits: Tensor, of: Callable[[HostArray], Any]) -> None:
        """Search for these queries, with the limits ``of`` their ``low`` terms."""
        scan, gpu, count = self._scan, self._scan.gpu, len(queries)
        values, own_terms = scan.scaler.scaled(queries)
        # No row passes the limit of a place that holds no query.
        terms, own_limits = np.zeros((self._size, 2)), np.full(self._size, -2 * UNBOUNDED)
        terms[:count], own_limits[:count] = own_terms, of(own_terms[:, 0])
        gpu.write(self._terms, terms)
        gpu.write(limits, own_limits)
        entries = [*map(gpu.put, self._entries(queries, values)), self._dense]
        fill, clear = Program(gpu), Program(gpu)
        set_entries(fill, *entries)
        set_entries(clear, *entries, clear=True)
        fill.run()
        for part, block, *facts in scan.rows.blocks():
            if part.start not in self._programs:
                program = self._programs[part.start] = Program(gpu)
                products = self._products[: block.shape[0], : self._columns]
                sparse_matmul(program, block, self._dense[:, : self._columns], products)
                self._record(program, part, products, RowFacts(*facts), self._terms)
            self._programs[part.start].run()
        clear.run()

    def _entries(self, queries: SparsePoints, values: HostArray) -> tuple[HostArray, HostArray]:
        """Return the places and values of the dense block's entries."""
        X, signs, pitch = queries.moved, self._scan.signs, self._dense.shape[1]
        X = self._scan.metric.in_columns(with_entries(X, values, X.indices, X.shape[1]))
        places = X.indices * (signs * pitch) + for_entries(X, np.arange(len(queries)))
        values = X.data
        if signs == 2:
            places, values = np.r_[places, places + pitch], np.r_[values, -values]
        if self._columns > self._size:
            places, values = np.r_[places, places + self._size], np.r_[values, np.abs(values)]
        return places, values
