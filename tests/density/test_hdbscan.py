"""HDBSCAN gives scikit-learn's tree and labels, and a minimum spanning tree on awkward input."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.cluster._hdbscan._tree import tree_to_labels
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import scrygpu
from distance_support import KINDS, METRICS, brute, make, no_shortcut
from scrygpu import HDBSCAN
from scrygpu._algorithms.density import hdbscan_costs
from scrygpu._compat import hdbscan as steps
from scrygpu._runtime import jit

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:The default value of `copy`"),
    # scikit-learn's check for infinities starts by adding everything up.
    pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning"),
]


@pytest.fixture
def ours(monkeypatch):
    """Keeps even a small fit from scikit-learn."""
    monkeypatch.setattr(steps, "_suits_sklearn", lambda *_: False)


def blobs(rows, width, count=9, seed=0):
    """Groups of many densities, which no list of neighbours links, and a tenth of noise."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(count, size=rows)
    spreads = np.where(rng.random(rows) < 0.1, 4, rng.uniform(0.1, 1, count)[groups])
    centres = 6 * rng.standard_normal((count, width))
    return centres[groups] + spreads[:, None] * rng.standard_normal((rows, width))


def settings_of(name):
    return {"metric": name, "metric_params": METRICS[name]}


def check_same(got, want):
    assert_array_equal(got.labels_, want.labels_, strict=True)
    assert_allclose(got.probabilities_, want.probabilities_, rtol=1e-9, strict=True)


def linkage_weights(distances, min_samples, alpha):
    """Return the sorted weights that every minimum spanning tree has."""
    np.fill_diagonal(distances, 0)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    with np.errstate(over="ignore"):
        weights = np.maximum(distances / alpha, np.maximum(cores, cores[:, None]))
    left, reach, found = np.arange(1, len(cores)), weights[0], []
    while len(left):
        row = left[reach[left].argmin()]
        found.append(reach[row])
        left, reach = left[left != row], np.minimum(reach, weights[row])
    return np.sort(found)


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize(
    ("name", "width", "params"),
    [
        ("euclidean", 20, {}),
        ("euclidean", 2, {}),
        ("euclidean", 12, {"min_samples": 1, "min_cluster_size": 2}),
        ("euclidean", 12, {"min_samples": 60}),
        ("euclidean", 3, {"min_samples": 60, "alpha": 0.7}),
        ("euclidean", 12, {"alpha": 0.7, "algorithm": "ball_tree"}),
        *((name, width, {}) for name in ("manhattan", "chebyshev") for width in (3, 12)),
        *(("minkowski", width, {}) for width in (3, 12)),
    ],
)
def test_the_tree_is_scikit_learns_even_where_core_distances_tie(device, name, width, params):
    X, params = blobs(700, width), settings_of(name) | params
    with no_shortcut():
        got = HDBSCAN(**params, device=device).fit(X)
    want = cluster.HDBSCAN(**params).fit(X)
    check_same(got, want)
    for field in want._single_linkage_tree_.dtype.names:
        assert_allclose(got._single_linkage_tree_[field], want._single_linkage_tree_[field], 1e-12)
    cut = np.quantile(want._single_linkage_tree_["value"], 0.6) * (1 + 1e-9)
    assert_array_equal(got.dbscan_clustering(cut, 4), want.dbscan_clustering(cut, 4))


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("name", ["manhattan", "sqeuclidean", "cosine"])
def test_brute_force_divides_the_core_distances_by_alpha_too(device, name):
    X, params = blobs(400, 10), {"metric": name, "algorithm": "brute", "alpha": 1.7}
    got, want = HDBSCAN(**params, device=device).fit(X), cluster.HDBSCAN(**params).fit(X)
    assert_allclose(got._single_linkage_tree_["value"], want._single_linkage_tree_["value"], 1e-9)
    if name != "cosine":  # its products round a pair's two distances apart
        check_same(got, want)


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize(
    "name",
    ["euclidean", *(pytest.param(name, marks=pytest.mark.slow) for name in list(METRICS)[1:])],
)
def test_every_kind_of_input_gets_a_minimum_spanning_tree(device, name):
    for seed, (kind, width) in enumerate(itertools.product(KINDS, (2, 11))):
        X, least = make(kind, 150, 1, width, seed)[0], 1 + seed % 5
        alpha = 1.0 if name in ("sqeuclidean", "cosine") else (1.0, 0.5, 3.0)[seed % 3]
        model = HDBSCAN(min_samples=least, alpha=alpha, **settings_of(name), device=device)
        with no_shortcut():
            tree = model.fit(X)._single_linkage_tree_
        want = linkage_weights(brute(name, X, X), least, alpha)
        assert_allclose(tree["value"], want, rtol=1e-12, err_msg=f"{kind}, {width}")
        assert tree["cluster_size"][-1] == len(X)


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("rows", [2, 3, 17, 25, 49])
def test_a_few_rows(device, rows):
    for width, least in itertools.product((1, 9), (1, 2, rows)):
        X = blobs(rows, width, 2)
        got = HDBSCAN(2, least, device=device).fit(X)
        check_same(got, cluster.HDBSCAN(2, least).fit(X))


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("kind", ["blobs", "one group", "copies"])
@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_every_selection_is_scikit_learns(kind, method):
    X = blobs(300, 2, 1 if kind == "one group" else 6)
    X = np.round(X) if kind == "copies" else X
    for least, single, most in itertools.product((2, 12, 200), (False, True), (None, 40)):
        params = {"cluster_selection_method": method, "allow_single_cluster": single}
        model = HDBSCAN(least, 3, max_cluster_size=most, **params, device="cpu").fit(X)
        with np.errstate(all="ignore"):
            want = tree_to_labels(model._single_linkage_tree_, least, method, single, 0.0, most)
        assert_array_equal(model.labels_, want[0])
        assert_array_equal(model.probabilities_, want[1])


@pytest.mark.parametrize("as_small", [False, True])
@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_epsilon_merges_the_clusters_that_split_within_it(method, as_small, monkeypatch):
    monkeypatch.setattr(steps, "_suits_sklearn", lambda *_: as_small)
    # Runs of rows 0.01 apart, between gaps of 1, 3, 1.5, 9 and 2.
    gaps = np.full((6, 10), 0.01)
    gaps[1:, 0] = 1, 3, 1.5, 9, 2
    X = np.cumsum(gaps)[:, None]
    for epsilon, single, runs in [
        (0.5, False, [0, 1, 2, 3, 4, 5]),
        (1.2, False, [0, 0, 1, 2, 3, 4]),
        (2.5, True, [0, 0, 1, 1, 2, 2]),
        (5, False, [0, 0, 0, 0, 1, 1]),
        (20, False, [0, 0, 0, 0, 1, 1]),
        (20, True, [0, 0, 0, 0, 0, 0]),
    ]:
        params = {"cluster_selection_method": method, "allow_single_cluster": single}
        labels = HDBSCAN(8, 2, epsilon, **params, device="cpu").fit_predict(X)
        assert labels.min() == 0
        assert adjusted_rand_score(np.repeat(runs, 10), labels) == 1


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("name", METRICS)
def test_centres(name):
    X, params = blobs(300, 4, 4), settings_of(name) | {"store_centers": "both"}
    got, want = HDBSCAN(15, **params, device="cpu").fit(X), cluster.HDBSCAN(15, **params)
    vars(want).update(labels_=got.labels_, probabilities_=got.probabilities_)
    want._metric_params = METRICS[name]
    want._weighted_cluster_center(X)
    assert_allclose(got.centroids_, want.centroids_, strict=True)
    assert_array_equal(got.medoids_, want.medoids_, strict=True)


@pytest.mark.parametrize("params", [{}, {"algorithm": "brute"}])
@pytest.mark.parametrize(("scale", "offset"), [(2.0**600, 0), (2.0**-600, 0), (1, 2.0**30)])
def test_even_a_small_fit_survives_scales_and_offsets(params, scale, offset):
    X = np.round(blobs(200, 3, 3) * 2**20) / 2**20
    model = HDBSCAN(20, 1, store_centers="medoid", device="cpu", **params)
    labels, medoids = model.fit(X).labels_, model.medoids_
    assert_array_equal(model.fit(X * scale + offset).labels_, labels)
    assert_array_equal(model.medoids_, medoids * scale + offset)


def test_rows_that_are_not_finite(device):
    X = blobs(200, 3, 3)
    X[[0, 50], 1], X[7, 0], X[199] = np.nan, -np.inf, [np.inf, np.nan, 0]
    got, want = HDBSCAN(store_centers="both", device=device).fit(X), cluster.HDBSCAN().fit(X)
    check_same(got, want)
    assert_array_equal(got.dbscan_clustering(1.0), want.dbscan_clustering(1.0))
    clean = HDBSCAN(store_centers="both", device=device).fit(X[np.isfinite(X).all(axis=1)])
    assert_array_equal(got.centroids_, clean.centroids_)
    assert_array_equal(got.medoids_, clean.medoids_)


def test_min_samples_counts_the_row_itself(device):
    group = np.repeat([0, 1, 2], 5)
    X = 40.0 * np.eye(3)[group] + np.random.default_rng(0).standard_normal((15, 3))
    labels = HDBSCAN(5, 5, device=device).fit_predict(X)
    assert labels.min() == 0
    assert adjusted_rand_score(group, labels) == 1


@pytest.mark.usefixtures("ours")
def test_rings_that_share_no_neighbours_are_kept_whole(device):
    ring, angle = np.arange(300) % 2, np.linspace(0, 2 * np.pi, 300, endpoint=False)
    noise = 0.02 * np.random.default_rng(0).standard_normal((300, 2))
    X = np.asfortranarray((2 + 3 * ring)[:, None] * np.c_[np.cos(angle), np.sin(angle)] + noise)
    model = HDBSCAN(80, 6, device=device).fit(X)
    assert model.labels_.min() == 0
    assert adjusted_rand_score(ring, model.labels_) == 1
    assert adjusted_rand_score(ring, model.dbscan_clustering(1.5)) == 1


@pytest.mark.parametrize(
    ("params", "X"),
    [
        ({}, [[1.0, 2.0]]),
        ({}, [[1.0], [np.nan]]),
        ({}, np.full((9, 2), np.nan)),
        ({}, np.eye(4)),
        ({}, np.arange(9.0)),
        ({"metric": "cosine", "algorithm": "kd_tree"}, np.eye(9)),
        ({"metric": "sqeuclidean", "algorithm": "ball_tree"}, np.eye(9)),
        ({"metric": "infinity", "algorithm": "brute"}, np.eye(9)),
        ({"metric": "precomputed", "store_centers": "both"}, np.eye(9)),
        ({"algorithm": "kd_tree"}, csr_array(np.eye(9))),
        ({"n_jobs": 0}, np.eye(9)),
    ],
)
@pytest.mark.usefixtures("ours")
def test_bad_input_gets_scikit_learns_error(params, X):
    errors = []
    for model in (cluster.HDBSCAN(**params), HDBSCAN(**params)):
        with pytest.raises(ValueError, match=r"\w") as caught:
            model.fit(X)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]
    assert not hasattr(model, "n_features_in_")


@pytest.mark.usefixtures("ours")
def test_a_metrics_argument_of_none_gets_scikit_learns_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'w'"):
        HDBSCAN(algorithm="brute", metric_params={"w": None}).fit(np.eye(9))


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("name", ["euclidean", "cosine", "manhattan"])
def test_sparse_rows_are_clustered_as_a_dense_copy(device, name):
    X = blobs(200, 20)
    X[abs(X) < 2], X[7, 0] = 0, np.nan
    params = {"metric": name, "alpha": 1.5}
    with scrygpu.profile() as p:
        got = HDBSCAN(**params, device=device).fit(csr_array(X))
    assert (p.decisions[-1].route, got.algorithm) == (device, "auto")
    want = cluster.HDBSCAN(**params).fit(csr_array(X))
    check_same(got, want)
    assert_allclose(got._single_linkage_tree_["value"], want._single_linkage_tree_["value"])


def test_no_matrix_of_distances_is_stored_for_a_few_thousand_rows():
    with scrygpu.profile() as p:
        HDBSCAN(metric="cosine", device="cpu").fit(blobs(2100, 20))
    assert p.decisions[-1].route == "cpu"


def test_a_matrix_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="matrix of distances"):
        HDBSCAN().fit(csr_array((3_000_000, 3_000_000)))
    with pytest.raises(MemoryError, match="neighbours of each row"):
        HDBSCAN(1_000_000).fit(np.zeros((2_000_000, 1)))


def test_scikit_learn_serves_small_fits_and_without_numba(monkeypatch):
    def backend(X):
        with scrygpu.profile() as p:
            HDBSCAN(device="cpu").fit(X)
        return p.decisions[-1].route

    assert backend(blobs(300, 20)) == "sklearn"
    monkeypatch.setattr(hdbscan_costs, "seconds_for_all_pairs", lambda *_, **__: 1e3)
    assert backend(blobs(300, 20)) == "cpu"
    monkeypatch.setattr(jit, "why_unavailable", lambda: "Numba cannot be imported; reinstall it")
    assert backend(blobs(300, 20)) == "sklearn"


@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("width", [2, 12])
def test_threads_do_not_change_how_ties_fall(width):
    X, trees = np.round(3 * blobs(4500, width)), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            trees.append(HDBSCAN(device="cpu").fit(X)._single_linkage_tree_)
    assert_array_equal(*trees)


@pytest.mark.slow
@pytest.mark.usefixtures("ours")
@pytest.mark.parametrize("params", [{}, {"metric": "cosine", "store_centers": "medoid"}])
def test_memory_grows_with_the_rows(params):
    peaks = []
    for rows in (50, 1500, 15_000):
        X = blobs(rows, 12)
        tracemalloc.start()
        HDBSCAN(**params, device="cpu").fit(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 12 * peaks[1]
