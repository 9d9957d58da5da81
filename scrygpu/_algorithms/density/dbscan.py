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
_COPIES_WORTH_AN_INDEX = 0.2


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
    if device.is_gpu:
        return label_by_density(index.within(device, X, eps, distances=False), cores)
    groups, distinct, merged = _merge_copies(np.asarray(X), cores, _COPIES_WORTH_AN_INDEX)
    if merged is not cores:
        index = Index(distinct, metric)
    if table := index.table_for(distinct, eps, distances=False):
        found = label_blocks(blocks_of_table(table, distinct, eps), merged)
    else:
        found = label_by_density(index.within(device, distinct, eps, distances=False), merged)
    return _spread(groups, *found)


def _merge_copies(X: HostArray, cores: Cores, share: float) -> tuple[HostArray, HostArray, Cores]:
    """Return each row's group, and the groups' rows and cores, if over ``share`` are copies.

    Copies of a row count as one, with all their weight, if no rounding can tell the difference.
    """
    numbers = np.arange(len(X))
    if not cores.adds_exactly:
        return numbers, X, cores
    # Rows that are not their own neighbours are not their copies' either.
    originals = np.where(cores.unpaired, numbers, originals_of(X))
    firsts = np.flatnonzero(originals == numbers)
    if len(firsts) >= (1 - share) * len(X):
        return numbers, X, cores
    groups = np.searchsorted(firsts, originals)
    weights = np.bincount(groups, cores.weights).astype(np.float64)
    return groups, X[firsts], Cores(weights, cores.min_samples, cores.unpaired[firsts])


def _spread(groups: HostArray, labels: HostArray, cores: HostArray) -> tuple[HostArray, HostArray]:
    """Return the rows' labels and the numbers of the cores, given those of their groups."""
    return labels[groups], np.flatnonzero(np.isin(groups, cores, kind="table"))


def _by_tree(
    tree: TreeSearch, index: Index, eps: float, cores: Cores
) -> tuple[HostArray, HostArray]:
    X, metric = index.rows, index.metric

    def listed(rows: HostArray) -> Iterator[HostArray]:
        for part in spans(len(rows), _LISTED_AT_ONCE):
            yield from tree.within(X[rows[part]], eps, sort=False)[1]

    if not (error := tree_error(X, metric, eps)) < 0.1:
        return label_by_density(_pairs_from_tree(tree, X, eps), cores)
    groups, distinct, merged = _merge_copies(X, cores, 0)
    if (pairs := close_pairs(distinct, metric, eps, error, _TREE_PAIRS_AT_ONCE)) is not None:
        return _spread(groups, *label_pairs(pairs, merged, listed))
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
