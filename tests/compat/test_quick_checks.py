"""The short cuts past scikit-learn's checks let nothing through that it would refuse."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster, linear_model, neighbors
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu._algorithms.kmeans import conditioning
from scrygpu._compat.quick_checks import seems_finite
from scrygpu._runtime.host import thread_count

X = np.random.default_rng(0).normal(size=(900, 20))
y = np.arange(len(X)) % 3
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def spoilt(dtype):
    for row, value in [(0, np.nan), (401, np.inf), (898, -np.inf), (898, np.nan)]:
        bad = X.astype(dtype)
        bad[row, 7] = value
        yield bad


def error_of(call, *args):
    with pytest.raises(ValueError, match=r"\w") as caught:
        call(*args)
    return str(caught.value)


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("size", [1, 2**13, 2**14 + 5])
def test_every_value_is_looked_at(size, threaded):
    assert seems_finite(np.ones(size), threaded=threaded)
    for place in (0, size // 2, size - 1):
        assert not seems_finite(np.where(np.arange(size) == place, np.nan, 1), threaded=threaded)


@each_dtype
@pytest.mark.parametrize("method", ["predict", "score", "transform"])
def test_k_means_refuses_what_scikit_learn_does(dtype, method):
    kinds = scrygpu.KMeans, cluster.KMeans
    ours, theirs = (getattr(kind(3, max_iter=1).fit(X.astype(dtype)), method) for kind in kinds)
    for bad in [*spoilt(dtype), X[:, 1:], X[:0], X[0]]:
        assert error_of(ours, bad) == error_of(theirs, bad)


def test_finite_values_whose_squares_overflow_are_taken():
    huge = X.astype(np.float32) * np.float32(1e25)
    model = scrygpu.KMeans(3, random_state=0).fit(huge)
    assert_array_equal(model.predict(huge), model.labels_)
    found = scrygpu.NearestNeighbors(n_neighbors=1).fit(huge).kneighbors(huge[:5])[1]
    assert_array_equal(found[:, 0], np.arange(5))


@each_dtype
def test_neighbours_refuse_what_scikit_learn_does(dtype):
    ours, theirs = scrygpu.KNeighborsRegressor().fit, neighbors.KNeighborsRegressor().fit
    for data in [*((bad, y) for bad in spoilt(dtype)), (X, np.where(y, y, np.nan))]:
        assert error_of(ours, *data) == error_of(theirs, *data)


@each_dtype
@pytest.mark.parametrize("limit", [None, 2**16])
@pytest.mark.slow
def test_a_logistic_fit_finds_nan_as_it_measures_the_features(gpu, dtype, limit):
    ours, theirs = scrygpu.LogisticRegression(device="gpu"), linear_model.LogisticRegression()
    with scrygpu.config_context(memory_limit=limit, strict=True):
        for bad in spoilt(dtype):
            assert error_of(ours.fit, bad, y) == error_of(theirs.fit, bad, y)
    assert not hasattr(ours, "classes_")


def test_vetting_centres_wakes_no_blas_threads(monkeypatch):
    seen = []
    monkeypatch.setattr(conditioning, "_resolves", lambda *_: seen.append(thread_count()))
    with threadpool_limits(2, "blas"):
        conditioning.products_can_assign(X[:100])
    assert seen == [1]
