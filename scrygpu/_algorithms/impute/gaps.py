"""The values to fill, and the float64 distances that choose among the donors proposed for them."""

from typing import NamedTuple, Self

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**15
_TINY_SQUARES = 1e-280


class Gaps(NamedTuple):
    """The missing values of some rows, in C order. Here a missing value is always NaN."""

    queries: HostArray
    rows: HostArray
    columns: HostArray

    @classmethod
    def of(cls, queries: HostArray) -> Self:
        return cls(queries, *np.nonzero(np.isnan(queries)))

    def within(self, rows: slice) -> slice:
        """Return the gaps of these queries."""
        return slice(*np.searchsorted(self.rows, [rows.start, rows.stop]).tolist())


class Nearest(NamedTuple):
    """Each gap's donors, nearest first and then by row. Spare places hold -1 and NaN."""

    donors: HostArray
    distances: HostArray

    @classmethod
    def none(cls, gaps: int, k: int) -> Self:
        return cls(np.full((gaps, k), -1), np.full((gaps, k), np.nan))

    def put(self, gaps: slice | HostArray, found: "Nearest") -> None:
        self.donors[gaps], self.distances[gaps] = found


def choose(gaps: Gaps, table: HostArray, owners: HostArray, donors: HostArray, k: int) -> Nearest:
    """Measure from the gap ``owners[i]`` to the row ``donors[i]``, and keep each gap's best."""
    # A query's gaps have most of their donors in common.
    pairs, pair_of = np.unique(gaps.rows[owners] * len(table) + donors, return_inverse=True)
    distances = measure(gaps.queries, table, *np.divmod(pairs, len(table)))
    # The pairs are in order of row, which a stable sort keeps among equal distances.
    by_distance = np.argsort(distances, kind="stable")
    ranks = np.empty_like(by_distance)
    ranks[by_distance] = np.arange(len(pairs))
    owners, ranks = np.divmod(np.sort(owners * len(pairs) + ranks[pair_of]), max(1, len(pairs)))
    counts = np.bincount(owners, minlength=len(gaps.rows))
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    kept, nearest = places < k, Nearest.none(len(gaps.rows), k)
    chosen, where = by_distance[ranks[kept]], (owners[kept], places[kept])
    nearest.donors[where], nearest.distances[where] = pairs[chosen] % len(table), distances[chosen]
    return nearest


def measure(queries: HostArray, table: HostArray, i: HostArray, j: HostArray) -> HostArray:
    """Return the root mean square of ``queries[i] - table[j]`` over the features they share."""
    distances, width = np.empty(len(i)), table.shape[1]
    with np.errstate(all="ignore"):
        for part in spans(len(i), max(1, _PIECE // width)):
            differences = np.subtract(queries[i[part]], table[j[part]], dtype=np.float64)
            unshared = np.isnan(differences)
            np.copyto(differences, 0, where=unshared)
            counts = width - np.count_nonzero(unshared, axis=1)
            squares = np.einsum("ij,ij->i", differences, differences)
            distances[part] = np.sqrt(squares / counts)
            redo = np.flatnonzero((squares < _TINY_SQUARES) | (squares == np.inf))
            if differences[redo].any():
                lengths = Metric().between_all(np.zeros((1, width)), differences[redo])[0]
                distances[part.start + redo] = lengths / np.sqrt(counts[redo])
    return distances
