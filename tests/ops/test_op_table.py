"""Every op against an independent float64 reference, on the CPU and on each GPU backend."""

import array_cases
import network_cases
import pytest
from op_harness import check_numpy_operands, check_resident_operands

from scrygpu import ops

CASES = [*array_cases.CASES, *network_cases.CASES]


def test_every_op_has_a_case():
    assert {case.op for case in CASES} == set(ops.__all__)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_numpy_operands(backend, case):
    check_numpy_operands(case, backend)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_resident_operands(backend, case):
    check_resident_operands(case, backend)
