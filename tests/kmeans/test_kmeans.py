"""KMeans against scikit-learn in float64, and against plain differences where that fails too."""

import pickle
import pydoc
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from kmeans_support import assert_as_sklearn, blobs, hard_input
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster as plain
from sklearn.exceptions import ConvergenceWarning

import scrygpu
from scrygpu import KMeans
from scrygpu._algorithms.kmeans.conditioning import products_can_assign
from scrygpu._algorithms.kmeans.sums import ClusterSums, mean_variance
from scrygpu._compat import kmeans
from scrygpu._compat.private import PrivateNames


def first_rows(X, count, random_state):
    return X[random_state.permutation(len(X))[:count]] / 2


PARAMETERS = {
    "default": {},
    "one cluster": {"n_clusters": 1},
    "many clusters": {"n_clusters": 40},
    "strict": {"tol": 0},
    "loose": {"tol": 0.05},
    "cut short": {"max_iter": 2},
    "restarts": {"n_init": 4},
    "random": {"init": "random", "n_init": 3},
    "callable": {"init": first_rows, "n_init": 2},
    "elkan": {"algorithm": "elkan"},
    "empty clusters": {"init": np.vstack([blobs()[:5], 100 + np.eye(3, 5)])},
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", PARAMETERS)
def test_the_trajectory_is_sklearns(device, name, weighted):
    weights = np.random.default_rng(1).uniform(-1, 4, 600).clip(0) if weighted else None
    assert_as_sklearn(device, blobs(), weights, **PARAMETERS[name])


@pytest.mark.parametrize("width", [1, 17, 70])
def test_float32_follows_float64_on_a_gpu(gpu, width):
    assert_as_sklearn("gpu", blobs(2500, width).astype(np.float32), n_clusters=9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_weightless_row_fills_no_empty_cluster(device):
    X, weights = np.vstack([blobs(), np.full(5, 30.0)]), np.r_[np.ones(600), 0]
    assert_as_sklearn(device, X, weights, n_clusters=4, init=np.vstack([[-99] * 5, X[:3]]))


@given(hard_input)
def test_a_step_on_input_made_to_cancel(device, X):
    wide = X.astype(float)
    start = wide[-6:]
    first = cdist(wide, start).argmin(axis=1)
    want = np.array([c + (wide[first == i] - c).mean(axis=0) for i, c in enumerate(start)])
    model = KMeans(6, init=start, max_iter=1, device=device).fit(X)
    spread = np.abs(wide - want[first]).max()
    assert_allclose(model.cluster_centers_, want, 4 * np.finfo(X.dtype).eps, 1e-5 * spread)
    assert_array_equal(model.labels_, cdist(wide, want).argmin(axis=1))
    distances = cdist(wide, model.cluster_centers_)
    assert_array_equal(model.predict(X), distances.argmin(axis=1))
    assert_allclose(model.transform(X), distances, 1e-5)
    assert model.score(X) == pytest.approx(-np.square(distances.min(axis=1)).sum(), rel=1e-12)


def test_a_sentinel_beyond_float32_gets_a_cluster_of_its_own(device):
    X = blobs(groups=2) + 50 * (np.arange(600) % 2)[:, None]
    X[77, 2] = 1e100
    model = KMeans(3, tol=0, random_state=0, device=device).fit(X)
    assert sorted(np.bincount(model.labels_)) == [1, 299, 300]
    want = [X[model.labels_ == c].mean(axis=0) for c in range(3)]
    assert_allclose(model.cluster_centers_, want, 1e-12)


@pytest.mark.parametrize("outlier", [0, 300])
@pytest.mark.parametrize("heavy", [False, True])
def test_an_outlier_that_passes_through_spoils_no_sum(outlier, heavy):
    X, weights, labels = blobs(), np.ones(600), np.zeros(600, np.int32)
    (weights if heavy else X)[outlier] = 1e30
    sums = ClusterSums(X, weights, labels, 2)
    for label in (1, 0, 1):
        sums.move(np.array([outlier]), np.array([label]))
    assert_allclose(sums.means(), [np.delete(X, outlier, 0).mean(axis=0), X[outlier]], 1e-12)


def test_the_variance_survives_an_offset():
    X = (blobs(60_000) + 1e4).astype(np.float32)
    assert mean_variance(X) == pytest.approx(X.astype(float).var(axis=0).mean(), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums(device, dtype):
    code, centres = np.arange(300_000) % 2, np.array([[-700.3, 310.7], [700.3, -310.7]])
    X = (centres[code] + np.random.default_rng(0).normal(0, 0.5, (len(code), 2))).astype(dtype)
    model = KMeans(2, init=centres, max_iter=2, device=device).fit(X)
    assert_allclose(model.cluster_centers_, [X[code == c].mean(0, float) for c in (0, 1)], 1e-7)


@pytest.mark.slow
def test_predict_past_the_dispatch_limit(device):
    train = np.array([[0.0], [0.2], [9.8], [10.0]], np.float32)
    model = KMeans(2, init=train[[0, 3]], device=device).fit(train)
    want = (np.arange(65535 * 64 + 130) % 3 > 0).astype(np.int32)
    assert_array_equal(model.predict((want * 10).astype(np.float32)[:, None]), want)


def test_ties_go_to_the_first_centre(device):
    centres = np.array([[2.0, 0], [0, 0], [0, 2], [2, 2]])
    grid = np.indices((5, 5)).reshape(2, -1).T / 2
    model = KMeans(4, init=centres, device=device).fit(centres)
    assert_array_equal(model.predict(grid), cdist(grid, centres).argmin(axis=1))


def test_too_few_distinct_rows_warn(device):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, random_state=0, device=device).fit(np.tile(blobs(3), (9, 1)))
    assert model.inertia_ == pytest.approx(0, abs=1e-20)


def test_frames_pickles_and_conversion(device):
    X, weights = pd.DataFrame(blobs(), columns=list("abcde")), np.linspace(2, 9, 600)
    model = KMeans(3, random_state=0, device=device).set_output(transform="pandas")
    distances = model.fit_transform(X, sample_weight=weights)
    assert list(distances) == ["kmeans0", "kmeans1", "kmeans2"]
    for other in (pickle.loads(pickle.dumps(model)), model.to_sklearn()):
        assert list(other.feature_names_in_) == list("abcde")
        assert_array_equal(other.predict(X), model.labels_)
        assert_allclose(other.transform(X), distances, 1e-5)
        assert other.score(X, sample_weight=weights) == pytest.approx(-model.inertia_, rel=1e-12)
    assert vars(model.to_sklearn()).keys() >= vars(plain.KMeans(3).fit(X)).keys()


def test_x_is_never_changed(device):
    X = blobs()
    KMeans(copy_x=False, device=device).fit(X)
    assert_array_equal(X, blobs())


def test_an_interrupted_fit_keeps_the_earlier_one(device):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    model = KMeans(3, device=device).fit(blobs()).set_params(init=interrupt)
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt):
        model.fit(blobs(width=2))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_result_too_large_is_refused_before_the_fit():
    with scrygpu.profile() as p, pytest.raises(MemoryError, match="GiB"):
        KMeans(10**6).fit_transform(np.zeros((10**6, 1)))
    assert not p.decisions


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "count"), [(1, 8), (2, 8), (2, 100), (64, 3)])
def test_ordinary_input_is_left_to_sklearn_on_the_cpu(dtype, width, count):
    with scrygpu.profile() as p:
        KMeans(count, max_iter=1, device="cpu").fit((blobs(2000, width) + 50).astype(dtype))
    (decision,) = p.decisions
    assert "scikit-learn's KMeans" in decision.reason


@pytest.mark.quick_gpu
def test_x_goes_up_once_and_only_changes_come_down(gpu):
    X = blobs(6000, 32, groups=3)
    with scrygpu.profile() as p:
        steps = KMeans(12, init=X[:12], tol=0, device="gpu").fit(X).n_iter_
    assert steps > 20
    assert p.dispatches == steps
    assert p.submits == p.readbacks < 1.2 * steps
    assert p.bytes_uploaded < 4 * X.size + 12 * len(X) + 2000 * steps
    assert p.bytes_downloaded < 24 * len(X) + 4000 * steps


@pytest.mark.parametrize("limit", [12_000, 40_000, 60_000])
def test_a_memory_limit_changes_no_bit(gpu, limit):
    X, params = blobs(1500), {"n_clusters": 5, "max_iter": 4, "random_state": 0, "device": "gpu"}
    want, limit = KMeans(**params).fit(X), limit + gpu.held_bytes
    with scrygpu.config_context(memory_limit=limit, strict=True), scrygpu.profile() as p:
        got = KMeans(**params).fit(X)
    assert 0 < p.peak_device_bytes <= limit
    assert_array_equal(got.cluster_centers_, want.cluster_centers_)
    assert_array_equal(got.labels_, want.labels_)


def test_shards_share_a_readback(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", 1600)
    with scrygpu.profile() as p:
        assert_as_sklearn("gpu", blobs())
    assert p.dispatches == 3 * p.readbacks


def test_no_room_for_the_centres_is_a_fallback(gpu):
    with (
        scrygpu.config_context(memory_limit=64),
        pytest.warns(scrygpu.FallbackWarning, match="does not fit"),
    ):
        assert KMeans(device="gpu").fit(blobs()).device_ == "cpu"


def test_many_centres_are_vetted_without_a_matrix_of_all_their_gaps():
    centres = np.random.default_rng(0).normal(size=(4000, 8))
    tracemalloc.start()
    try:
        assert products_can_assign(centres)
        assert tracemalloc.get_traced_memory()[1] < len(centres) ** 2, "a byte for each pair"
    finally:
        tracemalloc.stop()
    centres[-1] = centres[-2] + 1e-9
    assert not products_can_assign(centres)


@pytest.mark.parametrize("offset", [1e12, -1e14, [1.7e12, 0, 5, 1e13]])
@pytest.mark.parametrize("seeded", [True, False])
def test_far_offsets_cost_the_centres_no_digits(device, offset, seeded):
    X = np.random.default_rng(0).normal(size=(1500, 4)) + offset
    params = {"init": "k-means++" if seeded else X[:6], "random_state": 0}
    got, want = KMeans(6, device=device, **params).fit(X), plain.KMeans(6, **params).fit(X)
    assert_array_equal(got.labels_, want.labels_)
    assert got.n_iter_ == want.n_iter_
    assert_allclose(got.cluster_centers_, want.cluster_centers_, rtol=1e-15, atol=1e-12)
    assert_allclose(got.inertia_, want.inertia_, rtol=1e-12)


@pytest.mark.parametrize("params", [{"tol": 0}, {"tol": 0.05}, {"max_iter": 2, "n_init": 2}])
def test_verbose_prints_sklearns_lines(gpu, params, capsys):
    KMeans(4, verbose=1, random_state=0, device="gpu", **params).fit(blobs())
    got = capsys.readouterr().out
    plain.KMeans(4, verbose=1, random_state=0, **params).fit(blobs())
    want, last_digits = capsys.readouterr().out, r"(?<=\.\d{5})\d+"
    assert re.sub(last_digits, "", got) == re.sub(last_digits, "", want)


@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
@pytest.mark.parametrize("centres", [[[0, 0], [3, 1]], ((0.5, 0), (3, 1))])
def test_centres_assigned_as_lists(device, centres):
    X, model = blobs(width=2), KMeans(2, device=device)
    model.cluster_centers_, distances = centres, cdist(X, centres)
    for rows in (X, X.astype(np.float32), csr_array(X)):
        assert_array_equal(model.predict(rows), distances.argmin(axis=1))
        assert_allclose(model.transform(rows), distances, 1e-5)
        assert model.score(rows) == pytest.approx(-np.square(distances.min(axis=1)).sum())
    assert model.cluster_centers_ is centres
    with pytest.raises(ValueError, match="X has 5 features, and the centres 2"):
        model.predict(blobs())


def test_numpy_integers_do_not_overflow(device):
    sizes = {"n_clusters": np.int8(100), "max_iter": np.int8(127), "n_init": np.uint8(1)}
    got = KMeans(**sizes, random_state=0, device=device)
    assert got.fit_transform(blobs()).shape == (600, 100)
    assert_array_equal(got.labels_, plain.KMeans(100, random_state=0).fit(blobs()).labels_)
    assert type(got.n_clusters) is np.int8


def test_help_shows_every_parameter():
    text = pydoc.render_doc(KMeans, renderer=pydoc.plaintext)
    assert all(f" {name} : " in text for name in KMeans().get_params())


def test_a_private_name_that_has_moved_leaves_the_work_to_sklearn(gpu, monkeypatch):
    monkeypatch.setattr(kmeans, "private", PrivateNames(labels="cluster:_gone"))
    X, model = blobs(), KMeans(random_state=0, device="gpu")
    want = plain.KMeans(random_state=0).fit(X)
    with pytest.warns(scrygpu.FallbackWarning, match=r"no sklearn\.cluster\._gone"):
        assert_array_equal(model.fit(X).predict(X), want.labels_)


def test_the_steps_fit_sklearns_own_class(gpu):
    with scrygpu.config_context(device="gpu"), scrygpu.profile() as p:
        labels = kmeans.predict(kmeans.fit(plain.KMeans(random_state=0), blobs(), None), blobs())
    assert p.dispatches
    assert_array_equal(labels, plain.KMeans(random_state=0).fit(blobs()).labels_)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[1::2, 1:-2]], ids=["whole", "strided"])
def test_an_array_is_used_where_it_lies(gpu, offset, view):
    whole = (blobs(2000, 64) + offset).astype(np.float32)
    X, there = whole[view], scrygpu.to_device(whole, device="gpu")[view]
    want = KMeans(6, random_state=0, device="gpu").fit(X)
    with scrygpu.profile() as p:
        got = KMeans(6, random_state=0).fit(there)
    assert got.device_ == "gpu"
    assert p.bytes_uploaded < X.nbytes / 3
    assert p.bytes_downloaded < 0.75 * X.nbytes
    assert "float64" not in [decision.code for decision in p.decisions]
    assert_array_equal(got.cluster_centers_, want.cluster_centers_)
    with scrygpu.profile() as p:
        labels, distances = got.predict(there), got.transform(there)
    assert p.bytes_uploaded + p.bytes_downloaded < 0.6 * X.nbytes
    assert_array_equal(labels, want.predict(X))
    assert_allclose(distances, cdist(X, got.cluster_centers_), 1e-5)
    assert got.score(there) == want.score(X)
    assert_array_equal(got.set_params(device="cpu").fit(there).predict(there), labels)
