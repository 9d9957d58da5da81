"""Compiled: builds a k-d tree, and searches it for a row's lightest edges.

The tree is complete: node i has the children 2i + 1 and 2i + 2, and the later half are leaves.
"""

import math

import numpy as np

from scrygpu._runtime.intrinsics import subroutine
from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray

_DEEPEST = 64


@subroutine()
def _select(keys: HostArray, order: HostArray, low: int, high: int, rank: int) -> None:
    """Reorder both arrays, from ``low`` to ``high`` inclusive, about the key of this rank."""
    state = rank
    while low < high:
        # A scattered pivot, since sorted and periodic columns are common.
        state = (state * 48271 + 11) % 2147483647
        pivot, i, j = keys[low + state % (high - low + 1)], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j


@compiled("void(f8[:, ::1], intp[::1], intp[:, ::1], f8[:, :, ::1], f8[::1])")
def build_tree(
    X: HostArray, order: HostArray, ranges: HostArray, boxes: HostArray, keys: HostArray
) -> None:
    """Halve each node along its widest side. ``ranges`` gets its stretch of ``order``."""
    ranges[0, 0], ranges[0, 1] = 0, len(X)
    for node in range(len(ranges)):
        start, stop, widest, axis = ranges[node, 0], ranges[node, 1], -1.0, 0
        for col in range(X.shape[1]):
            low, high = np.inf, -np.inf
            for place in range(start, stop):
                low, high = min(low, X[order[place], col]), max(high, X[order[place], col])
            boxes[node, col, 0], boxes[node, col, 1] = low, high
            if high - low > widest:
                widest, axis = high - low, col
        if 2 * node + 1 < len(ranges):
            for place in range(start, stop):
                keys[place] = X[order[place], axis]
            middle = (start + stop) // 2
            _select(keys, order, start, stop - 1, middle)
            ranges[2 * node + 1, 0], ranges[2 * node + 1, 1] = start, middle
            ranges[2 * node + 2, 0], ranges[2 * node + 2, 1] = middle, stop


@subroutine()
def _added(total: float, gap: float, p: float) -> float:
    if p == 2:
        return total + gap * gap
    if p == 1:
        return total + abs(gap)
    return max(total, abs(gap)) if p == np.inf else total + math.pow(abs(gap), p)


@subroutine()
def _root(total: float, p: float) -> float:
    if p == 2:
        return math.sqrt(total)
    return math.pow(total, 1 / p) if 1 < p < np.inf else total


@subroutine()
def _just_above(distance: float, p: float) -> float:
    """Return a sum of powers that no pair within this distance passes."""
    return _added(0.0, distance * (1 + 1e-12), p)


@compiled(
    "void(f8[:, ::1], intp[:, ::1], f8[:, :, ::1], f8, f8, f8[::1], f8[::1], intp[::1], intp[::1],"
    " intp[::1], f8[:, ::1], intp[:, ::1])"
)
def search_tree(
    points: HostArray,
    ranges: HostArray,
    boxes: HostArray,
    p: float,
    alpha: float,
    cores: HostArray,
    node_cores: HostArray,
    components: HostArray,
    node_components: HostArray,
    queries: HostArray,
    weights: HostArray,
    ends: HostArray,
) -> None:
    """Put each query's lightest edges to other components in its row of ``weights`` and ``ends``.

    Those are heaps, heaviest first, and ``weights`` comes filled with the limit to beat. A query
    need only beat what the query before it found, if they share a component. A node has its least
    core distance, and the component of all its points or -1.
    """
    (count, k), width = weights.shape, points.shape[1]
    nodes, bounds = np.empty(_DEEPEST, np.intp), np.empty(_DEEPEST)
    for q in range(count):
        query = queries[q]
        own, core = components[query], cores[query]
        if q and components[queries[q - 1]] == own:
            weights[q, 0] = weights[q - 1, 0]
        limit, depth = weights[q, 0], 1
        cut = _just_above(limit * alpha, p)
        nodes[0], bounds[0] = 0, core
        while depth:
            depth -= 1
            node = nodes[depth]
            if bounds[depth] >= limit:
                continue
            if 2 * node + 1 < len(ranges):
                first = depth
                for child in range(2 * node + 1, 2 * node + 3):
                    if node_components[child] == own or node_cores[child] >= limit:
                        continue
                    total = 0.0
                    for col in range(width):
                        x = points[query, col]
                        gap = max(boxes[child, col, 0] - x, x - boxes[child, col, 1], 0.0)
                        total = _added(total, gap, p)
                    if total <= cut:
                        nodes[depth] = child
                        bounds[depth] = max(_root(total, p) / alpha, node_cores[child], core)
                        depth += 1
                if depth == first + 2 and bounds[first] < bounds[first + 1]:
                    nodes[first], nodes[first + 1] = nodes[first + 1], nodes[first]
                    bounds[first], bounds[first + 1] = bounds[first + 1], bounds[first]
                continue
            for other in range(ranges[node, 0], ranges[node, 1]):
                total = 0.0
                for col in range(width):
                    total = _added(total, points[query, col] - points[other, col], p)
                if total > cut or components[other] == own:
                    continue
                weight = max(_root(total, p) / alpha, cores[other], core)
                if weight < limit:
                    place = 0
                    while 2 * place + 1 < k:
                        child = 2 * place + 1
                        if child + 1 < k and weights[q, child + 1] > weights[q, child]:
                            child += 1
                        if weights[q, child] <= weight:
                            break
                        weights[q, place], ends[q, place] = weights[q, child], ends[q, child]
                        place = child
                    weights[q, place], ends[q, place] = weight, other
                    limit = weights[q, 0]
                    cut = _just_above(limit * alpha, p)
