import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import scrygpu
from scrygpu import ops

SHAPES = [
    ((5, 7), (7, 3)),
    ((7,), (7, 3)),
    ((5, 7), (7,)),
    ((7,), (7,)),
    ((4, 5, 7), (7, 3)),
    ((5, 7), (4, 7, 3)),
    ((7,), (2, 4, 7, 3)),
    ((2, 1, 5, 7), (4, 7, 3)),
    ((2, 3, 5, 7), (2, 3, 7, 1)),
    ((5, 0), (0, 3)),
]


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_matmul_follows_numpy(device, left, right):
    a, b = normal(*left), normal(*right)
    want = a.astype(float) @ b
    got = ops.matmul(a, b, device=device)
    assert (type(got), got.dtype, got.shape) == (type(a @ b), np.float32, want.shape)
    assert_allclose(got, want, atol=1e-5)
    resident = ops.matmul(scrygpu.to_device(a, device), b)
    assert (resident.device, resident.shape) == (device, want.shape)
    assert_allclose(resident.numpy(), want, atol=1e-5)


@pytest.mark.parametrize(("left", "right"), [((0, 7), (7, 3)), ((5, 7), (7, 0)), ((0, 2, 7), (7,))])
@pytest.mark.parametrize("where", ["cpu", "gpu"])
def test_empty_results(gpu, where, left, right):
    a, b = normal(*left), normal(*right)
    assert ops.matmul(a, b, device=where).shape == (a @ b).shape
    assert (scrygpu.to_device(a, where) @ b).numpy().shape == (a @ b).shape


def test_any_layout_and_inputs_untouched(device):
    a, b = normal(9, 6), normal(6, 5)
    frozen = a.copy()
    frozen.flags.writeable = False
    for view in (frozen, np.asfortranarray(a), a[::-1, ::-1].copy()[::-1, ::-1], a.astype(">f4")):
        assert_allclose(
            ops.linear(view, b, b[0], "relu", device=device), (a @ b + b[0]).clip(0), atol=1e-5
        )
        assert_array_equal(view, a)


@pytest.mark.parametrize(
    ("activation", "function"), [(None, np.positive), ("sigmoid", expit), ("tanh", np.tanh)]
)
@pytest.mark.parametrize("shape", [(6,), (5, 6), (2, 5, 6)])
def test_linear(device, activation, function, shape):
    x, weight, bias = normal(*shape), normal(6, 4), normal(4)
    want = function(x.astype(float) @ weight + bias)
    assert_allclose(ops.linear(x, weight, bias, activation, device=device), want, atol=1e-5)
    resident = ops.linear(x, scrygpu.to_device(weight, device), bias, activation)
    assert_allclose(resident.numpy(), want, atol=1e-5)


def test_linear_is_one_dispatch(gpu):
    with scrygpu.profile() as p:
        ops.linear(normal(3, 20, 6), normal(6, 4), normal(4), "relu", device="gpu")
    assert (p.dispatches, p.submits, p.readbacks) == (1, 1, 1)
    assert (p.bytes_uploaded, p.bytes_downloaded) == (4 * (360 + 24 + 4), 4 * 240)


def test_infinity_and_nan_stay_in_their_rows(device):
    a, b = normal(5, 7), np.abs(normal(7, 3))
    a[1, 6], a[3, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_allclose(ops.matmul(a, b, device=device), a @ b, atol=1e-5)


@pytest.mark.parametrize(
    ("left", "right"),
    [((300, 20), (20, 9)), ((9, 20), (20, 300)), ((6, 900), (900, 5)), ((7, 1, 9, 30), (3, 30, 9))],
)
def test_work_is_cut_to_fit_the_memory_limit(gpu, left, right):
    a, b = normal(*left), normal(*right)
    held = gpu.held_bytes
    with scrygpu.config_context(memory_limit=held + 8000, strict=True), scrygpu.profile() as p:
        if b.ndim == 2:
            assert_allclose(
                ops.linear(a, b, b[0], "relu", device="gpu"), (a @ b + b[0]).clip(0), atol=1e-4
            )
        else:
            assert_allclose(ops.matmul(a, b, device="gpu"), a @ b, atol=1e-4)
    assert p.readbacks > 2
    assert gpu.held_bytes <= held


@pytest.mark.slow
def test_an_operand_past_one_binding(gpu):
    a, b = normal(min(gpu.max_elements, 2**25) // 256 + 9, 256), normal(256, 2)
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        assert_allclose(ops.matmul(a, b, device="gpu"), a @ b, atol=1e-4)
    assert p.dispatches > 0


def test_float64_stays_float64_under_auto():
    a = normal(4, 4).astype(float) / 3
    with scrygpu.profile() as p:
        assert_array_equal(ops.matmul(a, a), a @ a)
    assert "float64" in p.decisions[0].reason


def test_float64_is_accepted_on_a_gpu(gpu):
    a = normal(4, 4).astype(float)
    with scrygpu.profile() as p:
        got = ops.matmul(a, a, device="gpu")
    assert p.dispatches > 0
    assert got.dtype == np.float32
    assert_allclose(got, a @ a, atol=1e-5)


@pytest.mark.parametrize(
    ("a", "reason"),
    [
        (np.full((2, 2), 2**30 + 1), "int64"),
        *((np.full((2, 2), size), "float32's range") for size in (1e100, 1e25, 1e-30)),
    ],
)
def test_what_float32_cannot_do_falls_back(gpu, a, reason):
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        assert_array_equal(ops.matmul(a, a, device="gpu"), a @ a)
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=reason):
        ops.matmul(a, a, device="gpu")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.matmul(normal(2, 3), normal(4, 2)), ValueError, r"\(2, 3\) and b \(4, 2\)"),
        (lambda: ops.matmul(normal(2, 3, 3), normal(4, 3, 3)), ValueError, "broadcast"),
        (lambda: ops.matmul(2.0, normal(2)), ValueError, "at least one axis"),
        (lambda: ops.matmul(["a"], [1.0]), TypeError, "a must be a dense array"),
        (lambda: ops.matmul([1.0], scipy.sparse.eye_array(1)), TypeError, "b must be a dense"),
        (lambda: ops.matmul([1.0], [1.0], device="cuda"), ValueError, "device must be"),
        (lambda: ops.linear(normal(2, 3), normal(3)), ValueError, "weight must have"),
        (lambda: ops.linear(normal(2, 3), normal(3, 4), normal(3)), ValueError, "bias has shape"),
        (lambda: ops.linear([1.0], [[1.0]], activation="swish"), ValueError, "activation"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
