"""Lloyd's iteration in float64, with scikit-learn's rules for empty clusters and for stopping."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.kmeans.passes import Passes
from scrygpu._algorithms.kmeans.sums import ClusterSums, inertia, squares_to_centres
from scrygpu._runtime.program import HostArray


class Clustering(NamedTuple):
    centres: HostArray
    labels: HostArray
    inertia: float
    iterations: int


def lloyd(
    passes: Passes,
    X: HostArray,
    weights: HostArray,
    centres: HostArray,
    max_iter: int,
    tolerance: float,
    say: Callable[[str], None] | None,
) -> Clustering:
    passes.assign(centres)
    sums = ClusterSums(X, weights, passes.labels, len(centres))
    settled = False
    for step in range(max_iter):
        if say:
            say(f"Iteration {step}, inertia {inertia(X, weights, centres, passes.labels)}.")
        lent = _fill_empty_clusters(sums, X, centres, passes.labels)
        before, centres = centres, _centres(sums, X)
        if settled:
            if say:
                say(f"Converged at iteration {step}: strict convergence.")
            break
        changed = passes.assign(centres)
        if (shift := float(np.square(centres - before).sum())) <= tolerance:
            if say:
                within = f"center shift {shift} within tolerance {tolerance}"
                say(f"Converged at iteration {step}: {within}.")
            break
        settled = not len(changed)
        moved = np.union1d(changed, lent) if len(lent) else changed
        sums.move(moved, passes.labels[moved])
    labels = passes.labels.copy()
    return Clustering(centres, labels, inertia(X, weights, centres, labels), step + 1)


def _fill_empty_clusters(
    sums: ClusterSums, X: HostArray, centres: HostArray, labels: HostArray
) -> HostArray:
    """Lend each empty cluster one of the rows furthest from their centres, and return those."""
    empty = np.flatnonzero(sums.totals == 0)
    if not len(empty) or not (squares := squares_to_centres(X, centres, labels)).any():
        return empty[:0]
    # A partition and not a sort, because scikit-learn hands them out in that order.
    furthest = np.argpartition(squares, len(X) - len(empty))[::-1][: len(empty)]
    sums.move(furthest, empty)
    return furthest


def _centres(sums: ClusterSums, X: HostArray) -> HostArray:
    centres, heaviest = sums.means(), int(sums.totals.argmax())
    empty = np.flatnonzero(sums.totals <= 0)
    centres[empty] = centres[heaviest]
    if (earlier := empty[empty < heaviest]).size:
        # scikit-learn gives these the heaviest cluster's centred sum, before it is divided.
        mean = X.mean(axis=0, dtype=np.float64)
        centres[earlier] = mean + sums.totals[heaviest] * (centres[heaviest] - mean)
    return centres
