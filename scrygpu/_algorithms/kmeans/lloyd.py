"""Lloyd's iteration in float64, with scikit-learn's rules for empty clusters and for stopping."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.kmeans.passes import Passes
from scrygpu._algorithms.kmeans.sparse_matrix import SparseMatrix, SparseSums
from scrygpu._algorithms.kmeans.sums import ClusterSums, mean_row, squares_to_centres
from scrygpu._runtime.program import HostArray


class Clustering(NamedTuple):
    centres: HostArray
    labels: HostArray
    inertia: float
    iterations: int


def lloyd(
    passes: Passes, weights: HostArray, centres: HostArray, max_iter: int, tolerance: float
) -> Iterator[tuple[HostArray, str]]:
    """Yield the centres at the start and after each iteration, with how they converged, if so."""
    passes.assign(centres)
    X, settled = passes.X, False
    kind: Any = SparseSums if isinstance(X, SparseMatrix) else ClusterSums
    sums = kind(X, weights, passes.labels, len(centres))
    for _ in range(max_iter):
        yield centres, ""
        lent = _fill_empty_clusters(sums, X, centres, passes.labels)
        before, centres = centres, _centres(sums, X)
        if settled:
            yield centres, "strict convergence"
            return
        changed = passes.assign(centres)
        if (shift := _squared_norm(centres - before)) <= tolerance:
            yield centres, f"center shift {shift} within tolerance {tolerance}"
            return
        settled = not len(changed)
        moved = np.union1d(changed, lent) if len(lent) else changed
        sums.move(moved, passes.labels[moved])
    yield centres, ""


def _squared_norm(values: HostArray) -> float:
    return float(np.einsum("ij,ij->i", values, values).sum())


def _fill_empty_clusters(
    sums: ClusterSums, X: Any, centres: HostArray, labels: HostArray
) -> HostArray:
    """Lend each empty cluster one of the rows furthest from their centres, and return those."""
    empty = np.flatnonzero(sums.totals == 0)
    if not len(empty) or not (squares := squares_to_centres(X, centres, labels)).any():
        return empty[:0]
    # A partition and not a sort, because scikit-learn hands them out in that order.
    furthest = np.argpartition(squares, len(X) - len(empty))[::-1][: len(empty)]
    sums.move(furthest, empty)
    return furthest


def _centres(sums: ClusterSums, X: Any) -> HostArray:
    centres, heaviest = sums.means(), int(sums.totals.argmax())
    empty = np.flatnonzero(sums.totals <= 0)
    centres[empty] = centres[heaviest]
    if (earlier := empty[empty < heaviest]).size:
        # scikit-learn gives these the heaviest cluster's sum, before it is divided. It has centred
        # dense rows by then.
        mean = 0.0 if isinstance(X, SparseMatrix) else mean_row(X)
        centres[earlier] = mean + sums.totals[heaviest] * (centres[heaviest] - mean)
    return centres
