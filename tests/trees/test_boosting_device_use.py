"""Where a fit runs and why, and what it asks of the device."""

import gc

import numpy as np
import pytest
from boosting_support import LOSSES, bits, model, table, trees, weights, with_gaps
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu._algorithms.trees import booster as _booster
from scrygpu._kernels.trees.histogram import histogram_numpy
from scrygpu._runtime import adapters

pytestmark = pytest.mark.usefixtures("gpu")


def profiled(estimator, *data):
    with scrygpu.profile() as p:
        estimator.fit(*data)
    return estimator, p


@pytest.fixture(scope="module")
def wide():
    X, y = table(rows=7000, features=11)
    data, options = (with_gaps(X), y), {"max_iter": 2, "max_features": 0.8}
    ours, p = profiled(model(**options), *data)
    return data, options, bits(ours), p.dispatches


@pytest.mark.parametrize("change", ["none", "pairs", "shards", "slow", "folded", "unkept"])
@pytest.mark.slow
def test_the_same_bits_however_the_work_is_cut(gpu, wide, monkeypatch, change):
    data, options, want, dispatches = wide
    if change == "pairs":
        monkeypatch.setitem(gpu.adapter.limits, "max-compute-workgroup-storage-size", 16384)
    elif change == "shards":
        # Few bins, so that the table is the largest array.
        options = options | {"max_bins": 20}
        want = bits(model(**options).fit(*data))
        monkeypatch.setattr(gpu, "max_elements", 14_000)
    elif change == "slow":
        # One pass over the whole table would now outlast a submit.
        monkeypatch.setattr(gpu, "rates", gpu.rates._replace(flops=5e7))
    elif change == "folded":
        monkeypatch.setitem(gpu.adapter.limits, "max-compute-workgroups-per-dimension", 5)
    elif change == "unkept":
        monkeypatch.setattr(_booster, "_KEPT_BYTES", 0)
    ours, p = profiled(model(**options), *data)
    assert ours.device_ == "gpu"
    assert bits(ours) == want
    assert (p.dispatches > dispatches) == (change in ("shards", "slow"))


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_one_seed_gives_the_same_bits(loss):
    X, y = table(loss, rows=5000)
    options = {"early_stopping": True, "max_features": 0.6, "max_iter": 2}
    first, second = (model(loss, **options).fit(X, y) for _ in range(2))
    assert bits(first) == bits(second)
    assert_array_equal(first.train_score_, second.train_score_)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_at_most_two_readbacks_a_tree(early_stopping):
    options = {"max_leaf_nodes": None, "max_iter": 2, "early_stopping": early_stopping}
    ours, p = profiled(model(**options), *table())
    assert trees(ours)[0].get_n_leaf_nodes() > 33
    assert 2 <= p.readbacks <= 4


def test_small_trees_are_not_sent_the_dispatches_of_large_ones():
    X = np.c_[np.arange(1000) % 2]
    one, three = (profiled(model(max_leaf_nodes=31, max_iter=n), X, X[:, 0])[1] for n in (1, 3))
    assert three.dispatches - one.dispatches < one.dispatches / 2
    assert three.readbacks == 3


def test_a_tree_that_outgrows_the_earlier_ones_is_completed():
    X, y = table("multiclass")
    y = np.where(X[:, 4] == 0, "apart", y)
    ours, p = profiled(model("multiclass", max_leaf_nodes=12, max_iter=1), X, y)
    assert [tree.get_n_leaf_nodes() for tree in trees(ours)] == [2, 12, 12, 12]
    assert p.readbacks == 5


def test_the_first_splits_of_a_large_tree_are_costed_as_those_of_a_small_one(gpu, monkeypatch):
    """The queue goes by these costs to keep its submits from a watchdog."""
    run, seconds = gpu.run, []

    def noting(steps, repeats):
        if repeats == 23:
            seconds.append([step.seconds for step in steps[:2]])
        run(steps, repeats)

    monkeypatch.setattr(gpu, "run", noting)
    X = np.c_[np.arange(3000) % 2]
    for leaves in (32, None):
        model(max_leaf_nodes=leaves, min_samples_leaf=1, max_iter=1).fit(X, X[:, 0])
    small, large = seconds
    assert small == large


@pytest.mark.parametrize(("rows", "features"), [(65, 3), (2048, 50), (2049, 5), (900, 260)])
def test_sums_are_exact_however_a_node_is_spread(rows, features):
    """Straight to the totals, and through workgroup memory in short and in longer stretches."""
    rng = np.random.default_rng(0)
    bins = rng.integers(256, size=(rows, features)) >> np.arange(features) % 9
    pair = rng.integers(-(2**20), 2**20, (2, rows)).astype(np.float32)
    with scrygpu.profile() as p:
        got = scrygpu.ops.histogram(bins, *pair, device="gpu")
    assert p.dispatches > 0
    for ours, right in zip(got, histogram_numpy(bins, *pair, 256), strict=True):
        assert_array_equal(ours, right)


def test_the_next_tree_is_under_way_while_the_host_scores_the_last():
    counts = []

    def scorer(*_):
        counts.append(p.submits - p.readbacks)
        return float(len(counts))

    with scrygpu.profile() as p:
        model(early_stopping=True, validation_fraction=None, scoring=scorer).fit(*table(rows=300))
    # Two trees are begun before the first is scored, and none after the last.
    assert np.diff(counts).tolist() == [2, 1, 0]


def test_scores_past_one_binding_fall_back(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", 8000)
    data = table("multiclass")
    with pytest.warns(scrygpu.FallbackWarning, match=r"\(3, 1500, 2\).*addresses at most"):
        ours = model("multiclass", max_bins=5).fit(*data)
    assert bits(ours) == bits(model("multiclass", None, max_bins=5).fit(*data))


@pytest.mark.quick_gpu
def test_bins_go_up_once_and_only_trees_come_down():
    X, y = table(rows=4000, features=12)
    one, three = (profiled(model(max_iter=count), X, y)[1] for count in (1, 3))
    assert X.size < one.bytes_uploaded < X.size + 9 * len(X)
    assert three.bytes_uploaded - one.bytes_uploaded < 1000
    assert 0 < three.bytes_downloaded < 3 * 1500


@pytest.mark.parametrize(("loss", "outputs"), [("squared", 1), ("multiclass", 3)])
def test_memory_is_a_byte_a_cell_and_a_few_words_a_row(gpu, loss, outputs):
    model().fit(*table())  # submits whatever other tests left waiting
    gc.collect()
    held, peaks = gpu.held_bytes, []
    for rows in (1000, 3000):
        estimator = model(loss, max_iter=1, max_leaf_nodes=2)
        peaks.append(profiled(estimator, *table(loss, rows, 16))[1].peak_device_bytes)
        assert gpu.held_bytes == held
    assert 16 < (peaks[1] - peaks[0]) / 2000 <= 16 + 4 * (4 * outputs + 4)


def test_memory_limit_drops_the_kept_histograms_and_then_the_gpu(gpu):
    gc.collect()
    X, y = table()
    free, p = profiled(model(), X, y)
    with scrygpu.config_context(memory_limit=p.peak_device_bytes - 10_000):
        tight, q = profiled(model(), X, y)
    assert (tight.device_, bits(tight)) == ("gpu", bits(free))
    assert q.peak_device_bytes <= p.peak_device_bytes - 10_000
    with (
        scrygpu.config_context(memory_limit=gpu.held_bytes + 20_000),
        pytest.warns(scrygpu.FallbackWarning, match="memory_limit"),
    ):
        ours = model().fit(X, y)
    assert (ours.device_, bits(ours)) == ("cpu", bits(model(device=None).fit(X, y)))


@pytest.mark.parametrize(
    ("params", "sample_weight", "reason"),
    [
        ({"loss": "absolute_error"}, None, "loss='absolute_error'"),
        ({"loss": "quantile", "quantile": 0.3}, None, "loss='quantile'"),
        ({"loss": "gamma"}, None, "loss='gamma'"),
        ({"loss": model(device=None)._get_loss(None)}, None, "loss="),
        ({"monotonic_cst": [1, 0, 0, 0, 0]}, None, "monotonic_cst"),
        ({"interaction_cst": "pairwise"}, None, "interaction_cst"),
        ({}, weights() - 0.01, "negative sample_weight"),
        ({}, weights() * 1e-60, "float32"),
    ],
)
def test_fallbacks(params, sample_weight, reason):
    X, y = table()
    data = X, np.exp(y), sample_weight
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        ours, p = profiled(model(**params), *data)
    assert (ours.device_, p.dispatches) == ("cpu", 0)
    assert reason in p.decisions[-1].reason
    assert bits(ours) == bits(model(device=None, **params).fit(*data))
    strict = model(**params)
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=reason):
        strict.fit(*data)
    assert vars(strict).keys() == vars(model()).keys()


@pytest.mark.filterwarnings("error")
def test_strict_allows_predicting():
    X, y = table()
    with scrygpu.config_context(strict=True):
        assert model().fit(X, y).score(X, y) > 0.1


@pytest.mark.parametrize(("name", "reason"), [("auto", "too small"), ("cpu", "asked for")])
def test_small_tables_are_scikit_learns(monkeypatch, name, reason):
    card = adapters.Adapter(0, "a card", "discrete", "Vulkan", "", {}, frozenset())
    monkeypatch.setattr(adapters, "_found", [(card, None)])
    data = table("multiclass")
    ours, p = profiled(model("multiclass", name, max_features=0.5), *data)
    assert (ours.device_, p.dispatches) == ("cpu", 0)
    assert reason in p.decisions[0].reason
    assert bits(ours) == bits(model("multiclass", None, max_features=0.5).fit(*data))
