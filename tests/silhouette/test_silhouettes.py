"""Silhouettes against float64 distances from differences."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import metrics
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu import accel, silhouette_samples, silhouette_score
from scrygpu._algorithms.silhouette import gpu_sums, host_sums

pytestmark = pytest.mark.filterwarnings("error")


def exact(X, labels, metric="euclidean", **kwds):
    X, codes = np.asarray(X, float), np.unique(labels, return_inverse=True)[1]
    distances, sizes, rows = cdist(X, X, metric, **kwds), np.bincount(codes), np.arange(len(X))
    distances[np.isnan(distances)] = 1  # the cosine of a zero vector
    np.fill_diagonal(distances, 0)
    sums = (csr_array((np.ones(len(X)), (codes, rows))) @ distances).T
    within = sums[rows, codes] / np.maximum(1, sizes[codes] - 1)
    sums[rows, codes] = np.inf
    nearest = (sums / sizes).min(axis=1)
    larger = np.maximum(within, nearest)
    return (sizes[codes] > 1) * (nearest - within) / np.where(larger > 0, larger, 1)


def groups(rows=300, width=12, clusters=4):
    rng = np.random.default_rng(0)
    labels = rng.integers(clusters, size=rows)
    return rng.standard_normal((rows, width)) + rng.standard_normal((clusters, width))[
        labels
    ], labels


def check(X, labels, device, want=None, **kwds):
    got = silhouette_samples(X, labels, device=device, **kwds)
    tight = device == "cpu" and got.dtype == np.float64
    assert_allclose(
        got, exact(X, labels, **kwds) if want is None else want, 0, 1e-9 if tight else 1e-6
    )


@pytest.mark.quick_gpu
def test_singletons_and_odd_labels(device):
    X, y = groups(70, clusters=3)
    labels = np.array([-1, 4, 90])[y]
    labels[[5, 69]] = 7, 200
    check(X, labels, device)
    assert silhouette_score(X, labels, device=device) == pytest.approx(
        exact(X, labels).mean(), abs=1e-6
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock", "chebyshev"])
def test_metrics_and_their_dtypes(device, metric, dtype):
    X, labels = groups(width=37)
    X, labels[:9] = X.astype(dtype), [10, 11, 12, 12, 13, 13, 13, 14, 14]
    X[[3, 20, 21]] = 0
    check(X, labels, device, metric=metric)
    ours = silhouette_samples(X[:30], labels[:30], metric=metric, device=device)
    assert ours.dtype == metrics.silhouette_samples(X[:30], labels[:30], metric=metric).dtype


def test_squared_metrics_visit_no_pairs_on_the_cpu(monkeypatch):
    X, labels = groups()
    monkeypatch.delattr(host_sums, "_Sums")
    check(X, labels, "cpu", metric="cosine")
    check(X + 1e11, labels, "cpu", metric="sqeuclidean")


@pytest.mark.parametrize("p", [0.5, 3])
def test_other_powers_are_float64s_work(p):
    X, labels = groups(100)
    with scrygpu.config_context(thresholds={"silhouette": 0}), scrygpu.profile() as profile:
        got = silhouette_samples(X, labels, metric="minkowski", p=p)
    assert_allclose(got, exact(X, labels, "minkowski", p=p), 0, 1e-12)
    assert [d.code for d in profile.decisions] == ["float64"]


SIZES = {
    "two": [1, 399],
    "halves": [200, 200],
    "pairs": [2] * 200,
    "all but one alone": [1] * 398 + [2],
    "every size": [*range(1, 23), 147],
    "whole tiles": [64] * 4 + [16] * 9,
}


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_clusters_across_every_boundary(device, sizes, monkeypatch):
    labels = np.random.default_rng(1).permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = groups(len(labels), 5)[0]
    monkeypatch.setattr(host_sums, "_SIDE", 64)
    monkeypatch.setattr(host_sums, "_TILES_AT_ONCE", 5)
    monkeypatch.setattr(gpu_sums, "_QUERIES", 150)
    for lane, lanes in [(4, 128), (16, 19), (12, 1)]:
        monkeypatch.setattr(gpu_sums, "lane_length", lambda *_, lane=lane: lane)
        monkeypatch.setattr(gpu_sums, "_LANES", lanes)
        check(X, labels, device)
    check(X, labels, device, metric="cosine")


AWKWARD = {
    "far offset": lambda X, y: X + 1e11,
    "far offset in float32": lambda X, y: (X + 1e5).astype("f4"),
    "two far places": lambda X, y: X + 1e6 * (y[:, None] % 2),
    "two very far places": lambda X, y: X + 1e12 * (y[:, None] == 0) + 1e12 * (y[:, None] == 9),
    "a timestamp": lambda X, y: np.c_[X, 1.7e9 + 1e4 * y],
    "copies": lambda X, y: X[np.arange(len(X)) % 7],
    "clusters of copies": lambda X, y: X[np.minimum(y, 2) * (y > 1)],
    "an outlier": lambda X, y: np.r_[X[1:], X[:1] * 1e15],
    "a sentinel": lambda X, y: np.r_[X[1:], X[:1] * 1e37].astype("f4"),
    "like terms": lambda X, y: 0.1 * (np.tile(X, 60) > 0),
    "integers": lambda X, y: (1e3 * X).astype(int) + 2**40,
    "booleans": lambda X, y: X > 0,
}


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_rows(device, case, metric):
    X, labels = groups(240)
    labels[np.flatnonzero(labels == 0)[::2]] = 9
    check(AWKWARD[case](X, labels), labels, device, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_the_scale_is_no_matter(device, metric):
    X, labels = groups(200)
    for scale in (1e-300, 1e-40, 1e40, 1e160, 1e307):
        check(X * scale, labels, device, exact(X, labels, metric), metric=metric)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_a_long_sum_of_like_distances_keeps_its_digits():
    X = np.repeat(np.float32([[0.1], [1.3], [0.7], [2.1]]), 1000, axis=0)
    check(X, np.arange(4000) // 2000, "gpu")


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_rows_stream_through_a_small_gpu():
    X, labels = groups(1200, 16, 30)
    gc.collect()
    with scrygpu.config_context(memory_limit=X.nbytes // 3), scrygpu.profile() as p:
        check(X, labels, "gpu")
    assert 0 < p.peak_device_bytes <= X.nbytes // 3


def test_sample_size_draws_scikit_learns_rows(device):
    X, labels = groups()
    for given, size, seed in [
        (X, np.int8(50), lambda: 3),
        (X, 999, lambda: 0),
        (csr_array(X), 80, lambda: np.random.RandomState(1)),
    ]:
        got = silhouette_score(given, labels, sample_size=size, random_state=seed(), device=device)
        want = metrics.silhouette_score(X, labels, sample_size=size, random_state=seed())
        assert type(got) is float
        assert got == pytest.approx(want, abs=1e-6)


def test_frames_lists_layouts_and_names():
    X, y = groups(60)
    names, want = np.array(["d", "c", "b", "a"])[y], silhouette_samples(X, y)
    for given in (X.tolist(), pd.DataFrame(X), np.asfortranarray(X), csr_array(X), X.astype(">f8")):
        for labels in (names, names.tolist(), pd.Categorical(names), y / 2):
            assert_allclose(silhouette_samples(given, labels, n_jobs=2), want, 0, 1e-14)


X6, Y6 = np.arange(12.0).reshape(6, 2), [0, 0, 1, 1, 2, 2]
BAD = [
    {"labels": [0] * 6},
    {"labels": list(range(6))},
    {"labels": Y6[1:]},
    {"labels": None},
    {"labels": np.array(Y6) * np.nan},
    {"X": X6 * np.nan},
    {"X": X6[:, 0]},
    {"X": X6[:, :0]},
    {"X": "rows"},
    {"metric": "infinity"},
    {"metric": "unknown"},
    {"sample_size": 0},
    {"sample_size": 0.5},
    {"sample_size": 1},
    {"random_state": "seed"},
    {"p": 3},
]


@pytest.mark.parametrize("bad", BAD, ids=lambda bad: next(iter(bad)))
def test_bad_input_gets_scikit_learns_error(bad):
    arguments = {"X": X6, "labels": Y6} | bad
    with pytest.raises((TypeError, ValueError)) as theirs:
        metrics.silhouette_score(**arguments)
    with pytest.raises(theirs.type) as ours:
        silhouette_score(**arguments)
    assert str(ours.value) == str(theirs.value)


def test_what_has_no_kernel_goes_to_scikit_learn_with_a_reason():
    X, labels = groups(40)
    wide = csr_array(np.pad(X, [(0, 0), (0, 900)]))
    for given, metric in [(cdist(X, X), "precomputed"), (X, "canberra"), (wide, "l2")]:
        with scrygpu.profile() as p:
            got = silhouette_samples(given, labels, metric=metric)
        assert_array_equal(got, metrics.silhouette_samples(given, labels, metric=metric))
        assert ["CPU-only" in d.reason for d in p.decisions] == [True]


def test_accel_serves_scikit_learns_functions():
    X, labels = groups(40)
    accel.install()
    try:
        with scrygpu.profile() as p:
            got = metrics.silhouette_samples(X + 1e9, labels)
            metrics.silhouette_score(X, labels, metric="canberra")
    finally:
        accel.uninstall()
    assert [d.op for d in p.decisions] == ["silhouette_samples", "silhouette_score"]
    assert_allclose(got, exact(X + 1e9, labels), 0, 1e-9)


def test_the_number_of_threads_changes_no_bit():
    X, labels = groups(1500, clusters=2)
    with threadpool_limits(1):
        alone = silhouette_samples(X, labels, device="cpu")
    with threadpool_limits(3):
        assert_array_equal(silhouette_samples(X, labels, device="cpu"), alone)


@pytest.mark.parametrize("size", [2, 300])
def test_memory_grows_with_the_rows_however_many_clusters(size):
    def peak(rows):
        X = groups(rows)[0]
        tracemalloc.start()
        try:
            with threadpool_limits(1):
                silhouette_score(X, np.arange(rows) // size, device="cpu")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6000) < min(11 * peak(600), 6000**2)
