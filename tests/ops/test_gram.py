"""ops.gram on NumPy and resident operands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops, to_device


def whole_numbers(*shape, dtype=np.float32):
    """Small enough for every sum to be exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("resident", ["", "X", "y", "Xy"])
@pytest.mark.parametrize("targets", [(), (1,), (5,)])
@pytest.mark.parametrize("shape", [(1, 1), (9, 70), (1100, 13)])
def test_products(device, shape, targets, resident):
    X, y = whole_numbers(*shape), whole_numbers(shape[0], *targets)
    given = [to_device(v, device) if n in resident else v for n, v in {"X": X, "y": y}.items()]
    for got, want in zip(ops.gram(*given, device=device), (X.T @ X, X.T @ y), strict=True):
        assert isinstance(got, scrygpu.Array if resident else np.ndarray)
        assert_array_equal(np.asarray(got), want, strict=True)
    assert_array_equal(np.asarray(ops.gram(given[0], device=device)), X.T @ X)


@pytest.mark.parametrize("resident", [False, True])
def test_views(device, resident):
    X = whole_numbers(40, 600)
    view = (to_device(X, device) if resident else X).T[::-1, ::3]
    want = X.T[::-1, ::3]
    squares, cross = ops.gram(view, view[:, 1], device=device)
    assert_array_equal(np.asarray(squares), want.T @ want)
    assert_array_equal(np.asarray(cross), want.T @ want[:, 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8, np.int64, bool])
def test_dtypes(device, dtype):
    X = np.full((300, 3), 200).astype(dtype)
    got = ops.gram(X, device=device)
    assert got.dtype == (np.float32 if device == "gpu" else np.result_type(dtype, np.float32))
    assert_array_equal(got, X.T.astype(float) @ X)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.slow
def test_a_long_sum_does_not_drift(device, resident):
    X = np.full((140_000, 2), 0.1, np.float32)
    given = to_device(X, device) if resident else X
    for got in ops.gram(given, given[:, 0], device=device):
        assert_allclose(np.asarray(got), len(X) * float(X[0, 0]) ** 2, rtol=1e-5)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(("rows", "width", "targets"), [(0, 3, 2), (4, 0, 2), (600, 3, 0)])
def test_empty_shapes(device, rows, width, targets, resident):
    X, y = whole_numbers(rows, width), whole_numbers(rows, targets)
    ops.gram([[1.0]], device=device)  # an empty product runs no shader
    got = ops.gram(to_device(X, device) if resident else X, y, device=device)
    assert_array_equal(np.asarray(got[0]), X.T @ X, strict=True)
    assert_array_equal(np.asarray(got[1]), X.T @ y, strict=True)


@pytest.mark.parametrize(
    ("operands", "error", "message"),
    [
        ([np.ones(3)], ValueError, "X must have shape"),
        ([np.ones((3, 2)), np.ones(4)], ValueError, "as many rows"),
        ([np.ones((3, 2)), 1.0], ValueError, "as many rows"),
        ([np.ones((3, 2)), np.ones((3, 1, 1))], ValueError, "vector or a matrix"),
        ([np.ones((3, 2), complex)], TypeError, "must be real"),
        ([[["a"]]], TypeError, "dense array of numbers"),
        ([np.broadcast_to(1.0, (1, 10**7))], MemoryError, "10,000,000 x 10,000,000"),
    ],
)
def test_errors(operands, error, message):
    with pytest.raises(error, match=message):
        ops.gram(*operands)


@pytest.mark.parametrize("size", [1e25, 1e-25])
def test_products_beyond_float32_stay_in_float64(gpu, size):
    with pytest.warns(scrygpu.FallbackWarning, match="beyond float32's range"):
        assert_allclose(ops.gram(np.full((3, 1), size), device="gpu"), 3 * size**2)


def test_rows_stream_once_within_the_memory_limit(gpu):
    X, y = whole_numbers(20_000, 30), whole_numbers(20_000)
    with scrygpu.config_context(memory_limit=X.nbytes // 4), scrygpu.profile() as p:
        squares, cross = ops.gram(X, y, device="gpu")
    assert p.dispatches > 8
    assert p.peak_device_bytes <= X.nbytes // 4
    assert X.nbytes <= p.bytes_uploaded < 1.05 * X.nbytes
    assert_array_equal(squares, X.T @ X)
    assert_array_equal(cross, X.T @ y)


def test_a_result_beyond_the_memory_limit_falls_back(gpu):
    X = whole_numbers(10, 300)
    with (
        scrygpu.config_context(memory_limit=100_000),
        pytest.warns(scrygpu.FallbackWarning, match="does not fit in device memory"),
    ):
        assert_array_equal(ops.gram(X, device="gpu"), X.T @ X)
