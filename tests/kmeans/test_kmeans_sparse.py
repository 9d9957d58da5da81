"""KMeans on sparse rows on a GPU, against scikit-learn in float64."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as plain
from sklearn.preprocessing import normalize

import scrygpu
from scrygpu import KMeans
from scrygpu._algorithms.kmeans.sparse_matrix import SparseMatrix, SparseSums

pytestmark = pytest.mark.usefixtures("gpu")


def topics(rows=500, width=150, density=0.08):
    rng = np.random.default_rng(0)
    likely = rng.random((5, width)) < 0.3
    present = rng.random((rows, width)) < density * (0.2 + 3 * likely[np.arange(rows) % 5])
    return sparse.csr_array(present * rng.lognormal(0, 0.3, (rows, width)))


def one_hot():
    codes = np.random.default_rng(0).integers(12, size=(400, 3))
    return sparse.csr_array(np.eye(12)[codes].reshape(400, -1))


def uneven():
    X = topics(200, 1500, 0.01).toarray()
    X[:20], X[50] = 0, 0.1
    return sparse.csr_array(X)


def assert_as_sklearn(X, weights=None, **params):
    params = {"n_clusters": 5, "random_state": 0, "max_iter": 12} | params
    wide = X.tocsr().astype(float)
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        got = KMeans(**params, device="gpu").fit(X, sample_weight=weights)
        labels, distances = got.predict(X), got.transform(X)
        score = got.score(X, sample_weight=weights)
    want = plain.KMeans(**params).fit(wide, sample_weight=weights)
    assert p.dispatches
    assert (got.device_, got.n_iter_) == ("gpu", want.n_iter_)
    assert_array_equal(got.labels_, want.labels_, strict=True)
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    assert got.cluster_centers_.dtype == distances.dtype == dtype
    tolerance, scale = 1e-7 if dtype == np.float32 else 1e-12, np.median(np.abs(wide.data))
    assert_allclose(got.cluster_centers_, want.cluster_centers_, tolerance, 1e-14 * scale)
    assert got.inertia_ == pytest.approx(want.inertia_, rel=1e-11, abs=0)
    want.cluster_centers_ = got.cluster_centers_.astype(float)
    assert_array_equal(labels, want.predict(wide), strict=True)
    assert_allclose(distances, want.transform(wide), 1e-5, 1e-6 * scale)
    assert score == pytest.approx(want.score(wide, sample_weight=weights), rel=1e-11, abs=0)
    return p


FAR = np.vstack([np.full((1, 150), 1e15), topics()[:3].toarray(), np.full((1, 150), -60)])
CASES = {
    "default": {},
    "float32": {"X": topics().astype(np.float32)},
    "many clusters": {"n_clusters": 21, "max_iter": 3},
    "one cluster": {"n_clusters": 1},
    "weights": {"weights": np.random.default_rng(1).uniform(-1, 4, 500).clip(0)},
    "restarts": {"init": "random", "n_init": 2, "tol": 0},
    "callable": {"init": lambda X, count, random_state: X[:count].toarray() / 2, "n_init": 1},
    "empty clusters": {"init": FAR},
    "rows at right angles": {"X": normalize(topics(300, 2000, 0.004))},
    "one-hot": {"X": one_hot()},
    "empty and long rows": {"X": uneven()},
    "integers by columns": {"X": sparse.csc_matrix((9 * topics()).astype(int))},
    "huge": {"X": topics() * 1e100},
    "tiny": {"X": topics() * 1e-100},
}


@pytest.mark.parametrize("case", CASES)
def test_sparse_rows_are_clustered_as_in_float64(case):
    assert_as_sklearn(**{"X": topics()} | CASES[case])


def test_the_gpu_settles_ordinary_rows(monkeypatch):
    for name in ("nearest_centres", "measure"):
        real, asked = getattr(SparseMatrix, name), []

        def spy(self, rows, *rest, real=real, asked=asked):
            asked.append(len(rows))
            assert sum(asked) < 50
            return real(self, rows, *rest)

        monkeypatch.setattr(SparseMatrix, name, spy)
    assert_as_sklearn(topics())


def test_rows_stream_under_a_memory_limit(gpu):
    limit = gpu.held_bytes + 60_000
    with scrygpu.config_context(memory_limit=limit):
        p = assert_as_sklearn(topics(), max_iter=2)
    assert p.peak_device_bytes <= limit
    assert p.bytes_uploaded > 8 * 8 * topics().nnz


def test_centres_past_one_binding_go_in_panels(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", 600)
    assert_as_sklearn(topics(100), n_clusters=6, max_iter=2)


def test_wide_rows_are_never_dense():
    X = topics(2000)
    X = sparse.csr_array((X.data, X.indices * 3000, X.indptr), shape=(2000, 450_000))
    KMeans(2, max_iter=1, device="gpu").fit(topics())
    tracemalloc.start()
    try:
        with scrygpu.profile() as p:
            model = KMeans(2, max_iter=2, random_state=0, device="gpu").fit(X)
        assert tracemalloc.get_traced_memory()[1] < 8 * model.cluster_centers_.nbytes
    finally:
        tracemalloc.stop()
    assert p.dispatches
    assert p.bytes_uploaded < 16 * X.nnz, "columns that no row uses stay on the host"


def test_repeated_and_unsorted_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix(([1.0, 2, 3, 4, 9], [2, 0, 2, 1, 1], [0, 3, 4, 5]), shape=(3, 3))
    model = KMeans(2, init=[[2, 0, 4], [0, 5, 0]], device="gpu").fit(X)
    assert_array_equal(X.indices, [2, 0, 2, 1, 1])
    assert_array_equal(model.cluster_centers_, [[2, 0, 4], [0, 6.5, 0]])
    assert_allclose(model.transform(X), cdist(X.toarray(), model.cluster_centers_), 1e-5)
    assert_array_equal(model.predict(sparse.csr_array((2, 3))), [0, 0])


def test_an_outlier_that_passes_through_spoils_no_sum():
    X = topics().toarray()
    X[7] = 1e30
    sums = SparseSums(SparseMatrix(sparse.csr_array(X)), np.ones(500), np.zeros(500, np.int32), 2)
    sums.move(np.array([7]), np.array([1]))
    assert_allclose(sums.means(), [np.delete(X, 7, 0).mean(axis=0), X[7]], 1e-12)
