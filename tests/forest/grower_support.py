"""Grows trees without an estimator, and checks them against a plain search in NumPy."""

import numpy as np
from scipy.special import xlogy

from scrygpu._algorithms.forest import draws
from scrygpu._algorithms.forest.grow import grow
from scrygpu._algorithms.forest.problem import EPSILON, Limits, Problem, Tree
from scrygpu._algorithms.forest.ranks import FEATURE_THRESHOLD, rank_features
from scrygpu._runtime.cpu import CPU


def problem_of(X, y, criterion, max_features=None, random_splits=False, **limits):
    y = y.reshape(len(y), -1)
    if criterion in ("gini", "entropy"):
        y, classes = y.astype(np.int32), tuple(int(k) + 1 for k in y.max(axis=0))
    else:
        y, classes = y.astype(np.float64), ()
    drawn = max_features or X.shape[1]
    return Problem(rank_features(X), y, classes, criterion, drawn, random_splits, Limits(**limits))


def grown(problem, seeds=(0,), weights=None, threads=1):
    def finish(_, tree):
        return Tree(tree.nodes.copy(), tree.values.copy(), tree.max_depth)

    return grow(CPU, problem, seeds, lambda _: weights, finish, threads)


def value_and_impurity(problem, rows, weights):
    y, w = problem.targets[rows], weights[rows] / weights[rows].sum()
    if problem.classes:
        shares = np.array([np.bincount(c, w, max(problem.classes)) for c in y.T])
        if problem.criterion == "gini":
            return shares, (shares * (1 - shares)).sum() / len(shares)
        return shares, -xlogy(shares, shares).sum() / np.log(2) / len(shares)
    mean = y[0] + w @ (y - y[0])
    if problem.criterion == "squared_error":
        return mean[:, None], np.mean(w @ (y - mean) ** 2)
    return mean[:, None], np.mean(w @ xlogy(y, y / mean)) if y.any(axis=0).all() else np.inf


def candidates(problem, X, rows, key):
    """Yield a node's (feature, threshold, whether NaN goes left) in the order that breaks ties."""
    found = False
    for position in range(X.shape[1]):
        if found and position >= problem.max_features:
            return
        feature = draws.feature_at(key, position, X.shape[1])
        is_missing = np.isnan(X[rows, feature])
        v, any_missing = np.unique(X[rows, feature][~is_missing]), is_missing.any()
        if not len(v) or (v[-1] <= v[0] + FEATURE_THRESHOLD and not any_missing):
            continue
        found = True
        if problem.random_splits:
            threshold = draws.random_threshold(key, feature, float(v[0]), float(v[-1]))
            yield feature, threshold, any_missing and draws.missing_goes_left(key, feature)
            continue
        middles = (v[:-1].astype(float) / 2 + v[1:] / 2.0)[v[1:] > v[:-1] + FEATURE_THRESHOLD]
        yield from ((feature, t, False) for t in middles)
        if any_missing:
            yield feature, np.inf, False
            yield from ((feature, t, True) for t in middles)


def goes_left(X, rows, feature, threshold, missing_left):
    x = X[rows, feature].astype(float)
    return np.where(np.isnan(x), bool(missing_left), x <= threshold)


def best_split(problem, X, rows, key, weights, impurity):
    """Return the first of the splits with the least loss, or None."""
    limits, weight = problem.limits, weights[rows].sum()
    least_weight = limits.min_weight_fraction_leaf * weights.sum()
    best, least = None, np.inf
    for split in candidates(problem, X, rows, key):
        left = goes_left(X, rows, *split)
        sides = [(side, weights[side].sum()) for side in (rows[left], rows[~left])]
        if all(len(side) >= limits.min_samples_leaf and w >= least_weight for side, w in sides):
            loss = sum(w * value_and_impurity(problem, side, weights)[1] for side, w in sides)
            if loss < least - 1e-11 * weight * impurity:
                best, least = split, loss
    if best is None:
        return None
    gain = max(weight * impurity - least, 0) / weights.sum()
    return best if gain + EPSILON >= limits.min_impurity_decrease else None


def check_tree(tree, problem, X, seed, weights=None):
    """Check every field of every node of a depth-first tree."""
    weights, limits = np.ones(len(X)) if weights is None else weights, problem.limits
    stack, number, deepest = [(0, np.flatnonzero(weights), draws.root_key(seed), 0)], 0, 0
    while stack:
        index, rows, key, depth = stack.pop()
        assert index == number
        node, number, deepest = tree.nodes[index], number + 1, max(deepest, depth)
        value, impurity = value_and_impurity(problem, rows, weights)
        np.testing.assert_allclose(tree.values[index], value, rtol=1e-11, atol=1e-14)
        np.testing.assert_allclose(node["impurity"], impurity, rtol=1e-9, atol=1e-14)
        np.testing.assert_allclose(node["weighted_n_node_samples"], weights[rows].sum(), 1e-12)
        assert node["n_node_samples"] == len(rows)
        split = None
        if impurity > 1e-14 and depth < limits.max_depth and len(rows) >= limits.min_samples_split:
            split = best_split(problem, X, rows, key, weights, impurity)
        if split is None:
            assert node.tolist()[:4] == (-1, -1, -2, -2)
            continue
        assert (node["feature"], node["threshold"]) == split[:2]
        left = goes_left(X, rows, *split)
        any_missing = np.isnan(X[rows, split[0]]).any()
        assert node["missing_go_to_left"] == (split[2] if any_missing else left.mean() > 0.5)
        stack.append((node["right_child"], rows[~left], draws.child_key(key, True), depth + 1))
        stack.append((node["left_child"], rows[left], draws.child_key(key, False), depth + 1))
    assert (number, deepest) == (len(tree.nodes), tree.max_depth)
