"""DBSCAN's labels from one pass over the neighbour pairs, which are never all in memory."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scrygpu._distances.index import Pairs
from scrygpu._runtime.program import HostArray

_LINKS_AT_ONCE = 2**18


def label_by_density(
    found: Iterable[Pairs], count: int, weights: HostArray | None, min_samples: int
) -> tuple[HostArray, HostArray]:
    """Return the labels, and which rows are cores. ``found`` pairs every row with its neighbours.

    The numbering is scikit-learn's: clusters go in the order of their first core, and a border row
    joins the first cluster that reaches it.
    """
    is_core, groups = np.zeros(count, bool), _Groups(count)
    fringe_rows, fringe_neighbours = [], []
    for pairs in found:
        part, i, j = pairs.queries, pairs.i, pairs.j
        size, rows = part.stop - part.start, i + part.start
        mass = np.bincount(i, None if weights is None else weights[j], size)
        # A row counts for itself, even as a zero vector under the cosine.
        lacks_itself = np.bincount(i[rows == j], minlength=size) == 0
        mass = mass + lacks_itself * (1 if weights is None else weights[part])
        is_core[part] = mass >= min_samples

        # Each link comes up twice, and by the second time both of its ends have been judged.
        from_core = is_core[rows]
        linked = from_core & is_core[j] & (j < rows)
        groups.join(rows[linked], j[linked])
        fringe_rows.append(rows[~from_core])
        fringe_neighbours.append(j[~from_core])

    labels = np.full(count, count, np.intp)
    _, first_cores, numbers = np.unique(groups.finish()[is_core], True, True)
    labels[is_core] = np.argsort(np.argsort(first_cores))[numbers]
    for rows, neighbours in zip(fringe_rows, fringe_neighbours, strict=True):
        reached = is_core[neighbours]
        np.minimum.at(labels, rows[reached], labels[neighbours[reached]])
    labels[labels == count] = -1
    return labels, is_core


class _Groups:
    """Connected components, merged a batch of links at a time."""

    def __init__(self, count: int) -> None:
        self._group_of = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
        self._links: list[tuple[HostArray, HostArray]] = []
        self._waiting = 0

    def join(self, left: HostArray, right: HostArray) -> None:
        left, right = self._group_of[left], self._group_of[right]
        news = left != right
        self._links.append((left[news], right[news]))
        self._waiting += int(np.count_nonzero(news))
        # A merge visits every row, so wait until the links outweigh that.
        if self._waiting > max(_LINKS_AT_ONCE, len(self._group_of)):
            self.finish()

    def finish(self) -> HostArray:
        if self._waiting:
            left, right = (np.concatenate(side) for side in zip(*self._links, strict=True))
            shape = (len(self._group_of),) * 2
            graph = coo_array((np.ones(len(left)), (left, right)), shape)
            self._group_of = connected_components(graph, directed=False)[1][self._group_of]
        self._links, self._waiting = [], 0
        return self._group_of
