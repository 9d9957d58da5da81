"""Mean squared distances in closed form, which takes no pass over the pairs.

The mean of |x - y|² over a cluster is |x - its mean|² plus its variance. The cosine distance is
half such a square, between unit vectors.
"""

import numpy as np
from scipy.sparse import csr_array

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import distance_matrix
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.silhouette.clusters import Clusters
from scrygpu._algorithms.silhouette.host_sums import means_on_host
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_DISTANCES = 2**21
# Rounding a cluster's mean may use this much of a row's larger mean distance.
_TOLERANCE = 1e-9


def has_closed_form(metric: Metric, rows: int, clusters: int) -> bool:
    """Whether it has, and that saves work."""
    return metric.squared and 3 * clusters <= rows


def moments_cost(rows: int, width: int, clusters: int) -> Cost:
    return Cost(2 * rows * clusters * (width + 20), 40 * rows * width).on_cpu(8)


def means_from_moments(clusters: Clusters) -> tuple[HostArray, HostArray]:
    """Return each row's mean distances to its own and the nearest other cluster, on any scale."""
    count, labels, sizes = len(clusters), clusters.labels, clusters.sizes
    values = np.subtract(
        clusters.values, np.median(sample_of(clusters.values, 15), axis=0), dtype=float
    )
    members = csr_array((1 / sizes[labels], np.arange(count), np.concatenate([[0], clusters.ends])))
    centres = members @ values
    # A second pass leaves each mean with the error of its own rounding alone.
    offsets = values - centres[labels]
    corrections = members @ offsets
    variances = members @ np.vecdot(offsets, offsets) - np.vecdot(corrections, corrections)
    centres += corrections

    own, nearest = np.empty(count), np.empty(count)
    for part in spans(count, max(256, _DISTANCES // len(sizes))):
        means = distance_matrix(CPU, Metric(squared=True), values[part], centres, np.float64)
        means += np.maximum(variances, 0)
        places = np.arange(len(means)), labels[part]
        own[part], means[places] = means[places], np.inf
        nearest[part] = means.min(axis=1)
    within = clusters.mean_within(own * sizes[labels])

    errors = 2.0**-51 * np.sqrt(np.vecdot(values, values))
    is_doubtful = _TOLERANCE * np.sqrt(np.maximum(within, nearest)) < errors
    doubtful = np.flatnonzero(is_doubtful & ~clusters.scores_zero)
    if 2 * len(doubtful) > count:
        return means_on_host(clusters)
    if len(doubtful):
        within[doubtful], nearest[doubtful] = means_on_host(clusters, doubtful)
    return within, nearest
