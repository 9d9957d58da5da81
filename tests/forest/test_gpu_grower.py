"""The GPU grower, against the compiled one on the CPU."""

import gc

import grower_support
import numpy as np
import pytest

import scrygpu
from scrygpu._algorithms.forest import gpu_data, gpu_grower
from scrygpu._algorithms.forest.grow import grow
from scrygpu._algorithms.forest.problem import Tree
from scrygpu._kernels.forest import records
from scrygpu._kernels.forest.search import search
from scrygpu._runtime.cost import GPU_RATES
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program

SEEDS = [3, 2**31 + 5, 77]


def table(rows=700, features=9, seed=0):
    """Continuous, coarse, binary and constant features."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features)).astype(np.float32)
    X[:, 1], X[:, 2], X[:, 3] = np.round(3 * X[:, 1]), X[:, 2] > 0, 4
    return X, X[:, 0] + X[:, 1] * X[:, 2] / 2 + rng.standard_normal(rows)


def problem_of(X, y, criterion, max_features=3, random_splits=False, **limits):
    X = X.astype(np.float32)
    return grower_support.problem_of(X, y, criterion, max_features, random_splits, **limits)


def targets_for(criterion, y, classes=3):
    if criterion in ("gini", "entropy"):
        return np.argsort(np.argsort(y)) * classes // len(y)
    return np.floor(np.exp(y / 2)) if criterion == "poisson" else y


def bootstrap(rows, scale=1.0):
    def weights(index):
        counts = np.bincount(np.random.default_rng(index).integers(rows, size=rows), minlength=rows)
        return counts * scale

    return weights


def forest(device, problem, weights=None, seeds=SEEDS, threads=1):
    def keep(_, tree):
        return Tree(tree.nodes.copy(), tree.values.copy(), tree.max_depth)

    weights = weights or bootstrap(problem.ranks.rows)
    with scrygpu.profile() as counters:
        trees = grow(device, problem, seeds, weights, keep, threads)
    assert (counters.dispatches > 0) == device.is_gpu
    return trees


def assert_same(found, expected, rtol=1e-11):
    for ours, theirs in zip(found, expected, strict=True):
        for name in ours.nodes.dtype.names:
            a, b = ours.nodes[name], theirs.nodes[name]
            if name in ("impurity", "weighted_n_node_samples"):
                floor = 1e-3 * rtol * min(1.0, b.max())
                np.testing.assert_allclose(a, b, rtol=rtol, atol=floor, err_msg=name)
            else:
                np.testing.assert_array_equal(a, b, err_msg=name)
        scale = np.median(np.abs(theirs.values))
        np.testing.assert_allclose(ours.values, theirs.values, rtol=rtol, atol=1e-3 * rtol * scale)
        assert ours.max_depth == theirs.max_depth


def assert_devices_agree(gpu, problem, weights=None, least_nodes=50):
    expected = forest(CPU, problem, weights)
    assert min(len(tree.nodes) for tree in expected) >= least_nodes
    assert_same(forest(gpu, problem, weights), expected)


@pytest.mark.quick_gpu
def test_both_devices_grow_the_same_forest(gpu):
    X, y = table()
    assert_devices_agree(gpu, problem_of(X, targets_for("gini", y), "gini"))


@pytest.mark.slow
@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_every_criterion(gpu, criterion, has_missing, random_splits):
    X, y = table()
    if has_missing:
        X[:, 1:6][np.random.default_rng(1).random((len(X), 5)) < 0.1 + 0.3 * (y > 1)[:, None]] = (
            np.nan
        )
        X[:, 6] = np.nan
    assert_devices_agree(gpu, problem_of(X, targets_for(criterion, y), criterion, 3, random_splits))


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_several_outputs_and_uneven_weights(gpu, criterion):
    X, y = table(400)
    Y = np.column_stack([targets_for(criterion, y, 40), targets_for(criterion, X[:, 4] + y, 2)])
    weights = bootstrap(len(X), np.random.default_rng(2).lognormal(size=len(X)))
    assert_devices_agree(gpu, problem_of(X, Y, criterion), weights)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4, "min_samples_split": 60},
        {"min_samples_leaf": 9},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.008},
        {"max_leaf_nodes": 17},
    ],
    ids=lambda limits: next(iter(limits)),
)
def test_limits(gpu, criterion, limits):
    X, y = table()
    problem = problem_of(X, targets_for(criterion, y), criterion, **limits)
    assert_devices_agree(gpu, problem, bootstrap(len(X), 0.1), least_nodes=11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "weight"),
    [
        (lambda y: y + 1e12, 1.0),
        (lambda y: y + 1e9 * (y > 0), 1e-200),
        (lambda y: y * 1e100, 1e50),
        (lambda y: y * 1e-7, 1.0),
    ],
    ids=["offset", "clusters", "huge", "tiny"],
)
def test_targets_and_weights_of_any_scale(gpu, change, weight):
    X, y = table(400)
    problem = problem_of(X, change(y), "squared_error")
    found, expected = (forest(d, problem, bootstrap(len(X), weight)) for d in (gpu, CPU))
    for ours, theirs in zip(found, expected, strict=True):
        assert len(ours.nodes) == pytest.approx(len(theirs.nodes), rel=0.05)
        assert ours.nodes["impurity"][0] == pytest.approx(theirs.nodes["impurity"][0], rel=1e-12)
        assert ours.nodes["impurity"][ours.nodes["left_child"] < 0].max() <= np.finfo(float).eps


@pytest.mark.slow
def test_heavy_tails_grow_until_pure(gpu):
    X, y = table(400)
    weights = np.exp(np.random.default_rng(0).uniform(-15, 15, len(X)))
    (tree,) = forest(
        gpu, problem_of(X, np.exp(5 * np.abs(y)), "squared_error"), lambda _: weights, [0]
    )
    assert tree.nodes["impurity"][tree.nodes["left_child"] < 0].max() <= np.finfo(float).eps


@pytest.mark.slow
@pytest.mark.parametrize("random_splits", [False, True])
def test_close_values_and_extreme_ones(gpu, random_splits):
    X, y = table(500)
    X[:, 0] *= 2e-6
    X[:, 4] *= 1e-40
    X[:, 5] *= 1e37
    X[:, 6] = np.where(X[:, 6] > 0, X[:, 6] * 1e-30, X[:, 6] * 1e30)
    assert_devices_agree(gpu, problem_of(X, targets_for("gini", y), "gini", 2, random_splits))


@pytest.mark.slow
def test_draws_go_on_past_constant_features(gpu):
    rng = np.random.default_rng(0)
    X = np.tile(rng.random((16, 600)) < 0.002, (2, 1))
    assert_devices_agree(gpu, problem_of(X, rng.integers(2, size=32), "gini", 1), least_nodes=7)


@pytest.mark.slow
def test_nodes_of_many_tiles_and_ranks_of_three_digits(gpu):
    X, y = table(70_000, 5)
    problem = problem_of(X, targets_for("gini", y), "gini", 2, max_depth=3)
    assert set(problem.ranks.widths) == {1, 4}
    assert_same(*(forest(device, problem, seeds=[1]) for device in (gpu, CPU)))


def assert_identical(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.nodes.tolist() == theirs.nodes.tolist()
        assert ours.values.tobytes() == theirs.values.tobytes()


@pytest.mark.slow
def test_batches_shards_and_threads_change_no_bit(gpu, monkeypatch):
    X, y = table(300, 90)
    X[::7, :30] = np.nan
    problem = problem_of(X, y, "squared_error", 5, max_depth=6)
    expected = forest(gpu, problem)
    assert_identical(forest(gpu, problem, seeds=SEEDS[:1]), expected[:1])

    gc.collect()
    limit = gpu.held_bytes + problem.ranks.packed.nbytes + 36_000
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as counters:
        assert gpu_grower._workspace(gpu, problem, 3).scratch.entries < 10 * 300 // 8
        assert_identical(forest(gpu, problem, threads=2), expected)
    assert counters.peak_device_bytes <= limit

    monkeypatch.setattr(gpu, "max_elements", 4000)
    assert len(gpu_grower._workspace(gpu, problem, 3).data.shards) > 2
    assert_identical(forest(gpu, problem), expected)


@pytest.mark.slow
def test_a_level_takes_one_readback_and_deep_levels_are_as_wide_as_the_root(gpu, monkeypatch):
    X, y = table(1500, 12)
    problem = problem_of(X[:, 4:], y, "squared_error", 4, max_depth=12)
    rounds, bind = [], gpu.bind

    def noted(shader, tensors, params, groups, cost):
        rounds.append((counters.readbacks, shader.name, groups))
        return bind(shader, tensors, params, groups, cost)

    monkeypatch.setattr(gpu, "bind", noted)
    monkeypatch.setattr(gpu, "rates", GPU_RATES["discrete"])
    with scrygpu.profile() as counters:
        trees = forest(gpu, problem, seeds=range(8))
    assert sum(len(tree.nodes) for tree in trees) > 2000
    # And one for the rows. Large and small nodes are searched apart.
    assert counters.readbacks == 12 + 1
    assert counters.submits <= 2 * counters.readbacks
    assert len(rounds) <= 12 * (18 + 11)
    widths = [
        sum(n for r, name, n in rounds if (r, name) == (i, "forest_score")) for i in range(12)
    ]
    assert min(widths) >= 0.75 * widths[0] >= 0.75 * 8 * 4 * 900 / 2048


@pytest.mark.slow
def test_a_limit_on_leaves_spares_the_deep_levels(gpu):
    X, y = table(2000)
    with scrygpu.profile() as counters:
        trees = forest(gpu, problem_of(X, y, "squared_error", 9, max_leaf_nodes=16))
    assert [len(tree.nodes) for tree in trees] == [31] * 3
    assert counters.readbacks <= max(tree.max_depth for tree in trees) + 3


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(2, 9, 256, 8), (257, 2049)], ids=["small", "large"])
@pytest.mark.parametrize("random_splits", [False, True])
def test_a_search_stays_within_its_memory(gpu, counts, random_splits):
    """Sentinels lie between the nodes, after every array, and all over the scratch memory."""
    sentinel, (X, y) = -7777, table(2100)
    problem = problem_of(X[:, 4:], y, "squared_error", 3, random_splits)
    task, nodes = gpu_data.task_of(problem), np.zeros(len(counts), records.NODE)
    nodes["count"], nodes["start"] = counts, np.cumsum(np.add(counts, 5)) - counts
    rows = np.full(sum(counts) + 5 * len(counts) + 5, sentinel)
    stretches = [slice(start, start + count) for start, count in nodes[["start", "count"]].tolist()]
    for own in stretches:
        rows[own] = np.arange(own.stop - own.start)
    lists = gpu.put(rows), gpu.put(np.where(rows < 0, sentinel, 1.0))
    runs = sum(ceil_div(count, records.RUN) for count in counts)
    sizes = records.Scratch.sizes(task, runs, 3 * runs)
    blocks = [gpu.put(np.full(size + 64, sentinel)) for size in sizes]
    scratch = records.Scratch(*(block[:size] for block, size in zip(blocks, sizes, strict=True)))
    gpu.write(scratch.segments, np.zeros(scratch.segments.size, int))

    program = Program(gpu)
    found = search(program, task, gpu_data.upload(gpu, problem, 0), scratch, lists, nodes, 3)
    program.run()
    splits, moved, weights, *after = gpu.read(found, *lists, *blocks)
    assert all((block[-64:] == sentinel).all() for block in after)
    assert not after[-1][:-64].any()
    np.testing.assert_array_equal(weights, np.where(rows < 0, sentinel, 1.0))
    np.testing.assert_array_equal(moved[rows < 0], sentinel)
    for own, split in zip(stretches, splits.view(records.SPLIT), strict=True):
        np.testing.assert_array_equal(np.sort(moved[own]), rows[own])
        left, right = np.split(X[moved[own], 4 + split["feature"]], [split["left_count"]])
        assert left.max() < right.min()


def test_what_the_sums_cannot_hold_is_passed_on(gpu):
    X, y = table(50)
    with pytest.raises(PrecisionLost, match="the targets span"):
        forest(gpu, problem_of(X, np.append(y[1:], 1e100), "squared_error"))
    with pytest.raises(PrecisionLost, match="the weights span"):
        forest(gpu, problem_of(X, y, "squared_error"), lambda _: np.append(np.ones(49), 1e-30))
    with pytest.raises(Unsupported, match="outputs times classes come to 4,901"):
        forest(gpu, problem_of(X, 100 * np.arange(50), "gini"))
