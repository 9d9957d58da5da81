"""Neighbours equal float64 brute force on inputs made to cancel, by every path."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import scrygpu
from distance_support import (
    KINDS,
    METRICS,
    a_distance,
    assert_nearest,
    assert_nearest_up_to_ties,
    brute,
    make,
    no_shortcut,
    problems,
)
from scrygpu import NearestNeighbors
from scrygpu._algorithms.neighbors import gpu_scan, host_scan

pytestmark = [
    pytest.mark.filterwarnings("error"),
    # scikit-learn's check for infinities starts by adding everything up.
    pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning"),
]
each_metric = pytest.mark.parametrize("name", METRICS)
TREE_METRICS = ["euclidean", "manhattan", "chebyshev", "minkowski"]
shares = st.sampled_from([0.01, 0.1, 0, 0.5, 1])


def searcher(device, name, X, algorithm="brute"):
    return NearestNeighbors(metric=name, algorithm=algorithm, device=device, **METRICS[name]).fit(X)


def check_nearest(device, name, problem, share):
    X, Y = make(*problem)
    k = 1 + int(share * (len(X) - 1))
    exact, model = brute(name, Y, X), searcher(device, name, X)
    with no_shortcut():
        assert_nearest(exact, *model.kneighbors(Y, k))
    if device == "cpu":
        assert_nearest(exact, *model.kneighbors(Y, k))
        with no_shortcut(), mock.patch.object(host_scan, "_MOST_ROWS_TO_PICK_FROM", 0):
            assert_nearest(exact, *model.kneighbors(Y, k))


def check_radius(device, name, problem, share, algorithm="brute"):
    X, Y = make(*problem)
    exact, model = brute(name, Y, X), searcher(device, name, X, algorithm)
    radius = a_distance(exact, share) if share else 0
    with no_shortcut():
        distances, rows = model.radius_neighbors(Y, radius, sort_results=True)
        rows_alone = model.radius_neighbors(Y, radius, return_distance=False)
    for own, lengths, found, alone in zip(exact, distances, rows, rows_alone, strict=True):
        want = np.flatnonzero(own <= radius)
        assert_array_equal(np.sort(found), want)
        assert_array_equal(np.sort(alone), want)
        assert (lengths[1:] >= lengths[:-1]).all()
        rtol = 0 if algorithm == "brute" else 1e-13
        assert_allclose(lengths, own[found].astype(lengths.dtype), rtol)


@each_metric
@settings(max_examples=12)
@given(problems(rows=(1, 63, 300, 700)), shares)
def test_kneighbors(device, name, problem, share):
    check_nearest(device, name, problem, share)


@each_metric
@settings(max_examples=8)
@given(problems(rows=(1, 63, 300)), shares)
def test_radius_neighbors(device, name, problem, share):
    check_radius(device, name, problem, share)


@pytest.mark.slow
@each_metric
def test_every_kind_of_input(device, name):
    for seed, kind in enumerate(KINDS):
        check_nearest(device, name, (kind, 2500, 20, 3 + seed, seed), 0.002)
        check_radius(device, name, (kind, 700, 9, 21 - seed, seed), 0.1)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("kind", ["huge", "tiny"])
def test_distances_at_the_ends_of_float64(device, name, kind):
    for seed in (0, 1, 2, 3, 11, 21):
        check_nearest(device, name, (kind, 200, 5, 3, seed), 0.05)
        check_radius(device, name, (kind, 200, 5, 3, seed), 0.3)


@pytest.mark.parametrize("p", [1.01, 10])
def test_the_ends_of_the_minkowski_kernels_range(device, monkeypatch, p):
    monkeypatch.setitem(METRICS, "minkowski", {"p": p})
    for seed, kind in enumerate(KINDS):
        check_nearest(device, "minkowski", (kind, 200, 6, 1 + seed, seed), 0.02)
        check_radius(device, "minkowski", (kind, 70, 6, 1 + seed, seed), 0.2)
        X, Y = make(kind, 40, 6, 1 + seed, seed)
        got = scrygpu.pairwise_distances(Y, X, "minkowski", p=p, device=device)
        assert_allclose(got, brute("minkowski", Y, X), 1e-5, 5e-324, err_msg=kind)


@pytest.mark.parametrize("name", TREE_METRICS)
@pytest.mark.parametrize("kind", ["integer ties", "plain", "sentinels", "huge", "tiny"])
def test_the_cpus_tree_is_exact_too(name, kind):
    for seed in range(4):
        X, Y = make(kind, 150, 20, 3, seed)
        model = searcher("cpu", name, X, "auto")
        assert model._fit_method == "kd_tree"
        assert_nearest_up_to_ties(brute(name, Y, X), *model.kneighbors(Y, 5 + 48 * seed))
        check_radius("cpu", name, (kind, 150, 9, 3, seed), seed / 3, "auto")


@pytest.mark.parametrize("kind", ["plain", "duplicates", "sites"])
def test_the_training_rows_as_queries(device, kind):
    X, _ = make(kind, 260, 1, 17)
    exact, model = brute("euclidean", X, X), searcher(device, "euclidean", X)
    radius = a_distance(exact, 0.05)
    np.fill_diagonal(exact, np.inf)
    for k in (3, len(X) - 1):
        assert_nearest_up_to_ties(exact, *model.kneighbors(n_neighbors=k))
    assert_array_equal(model.radius_neighbors_graph(radius=radius).toarray(), radius >= exact)


@pytest.mark.parametrize("kind", ["plain", "sentinels", "near duplicates", "integer ties"])
def test_an_answer_does_not_depend_on_the_other_queries(device, kind):
    X, Y = make(kind, 900, 50, 17)
    Y[7] = 1e18
    exact, model = brute("euclidean", Y, X), searcher(device, "euclidean", X)
    for part in (slice(None), slice(7, 8), slice(20, 21), slice(None, None, -3)):
        assert_nearest(exact[part], *model.kneighbors(Y[part], 6))


@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_a_query_with_many_copies_keeps_them_over_later_tiles(name):
    X, Y = make("plain", 5000, 256, 4)
    X[:600:3] = Y[0]
    assert_nearest(brute(name, Y, X), *searcher("cpu", name, X).kneighbors(Y, 3))


@pytest.mark.parametrize("kind", ["plain", "sentinels", "sites"])
def test_the_cpus_threads(kind):
    X, Y = make(kind, 2100, 140, 64)
    exact, model = brute("euclidean", Y, X), searcher("cpu", "euclidean", X)
    radius = a_distance(exact, 0.01)
    with threadpool_limits(3):
        assert_nearest(exact, *model.kneighbors(Y, 4))
        assert_array_equal(model.radius_neighbors_graph(Y, radius).toarray(), radius >= exact)
        assert_allclose(scrygpu.pairwise_distances(Y, X, device="cpu"), exact, rtol=1e-9)


@pytest.fixture
def passes(monkeypatch):
    """Names each search that runs."""
    seen = []
    for scan in (gpu_scan.GpuScan, host_scan.HostScan):

        def nearest(self, *args, inner=scan.nearest, **kwargs):
            seen.append("gpu" if hasattr(self, "gpu") else self.scaler and self.scaler.dtype.name)
            return inner(self, *args, **kwargs)

        monkeypatch.setattr(scan, "nearest", nearest)
    return seen


@pytest.mark.parametrize(
    ("crowd", "on_gpu", "on_cpu"),
    [
        (1, ["gpu"], ["float32"]),
        (60, ["gpu", "gpu"], ["float32"]),
        (1500, ["gpu", "gpu", "float64"], ["float32", "float64"]),
    ],
)
def test_a_crowd_that_float32_cannot_order_widens_the_search(device, passes, crowd, on_gpu, on_cpu):
    X, Y = make("plain", 4000, 20, 16)
    X[:crowd], Y = 5 + X[:crowd] * 1e-5, 5 + Y * 1e-5
    with scrygpu.profile() as p:
        found = searcher(device, "euclidean", X).kneighbors(Y, 4)
    assert_nearest(brute("euclidean", Y, X), *found)
    assert passes == (on_gpu if device == "gpu" else on_cpu)
    assert ("could not settle" in str(p)) == (device == "gpu" and crowd == 1500)


@pytest.mark.parametrize("kind", ["plain", "offset", "sorted", "bytes", "float16", "tiny", "huge"])
def test_ordinary_data_is_settled_by_the_first_pass(device, passes, kind):
    X, Y = make(kind, 3000, 30, 16, seed=1)
    if kind == "sorted":
        X, Y = X + make("plain", 3000, 1, 16)[0], Y[::3]
    X[5] = X.max()
    with no_shortcut():
        found = searcher(device, "euclidean", X).kneighbors(Y, 10)
    assert_nearest(brute("euclidean", Y, X), *found)
    assert passes == ["gpu" if device == "gpu" else "float32"]


def test_a_radius_that_float32_cannot_resolve_is_searched_in_float64(gpu):
    X, Y = make("plain", 3000, 30, 16)
    X[::2] += 1e7
    Y[::2] += 1e7
    with scrygpu.profile() as p:
        graph = searcher("gpu", "euclidean", X).radius_neighbors_graph(Y, 4.0)
    assert_array_equal(graph.toarray(), brute("euclidean", Y, X) <= 4)
    assert p.dispatches
    assert "could not settle" in str(p)
