"""Inputs of the kinds on which float32 distances have publicly gone wrong. All are synthetic."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

import scrygpu
from distance_support import assert_nearest_up_to_ties
from scrygpu import KNeighborsClassifier, KNeighborsRegressor, pairwise_distances
from support import NO_DRIVER, run_python


@pytest.fixture
def rng():
    return np.random.RandomState(7)


def check_neighbours(device, X, Y, k):
    found = scrygpu.NearestNeighbors(n_neighbors=k, device=device).fit(X).kneighbors(Y)
    assert_nearest_up_to_ties(cdist(Y.astype(float), X.astype(float)), *found)


def three_groups(rng):
    y = np.arange(120) % 3
    return rng.randn(120, 4) * [1.0, 0.8, 0.6, 0.4] + 4.0 * np.eye(3, 4)[y], y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_metres_from_the_earths_centre(device, rng, dtype):
    places = ([3.1e6, -4.7e6, 2.9e6] + rng.uniform(-60, 60, (450, 3))).astype(dtype)  # noqa: RUF005
    check_neighbours(device, places[:400], places[400:], 4)


def test_two_distant_sites(device, rng):
    X = rng.randn(600, 6)
    X[:, 0] += np.where(np.arange(600) % 2, 3e4, -3e4)
    X = X.astype(np.float32)
    check_neighbours(device, X, X[:60] + np.float32(0.125), 5)


@pytest.mark.parametrize(("n", "k"), [(255, 33), (256, 32), (257, 64), (7, 7), (1100, 1030)])
def test_tile_edges_and_large_k(device, rng, n, k):
    check_neighbours(device, rng.rand(n, 3), rng.rand(n if k < 100 else 5, 3), k)


def test_a_tied_vote_goes_to_the_first_class(device):
    model = KNeighborsClassifier(2, device=device)
    model.fit([[0.0], [1.0], [50.0], [51.0]], ["pear", "fig", "fig", "pear"])
    assert_array_equal(model.predict([[0.1], [0.9], [50.1], [50.9]]), "fig")


def test_string_labels_with_a_manhattan_scan(device, rng):
    X, code = three_groups(rng)
    names, Y = np.array(["ash", "elm", "oak"]), rng.randn(30, 4) * 3
    got = KNeighborsClassifier(p=1, algorithm="brute", device=device).fit(X, names[code])
    want = KNeighborsClassifier(p=1).to_sklearn().fit(X, code)
    assert_array_equal(got.predict(Y), names[want.predict(Y)])
    assert_allclose(got.predict_proba(Y), want.predict_proba(Y))


def test_equal_rows_are_at_distance_zero(device, rng):
    X = rng.randn(90, 40).astype(np.float32) * 2
    want = cdist(X.astype(float), X.astype(float))
    assert_allclose(pairwise_distances(X, device=device), want, rtol=1e-5)
    assert_allclose(pairwise_distances(X, X[::-1].copy(), device=device), want[:, ::-1], rtol=1e-5)


def test_the_cosine_of_integers_with_a_zero_row(device, rng):
    X = rng.randint(0, 6, (30, 5))
    X[4] = 0
    want = metrics.pairwise_distances(X.astype(float), metric="cosine")
    assert_allclose(pairwise_distances(X, metric="cosine", device=device), want, atol=2e-6)


@pytest.mark.parametrize("env", [NO_DRIVER, {}], ids=["no GPU", "GPU"])
@pytest.mark.slow
def test_a_pickle_predicts_in_a_fresh_process(gpu, rng, tmp_path, env):
    X, y = three_groups(rng)
    model = KNeighborsRegressor(device="gpu").fit(X, y)
    with scrygpu.profile() as p:
        want = model.predict(X)
    assert p.dispatches
    (tmp_path / "in.pkl").write_bytes(pickle.dumps((model, X)))
    code = """
        import pickle, numpy
        model, X = pickle.load(open("in.pkl", "rb"))
        numpy.save("out.npy", model.predict(X))
    """
    run_python(code, env=env, cwd=tmp_path)
    assert_array_equal(np.load(tmp_path / "out.npy"), want)


@pytest.mark.parametrize("workers", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_a_grid_search_with_two_jobs(device, rng, workers):
    X, y = three_groups(rng)
    y = y + X[:, 3]
    grid = {"param_grid": {"n_neighbors": [1, 4, 30]}, "cv": 2, "error_score": "raise"}
    model = KNeighborsRegressor(device=device)
    model.fit(X, y).predict(X)  # the parent already holds the device
    with joblib.parallel_config(backend=workers):
        got = GridSearchCV(model, n_jobs=2, **grid).fit(X, y)
    want = GridSearchCV(model.to_sklearn(), **grid).fit(X, y)
    assert_allclose(got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"])


@pytest.mark.parametrize("p", [1.01, 1.5])
def test_minkowski_keeps_a_margin_at_scales_where_pow_loses_digits(device, rng, p):
    X = (rng.normal(size=(200, 2)) * 10.0 ** rng.randint(-28, 28, (200, 1))).astype(np.float32)
    got = scrygpu.pairwise_distances(X, metric="minkowski", p=p, device=device)
    np.testing.assert_allclose(got, cdist(X, X, "minkowski", p=p), rtol=2.5e-6)
