"""A GPU prepares its own rows and breaks its own ties, so that the host measures few pairs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from distance_support import KINDS, METRICS, assert_nearest, brute, make, metric_named
from scrygpu import NearestNeighbors
from scrygpu._algorithms.neighbors import gpu_scan, shortlists, shuffled_rows
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._algorithms.neighbors.shuffled_rows import ShuffledRows
from scrygpu._algorithms.neighbors.ties import Grid, dense_copies
from scrygpu._kernels.products.padding import read_padded

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning")


@pytest.fixture
def measured(monkeypatch):
    """Counts the pairs that a GPU's search hands to the host."""
    counts, inner = [], gpu_scan.best_of

    def best_of(metric, queries, i, *args):
        counts.append(len(i))
        return inner(metric, queries, i, *args)

    monkeypatch.setattr(gpu_scan, "best_of", best_of)
    return counts


def search(name, X, Y, k):
    model = NearestNeighbors(metric=name, algorithm="brute", device="gpu", **METRICS[name]).fit(X)
    with scrygpu.profile() as p:
        assert_nearest(brute(name, Y, X), *model.kneighbors(Y, k))
    assert p.dispatches
    return model, "could not settle" in str(p)


def one_hot(rows, seed=0):
    """Nearly half of all pairs share just the first column's category."""
    rng = np.random.default_rng(seed)
    return np.hstack([np.eye(n)[rng.integers(n, size=rows)] for n in (2, 150)])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("euclidean", lambda X: X.astype(np.float32)),
        ("euclidean", lambda X: 0.1 * X),
        ("sqeuclidean", lambda X: X / 4 + 1e6),
        ("cosine", lambda X: X),
        ("manhattan", lambda X: X.astype(bool)),
        ("chebyshev", lambda X: X * 2.0**90),
    ],
)
def test_ties_on_a_grid_never_reach_the_host(gpu, measured, name, change):
    X, Y = change(one_hot(1200)), change(one_hot(12, seed=1))
    model, needed_the_cpu = search(name, X, Y, 20)
    assert not needed_the_cpu
    assert sum(measured) == 12 * 20
    assert_nearest(brute(name, Y, X), *model.kneighbors(Y, 3))


@pytest.mark.parametrize("where", ["a query", "a row"])
def test_one_value_off_the_grid_is_not_taken_for_a_tie(gpu, where):
    X, Y = one_hot(1200), one_hot(12, seed=1)
    if where == "a query":
        Y[3, 100] += 1e-9
    else:
        X[-2, :2] += 1e-9
    search("euclidean", X, Y, 20)


@pytest.mark.parametrize("name", ["euclidean", "minkowski"])
@pytest.mark.parametrize("sharded", [False, True])
def test_only_the_first_copies_of_a_row_are_listed(gpu, measured, monkeypatch, name, sharded):
    X, Y = make("plain", 3, 20, 7)
    X = X[np.random.default_rng(0).integers(3, size=2000)]
    if sharded:
        monkeypatch.setattr(gpu, "max_elements", 6000)
    assert not search(name, X, Y, 5)[1]
    assert sum(measured) == 20 * 5


def test_sorted_rows_in_shards_are_settled_at_once(gpu, measured, monkeypatch):
    X = np.linspace(0, 9, 3000)[:, None] + make("plain", 3000, 1, 8)[0] / 3
    monkeypatch.setattr(gpu, "max_elements", 8000)
    monkeypatch.setattr(shuffled_rows, "_PIECE", 3000)
    search("euclidean", X, X[-8:] + 0.1, 5)
    assert len(measured) == 1


def test_the_next_batch_runs_while_the_host_measures(gpu, monkeypatch):
    X, Y = make("plain", 300, 40, 5)
    model, events = NearestNeighbors(device="gpu").fit(X), []
    monkeypatch.setattr(shortlists, "_SMALLEST_BATCH", 13)
    for owner, name in ((gpu_scan, "best_of"), (gpu, "flush"), (gpu, "read")):

        def noted(*args, name=name, inner=getattr(owner, name)):  # noqa: B008
            events.append(name)
            return inner(*args)

        monkeypatch.setattr(owner, name, noted)
    assert_nearest(brute("euclidean", Y, X), *model.kneighbors(Y))
    assert events == ["read", *["flush", "best_of", "read"] * 2, "best_of"]


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "minkowski"])
def test_the_gpu_prepares_rows_as_the_host_would(gpu, name):
    for seed, kind in enumerate(KINDS):
        X = make(kind, 21, 1, (1, 9, 70, 2100)[seed % 4], seed)[0]
        scaler = Scaler(metric_named(name), X, np.float32)
        (shard,) = ShuffledRows(gpu, scaler, X, len(X)).shards()
        numbers, terms = gpu.read(shard.numbers, shard.points.terms)
        assert_array_equal(np.sort(numbers), np.arange(len(X)))
        want, (coordinates,) = (
            scaler.points(X)[numbers],
            read_padded(gpu, shard.points.coordinates),
        )
        np.testing.assert_allclose(coordinates, want.coordinates, 2**-23, 2**-126, err_msg=kind)
        whole = terms[:, 1] < scaler.unbounded
        assert (want.slack[whole] < scaler.unbounded).all()
        assert (np.abs(terms - want.terms) <= want.slack[:, None] / 8)[whole].all(), kind


def test_copies_are_counted_in_order():
    X = np.array([[1, 2], [3, 4], [1, 2], [3e38, 3e38], [1, 2], [3, 4], [2, 1]], np.float32)
    assert_array_equal(dense_copies(X), [0, 0, 1, 0, 2, 1, 0])


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        ([0, 0], 1),
        ([0, 0.3], 0.3),
        ([6, -4], 2),
        ([0.5, 3], 0.5),
        ([0.1, 0.2], None),
        ([1e99], None),
    ],
)
def test_the_grid_of_a_sample(values, unit):
    assert Grid.of(np.array(values)) == (unit and Grid(unit))
