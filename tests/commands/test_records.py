"""What is saved about a machine comes back for that machine alone, and damage is no error."""

import json
import math
from dataclasses import replace

import pytest

from scrygpu import _vetting
from scrygpu._runtime import records, tuning
from scrygpu._runtime.cost import CPU_RATES, GPU_RATES, Rates
from scrygpu._runtime.tuning import GpuTuning
from support import made_up_adapter

CARD = made_up_adapter("discrete")
CPU = Rates(1e11, 1e10, 3e-6)
GPU = GpuTuning(Rates(9e12, 4e11, 5e-6, 8e9, 2e-4), 0.9, {"large": "128x64x8/128"}, True)
ASSUMED = GpuTuning(GPU_RATES["discrete"])


@pytest.fixture
def saved(records_folder):
    assert tuning.save(CPU, {CARD: GPU})
    _vetting.remember(CARD, "matmul gives wrong numbers")
    assert known() == (CPU, GPU, GPU, "matmul gives wrong numbers")
    return list(records_folder.iterdir())


def known(adapter=CARD):
    """What a new process would find."""
    tuning.forget()
    _vetting._verdicts.clear()
    rates = tuning.cpu_rates(), tuning.gpu_tuning(adapter), tuning.likely_gpu()
    return *rates, _vetting.verdict(adapter)


NOTHING = CPU_RATES, ASSUMED, ASSUMED, None


@pytest.mark.parametrize("change", ["name", "backend", "driver"])
def test_another_adapter_or_driver_has_its_own_records(saved, change):
    assert known(replace(CARD, **{change: "other"})) == (CPU, ASSUMED, GPU, None)


def test_a_new_release_checks_and_measures_anew(saved, monkeypatch):
    monkeypatch.setattr("scrygpu.__version__", "99")
    assert known()[1::2] == (ASSUMED, None)


def test_a_shared_home_folder_keeps_machines_apart(saved, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "other")
    assert known()[::2] == (CPU_RATES, ASSUMED)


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
        records.save("cpu", tuning._cpu_identity(), values | {"best_gpu": values})
        cpu, *gpus, _ = known()
        assert gpus == [ASSUMED, ASSUMED], value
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
