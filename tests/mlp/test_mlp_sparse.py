"""Sparse input gives what dense input gives, and stays sparse."""

import gc
import tracemalloc

import numpy as np
import pytest
from mlp_support import (
    EVERYTHING,
    TOLERANCE,
    UNCONVERGED,
    data,
    ours,
    outputs,
    parameters,
    sample_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import scrygpu

pytestmark = UNCONVERGED
each_way_to_train = pytest.mark.parametrize(
    "params", [{"solver": "sgd"}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str
)


@pytest.fixture(autouse=True)
def no_fallbacks():
    with scrygpu.config_context(strict=True):
        yield


def untidy(rows, width, per_row):
    """A CSR matrix with unsorted and duplicate entries, and empty rows."""
    rng = np.random.RandomState(0)
    starts = np.r_[0, np.cumsum(np.r_[0, rng.randint(per_row, size=rows - 2), 0])]
    entries = rng.randn(starts[-1]), rng.randint(width, size=starts[-1])
    return sparse.csr_array((*entries, starts), (rows, width))


def assert_like_dense(device, X, y, **params):
    got, want = ours("multiclass", device, **params), ours("multiclass", "cpu", **params)
    weights = sample_weights(len(y))
    got.fit(X, y, weights)
    want.fit(X.toarray(), y, weights)
    assert got.device_ == device
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE[device])
    assert_allclose(outputs(got, X), outputs(want, X.toarray()), atol=TOLERANCE[device])


@pytest.mark.parametrize("params", [EVERYTHING, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_an_untidy_matrix_is_read_right_and_left_alone(device, params):
    X, y = untidy(300, 5, 8), data("multiclass", rows=300)[1]
    before = X.copy()
    assert_like_dense(device, X, y, **params | {"max_iter": 2})
    assert_array_equal(X.indices, before.indices)
    assert_array_equal(X.data, before.data)


def test_a_matrix_with_no_entries(device):
    assert_like_dense(device, sparse.csr_array((90, 5)), data("multiclass")[1])


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_one_hot_columns_of_any_dtype(device, dtype):
    X, y = data("multiclass")
    hot = sparse.csr_matrix((X > 0.5).astype(dtype))
    got, want = (
        ours("multiclass", device).fit(x, y).partial_fit(x, y) for x in (hot, hot.toarray())
    )
    assert_allclose(outputs(got, hot), outputs(want, hot.toarray()), atol=TOLERANCE["gpu"])


@pytest.mark.parametrize(
    "params",
    [{"early_stopping": True}, {"solver": "lbfgs"}],
    ids=str,
)
@pytest.mark.slow
def test_only_a_minibatch_is_ever_dense(gpu, params):
    X, y = untidy(4000, 600, 4), data("multiclass", rows=4000)[1]
    model = ours("multiclass", "gpu", **params, batch_size=200, max_iter=1)
    model.fit(X, y).predict(X)  # compiling takes host memory too
    gc.collect()
    tracemalloc.start()
    try:
        with scrygpu.profile() as p:
            others = p.peak_device_bytes
            model.fit(X, y).predict(X)
        host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert p.dispatches
    assert max(host, p.peak_device_bytes - others, p.bytes_uploaded) < 4 * 4000 * 600 / 4


@each_way_to_train
def test_a_matrix_beyond_the_memory_limit_is_streamed(gpu, params):
    X, y = untidy(800, 20, 24), data("multiclass", rows=800)[1]
    gc.collect()
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 40_000), scrygpu.profile() as p:
        others = p.peak_device_bytes
        assert_like_dense("gpu", X, y, **params, max_iter=2)
    assert p.dispatches
    assert p.peak_device_bytes - others <= 40_000 < 8 * X.nnz
