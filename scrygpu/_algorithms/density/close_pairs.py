"""DBSCAN in few dimensions, from a list of all the close pairs, when that list is short."""

import math

import numpy as np
from scipy.spatial import cKDTree

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.program import HostArray

_STRATUM = 32
# The tree updates its bounds by differences, so they are off by this share of the data's extent.
_DRIFT = 1e-13


def stratified_sample(X: HostArray) -> tuple[HostArray, HostArray]:
    """Return a row at random from each short run of rows, and the runs' lengths.

    Sorted rows can turn from sparse to dense anywhere, so no even sample would do.
    """
    firsts = np.arange(0, len(X), _STRATUM)
    lengths = np.diff(firsts, append=len(X))
    return X[firsts + np.random.default_rng(0).integers(lengths)], lengths


def close_pairs(X: HostArray, metric: Metric, radius: float, most: int) -> HostArray | None:
    """Return (2, pairs), each pair once, or None if there are too many or the tree is too rough."""
    X, power = np.asarray(X, np.float64), 1 if metric.p == math.inf else metric.p
    with np.errstate(over="ignore"):
        extent = np.ptp(X, axis=0)
        doubt = _DRIFT * (1 + ((extent / radius) ** power).sum())
        if not (doubt < 0.1 and np.isfinite((extent**power).sum())):
            return None
    tree, reach, (sample, lengths) = cKDTree(X), radius * (1 + doubt), stratified_sample(X)
    counts = tree.query_ball_point(sample, reach, metric.p, return_length=True)
    if (counts - 1) @ lengths > 2 * max(most, 8 * len(X)):
        return None
    pairs: HostArray = tree.query_pairs(reach, metric.p, output_type="ndarray").T
    inside = metric.between_pairs(X, pairs[0], X, pairs[1]) <= radius
    return pairs if inside.all() else pairs[:, inside]


def label_pairs(pairs: HostArray, count: int, min_samples: int) -> tuple[HostArray, HostArray]:
    """Return the labels and the cores' numbers, as :func:`label_by_density` does."""
    i, j = np.ascontiguousarray(pairs)
    is_core = np.bincount(i, minlength=count) + np.bincount(j, minlength=count) + 1 >= min_samples
    i_is_core, j_is_core = is_core.take(i), is_core.take(j)
    links = i_is_core & j_is_core
    firsts = _first_of_component(i[links], j[links], count)
    numbers = np.cumsum(is_core & (firsts == np.arange(count))) - 1
    labels = np.where(is_core, numbers[firsts], count)
    for row, core, reaches in ((i, j, j_is_core & ~links), (j, i, i_is_core & ~links)):
        np.minimum.at(labels, row[reaches], labels[core[reaches]])
    labels[labels == count] = -1
    return labels, np.flatnonzero(is_core)


def _first_of_component(i: HostArray, j: HostArray, count: int) -> HostArray:
    """Return each row's lowest connected row, by hooking roots under their lowest neighbours."""
    firsts = np.arange(count)
    while len(i):
        np.minimum.at(firsts, np.maximum(i, j), np.minimum(i, j))
        while not np.array_equal(further := firsts[firsts], firsts):
            firsts = further
        i, j = firsts.take(i), firsts.take(j)
        i, j = i[apart := i != j], j[apart]
    return firsts
