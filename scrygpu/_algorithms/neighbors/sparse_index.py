"""Exact neighbour queries on a GPU where the rows or the queries are sparse."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.neighbors.gpu_scan import k_problem
from scrygpu._algorithms.neighbors.index import Index, Pairs
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import Neighbours, unravel
from scrygpu._algorithms.neighbors.sparse_metric import SparseMetric
from scrygpu._algorithms.neighbors.sparse_scan import DENSE_ELEMENTS, MOST_QUERIES, SparseScan
from scrygpu._dispatch.sparse_rows import upload_cost
from scrygpu._kernels.neighbors.products import propose_products_cost
from scrygpu._kernels.sparse.product import sparse_matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

_PAIRS_AT_ONCE = 2**21
_DENSE_QUERIES = 2**23
# The host's seconds: to prepare an entry and a row, to measure a pair's entry and the pair, to
# send a block of queries, and for scikit-learn to search a pair.
_PER_ENTRY, _PER_ROW, _PER_MEASURED, _PER_CANDIDATE = 5e-8, 4e-7, 1.5e-8, 3e-7
_PER_BLOCK, _PER_PAIR = 3e-3, 8e-9


class Queries:
    """A CSR matrix or an array that has a length, as a search's queries must."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.dtype = matrix, matrix.dtype

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: slice | HostArray) -> Self:
        return type(self)(self.matrix[rows])


class SparseIndex:
    """Searches the sparse rows ``given`` on a GPU, as :class:`Index` does dense ones."""

    def __init__(self, given: Any, metric: Metric) -> None:
        self.given, self.metric, self.shape = given, metric, given.shape
        self._on_gpu: SparseScan | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, Metric]]:
        """Pickle only the rows, and nothing that a device holds."""
        return SparseIndex, (self.given, self.metric)

    def costs(self, queries: int, k: int) -> tuple[Cost, Cost]:
        """Return a search's cost on a GPU, and scikit-learn's."""
        (rows, width), nnz, scan = self.shape, self.given.nnz, self._on_gpu
        size = max(1, min(MOST_QUERIES, DENSE_ELEMENTS // max(1, min(width, nnz))))
        blocks, measured = ceil_div(queries, size), queries * (k + 2)
        host = blocks * _PER_BLOCK + measured * (_PER_CANDIDATE + 2 * _PER_MEASURED * nnz / rows)
        cost = sparse_matmul_cost(rows, nnz, queries) + propose_products_cost(rows, queries)
        cost += Cost(dispatches=16 * blocks, readbacks=blocks, host_seconds=host)
        if scan is None:
            cost += upload_cost(self.given) + Cost(host_seconds=nnz * _PER_ENTRY + rows * _PER_ROW)
        elif not scan.rows.is_resident:
            cost += upload_cost(self.given) * blocks
        return cost, Cost(host_seconds=queries * rows * _PER_PAIR)

    def gpu_problem(self, k: int) -> str | None:
        return k_problem(k)

    def dtype(self, queries: Queries) -> type:
        """Return scikit-learn's type for the distances."""
        is_single = queries.dtype == self.given.dtype == np.float32
        keeps_it = self.metric.cosine or issparse(queries.matrix)
        return np.float32 if is_single and keeps_it else np.float64

    def upload(self, gpu: Device) -> SparseScan:
        """Put the rows on ``gpu``, unless they are there already."""
        scan = self._on_gpu
        if scan is None or scan.gpu is not gpu:
            scan = self._on_gpu = None
            scan = self._on_gpu = SparseScan(cast(GpuDevice, gpu), self._measure)
        return scan

    def leave_gpu(self) -> None:
        """Give the device's memory back. A later query uploads the rows again."""
        self._on_gpu = None

    def distances(self, queries: Queries, rows: HostArray) -> HostArray:
        """Measure from a few queries to the rows with these numbers."""
        points, (i, j) = self._points(queries), np.indices((len(queries), len(rows)))
        found = self._measure.between_pairs(points, i.ravel(), self._measure.rows, rows[j.ravel()])
        return found.reshape(i.shape)

    def nearest(self, gpu: Device, queries: Queries, k: int) -> Neighbours:
        """Return the k nearest rows of each query. Ties go to the earlier row."""
        scan, points, spare = self.upload(gpu), self._points(queries), 11 + k // 8
        found = Neighbours.empty(len(points), k)
        if len(left := scan.nearest(points, k, found, spare)):
            again = Neighbours.empty(len(left), k)
            try:
                unsettled = scan.nearest(points[left], k, again, 8 * spare + 256)
                found[left], left = again, left[unsettled]
            except DeviceMemoryError:
                pass  # the host needs no room there
        if len(left):
            note_float64_step(
                f"float32 could not settle {len(left):,} queries, so the CPU did; nothing to change"
            )
            found[left] = self._measure.nearest(points[left], k)
        return found

    def within(
        self, gpu: Device, queries: Queries, radius: float, *, distances: bool
    ) -> Iterator[Pairs]:
        """Yield the pairs at most ``radius`` apart, a bounded number at a time, in query order."""
        scan, points, rows = self.upload(gpu), self._points(queries), self._measure.rows
        start, size, most = 0, scan.most_queries, _PAIRS_AT_ONCE
        while start < len(points):
            part = slice(start, min(start + size, len(points)))
            own, count = points[part], part.stop - start
            try:
                keys = scan.within(own, radius, len(rows) if count == 1 else most)
            except DeviceMemoryError:
                if count == 1:
                    raise
                keys, most = None, max(1, min(most, count * len(rows)) // 4)
            if keys is None:
                size = max(1, count // 4)
                continue
            keys.sort()
            i, j = unravel(keys >> 1, len(rows))
            doubtful = slice(None) if distances else keys & 1 == 0
            measured = np.zeros(len(keys))
            measured[doubtful] = self._measure.between_pairs(own, i[doubtful], rows, j[doubtful])
            inside = measured <= radius
            yield Pairs(part, i[inside], j[inside], measured[inside] if distances else None)
            start = part.stop
            if 4 * len(keys) < most:
                size = min(2 * size, scan.most_queries)

    def are_zero(self) -> HostArray:
        """Return which rows have no entry but zeros."""
        return np.asarray(np.diff(self._measure.rows.given.indptr) == 0)

    def _points(self, queries: Queries) -> Any:
        measure = self._measure
        return measure.rows if queries.matrix is self.given else measure.points(queries.matrix)

    @functools.cached_property
    def _measure(self) -> SparseMetric:
        return SparseMetric(self.given, cosine=self.metric.cosine)


class SparseQueryIndex:
    """Lets a dense index take sparse queries, which are made dense a block at a time."""

    def __init__(self, index: Index) -> None:
        self._index, self.metric, self.shape = index, index.metric, index.shape
        self.given, self.gpu_problem = index.given, index.gpu_problem

    def costs(self, queries: int, k: int) -> tuple[Cost, Cost]:
        """Return a search's cost on a GPU, and scikit-learn's."""
        on_gpu = self._index.costs(queries, k)[0]
        on_gpu += Cost(host_seconds=3e-9 * queries * self.shape[1])
        return on_gpu, Cost(host_seconds=queries * self.shape[0] * _PER_PAIR)

    def dtype(self, queries: Any) -> type:
        return self._index.dtype(queries)

    def distances(self, queries: Queries, rows: HostArray) -> HostArray:
        return np.vstack([self._index.distances(own, rows) for _, own in self._blocks(queries)])

    def nearest(self, gpu: Device, queries: Queries, k: int) -> Neighbours:
        found = Neighbours.empty(len(queries), k)
        for part, own in self._blocks(queries):
            found[part] = self._index.nearest(gpu, own, k)
        return found

    def within(
        self, gpu: Device, queries: Queries, radius: float, *, distances: bool
    ) -> Iterator[Pairs]:
        for part, own in self._blocks(queries):
            for pairs in self._index.within(gpu, own, radius, distances=distances):
                start, stop = pairs.queries.start, pairs.queries.stop
                yield replace(pairs, queries=slice(part.start + start, part.start + stop))

    def _blocks(self, queries: Queries) -> Iterator[tuple[slice, HostArray]]:
        for part in spans(len(queries), max(1, _DENSE_QUERIES // self.shape[1])):
            yield part, queries.matrix[part].toarray()
