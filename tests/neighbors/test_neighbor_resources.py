"""What a search keeps on the device, what it moves, and how much memory it takes."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from distance_support import a_distance, assert_nearest, brute, make, peaks
from scrygpu import DBSCAN, NearestNeighbors


def test_the_rows_go_up_once_and_leave_on_a_refit(gpu):
    X, Y = make("plain", 4000, 10, 32)
    with scrygpu.profile() as fit:
        model = NearestNeighbors(device="gpu").fit(X)
    assert model.device_ == "gpu"
    assert 4 * X.size <= fit.bytes_uploaded < 5 * X.size
    for query in (model.kneighbors, model.radius_neighbors, model.kneighbors):
        with scrygpu.profile() as p:
            query(Y)
        assert p.dispatches
        assert p.bytes_uploaded < X.size / 10
    resident = weakref.ref(model._index._on_gpu)
    gc.disable()
    try:
        model.fit(X[:100] + 1)
        assert resident() is None
    finally:
        gc.enable()
    assert_nearest(brute("euclidean", Y, X[:100] + 1), *model.kneighbors(Y))


def test_pickles_and_plain_copies_hold_only_the_rows(device):
    X, Y = make("plain", 4000, 10, 32)
    model = NearestNeighbors(device=device).fit(X)
    distances, rows = model.kneighbors(Y)
    stored, plain = pickle.dumps(model), model.to_sklearn()
    assert len(stored) < X.nbytes + 2000
    assert b"scrygpu._" not in stored
    assert b"scrygpu" not in pickle.dumps(plain)
    assert vars(plain).keys() == vars(type(plain)().fit(X)).keys()
    assert_array_equal(plain.kneighbors(Y)[1], rows)
    assert_array_equal(pickle.loads(stored).kneighbors(Y), (distances, rows))


@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
@pytest.mark.slow
def test_memory_grows_with_the_inputs_and_not_their_product(device, method):
    def search(size):
        X, Y = make("plain", 10 * size, size, 8)
        model = NearestNeighbors(radius=0.1, algorithm="brute", device=device)
        return peaks(lambda: getattr(model.fit(X), method)(Y))

    search(150)
    small, large = search(150), search(1500)
    # The pair list has a fixed size, which the small search does not reach.
    assert (large <= 12 * small).all(), (small, large)
    assert (large < 1500 * 15_000).all(), "a byte for each pair"


def test_one_hard_query_does_not_pad_the_others_lists():
    X, Y = make("plain", 150_000, 256, 2)
    model = NearestNeighbors(n_neighbors=100, p=1, algorithm="brute", device="cpu").fit(X)
    usual = peaks(lambda: model.kneighbors(Y))[0]
    Y[0] = 1e20
    assert peaks(lambda: model.kneighbors(Y))[0] < 2 * usual


@pytest.mark.parametrize("limit", ["binding", "memory"])
@pytest.mark.parametrize("kind", ["plain", "duplicates"])
@pytest.mark.slow
def test_rows_beyond_a_limit_are_sharded_or_streamed(gpu, monkeypatch, limit, kind):
    X, Y = make(kind, 1500, 30, 18)
    exact, want = brute("euclidean", Y, X), DBSCAN(4, device="cpu").fit(X[:900])
    radius, settings = a_distance(exact, 0.02), {"strict": True}
    if limit == "binding":
        monkeypatch.setattr(gpu, "max_elements", 9000)
    else:
        gc.collect()
        settings["memory_limit"] = 60_000
    with scrygpu.config_context(**settings), scrygpu.profile() as p:
        model = NearestNeighbors(device="gpu").fit(X)
        assert_nearest(exact, *model.kneighbors(Y))
        assert_array_equal(model.radius_neighbors_graph(Y, radius).toarray(), radius >= exact)
        if kind == "plain":
            assert_array_equal(DBSCAN(4, device="gpu").fit_predict(X[:900]), want.labels_)
    assert p.dispatches
    assert bool(model._index._on_gpu.resident) == (limit == "binding")


def test_with_no_room_at_all_the_cpu_answers(gpu):
    X, Y = make("plain", 100, 5, 18)
    with scrygpu.config_context(memory_limit=64):
        with pytest.warns(scrygpu.FallbackWarning, match="device memory"):
            model = NearestNeighbors(device="gpu").fit(X)
        with pytest.warns(scrygpu.FallbackWarning, match="device memory"):
            assert_nearest(brute("euclidean", Y, X), *model.kneighbors(Y))
    assert model.device_ == "cpu"


def test_threads_share_a_model(device):
    X, Y = make("offset", 2000, 160, 18)
    exact, model = brute("euclidean", Y, X), NearestNeighbors(device=device).fit(X)
    model.kneighbors(Y[:1])
    # A fresh copy, so that the threads also race to prepare the rows.
    model, parts = pickle.loads(pickle.dumps(model)), np.split(np.arange(len(Y)), 8)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda part: model.kneighbors(Y[part]), parts)
        for part, found in zip(parts, answers, strict=True):
            assert_nearest(exact[part], *found)


def test_queries_under_a_process_backend(gpu):
    X, Y = make("plain", 200, 9, 3)
    exact, model = brute("euclidean", Y, X), NearestNeighbors(device="gpu").fit(X)
    with joblib.parallel_config(backend="loky", n_jobs=2), scrygpu.profile() as p:
        assert_nearest(exact, *model.kneighbors(Y))
    assert p.dispatches
    # The tree's search stays in this process too, and so needs no copy of the rows.
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_nearest(exact, *model.set_params(device="cpu").kneighbors(Y))
        assert_array_equal(model.radius_neighbors_graph(Y).toarray(), exact <= 1)


def test_a_result_too_large_for_memory_is_refused_before_any_search():
    X = np.zeros((1_000_000, 1), np.float32)
    model = NearestNeighbors(n_neighbors=len(X), algorithm="brute").fit(X)
    for query in (model.kneighbors, model.kneighbors_graph):
        with pytest.raises(MemoryError, match=r"1,000,000 x 1,000,000 neighbours .* 14,901.2 GiB"):
            query(X)
    for query in (model.radius_neighbors, model.radius_neighbors_graph):
        with pytest.raises(MemoryError, match=r"about 1e\+12 neighbours .* GiB"):
            query()
