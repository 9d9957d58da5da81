"""Sparse rows and queries on a GPU get float64's neighbours, whatever their ties."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, neighbors
from sklearn.preprocessing import normalize

import scrygpu
from distance_support import peaks, reference
from scrygpu import NearestNeighbors
from scrygpu._algorithms.neighbors import sparse_index, sparse_scan
from scrygpu._algorithms.neighbors.sparse_metric import SparseMetric

pytestmark = pytest.mark.filterwarnings("error")
each_metric = pytest.mark.parametrize("name", ["euclidean", "cosine"])
ROWS, QUERIES = 700, 18


def counts(rng, rows, width=200, words=3):
    """Some rows are empty, and most pairs share no column."""
    X = np.zeros((rows, width))
    np.add.at(X, (rng.integers(rows, size=words * rows), rng.integers(width, size=words * rows)), 1)
    return X


def one_hot(rng, rows):
    return np.hstack([np.eye(n)[rng.integers(n, size=rows)] for n in (1, 2, 200)])


def weights(rng, rows):
    return counts(rng, rows, words=2) * rng.uniform(1, 9, 200)


def with_long_rows(rng, rows):
    X = np.pad(weights(rng, rows), ((0, 0), (0, 400)))
    X[::50] = rng.random(X[::50].shape)
    return X


KINDS = {
    "counts": counts,
    "one-hot": one_hot,
    "one-hot with gaps": lambda rng, n: one_hot(rng, n) * (rng.random((n, 203)) < 0.9),
    "tf-idf": lambda rng, n: normalize(weights(rng, n)),
    "float32 tf-idf": lambda rng, n: normalize(weights(rng, n).astype(np.float32)),
    "signed": lambda rng, n: counts(rng, n) * rng.choice([-1, 1], (n, 200)),
    "hashed": lambda rng, n: normalize(weights(rng, n) * rng.choice([-1, 1], (n, 200))),
    "copies": lambda rng, n: weights(rng, 9)[rng.integers(9, size=n)],
    "beside a date": lambda rng, n: np.c_[one_hot(rng, n), 1.7e9 + 3 * rng.random(n)],
    "row scales": lambda rng, n: weights(rng, n) * 10.0 ** rng.integers(-30, 30, (n, 1)),
    "long rows": with_long_rows,
    "zeros": lambda rng, n: np.zeros((n, 3)),
}


def make(kind, rows=ROWS):
    both = KINDS[kind](np.random.default_rng(len(kind)), rows + QUERIES)
    X, Y = both[:rows], both[rows:]
    Y[::3] = X[: len(Y[::3])]
    return X, Y


def searcher(name, X, **params):
    return NearestNeighbors(metric=name, device="gpu", **params).fit(sparse.csr_array(X))


def assert_near(exact, distances, rows):
    rtol = 1e-12 if distances.dtype == np.float64 else 1e-7
    assert (np.diff(np.sort(rows, axis=1), axis=1) > 0).all(), "a repeated neighbour"
    assert_allclose(distances, np.sort(exact, axis=1)[:, : rows.shape[1]], rtol, 1e-30)
    assert_allclose(distances, np.take_along_axis(exact, rows, 1), rtol, 1e-30)


@each_metric
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_float64s_and_the_host_measures_few(gpu, monkeypatch, name, kind):
    (X, Y), measured, inner = make(kind), [], SparseMetric.between_pairs
    monkeypatch.setattr(
        SparseMetric, "between_pairs", lambda *args: measured.append(len(args[2])) or inner(*args)
    )
    exact, model, k = reference(name, Y, X), searcher(name, X), 25
    with scrygpu.profile() as p:
        distances, rows = model.kneighbors(sparse.csr_array(Y), k)
    assert p.dispatches
    assert_near(exact, distances, rows)
    # Float32 cannot order these.
    if (kind, name) not in [("beside a date", "cosine"), ("row scales", "euclidean")]:
        assert "could not settle" not in str(p)
        assert sum(measured) <= 2.5 * k * len(Y)
        metric = model._index._measure
        assert_array_equal(rows, metric.nearest(metric.points(Y), k).rows)


@each_metric
@pytest.mark.parametrize("kind", ["counts", "one-hot with gaps", "signed"])
def test_ties_go_to_the_earlier_row(gpu, name, kind):
    X, Y = make(kind)
    products, squares = Y @ X.T, np.square(X).sum(axis=1)
    if name == "cosine":
        keys = -products * np.abs(products) / np.maximum(squares, 1)
    else:
        keys = squares - 2 * products
    model = searcher(name, X)
    for k in (1, 40, len(X)):
        rows = model.kneighbors(sparse.csr_array(Y), k, return_distance=False)
        assert_array_equal(rows, np.argsort(keys, axis=1, kind="stable")[:, :k])


@each_metric
def test_rows_that_share_no_column_win_where_all_others_point_away(gpu, name):
    X = np.zeros((900, 4))
    X[:800, 0], X[800:, 1] = -np.linspace(1, 2, 800), np.linspace(2, 2.1, 100)
    Y = np.array([[5.0, 0, 0, 0], [5, 0, 0, 1]])
    distances, rows = searcher(name, X).kneighbors(Y, 3)
    assert_array_equal(rows, [[800, 801, 802]] * 2)
    assert_near(reference(name, Y, X), distances, rows)


@each_metric
@pytest.mark.parametrize("kind", ["counts", "hashed", "row scales"])
def test_a_radius_includes_its_edge(gpu, name, kind):
    X, Y = make(kind, 200)
    exact, model, queries = reference(name, Y, X), searcher(name, X), sparse.csr_array(Y)
    measured, order = model.kneighbors(queries, len(X))
    for radius in (0, measured[1, 4], 1):
        distances, rows = model.radius_neighbors(queries, radius, sort_results=True)
        alone = model.radius_neighbors(queries, radius, return_distance=False)
        for i, own in enumerate(order):
            assert_array_equal(rows[i], own[measured[i] <= radius])
            assert_array_equal(alone[i], np.sort(rows[i]))
            assert_allclose(distances[i], exact[i, rows[i]], 1e-12, 1e-30)


@pytest.mark.parametrize("limit", ["binding", "memory"])
def test_rows_beyond_a_limit_are_cut_into_blocks_or_streamed(gpu, monkeypatch, limit):
    (X, Y), settings = make("hashed", 1500), {"strict": True}
    monkeypatch.setattr(sparse_scan, "MOST_QUERIES", 10)
    if limit == "binding":
        monkeypatch.setattr(gpu, "max_elements", 9000)
    else:
        settings["memory_limit"] = gpu.held_bytes + 70_000
    with scrygpu.config_context(**settings):
        model, exact = searcher("cosine", X), reference("cosine", Y, X)
        assert_near(exact, *model.kneighbors(sparse.csr_array(Y)))
        assert_array_equal(model.radius_neighbors_graph(Y, 0.6).toarray(), exact <= 0.6)
    rows = model._index._on_gpu.rows
    assert len(rows.parts) > 1
    assert rows.is_resident == (limit == "binding")


@each_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dense", ["neither", "rows", "queries"])
def test_the_estimators_answer_as_scikit_learns(gpu, monkeypatch, name, dtype, dense):
    monkeypatch.setattr(sparse_index, "_DENSE_QUERIES", 200)
    rng = np.random.default_rng(0)
    X, Y = ((rng.random((n, 30)) * (rng.random((n, 30)) < 0.4)).astype(dtype) for n in (80, 9))
    X = X if dense == "rows" else sparse.csc_matrix(X)
    Y, y = Y if dense == "queries" else sparse.coo_array(Y), rng.integers(3, size=80)
    for kind, params, calls in [
        ("KNeighborsClassifier", {}, [("predict_proba", Y), ("kneighbors", Y), ("kneighbors",)]),
        ("KNeighborsRegressor", {"weights": "distance"}, [("predict", Y)]),
        ("NearestNeighbors", {}, [("radius_neighbors_graph", Y, 0.7 + 1.3 * (name != "cosine"))]),
    ]:
        want = getattr(neighbors, kind)(metric=name, **params).fit(X, y)
        got = getattr(scrygpu, kind)(metric=name, device="gpu", **params).fit(X, y)
        assert got.device_ == "gpu"
        for method, *args in calls:
            with scrygpu.profile() as p:
                ours = getattr(got, method)(*args)
            assert p.dispatches
            theirs = getattr(want, method)(*args)
            if sparse.issparse(ours):
                ours, theirs = ours.toarray(), theirs.toarray()
            assert_allclose(ours, theirs, 2e-5)
            assert ours[0].dtype == theirs[0].dtype


@each_metric
def test_dbscan_gives_scikit_learns_labels(gpu, name):
    X, mass = sparse.csr_array(make("tf-idf", 400)[0]), np.arange(400) % 3
    params = {"metric": name, "eps": 0.45, "min_samples": 3}
    want = cluster.DBSCAN(**params).fit(X, sample_weight=mass)
    got = scrygpu.DBSCAN(**params, device="gpu").fit(X, sample_weight=mass)
    assert (got.device_, want.labels_.max() > 3) == ("gpu", True)
    assert_array_equal(got.labels_, want.labels_)
    assert_array_equal(got.components_.toarray(), want.components_.toarray())


def test_unsorted_repeated_and_zero_entries_count_as_their_sums_and_stay(gpu):
    X = sparse.csr_array(([1, 2, 0, 3, -3, 4, 5], [2, 0, 1, 1, 1, 2, 2], [0, 3, 5, 7]), (3, 3))
    model, before = NearestNeighbors(n_neighbors=3, device="gpu").fit(X), X.indices.copy()
    assert_near(reference("euclidean", X.toarray(), X.toarray()), *model.kneighbors(X))
    assert_array_equal(X.indices, before)


def test_memory_follows_the_entries_and_not_the_width(gpu):
    X = sparse.csr_array(make("tf-idf")[0])
    wide = sparse.csr_array((X.data, X.indices.astype(np.int64) << 32, X.indptr), (ROWS, 2**40))
    want, model, found = searcher("cosine", X).kneighbors(X[:9]), searcher("cosine", wide), []
    assert (peaks(lambda: found.extend(model.kneighbors(wide[:9])))[[0, 2]] < 2**20).all()
    assert_array_equal(found, want)
    assert b"scrygpu._" not in pickle.dumps(model)


def test_bad_input_gets_scikit_learns_errors(gpu):
    X = sparse.csr_array(make("counts", 20)[0])
    model = searcher("euclidean", X)
    for queries, message in [(X * np.nan, "NaN"), (X[:, :5], "5 features"), (X[:0], "0 sample")]:
        with pytest.raises(ValueError, match=message):
            model.kneighbors(queries)
    with pytest.raises(ValueError, match="n_neighbors <= n_samples_fit"):
        model.kneighbors(X, 21)
    with pytest.warns(scrygpu.FallbackWarning, match="longer than 1e67"):
        assert_allclose(model.kneighbors(X[:1] * 1e90)[0] / 1e90, np.linalg.norm(X[:1].data))


@each_metric
def test_on_the_cpu_scikit_learn_searches(name):
    X, Y = map(sparse.csr_array, make("counts", 50))
    want = neighbors.NearestNeighbors(metric=name).fit(X)
    with scrygpu.profile() as p:
        assert_array_equal(NearestNeighbors(metric=name).fit(X).kneighbors(Y), want.kneighbors(Y))
    assert not p.dispatches
    assert "scikit-learn" in p.decisions[-1].reason
