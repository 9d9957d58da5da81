"""The GPU's trees are scikit-learn's, field by field, for each loss and option."""

import numpy as np
import pandas as pd
import pytest
from boosting_support import LOSSES, check_parity, fit_both, table, trees, weights, with_gaps
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import KFold

from scrygpu._algorithms.trees import booster as _booster

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss(loss):
    check_parity(loss, *table(loss))


@pytest.mark.parametrize("loss", ["squared", *(pytest.param(x, marks=slow) for x in LOSSES[1:])])
def test_weights_gaps_and_categories_together(loss):
    X, y = table(loss)
    options = {"categorical_features": [4], "l2_regularization": 2.0}
    check_parity(loss, with_gaps(X), y, weights(), **options)


@slow
@pytest.mark.parametrize("backend", ["opengl"], indirect=True)
@pytest.mark.parametrize("loss", LOSSES)
def test_opengl(backend, loss):
    X, y = table(loss)
    check_parity(loss, with_gaps(X), y, weights(), device=backend.name, categorical_features=[4])


@slow
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 1},
        {"max_depth": 3, "max_leaf_nodes": 31},
        {"max_depth": 10**12, "max_leaf_nodes": 10**12, "min_samples_leaf": 200},
        {"max_leaf_nodes": 2},
        {"min_samples_leaf": 1},
        {"min_samples_leaf": 750},
        {"min_samples_leaf": 751},
        {"min_samples_leaf": 10**6},
        {"max_bins": 2},
        {"max_bins": 17},
        {"learning_rate": 1.0},
        {"learning_rate": 1e-12},
        {"l2_regularization": 300.0},
        {"l2_regularization": 1e9},
        {"l2_regularization": 1e60},
        {"max_features": 0.5},
        {"max_features": 0.01},
        {"max_features": 0.5, "max_depth": 3, "max_leaf_nodes": None, "min_samples_leaf": 150},
        {"monotonic_cst": [0] * 5},
    ],
    ids=str,
)
def test_options(params):
    check_parity("squared", *table(), **{"max_iter": 2} | params)


@pytest.mark.parametrize("integer", [np.int64, np.uint8])
def test_numpy_numbers_as_parameters(integer):
    """A search over ``np.arange`` passes these."""
    params = {"max_bins": 30, "max_depth": 3, "min_samples_leaf": 20, "max_leaf_nodes": 200}
    params = {name: integer(value) for name, value in (params | {"max_iter": 2}).items()}
    floats = dict.fromkeys(["learning_rate", "l2_regularization"], np.float32(0.5))
    check_parity("squared", *table(), **params, **floats)


@pytest.mark.parametrize("keeps", [True, False])
def test_no_limit_on_leaves(monkeypatch, keeps):
    if not keeps:
        monkeypatch.setattr(_booster, "_KEPT_BYTES", 0)
    ours, _ = check_parity("squared", *table(), max_leaf_nodes=None, max_iter=2)
    assert trees(ours)[0].get_n_leaf_nodes() > 40


@slow
def test_a_tree_of_over_a_thousand_leaves():
    X = np.c_[np.arange(1100) // 40, np.arange(1100) % 40]
    options = {"max_leaf_nodes": None, "min_samples_leaf": 1, "learning_rate": 1.0, "max_iter": 1}
    ours, _ = fit_both("squared", X, np.arange(1100), **options)
    assert_allclose(ours.predict(X), np.arange(1100), atol=1e-4)


@slow
def test_more_features_and_nodes_than_threads():
    check_parity("squared", *table(features=300), max_iter=1, max_leaf_nodes=4, max_features=0.9)
    check_parity("squared", *table(rows=9000), max_iter=1, max_leaf_nodes=None)


@pytest.mark.parametrize("max_bins", [2, 255])
def test_missing_constant_and_infinite_columns(max_bins):
    X, y = table()
    only_gaps_tell = np.where(y > 1, np.nan, 1.0)
    infinite = np.r_[np.inf, -np.inf, X[2:, 0]]
    X = np.c_[np.full(len(y), np.nan), np.ones(len(y)), only_gaps_tell, infinite, with_gaps(X)]
    # scikit-learn can bin a column without any value only as categories.
    ours, _ = check_parity("squared", X, y, max_bins=max_bins, categorical_features=[0])
    assert trees(ours)[0].nodes[0]["feature_idx"] == 2


def test_gaps_that_training_never_saw():
    X, y = table()
    ours, theirs = fit_both("squared", X, y)
    assert_allclose(ours.predict(with_gaps(X)), theirs.predict(with_gaps(X)), atol=1e-6)


@pytest.mark.parametrize("count", [2, 40, 255])
def test_rare_missing_and_unknown_categories(count):
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(count), (count * rng.random(3000) ** 2).astype(int)]
    y = rng.normal(size=count)[codes] + rng.normal(size=len(codes))
    X = with_gaps(np.c_[rng.normal(size=len(y)), 3 * codes], 0.1)
    ours, theirs = check_parity("squared", X, y + np.isnan(X[:, 1]), categorical_features=[1])
    unknown = [[0, 1], [0, 9999], [0, -1], [0, np.nan]]
    assert len(set(ours.predict(unknown))) == 1
    assert_allclose(ours.predict(unknown), theirs.predict(unknown), atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_one_category_against_the_missing_values(sign):
    """scikit-learn stores an empty set for this split, so the targets are the reference."""
    X, y = np.c_[[0.0, np.nan] * 50], sign * np.array([0.0, 1.0] * 50)
    ours, _ = fit_both("squared", X, y, categorical_features=[0], learning_rate=1.0, max_iter=1)
    assert_allclose(ours.predict(X), y, atol=1e-12)


@slow
def test_many_classes_and_one_without_weight():
    X, signal = table()
    y = np.argsort(np.argsort(signal)) // 50
    options = {"max_iter": 1, "max_leaf_nodes": 2, "early_stopping": True}
    check_parity("multiclass", X, y, weights(), **options)
    pair = fit_both("multiclass", X, y % 3, weights() * (y % 3 > 0), max_leaf_nodes=2)
    assert_allclose(*(own.predict_proba(X) for own in pair), atol=1e-6)


def test_pandas_categories():
    X, y = table("binary")
    frame = pd.DataFrame(X[:, :4], columns=list("abcd"))
    codes = np.nan_to_num(with_gaps(X[:, 4]), nan=-1).astype(int)
    frame.insert(2, "kind", pd.Categorical.from_codes(codes, list("zyxwvutsrqponm")))
    ours, _ = check_parity("binary", frame, y)
    assert any(tree.nodes["is_categorical"].any() for tree in trees(ours))


@slow
@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.1, 1: 7.0}], ids=["balanced", "dict"])
def test_class_weight(class_weight):
    X, y = table("binary")
    check_parity("binary", X, y.astype(int), weights(), class_weight=class_weight)


@slow
@pytest.mark.parametrize(
    ("loss", "load", "metric"),
    [
        ("squared", datasets.load_diabetes, mean_squared_error),
        ("poisson", datasets.load_diabetes, mean_poisson_deviance),
        ("binary", datasets.load_breast_cancer, log_loss),
        ("multiclass", datasets.load_iris, log_loss),
    ],
)
def test_held_out_loss_on_real_data(loss, load, metric):
    X, y = load(return_X_y=True)
    method, totals = "predict_proba" if metric is log_loss else "predict", np.zeros(2)
    for train, test in KFold(2, shuffle=True, random_state=0).split(X):
        pair = fit_both(loss, X[train], y[train], max_iter=30, max_leaf_nodes=31)
        totals += [metric(y[test], getattr(own, method)(X[test])) for own in pair]
    assert totals[0] == pytest.approx(totals[1], rel=0.01)
