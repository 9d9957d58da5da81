"""The brief check on first use, and `scrygpu check`, on sound and on spoiled drivers."""

import dataclasses
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import ops
from scrygpu.__main__ import main
from scrygpu._commands import check, check_cases
from scrygpu._dispatch import vetting as _vetting
from scrygpu._dispatch.vetting import Failure
from scrygpu._kernels.families import FAMILIES, family_of
from scrygpu._runtime import adapters
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import is_open, open_device
from scrygpu._runtime.shaders import kernel_files
from support import doing_nothing, rewrite_shaders, run_python

pytestmark = pytest.mark.usefixtures("records_folder")

A = np.arange(35, dtype=np.float32).reshape(5, 7)
FAULTS = {
    "matmul gives wrong numbers": ("matmul", doing_nothing),
    "rejected the shader 'matmul'": ("matmul", lambda source: source + "?"),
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
    runs, brief_check = [], _vetting._brief_check
    monkeypatch.setattr(_vetting, "_brief_check", lambda g: runs.append(g) or brief_check(g))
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
            counted.append(dataclasses.asdict(p))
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
    assert fault in _vetting.objection(cards[0], {"matmul": 1})
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=fault):
        automatic_product()


def test_to_device_passes_over_an_adapter_that_runs_no_shader(cards, monkeypatch):
    spoil_first_adapter(monkeypatch, *FAULTS["no shader runs"])
    _vetting.remember(cards[1], _vetting.PASSED)
    with pytest.warns(scrygpu.FallbackWarning, match="no shader runs"):
        assert scrygpu.to_device(A).device == "gpu:1"


def test_a_shader_rejected_in_a_job_sends_it_and_later_ones_to_the_next_adapter(cards, monkeypatch):
    spoil_first_adapter(monkeypatch, *FAULTS["rejected the shader 'matmul'"])
    for card in cards:
        _vetting.remember(card, _vetting.PASSED)
    with scrygpu.profile() as p, pytest.warns(scrygpu.FallbackWarning, match="rejected"):
        automatic_product()
    assert ["using card 1" in decision.reason for decision in p.decisions] == [False, True]
    _vetting._verdicts.clear()
    assert list(_vetting.verdict(cards[0])) == ["matmul"]
    assert "using card 1" in automatic_product().reason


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
        _vetting.remember(card, {"every": Failure("no shader runs")})
    with pytest.warns(scrygpu.FallbackWarning, match="leaves it out"):
        assert automatic_product().device == "cpu"
    assert scrygpu.to_device(A).device == "cpu"
    assert main(["info"]) == 0
    assert "every hardware adapter failed its check" in capsys.readouterr().out


def test_a_barred_family_costs_only_the_jobs_that_need_it(cards, capsys):
    del adapters._found[1]
    _vetting.remember(cards[0], {"matmul": Failure("matmul gives wrong numbers")})
    with pytest.warns(scrygpu.FallbackWarning, match="its matmul kernels"):
        assert automatic_product().device == "cpu"
    assert not is_open(cards[0]), "it was opened for nothing"
    with scrygpu.config_context(thresholds={"ops": 0}, strict=True), scrygpu.profile() as p:
        assert_array_equal(ops.add(A, A), 2 * A)
        assert_array_equal(ops.add(A, A, device="gpu"), 2 * A)
    assert p.dispatches == 2

    x = scrygpu.to_device(A)
    with scrygpu.profile() as p, pytest.warns(scrygpu.FallbackWarning, match="runs on the CPU"):
        product = x @ x.T
    assert (p.dispatches, product.device) == (0, "gpu")
    assert_array_equal(product.numpy(), A @ A.T)
    assert main(["info"]) == 0
    assert "barred: the matmul kernels (matmul gives wrong" in capsys.readouterr().out


@pytest.mark.parametrize("place", [np.copy, scrygpu.to_device])
def test_a_named_adapter_is_used_though_it_gave_wrong_numbers(cards, place):
    _vetting.remember(cards[0], {"matmul": Failure("matmul gives wrong numbers")})
    with scrygpu.profile() as p, pytest.warns(scrygpu.FallbackWarning, match="may be wrong"):
        ops.matmul(place(A), A.T, device="gpu")
    assert p.dispatches
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match="matmul"):
        ops.matmul(place(A), A.T, device="gpu")


def test_every_kernel_has_a_family():
    kernels = [path.stem for path in kernel_files()]
    assert [kernel for kernel in kernels if family_of(kernel) not in FAMILIES] == []
    assert set(map(family_of, kernels)) == set(FAMILIES)


def test_naming_an_adapter_that_runs_no_shader_is_a_device_error(cards, monkeypatch):
    spoil_first_adapter(monkeypatch, *FAULTS["no shader runs"])
    with pytest.raises(scrygpu.DeviceError, match="no shader runs"):
        ops.matmul(A, A.T, device="gpu")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["normalize", "elementwise", "scatter_add"])
def test_each_trial_can_fail(gpu, monkeypatch, kernel):
    spoil_first_adapter(monkeypatch, kernel, doing_nothing)
    failures = _vetting._brief_check(open_device(gpu.adapter))
    assert failures == {family_of(kernel): Failure(f"{kernel} gives wrong numbers")}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)
def test_the_full_check_passes_and_reaches_every_kernel(backend, monkeypatch, capsys):
    # A new device, which holds no kernel that another test compiled.
    monkeypatch.setattr("scrygpu._runtime.gpu._devices", {})
    _vetting.remember(backend.adapter, {"matmul": Failure("an earlier failure")})
    status, report = main(["check", "--device", backend.name]), capsys.readouterr().out
    assert status == 0, report
    assert backend.adapter.driver in report
    assert re.search(r"\n(\d+) of \1 checks passed. They ran (\d+) of the \2 kernels", report)
    assert _vetting.verdict(backend.adapter) == _vetting.PASSED


@pytest.mark.parametrize(
    ("kernel", "spoil", "failed", "rejected"),
    [
        ("take", doing_nothing, ["take"], False),
        ("take", lambda source: source + "?", ["take"], True),
        ("mark_finished", lambda source: source + "?", ["take", "rope"], True),
    ],
)
def test_the_full_check_bars_a_broken_kernels_family(
    gpu, monkeypatch, capsys, kernel, spoil, failed, rejected
):
    spoil_first_adapter(monkeypatch, kernel, spoil)
    few = [case for case in check_cases.cases() if case.name in ("take", "rope")]
    monkeypatch.setattr(check, "cases", lambda: few)
    assert main(["check"]) == 1
    report = capsys.readouterr().out
    assert re.findall(r"^(\w+) +FAILED", report, re.MULTILINE) == failed
    assert f"{2 - len(failed)} of 2 checks passed" in report
    found = {family: own.rejected for family, own in _vetting.verdict(gpu.adapter).items()}
    assert found == {family_of(kernel): rejected}


@pytest.mark.parametrize(
    ("where", "value", "status"),
    [
        ("result is special", 0.0, 0),
        ("result is special", -np.inf, 0),
        ("input is special", 7.0, 0),
        ("input is special", np.nan, 0),
        ("ordinary", np.nan, 1),
        ("ordinary", 7.0, 1),
    ],
)
def test_a_difference_at_nan_or_infinity_is_only_a_note(
    gpu, monkeypatch, capsys, where, value, status
):
    def with_fast_math(case):
        def run(device):
            results = case.run(device)
            for result in results if device != "cpu" else ():
                inputs, special = case.finite_inputs, ~np.isfinite(result)
                masks = {"result is special": special, "input is special": ~inputs}
                result[masks.get(where, inputs & ~special)] = value
            return results

        return case._replace(run=run)

    edges = [with_fast_math(case) for case in check_cases.cases() if "edges" in case.name]
    monkeypatch.setattr(check, "cases", lambda: edges)
    assert main(["check"]) == status
    assert capsys.readouterr().out.count("differ at NaN or infinity") == 2 * (not status)
    assert list(_vetting.verdict(gpu.adapter)) == ["elementwise"] * status


def test_the_brief_check_has_no_nan_or_infinity(gpu, monkeypatch):
    result, finite = _vetting._result, []

    def noted(gpu, record, inputs, shape):
        found = result(gpu, record, inputs, shape)
        finite.append(all(np.isfinite(x).all() for x in (*inputs, found)))
        return found

    monkeypatch.setattr(_vetting, "_result", noted)
    assert _vetting._brief_check(gpu) == _vetting.PASSED
    assert finite == [True] * _vetting.VETTING_VARIANTS


def test_a_full_card_fails_the_check_but_bars_nothing(gpu, records_folder, monkeypatch, capsys):
    def refuse(*_):
        raise DeviceMemoryError("no room")

    first = next(check.cases())
    monkeypatch.setattr(check, "cases", lambda: [first])
    monkeypatch.setattr(gpu.driver, "create_buffer", refuse)
    assert check.check("gpu") == 1
    assert "NOT RUN" in capsys.readouterr().out
    assert _vetting.verdict(gpu.adapter) == {}
