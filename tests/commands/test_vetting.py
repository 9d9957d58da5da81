"""The brief check on first use, and `scrygpu check`, on sound and on spoiled drivers."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import _vetting, ops
from scrygpu.__main__ import main
from scrygpu._commands import check, check_cases
from scrygpu._runtime import adapters
from scrygpu._runtime.gpu import open_device
from support import doing_nothing, rewrite_shaders, run_python

pytestmark = pytest.mark.usefixtures("records_folder")

A = np.arange(35, dtype=np.float32).reshape(5, 7)
FAULTS = {
    "matmul gives wrong numbers": ("matmul", doing_nothing),
    "matmul does not run": ("matmul", lambda source: source + "?"),
    "no shader runs": ("mark_finished", lambda source: source + "?"),
}


def spoil_first_adapter(monkeypatch, kernel, spoil):
    def rewrite(adapter, code):
        return spoil(code.source) if (adapter.index, code.name) == (0, kernel) else code.source

    rewrite_shaders(monkeypatch, rewrite)


@pytest.fixture
def cards(gpu, monkeypatch):
    """The real adapter, listed as two hardware cards."""
    pair = [replace(gpu.adapter, index=i, name=f"card {i}", kind="discrete") for i in range(2)]
    native = adapters.native_adapter(gpu.adapter)
    monkeypatch.setattr(adapters, "_found", [(card, native) for card in pair])
    monkeypatch.setattr("scrygpu._runtime.gpu._devices", {})
    return pair


def automatic_product():
    with scrygpu.config_context(thresholds={"matmul": 0}), scrygpu.profile() as p:
        assert_array_equal(ops.matmul(A, A.T), A @ A.T)
    return p.decisions[0]


def test_the_check_runs_once_and_is_remembered_across_processes(gpu, monkeypatch):
    runs, first_failure = [], _vetting._first_failure
    monkeypatch.setattr(_vetting, "_first_failure", lambda g: runs.append(g) or first_failure(g))
    for _ in range(2):
        scrygpu.to_device(A, "gpu")
    assert runs == [gpu]
    assert _vetting.verdict(gpu.adapter) == _vetting.PASSED
    code = """
        import scrygpu
        print(scrygpu.to_device([1.0], "gpu")._device.driver.compiled_names)
    """
    assert run_python(code) == "{'mark_finished'}\n"


@pytest.mark.filterwarnings("error")
def test_the_check_is_outside_the_users_profile_limit_and_error_state(cards):
    counted = []
    for _ in range(2):
        with scrygpu.config_context(memory_limit=1000, strict=True), np.errstate(all="raise"):
            with scrygpu.profile() as p:
                assert_array_equal(ops.matmul(A, A.T, device="gpu"), A @ A.T)
            counted.append(vars(p))
    assert _vetting.verdict(cards[0]) == _vetting.PASSED
    assert counted[0] == counted[1]
    assert counted[0]["dispatches"] == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_auto_takes_the_next_adapter_with_one_warning(cards, monkeypatch, fault):
    spoil_first_adapter(monkeypatch, *FAULTS[fault])
    _vetting.remember(cards[1], _vetting.PASSED)
    with pytest.warns(scrygpu.FallbackWarning, match=f"card 0.*{fault}.*leaves it out") as caught:
        first, second = automatic_product(), automatic_product()
    assert len(caught) == 1
    assert "using card 1" in first.reason
    assert "using card 1" in second.reason
    _vetting._verdicts.clear()
    assert fault in _vetting.verdict(cards[0])


@pytest.mark.parametrize("fault", FAULTS)
def test_to_device_takes_the_next_adapter(cards, monkeypatch, fault):
    spoil_first_adapter(monkeypatch, *FAULTS[fault])
    _vetting.remember(cards[1], _vetting.PASSED)
    with pytest.warns(scrygpu.FallbackWarning, match=fault):
        assert scrygpu.to_device(A).device == "gpu:1"


def test_auto_passes_over_an_adapter_that_cannot_be_opened(cards):
    def refuse(**_):
        raise RuntimeError("the driver is too old")

    adapters._found[0] = cards[0], SimpleNamespace(request_device_sync=refuse)
    _vetting.remember(cards[1], _vetting.PASSED)
    assert "using card 1" in automatic_product().reason
    assert scrygpu.to_device(A).device == "gpu:1"

    del adapters._found[1]
    assert "the driver is too old" in automatic_product().reason
    assert scrygpu.to_device(A).device == "cpu"


def test_with_every_adapter_failed_auto_uses_the_cpu(cards, capsys):
    for card in cards:
        _vetting.remember(card, "softmax gives wrong numbers")
    with pytest.warns(scrygpu.FallbackWarning, match="leaves it out"):
        assert automatic_product().device == "cpu"
    assert scrygpu.to_device(A).device == "cpu"
    assert main(["info"]) == 0
    assert "every hardware adapter failed its check" in capsys.readouterr().out

    with pytest.warns(scrygpu.FallbackWarning, match="may be wrong"):
        assert scrygpu.to_device(A, "gpu").device == "gpu"
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match="softmax"):
        scrygpu.to_device(A, "gpu")


def test_naming_an_adapter_that_runs_no_shader_is_a_device_error(cards, monkeypatch):
    spoil_first_adapter(monkeypatch, *FAULTS["no shader runs"])
    with pytest.raises(scrygpu.DeviceError, match="no shader runs"):
        ops.matmul(A, A.T, device="gpu")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["normalize", "elementwise", "scatter_add"])
def test_each_trial_can_fail(gpu, monkeypatch, kernel):
    spoil_first_adapter(monkeypatch, kernel, doing_nothing)
    failure = _vetting._first_failure(open_device(gpu.adapter))
    assert failure == f"{kernel.replace('normalize', 'softmax')} gives wrong numbers"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)
def test_the_full_check_passes_and_reaches_every_kernel(backend, monkeypatch, capsys):
    # A new device, which holds no kernel that another test compiled.
    monkeypatch.setattr("scrygpu._runtime.gpu._devices", {})
    _vetting.remember(backend.adapter, "an earlier failure")
    status, report = main(["check", "--device", backend.name]), capsys.readouterr().out
    assert status == 0, report
    assert backend.adapter.driver in report
    assert re.search(r"\n(\d+) of \1 checks passed. They ran (\d+) of the \2 kernels", report)
    assert _vetting.verdict(backend.adapter) == _vetting.PASSED


@pytest.mark.parametrize(
    ("kernel", "spoil", "failed"),
    [
        ("take", doing_nothing, ["take"]),
        ("take", lambda source: source + "?", ["take"]),
        ("mark_finished", lambda source: source + "?", ["take", "rope"]),
    ],
)
def test_the_full_check_reports_a_broken_kernel(gpu, monkeypatch, capsys, kernel, spoil, failed):
    spoil_first_adapter(monkeypatch, kernel, spoil)
    few = [case for case in check_cases.cases() if case.name in ("take", "rope")]
    monkeypatch.setattr(check, "cases", lambda: few)
    assert main(["check"]) == 1
    report = capsys.readouterr().out
    assert re.findall(r"^(\w+) +FAILED", report, re.MULTILINE) == failed
    assert f"{2 - len(failed)} of 2 checks passed" in report
    assert _vetting.verdict(gpu.adapter) == "take fails in `scrygpu check`"
