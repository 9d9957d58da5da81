"""However a sparse matrix is stored, both devices give the answers of its values in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, linear_model

from scrygpu import DBSCAN, KMeans, LogisticRegression, NearestNeighbors, pairwise_distances
from scrygpu._algorithms.kmeans.conditioning import dtype_for_sparse
from scrygpu._dispatch.sparse_rows import without_repeats

each_device = pytest.mark.parametrize("device", ["cpu", "gpu"])
each_format = pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])


def word_counts(rows=90, width=30, length=12):
    """An entry for each use of a word, which is how SciPy's manual builds such a matrix."""
    words = np.random.default_rng(0).integers(width, size=rows * length, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * length
    weights = np.random.default_rng(1).uniform(1, 2, width)
    return sparse.csr_array((weights[words], words, starts), (rows, width))


@pytest.mark.parametrize("width", [50, 2**40])
def test_only_a_matrix_with_repeats_is_copied(width):
    indices = np.tile(np.array([width - 1, 3, 0], np.int64), 20_000)
    X = sparse.csr_array((np.ones(60_000), indices, np.arange(20_001) * 3), (20_000, width))
    assert without_repeats(X) is X
    X.indices[-1] = width - 1
    assert_array_equal(without_repeats(X).data[-2:], [1, 2])
    assert X.nnz == 60_000


@each_device
@each_format
def test_k_means_adds_repeated_entries_up(device, kind):
    X = kind(word_counts())
    dense, count = X.toarray(), X.nnz
    got = KMeans(4, random_state=0, device=device).fit(X)
    want = cluster.KMeans(4, random_state=0).fit(sparse.csr_array(dense))
    assert got.device_ == device
    assert_array_equal(got.labels_, want.labels_)
    assert_array_equal(got.predict(X), want.labels_)
    assert_allclose(got.transform(X), want.transform(dense), 1e-5)
    assert_allclose([got.inertia_, -got.score(X)], want.inertia_)
    assert X.nnz == count


@each_device
@each_format
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_add_repeated_entries_up(device, kind, metric):
    X = kind(word_counts())
    exact, count = cdist(X.toarray(), X.toarray(), metric), X.nnz
    model, radius = NearestNeighbors(metric=metric, device=device).fit(X), 1.001 * np.median(exact)
    assert model.device_ == device
    assert_allclose(model.kneighbors(X)[0], np.sort(exact)[:, :5], atol=1e-6)
    assert_array_equal(model.radius_neighbors_graph(X, radius).toarray(), exact <= radius)
    assert X.nnz == count


@each_format
@pytest.mark.parametrize(
    ("device", "metric"),
    [("cpu", "euclidean"), ("cpu", "cosine"), ("cpu", "cityblock"), ("gpu", "euclidean")],
)
def test_dbscan_adds_repeated_entries_up(device, kind, metric):
    X = kind(word_counts())
    dense, count = X.toarray(), X.nnz
    eps = 1.001 * np.quantile(cdist(dense, dense, metric), 0.03)
    got = DBSCAN(eps, min_samples=3, metric=metric, device=device).fit(X)
    want = cluster.DBSCAN(eps, min_samples=3, metric=metric).fit(dense)
    assert got.device_ == device
    assert 0 < len(want.components_) < len(dense)
    assert_array_equal(got.labels_, want.labels_)
    assert_allclose(got.components_.toarray(), want.components_)
    assert got.components_.nnz == np.count_nonzero(want.components_)
    assert X.nnz == count


@each_format
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_pairwise_distances_add_repeated_entries_up(kind, metric):
    X, Y = kind(word_counts()), kind(word_counts(40, length=9))
    counts = X.nnz, Y.nnz
    for other, rows in [(None, X), (X, X), (Y, Y), (Y.toarray(), Y)]:
        got = pairwise_distances(X, other, metric, device="cpu")
        assert_allclose(got, cdist(X.toarray(), rows.toarray(), metric), atol=1e-12)
        assert rows is Y or not got.diagonal().any()
    assert (X.nnz, Y.nnz) == counts


@each_device
def test_k_means_in_float32_sees_past_a_column_of_years(device):
    rng = np.random.default_rng(0)
    one_hot = np.eye(8)[rng.integers(8, size=(600, 5))].reshape(600, -1)
    X = sparse.csr_array(np.c_[one_hot, rng.integers(2000, 2020, 600)].astype(np.float32))
    assert dtype_for_sparse(X[:, :-1]) == np.float32
    got = KMeans(5, random_state=0, device=device).fit(X)
    want = cluster.KMeans(5, random_state=0).fit(X.astype(float))
    assert (got.device_, got.cluster_centers_.dtype) == (device, np.float32)
    assert_array_equal(got.labels_, want.labels_)
    assert_array_equal(got.predict(X), want.labels_)
    assert_allclose([got.inertia_, -got.score(X)], want.inertia_, 1e-6)


def test_a_classifier_takes_repeated_booleans_as_true():
    counts, y = word_counts().tocoo(), np.arange(90) % 3
    X = sparse.coo_array((counts.data > 0, (counts.row, counts.col)), counts.shape)
    got, want = LogisticRegression(device="cpu"), linear_model.LogisticRegression()
    assert_allclose(got.fit(X, y).predict_proba(X), want.fit(X, y).predict_proba(X))
