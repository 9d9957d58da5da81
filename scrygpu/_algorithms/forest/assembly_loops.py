"""Compiled: links a GPU's splits into a tree, measures its nodes in float64, and orders them."""

import heapq
import math

import numpy as np

from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray

_INTS, _FLOATS, _TABLE = "i8[::1]", "f8[::1]", "f8[:, ::1]"
_ROWS, _SPLITS = "Array(i4, 1, 'C', True)", "Array(u4, 1, 'C', True)"
_WEIGHTS = "Array(f8, 1, 'C', True)"


@compiled(f"UniTuple({_INTS}, 4)(i8, {_SPLITS}, {_SPLITS}, {_SPLITS})")
def link(
    rows: int, starts: HostArray, counts: HostArray, left_counts: HostArray
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Return each node's first row, count, split or -1, and right child. The left one follows it.

    Splits and nodes are in depth-first order.
    """
    size = 2 * len(starts) + 1
    first, count = np.zeros(size, np.int64), np.zeros(size, np.int64)
    split, right = np.full(size, -1), np.full(size, -1)
    waiting, depth, done = np.empty(size, np.int64), 0, 0
    count[0] = rows
    for node in range(size - 1):
        is_split = done < len(starts) and starts[done] - starts[0] == first[node]
        if is_split and counts[done] == count[node]:
            first[node + 1], count[node + 1] = first[node], left_counts[done]
            split[node], waiting[depth] = done, node
            done, depth = done + 1, depth + 1
        elif depth:
            depth -= 1
            parent = waiting[depth]
            right[parent] = node + 1
            first[node + 1] = first[parent] + count[parent + 1]
            count[node + 1] = count[parent] - count[parent + 1]
    return first, count, split, right


@compiled(
    f"Tuple(({_FLOATS}, {_TABLE}, {_FLOATS}, {_FLOATS}))"
    f"({_INTS}, {_INTS}, {_INTS}, {_ROWS}, {_WEIGHTS}, Array(i4, 2, 'C', True), i8, b1)"
)
def measure_classes(
    first: HostArray,
    count: HostArray,
    right: HostArray,
    rows: HostArray,
    weights: HostArray,
    labels: HostArray,
    classes: int,
    is_entropy: bool,
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Return each node's weight, classes' shares, impurity, and weight times its split's gain."""
    size, outputs = len(first), labels.shape[1]
    weight, value = np.zeros(size), np.zeros((size, outputs * classes))
    impurity, gain = np.zeros(size), np.zeros(size)
    for node in range(size - 1, -1, -1):
        a, b = node + 1, right[node]
        if b < 0:
            for i in range(first[node], first[node] + count[node]):
                weight[node] += weights[i]
                for output in range(outputs):
                    value[node, output * classes + labels[rows[i], output]] += weights[i]
        else:
            weight[node] = weight[a] + weight[b]
            for k in range(outputs * classes):
                value[node, k] = value[a, k] + value[b, k]
    for node in range(size):
        for k in range(outputs * classes):
            if value[node, k] > 0:
                value[node, k] = share = value[node, k] / weight[node]
                impurity[node] += -share * math.log2(share) if is_entropy else share * (1 - share)
        impurity[node] /= outputs
    for node in range(size):
        a, b = node + 1, right[node]
        if b >= 0:
            children = weight[a] * impurity[a] + weight[b] * impurity[b]
            gain[node] = max(weight[node] * impurity[node] - children, 0.0)
    return weight, value, impurity, gain


@compiled(
    f"Tuple(({_FLOATS}, {_TABLE}, {_FLOATS}, {_FLOATS}))"
    f"({_INTS}, {_INTS}, {_INTS}, {_ROWS}, {_WEIGHTS}, Array(f8, 2, 'C', True), b1)"
)
def measure_targets(
    first: HostArray,
    count: HostArray,
    right: HostArray,
    rows: HostArray,
    weights: HostArray,
    targets: HostArray,
    is_poisson: bool,
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Return each node's weight, means, impurity, and weight times its split's gain.

    A parent's loss is its children's and its gain, so nothing cancels. Each mean carries what it
    lost to rounding, which keeps the gains' digits for targets far from zero.
    """
    size, outputs = len(first), targets.shape[1]
    weight, mean, rest = np.zeros(size), np.empty((size, outputs)), np.empty((size, outputs))
    impurity, gain = np.zeros(size), np.zeros(size)
    for node in range(size - 1, -1, -1):
        a, b = node + 1, right[node]
        if b < 0:
            start, end = first[node], first[node] + count[node]
            for i in range(start, end):
                weight[node] += weights[i]
            for k in range(outputs):
                origin, shift = targets[rows[start], k], 0.0
                for i in range(start + 1, end):
                    shift += weights[i] * (targets[rows[i], k] - origin)
                origin, shift, loss = origin + shift / weight[node], 0.0, 0.0
                for i in range(start, end):
                    y, share = targets[rows[i], k], weights[i] / weight[node]
                    shift += share * (y - origin)
                    if not is_poisson:
                        loss += share * (y - origin) ** 2
                    elif y > 0:
                        loss += share * y * math.log(y / origin)
                mean[node, k] = origin + shift
                rest[node, k] = shift - (mean[node, k] - origin)
                impurity[node] += max(loss - (0.0 if is_poisson else shift**2), 0.0) / outputs
            continue

        weight[node] = weight[a] + weight[b]
        heavy, light = (a, b) if weight[a] >= weight[b] else (b, a)
        share, decrease = weight[light] / weight[node], 0.0
        for k in range(outputs):
            gap = (mean[light, k] - mean[heavy, k]) + (rest[light, k] - rest[heavy, k])
            shift = rest[heavy, k] + share * gap
            mean[node, k] = mean[heavy, k] + shift
            rest[node, k] = shift - (mean[node, k] - mean[heavy, k])
            if not is_poisson:
                decrease += share * (1 - share) * gap * gap
                continue
            for child in (a, b):
                if mean[child, k] > 0:
                    part = weight[child] / weight[node] * mean[child, k]
                    decrease += part * math.log(mean[child, k] / mean[node, k])
        decrease = max(decrease, 0.0) / outputs
        gain[node] = decrease * weight[node]
        impurity[node] = (1 - share) * impurity[heavy] + share * impurity[light] + decrease
    return weight, mean, impurity, gain


@compiled(f"Tuple(({_INTS}, {_INTS}, {_INTS}, i8))({_INTS}, b1[::1], {_FLOATS}, i8, b1)")
def select(
    right: HostArray, may_split: HostArray, gain: HostArray, splits: int, best_first: bool
) -> tuple[HostArray, HostArray, HostArray, int]:
    """Return the nodes that a tree of at most ``splits`` splits has, in scikit-learn's order.

    With them come their children's new numbers, or -1, and the greatest depth.
    """
    size = len(right)
    order, depth = np.zeros(size, np.int64), np.zeros(size, np.int64)
    children, count = np.full((2, size), -1), 1
    # Each waits with its parent's new number and its side.
    stack, heap = [(0, 0, 0)][:0], [(0.0, 0)][:0]
    while True:
        node = order[count - 1]
        if may_split[node] and best_first:
            heapq.heappush(heap, (-gain[node], count - 1))
        elif may_split[node]:
            stack.append((right[node], count - 1, 1))
            stack.append((node + 1, count - 1, 0))
        if not stack and heap and splits:
            parent, splits = heapq.heappop(heap)[1], splits - 1
            stack.append((right[order[parent]], parent, 1))
            stack.append((order[parent] + 1, parent, 0))
        if not stack:
            return order[:count], children[0, :count], children[1, :count], depth.max()
        order[count], parent, side = stack.pop()
        children[side, parent], depth[count] = count, depth[parent] + 1
        count += 1
