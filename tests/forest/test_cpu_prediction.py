"""The compiled walk, against the answers of scikit-learn's own trees."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

from scrygpu._algorithms.forest import cpu_prediction
from scrygpu._algorithms.forest.cpu_prediction import find_leaves, sum_values
from scrygpu._algorithms.forest.problem import Tree
from scrygpu._runtime.errors import Unsupported


def fitted(kind, outputs=1):
    rng = np.random.default_rng(outputs)
    X = rng.normal(size=(700, 5)).astype(np.float32)
    y = X[:, :outputs] + rng.normal(size=(700, outputs))
    X[rng.random(X.shape) < 0.1] = np.nan
    y = np.round(y) if kind is RandomForestClassifier else y
    forest = kind(7, min_samples_leaf=3, random_state=0).fit(X[:300], y[:300].squeeze())
    return forest, X


def trees_of(forest):
    states = [estimator.tree_.__getstate__() for estimator in forest.estimators_]
    return [Tree(state["nodes"], state["values"], state["max_depth"]) for state in states]


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
@pytest.mark.parametrize("outputs", [1, 2])
def test_sums_and_leaves_have_scikit_learns_bits(monkeypatch, kind, outputs):
    forest, X = fitted(kind, outputs)
    roots = [estimator.tree_ for estimator in forest.estimators_]
    for row, tree in enumerate(roots):
        X[row, tree.feature[0]] = min(tree.threshold[0], 9)
    leaves = forest.apply(X)
    sums = sum(tree.value[own] for tree, own in zip(roots, leaves.T, strict=True))
    for name, value in {"_CHUNK_BYTES": 1, "_MOST_STEPS": 10_000, "_THREAD_STEPS": 1}.items():
        monkeypatch.setattr(cpu_prediction, name, value)
    for rows, threads in [(slice(None), 2), (slice(None, None, -3), 1), (slice(1), 2)]:
        for layout in (X, np.asfortranarray(X)):
            given = trees_of(forest), layout[rows], threads
            np.testing.assert_array_equal(find_leaves(*given), leaves[rows])
            np.testing.assert_array_equal(sum_values(*given), sums[rows])


def test_edits_to_the_trees_show_at_once():
    forest, X = fitted(ExtraTreesRegressor)
    before = sum_values(trees_of(forest), X)
    forest.estimators_[0].tree_.children_left[0] = -1
    forest.estimators_[1].tree_.threshold[0] += 1
    forest.estimators_[2].tree_.value[:] *= 2
    del forest.estimators_[3]
    after = sum_values(trees_of(forest), X)
    assert (after != before).any()
    np.testing.assert_array_equal(after.ravel() / 6, forest.predict(X))


@pytest.mark.parametrize(
    ("field", "value"),
    [("feature", 5), ("feature", -2), ("left_child", 0), ("right_child", 10**9)],
)
def test_a_node_that_points_astray_is_refused(field, value):
    forest, X = fitted(ExtraTreesRegressor)
    trees = trees_of(forest)
    trees[4].nodes[field][0] = value
    with pytest.raises(Unsupported, match="do not fit"):
        find_leaves(trees, X)


def test_trees_of_different_outputs_are_refused():
    (one, X), (two, _) = fitted(ExtraTreesRegressor), fitted(ExtraTreesRegressor, 2)
    with pytest.raises(Unsupported, match="do not fit"):
        sum_values(trees_of(two) + trees_of(one), X)
