"""Exact neighbour queries against one set of rows, on either device."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from scrygpu._algorithms.neighbors.gpu_scan import GpuScan, k_problem
from scrygpu._algorithms.neighbors.host_scan import MEASURING_COST, HostScan
from scrygpu._algorithms.neighbors.host_search import HostSearch
from scrygpu._algorithms.neighbors.matrix import Matrix, on_host
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import Neighbours, unravel
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._algorithms.neighbors.table_search import keys_within
from scrygpu._algorithms.neighbors.tables import Table
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.neighbors.distances import scan_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

# Below this many differences, measuring them all is quicker than scaling the rows.
_MEASURE_ALL = 2**20
_PAIRS_AT_ONCE = 2**21
_HOST_QUERIES = 512
# The CPU keeps up to this many values of unit vectors. Beyond it, they are made as needed.
_KEPT_UNITS = 2**21


@dataclass(frozen=True)
class Pairs:
    """Every row within the radius of each query in ``queries``, sorted by query."""

    queries: slice
    i: HostArray
    """Counted from the start of ``queries``."""
    j: HostArray
    distances: HostArray | None


class Index:
    """Searches ``given``, and holds only a reference to it until a query needs another form."""

    def __init__(self, given: Any, metric: Metric) -> None:
        self.given, self.metric, self.shape = given, metric, given.shape
        self.rows: Any = given if isinstance(given, DeviceMatrix) else np.asarray(given)
        self._on_gpu: GpuScan | None = None

    def __reduce__(self) -> tuple[type, tuple[HostArray, Metric]]:
        """Pickle only the rows, and nothing that a device holds."""
        return Index, (np.asarray(self.rows), self.metric)

    def costs(self, queries: int, k: int) -> tuple[Cost, Cost]:
        """Return a search's cost on a GPU, and on the CPU."""
        rows, width = self.shape
        uploaded = queries if self._on_gpu and self._on_gpu.resident else queries + rows
        moved = Cost(transfer_bytes=4 * (uploaded * width + queries * k), readbacks=1)
        cost = scan_cost(queries, rows, width) + Cost(dispatches=12)
        # BLAS serves the Euclidean metrics alone.
        return cost + moved, cost * (1 if self.metric.p == 2 else MEASURING_COST / 2)

    def gpu_problem(self, k: int) -> str | None:
        return k_problem(k) or self.metric.gpu_problem(self.shape[1])

    def dtype(self, queries: Matrix) -> type:
        """Return the type of the distances: float32 only for the cosine of float32 rows."""
        is_single = self.metric.cosine and queries.dtype == self.rows.dtype == np.float32
        return np.float32 if is_single else np.float64

    def upload(self, gpu: Device) -> GpuScan:
        """Put the rows on ``gpu``, unless they are there already."""
        scan = self._on_gpu
        if scan is None or scan.gpu is not gpu:
            scan = self._on_gpu = None
            scan = self._on_gpu = GpuScan(cast(GpuDevice, gpu), self._scaler, self._rows)
        return scan

    def leave_gpu(self) -> None:
        """Give the device's memory back. A later query uploads the rows again."""
        self._on_gpu = None

    def distances(self, queries: HostArray, rows: HostArray) -> HostArray:
        """Measure from a few queries to the rows with these numbers."""
        queries = self.metric.embed(queries, as_queries=True)
        return self.metric.between_all(
            queries, self.metric.embed(self.rows[rows], as_queries=False)
        )

    def measure(self, queries: HostArray, i: HostArray, j: HostArray) -> HostArray:
        """Measure from each query ``i`` to its row ``j``."""
        queries = self.metric.embed(queries, as_queries=True)
        return self.metric.between_pairs(queries, i, self._rows, j)

    def nearest(
        self, device: Device, queries: Matrix, k: int, *, ordered: bool = True
    ) -> Neighbours:
        """Return the k nearest rows of each query. Ties go to the earlier row.

        Unless ``ordered``, they may come in any order and without distances.
        """
        queries = self.metric.embed(queries, as_queries=True)
        found = Neighbours.empty(len(queries), k)
        if not device.is_gpu:
            blas = self._blas_pays(len(queries))
            # A few queries measure too few rows to repay making every unit vector.
            is_short = self.metric.cosine and blas and 16 * len(queries) * k < self.shape[0]
            host = self._lazy_host if is_short else self._host
            host.nearest(np.asarray(queries), k, found, blas=blas)
            return found
        scan, spare = self.upload(device), 11 + k // 8
        wider: list[Callable[[Any, int, Neighbours], HostArray]] = [
            functools.partial(_search_wider, scan, spare=8 * spare + 256),
            functools.partial(self._nearest_in_float64, device),
        ]
        left = scan.nearest(queries, k, found, spare=spare, ordered=ordered)
        for search in wider:
            if len(left):
                again = Neighbours.empty(len(left), k)
                unsettled = search(queries[left], k, again)
                found[left], left = again, left[unsettled]
        return found

    def table_for(self, queries: Matrix, radius: float, *, distances: bool) -> Table | None:
        """Return a table to read the rows within ``radius`` off, if the CPU's scan is slower."""
        own = self.metric.embed(queries, as_queries=True, lazily=True)
        blas = self._blas_pays(len(queries))
        search = self._host.for_radius(own, radius, distances=distances, blas=blas)
        return search if isinstance(search, Table) else None

    def within(
        self, device: Device, queries: Matrix, radius: float, *, distances: bool
    ) -> Iterator[Pairs]:
        """Yield the pairs at most ``radius`` apart, a bounded number at a time, in query order."""
        queries, rows = self.metric.embed(queries, as_queries=True), self.shape[0]

        def on_cpu(count: int, single: bool) -> HostScan | Table:
            blas = self._blas_pays(count)
            return self._host.for_radius(queries, radius, distances=False, blas=blas, single=single)

        scan = self.upload(device) if device.is_gpu else on_cpu(len(queries), True)
        rough, measured = True, self._rows if device.is_gpu else self._host.rows
        start, size, most = 0, _HOST_QUERIES, _PAIRS_AT_ONCE
        while start < len(queries):
            size = min(size, scan.most_queries if isinstance(scan, GpuScan) else _HOST_QUERIES)
            part = slice(start, min(start + size, len(queries)))
            count = part.stop - start
            try:
                room = rows if count == 1 else most
                if isinstance(scan, Table):
                    keys = keys_within(scan, queries[part], radius, room)
                else:
                    keys = scan.within(queries, part, radius, room)
            except DeviceMemoryError:
                if count == 1:
                    raise
                keys, most = None, max(1, min(most, count * rows) // 4)
            if keys is None:
                size = max(1, count // 4)
            elif rough and len(keys) - np.count_nonzero(keys & 1) > self._patience(count):
                _note_float64(device, len(queries) - start)
                scan, rough = on_cpu(len(queries) - start, False), False
            else:
                yield self._decide(queries, measured, part, keys, radius, distances)
                start = part.stop
                if 4 * len(keys) < most:
                    size *= 2

    def _decide(
        self,
        queries: Matrix,
        rows: Any,
        part: slice,
        keys: HostArray,
        radius: float,
        measure_all: bool,
    ) -> Pairs:
        keys.sort()
        i, j = unravel(keys >> 1, len(rows))
        if measure_all:
            distances = self.metric.between_pairs(queries, i + part.start, rows, j)
            inside = slice(None) if (distances <= radius).all() else distances <= radius
            return Pairs(part, i[inside], j[inside], distances[inside])
        doubtful = np.flatnonzero(keys & 1 == 0)
        own = i[doubtful] + part.start
        distances = self.metric.between_pairs(queries, own, rows, j[doubtful])
        outside = doubtful[distances > radius]
        if len(outside):
            i, j = np.delete(i, outside), np.delete(j, outside)
        return Pairs(part, i, j, None)

    def _patience(self, queries: int) -> float:
        """Return how many doubtful pairs are cheaper to measure than a search in float64 is."""
        rows: int = self.shape[0]
        return queries * (256 + rows / MEASURING_COST) if self.metric.p == 2 else queries * rows

    def _nearest_in_float64(
        self, device: Device, queries: HostArray, k: int, out: Neighbours
    ) -> HostArray:
        _note_float64(device, len(queries))
        self._host.nearest(queries, k, out, blas=self._blas_pays(len(queries)), single=False)
        return np.empty(0, np.intp)

    def _blas_pays(self, queries: int) -> bool:
        # Fetching the rows costs about as much as measuring one more query.
        return self.metric.p == 2 and (queries + 1) * self.rows.size > _MEASURE_ALL

    @functools.cached_property
    def _rows(self) -> Any:
        return self.metric.embed(self.rows, as_queries=False)

    @functools.cached_property
    def _scaler(self) -> Scaler:
        return Scaler(self.metric, self._rows, np.float32)

    @functools.cached_property
    def _host(self) -> HostSearch:
        if self.metric.cosine and self.rows.size > _KEPT_UNITS:
            return self._lazy_host
        return HostSearch(self.metric, on_host(self._rows))

    @functools.cached_property
    def _lazy_host(self) -> HostSearch:
        return HostSearch(self.metric, self.metric.embed(self.rows, as_queries=False, lazily=True))


def _search_wider(
    scan: GpuScan, queries: HostArray, k: int, out: Neighbours, spare: int
) -> HostArray:
    try:
        return scan.nearest(queries, k, out, spare, ordered=True, last=True)
    except DeviceMemoryError:
        return np.arange(len(queries))


def _note_float64(device: Device, queries: int) -> None:
    if device.is_gpu:
        reason = f"float32 could not settle {queries:,} queries, so the CPU did; nothing to change"
        note_float64_step(reason)
