"""DBSCAN equals float64 brute force on inputs made to cancel, in memory that eps does not grow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster

import scrygpu
from distance_support import KINDS, METRICS, a_distance, brute, make, no_shortcut, peaks, problems
from scrygpu import DBSCAN
from scrygpu._algorithms.density import dbscan as _dbscan
from scrygpu._algorithms.density import labelling as _density
from scrygpu._algorithms.neighbors import index

pytestmark = [
    pytest.mark.filterwarnings("error"),
    # scikit-learn's check for infinities starts by adding everything up.
    pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning"),
]
each_metric = pytest.mark.parametrize("name", METRICS)
shares = st.sampled_from([0.01, 0.1, 0, 0.5, 1])


def check_dbscan(device, name, problem, share, algorithm="brute"):
    X, _ = make(*problem)
    exact, seed = brute(name, X, X), problem[-1]
    eps, least = a_distance(exact, share / 4), 2 + seed % 7
    weights = np.random.default_rng(seed).integers(-1, 4, len(X)) if seed % 2 else None
    if weights is not None and not weights.any():
        weights[0] = 1  # scikit-learn refuses weights that are all zero
    np.fill_diagonal(exact, 0)
    want = cluster.DBSCAN(min_samples=least, metric="precomputed")
    want.fit(1.0 * (eps < exact), sample_weight=weights)
    params = {"metric": name, "algorithm": algorithm, **METRICS[name]}
    with no_shortcut():
        got = DBSCAN(eps, min_samples=least, device=device, **params).fit(X, sample_weight=weights)
    assert_array_equal(got.core_sample_indices_, want.core_sample_indices_)
    assert_array_equal(got.labels_, want.labels_)
    assert_array_equal(got.components_, X[want.core_sample_indices_])


@each_metric
@settings(max_examples=6)
@given(problems(rows=(2, 63, 300)), shares)
def test_dbscan(device, name, problem, share):
    check_dbscan(device, name, problem, share)


@pytest.mark.slow
@each_metric
def test_every_kind_of_input(device, name):
    for seed, kind in enumerate(KINDS):
        check_dbscan(device, name, (kind, 200, 1, 2 + seed % 3, seed), 0.1)


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "minkowski"])
@pytest.mark.parametrize("kind", ["integer ties", "plain", "sentinels", "huge", "tiny"])
def test_the_cpus_tree_is_exact_too(name, kind):
    for seed in range(4):
        check_dbscan("cpu", name, (kind, 100, 1, 3, seed), 0.1, "auto")


@pytest.mark.quick_gpu
def test_an_array_is_clustered_without_an_upload(gpu):
    X = make("float32 offset", 400, 1, 64, seed=1)[0]
    resident, want = scrygpu.to_device(X, "gpu"), DBSCAN(9, min_samples=3, device="cpu").fit(X)
    with scrygpu.profile() as p:
        got = DBSCAN(9, min_samples=3).fit(resident)
    assert (got.device_, type(got.components_)) == ("gpu", np.ndarray)
    assert p.dispatches
    assert p.bytes_uploaded < X.nbytes / 4
    assert 0 < len(want.components_) < len(X)
    assert_array_equal(got.labels_, want.labels_)
    assert_array_equal(got.components_, want.components_)


def test_dbscan_includes_pairs_at_exactly_eps(device):
    X = np.random.RandomState(7).randint(0, 45, (230, 2)).astype(float)
    got = scrygpu.DBSCAN(3, device=device).fit(X)
    want = cluster.DBSCAN(3, metric="precomputed").fit(cdist(X, X))
    assert_array_equal(got.core_sample_indices_, want.core_sample_indices_)
    assert_array_equal(got.labels_, want.labels_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("weight", [0.1, 1 / 7, 0.02])
def test_dbscan_weights_that_add_up_to_just_min_samples(device, weight, dtype):
    sizes = round(1 / weight) + np.arange(-1, 2)
    X = np.repeat([0.0, 5.0, 10.0], sizes)[:, None]
    weights = np.full(len(X), weight, dtype)
    got = scrygpu.DBSCAN(min_samples=1, device=device).fit(X, sample_weight=weights)
    want = cluster.DBSCAN(min_samples=1).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(got.labels_, want.labels_)


@pytest.mark.parametrize("algorithm", ["brute", "auto"])
@pytest.mark.slow
def test_dbscan_never_holds_all_the_pairs_of_a_huge_eps(device, algorithm, monkeypatch):
    monkeypatch.setattr(index, "_PAIRS_AT_ONCE", 2**14)
    monkeypatch.setattr(index, "_HOST_QUERIES", 32)
    monkeypatch.setattr(_dbscan, "_TREE_PAIRS_AT_ONCE", 2**14)
    monkeypatch.setattr(_density, "_LINKS_AT_ONCE", 2**12)
    X, _ = make("plain", 1500, 1, 3)
    model = DBSCAN(1e6, algorithm=algorithm, device=device).fit(X[:99])
    assert (peaks(lambda: model.fit(X))[:2] < 2 * len(X) ** 2).all(), "the pairs take 8 bytes each"
    assert_array_equal(model.labels_, 0)
    model.set_params(min_samples=2000)
    assert (peaks(lambda: model.fit(X))[:2] < 2 * len(X) ** 2).all()
    assert_array_equal(model.labels_, -1)


def test_dbscan_is_not_caught_out_by_a_dense_cluster_after_sparse_rows(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(_dbscan, "_TREE_PAIRS_AT_ONCE", 2**14)
    monkeypatch.setattr(_density, "_LINKS_AT_ONCE", 2**12)
    X = np.r_[rng.uniform(10, 1e4, (1500, 2)), rng.uniform(0, 0.1, (1500, 2))]
    model = DBSCAN(device="cpu").fit(X[:99])
    assert peaks(lambda: model.fit(X))[0] < 4 * 1500**2, "the pairs take 8 bytes each"
    assert_array_equal(model.labels_, np.repeat([-1, 0], 1500))
