"""Data beyond the device's memory or a binding, results beyond the host's, and leaks."""

import gc
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from fault_support import in_subprocess, let_auto_pick_the_gpu, the_gpu
from scipy import sparse

import scrygpu as sg
from benchmarks.estimators import TABLE
from estimator_cases import ESTIMATORS, Data, answer, assert_close, summary
from scrygpu import ops
from scrygpu._compat.registry import REGISTRY

pytestmark = pytest.mark.usefixtures("gpu")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def too_much_data(bound, names):
    let_auto_pick_the_gpu()
    usual = Data.of(4000, width=32)
    # A forest's ranks may pass a binding, but the distinct values of its features may not.
    rounded = Data(np.round(64 * usual.X), usual.labels, usual.values)
    # As many values in fewer rows, for the work that grows as rows squared.
    wide = Data.of(500, width=256)
    inputs = {"forest": rounded} | dict.fromkeys(
        ("tsne", "impute", "hdbscan", "svm", "kernel_ridge"), wide
    )
    quarter = usual.X.nbytes // 4
    if bound == "binding":
        the_gpu().max_elements = quarter // 4
    limit = quarter if bound == "memory_limit" else None
    for name in names:
        case, data = ESTIMATORS[name], inputs.get(REGISTRY[name].threshold, usual)
        data = wide if name == "LocalOutlierFactor" else data
        queries = data.X[: 3 if name == "KNNImputer" else 40]
        with sg.config_context(device="cpu"):
            reference = case.fitted(data)
            searches = hasattr(reference, "kneighbors") or name == "KNNImputer"
            asked = queries if searches else data.X
            expected = summary(reference, queries), answer(reference, asked)
        gc.collect()
        with (
            sg.config_context(memory_limit=limit),
            sg.profile() as p,
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", sg.FallbackWarning)
            model = case.fitted(data)
            found = summary(model, queries), answer(model, asked)
        assert_close(np.concatenate(found), np.concatenate(expected), name)
        assert p.peak_device_bytes <= (limit or np.inf), name
        if limit and not TABLE[name].streams:
            (warning,) = caught
            assert f"memory_limit={limit}" in str(warning.message)
        elif not TABLE[name].shards:
            (warning,) = caught
            assert "addresses at most" in str(warning.message)
        else:
            assert not caught, (name, [w.message for w in caught])
            assert p.dispatches, name
        del model
    data, queries = usual, usual.X[:40]
    with sg.config_context(memory_limit=limit, strict=True), sg.profile() as p:
        found = sg.pairwise_distances(data.X, queries)
    assert_close(found, sg.pairwise_distances(data.X, queries, device="cpu"), "distances")
    assert 0 < p.peak_device_bytes <= (limit or np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["memory_limit", "binding"])
def test_every_estimator_takes_data_four_times_the(bound):
    in_subprocess(too_much_data, bound, list(ESTIMATORS))


def memory_in_use(field):
    import resource

    pages = Path("/proc/self/statm").read_text().split()[("mapped", "resident").index(field)]
    return int(pages) * resource.getpagesize()


def thousand_fits():
    let_auto_pick_the_gpu()
    data, cases = Data.of(60, width=4), list(ESTIMATORS.values())

    def after(fits):
        for number in range(fits):
            answer(cases[number % len(cases)].fitted(data), data.X)
        registry = the_gpu().driver.registry
        on_device = the_gpu().held_bytes, len(registry.objects)
        gc.collect()
        return on_device, len(gc.get_objects()), memory_in_use("resident")

    gc.disable()  # the device's memory must not wait for a collection
    with sg.config_context(strict=True):
        settled, last = after(7 * len(cases)), after(1000 // len(cases) * len(cases))
    assert last[0] == settled[0], (settled, last)
    assert last[1] - settled[1] < 300, (settled, last)
    assert last[2] - settled[2] < 2**24, (settled, last)


@linux_only
@pytest.mark.slow
def test_a_thousand_fits_leave_memory_flat():
    in_subprocess(thousand_fits)


def past_the_stated_limits():
    """One step past each limit in docs/internals/ops.md, on operands that could never be copied."""

    def vast(*shape, dtype=np.float32):
        return np.broadcast_to(dtype(1), shape)

    n, states = 100_000, 2**16 + 1
    return {
        "at most 524,288": lambda: ops.attention(*[vast(1, n, 2**19 + 1)] * 3),
        "65,536": lambda: ops.selective_scan(
            vast(n, 1), vast(n, 1), vast(1, states), vast(n, states), vast(n, states)
        ),
        "from 1 to 256": lambda: ops.histogram(
            vast(n, n, dtype=np.uint8), vast(n), vast(n), n_bins=257
        ),
    }


def hopeless_calls(device):
    import resource

    warnings.simplefilter("ignore", sg.FallbackWarning)
    sg.set_config(device=device)
    X = np.random.default_rng(0).random((100_000, 3))
    thin, wide = sparse.csr_array(X), X.reshape(3, -1)
    with sg.config_context(device="cpu"):
        search, by_sklearn = sg.NearestNeighbors().fit(X), sg.NearestNeighbors().fit(thin)
        other_metric = sg.NearestNeighbors(metric="canberra", algorithm="brute").fit(X)
        vote = sg.KNeighborsClassifier(50_000).fit(X, np.arange(len(X)) % 2)
        many_targets = sg.Ridge().fit(X[:4], np.ones((4, 100_000)))
        centres = sg.KMeans(2).fit(X[:9])
        centres.cluster_centers_ = X
    calls = [
        lambda: search.kneighbors(X, 50_000),
        lambda: search.kneighbors_graph(n_neighbors=50_000),
        lambda: by_sklearn.kneighbors(thin, 50_000),
        lambda: vote.predict(X),
        lambda: search.radius_neighbors(X, 9),
        lambda: search.radius_neighbors(X, np.full(len(X), 9.0)),
        lambda: search.radius_neighbors_graph(radius=9),
        lambda: by_sklearn.radius_neighbors(radius=9),
        lambda: by_sklearn.radius_neighbors(thin.tocoo(), 9, return_distance=False),
        lambda: other_metric.radius_neighbors(X, 9),
        lambda: sg.DBSCAN(9, metric="canberra").fit(X),
        lambda: sg.pairwise_distances(X),
        lambda: sg.pairwise_distances(thin),
        lambda: sg.pairwise_distances(X, metric="canberra"),
        lambda: sg.pairwise_distances(X.tolist(), metric="canberra"),
        lambda: sg.KMeans(50_000).fit_transform(X),
        lambda: centres.transform(X),
        lambda: many_targets.predict(X),
        lambda: ops.squared_distances(X, X),
        lambda: ops.gram(wide),
    ]
    if device == "cpu":  # a GPU takes sparse rows' pairs a block at a time
        calls.append(lambda: sg.DBSCAN(9).fit(thin))
    ops.matmul(X[:3], X[:3])  # a driver maps much when it loads
    resource.setrlimit(resource.RLIMIT_AS, (memory_in_use("mapped") + 2**30, -1))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    for call in calls:
        with sg.profile() as p, pytest.raises(MemoryError, match=r"would take [\d,.]+ GiB"):
            call()
        assert p.dispatches == 0
    for message, call in past_the_stated_limits().items():
        with sg.profile() as p, pytest.raises(ValueError, match=message):
            call()
        assert p.dispatches == 0
    # Many queries are no reason to refuse, if few rows lie near each.
    ball_tree = sg.NearestNeighbors(metric="canberra", algorithm="ball_tree").fit(X)
    assert len(ball_tree.radius_neighbors(X[:30_000], 1e-6)[1]) == 30_000


@linux_only
@pytest.mark.parametrize("name", ["cpu", "gpu"])
@pytest.mark.slow
def test_a_result_beyond_the_hosts_memory_is_refused_before_the_work(name):
    in_subprocess(hopeless_calls, name)
