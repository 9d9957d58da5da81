"""Predictions on a GPU, which must be scikit-learn's to the bit."""

import numpy as np
import pandas as pd
import pytest
from boosting_support import LOSSES, model, table, trees, with_gaps
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestRegressor

import scrygpu
from scrygpu._algorithms.trees import prediction
from scrygpu._compat.trees.prediction import _costs, raw_predict
from scrygpu._kernels.trees import walk
from scrygpu._runtime.cost import GPU_RATES

pytestmark = pytest.mark.usefixtures("gpu")


def check(theirs, X, on_host=None):
    with scrygpu.config_context(device="gpu", strict=True), scrygpu.profile() as p:
        got = raw_predict(theirs, X)
    assert p.dispatches > 0
    assert_array_equal(got, theirs._raw_predict(X if on_host is None else on_host), strict=True)
    return p


@pytest.fixture(scope="module")
def plain():
    X, y = table("multiclass", rows=600)
    return model("multiclass", None).fit(with_gaps(X), y), with_gaps(X)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_method_gives_scikit_learns_bits(loss):
    X, y = table(loss, rows=600)
    ours = model(loss, "cpu").fit(with_gaps(X), y).set_params(device="gpu")
    for name in ("predict", "predict_proba", "decision_function"):
        if hasattr(ours, name):
            with scrygpu.profile() as p:
                got = getattr(ours, name)(X)
            assert p.dispatches == p.readbacks == 1
            assert_array_equal(got, getattr(ours.to_sklearn(), name)(X), strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_at_and_beside_the_thresholds(dtype):
    theirs = model(device=None, max_iter=1, max_leaf_nodes=2).fit(*table(rows=100, features=2))
    root = trees(theirs)[0].nodes[:1]
    edges = np.array([0.1, 1, 0, 5e-324, 1e-42, 1e300, np.inf, np.nan])
    edges = np.r_[edges, -edges]
    with np.errstate(all="ignore"):
        near = edges.astype(dtype)
        values = np.r_[near, np.nextafter(near, dtype(np.inf)), np.nextafter(near, dtype(-np.inf))]
    for number, edge in enumerate(edges):
        root["num_threshold"], root["missing_go_to_left"] = edge, number % 2
        check(theirs, np.c_[values, values])


def test_known_unknown_and_missing_categories():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(250, size=3000), rng.normal(size=3000)
    names = pd.Categorical(np.where(x > 1.5, None, codes.astype(str)))
    X, y = pd.DataFrame({"x": x, "name": names, "code": codes % 7}), np.sin(codes) + codes % 7 / 7
    theirs = model(device=None, categorical_features=["name", "code"]).fit(X, y)
    assert all(len(tree.raw_left_cat_bitsets) for tree in trees(theirs))
    check(theirs, X)
    check(theirs, X.assign(name=pd.Categorical((codes + 100).astype(str)), code=codes - 3))


def test_any_layout_and_however_the_work_is_cut(plain, monkeypatch):
    theirs, X = plain
    for rows in (X[:1], X[::-2], X.copy("F"), X.tolist(), X.astype(">f8"), X.astype("f2"), X > 0):
        check(theirs, rows)
    monkeypatch.setattr(walk, "_MOST_STEPS", 1)
    monkeypatch.setattr(prediction, "_BLOCK_WORDS", 1)
    monkeypatch.setattr(prediction, "_FILLING_THREADS", 3 * 290)
    assert check(theirs, X).dispatches == 3 * 4


def test_an_array_is_read_where_it_lies(plain):
    theirs, X = plain[0], plain[1].astype(np.float32)
    p = check(theirs, scrygpu.to_device(X.T.copy(), "gpu").T[::2], X[::2])
    assert p.bytes_downloaded == 300 * 3 * 8


@pytest.mark.parametrize(
    "bad", [np.ones((2, 4)), np.ones(5), 3, [], csr_array(np.eye(5)), [["a"] * 5]]
)
def test_bad_input_gets_scikit_learns_error(plain, bad):
    with pytest.raises((ValueError, TypeError)) as theirs:
        plain[0]._raw_predict(bad)
    with scrygpu.config_context(device="gpu"), pytest.raises(theirs.type) as ours:
        raw_predict(plain[0], bad)
    assert str(ours.value) == str(theirs.value)


def test_infinite_leaves_are_left_to_the_cpu():
    X, y = table(rows=100)
    ours = model(device="cpu").fit(X, y).set_params(device="gpu")
    trees(ours)[0].nodes["value"] = np.inf
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        assert np.isposinf(ours.predict(X)).all()
    assert "could overflow" in p.decisions[-1].reason


def test_only_many_rows_repay_a_gpu():
    theirs = model(device=None, max_iter=1, max_leaf_nodes=31).fit(*table())
    theirs._predictors *= 500
    for rows, pays in ((1, False), (10**6, True)):
        on_gpu, on_cpu = _costs(theirs, np.broadcast_to(0.0, (rows, 5)))
        seconds = GPU_RATES["discrete"].seconds(on_gpu) + on_gpu.host_seconds
        assert (seconds < on_cpu.host_seconds) == pays


def test_sums_round_as_float64_does(gpu):
    """Each series is three lone leaves, from denormals up, with cancellations and exact ties."""
    rng, count = np.random.default_rng(0), 3000
    scales = rng.choice([-1074, -1030, -60, 0, 900], count) + rng.integers(0, 70, (3, count))
    digits = rng.integers(-(2**53), 2**53, (3, count)) >> rng.choice([0, 0, 30, 51], (3, count))
    values = np.ldexp(digits.astype(float), np.maximum(scales - 53, -1074))
    values[1, :300] = -values[0, :300] * (1 + rng.integers(-2, 3, 300) * 2.0**-52)
    values[1, 300:600] = np.spacing(values[0, 300:600]) * rng.choice([-0.5, -0.25, 0.5, 1.5], 300)
    ones = np.ones(3 * 10, int)
    leaves = values.reshape(len(ones), -1)
    no_bitsets = -ones, np.empty((0, 8), np.uint32)
    forest = walk.Forest(
        ones, 10, 0, ones > 0, ones, ones, ones, ones * 1.0, ones, leaves, *no_bitsets
    )
    got = prediction.sum_leaves(gpu, forest, np.zeros((1, 1)))
    assert got.tobytes() == (0.0 + values[0] + values[1] + values[2]).tobytes()


def test_the_kernel_walks_a_random_forest(gpu):
    X, y = table(rows=300)
    X = X.astype(np.float32)
    theirs = RandomForestRegressor(4, max_leaf_nodes=40, random_state=0).fit(X, np.c_[y, y**2])
    own = [tree.tree_ for tree in theirs]
    names = [
        "children_left",
        "children_right",
        "feature",
        "threshold",
        "missing_go_to_left",
        "value",
    ]
    left, *rest, values = (np.concatenate([getattr(tree, name) for tree in own]) for name in names)
    sizes, depth = np.array([tree.node_count for tree in own]), max(t.max_depth for t in own)
    no_bitsets = np.full(len(left), -1), np.empty((0, 8), np.uint32)
    forest = walk.Forest(sizes, 1, depth, left < 0, left, *rest, values[..., 0], *no_bitsets)
    assert_array_equal(prediction.sum_leaves(gpu, forest, X) / 4, theirs.predict(X))
