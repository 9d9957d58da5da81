"""Makes a complete tree of the splits that a GPU found. Importing this loads compiled loops.

The device only decides which rows go where. Thresholds, values and impurities are worked out here
in float64, and so are the limits that rest on them.
"""

import numpy as np

from scrygpu._algorithms.forest import assembly_loops as loops
from scrygpu._algorithms.forest import draws
from scrygpu._algorithms.forest.gpu_batch import Splits, draw_each
from scrygpu._algorithms.forest.problem import (
    EPSILON,
    NO_LIMIT,
    NODE,
    POISSON_EPSILON,
    UNDEFINED,
    Problem,
    Tree,
)
from scrygpu._kernels.forest.records import MISSING_LEFT
from scrygpu._runtime.program import HostArray


def assemble(problem: Problem, rows: HostArray, weights: HostArray | None, splits: Splits) -> Tree:
    """Take a tree's rows in the order of its leaves, and its splits in depth-first order."""
    limits, targets = problem.limits, problem.targets
    first, count, split, right = loops.link(len(rows), splits.start, splits.size, splits.left_count)
    own = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)[rows]
    if problem.classes:
        labels = np.ascontiguousarray(targets, np.int32)
        weight, values, impurity, gain = loops.measure_classes(
            first,
            count,
            right,
            rows,
            own,
            labels,
            max(problem.classes),
            problem.criterion != "gini",
        )
    else:
        y, is_poisson = np.ascontiguousarray(targets, np.float64), problem.criterion == "poisson"
        weight, values, impurity, gain = loops.measure_targets(
            first, count, right, rows, own, y, is_poisson
        )
        if is_poisson and values[0].min() * weight[0] <= POISSON_EPSILON:
            impurity[0] = np.inf

    may_split = (right >= 0) & (impurity > EPSILON) & (impurity < np.inf)
    may_split &= gain / weight[0] + EPSILON >= limits.min_impurity_decrease
    most = min(limits.max_leaf_nodes, NO_LIMIT)
    order, lefts, rights, depth = loops.select(
        right, may_split, gain, most - 1, limits.max_leaf_nodes != NO_LIMIT
    )

    nodes = np.zeros(len(order), NODE)
    nodes["left_child"], nodes["right_child"] = lefts, rights
    nodes["impurity"], nodes["n_node_samples"] = impurity[order], count[order]
    nodes["weighted_n_node_samples"] = weight[order]
    # A leaf's -1 takes what is appended.
    split = np.where(lefts < 0, -1, split[order])
    goes_left = np.where(
        splits.missing, splits.missing == MISSING_LEFT, 2 * splits.left_count > splits.size
    )
    nodes["feature"] = np.append(splits.feature, UNDEFINED)[split]
    nodes["threshold"] = np.append(_thresholds(problem, splits), UNDEFINED)[split]
    nodes["missing_go_to_left"] = np.append(goes_left, False)[split]
    return Tree(nodes, values.take(order, axis=0).reshape(-1, *problem.value_shape), depth)


def _thresholds(problem: Problem, splits: Splits) -> HostArray:
    ranks = problem.ranks
    offsets = ranks.offsets[splits.feature]
    low, high = (ranks.values[offsets + own].astype(float) for own in (splits.low, splits.high))
    if not problem.random_splits:
        # Past the last value lie only the missing ones.
        return np.where(np.isnan(high), np.inf, low / 2 + high / 2)
    # As draws.random_threshold, for all the splits at once.
    exponents = np.frexp(np.maximum(np.maximum(abs(low), abs(high)), 2.0**-126))[1] - 30
    first, last = (np.ceil(np.ldexp(x, -exponents)).astype(np.int64) for x in (low, high))
    words = draw_each(draw_each(splits.key, draws.THRESHOLD), splits.feature)
    return np.asarray(np.ldexp(first + ((last - first) * words >> 32), exponents))
