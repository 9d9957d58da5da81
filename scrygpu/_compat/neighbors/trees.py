"""scikit-learn's trees, with the few answers that their arithmetic spoils put right.

A tree compares p-th powers. Those can round a pair at exactly the radius out, overflow or vanish.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._compat.neighbors.search import PlacedSearch
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray

_ROUNDING = 1e-12


@dataclass(frozen=True)
class CheckedTree:
    """Has a tree's interface. ``scan`` searches the same rows on the CPU, where the tree cannot."""

    tree: Any
    scan: PlacedSearch

    def query(self, X: HostArray, k: int, return_distance: bool) -> Any:
        distances, rows = self.tree.query(X, k)
        spoilt = distances[:, -1] == np.inf
        i, place = np.nonzero(distances < self._least)
        if len(i):
            spoilt[i[self.scan.index.measure(X, i, rows[i, place]) > 0]] = True
        if spoilt.any():
            self._note_scan()
            distances[spoilt], rows[spoilt] = self.scan.query(X[spoilt], k, True)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self, X: HostArray, radius: float, return_distance: bool, sort_results: bool
    ) -> Any:
        radius = float(radius)
        if not self.serves(radius):
            self._note_scan()
            return self.scan.query_radius(X, radius, return_distance, sort_results)
        reach = max(radius * (1 + _ROUNDING), self._least)
        rows, distances = self.tree.query_radius(X, reach, True, sort_results=sort_results)
        found = np.concatenate(distances)
        doubtful = np.flatnonzero((found < self._least) | (found > radius * (1 - _ROUNDING)))
        if len(doubtful):
            starts = np.cumsum(np.r_[0, np.fromiter(map(len, rows), np.intp, len(rows))])
            i = np.searchsorted(starts, doubtful, "right") - 1
            measured = self.scan.index.measure(X, i, np.concatenate(rows)[doubtful])
            changed = (measured != found[doubtful]) | (measured > radius)
            found[doubtful] = measured
            for query in np.unique(i[changed]):
                own = found[starts[query] : starts[query + 1]]
                kept = np.flatnonzero(own <= radius)
                if sort_results:
                    kept = kept[np.argsort(own[kept], kind="stable")]
                rows[query], distances[query] = rows[query][kept], own[kept]
        return (rows, distances) if return_distance else rows

    def serves(self, radius: float) -> bool:
        """Whether the power of ``radius`` is well within float64's range."""
        return radius == 0 or self._least < radius < 1 / self._least

    @property
    def _least(self) -> float:
        """The shortest distance whose power keeps all its digits."""
        p = self.scan.index.metric.p
        return math.pow(1e-280, 1 if p == math.inf else 1 / p)

    def _note_scan(self) -> None:
        reason = "the tree's powers of these distances leave float64's range, so a scan searches"
        note_decision(f"{self.scan.op} (scan)", "cpu", reason)
