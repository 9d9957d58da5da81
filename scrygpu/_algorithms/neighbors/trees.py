"""Searches by a k-d tree or a ball tree, and puts right the few answers that its arithmetic spoils.

A tree compares p-th powers. Those can round a pair at exactly the radius out, overflow or vanish.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.profile import note_decision, running_op
from scrygpu._runtime.program import HostArray

_ROUNDING = 1e-12
_CHECKED_AT_ONCE = 256


class TreeSearch:
    """Queries ``tree`` on ``threads`` threads. ``index`` holds the same rows, to check it by."""

    def __init__(self, tree: Any, index: Index, threads: int) -> None:
        self.tree, self._index, self._threads = tree, index, threads
        self._least = index.metric.least

    def nearest(self, X: HostArray, k: int) -> Neighbours:
        found = Neighbours(*self._in_threads(lambda own: self.tree.query(own, k), X))
        spoilt = found.distances[:, -1] == np.inf
        if (short := found.distances < self._least).any() and self._may_vanish(X, short):
            i, place = np.nonzero(short)
            spoilt[i[self._index.measure(X, i, found.rows[i, place]) > 0]] = True
        if spoilt.any():
            _note_scan()
            found[spoilt] = self._index.nearest(CPU, X[spoilt], k)
        return found

    def serves(self, radius: float) -> bool:
        """Whether the power of ``radius`` is well within float64's range. If not, note a scan."""
        if not (in_range := radius == 0 or self._least < radius < 1 / self._least):
            _note_scan()
        return in_range

    def within(self, X: HostArray, radius: float, *, sort: bool) -> tuple[HostArray, HostArray]:
        """Return two arrays that hold, for each query, an array of distances and one of rows."""
        reach = max(radius * (1 + _ROUNDING), self._least)
        rows, distances = self._in_threads(
            lambda own: self.tree.query_radius(own, reach, True, sort_results=sort), X
        )
        for part in spans(len(X), _CHECKED_AT_ONCE):
            self._check(X[part], radius, sort, distances[part], rows[part])
        return distances, rows

    def _check(
        self, X: HostArray, radius: float, sort: bool, distances: HostArray, rows: HostArray
    ) -> None:
        """Measure the pairs at the radius or next to zero, and mend these lists."""
        found = np.concatenate(distances)
        doubtful = found > radius * (1 - _ROUNDING)
        if (short := found < self._least).any() and self._may_vanish(X, short):
            doubtful |= short
        if len(doubtful := np.flatnonzero(doubtful)):
            starts = np.cumsum(np.r_[0, np.fromiter(map(len, rows), np.intp, len(rows))])
            i = np.searchsorted(starts, doubtful, "right") - 1
            measured = self._index.measure(X, i, np.concatenate(rows)[doubtful])
            changed = (measured != found[doubtful]) | (measured > radius)
            found[doubtful] = measured
            for query in np.unique(i[changed]):
                own = found[starts[query] : starts[query + 1]]
                kept = np.flatnonzero(own <= radius)
                if sort:
                    kept = kept[np.argsort(own[kept], kind="stable")]
                rows[query], distances[query] = rows[query][kept], own[kept]

    def _may_vanish(self, X: HostArray, short: HostArray) -> bool:
        """Whether these distances need measuring. If they are many, a look at the values tells."""
        rows, metric = self._index.rows, self._index.metric
        if 16 * np.count_nonzero(short) < len(rows):
            return True
        return metric.may_vanish(X) or metric.may_vanish(rows)

    def _in_threads(self, query: Callable[[HostArray], Any], X: HostArray) -> Any:
        if self._threads == 1:
            return query(X)
        parts = spans(len(X), ceil_div(len(X), self._threads))
        found = Parallel(self._threads, require="sharedmem")(delayed(query)(X[p]) for p in parts)
        return map(np.concatenate, zip(*found, strict=True))


def _note_scan() -> None:
    reason = "these distances leave float64's range in the tree, so a scan searches; scale X"
    note_decision(f"{running_op.get()} (scan)", "cpu", reason, "float64")
