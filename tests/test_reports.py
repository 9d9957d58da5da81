"""Inputs of the kinds on which GPU and float32 estimators have publicly gone wrong.

Every input is synthetic, and the right values come from scikit-learn in float64.
"""

import copy
import multiprocessing
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from benchmarks.estimators import ESTIMATORS, as_queries

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NETWORK = {"hidden_layer_sizes": (8,), "random_state": 3, "learning_rate_init": 0.02}
# Below the root, three classes leave splits with equal gains, between which rounding decides.
TREES = {"max_iter": 3, "max_leaf_nodes": 2, "random_state": 3}
SMALL = {name: row.params for name, row in ESTIMATORS.items() if "estimator" not in row.params}
SMALL |= {
    "KMeans": {"n_clusters": 3, "random_state": 3},
    "MLPClassifier": NETWORK | {"max_iter": 3},
    "MLPRegressor": NETWORK | {"max_iter": 3},
    "DBSCAN": {"eps": 1.1},
    "LogisticRegression": {},
    "PCA": {"n_components": 3},
    "HistGradientBoostingClassifier": TREES,
    "HistGradientBoostingRegressor": TREES | {"max_leaf_nodes": 3},
}
"""The table's parameters, but for those that do not suit the four features here."""

each_estimator = pytest.mark.parametrize("name", SMALL)


def ours(name, device, **params):
    return getattr(scrygpu, name)(**SMALL[name] | params, device=device)


def theirs(name, **params):
    """scikit-learn's model, or ours on the CPU where a seed gives other draws."""
    model = ours(name, "cpu", **params)
    return model if ESTIMATORS[name].own_draws else model.to_sklearn()


def three_groups(rows=120):
    y = np.arange(rows) % 3
    noise = np.random.RandomState(7).randn(rows, 4)
    return noise * [1.0, 0.8, 0.6, 0.4] + 4.0 * np.eye(3, 4)[y], y


def output(model, X):
    if hasattr(model, "embedding_"):
        return model.embedding_ / np.abs(model.embedding_).max()
    for method in ("predict_proba", "transform", "predict"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(as_queries(model, X)))
    return model.kneighbors(X)[0] if hasattr(model, "kneighbors") else np.asarray(model.labels_)


# Any estimator


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "plain": np.copy,
    "read-only": read_only,
    "top of a Fortran array": lambda X: np.asfortranarray(np.vstack([X, -X]))[: len(X)],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f4"),
}


@each_estimator
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_untouched_inputs(device, name, layout):
    X, y = three_groups()
    X = X.astype(np.float32)
    want = output(theirs(name).fit(X.astype(float), y), X.astype(float))
    given, target = LAYOUTS[layout](X), y.copy()
    assert_allclose(output(ours(name, device).fit(given, target), given), want, atol=2e-3)
    assert_array_equal(given, X)
    assert_array_equal(target, y)


@each_estimator
def test_pandas_nullable_columns_and_target(device, name):
    X, y = three_groups()
    X[:, 3] = np.round(X[:, 3] * 3)
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"a": "Float64", "d": "Int64"})
    got = ours(name, device).fit(frame, pd.Series(y, dtype="Int64"))
    assert list(got.feature_names_in_) == list("abcd")
    assert_allclose(output(got, frame), output(theirs(name).fit(X, y), X), atol=2e-3)


@each_estimator
@pytest.mark.slow
def test_same_seed_same_bits(device, name):
    X, y = three_groups(1200 if name == "KernelRidge" else 3000)
    first, second = (output(ours(name, device).fit(X, y), X) for _ in range(2))
    assert_array_equal(first, second)


@each_estimator
@pytest.mark.skipif(sys.platform != "linux", reason="fork is only usual on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
def test_predict_in_a_forked_child(device, name):
    # A preloading web server. The child cannot use its parent's GPU, but it must still answer.
    X, y = three_groups()
    model = ours(name, device).fit(X, y)
    want = output(model, X)
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(output(model, X)), daemon=True)
    child.start()
    writer.close()
    try:
        assert reader.poll(30), "the child hung"
        assert_allclose(reader.recv(), want, atol=1e-4)
    finally:
        child.kill()
        child.join()


# Boosting


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_boosting_tells_apart_integers_that_float32_merges(device, kind):
    # Float32 holds only every eighth integer here, so no bin and no threshold may pass through it.
    ids = 91_000_000 + np.arange(240) % 6
    X, y, name = ids[:, None].astype(float), ids % 2, f"HistGradientBoosting{kind}"
    params = {"max_iter": 8, "max_leaf_nodes": 6}
    got, want = ours(name, device, **params).fit(X, y), theirs(name, **params).fit(X, y)
    assert_array_equal(got.predict(X).round(), y)
    assert_allclose(output(got, X), output(want, X), atol=1e-6)


# The MLP


@pytest.mark.parametrize("classes", [2, 3])
def test_mlp_early_stopping_with_string_labels(device, classes):
    X, code = three_groups(240)
    y = np.array(["low", "mid", "top"])[code % classes]
    params = {"early_stopping": True, "max_iter": 15, "batch_size": 64}
    got = ours("MLPClassifier", device, **params).fit(X, y)
    want = theirs("MLPClassifier", **params).fit(X, y)
    assert_array_equal(got.classes_, want.classes_)
    assert len(got.validation_scores_) == got.n_iter_
    assert got.score(X, y) >= want.score(X, y) - 0.05


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_mlp_partial_fit_resumes_after_a_pickle(device, solver):
    X, y = three_groups()
    got, want = ours("MLPRegressor", device, solver=solver), theirs("MLPRegressor", solver=solver)
    for step in range(6):
        if step in (2, 4):  # the optimiser's moments must travel too
            got = pickle.loads(pickle.dumps(got)) if step == 2 else copy.deepcopy(got)
        got.partial_fit(X, y)
        want.partial_fit(X, y)
    assert_allclose(got.predict(X), want.predict(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mlp_divergence_is_reported(device):
    rng = np.random.RandomState(7)
    X, y = rng.randn(100, 3) * 1e4, rng.randn(100) * 1e4
    params = {"solver": "sgd", "activation": "identity", "learning_rate_init": 1.0, "max_iter": 12}
    for model in (theirs("MLPRegressor", **params), ours("MLPRegressor", device, **params)):
        with pytest.raises(ValueError, match="non-finite"):
            model.fit(X, y)
