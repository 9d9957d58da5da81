"""DBSCAN in few dimensions, from a list of all the close pairs, when that list is short."""

import math

import numpy as np
from scipy.spatial import cKDTree

from scrygpu._algorithms.density.cores import Cores, Forest, Listing
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.program import HostArray

_STRATUM = 32
# The tree updates its bounds by differences, so they are off by this share of the data's extent.
_DRIFT = 1e-13
# With more neighbours for each row than this, masks are quicker than a list.
_MOST_NEIGHBOURS = 80


def stratified_sample(X: HostArray) -> tuple[HostArray, HostArray]:
    """Return a row at random from each short run of rows, and the runs' lengths.

    Sorted rows can turn from sparse to dense anywhere, so no even sample would do.
    """
    firsts = np.arange(0, len(X), _STRATUM)
    lengths = np.diff(firsts, append=len(X))
    return X[firsts + np.random.default_rng(0).integers(lengths)], lengths


def tree_error(X: HostArray, metric: Metric, radius: float) -> float:
    """Return the share of the radius by which a tree's bounds may be off, or infinity."""
    power = 1 if metric.p == math.inf else metric.p
    with np.errstate(over="ignore"):
        extent = np.ptp(np.asarray(X, np.float64), axis=0)
        error = _DRIFT * (1 + ((extent / radius) ** power).sum())
        return float(error) if np.isfinite((extent**power).sum()) else math.inf


def close_pairs(
    X: HostArray, metric: Metric, radius: float, error: float, most: int
) -> HostArray | None:
    """Return (2, pairs), each pair once, or None if there are too many."""
    X = np.asarray(X, np.float64)
    tree = cKDTree(X)
    reach, (sample, lengths) = radius * (1 + error), stratified_sample(X)
    counts = tree.query_ball_point(sample, reach, metric.p, return_length=True)
    if (counts - 1) @ lengths > min(_MOST_NEIGHBOURS * len(X), 2 * max(most, 4 * len(X))):
        return None
    pairs: HostArray = tree.query_pairs(reach, metric.p, output_type="ndarray").T
    inside = metric.between_pairs(X, pairs[0], X, pairs[1]) <= radius
    return pairs if inside.all() else pairs[:, inside]


def label_pairs(pairs: HostArray, cores: Cores, listed: Listing) -> tuple[HostArray, HostArray]:
    """Return what :meth:`Forest.labels` does."""
    (i, j), count = pairs.astype(np.intp, order="C"), len(cores.unpaired)

    def total(weights: HostArray) -> HostArray:
        others = np.bincount(i, weights[j], count) + np.bincount(j, weights[i], count)
        return np.asarray(others + weights)

    counts = np.bincount(i, minlength=count) + np.bincount(j, minlength=count) + 1
    is_core = cores.among(slice(None), counts, total, listed)
    i_is_core, j_is_core = is_core.take(i), is_core.take(j)
    forest, links = Forest(count), i_is_core & j_is_core
    forest.join(i[links], j[links])
    up, down = j_is_core & ~links, i_is_core & ~links
    return forest.labels(is_core, np.r_[i[up], j[down]], np.r_[j[up], i[down]])
