"""How long the CPU takes to grow a forest and to predict, by our loops and by scikit-learn's.

The estimates rest on the job alone, and leave out loading Numba.
"""

import math
from typing import NamedTuple

from scrygpu._algorithms.forest.problem import Limits
from scrygpu._runtime.cost import core_count, speed_up_on


class Shape(NamedTuple):
    """What a forest's cost depends on."""

    rows: int
    features: int
    max_features: int
    outputs: int
    classes: int
    """The most that an output has, or 1 for a regression."""
    random_splits: bool
    bootstrap_share: float
    """Of the rows, those that a tree holds."""
    limits: Limits

    @property
    def tree_rows(self) -> float:
        return max(1.0, self.rows * self.bootstrap_share)

    @property
    def leaves(self) -> float:
        """A tree's likely number. Those of a classifier are pure before they are single rows."""
        limits, rows = self.limits, self.tree_rows
        least = max(
            5.0 if self.classes > 1 else 1.0,
            1.3 * limits.min_samples_leaf - 0.3,
            limits.min_samples_split / 2,
            limits.min_weight_fraction_leaf * rows,
        )
        return max(1.0, min(rows / least, limits.max_leaf_nodes, 2 ** min(limits.max_depth, 40)))

    @property
    def depth(self) -> float:
        """That of a typical row's leaf."""
        return min(1.25 * math.log2(self.leaves), self.limits.max_depth)


class _Seconds(NamedTuple):
    """On one core."""

    best_split: float
    """For a row of a node, and a feature."""
    random_split: float
    further_output: float
    further_class: float
    """Past two, in the search for a best split. scikit-learn goes through all at each threshold."""
    node: float
    row: float
    """For each row of each tree: its weight, and the root."""
    tree: float


_OURS = _Seconds(6e-9, 5e-9, 2e-9, 0.0, 2e-7, 2e-8, 4e-4)
_SKLEARN = _Seconds(45e-9, 12e-9, 2e-9, 2e-9, 4e-7, 3e-8, 6e-4)
# For a value, if it is sorted, and if it is only copied, as for extra trees on the CPU.
_RANK_SECONDS, _COPY_SECONDS = 1.5e-8, 4e-9


def cpu_seconds(shape: Shape, trees: int, threads: int) -> float:
    """For the ranks and the trees."""
    ranking = rank_seconds(shape, threads, sorts=not shape.random_splits)
    return ranking + _growing_seconds(_OURS, shape, trees, threads)


def sklearn_seconds(shape: Shape, trees: int, threads: int) -> float:
    return _growing_seconds(_SKLEARN, shape, trees, threads)


def rank_seconds(shape: Shape, threads: int, *, sorts: bool = True) -> float:
    each = _RANK_SECONDS if sorts else _COPY_SECONDS
    return each * shape.rows * shape.features / _speed_up(threads, shape.features)


def predict_seconds(rows: int, trees: int, depth: float, width: int, threads: int) -> float:
    """For trees whose leaves lie about this deep, and hold ``width`` values each."""
    walk = rows * (4e-9 * depth + 0.5e-9 * width) / _speed_up(threads, rows)
    return trees * (1e-5 + walk)


def sklearn_predict_seconds(rows: int, trees: int, depth: float, width: int, threads: int) -> float:
    walk = rows * (14e-9 * depth + 2e-9 * width) / _speed_up(threads, trees)
    return trees * (6e-5 + walk)


def _growing_seconds(each: _Seconds, shape: Shape, trees: int, threads: int) -> float:
    visit = each.random_split if shape.random_splits else each.best_split
    visit += each.further_output * (shape.outputs - 1)
    if not shape.random_splits:
        visit += each.further_class * shape.outputs * max(0, shape.classes - 2)
    search = shape.tree_rows * shape.depth * shape.max_features * visit
    nodes = 2 * shape.leaves * (each.node + 2e-9 * shape.outputs * shape.classes)
    parallel = (search + nodes + shape.rows * each.row) / _speed_up(threads, trees)
    return trees * (each.tree + parallel)


def _speed_up(threads: int, tasks: int) -> float:
    return speed_up_on(max(1, min(threads, tasks, core_count())))
