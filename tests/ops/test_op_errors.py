"""Wrong operands of the general array ops raise before anything runs, and are named."""

import operator
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import ops, to_device

ERRORS = [
    (lambda f, i: ops.add(f, f.T), ValueError, r"x1 has shape \(2, 3\), x2 has shape \(3, 2\)"),
    (lambda f, i: ops.where(f, f[0], f.T), ValueError, "condition has shape .* broadcast"),
    (lambda f, i: ops.exp(f, out=f[0]), ValueError, r"out has shape \(3,\), but the result"),
    (lambda f, i: ops.exp(i, out=i), TypeError, "which out, of int8, cannot hold"),
    (lambda f, i: ops.exp(f, out=[0.0]), TypeError, "out must be .* not list"),
    (lambda f, i: ops.add(f, "one"), TypeError, "x2 must be a dense array of numbers, not str"),
    (lambda f, i: ops.add(f, None), TypeError, "x2 must be .* not NoneType"),
    (lambda f, i: ops.gelu(ops.broadcast_to(1j, 2)), TypeError, "x is complex128"),
    (lambda f, i: ops.negative(ops.greater(i[:0], 0)), TypeError, "negative: x is bool"),
    (lambda f, i: ops.maximum(i, 300), OverflowError, "300"),
    (lambda f, i: ops.activation_backward(f, f, "elu"), ValueError, "activation must be one of"),
    (lambda f, i: ops.fuse(f), TypeError, "fn must be a function"),
    (lambda f, i: ops.fuse(lambda a: a if a > 0 else 0)(f), TypeError, "cannot branch"),
    (lambda f, i: ops.fuse(np.sin)(f), TypeError, "may use only"),
    (lambda f, i: ops.fuse(ops.sum)(f), TypeError, "may use only"),
    (lambda f, i: ops.fuse(lambda a: None)(f), TypeError, "must return an array"),
    (lambda f, i: ops.fuse(lambda a: ops.exp(a, out=a))(f), TypeError, "out= is not possible"),
    (lambda f, i: ops.fuse(lambda a: (a, a))(f, out=f), ValueError, "tuple of 2"),
    (lambda f, i: ops.fuse(lambda a, b: a + b)(f, b=f.T), ValueError, "argument 1 has .* b has"),
    (lambda f, i: ops.sum(f, -3), np.exceptions.AxisError, r"axis -3 .* x, of shape \(2, 3\)"),
    (lambda f, i: ops.mean(f, (0, -2)), ValueError, "names an axis twice"),
    (lambda f, i: ops.max(f[:0], 0), ValueError, "x has shape .* no max of an empty axis"),
    (lambda f, i: ops.argmax(f, (0, 1)), TypeError, "axis must be an integer"),
    (lambda f, i: ops.cumulative_sum(f), ValueError, "only a vector may leave out axis"),
    (lambda f, i: ops.topk(f, 4), ValueError, "x has shape .* k=4"),
    (lambda f, i: ops.topk(f, -1), ValueError, "k must be at least 0"),
    (lambda f, i: ops.permute_dims(f, (0, 0)), ValueError, "no order of its axes"),
    (lambda f, i: ops.permute_dims(f, 0), TypeError, "axes must be a sequence"),
    (lambda f, i: ops.broadcast_to(f, (2, 6)), ValueError, r"does not broadcast to \(2, 6\)"),
    (lambda f, i: ops.split_heads(f, 2), ValueError, "x has shape .* 2 heads"),
    (lambda f, i: ops.merge_heads(f), ValueError, "x has shape .* heads, seq, dim"),
    (lambda f, i: ops.repeat_kv(f[None], 0), ValueError, "repeats must be at least 1"),
    (lambda f, i: ops.concat([]), ValueError, "arrays is empty"),
    (lambda f, i: ops.concat([f, f.T]), ValueError, r"arrays\[1\] has shape \(3, 2\)"),
    (lambda f, i: ops.take(f, f), TypeError, "indices must hold integers, not float32"),
    (lambda f, i: ops.take(f, [0, -7]), IndexError, "indices has -7, .* from -6 to 5"),
    (lambda f, i: ops.take(f, i, 0.0), TypeError, "axis must be an integer"),
    (lambda f, i: ops.scatter_add(f, i, 3), ValueError, "updates must have a row for each index"),
    (lambda f, i: ops.scatter_add(f, [0, 3], 3), IndexError, "indices has 3"),
    (lambda f, i: ops.sgd_step(f, f[0], None, 0.1), ValueError, "grad has shape .* same shape"),
    (lambda f, i: ops.sgd_step(f, f, None, 0.1, 0.9), TypeError, "velocity must be"),
    (lambda f, i: ops.sgd_step(f, f, f, 0.1), ValueError, "must be different arrays"),
    (lambda f, i: ops.sgd_step(f, f, None, np.nan), ValueError, "lr must be finite"),
    (lambda f, i: ops.sgd_step(i, f[0], None, 0.1), TypeError, "param.* of int8"),
    (lambda f, i: ops.adamw_step(f, f, f[:], f[:], 0, 0.1), ValueError, "step must be at least 1"),
    (lambda f, i: ops.adamw_step(f, f, f[:], f[:], 1, 0.1, (0.9, 1)), ValueError, "betas must"),
    (lambda f, i: ops.adamw_step(f, f, f[:], f[:], 1, 0.1, 0.9), TypeError, "betas must"),
]


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def where(request, gpu):
    return request.param


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(("call", "error", "message"), ERRORS)
def test_a_wrong_operand_is_named(where, resident, call, error, message):
    floats, small = np.ones((2, 3), np.float32), np.int8([0, 1, 2])
    operands = [to_device(x, where) if resident else x.copy() for x in (floats, small)]
    with (
        scrygpu.config_context(device=where),
        scrygpu.profile() as p,
        warnings.catch_warnings(action="ignore", category=scrygpu.FallbackWarning),
        pytest.raises(error, match=message),
    ):
        call(*operands)
    assert p.dispatches == 0
    assert_array_equal(operands[0], floats)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.add(x, x, out=np.zeros(2, int)), TypeError, "out must be an Array"),
        (lambda x: x + 2**31, OverflowError, "add: x2 is 2147483648, which is beyond int32's"),
        (lambda x: x + np.array([0, 2**31]), ValueError, "add: x2 has values beyond int32's"),
        (lambda x: ops.multiply(x, 1j), TypeError, "complex"),
        (lambda x: ops.concat([x, [1e300]]), ValueError, r"concat: arrays\[1\] has values beyond"),
        (lambda x: x.__setitem__(0, 1.5), TypeError, "target, of int32, cannot hold"),
        (lambda x: x.__setitem__(0, [1, 2]), ValueError, r"values has shape \(2,\)"),
    ],
)
def test_what_an_array_cannot_hold(where, call, error, message):
    with scrygpu.profile() as p, pytest.raises(error, match=message):
        call(to_device([1, 2], where))
    assert p.dispatches == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (operator.add, "x1 is on 'gpu', x2 is on"),
        (lambda a, b: ops.abs(a, out=b), "x is on 'gpu', out is on"),
        (lambda a, b: a.__setitem__(..., b), "target is on 'gpu'"),
        (lambda a, b: ops.concat([a, b]), r"arrays\[0\] is on 'gpu', arrays\[1\] is on"),
        (ops.take, "x is on 'gpu', indices is on"),
        (lambda a, b: ops.scatter_add(a, b, 2), "updates is on 'gpu', indices is on"),
        (lambda a, b: ops.sum(a, device=b.device), "was asked for, but x is on 'gpu'"),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "opengl"], indirect=True)
def test_operands_on_two_devices(gpu, backend, call, message):
    with scrygpu.profile() as p, pytest.raises(ValueError, match=message):
        call(to_device([0, 1], "gpu"), to_device([1, 0], backend.name))
    assert p.dispatches == 0


@pytest.mark.parametrize(
    "spoil",
    [
        lambda i: i.__iadd__(3),
        lambda i: i.reshape(1, -1).T[1:].__iadd__(3),
        lambda i: i.__setitem__(0, -5),
        lambda i: ops.fuse(lambda a: a + 3)(i, out=i),
    ],
)
@pytest.mark.parametrize("found", [False, True])
def test_indices_are_checked_again_after_a_change_in_place(where, spoil, found):
    x = to_device([5.0, 8.0, 7.0, 6.0], where)
    indices = ops.topk(x, 2)[1] if found else to_device([1, 2], where)
    view, twin = indices[:], ops.concat([indices])
    spoil(indices)
    for spoilt in indices, view, ops.concat([twin, view]), ops.take(view, [0, 1]):
        with pytest.raises(IndexError, match="indices has"):
            ops.take(x, spoilt)
        with pytest.raises(IndexError, match="indices has"):
            ops.scatter_add(spoilt, spoilt, 4)
    assert_array_equal(ops.take(x, twin).numpy(), [8, 7])


def test_only_the_indices_in_a_view_count(where):
    x, indices = to_device([5.0, 8.0], where), to_device([1, 9, -2], where)
    assert_array_equal(ops.take(x, indices[::2]).numpy(), [8, 5])
