"""The general array ops on drawn shapes, and on the shapes and values at their edges."""

import warnings

import numpy as np
import pytest
from array_cases import BINARY, REDUCTIONS, SPECIAL, UNARY, best, running_sums, scattered
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st
from numpy.testing import assert_allclose, assert_array_equal
from op_harness import Case, check_numpy_operands, check_resident_operands, integers, normal

from scrygpu import ops, to_device

SIGNED = ["negative", "abs", "sqrt", "tanh", "silu", "gelu"]
SIGNED += ["add", "subtract", "multiply", "divide", "pow"]

pytestmark = pytest.mark.parametrize(
    "backend", ["cpu", "native", pytest.param("opengl", marks=pytest.mark.slow)], indirect=True
)


@st.composite
def arrays_and_axes(draw, least=0):
    """Short axes, and one whose length may lie at a border between lanes, spans or passes."""
    shape = list(draw(np_st.array_shapes(max_dims=4, min_side=least, max_side=3)))
    lengths = st.integers(least, 70) | st.sampled_from([255, 257, 1024, 1025, 2049, 4097])
    shape[draw(st.integers(0, len(shape) - 1))] = draw(lengths)
    # Whole numbers add up exactly, and tie often.
    return np.rint(9 * normal(*shape)), draw(st.integers(-len(shape), len(shape) - 1))


def check(backend, op, reference, *args, **kwargs):
    case = Case(op, "drawn", args, reference, kwargs)
    check_numpy_operands(case, backend)
    check_resident_operands(case, backend)


@given(np_st.mutually_broadcastable_shapes(num_shapes=3, max_dims=5, min_side=0, max_side=6))
def test_broadcasting(backend, shapes):
    a, b, c = (np.asarray(normal(*shape, seed=i)) for i, shape in enumerate(shapes.input_shapes))
    # An operand with no axes travels as a number, in a shader of its own.
    check(backend, "where", np.where, np.atleast_1d(a > 0), *np.atleast_1d(b, c))


@given(arrays_and_axes(least=1), st.sampled_from(list(REDUCTIONS)), st.booleans())
def test_reductions(backend, drawn, op, keepdims):
    check(backend, op, REDUCTIONS[op], drawn[0], axis=drawn[1], keepdims=keepdims)


@given(arrays_and_axes(), st.booleans())
def test_running_sums(backend, drawn, exclusive):
    check(backend, "cumulative_sum", running_sums, *drawn, exclusive)


@given(arrays_and_axes(), st.floats(0, 1), st.booleans())
def test_topk(backend, drawn, share, largest):
    x = drawn[0]
    check(backend, "topk", best, x, round(share**2 * x.shape[-1]), largest)


@given(arrays_and_axes(least=1), np_st.array_shapes(min_dims=0, max_dims=2, min_side=0))
def test_take(backend, drawn, shape):
    x, axis = drawn
    indices = np.asarray(integers(2 * x.shape[axis], *shape) - x.shape[axis])
    check(backend, "take", np.take, x, indices, axis)


@given(arrays_and_axes(), st.integers(1, 300))
def test_scatter_add(backend, drawn, size):
    x = drawn[0]
    check(backend, "scatter_add", scattered, x, integers(size, len(x)), size)


@given(arrays_and_axes(), st.data())
def test_layouts(backend, drawn, data):
    x, axis = drawn
    check(backend, "permute_dims", np.transpose, x, data.draw(st.permutations(range(x.ndim))))
    if x.size:
        check(backend, "concat", np.concatenate, [x, x.take([0], axis), -x], axis)


@pytest.mark.parametrize("op", [*UNARY, *BINARY])
def test_no_axes(backend, op):
    args = [np.array(value, np.float32) for value in (1.5, 2.5)[: 1 + (op in BINARY)]]
    check_resident_operands(Case(op, "0-d", tuple(args), (UNARY | BINARY)[op]), backend)


@pytest.mark.parametrize("op", SIGNED)
def test_zeros_keep_their_signs(backend, op):
    values = SPECIAL[np.isin(abs(SPECIAL), [0, 0.5, 1, 2, 3, np.inf])]
    args = (values[:, None], values) if op in BINARY else (values,)
    with np.errstate(all="ignore"):
        want = (UNARY | BINARY)[op](*(x.astype(np.float64) for x in args))
        got = getattr(ops, op)(*(to_device(x, backend.name) for x in args)).numpy()
    assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh", "silu", "gelu"])
def test_slopes_far_out_and_at_nan(backend, activation):
    x = to_device([-np.inf, -1e30, 1e30, np.inf, np.nan], backend.name)
    far = 0 if activation in ("sigmoid", "tanh") else 2
    want = [0, 0, far, far, 2 if activation == "relu" else np.nan]
    got = ops.activation_backward(to_device([2.0], backend.name), x, activation)
    assert_allclose(got.numpy(), want, atol=1e-6)


def test_the_mean_of_nothing_is_nan(backend):
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore"):
        got = ops.mean(to_device(np.zeros((2, 0)), backend.name), axis=1)
    assert_array_equal(got.numpy(), [np.nan, np.nan])


def test_scatter_add_gives_the_same_bits_in_any_order(backend):
    updates = normal(5000, 2) * np.exp(3 * normal(5000, 1))
    indices = integers(3, 5000)
    orders = [np.random.default_rng(seed).permutation(5000) for seed in range(5)]
    sums = [ops.scatter_add(updates[i], indices[i], 3, device=backend.name) for i in orders]
    assert len({each.tobytes() for each in sums}) == 1
    assert_allclose(sums[0], scattered(updates, indices, 3), rtol=2e-7)
