"""DBSCAN's labels from one pass over the neighbour pairs, which are never all in memory."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scrygpu._algorithms.density.cores import Cores
from scrygpu._algorithms.neighbors.index import Pairs
from scrygpu._runtime.program import HostArray

_LINKS_AT_ONCE = 2**15
_UNJUDGED, _NOT_CORE = -1, -2


def label_by_density(found: Iterable[Pairs], cores: Cores) -> tuple[HostArray, HostArray]:
    """Return what :meth:`Forest.labels` does. ``found`` pairs every row with its neighbours."""
    graph = _CoreGraph(len(cores.unpaired))
    for pairs in found:
        graph.add(pairs, _judge(pairs, cores))
    return graph.labels(), np.flatnonzero(graph.groups >= 0)


def _judge(pairs: Pairs, cores: Cores) -> HostArray:
    size = pairs.queries.stop - pairs.queries.start
    starts = np.searchsorted(pairs.i, np.arange(size + 1))
    return cores.among(
        pairs.queries,
        np.diff(starts),
        lambda weights: np.bincount(pairs.i, weights[pairs.j], size),
        lambda own: (pairs.j[starts[row] : starts[row + 1]] for row in own),
    )


class _CoreGraph:
    """The cores' connected components, and the rows on their borders.

    Each pair comes up twice, and by the second time both of its rows have been judged.
    """

    def __init__(self, count: int) -> None:
        self.groups: HostArray = np.full(count, _UNJUDGED, np.int32 if count < 2**31 else np.int64)
        """For each core, some row number that all its component shares as of the last merge."""
        self._links: list[HostArray] = []
        self._borders = [np.empty((2, 0), np.intp)]
        """Rows that are not cores, above cores that reach them."""
        self._waiting = 0

    def add(self, pairs: Pairs, is_core: HostArray) -> None:
        first, i, j = pairs.queries.start, pairs.i, pairs.j
        self.groups[pairs.queries] = np.where(is_core, first + np.arange(len(is_core)), _NOT_CORE)
        groups = self.groups.take(j)

        # A row's neighbours are mostly of one component, and one link to it is enough.
        places = np.flatnonzero(groups >= 0)
        rows, reached = i.take(places), groups.take(places)
        news = np.ones(len(places), bool)
        news[1:] = (reached[1:] != reached[:-1]) | (rows[1:] != rows[:-1])
        rows, cores = rows[news], j[places[news]]
        to_cores = np.stack([rows + first, cores])
        self._links.append(to_cores[:, is_core[rows] & (cores < to_cores[0])])
        places = np.flatnonzero(groups == _NOT_CORE)
        places = places[is_core[i[places]]]
        self._borders += [to_cores[:, ~is_core[rows]], np.stack([j[places], i[places] + first])]

        self._waiting += len(rows) + len(places)
        # A merge visits every row, so wait until the links outweigh that.
        if self._waiting > max(_LINKS_AT_ONCE, len(self.groups)):
            self._merge()

    def labels(self) -> HostArray:
        self._merge()
        count, is_core = len(self.groups), self.groups >= 0
        labels = np.full(count, count, np.intp)
        _, first_cores, numbers = np.unique(self.groups[is_core], True, True)
        labels[is_core] = np.argsort(np.argsort(first_cores))[numbers]
        rows, cores = self._borders[0]
        np.minimum.at(labels, rows, labels[cores])
        labels[labels == count] = -1
        return labels

    def _merge(self) -> None:
        count, cores = len(self.groups), np.flatnonzero(self.groups >= 0)
        if self._links:
            ends = self.groups[np.concatenate(self._links, axis=1)]
            links = coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
            components = connected_components(links, directed=False)[1][self.groups[cores]]
            # Named after one of their own cores, so that a later core's number cannot collide.
            names = np.empty(count, self.groups.dtype)
            names[components] = cores
            self.groups[cores] = names[components]
        rows, reaching = np.concatenate(self._borders, axis=1)
        distinct = np.unique(rows * count + self.groups[reaching])
        self._links, self._borders, self._waiting = [], [np.stack(np.divmod(distinct, count))], 0
