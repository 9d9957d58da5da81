"""Searches by a k-d tree or a ball tree, and puts right the few answers that its arithmetic spoils.

A tree compares p-th powers. Those can round a pair at exactly the radius out, overflow or vanish.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._algorithms.neighbors.tables import lattice_dtype, lattice_of
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.profile import note_decision, running_op
from scrygpu._runtime.program import HostArray

_ROUNDING = 1e-12
_CHECKED_AT_ONCE = 256
_PAIRS_AT_ONCE = 2**19
# With more neighbours than this, a second walk of the tree costs less than their distances.
_WORTH_A_COUNT = 1024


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

    def rows_within(self, X: HostArray, radius: float) -> HostArray:
        """Return the rows alone. The tree can then list whole nodes without measuring them."""
        reach, query = max(radius * (1 + _ROUNDING), self._least), self.tree.query_radius

        def listed(own: HostArray) -> HostArray:
            return np.asarray(self._in_threads(lambda part: [query(part, reach)], own)[0])

        if self._none_between(X, radius, reach):
            return listed(X)
        rows, sample = np.empty(len(X), object), sample_of(X, 1 + len(X) // _CHECKED_AT_ONCE)
        left, usual = np.arange(len(X)), query(sample, reach, count_only=True).mean()
        if usual > _WORTH_A_COUNT and radius > self._least:
            # A list is right if a slightly shorter radius holds as many rows.
            inner, rows = radius * (1 - _ROUNDING), listed(X)
            (counts,) = self._in_threads(lambda own: [query(own, inner, count_only=True)], X)
            left = np.flatnonzero(counts != np.fromiter(map(len, rows), np.intp, len(rows)))
        for part in spans(len(left), max(_CHECKED_AT_ONCE, int(_PAIRS_AT_ONCE / (1 + usual)))):
            rows[left[part]] = self.within(X[left[part]], radius, sort=False)[1]
        return rows

    def _none_between(self, X: HostArray, radius: float, reach: float) -> bool:
        """Whether all points lie on a lattice that has no distance just beyond ``radius``."""
        rows, p = self._index.rows, self._index.metric.p
        if p not in (1, 2, np.inf) or _CHECKED_AT_ONCE * len(X) < len(rows):
            return False
        if not ((own := lattice_of(X)) and (others := lattice_of(rows))):
            return False
        step, beyond = min(own[0], others[0]), reach * (1 + _ROUNDING)
        if not lattice_dtype(step, max(own[1].max(), others[1].max())):
            return False
        steps = np.sqrt(np.floor((beyond / step) ** 2)) if p == 2 else np.floor(beyond / step)
        return bool(steps * step <= radius)

    def _check(
        self, X: HostArray, radius: float, sort: bool, distances: HostArray, rows: HostArray
    ) -> None:
        """Measure the pairs at the radius or next to zero, and mend these lists."""
        found = np.concatenate(distances)
        doubtful = found > radius * (1 - _ROUNDING)
        if (short := found < self._least).any() and self._may_vanish(X, short):
            doubtful |= short
        if len(places := np.flatnonzero(doubtful)):
            starts = np.cumsum(np.r_[0, np.fromiter(map(len, rows), np.intp, len(rows))])
            i = np.searchsorted(starts, places, "right") - 1
            measured = self._index.measure(X, i, np.concatenate(rows)[places])
            changed = (measured != found[places]) | (measured > radius)
            found[places] = measured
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
        return [*map(np.concatenate, zip(*found, strict=True))]


def _note_scan() -> None:
    reason = "these distances leave float64's range in the tree, so a scan searches; scale X"
    note_decision(f"{running_op.get()} (scan)", "cpu", reason, "float64")
