"""The host's work in starting up, dispatching and waiting, held by counts and not by times."""

import copy
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scrygpu._kernels.arrays.copy import copy as record_copy
from scrygpu._runtime.program import Program
from support import run_python


@pytest.mark.slow
def test_a_first_result_parses_less_c_than_wgpus_header_holds(gpu):
    """Left to itself, cffi parses a list of the header's typedefs again for each of 36 types."""
    code = """
        import pycparser

        parse, parsed = pycparser.CParser.parse, []
        pycparser.CParser.parse = lambda self, text: parsed.append(text) or parse(self, text)

        import cffi.cparser, scrygpu

        plain = cffi.cparser.Parser._parse
        x = scrygpu.to_device([1.0], "gpu")
        assert (x + x).numpy() == 2
        assert cffi.cparser.Parser._parse is plain

        from wgpu.backends.wgpu_native._ffi import get_wgpu_header

        print(sum(map(len, parsed)) / len(get_wgpu_header()))
    """
    assert 0.5 < float(run_python(code)) < 1


def test_a_dispatch_takes_fewer_than_three_python_calls(gpu, monkeypatch):
    """One is wgpu-py's ``dispatch_workgroups``, and one finds the launch's bind group."""
    source, out, program = gpu.put(np.arange(5.0)), gpu.zeros((5,)), Program(gpu)
    for _ in range(8):
        record_copy(program, source, out)
    wait, events, earlier = gpu.driver.wait, [], sys.getprofile()

    def count():
        sys.setprofile(lambda _frame, event, _arg: events.append(event))

    def uncounted_wait():
        sys.setprofile(earlier)
        wait()
        count()

    monkeypatch.setattr(gpu.driver, "wait", uncounted_wait)
    try:
        count()
        program.run(128)
        (copied,) = gpu.read(out)
    finally:
        sys.setprofile(earlier)
    assert_array_equal(copied, np.arange(5))
    assert 1 <= events.count("call") / 1024 < 3


def test_dispatches_share_buffers_for_their_arguments(gpu, monkeypatch):
    source, out, program = gpu.put(np.arange(300.0)), gpu.zeros((300,)), Program(gpu)
    monkeypatch.setattr(gpu.driver, "_allocate", allocate := mock.Mock(wraps=gpu.driver._allocate))
    for place in range(300):
        record_copy(program, source[place : place + 1], out[299 - place : 300 - place])
    assert 0 < allocate.call_count <= 12
    program.run()
    assert_array_equal(gpu.read(out)[0], np.arange(300)[::-1])


@pytest.mark.parametrize(("seconds", "most_polls"), [(2e-4, 6), (5e-3, 50), (0.1, 160)])
def test_a_wait_neither_spins_nor_oversleeps(gpu, monkeypatch, seconds, most_polls):
    from scrygpu._runtime import native

    device, sleeps, shortest_sleep = copy.copy(gpu.driver._native), [], 5e-5
    clock = SimpleNamespace(
        perf_counter=lambda: sum(sleeps),
        sleep=lambda span: sleeps.append(max(span, shortest_sleep)),
    )

    def poll():
        device._outcome = "" if sum(sleeps) >= seconds else None

    monkeypatch.setattr(native, "time", clock)
    device._poll, device._buffer, device._since = poll, None, 0.0
    device._is_marked_lost = mock.Mock(return_value=False)
    assert device.wait_until_mapped() == ""
    assert len(sleeps) <= most_polls
    assert device._is_marked_lost.call_count == 1 + len(sleeps) // 16
    assert 0 <= sum(sleeps) - seconds <= max(shortest_sleep, min(seconds / 16, 1e-3))
