"""NumPy's integers give NumPy's numbers on a GPU, or the op falls back and says why."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import ops

MOST = 2**31 - 1
_squared_less = ops.fuse(lambda x, y: x * x < y)

WOULD_DIFFER = {
    "sum": (ops.sum, [MOST, 1]),
    "sum of int32": (ops.sum, np.int32([[-MOST, -2]]), 1),
    "cumulative_sum": (ops.cumulative_sum, [MOST, 1, -5]),
    "scatter_add": (ops.scatter_add, [MOST, 1], [0, 0], 2),
    "add": (ops.add, [MOST], 1),
    "numbers": (ops.add, MOST, 1),
    "uint8": (ops.add, np.uint8([200]), np.uint8([100])),
    "unsigned": (ops.negative, np.uint32([1])),
    "abs": (ops.abs, [-MOST - 1]),
    "pow": (ops.pow, [3], [30]),
    "inner step": (_squared_less, [2**16], [5]),
}
AGREE = {
    "sum that wraps on the way": (ops.sum, [MOST, MOST, -MOST]),
    "sums of short lines": (ops.sum, [[MOST, 0], [0, MOST]], 0),
    "exclusive": (ops.cumulative_sum, [MOST, 1], 0, True),
    "scatter_add": (ops.scatter_add, [MOST, 1], [0, 1], 2),
    "add": (ops.add, [MOST - 1, -MOST], 1),
    "int32 wraps in both": (ops.add, np.int32([MOST]), 1),
    "uint8": (ops.add, np.uint8([200]), np.uint8([55])),
}


@pytest.mark.parametrize("name", WOULD_DIFFER)
def test_what_would_differ_falls_back(gpu, name):
    op, *args = WOULD_DIFFER[name]
    with pytest.warns(scrygpu.FallbackWarning, match="int32"):
        assert_array_equal(op(*args, device="gpu"), op(*args, device="cpu"), strict=True)


@pytest.mark.parametrize("name", AGREE)
def test_what_agrees_stays_on_the_gpu(gpu, name):
    op, *args = AGREE[name]
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        assert_array_equal(op(*args, device="gpu"), op(*args, device="cpu"))
    assert p.dispatches > 0


def test_a_negative_power_raises_as_in_numpy(gpu):
    with pytest.warns(scrygpu.FallbackWarning), pytest.raises(ValueError, match="negative"):
        ops.pow([2], [-1], device="gpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "pow", "maximum"])
def test_every_pair_of_integer_dtypes(gpu, name):
    dtypes = ("i1", "u1", "i2", "u2", "i4", "u4", "i8")
    for left, right, top in itertools.product(dtypes, dtypes, (3, 127, 50_000, MOST)):
        x, y = (np.array([0, 2, min(top, np.iinfo(own).max)], own) for own in (left, right))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scrygpu.FallbackWarning)
            got = getattr(ops, name)(x[:, None], y, device="gpu")
        assert_array_equal(got, getattr(np, name)(x[:, None], y))
