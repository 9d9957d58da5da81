"""Walks rows down fitted trees on a GPU, and adds up their leaves with float64's own rounding.

The kernel has no NumPy form: on the CPU, scikit-learn walks its trees.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# Keeps a thread's loops within Mesa's limit.
_MOST_STEPS = 60_000


class Forest(NamedTuple):
    """Binary trees, with their nodes end to end. A node's children are numbered within its tree.

    The trees take turns among ``series`` separate sums, such as boosting's one for each class.
    """

    sizes: HostArray
    """Each tree's number of nodes. The first is its root."""
    series: int
    depth: int
    """That of the deepest leaf."""
    is_leaf: HostArray
    left: HostArray
    right: HostArray
    feature: HostArray
    threshold: HostArray
    """A value that is no greater goes left."""
    missing_goes_left: HostArray
    values: HostArray
    """(nodes, width), of which the leaves' count."""
    bitset: HostArray
    """For a split by categories its row of ``bitsets``, and otherwise -1."""
    bitsets: HostArray
    """(splits, 8) words, with a bit for each of the categories 0 to 255 that goes left."""


def walk_cost(rows: int, trees: int, depth: float, width: int = 1) -> Cost:
    # Neighbouring threads part ways, so a step pays for a whole sector of the cache.
    return Cost(40 * depth + 150 * width, 32 * depth + 16 * width) * (rows * trees) + Cost(
        dispatches=1
    )


class DeviceForest:
    """A forest on a GPU, for rows of one dtype, float32 or float64."""

    def __init__(self, gpu: GpuDevice, forest: Forest, dtype: DTypeLike) -> None:
        self._forest, self._is_wide = forest, np.dtype(dtype) == np.float64
        tables = {
            "nodes": _packed_nodes(forest, self._is_wide),
            "bitsets": forest.bitsets,
            "values": forest.values[forest.is_leaf].astype("<f8", copy=False),
        }
        self._tables = {name: gpu.put(x.ravel().view("<i4")) for name, x in tables.items()}

    def walk(self, program: Program, X: Tensor, sums: Tensor, *, from_zero: bool = True) -> None:
        """Record adding to ``sums``, the words of float64 (series, width, rows).

        ``X`` holds each float64 as two neighbouring columns.
        """
        forest, rows, width = self._forest, X.shape[0], self._forest.values.shape[1]
        cost = walk_cost(rows, forest.series, forest.depth, width)
        in_time = int(SUBMIT_SECONDS / program.gpu.rates.seconds(cost))
        at_once = max(1, min(in_time, _MOST_STEPS // (forest.depth + width + 3)))
        for trees in spans(len(forest.sizes) // forest.series, at_once):
            program.dispatch(
                shader("walk_trees", wide=self._is_wide),
                self._tables | {"X": X, "sums": sums},
                ceil_div(rows, 256) * forest.series,
                walk_cost(rows, forest.series * (trees.stop - trees.start), forest.depth, width),
                rows=rows,
                series=forest.series,
                width=width,
                first_tree=trees.start,
                end_tree=trees.stop,
                from_zero=int(from_zero),
            )


def _packed_nodes(forest: Forest, is_wide: bool) -> HostArray:
    """Lay the nodes out as the shader takes them: the roots, and then each split's children."""
    roots, inner = forest.sizes.cumsum() - forest.sizes, np.flatnonzero(~forest.is_leaf)
    own_root, bitset = roots.repeat(forest.sizes)[inner], forest.bitset[inner]
    children = np.c_[own_root + forest.left[inner], own_root + forest.right[inner]]
    keys = np.where(bitset < 0, _keys(forest.threshold[inner], is_wide), bitset.astype(np.uint64))
    nodes = np.zeros((len(forest.is_leaf), 4), "<u4")
    nodes[forest.is_leaf, 1] = np.arange(len(nodes) - len(inner))
    nodes[inner, 0] = len(roots) + 2 * np.arange(len(inner))
    nodes[inner, 1] = (
        4 * forest.feature[inner] + 2 * (bitset >= 0) + forest.missing_goes_left[inner]
    )
    nodes.view("<u8")[inner, 1] = keys
    return nodes.take(np.concatenate([roots, children.ravel()]), axis=0)


def _keys(thresholds: HostArray, is_wide: bool) -> HostArray:
    """Turn thresholds into integers that compare with the values' as the floats do."""
    # Adding zero drops the sign of a zero, which would put it below its equal.
    if is_wide:
        bits = (thresholds + 0.0).view(np.uint64)
    else:
        # A float32 is at most the threshold if it is at most the float32 just below that.
        with np.errstate(all="ignore"):
            near = thresholds.astype(np.float32)
            below = np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)
        bits = (below + np.float32(0)).view(np.uint32).astype(np.uint64) << np.uint64(32)
    sign = np.uint64(2**63)
    return np.where(np.isnan(thresholds), np.uint64(0), np.where(bits >= sign, ~bits, bits | sign))
