"""Every op against an independent float64 reference, on the CPU and on each GPU backend."""

from unittest import mock

import array_cases
import network_cases
import pytest
from op_harness import as_read_only_view, check_numpy_operands, check_resident_operands

from scrygpu import ops

CASES = [*array_cases.CASES, *network_cases.CASES]
IN_PLACE = ("sgd_step", "adamw_step")

every_backend = pytest.mark.parametrize(
    "backend", ["cpu", "native", pytest.param("opengl", marks=pytest.mark.slow)], indirect=True
)


def test_every_op_has_a_case():
    assert {case.op for case in CASES} == set(ops.__all__)


@every_backend
@pytest.mark.parametrize("case", CASES, ids=str)
def test_numpy_operands(backend, case):
    check_numpy_operands(case, backend)


@every_backend
@pytest.mark.parametrize("case", CASES, ids=str)
def test_resident_operands(backend, case):
    check_resident_operands(case, backend)


@pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("native", marks=pytest.mark.slow)], indirect=True
)
@pytest.mark.parametrize("case", [case for case in CASES if case.op not in IN_PLACE], ids=str)
def test_strided_read_only_operands(backend, case):
    check_numpy_operands(case, backend, convert=as_read_only_view)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_grid_folded_into_two_dimensions(gpu, case):
    with mock.patch.dict(gpu.adapter.limits, {"max-compute-workgroups-per-dimension": 3}):
        check_resident_operands(case, gpu)
