"""Scans for each query's lightest edge to another component.

A scan keeps the two lowest bounds on a query's edges. The first names the edge to measure in
float64, and the second is a floor under all the others.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.density import loops
from scrygpu._algorithms.density.edges import HEAVIEST, Found, Reachability
from scrygpu._algorithms.neighbors.device_rows import scaled_batch
from scrygpu._algorithms.neighbors.gpu_scan import GpuScan
from scrygpu._algorithms.neighbors.metric import WIDEST, Metric
from scrygpu._algorithms.neighbors.scaling import Points, Scaler
from scrygpu._algorithms.neighbors.shuffled_rows import places_for
from scrygpu._algorithms.neighbors.views import Subset
from scrygpu._kernels.density.lightest import lightest_edges
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import HostArray, Program

_QUERIES, _ROWS = 256, 512
# Fewer queries are measured against every row sooner than the rows are scaled.
_WORTH_SCALING = 16


class _Lowest(NamedTuple):
    """Each query's two lowest bounds, and the row of the first, or -1."""

    best: HostArray
    second: HostArray
    rows: HostArray

    @classmethod
    def of_none(cls, count: int, dtype: Any) -> "_Lowest":
        best, second = np.full((2, count), np.inf, dtype)
        return cls(best, second, np.full(count, -1, np.int32))


class Scans:
    """The searches of one graph, from the quickest to the surest.

    Each takes the queries, every row's component, and for each query a weight that it must beat.
    ``floors`` says for each row how light an edge can be that its list of neighbours lacks.
    """

    def __init__(
        self, metric: Metric, X: HostArray, graph: Reachability, floors: HostArray
    ) -> None:
        self._metric, self._X, self._graph = metric, X, graph
        # In this order, the rows that could beat a limit come first.
        self._order = np.argsort(floors, kind="stable")
        self._floors = np.append(floors[self._order], np.inf)
        self._scaled: dict[type, tuple[Scaler, Points]] = {}

    def on_gpu(
        self, scan: GpuScan, queries: HostArray, components: HostArray, _limits: HostArray
    ) -> Found:
        gpu, scaler = scan.gpu, scan.scaler
        marks = np.column_stack([self._cores_for(scaler).view(np.int32), components])

        def search(size: int) -> _Lowest:
            lowest = _Lowest.of_none(len(queries), np.float32)
            for shard in scan.shards():
                numbers = shard.rows.start + np.argsort(places_for(len(shard.points)))
                row_marks = gpu.put(marks[numbers])
                for part in spans(len(queries), size):
                    own, program = queries[part], Program(gpu)
                    points = scaled_batch(gpu, scaler, self._queries(own), slice(0, len(own)))[0]
                    operands = points, gpu.put(components[own]), shard.points, row_marks
                    result = lightest_edges(program, self._metric.p, *operands)
                    program.run()
                    _merge(gpu.read(result)[0], numbers, _Lowest(*(x[part] for x in lowest)))
            return lowest

        lowest = largest_that_fits(search, min(len(queries), scan.most_queries))
        return self._measured(queries, lowest.rows, self._unscaled(scaler, lowest.second))

    def on_cpu(
        self, dtype: type, queries: HostArray, components: HostArray, limits: HostArray
    ) -> Found:
        """Bound the edges by products in this precision, or measure them if that is quicker."""
        is_new = dtype not in self._scaled
        has_bound = self._metric.p == 2 and self._X.shape[1] <= WIDEST
        if not has_bound or (is_new and len(queries) < _WORTH_SCALING):
            return self.exactly(queries, components, limits)
        if is_new:
            scaler = Scaler(self._metric, self._rows, dtype)
            self._scaled[dtype] = scaler, scaler.points(self._rows[self._order])
        scaler, points = self._scaled[dtype]

        def prepare(own: HostArray) -> tuple[Any, HostArray]:
            scaled = scaler.points(self._queries(own))
            doubled = np.ascontiguousarray(-2 * scaled.coordinates.T)
            return lambda part: points.coordinates[part] @ doubled, scaled.low

        terms = np.column_stack([points.low, self._cores_for(scaler)[self._order]])
        lowest, unscanned = self._scan(prepare, terms, queries, components, limits)
        floors = np.minimum(self._unscaled(scaler, lowest.second), unscanned)
        return self._measured(queries, lowest.rows, floors)

    def after_gpu(self, queries: HostArray, components: HostArray, limits: HostArray) -> Found:
        rows = f"{len(queries):,} rows' edges"
        note_float64_step(f"float32 could not settle {rows}, so the CPU did; nothing to change")
        return self.on_cpu(np.float64, queries, components, limits)

    def exactly(self, queries: HostArray, components: HostArray, limits: HostArray) -> Found:
        graph, rows = self._graph, Subset(self._rows, self._order)

        def prepare(own: HostArray) -> tuple[Any, HostArray]:
            measure = functools.partial(self._metric.between_all, rows=self._queries(own))
            return lambda part: graph.scaled(measure(rows[part])), np.zeros(len(own))

        terms = np.column_stack([np.zeros(len(rows)), graph.cores[self._order]])
        lowest, unscanned = self._scan(prepare, terms, queries, components, limits)
        return self._measured(queries, lowest.rows, np.minimum(lowest.second, unscanned))

    def _scan(
        self,
        prepare: Any,
        terms: HostArray,
        queries: HostArray,
        components: HostArray,
        limits: HostArray,
    ) -> tuple[_Lowest, HostArray]:
        """Return the lowest bounds, and for each query a floor under the rows that it skipped."""
        fold, turns = loops.keep_two_lowest[terms.itemsize], np.argsort(limits, kind="stable")
        lowest, unscanned = _Lowest.of_none(len(queries), terms.dtype), np.empty(len(queries))
        components = components.astype(np.int32)
        of_rows = components[self._order]

        def search(part: slice) -> None:
            block = turns[part]
            own, found = queries[block], _Lowest.of_none(len(block), terms.dtype)
            (tile_of, lows), of_own = prepare(own), components[own]
            count = int(np.searchsorted(self._floors, limits[block[-1]]))
            for rows in until_abandoned(spans(count, _ROWS * (_QUERIES // len(own)))):
                fold(tile_of(rows), rows.start, terms, of_rows, lows, of_own, *found)
            lowest.best[block], lowest.second[block] = found.best, found.second
            lowest.rows[block] = np.where(found.rows < 0, -1, self._order[found.rows])
            unscanned[block] = self._floors[count]

        parallel_map(search, spans(len(queries), _QUERIES))
        return lowest, unscanned

    def _measured(self, queries: HostArray, ends: HostArray, floors: HostArray) -> Found:
        a, b = queries[ends >= 0], ends[ends >= 0].astype(np.intp)
        distances = self._metric.between_pairs(self._embedded_queries, a, self._rows, b)
        return Found(self._graph.edges(a, b, distances), floors)

    def _cores_for(self, scaler: Scaler) -> HostArray:
        """Return the core distances as the scaled distances that weigh as much, rounded down."""
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.minimum(self._graph.cores * self._graph.alpha, HEAVIEST)
            lengths = np.nextafter(lengths, 0) * (1 - 8 * float(np.finfo(scaler.dtype).eps))
            scaled = scaler.limits(lengths, np.asarray(scaler.floor))
        return np.asarray(np.maximum(scaled, 0))

    def _unscaled(self, scaler: Scaler, bounds: HostArray) -> HostArray:
        """Turn bounds on scaled distances into bounds on weights."""
        sums = bounds.astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            if self._metric.p == 2:
                distances = self._metric.from_power_sums(sums, scaler.scale)
            else:
                distances = sums / scaler.scale
        return np.where(bounds > scaler.unbounded, np.inf, self._graph.scaled(distances))

    def _queries(self, numbers: HostArray) -> HostArray:
        return np.asarray(self._embedded_queries[numbers])

    @functools.cached_property
    def _embedded_queries(self) -> Any:
        return self._metric.embed(self._X, as_queries=True, lazily=True)

    @functools.cached_property
    def _rows(self) -> Any:
        return self._metric.embed(self._X, as_queries=False)


def _merge(result: HostArray, numbers: HostArray, lowest: _Lowest) -> None:
    """Update ``lowest`` from the kernel's result for each span of the rows ``numbers``."""
    for span in result:
        (best, second), places = span[:2].view(np.float32), span[2]
        runner_up = np.minimum(second, np.maximum(lowest.best, best))
        np.minimum(lowest.second, runner_up, out=lowest.second)
        is_lower = (best < lowest.best) & (places >= 0)
        lowest.best[is_lower], lowest.rows[is_lower] = best[is_lower], numbers[places[is_lower]]
