"""Compiled: walks rows down trees, reading scikit-learn's nodes where they lie."""

from pathlib import Path

import numpy as np

from scrygpu._algorithms.forest.cpu_state import float32s, float64s, int64s, node_at, uint8s
from scrygpu._algorithms.forest.problem import LEAF, NODE
from scrygpu._runtime.intrinsics import at, prefetch
from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray

# Rows that descend together, so that their loads overlap and no branch depends on the data.
_ABREAST = 128
# A node may lie across two cache lines, and this is the last field that most steps read.
_THRESHOLD = NODE.fields["threshold"][1]  # type: ignore[index]
_PAIR = "UniTuple(i8, 2)"
_INCLUDES = [Path(__file__).with_name(name) for name in ("cpu_state.py", "problem.py")]


@compiled(f"b1(i8[:, ::1], {_PAIR}, i8, {_PAIR}, {_PAIR}, i8, i8, b1)", _INCLUDES)
def walk(
    trees: HostArray,
    record: tuple[int, int],
    address: int,
    shape: tuple[int, int],
    strides: tuple[int, int],
    out: int,
    width: int,
    adds_values: bool,
) -> bool:
    """Add each row's leaves' values to its row of ``out``, or else store the leaves' numbers.

    A row of ``trees`` holds the number of nodes, their address, and their values' address. The
    float32 rows lie at ``address``, and those of ``out`` are ``width`` long. Returns False on
    meeting a node that points backwards, out of its tree or to no feature.

    ``record`` holds a node's size and the offset of its side for missing values, which differ
    between scikit-learn's versions. Its fields up to the threshold do not.
    """
    (rows, features), (row_stride, stride) = shape, strides
    node_bytes, side_of_missing = record
    scratch = np.empty(3 * _ABREAST, np.int64)
    for tree in range(len(trees)):
        size, nodes, values = trees[tree, 0], trees[tree, 1], float64s(trees[tree, 2])
        walking, current, leaf = at(scratch, 0), at(scratch, _ABREAST), at(scratch, 2 * _ABREAST)
        for first in range(0, rows, _ABREAST):
            active = count = min(_ABREAST, rows - first)
            block = address + first * row_stride
            for i in range(count):
                walking[i], current[i], leaf[i] = i, 0, 0
            if node_at(nodes).left_child == LEAF:
                active = 0
            while active:
                for i in range(active):
                    number = current[i]
                    node = node_at(nodes + number * node_bytes)
                    if np.uint64(node.feature) >= np.uint64(features):
                        return False
                    x = float32s(block + walking[i] * row_stride + node.feature * stride)[0]
                    goes_left = x <= node.threshold
                    if np.isnan(x):
                        goes_left = uint8s(nodes + number * node_bytes)[side_of_missing] != 0
                    # The record begins with its left and right children.
                    child = int64s(nodes + number * node_bytes)[1 - goes_left]
                    if child <= number or child >= size:
                        return False
                    current[i] = child
                    prefetch(nodes + child * node_bytes)
                    prefetch(nodes + child * node_bytes + _THRESHOLD)
                still = 0
                for i in range(active):
                    row, number = walking[i], current[i]
                    walking[still], current[still], leaf[row] = row, number, number
                    node = node_at(nodes + number * node_bytes)
                    still += node.left_child != LEAF
                    prefetch(block + row * row_stride + node.feature * stride)
                active = still
            if not adds_values:
                for i in range(count):
                    int64s(out)[(first + i) * width + tree] = leaf[i]
            elif width == 1:
                for i in range(count):
                    float64s(out)[first + i] += values[leaf[i]]
            else:
                for i in range(count):
                    prefetch(trees[tree, 2] + 8 * leaf[i] * width)
                    prefetch(trees[tree, 2] + 8 * (leaf[i] + 1) * width - 8)
                for i in range(count):
                    sums, own = at(float64s(out), (first + i) * width), at(values, leaf[i] * width)
                    for k in range(width):
                        sums[k] += own[k]
    return True
