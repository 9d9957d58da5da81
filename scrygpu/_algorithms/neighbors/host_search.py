"""Chooses how the CPU searches, from a sample of the distances.

Products rule most rows out, but each row that they leave must be measured, at fifty times the
price. So the choice rests on the share of the rows that ties, rounding or a large result leave.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scrygpu._algorithms.neighbors.copies import Copies, originals_of
from scrygpu._algorithms.neighbors.host_scan import HostScan
from scrygpu._algorithms.neighbors.metric import WIDEST, Metric
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.neighbors.projection import nearest_by_axes
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._algorithms.neighbors.table_search import nearest_in
from scrygpu._algorithms.neighbors.tables import (
    LatticeTable,
    ProductTable,
    SparseTable,
    Table,
    lattice_dtype,
    lattice_of,
    scipy_adds_in_order,
    usual_row,
)
from scrygpu._algorithms.neighbors.views import Subset, UnitRows
from scrygpu._runtime.program import HostArray

Search = HostScan | Table
Option = tuple[float, Callable[[], Search | None]]
"""Nanoseconds for each pair, and what makes the search, or finds that the rows do not suit it."""

# A search of fewer differences is over too soon to repay a sample.
_WORTH_A_SAMPLE = 2**21
_SAMPLED_ROWS, _SAMPLED_QUERIES, _SAMPLED_VALUES = 256, 8, 2**16
# Nanoseconds for each feature of a pair: in a float32 product, in a table, and as a listed pair.
_MULTIPLY, _MEASURE, _FETCH_AND_MEASURE = 0.02, 0.45, 1.1
# And for each pair that a scan lists.
_LIST = 80
_DENSEST = 1 / 12
# Narrower rows are measured in the time that ranking them takes.
_NARROWEST_FOR_PRODUCTS = 128
# A converted copy of the rows is kept up to this size. Larger ones are converted tile by tile.
_KEPT_BYTES = 24 * 2**20


class HostSearch:
    """Searches ``rows``, and keeps the forms of them that its searches have needed."""

    def __init__(self, metric: Metric, rows: Any) -> None:
        self.metric, self.rows = metric, rows
        self._scans: dict[tuple[type, bool], HostScan] = {}

    def nearest(
        self, queries: HostArray, k: int, out: Neighbours, *, blas: bool, single: bool = True
    ) -> None:
        """Fill ``out``. ``blas`` allows products, and ``single`` allows them in float32."""
        single, count = single and self.rows.shape[1] <= WIDEST, len(queries)
        if count * self.rows.size <= _WORTH_A_SAMPLE:
            search = self._unsampled(blas, single)
        else:
            sample = _Sample(self, queries, k=k)
            cost, search = self._cheapest(queries, sample, blas, single, k / len(self.rows))
            if self._copies_pay(cost, sample, count):
                copies, distinct = self._distinct
                groups = Neighbours.empty(count, min(k, len(distinct.rows)))
                distinct.nearest(queries, groups.rows.shape[1], groups, blas=blas, single=single)
                copies.expand(groups, out)
                return
        if isinstance(search, Table):
            nearest_in(search, queries, k, out)
            return
        left = np.arange(count)
        if search.scaler.dtype == np.float32:
            left = nearest_by_axes(search, queries, k, out)
        if len(left) == count:
            left = search.nearest(queries, k, out)
        elif len(left):
            again = Neighbours.empty(len(left), k)
            unsettled = search.nearest(queries[left], k, again)
            out[left], left = again, left[unsettled]
        if len(left):
            again = Neighbours.empty(len(left), k)
            self.nearest(queries[left], k, again, blas=blas, single=False)
            out[left] = again

    def for_radius(
        self, queries: Any, radius: float, *, distances: bool, blas: bool, single: bool = True
    ) -> Search:
        """Return the quickest way to the rows within ``radius``."""
        single = single and self.rows.shape[1] <= WIDEST
        if len(queries) * self.rows.size <= _WORTH_A_SAMPLE:
            return self._unsampled(blas, single)
        sample = _Sample(self, queries, radius=radius)
        return self._cheapest(queries, sample, blas, single, sample.wanted * distances)[1]

    def _unsampled(self, blas: bool, single: bool) -> Search:
        if not blas:
            return Table(self.metric, self.rows)
        return self._scan(np.float32 if single else np.float64, True)

    def _cheapest(
        self, queries: Any, sample: "_Sample", blas: bool, single: bool, measured: float
    ) -> tuple[float, Search]:
        """Return the cost and the search. A scan would measure the share ``measured`` anyway."""
        metric, (rows, width), count = self.metric, self.rows.shape, len(queries)
        lazy, block = isinstance(self.rows, UnitRows), min(count, 256)
        fetch = (3 if lazy else 0.3) * width / min(count, 128)
        options: list[Option] = [(_MEASURE * width + 2 + fetch, lambda: Table(metric, self.rows))]
        if metric.p in (1, 2, math.inf) and sample.density < _DENSEST and scipy_adds_in_order():
            steps = sample.query_density * width * (0.3 + 8000 / rows)
            cost = 2.5 * sample.density * width + steps + 4 + 0.5 * width / count
            options.append((cost, lambda: self._sparse))
        if not blas:
            return _first_that_suits(options)
        for dtype in (np.float32, np.float64)[not single :]:
            size = np.dtype(dtype).itemsize / 4
            for centred in (False, True):
                converts = 1.5 if centred else 0.5 * (self.rows.dtype != dtype or lazy)
                converts += 3 * (centred and lazy)
                doubt = sample.doubt(dtype, centred)
                cost = (
                    1 + size * (1 + width * (_MULTIPLY + 0.15 / block)) + converts * width / block
                )
                cost += (measured + doubt) * width * (_FETCH_AND_MEASURE + 3 * lazy)
                cost += (sample.wanted + doubt) * _LIST
                options.append((cost, functools.partial(self._scan, dtype, centred)))
        if not metric.cosine:
            cost = 4 + width * (_MULTIPLY + 0.15 / block + 1 / count)
            options.append((cost, lambda: self._lattice_table(queries)))
        table = functools.cache(lambda: ProductTable(metric, self.rows, queries))
        cost = 6 + width * (2 * _MULTIPLY + 0.8 / block) + 4 * sample.ranks
        doubt, each = sample.doubt(np.float64, True), _LIST + _FETCH_AND_MEASURE * width
        if not sample.ranks or width >= _NARROWEST_FOR_PRODUCTS:
            options.append((cost + doubt * each, table))
        if doubt and not self._has_copies:
            # Tight clusters: about a centre in each, of which there are about 1 / doubt, few stay.
            cost += (2 + 1 / doubt) * width * _MEASURE / block + doubt * each / 8
            options.append((cost, lambda: table() if table().doubt < doubt / 4 else None))
        return _first_that_suits(options)

    def _copies_pay(self, cost: float, sample: "_Sample", count: int) -> bool:
        """Whether grouping equal rows, at 2 ns a value, saves more than it costs."""
        width, floor = self.rows.shape[1], 4 + 2 * _MULTIPLY * self.rows.shape[1]
        if isinstance(self.rows, Subset) or (cost - floor) * count < 2 * width + 100:
            return False
        return self._has_copies and len(self._distinct[1].rows) < 0.98 * len(self.rows)

    def _scan(self, dtype: type, centred: bool) -> HostScan:
        if (dtype, centred) not in self._scans:
            scan = HostScan(
                self.metric, self.rows, Scaler(self.metric, self.rows, dtype, centred=centred)
            )
            # scikit-learn holds a normalised copy of the rows too.
            room = self.rows.values.nbytes if isinstance(self.rows, UnitRows) else 0
            scan.keep_points(_KEPT_BYTES + room)
            self._scans[dtype, centred] = scan
        return self._scans[dtype, centred]

    def _lattice_table(self, queries: Any) -> Table | None:
        own = lattice_of(self.sample[0]) and lattice_of(queries)
        if not (own and (rows := self._lattice)):
            return None
        dtype = lattice_dtype(min(own[0], rows[0]), max(own[1].max(), rows[1].max()))
        return LatticeTable(self.metric, self.rows, rows[1], dtype) if dtype else None

    @functools.cached_property
    def sample(self) -> tuple[HostArray, HostArray]:
        """A sample of the rows, and the usual value of each column."""
        count = max(16, min(_SAMPLED_ROWS, _SAMPLED_VALUES // self.rows.shape[1]))
        return usual_row(self.rows, count)

    @functools.cached_property
    def _has_copies(self) -> bool:
        originals = originals_of(self.sample[0])
        return bool((originals != np.arange(len(originals))).any())

    @functools.cached_property
    def _distinct(self) -> tuple[Copies, "HostSearch"]:
        copies = Copies(getattr(self.rows, "values", self.rows))
        return copies, HostSearch(self.metric, Subset(self.rows, copies.firsts))

    @functools.cached_property
    def _lattice(self) -> tuple[float, HostArray] | None:
        return lattice_of(self.rows)

    @functools.cached_property
    def _sparse(self) -> Table | None:
        table = SparseTable(self.metric, self.rows, self.sample[1])
        return table if table.is_usable else None


def _first_that_suits(options: list[Option]) -> tuple[float, Search]:
    made = ((cost, make()) for cost, make in sorted(options, key=lambda option: option[0]))
    return next((cost, search) for cost, search in made if search)


class _Sample:
    """Shares of a few queries' pairs with a few rows: those wanted, and those left in doubt."""

    def __init__(self, search: HostSearch, queries: Any, k: int = 0, radius: float = 0) -> None:
        (rows, usual), metric = search.sample, search.metric
        own, self.ranks = sample_of(queries, _SAMPLED_QUERIES, seed=1), k > 0
        self.density, self.query_density = (
            np.count_nonzero(x != usual) / x.size for x in (rows, own)
        )
        self.wanted, self._width = k / len(search.rows), rows.shape[1]
        if metric.p != 2:
            return
        with np.errstate(all="ignore"):
            plain = [np.asarray(x, np.float64) for x in (own, rows)]
            moved = [x - usual for x in plain]
            self._sizes = [np.vecdot(a, a)[:, None] + np.vecdot(b, b) for a, b in (plain, moved)]
            sums = self._sizes[1] - 2 * moved[0] @ moved[1].T
            if k:
                place = math.ceil(self.wanted * len(rows)) - 1
                self._gaps = np.abs(sums - np.partition(sums, place, axis=1)[:, place, None])
            else:
                edge = radius * (1 + metric.cosine) if metric.squared else radius * radius
                self._gaps, self.wanted = np.abs(sums - edge), float((sums <= edge).mean())

    def doubt(self, dtype: type, centred: bool) -> float:
        """Return the share that such products cannot tell from the last neighbour or the radius."""
        error = 2 * (2 * self._width + 32) * float(np.finfo(dtype).eps)
        with np.errstate(all="ignore"):
            close = np.count_nonzero(self._gaps <= error * self._sizes[centred])
        return max(0, int(close) - self.ranks * len(self._gaps)) / int(self._gaps.size)
