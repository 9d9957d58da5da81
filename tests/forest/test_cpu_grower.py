"""The compiled grower, against a plain search and against scikit-learn's trees."""

import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest
from grower_support import check_tree, grown, problem_of
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from test_ranks import awkward_columns

from scrygpu._algorithms.forest.grow import grow
from scrygpu._algorithms.forest.problem import LEAF
from scrygpu._algorithms.forest.ranks import rank_features
from scrygpu._runtime.cpu import CPU

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]
LIMITS = [
    {},
    {"min_samples_leaf": 4, "max_depth": 5},
    {"min_weight_fraction_leaf": 0.0313, "min_samples_split": 9},
    {"min_impurity_decrease": 0.00411},
    {},
]


def mixed_columns(rng, rows):
    """Continuous, few-valued, binary, constant, mirrored, too close to split, and missing."""
    X = rng.normal(size=(rows, 10)).astype(np.float32)
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = np.round(X[:, 1] * 2), X[:, 2] > 0.5, 7, -X[:, 0]
    X[:, 5], X[:, 7], X[:, 8], X[:, 9] = X[:, 5] * 1e-6, np.round(X[:, 7]), 1, np.nan
    X[:, 6:9][rng.random((rows, 3)) < 0.25] = np.nan
    return X


def targets(rng, X, criterion, outputs=1, classes=4):
    signal = np.nan_to_num(X[:, :8], nan=1) @ rng.normal(size=(min(8, X.shape[1]), outputs))
    signal = signal / signal.std(axis=0) + rng.normal(size=signal.shape) / 2
    if criterion == "squared_error":
        return signal
    if criterion == "poisson":
        return np.maximum(signal - signal.mean(axis=0) + 1, 0)
    return np.floor(signal * classes / 3) % (classes + np.arange(outputs))


def weights_of(rng, kind, rows):
    counts = rng.poisson(1.0, rows).astype(float)
    return {"none": None, "whole": counts, "real": counts * rng.lognormal(size=rows)}[kind]


def cases():
    grid = itertools.product(CRITERIA, [False, True], ["none", "whole", "real"], [1, 3])
    for seed, case in enumerate(grid):
        yield pytest.param(seed, *case, marks=[pytest.mark.slow] * (seed % 7 != 0))


@pytest.mark.parametrize(("seed", "criterion", "is_random", "kind", "outputs"), list(cases()))
def test_each_split_is_the_first_best_among_the_drawn(seed, criterion, is_random, kind, outputs):
    rng = np.random.default_rng(seed)
    X = mixed_columns(rng, 90)
    y, weights = targets(rng, X, criterion, outputs), weights_of(rng, kind, len(X))
    problem = problem_of(X, y, criterion, [3, 5, 4][seed % 3], is_random, **LIMITS[seed % 5])
    (tree,) = grown(problem, [seed], weights)
    assert len(tree.nodes) > 1
    check_tree(tree, problem, X, seed, weights)


def assert_same_tree(tree, theirs):
    assert tree.max_depth == theirs.max_depth
    for name, expected in (("left_child", "children_left"), ("right_child", "children_right")):
        np.testing.assert_array_equal(tree.nodes[name], getattr(theirs, expected))
    for name in ("feature", "threshold", "n_node_samples"):
        np.testing.assert_array_equal(tree.nodes[name], getattr(theirs, name))
    for name in ("impurity", "weighted_n_node_samples"):
        np.testing.assert_allclose(tree.nodes[name], getattr(theirs, name), 1e-9, 1e-12)
    np.testing.assert_allclose(tree.values, theirs.value, 1e-9, 1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("rows", "outputs", "classes", "limits"),
    [
        (3000, 1, 3, {"min_samples_leaf": 40, "min_impurity_decrease": 1e-4}),
        (3000, 2, 60, {"max_leaf_nodes": 30, "min_weight_fraction_leaf": 0.01}),
        (70_000, 1, 5, {"max_depth": 2}),
    ],
)
def test_with_all_features_the_tree_is_scikit_learns(criterion, rows, outputs, classes, limits):
    rng = np.random.default_rng(rows + outputs)
    X = rng.normal(size=(rows, 3)).astype(np.float32)
    X[:, 1] = np.round(X[:, 1] * 9)
    y, weights = targets(rng, X, criterion, outputs, classes), weights_of(rng, "real", rows)
    plain = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    if plain is DecisionTreeClassifier:
        y = np.column_stack([np.unique(column, return_inverse=True)[1] for column in y.T])
    theirs = plain(criterion=criterion, random_state=0, **limits).fit(X, y, weights).tree_
    assert_same_tree(grown(problem_of(X, y, criterion, **limits), weights=weights)[0], theirs)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["whole", "real"])
def test_equal_and_mirrored_features_tie_in_large_nodes(criterion, kind):
    """The first drawn wins, so a search of all three gives the tree of one."""
    rng = np.random.default_rng(0)
    x = rng.permutation(5000).astype(np.float32)
    X = np.column_stack([x, -x, 3 * x])
    y, weights = targets(rng, X, criterion), weights_of(rng, kind, len(X))
    one, three = (grown(problem_of(X, y, criterion, k), weights=weights)[0] for k in (1, 3))
    np.testing.assert_array_equal(one.nodes, three.nodes)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize(
    ("offset", "scale", "weight"), [(1e12, 1, 1), (0, 1e140, 1e-3), (0, 1, 1e-200), (0, 1, 1e200)]
)
def test_extreme_targets_and_weights_grow_until_pure(is_random, offset, scale, weight):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 4)).astype(np.float32)
    y = offset + scale * np.round(rng.standard_cauchy(300) ** 3)
    weights = weight * rng.lognormal(0, 2, 300)
    (tree,) = grown(problem_of(X, y, "squared_error", 2, is_random), weights=weights)
    leaves = tree.nodes["left_child"] == LEAF
    found = tree.values[leaves].ravel().repeat(tree.nodes["n_node_samples"][leaves])
    np.testing.assert_array_equal(np.sort(found), np.sort(y))


@pytest.mark.parametrize("is_random", [False, True])
def test_the_search_goes_on_past_constant_features(is_random):
    rng = np.random.default_rng(2)
    X = np.zeros((24, 150), np.float32)
    X[:, [5, 77]] = rng.normal(size=(24, 2)) * [1e37, 1]
    problem = problem_of(X, rng.integers(0, 3, 24), "gini", 35, is_random)
    check_tree(grown(problem, [9])[0], problem, X, 9)


def test_a_chain_is_as_deep_as_its_rows():
    X = np.arange(1500, dtype=np.float32)[:, None]
    (tree,) = grown(problem_of(X, np.arange(1500) % 2, "gini"))
    assert (tree.max_depth, len(tree.nodes)) == (1499, 2999)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("y", [[1], [0, 0, 0], [0, 1, 2]])
def test_rows_that_cannot_be_parted_are_one_leaf(criterion, y):
    X = np.ones((len(y), 2), np.float32)
    problem = problem_of(X, np.array(y), criterion)
    check_tree(grown(problem)[0], problem, X, 0)


@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 200}])
def test_threads_pauses_and_earlier_trees_change_nothing(monkeypatch, limits):
    rng = np.random.default_rng(3)
    X = mixed_columns(rng, 700)
    problem = problem_of(X, targets(rng, X, "gini"), "gini", 4, **limits)
    alone = [grown(problem, [seed])[0] for seed in range(5)]
    monkeypatch.setattr("scrygpu._algorithms.forest.cpu_grower._BUDGET", 50)
    for tree, expected in zip(grown(problem, range(5), threads=2), alone, strict=True):
        np.testing.assert_array_equal(tree.nodes, expected.nodes)
        np.testing.assert_array_equal(tree.values, expected.values)


def test_ctrl_c_is_heard_within_a_node(monkeypatch):
    from scrygpu._algorithms.forest import cpu_grower, cpu_state, loops

    outcomes, advance = [], loops.advance

    def interrupted(address):
        outcomes.append(advance(address))
        if len(outcomes) == 10:
            raise KeyboardInterrupt
        return outcomes[-1]

    monkeypatch.setattr(loops, "advance", interrupted)
    monkeypatch.setattr(cpu_grower, "_BUDGET", 100)
    X = np.random.default_rng(4).normal(size=(200, 30)).astype(np.float32)
    with pytest.raises(KeyboardInterrupt):
        grown(problem_of(X, X.sum(axis=1), "squared_error", max_depth=1))
    assert outcomes == [cpu_state.PAUSED] * 10


def test_memory_holds_one_tree_at_a_time():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(20_000, 3)).astype(np.float32)
    problem = problem_of(X, rng.normal(size=len(X)), "squared_error", 1, True)
    (tree,) = grown(problem)
    tracemalloc.start()
    try:
        grow(CPU, problem, range(8), lambda _: None, lambda *_: None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * (tree.nodes.nbytes + tree.values.nbytes)


@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_random_splits_of_large_nodes_are_the_drawn_ones(criterion):
    rng = np.random.default_rng(6)
    X = mixed_columns(rng, 3000)
    problem = problem_of(X, targets(rng, X, criterion), criterion, 5, True, min_samples_split=150)
    check_tree(grown(problem, [6])[0], problem, X, 6)


@pytest.mark.parametrize("rows", [1, 40, 700])
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 300}])
def test_unranked_features_give_the_same_extra_trees(rows, limits):
    rng = np.random.default_rng(rows)
    X = np.hstack([mixed_columns(rng, rows), awkward_columns(rows), -awkward_columns(rows)])
    ranked = problem_of(X, rng.normal(size=rows), "squared_error", 2, True, **limits)
    unranked = dataclasses.replace(ranked, ranks=rank_features(X, sorts=False))
    assert {1, 4} == set(unranked.ranks.widths)
    for tree, expected in zip(grown(unranked, range(4)), grown(ranked, range(4)), strict=True):
        np.testing.assert_array_equal(tree.nodes, expected.nodes)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_many_outputs_are_summed_a_row_at_a_time(criterion):
    rng = np.random.default_rng(7)
    X = mixed_columns(rng, 60)
    y, weights = targets(rng, X, criterion, 5), weights_of(rng, "real", len(X))
    problem = problem_of(X, y, criterion, 3, True)
    check_tree(grown(problem, [7], weights)[0], problem, X, 7, weights)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("kind", ["whole", "real"])
def test_far_from_zero_poisson_splits_as_the_squared_error_does(is_random, kind):
    """The deviance tends to the squared error over twice the mean."""
    rng = np.random.default_rng(8)
    X = rng.normal(size=(400, 4)).astype(np.float32)
    y, weights = 4e6 + targets(rng, X, "squared_error"), weights_of(rng, kind, len(X))
    poisson, squared = (
        grown(problem_of(X, y, criterion, 4, is_random, max_depth=3), weights=weights)[0]
        for criterion in ("poisson", "squared_error")
    )
    np.testing.assert_array_equal(poisson.nodes["threshold"], squared.nodes["threshold"])
