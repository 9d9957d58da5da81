"""HDBSCAN's minimum spanning tree, by Borůvka's rounds over lists of neighbours.

Each row has a *floor*: none of its edges to other components is lighter, but for those on the
list of known edges. Only a row whose floor is below its component's lightest known edge is
searched. docs/internals/hdbscan.md has the argument.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scrygpu._algorithms.density import loops
from scrygpu._algorithms.density.edge_scans import Scans
from scrygpu._algorithms.density.edges import HEAVIEST, Edges, Found, Reachability
from scrygpu._algorithms.density.hdbscan_costs import list_length
from scrygpu._algorithms.neighbors.copies import originals_of
from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._runtime.program import Device, HostArray

Search = Callable[[HostArray, HostArray, HostArray], Found]
"""Takes the queries, every row's component, and for each query the weight to beat."""

# Sorting longer lists costs more than the searches that they save.
_MOST_LISTED = 48


def spanning_tree(
    device: Device, X: HostArray, metric: Metric, min_samples: int, alpha: float, *, by_tree: bool
) -> Edges:
    """Return the edges in the order and the direction in which Prim's method takes them.

    ``by_tree`` searches a k-d tree on the CPU, where otherwise ``device`` scans the rows.
    """
    index, length = Index(X, metric), list_length(len(X), min_samples, by_tree=by_tree)
    tree = None
    if by_tree:
        from scrygpu._algorithms.density.kd_tree import KdTree  # which compiles loops of its own

        tree = KdTree(X, metric.p)
    lists = tree.nearest(length) if tree else index.nearest(device, X, length)
    graph = Reachability(np.minimum(lists.distances[:, min_samples - 1], HEAVIEST), alpha)
    known, floors = _listed_edges(X, graph, lists[:, :_MOST_LISTED])  # type: ignore[index]
    tied = _tied_edges(graph, lists)
    del lists

    searches: list[Search]
    if tree:
        searches = [partial(tree.lightest, graph)]
    else:
        scans = Scans(metric, X, graph, floors)
        if device.is_gpu:
            searches = [partial(scans.on_gpu, index.upload(device)), scans.after_gpu]
        else:
            searches = [partial(scans.on_cpu, dtype) for dtype in (np.float32, np.float64)]
        searches.append(scans.exactly)
    return _in_prims_order(len(X), Edges.joined(_boruvka(known, floors, searches), tied))


def _listed_edges(X: HostArray, graph: Reachability, lists: Neighbours) -> tuple[Edges, HostArray]:
    """Return the edges that the lists hold, and each row's floor."""
    (count, length), reach = lists.rows.shape, lists.distances[:, -1]
    # A pair that is surely on both its lists is needed once.
    is_needed = (lists.rows > np.arange(count)[:, None]) | (lists.distances >= reach[lists.rows])
    known = graph.edges(np.nonzero(is_needed)[0], lists.rows[is_needed], lists.distances[is_needed])
    floors = np.maximum(graph.cores, graph.scaled(reach))
    if length == count:
        floors[:] = np.inf
    if len(close := np.flatnonzero(lists.distances[:, 1] == 0)):
        # A copy of a row needs only the edge to that row, which has all its other edges too.
        originals = close[originals_of(X[close])]
        copies, originals = close[originals != close], originals[originals != close]
        known = Edges.joined(known, graph.edges(copies, originals, np.zeros(len(copies))))
        floors[copies] = np.inf
    return known, floors


def _tied_edges(graph: Reachability, lists: Neighbours) -> Edges:
    """Return the listed edges that weigh just their own row's core distance.

    Each is in some minimum spanning tree, and a row usually has several.
    """
    cores = graph.cores[:, None]
    is_tied = (graph.scaled(lists.distances) <= cores) & (graph.cores[lists.rows] <= cores)
    own = np.nonzero(is_tied)[0]
    return Edges(own, lists.rows[is_tied], graph.cores[own])


def _boruvka(known: Edges, floors: HostArray, searches: Sequence[Search]) -> Edges:
    """Return a minimum spanning tree. The last search must leave no query in doubt."""
    count, floors, tree = len(floors), floors.copy(), []
    components = np.arange(count)
    while True:
        known, least = known[np.argsort(known.weights)], np.full(count, np.inf)
        np.minimum.at(least, components, floors)
        taken = np.zeros(len(known), bool)
        loops.join_components(known.a, known.b, known.weights, components, least, taken)
        tree.append(known[taken])
        if not components.any():
            return Edges.joined(*tree)
        known = known[components[known.a] != components[known.b]]
        limits = np.full(count, np.inf)
        _lower(limits, components, known)
        queries = np.flatnonzero(floors < limits[components])
        # The others' edges are enough to halve the components, so the costliest one waits.
        queries = queries[components[queries] != np.bincount(components[queries]).argmax()]
        for search in searches:
            if len(queries):
                found = search(queries, components, limits[components[queries]])
                known = Edges.joined(known, found.edges)
                _lower(limits, components, found.edges)
                floors[queries] = np.maximum(floors[queries], found.floors)
                queries = queries[floors[queries] < limits[components[queries]]]


def _lower(limits: HostArray, components: HostArray, edges: Edges) -> None:
    for end in (edges.a, edges.b):
        np.minimum.at(limits, components[end], edges.weights)


def _in_prims_order(count: int, edges: Edges) -> Edges:
    """Span a graph that holds a minimum spanning tree, as Prim's method does.

    It takes only edges of such trees. So if the graph holds them all, it runs just as it would on
    every pair, and breaks each tie as scikit-learn does.
    """
    degrees = sum(np.bincount(end, minlength=count + 1) for end in (edges.a, edges.b))
    csr = np.cumsum(degrees), np.empty(2 * len(edges), np.intp), np.empty(2 * len(edges))
    loops.list_both_ways(edges.a, edges.b, edges.weights, *csr)
    order, sources, weights = np.empty(count, np.intp), np.empty(count, np.intp), np.zeros(count)
    loops.prim(*csr, order, sources, weights)
    weights[weights == HEAVIEST] = np.inf
    return Edges(sources[order[1:]], order[1:], weights[order[1:]])
