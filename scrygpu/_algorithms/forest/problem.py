"""What a forest's growers are given, and the trees that they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from scrygpu._algorithms.forest.ranks import Ranks
from scrygpu._runtime.program import HostArray

Criterion = Literal["gini", "entropy", "squared_error", "poisson"]

EPSILON = float(np.finfo(np.float64).eps)
"""A node of no greater impurity is a leaf, and a gain may fall this far short of its limit."""

POISSON_EPSILON = 10 * EPSILON
"""Under the Poisson criterion, each child's weighted sum of each output must exceed this."""

NO_LIMIT = 2**31 - 1
LEAF, UNDEFINED = -1, -2
"""A leaf's children, and its feature and threshold."""

NODE = np.dtype(
    [
        ("left_child", np.int64),
        ("right_child", np.int64),
        ("feature", np.int64),
        ("threshold", np.float64),
        ("impurity", np.float64),
        ("n_node_samples", np.int64),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
    ],
    align=True,
)
"""scikit-learn's record of a node, on a 64-bit machine."""

_FIELDS = [(name, NODE[name]) for name in NODE.names or ()]
NODE_WITH_CATEGORIES = np.dtype(
    [*_FIELDS[:4], ("left_cat_bitset", np.uint32, 8), *_FIELDS[4:], ("split_kind", np.int8)],
    align=True,
)
"""The same from scikit-learn 1.10 on. Such nodes can be walked if no split is categorical."""
NODE_LAYOUTS = NODE, NODE_WITH_CATEGORIES


class Limits(NamedTuple):
    """scikit-learn's limits on a tree. Those on samples count rows, whatever they weigh."""

    max_depth: int = NO_LIMIT
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    """Of the sum of the tree's own weights."""
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int = NO_LIMIT
    """With a limit, the tree grows best-first."""


@dataclass(frozen=True)
class Problem:
    """All that the trees of a forest share."""

    ranks: Ranks
    targets: HostArray
    """(rows, outputs) in C order: int32 class numbers, or float64 for a regression."""
    classes: tuple[int, ...]
    """How many each output has. Empty for a regression."""
    criterion: Criterion
    max_features: int
    random_splits: bool = False
    """Whether a feature offers one random threshold, as in extra trees, or its best."""
    limits: Limits = field(default_factory=Limits)

    @property
    def value_shape(self) -> tuple[int, int]:
        return self.targets.shape[1], max(self.classes, default=1)


Weights = Callable[[int], HostArray | None]
"""Gives the rows' float64 weights in the tree of this index, bootstrap counts included, or None
for all ones. None is negative, some are positive, and rows of zero weight take no part. It may be
called from several threads, and more than once for a tree."""


class Tree(NamedTuple):
    """A grown tree, with its nodes in scikit-learn's order.

    That is depth-first with the left child first. In a best-first tree, each split appends its
    two children.
    """

    nodes: HostArray
    """Of dtype :data:`NODE`, with zeros for padding. Where no row of a split node lacks its
    feature, missing values go left only if more rows do."""
    values: HostArray
    """(nodes, outputs, classes or 1) float64: weighted shares of the classes, or means."""
    max_depth: int
