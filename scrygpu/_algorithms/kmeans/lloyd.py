"""Lloyd's iteration in float64, with scikit-learn's rules for empty clusters and for stopping."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.kmeans.passes import Passes
from scrygpu._algorithms.kmeans.sums import ClusterSums, mean_row, squares_to_centres
from scrygpu._kernels.kmeans.passes import assign_cost, trial_cost
from scrygpu._kernels.kmeans.rounds import DISPATCHES, MOST_ROUNDS
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import HostArray

_LIKELY_ITERATIONS = 20


class Clustering(NamedTuple):
    centres: HostArray
    labels: HostArray
    inertia: float
    iterations: int


def fit_cost(rows: int, width: int, count: int, max_iter: int, *, seeding: bool) -> Cost:
    """Estimate one start. Nobody knows how many iterations it takes, so this counts on few."""
    step = assign_cost(rows, count, width) + Cost(transfer_bytes=rows, readbacks=1)
    cost = step * min(max_iter + 1, _LIKELY_ITERATIONS)
    if seeding:
        # The host measures about log(count) distances for each row, as slowly as a transfer.
        cost += (trial_cost(rows, width) + Cost(dispatches=DISPATCHES - 1)) * (count - 1)
        batches = math.log(count) + count // MOST_ROUNDS
        cost += Cost(transfer_bytes=2 * rows * width * math.log(count), readbacks=2 * batches)
    return cost


def lloyd(
    passes: Passes, weights: HostArray, centres: HostArray, max_iter: int, tolerance: float
) -> Iterator[tuple[HostArray, str]]:
    """Yield the centres at the start and after each iteration, with how they converged, if so."""
    passes.assign(centres)
    X, settled = passes.X, False
    sums = ClusterSums(X, weights, passes.labels, len(centres))
    for _ in range(max_iter):
        yield centres, ""
        lent = _fill_empty_clusters(sums, X, centres, passes.labels)
        before, centres = centres, _centres(sums, X)
        if settled:
            yield centres, "strict convergence"
            return
        changed = passes.assign(centres)
        if (shift := float(np.square(centres - before).sum())) <= tolerance:
            yield centres, f"center shift {shift} within tolerance {tolerance}"
            return
        settled = not len(changed)
        moved = np.union1d(changed, lent) if len(lent) else changed
        sums.move(moved, passes.labels[moved])
    yield centres, ""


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
        mean = mean_row(X)
        centres[earlier] = mean + sums.totals[heaviest] * (centres[heaviest] - mean)
    return centres
