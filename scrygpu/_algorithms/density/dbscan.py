"""DBSCAN, from whichever search suits the device and the number of pairs."""

from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.density.close_pairs import close_pairs, label_pairs, stratified_sample
from scrygpu._algorithms.density.labelling import label_by_density
from scrygpu._algorithms.neighbors.index import Index, Pairs
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._runtime.program import Device, HostArray

_TREE_PAIRS_AT_ONCE = 2**20
_MOST_TREE_QUERIES = 2**13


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
    if tree and tree.serves(eps):
        pairs = close_pairs(X, metric, eps, _TREE_PAIRS_AT_ONCE) if weights is None else None
        if pairs is not None:
            return label_pairs(pairs, len(X), min_samples)
        found = _pairs_from_tree(tree, X, eps)
    else:
        found = index.within(device, X, eps, distances=False)
    # Under the cosine, a zero vector is at distance 1 even from itself.
    unpaired = np.zeros(len(X), bool)
    if metric.cosine and eps < 1:
        unpaired[:] = ~np.asarray(X).any(axis=1)
    return label_by_density(found, weights, min_samples, unpaired)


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
