"""Walks rows down a forest's trees on a GPU, to the bits that the CPU gives."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scrygpu._algorithms.forest.problem import LEAF, Tree
from scrygpu._algorithms.trees.prediction import sum_leaves
from scrygpu._kernels.trees.walk import Forest, walk_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray

# The words of the trees that are laid out at once, which bounds the host's memory too.
_GROUP_WORDS = 2**24
# The host's time to lay out a node, and to set up a call.
_NODE_SECONDS, _CALL_SECONDS = 1.5e-7, 1e-3


def cost(shape: tuple[int, int], trees: int, nodes: int, depth: float, width: int | None) -> Cost:
    """For trees of ``nodes`` each: to add up ``width`` values, or with None to find the leaves."""
    rows, features = shape
    words = trees * nodes * (4 + (width or 1))
    groups = 1 + words // _GROUP_WORDS
    moved = groups * rows * features + 2 * rows * ((2 * groups - 1) * width if width else trees)
    return walk_cost(rows, trees, depth, width or 1) + Cost(
        transfer_bytes=4 * (words + moved),
        readbacks=groups + moved // 2**24,
        host_seconds=groups * _CALL_SECONDS + trees * nodes * _NODE_SECONDS + moved * 1e-9,
    )


def sum_values(gpu: GpuDevice, trees: Sequence[Tree], X: Any) -> HostArray:
    """Return the sums of the leaves' values, (rows, outputs, classes), taken in tree order.

    ``X`` is a float32 array, which may hold NaN, or a ``DeviceMatrix``.
    """
    shape, sums = trees[0].values.shape[1:], None
    for own in _groups(gpu, trees, shape[0] * shape[1]):
        values = np.concatenate([tree.values.reshape(len(tree.nodes), -1) for tree in trees[own]])
        sums = sum_leaves(gpu, _joined(trees[own], 1, values, X.shape[1]), X, sums)
    assert sums is not None
    return sums.reshape(len(X), *shape)


def find_leaves(gpu: GpuDevice, trees: Sequence[Tree], X: Any, dtype: np.dtype[Any]) -> HostArray:
    """Return each row's leaf in each tree, (trees, rows)."""
    leaves = np.empty((len(trees), len(X)), dtype)
    for own in _groups(gpu, trees, 1):
        # Each tree is a series of its own, and a leaf's value is its number.
        numbers = np.concatenate([np.arange(float(len(tree.nodes))) for tree in trees[own]])
        forest = _joined(trees[own], own.stop - own.start, numbers[:, None], X.shape[1])
        leaves[own] = sum_leaves(gpu, forest, X).T
    return leaves


def _groups(gpu: GpuDevice, trees: Sequence[Tree], width: int) -> Iterator[slice]:
    """Cut the trees into runs that each fit a binding, and leave room for the rows."""
    most, start, words = min(_GROUP_WORDS, gpu.max_elements, gpu.free_elements() // 2), 0, 0
    for index, tree in enumerate(trees):
        own = (len(tree.nodes) + 1) * (4 + width)
        if words and words + own > most:
            yield slice(start, index)
            start, words = index, 0
        words += own
    yield slice(start, len(trees))


def _joined(trees: Sequence[Tree], series: int, values: HostArray, features: int) -> Forest:
    def column(name: str) -> HostArray:
        return np.concatenate([tree.nodes[name] for tree in trees])

    sizes = np.array([len(tree.nodes) for tree in trees])
    left, right, feature = map(column, ("left_child", "right_child", "feature"))
    is_leaf, ends = left == LEAF, sizes.repeat(sizes)
    own = np.arange(len(left)) - (sizes.cumsum() - sizes).repeat(sizes)
    # An edited tree may have a cycle, which would hang the device.
    descends = (own < left) & (left < ends) & (own < right) & (right < ends)
    if not (sizes.all() and (is_leaf | descends & (feature >= 0) & (feature < features)).all()):
        raise Unsupported("a tree's nodes are out of order; refit the forest to use the GPU")
    return Forest(
        sizes,
        series,
        max(tree.max_depth for tree in trees),
        is_leaf,
        left,
        right,
        feature,
        column("threshold"),
        column("missing_go_to_left") != 0,
        values,
        np.broadcast_to(-1, len(left)),
        np.zeros((0, 8), np.uint32),
    )
