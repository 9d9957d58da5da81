"""On ties, copies and large results the CPU stays exact, and measures a bounded share of pairs."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distance_support import (
    KINDS,
    METRICS,
    a_distance,
    assert_nearest,
    brute,
    make,
    metric_named,
    no_shortcut,
    peaks,
)
from scrygpu import NearestNeighbors, pairwise_distances
from scrygpu._algorithms.neighbors import (
    host_scan,
    host_search,
    index,
    products,
    projection,
    tables,
)
from scrygpu._algorithms.neighbors.copies import Copies
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import Neighbours, lowest
from scrygpu._algorithms.neighbors.table_search import lists_within, nearest_in

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning"),
]
ROWS, WIDTH = 1500, 130


def awkward(kind):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((ROWS, WIDTH))
    one_hot = np.eye(WIDTH)[rng.integers(WIDTH, size=ROWS)]
    return {
        "plain": noise,
        "one-hot": one_hot.astype(np.float32),
        "shifted one-hot": one_hot / 3 + noise[0],
        "words": (noise > 2.3) * rng.random(WIDTH),
        "bits": (noise > 0).astype(np.float32),
        "copies": noise[rng.integers(4, size=ROWS)],
        "half copies": np.where(rng.random((ROWS, 1)) < 0.5, noise[0], noise),
        "clusters": noise[rng.integers(3, size=ROWS)] + 1e-3 * noise,
    }[kind]


@contextlib.contextmanager
def measured():
    """Collect the number of pairs in each measurement from differences."""
    counts, inner = [], Metric._cdist

    def count(self, a, b):
        counts.append(len(a) * len(b))
        return inner(self, a, b)

    with mock.patch.object(Metric, "_cdist", count):
        yield counts


def searcher(name, X):
    return NearestNeighbors(metric=name, algorithm="brute", device="cpu", **METRICS[name]).fit(X)


def assert_rows_and_rounded_distances(exact, distances, rows):
    want = np.argsort(exact, axis=1, kind="stable")[:, : rows.shape[1]]
    assert_array_equal(rows, want)
    assert_allclose(distances, np.take_along_axis(exact, want, 1).astype(distances.dtype), 1e-11)


@pytest.mark.parametrize(
    ("kind", "name", "k"),
    [
        ("one-hot", "euclidean", 40),
        ("one-hot", "manhattan", 40),
        ("shifted one-hot", "euclidean", 40),
        ("words", "cosine", 300),
        ("words", "chebyshev", 300),
        ("bits", "sqeuclidean", 300),
        ("copies", "euclidean", 500),
        ("copies", "cosine", 5),
        ("half copies", "euclidean", 5),
        ("clusters", "euclidean", 5),
        ("plain", "euclidean", 700),
    ],
)
def test_a_search_measures_few_pairs(kind, name, k):
    X = awkward(kind)
    exact = brute(name, X[:60], X)
    with measured() as counts:
        found = searcher(name, X).kneighbors(X[:60], k)
    assert_rows_and_rounded_distances(exact, *found)
    assert sum(counts) < exact.size / 20


def test_a_sample_sends_tight_clusters_straight_to_float64(monkeypatch):
    X, seen, inner = awkward("clusters"), [], host_scan.HostScan.nearest
    monkeypatch.setattr(
        host_scan.HostScan, "nearest", lambda s, *a: seen.append(s.scaler.dtype) or inner(s, *a)
    )
    searcher("euclidean", X).kneighbors(X[:60])
    assert seen == [np.float64]


@pytest.mark.parametrize("kind", ["plain", "one-hot", "bits", "clusters"])
def test_a_wide_radius_measures_few_pairs(kind):
    X = awkward(kind)
    exact = brute("euclidean", X[:60], X)
    radius = a_distance(exact, 0.3)
    with measured() as counts:
        distances, rows = searcher("euclidean", X).radius_neighbors(X[:60], radius, True, True)
    for own, lengths, found in zip(exact, distances, rows, strict=True):
        assert len(found) == (own <= radius).sum()
        assert_rows_and_rounded_distances(own[None], lengths[None], found[None])
    assert sum(counts) < exact.size / 10


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", ["copies", "half copies", "clusters"])
@pytest.mark.parametrize("shape", [(600, 40), (200, 260)])
def test_a_matrix_measures_few_pairs(kind, name, shape):
    X = np.tile(awkward(kind)[: shape[0]], 2)[:, : shape[1]]
    exact = brute(name, X, X)
    for Y in (None, X.copy()):
        with measured() as counts:
            got = pairwise_distances(X, Y, name, device="cpu")
        assert_allclose(got, exact, 1e-9)
        assert Y is not None or np.array_equal(got, got.T)
        assert sum(counts) < exact.size / 20


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_large_rows_are_not_copied_in_float64(name, monkeypatch):
    monkeypatch.setattr(index, "_KEPT_UNITS", 0)
    X = np.random.default_rng(0).standard_normal((16_000, 100), np.float32)
    assert peaks(lambda: searcher(name, X).kneighbors(X[:10]))[0] < 1.6 * X.nbytes
    assert peaks(lambda: pairwise_distances(X[:2], X, name, device="cpu"))[0] < 1.6 * X.nbytes


@pytest.mark.parametrize("name", ["euclidean", "cosine", "manhattan"])
def test_sampled_routes_and_unkept_rows_on_every_kind_of_input(name, monkeypatch):
    monkeypatch.setattr(index, "_KEPT_UNITS", 0)
    monkeypatch.setattr(host_search, "_KEPT_BYTES", 0)
    monkeypatch.setattr(host_search, "_WORTH_A_SAMPLE", 0)
    monkeypatch.setattr(products, "_WORTH_A_SAMPLE", 0)
    for seed, kind in enumerate(KINDS):
        X, Y = make(kind, 400, 30, 40, seed)
        exact = brute(name, Y, X)
        with no_shortcut():
            assert_nearest(exact, *searcher(name, X).kneighbors(Y, 2))
            graph = searcher(name, X).radius_neighbors_graph(Y, radius := a_distance(exact, 0.01))
            matrix = pairwise_distances(Y, X, name, device="cpu")
        assert_array_equal(graph.toarray(), exact <= radius, kind)
        assert_allclose(matrix, exact, 2e-7, np.finfo(matrix.dtype).smallest_subnormal)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
def test_every_table_ranks_as_measuring_does(name, monkeypatch):
    monkeypatch.setattr(tables, "_TILE", 2**10)
    monkeypatch.setattr(products, "_WORTH_A_SAMPLE", 0)
    metric = metric_named(name)
    for seed, kind in enumerate(KINDS):
        X, Y = make(kind, 150, 9, 6, seed)
        exact, search = brute(name, Y, X), index.Index(X, metric)._host
        queries, radius = metric.embed(Y, as_queries=True), a_distance(exact, 0.4)
        lattice = None if metric.cosine else search._lattice_table(queries)
        for table in filter(
            None, (search._sparse, lattice, tables.ProductTable(metric, search.rows, queries))
        ):
            nearest_in(table, queries, 70, found := Neighbours.empty(9, 70))
            assert_rows_and_rounded_distances(exact, found.distances, found.rows)
            if not table.tolerance:
                assert_nearest(exact, found.distances, found.rows)
            rows = lists_within(table, queries, radius, distances=True, sort=True)[0]
            for own, got in zip(exact, rows, strict=True):
                assert_array_equal(got, np.argsort(own, kind="stable")[: (own <= radius).sum()])


@pytest.mark.parametrize("k", [1, 7, 90, 300])
def test_ties_go_to_the_earlier_row_among_groups_of_copies(k):
    X = np.random.default_rng(k).integers(3, size=(300, 3))
    exact, copies = brute("manhattan", X[:20], X), Copies(X)
    assert len(copies.firsts) == 27
    assert_array_equal(lowest(exact, k), np.argsort(exact, axis=1, kind="stable")[:, :k])
    to_groups = exact[:, copies.firsts]
    groups, found = lowest(to_groups, min(k, 27)), Neighbours.empty(20, k)
    copies.expand(Neighbours(np.take_along_axis(to_groups, groups, 1), groups), found)
    assert_nearest(exact, found.distances, found.rows)


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", ["plain", "offset", "float32", "tiny", "copies"])
def test_principal_axes_rule_out_most_rows_and_no_neighbour(kind, name, monkeypatch):
    for constant in ("_FEWEST_QUERIES", "_FEWEST_ROWS", "_FEWEST_AXES"):
        monkeypatch.setattr(projection, constant, 1)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3200, 4)) @ rng.standard_normal((4, 48)) + 0.05 * rng.random(
        (3200, 48)
    )
    X = {
        "plain": X,
        "offset": X + 1e6,
        "float32": X.astype(np.float32),
        "tiny": X * 1e-100,
        "copies": X[rng.integers(1500, size=len(X))],
    }[kind]
    metric, found = metric_named(name), Neighbours.empty(50, 3)
    scan = index.Index(X[25:], metric)._host._scan(np.float32, True)
    left = projection.nearest_by_axes(scan, metric.embed(X[:50], as_queries=True), 3, found)
    assert len(left) < 5
    settled = np.setdiff1d(np.arange(50), left)
    assert_nearest(brute(name, X[settled], X[25:]), found.distances[settled], found.rows[settled])
    assert_rows_and_rounded_distances(
        brute(name, X[:50], X[25:]), *searcher(name, X[25:]).kneighbors(X[:50], 3)
    )


def test_clusters_too_tight_for_float64_are_searched_about_their_centres(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4, 60))[rng.integers(4, size=ROWS)]
    X += 1e-8 * rng.standard_normal(X.shape)
    want, pairs, cdist = Metric().between_all(X[:200], X), [], Metric._cdist
    monkeypatch.setattr(
        Metric, "_cdist", lambda own, a, b: pairs.append(len(a) * len(b)) or cdist(own, a, b)
    )
    distances, rows = NearestNeighbors(device="cpu").fit(X).kneighbors(X[:200])
    assert_array_equal(rows, np.argsort(want, kind="stable")[:, :5])
    assert_allclose(distances, np.sort(want)[:, :5], rtol=1e-11)
    assert sum(pairs) < want.size / 20


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("step", [1, 0.1])
@pytest.mark.parametrize("reach", [0, 3**0.5, np.nextafter(5, 0), 5, 13])
def test_a_tree_lists_rows_exactly_without_distances(name, step, reach):
    X = step * np.random.default_rng(0).integers(12, size=(ROWS, 3)).astype(float)
    model = NearestNeighbors(metric=name, n_jobs=2 if reach == 13 else None, device="cpu").fit(X)
    got = model.radius_neighbors(X[:40], step * reach, return_distance=False)
    for rows, want in zip(got, Metric.parse(name, {}).between_all(X[:40], X), strict=True):
        assert_array_equal(np.sort(rows), np.flatnonzero(want <= step * reach), strict=True)


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_a_wide_symmetric_matrix_is_mirrored_exactly(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((90, 200))[rng.integers(90, size=700)]
    X += 1e-5 * rng.standard_normal(X.shape)
    got, metric = pairwise_distances(X, metric=name, device="cpu"), Metric.parse(name, {})
    points = metric.embed(X, as_queries=False)
    assert_array_equal(got, got.T)
    assert_allclose(got, metric.between_all(points, points), rtol=1e-9)
