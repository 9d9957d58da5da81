"""Finds each gap's donors on the CPU. A query's scores serve all of its gaps."""

import threading
from typing import Any

import numpy as np

from scrygpu._algorithms.impute.gaps import Gaps, Nearest, choose, measure
from scrygpu._algorithms.impute.scaling import Scaler
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, round_up, spans
from scrygpu._runtime.program import HostArray

_SCORES = 2**21
_QUERIES = (16, 256)
_IN_CACHE = 2**17
_CANDIDATES = 2**19
_GROUP = 32
# Measuring a pair takes about as long as scoring this many in float64.
_MEASURING_COST = 48
# For so few queries, or so few differences, products would not repay their preparation.
_FEW_QUERIES, _FEW_DIFFERENCES = 2, 2**15
_WIDEST_IN_FLOAT32 = 2**14


def host_cost(queries: int, gaps: int, rows: int, width: int) -> Cost:
    return Cost(8 * queries * rows * (width + 4) + 24 * gaps * rows, 100 * rows * width)


class HostScan:
    """Proposes donors from float32 products, or from float64 ones if those leave too many."""

    def __init__(self, table: HostArray, k: int) -> None:
        self.table, self.k = table, k
        # The rows are dealt into groups, of which there must be several for each neighbour.
        self._group = max(1, min(_GROUP, len(table) // (8 * k)))
        self._padded = round_up(len(table), self._group)
        self._operands: dict[Any, tuple[Scaler, HostArray]] = {}
        self._lock = threading.Lock()
        self._absent = np.ones((table.shape[1], self._padded), bool)
        self._absent[:, : len(table)] = np.isnan(table).T

    def nearest(self, gaps: Gaps) -> Nearest:
        count, out = len(gaps.queries), Nearest.none(len(gaps.rows), self.k)
        measures = count <= _FEW_QUERIES or count * self.table.size <= _FEW_DIFFERENCES
        most = int(np.clip(_SCORES // len(self.table), *_QUERIES))

        def search(rows: slice) -> None:
            own = Gaps.of(gaps.queries[rows])
            out.put(gaps.within(rows), self._measured(own) if measures else self._scored(own))

        parallel_map(search, spans(count, ceil_div(count, ceil_div(count, most))))
        return out

    def _measured(self, gaps: Gaps) -> Nearest:
        count, rows = len(gaps.queries), len(self.table)
        scores = np.zeros((count, self._padded))
        pairs = np.divmod(np.arange(count * rows), rows)
        scores[:, :rows] = measure(gaps.queries, self.table, *pairs).reshape(count, rows)
        found = self._select(gaps, scores, 1, np.zeros(count), np.inf, np.inf)
        assert found
        return found

    def _scored(self, gaps: Gaps) -> Nearest:
        patience = len(gaps.queries) * len(self.table) / _MEASURING_COST + 4 * self.k * len(
            gaps.rows
        )
        is_narrow = self.table.shape[1] <= _WIDEST_IN_FLOAT32
        found = self._by_products(gaps, np.float32, patience) if is_narrow else None
        found = found or self._by_products(gaps, np.float64, np.inf)
        assert found
        return found

    def _by_products(self, gaps: Gaps, dtype: Any, patience: float) -> Nearest | None:
        scaler, right = self._operand(dtype)
        bound, (x, present) = (
            scaler.bound_of_products(dtype),
            scaler.coordinates(gaps.queries, dtype),
        )
        with np.errstate(under="ignore", invalid="ignore"):
            scores = np.hstack([x * x, present, -2 * x], dtype=dtype) @ right.T
            # Rows that share nothing get 0 / 0.
            scores /= present.astype(dtype) @ right[:, : scaler.width].T
        return self._select(gaps, scores, bound.factor, bound.slacks(x), bound.trusted, patience)

    def _operand(self, dtype: Any) -> tuple[Scaler, HostArray]:
        with self._lock:
            if dtype not in self._operands:
                scaler, width = Scaler(self.table), self.table.shape[1]
                right = np.zeros((self._padded, 3, width), dtype)
                for part in spans(len(self.table), max(1, _IN_CACHE // width)):
                    y, right[part, 0] = scaler.coordinates(self.table[part], dtype)
                    with np.errstate(under="ignore"):
                        right[part, 1], right[part, 2] = y * y, y
                self._operands[dtype] = scaler, right.reshape(self._padded, -1)
            return self._operands[dtype]

    def _select(
        self,
        gaps: Gaps,
        scores: HostArray,
        factor: float,
        slacks: HostArray,
        trusted: float,
        patience: float,
    ) -> Nearest | None:
        """Choose among the donors within each gap's limit, unless there are over ``patience``."""
        count, groups = len(gaps.rows), self._padded // self._group
        out = Nearest.none(count, self.k)
        dealt = scores.reshape(len(scores), self._group, groups)
        absent = self._absent.reshape(-1, self._group, groups)
        for part in until_abandoned(spans(count, max(1, _CANDIDATES // groups))):
            rows, columns = gaps.rows[part], gaps.columns[part]
            minima = self._minima(scores, rows, columns)
            # NaN sorts last, and stands for no donor.
            kth = np.partition(minima, self.k - 1)[:, self.k - 1].astype(np.float64)
            limits = np.maximum(kth, 0) * factor + slacks[rows]
            limits[~(limits < trusted)] = np.inf
            owners, near = np.nonzero(minima <= limits[:, None])
            ends = np.cumsum(np.bincount(owners, minlength=len(rows)))
            start = first = 0
            while first < len(rows):
                stop = max(first + 1, int(ends.searchsorted(start + _CANDIDATES // self._group)))
                own, group = owners[start : ends[stop - 1]], near[start : ends[stop - 1]]
                passes = dealt[rows[own], :, group] <= limits[own, None]
                i, places = np.nonzero(passes & ~absent[columns[own], :, group])
                if (patience := patience - len(i)) < 0:
                    return None
                some = Gaps(gaps.queries, rows[first:stop], columns[first:stop])
                found = choose(some, self.table, own[i] - first, places * groups + group[i], self.k)
                out.put(slice(part.start + first, part.start + stop), found)
                start, first = ends[stop - 1], stop
        return out

    def _minima(self, scores: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
        """Return each gap's least score in each group, among the rows that have its feature."""
        minima = np.empty((len(rows), self._padded // self._group), scores.dtype)
        for part in spans(len(rows), max(1, _IN_CACHE // self._padded)):
            own = scores[rows[part]]
            # All ones, from -1, is a NaN.
            bits = own.view(f"i{own.itemsize}")
            bits |= np.negative(self._absent[columns[part]].view(np.int8))
            np.fmin.reduce(own.reshape(len(own), self._group, -1), axis=1, out=minima[part])
        return minima
