"""DBSCAN, from whichever search suits the device and the number of pairs."""

from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.density.close_pairs import (
    close_pairs,
    label_pairs,
    stratified_sample,
    tree_error,
)
from scrygpu._algorithms.density.cores import Cores
from scrygpu._algorithms.density.labelling import label_by_density
from scrygpu._algorithms.density.masks import blocks_of_table, blocks_of_tree, label_blocks
from scrygpu._algorithms.neighbors.copies import originals_of
from scrygpu._algorithms.neighbors.index import Index, Pairs
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, HostArray

_TREE_PAIRS_AT_ONCE = 2**19
_MOST_TREE_QUERIES = 2**13
_LISTED_AT_ONCE = 2**10


def dbscan(
    device: Device,
    index: Index,
    tree: TreeSearch | None,
    eps: float,
    min_samples: int,
    weights: HostArray | None,
) -> tuple[HostArray, HostArray]:
    """Return the labels of the index's rows, and the numbers of the cores."""
    X, metric = index.rows, index.metric
    # Under the cosine, a zero vector is at distance 1 even from itself.
    unpaired = np.zeros(len(X), bool)
    if metric.cosine and eps < 1:
        unpaired[:] = ~np.asarray(X).any(axis=1)
    cores = Cores(weights, min_samples, unpaired)
    if tree and tree.serves(eps):
        return _by_tree(tree, index, eps, cores)
    if table := None if device.is_gpu else index.table_for(X, eps, distances=False):
        return label_blocks(blocks_of_table(table, X, eps), cores)
    return label_by_density(index.within(device, X, eps, distances=False), cores)


def _by_tree(
    tree: TreeSearch, index: Index, eps: float, cores: Cores
) -> tuple[HostArray, HostArray]:
    X, metric = index.rows, index.metric

    def listed(rows: HostArray) -> Iterator[HostArray]:
        for part in spans(len(rows), _LISTED_AT_ONCE):
            yield from tree.within(X[rows[part]], eps, sort=False)[1]

    if not (error := tree_error(X, metric, eps)) < 0.1:
        return label_by_density(_pairs_from_tree(tree, X, eps), cores)
    # Copies of a row count as one, with all their weight, if no rounding can tell the difference.
    groups, distinct, merged = np.arange(len(X)), X, cores
    if cores.adds_exactly:
        originals = originals_of(X)
        if len(firsts := np.flatnonzero(originals == groups)) < len(X):
            groups, distinct = np.searchsorted(firsts, originals), X[firsts]
            weights = np.bincount(groups, cores.weights).astype(np.float64)
            merged = Cores(weights, cores.min_samples, cores.unpaired[firsts])
    if (pairs := close_pairs(distinct, metric, eps, error, _TREE_PAIRS_AT_ONCE)) is not None:
        labels, numbers = label_pairs(pairs, merged, listed)
        return labels[groups], np.flatnonzero(np.isin(groups, numbers, kind="table"))
    return label_blocks(blocks_of_tree(tree, metric, X, eps), cores, listed)


def _pairs_from_tree(search: TreeSearch, X: HostArray, radius: float) -> Iterator[Pairs]:
    """Query a few rows at a time, so that a large radius cannot fill the memory."""
    sample, lengths = stratified_sample(X)
    counts = search.tree.query_radius(sample, radius, count_only=True)
    expected, start = np.cumsum(np.r_[0, np.repeat(counts, lengths)]), 0
    while start < len(X):
        stop = int(np.searchsorted(expected, expected[start] + _TREE_PAIRS_AT_ONCE, "right")) - 1
        part = slice(start, min(max(stop, start + 1), start + _MOST_TREE_QUERIES))
        rows = search.within(X[part], radius, sort=False)[1]
        i = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), np.intp, len(rows)))
        yield Pairs(part, i, np.concatenate(rows), None)
        start = part.stop
