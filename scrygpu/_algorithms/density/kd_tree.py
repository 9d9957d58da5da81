"""A k-d tree that finds HDBSCAN's neighbours and lightest edges in few dimensions."""

import numpy as np

from scrygpu._algorithms.density import tree_loops
from scrygpu._algorithms.density.edges import Edges, Found, Reachability
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_LEAF = 24
# Fixed, because a task's queries share their limits, and no result may depend on the threads.
_TASK = 2048


class KdTree:
    """Searches ``X`` under the Minkowski distance, whose powers must stay in float64's range."""

    def __init__(self, X: HostArray, p: float) -> None:
        X, self._p = np.require(X, np.float64, ["C", "W", "A"]), p
        self._leaves = 1 << ((len(X) - 1) // _LEAF).bit_length()
        self._ranges = np.empty((2 * self._leaves - 1, 2), np.intp)
        self._boxes = np.empty((len(self._ranges), X.shape[1], 2))
        self._order, self._places = np.arange(len(X)), np.empty(len(X), np.intp)
        tree_loops.build_tree(X, self._order, self._ranges, self._boxes, np.empty(len(X)))
        self._points, self._places[self._order] = X[self._order], np.arange(len(X))

    def nearest(self, k: int) -> Neighbours:
        """Return each row's k nearest rows, of which it is the first."""
        count = len(self._order)
        found = Neighbours(np.zeros((count, k)), np.arange(count).repeat(k).reshape(count, k))
        if k > 1:
            # These are its lightest edges where each row is a component, and no row has a core.
            each, plain = np.arange(count), Reachability(np.zeros(count), 1.0)
            distances, ends = self._search(plain, each, each, np.full((count, k - 1), np.inf))
            ranks = np.argsort(distances, axis=1)
            found.distances[self._order, 1:] = np.take_along_axis(distances, ranks, 1)
            found.rows[self._order, 1:] = self._order[np.take_along_axis(ends, ranks, 1)]
        return found

    def lightest(
        self, graph: Reachability, queries: HostArray, components: HostArray, limits: HostArray
    ) -> Found:
        """Find the lightest edge out of each query's component, if that is below its limit."""
        turns = np.lexsort((self._places[queries], components[queries]))
        own, floors = queries[turns], np.empty(len(queries))
        weights, ends = self._search(graph, components, self._places[own], limits[turns, None])
        floors[turns] = weights[:, 0]
        return Found(Edges(own, self._order[ends[:, 0]], weights[:, 0])[ends[:, 0] >= 0], floors)

    def _search(
        self, graph: Reachability, components: HostArray, places: HostArray, weights: HostArray
    ) -> tuple[HostArray, HostArray]:
        cores, components = graph.cores[self._order], components[self._order]
        lowest, highest = (self._by_node(each, components) for each in (np.minimum, np.maximum))
        tree = self._points, self._ranges, self._boxes, self._p, graph.alpha
        marks = cores, self._by_node(np.minimum, cores), components
        shared, ends = np.where(lowest == highest, lowest, -1), np.full(weights.shape, -1)

        def search(part: slice) -> None:
            tree_loops.search_tree(*tree, *marks, shared, places[part], weights[part], ends[part])

        parallel_map(search, spans(len(places), _TASK))
        return weights, ends

    def _by_node(self, reduction: np.ufunc, values: HostArray) -> HostArray:
        levels = [reduction.reduceat(values, self._ranges[-self._leaves :, 0])]
        while len(levels[-1]) > 1:
            levels.append(reduction(levels[-1][::2], levels[-1][1::2]))
        return np.concatenate(levels[::-1])
