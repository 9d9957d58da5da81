"""What is saved about a machine comes back for that machine alone, and damage is no error."""

import json
import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import adapters, records, tuning
from scrygpu._runtime.cost import CPU_RATES, FAST_GPU_RATES, GPU_RATES, Rates
from scrygpu._runtime.shaders import SHADER_FOLDER
from scrygpu._runtime.tuning import GpuTuning
from support import made_up_adapter

CARD = made_up_adapter("discrete")
CPU = Rates(1e11, 1e10, 3e-6)
GPU = GpuTuning(Rates(9e12, 4e11, 5e-6, 8e9, 2e-4), 0.9, {"large": "128x64x8/128"}, True)
ASSUMED, HOPEFUL = GpuTuning(GPU_RATES["discrete"]), GpuTuning(FAST_GPU_RATES)
FAILED = {"matmul": _vetting.Failure("matmul gives wrong numbers")}


@pytest.fixture
def saved(records_folder):
    assert tuning.save(CPU, {CARD: GPU})
    _vetting.remember(CARD, FAILED)
    assert known() == (CPU, GPU, GPU, FAILED)
    return list(records_folder.iterdir())


def known(adapter=CARD):
    """What a new process would find."""
    tuning.forget()
    _vetting._verdicts.clear()
    records._unsaved.clear()
    rates = tuning.cpu_rates(), tuning.gpu_tuning(adapter), tuning.likely_gpu()[0]
    return *rates, _vetting.verdict(adapter)


NOTHING = CPU_RATES, ASSUMED, HOPEFUL, None


@pytest.mark.parametrize("change", ["name", "backend", "driver"])
def test_another_adapter_or_driver_has_its_own_records(saved, change):
    assert known(replace(CARD, **{change: "other"})) == (CPU, ASSUMED, GPU, None)


def test_a_new_release_checks_and_measures_anew(saved, monkeypatch):
    monkeypatch.setattr("scrygpu.__version__", "99")
    assert known()[1::2] == (ASSUMED, None)


def test_changed_shaders_are_checked_anew(saved, monkeypatch, tmp_path):
    monkeypatch.setattr(_vetting, "SHADER_FOLDER", shutil.copytree(SHADER_FOLDER, tmp_path / "new"))
    monkeypatch.setattr(_vetting, "_shaders_digest", _vetting._shaders_digest.__wrapped__)
    assert known()[3] == FAILED
    (tmp_path / "new" / "lib" / "common.wgsl").write_text("// mended")
    assert known()[3] is None


@pytest.mark.parametrize("backend", ["Vulkan", "D3D12", "Metal"])
def test_a_drivers_update_clears_its_records(records_folder, monkeypatch, backend):
    def listed(version):
        info = {"device": "card", "adapter_type": "DiscreteGPU", "backend_type": backend}
        info["vendor"] = version * (backend == "D3D12")
        info["description"] = version * (backend == "Vulkan")
        monkeypatch.setattr("platform.mac_ver", lambda: (version, ("", "", ""), "arm64"))
        return adapters._describe(SimpleNamespace(info=info, limits={}, features=()))

    tuning.save(CPU, {listed("14.1"): GPU})
    _vetting.remember(listed("14.1"), FAILED)
    assert known(listed("14.1"))[1::2] == (GPU, FAILED)
    assert known(listed("14.2"))[1::2] == (ASSUMED, None)


def test_a_shared_home_folder_keeps_machines_apart(saved, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "other")
    assert known()[::2] == (CPU_RATES, HOPEFUL)


@pytest.mark.parametrize("kind", ["integrated", "software"])
def test_tuning_a_second_adapter_keeps_the_first(saved, kind):
    second = replace(made_up_adapter(kind), index=1)
    slow = GpuTuning(GPU_RATES[kind], measured=True)
    tuning.save(CPU, {second: slow})
    assert known()[1:3] == (GPU, GPU)
    assert known(second)[1] == slow


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe\x00garbage", b'{"format": 1, "ide', b"null", b"[]", b"9" * 9999, b"[" * 10**6],
    ids=lambda content: repr(content[:8]),
)
def test_garbage(saved, content):
    for path in saved:
        path.write_bytes(content)
    assert known() == NOTHING
    assert tuning.save(CPU, {CARD: GPU})
    assert known()[:3] == (CPU, GPU, GPU)


@pytest.mark.parametrize("key", ["format", "identity", "values"])
@pytest.mark.parametrize("value", [2, None, "text", [[1]], {"a": 1}])
def test_a_stale_or_malformed_record(saved, key, value):
    for path in saved:
        path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    assert known() == NOTHING


@pytest.mark.parametrize("key", [*Rates._fields, "start_up", "tiles"])
def test_an_impossible_value(saved, key):
    absurd = 1e-3 if key.endswith(("flops", "bytes")) else 1e6
    for value in (-1.0, 0.0, math.nan, math.inf, 10**400, absurd, True, None, "1", [1.0]):
        values = tuning._as_record(GPU) | {key: value}
        records.save("gpu", CARD.identity, values)
        for kind in ("cpu", "best"):
            records.save(kind, tuning._cpu_identity(), values)
        cpu, *gpus, _ = known()
        assert gpus == [ASSUMED, HOPEFUL], value
        assert cpu == (CPU_RATES if key in Rates._fields else GPU.rates), value


def test_folders_in_the_files_places(saved):
    for path in saved:
        path.unlink()
        path.mkdir()
    assert not tuning.save(CPU, {CARD: GPU})
    assert known() == NOTHING
    assert sorted(saved[0].parent.iterdir()) == sorted(saved)


def test_a_cache_that_cannot_be_made(records_folder):
    records_folder.write_text("a file, which stops even root")
    assert not tuning.save(CPU, {CARD: GPU})
    _vetting.remember(CARD, _vetting.PASSED)
    assert _vetting.verdict(CARD) == _vetting.PASSED
    assert known() == NOTHING
