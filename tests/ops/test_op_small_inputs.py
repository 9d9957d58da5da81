"""Small NumPy operands skip placement, and get what a watched call gets by the full route."""

import array_cases
import network_cases
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import ops
from scrygpu._dispatch import execute


def listed(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("case", [*array_cases.CASES, *network_cases.CASES], ids=str)
def test_both_routes_agree(case, monkeypatch):
    with np.errstate(all="ignore"):
        with scrygpu.profile():
            placed = case.run(np.copy, device="cpu")
        monkeypatch.delattr(execute, "choose")
        direct = case.run(np.copy, device="cpu")
    for got, want in zip(listed(direct), listed(placed), strict=True):
        assert_array_equal(got, want, strict=True)


def test_fused_results_share_no_memory_and_may_swap():
    x, y = np.zeros(3), np.ones(3)
    swap = ops.fuse(lambda a, b: (b, a))
    assert not any(np.shares_memory(new, old) for new in swap(x, y) for old in (x, y))
    swap(x, y, out=(x, y))
    assert_array_equal([x, y], [[1, 1, 1], [0, 0, 0]])
