"""The neighbours' steps take Arrays, NumPy's integers, subclasses and scikit-learn's classes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as plain

import scrygpu
from distance_support import METRICS, assert_nearest, brute, make
from scrygpu import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, to_device
from scrygpu._compat.neighbors import steps
from scrygpu._compat.private import common

X, Y = (x.astype(np.float32) for x in make("plain", 2000, 300, 128))
y = np.arange(len(X)) % 3


@pytest.mark.quick_gpu
@pytest.mark.parametrize(("offset", "binding"), [(0, 2**24), (1000, 2**24), (1000, 10**5)])
def test_arrays_are_searched_where_they_lie(gpu, monkeypatch, offset, binding):
    monkeypatch.setattr(gpu, "max_elements", binding)
    rows, queries = (to_device(x + offset, "gpu") for x in (X, Y))
    want = KNeighborsClassifier(device="cpu").fit(X + offset, y)
    with scrygpu.profile() as p:
        model = KNeighborsClassifier().fit(rows, y)
    assert model.device_ == "gpu"
    assert max(p.bytes_uploaded, p.bytes_downloaded) < X.nbytes / 10
    with scrygpu.profile() as p:
        shares = model.predict_proba(queries)
        found = model.kneighbors(queries[:9])
    assert p.dispatches
    assert max(p.bytes_uploaded, p.bytes_downloaded) < Y.nbytes / 2
    assert_array_equal(shares, want.predict_proba(Y + offset))
    assert_nearest(brute("euclidean", Y[:9] + offset, X + offset), *found)
    for copied in (pickle.loads(pickle.dumps(model)), model.to_sklearn()):
        assert_array_equal(copied._fit_X, X + offset, strict=True)
        assert copied.algorithm == "auto"


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning")
def test_arrays_of_every_kind_get_exact_answers(gpu, name):
    for kind in ("plain", "sites", "row scales", "near duplicates", "duplicates", "sorted"):
        rows, queries = (np.float32(x.clip(-1e38, 1e38)) for x in make(kind, 400, 9, 7))
        model = NearestNeighbors(metric=name, **METRICS[name]).fit(to_device(rows, "gpu"))
        exact, resident = brute(name, queries, rows), to_device(queries, "gpu")
        assert_nearest(exact, *model.kneighbors(resident))
        radius = float(np.median(exact))
        graph = model.radius_neighbors_graph(resident, radius)
        assert_array_equal(graph.toarray(), exact <= radius, kind)
        if name != "cosine":  # whose float32 result has fewer digits
            matrix = scrygpu.pairwise_distances(resident, rows, name, **METRICS[name])
            assert_allclose(matrix, exact.astype(matrix.dtype), 1e-5, 1e-44, err_msg=kind)
        assert_nearest(exact, *model.set_params(device="cpu").kneighbors(resident))


def test_an_array_comes_down_once_when_all_its_rows_are_needed(gpu):
    model = NearestNeighbors(n_neighbors=2).fit(to_device(X[:400], "gpu"))
    with scrygpu.profile() as p:
        found = [model.kneighbors() for _ in range(2)]
    assert sum(d.code == "float64" for d in p.decisions) == 1
    assert_array_equal(found, [NearestNeighbors(n_neighbors=2).fit(X[:400]).kneighbors()] * 2)


def test_a_distance_matrix_of_arrays_moves_only_the_result(gpu):
    rows, queries = (to_device(x, "gpu") for x in (X, Y[1:3]))
    with scrygpu.profile() as p:
        matrix = scrygpu.pairwise_distances(rows, queries)
    assert p.dispatches
    assert max(p.bytes_uploaded, p.bytes_downloaded) < X.nbytes / 10
    assert_allclose(matrix, brute("euclidean", X, Y[1:3]), 1e-5)


@pytest.mark.parametrize("narrow", [np.int16, np.uint8])
def test_narrow_integers_count_as_pythons_do(device, narrow):
    rows, queries = X[:400, :20], Y[:, :20]
    got, want = (
        KNeighborsRegressor(k, device=device).fit(rows, y[:400]) for k in (narrow(255), 255)
    )
    index = got._index
    assert_array_equal(got.predict(queries), want.predict(queries))
    assert_array_equal(got.kneighbors(None, narrow(255)), want.kneighbors())
    for k in (None, narrow(255)):
        assert (got.kneighbors_graph(queries, k) != want.kneighbors_graph(queries)).nnz == 0
    assert (got._index, type(got.n_neighbors)) == (index, narrow)


def test_a_loaded_model_uploads_its_rows_once(gpu):
    model = pickle.loads(pickle.dumps(KNeighborsClassifier(np.int16(3), device="gpu").fit(X, y)))
    model.predict(Y[:1])
    with scrygpu.profile() as p:
        model.predict(Y[:1])
    assert p.dispatches
    assert p.bytes_uploaded < X.nbytes / 100


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_predictions_rest_on_a_subclasss_search(kind):
    class Second(kind):
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return super().kneighbors(X, 2, False)[:, 1:]

    second = np.argsort(brute("euclidean", Y, X[:50]), axis=1)[:, 1]
    assert_array_equal(Second().fit(X[:50], y[:50]).predict(Y), y[second])


def test_the_steps_serve_scikit_learns_own_class(gpu):
    want = plain.KNeighborsRegressor().fit(X[:99], y[:99])
    with scrygpu.config_context(device="gpu"):
        for model in (steps.fit(plain.KNeighborsRegressor(), X[:99], y[:99]), want):
            with scrygpu.profile() as p:
                got = steps.predict(model, "predict", Y)
            assert p.dispatches
            assert_allclose(got, want.predict(Y))


def test_a_trees_threads_give_the_same_answers():
    one, three = (NearestNeighbors(n_jobs=n, device="cpu").fit(X[:, :3]) for n in (1, 3))
    assert_array_equal(three.kneighbors(Y[:, :3]), one.kneighbors(Y[:, :3]))
    assert (
        three.radius_neighbors_graph(Y[:2, :3]) != one.radius_neighbors_graph(Y[:2, :3])
    ).nnz == 0


def test_a_private_name_that_has_moved_leaves_the_work_to_scikit_learn(monkeypatch):
    monkeypatch.setitem(vars(common), "missing", "a name has moved")
    with scrygpu.profile() as p:
        got = KNeighborsClassifier().fit(X, y).predict(Y)
        scrygpu.DBSCAN().fit(Y)
    assert [d.reason for d in p.decisions] == ["a name has moved; using scikit-learn"] * 3
    assert_array_equal(got, plain.KNeighborsClassifier().fit(X, y).predict(Y))


def test_an_override_is_called_on_the_users_own_object():
    class Noting(KNeighborsClassifier):
        def kneighbors(self, *args, **kwargs):
            self.was_asked = True
            return super().kneighbors(*args, **kwargs)

    model = Noting(np.int64(5), device="cpu").fit(X, y)
    model.predict(Y)
    assert model.was_asked


def test_each_outputs_classes_may_be_a_list():
    model = KNeighborsClassifier(device="cpu").fit(X, np.c_[y % 2, y])
    want, model.classes_ = model.predict(Y), [[0, 1], [0, 1, 2]]
    assert_array_equal(model.predict(Y), want)
