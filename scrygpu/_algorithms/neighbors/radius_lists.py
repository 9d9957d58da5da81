"""Lists each query's neighbours within a radius, unless the lists would not fit in memory."""

import numpy as np

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.matrix import Matrix
from scrygpu._algorithms.neighbors.table_search import blocks_of, lists_within
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._runtime.host import check_result_fits, parallel_map, result_fits, thread_count
from scrygpu._runtime.memory import spans
from scrygpu._runtime.profile import running_op
from scrygpu._runtime.program import Device, HostArray

_SAMPLED_QUERIES, _SAMPLED_ROWS = 128, 1024


def radius_lists(
    device: Device,
    index: Index,
    tree: TreeSearch | None,
    X: Matrix,
    radius: float,
    *,
    distances: bool,
    sort: bool,
) -> tuple[HostArray, HostArray]:
    """Return two arrays that hold, for each query, an array of distances and one of rows."""
    each, op = 16 if distances else 8, running_op.get()
    if not result_fits(each * len(X) * index.shape[0]):
        expected = _share_within(index, X, radius) * len(X) * index.shape[0]
        check_result_fits(op, f"about {expected:.2g} neighbours", each * expected)
    if tree and tree.serves(radius):
        if distances:
            return tree.within(np.asarray(X), radius, sort=sort)
        return np.empty(len(X), object), tree.rows_within(np.asarray(X), radius)
    lists, nbytes = (np.empty(len(X), object), np.empty(len(X), object)), 0
    table = None if device.is_gpu else index.table_for(X, radius, distances=distances)
    if table:

        def fill(part: slice) -> int:
            queries = index.metric.embed(X[part], as_queries=True)
            found = lists_within(table, queries, radius, distances=distances, sort=sort)
            for target, column, dtype in zip(
                lists[::-1], found, (np.intp, index.dtype(X)), strict=False
            ):
                for query, own in enumerate(column, part.start):
                    target[query] = own.astype(dtype, copy=False)
            return sum(map(len, found[0]))

        blocks = blocks_of(table, len(X))
        for batch in spans(len(blocks), 4 * thread_count()):
            nbytes += each * sum(parallel_map(fill, blocks[batch]))
            check_result_fits(op, f"the neighbours of {blocks[batch][-1].stop:,} queries", nbytes)
        return lists
    for pairs in index.within(device, X, radius, distances=distances):
        nbytes += each * len(pairs.j)
        check_result_fits(op, f"the neighbours of {pairs.queries.stop:,} queries", nbytes)
        columns = [pairs.j]
        if pairs.distances is not None:
            order = np.lexsort((pairs.distances, pairs.i)) if sort else slice(None)
            columns = [pairs.j[order], pairs.distances[order].astype(index.dtype(X), copy=False)]
        first, count = pairs.queries.start, pairs.queries.stop - pairs.queries.start
        ends = np.searchsorted(pairs.i, np.arange(count + 1)).tolist()
        for target, column in zip(lists[::-1], columns, strict=False):
            for i in range(count):
                target[first + i] = column[ends[i] : ends[i + 1]]
    return lists


def _share_within(index: Index, X: Matrix, radius: float) -> float:
    """Estimate the share of pairs within the radius, so that a hopeless call fails at once."""
    rng = np.random.default_rng(0)
    queries = X[rng.integers(len(X), size=_SAMPLED_QUERIES)]
    inside = index.distances(queries, rng.integers(index.shape[0], size=_SAMPLED_ROWS)) <= radius
    # A handful of hits says little, and the search itself keeps count as well.
    return float(inside.mean()) if inside.sum() > _SAMPLED_QUERIES else 0.0
