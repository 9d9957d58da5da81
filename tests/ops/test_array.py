import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops, to_device
from support import NO_DRIVER, run_python

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def where(request, gpu):
    return request.param


@pytest.mark.parametrize(
    ("given_dtype", "stored"),
    [
        ("f8", "f4"),
        (">f4", "f4"),
        ("f2", "f4"),
        ("i8", "i4"),
        ("u1", "i4"),
        ("i1", "i1"),
        ("?", "?"),
    ],
)
def test_round_trip(where, given_dtype, stored):
    values = (VALUES - 3).astype("i8").astype(given_dtype)
    x = to_device(values, where)
    assert (x.shape, x.dtype, x.device, len(x)) == (values.shape, stored, where, 2)
    assert np.asarray(x).dtype == stored
    assert_array_equal(x.numpy(), values)


def test_an_array_shares_no_memory_with_the_host(where):
    values = VALUES.copy()
    x = to_device(values, where)
    values[...] = 0
    x.numpy()[...] = 0
    assert_array_equal(x.numpy(), VALUES)


@settings(max_examples=100)
@given(np_st.basic_indices(VALUES.shape, allow_newaxis=True), st.sampled_from([(-1,), (1, -1, 1)]))
def test_views_follow_numpy(where, index, shape):
    view, want = to_device(VALUES, where)[index], np.asarray(VALUES[index])
    assert_array_equal(view.numpy(), want, strict=True)
    assert_array_equal(view.T.numpy(), want.T, strict=True)
    assert_array_equal(view.T.reshape(shape).numpy(), want.T.reshape(shape), strict=True)


def test_a_chain_stays_on_the_device_and_is_submitted_once(gpu):
    eye = to_device(np.eye(4) * 2, "gpu")
    x = to_device(VALUES, "gpu")
    with scrygpu.profile() as p:
        for _ in range(5):
            x = x @ eye
        assert (p.bytes_uploaded, p.bytes_downloaded) == (0, 0)
        assert_array_equal(x.numpy(), 32 * VALUES)
    assert (p.dispatches, p.submits, p.readbacks) == (5, 1, 1)


def test_numpy_on_the_left_gives_an_array(where):
    product = np.ones((5, 3), np.float32) @ to_device(VALUES[0], where)
    assert isinstance(product, scrygpu.Array)
    assert_allclose(product.numpy(), np.ones((5, 3)) @ VALUES[0])


def test_memory_goes_with_the_last_view(gpu):
    to_device([0.0], "gpu").numpy()
    before = gpu.held_bytes
    x = to_device(np.zeros(1000), "gpu")
    view = x[10:]
    del x
    assert gpu.held_bytes == before + 4000
    del view
    assert gpu.held_bytes == before


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_outlives_its_original(where, duplicate):
    twin = duplicate(to_device(VALUES, where).T)
    assert twin.device == where
    assert_array_equal(twin.numpy(), VALUES.T)


def test_a_pickled_array_loads_without_a_gpu(gpu):
    code = f"""
        import pickle, warnings
        with warnings.catch_warnings(record=True) as caught:
            x = pickle.loads({pickle.dumps(to_device([1.0, 2.0], "gpu"))!r})
        print(x.device, x.numpy(), caught[0].category.__name__)
    """
    assert run_python(code, env=NO_DRIVER).strip() == "cpu [1. 2.] FallbackWarning"


def test_operands_must_share_a_device(gpu):
    here, there = to_device(np.eye(2), "cpu"), to_device(np.eye(2), "gpu")
    with pytest.raises(ValueError, match="a is on 'cpu', b is on 'gpu'"):
        here @ there
    with pytest.raises(ValueError, match="device='cpu' was asked for"):
        ops.matmul(there, there, device="cpu")
    assert_array_equal((to_device(here, "gpu") @ there).numpy(), np.eye(2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[2], IndexError, "out of bounds"),
        (lambda x: x[0, 0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[[0, 1]], IndexError, "only integers"),
        (lambda x: x.reshape(5, -1), ValueError, "cannot reshape"),
        (lambda x: to_device([1e300], x.device), ValueError, "float32's range"),
        (lambda x: to_device([2**40], x.device), ValueError, "int32's range"),
        (lambda x: to_device([1j], x.device), TypeError, "complex"),
        (lambda x: x @ np.full((4, 1), 1j), TypeError, "complex"),
        (lambda x: x @ to_device([1, 2, 3, 4], x.device), TypeError, "int32"),
    ],
)
def test_errors_name_the_cause(where, call, error, message):
    with pytest.raises(error, match=message):
        call(to_device(VALUES, where))
