"""Compiled: the steps of HDBSCAN that visit edges or merges one after another."""

import numpy as np

from scrygpu._runtime.intrinsics import subroutine
from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray


def _keep_two_lowest(
    tile: HostArray,
    first: int,
    terms: HostArray,
    components: HostArray,
    own_lows: HostArray,
    own_components: HostArray,
    best: HostArray,
    second: HostArray,
    argmin: HostArray,
) -> None:
    """Update each query's two lowest bounds from a (rows, queries) tile that starts at ``first``.

    ``terms`` has each row's ``low`` and its core distance. A query's own component is left out.
    """
    for i in range(len(tile)):
        row = np.int32(first + i)
        low, core, component = terms[row, 0], terms[row, 1], components[row]
        for q in range(tile.shape[1]):
            bound, lowest, runner_up = max(tile[i, q] + low + own_lows[q], core), best[q], second[q]
            bound = runner_up if own_components[q] == component else bound
            second[q] = min(runner_up, max(lowest, bound))
            argmin[q] = row if bound < lowest else argmin[q]
            best[q] = min(lowest, bound)


_FOLD = "void(F[:, ::1], intp, F[:, ::1], i4[::1], F[::1], i4[::1], F[::1], F[::1], i4[::1])"
keep_two_lowest = {
    size: compiled(_FOLD.replace("F", f"f{size}"))(_keep_two_lowest) for size in (4, 8)
}
"""By the size of a float."""


@subroutine()
def _find(parents: HostArray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled("void(intp[::1], intp[::1], f8[::1], intp[::1], f8[::1], b1[::1])")
def join_components(
    a: HostArray,
    b: HostArray,
    weights: HostArray,
    components: HostArray,
    floors: HostArray,
    taken: HostArray,
) -> None:
    """Take each of these sorted edges that is surely the lightest out of one of its components.

    ``components`` has each row's root. No unlisted edge leaves a root's component below its floor.
    An edge that is passed over leaves both sides with lower floors, so neither takes a later one.
    """
    for edge in range(len(a)):
        left, right = _find(components, a[edge]), _find(components, b[edge])
        if left != right and max(floors[left], floors[right]) >= weights[edge]:
            root = min(left, right)
            components[max(left, right)], taken[edge] = root, True
            floors[root] = min(floors[left], floors[right])
    for row in range(len(components)):
        components[row] = components[components[row]]


@subroutine()
def _precedes(weights: HostArray, a: int, b: int) -> bool:
    return bool(weights[a] < weights[b] or (weights[a] == weights[b] and a < b))


@compiled("void(intp[::1], intp[::1], f8[::1], intp[::1], intp[::1], f8[::1])")
def prim(
    starts: HostArray,
    ends: HostArray,
    lengths: HostArray,
    order: HostArray,
    sources: HostArray,
    weights: HostArray,
) -> None:
    """Span a connected CSR graph from row 0. Ties go to the lowest row and the earliest source.

    ``order`` gets the rows as they join. ``sources`` and ``weights`` get each row's edge.
    """
    count, unseen, joined = len(order), -1, -2
    heap, places, size = np.empty(count, np.intp), np.empty(count, np.intp), 1
    for row in range(count):
        places[row] = unseen
    heap[0] = 0
    for step in range(count):
        row, size, place = heap[0], size - 1, 0
        last = heap[size]
        while 2 * place + 1 < size:
            child = 2 * place + 1
            if child + 1 < size and _precedes(weights, heap[child + 1], heap[child]):
                child += 1
            if _precedes(weights, last, heap[child]):
                break
            heap[place], places[heap[child]] = heap[child], place
            place = child
        heap[place], places[last] = last, place
        order[step], places[row] = row, joined
        for edge in range(starts[row], starts[row + 1]):
            other = ends[edge]
            place = places[other]
            if place == unseen:
                place, size = size, size + 1
            elif place == joined or lengths[edge] >= weights[other]:
                continue
            sources[other], weights[other] = row, lengths[edge]
            while place and _precedes(weights, other, heap[(place - 1) // 2]):
                above = heap[(place - 1) // 2]
                heap[place], places[above] = above, place
                place = (place - 1) // 2
            heap[place], places[other] = other, place


@compiled("void(intp[::1], intp[::1], f8[::1], intp[::1], intp[::1], f8[::1])")
def list_both_ways(
    a: HostArray,
    b: HostArray,
    weights: HostArray,
    stops: HostArray,
    ends: HostArray,
    lengths: HostArray,
) -> None:
    """Fill a CSR graph backward, which leaves each row's start in place of its stop."""
    for edge in range(len(a)):
        stops[a[edge]] -= 1
        ends[stops[a[edge]]], lengths[stops[a[edge]]] = b[edge], weights[edge]
        stops[b[edge]] -= 1
        ends[stops[b[edge]]], lengths[stops[b[edge]]] = a[edge], weights[edge]


@compiled("intp(intp[:, ::1], intp[::1], f8[::1], intp, intp[::1], f8[::1], intp[::1], f8[::1])")
def condense(
    children: HostArray,
    sizes: HostArray,
    densities: HostArray,
    least: int,
    clusters: HostArray,
    exits: HostArray,
    tops: HostArray,
    stabilities: HostArray,
) -> int:
    """Walk a single-linkage tree breadth-first, and return how many clusters it has.

    A cluster splits where both sides have ``least`` rows. Each node gets its last cluster, and in
    ``exits``, which comes filled with -1, the density at which it falls out. Each cluster gets
    its top node and its stability. ``densities`` has one for each merge.
    """
    rows = len(children) + 1
    queue, births, queued, count = np.empty(rows, np.intp), np.empty(rows), 1, 1
    queue[0] = tops[0] = 2 * rows - 2
    clusters[queue[0]], births[0] = 0, 0.0
    for step in range(rows - 1):
        node = queue[step]
        merge, cluster, is_inside = node - rows, clusters[node], exits[node] < 0
        density = densities[merge]
        splits = min(sizes[children[merge, 0]], sizes[children[merge, 1]]) >= least
        for side in range(2):
            child = children[merge, side]
            clusters[child], exits[child] = cluster, exits[node]
            if splits:
                stabilities[cluster] += (density - births[cluster]) * sizes[child]
                clusters[child], tops[count], births[count] = count, child, density
                count += 1
            elif is_inside and sizes[child] < least:
                exits[child] = density
                # Row by row, so that the sum rounds as scikit-learn's does.
                for _ in range(sizes[child]):
                    stabilities[cluster] += density - births[cluster]
            if child >= rows:
                queue[queued] = child
                queued += 1
    return count
