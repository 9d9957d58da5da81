"""`scrygpu tune`, and the tiles that it chooses among."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops
from scrygpu.__main__ import main
from scrygpu._commands import tune
from scrygpu._kernels.products import matmul
from scrygpu._kernels.products.tiles import CANDIDATE_TILES, LARGE, MEDIUM, tuned
from scrygpu._runtime import tuning
from scrygpu._runtime.cost import CPU_RATES, Cost, Rates
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.tuning import GpuTuning
from support import NO_DRIVER, doing_nothing, made_up_adapter, place, rewrite_shaders, run_python


@pytest.mark.slow
def test_what_is_measured_reaches_the_next_process(gpu, records_folder, monkeypatch, capsys):
    monkeypatch.setattr(tune, "_SECONDS_FOR_TILES", 0)
    monkeypatch.setattr(tune, "_compile_host_loops", str)
    monkeypatch.setattr("scrygpu._runtime.gpu._devices", {})
    assert main(["tune"]) == 0
    assert f"Saved in {records_folder}" in capsys.readouterr().out
    found = tuning.gpu_tuning(gpu.adapter)
    assert found.measured
    assert found.tiles == {"large": LARGE.name, "medium": MEDIUM.name}
    assert tuning.cpu_rates() != CPU_RATES
    assert not any(tuning.gpu_tuning(other).measured for other in scrygpu.devices()[1:])
    code = """
        import scrygpu
        gpu = scrygpu.to_device([1.0], "gpu")._device
        print(gpu.rates, gpu.tiles)
    """
    assert run_python(code) == f"{found.rates} {found.tiles}\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="hides the drivers from Linux's loaders")
def test_with_no_driver_the_cpu_is_measured(records_folder):
    code = "from scrygpu.__main__ import main; assert main(['tune']) == 0"
    assert "No GPU adapter" in run_python(code, env=NO_DRIVER)
    assert tuning.cpu_rates() != CPU_RATES
    assert tuning.likely_gpu() is None


def test_an_unwritable_cache_is_reported(records_folder, monkeypatch, capsys):
    records_folder.touch()
    monkeypatch.setattr(tune, "devices", list)
    monkeypatch.setattr(tune, "measure_cpu", lambda _: CPU_RATES)
    monkeypatch.setattr(tune, "_compile_host_loops", str)
    assert main(["tune"]) == 0
    assert "Could not write" in capsys.readouterr().out


def test_a_start_up_that_outlasts_the_wait_is_not_taken_for_a_usual_one(monkeypatch):
    def too_slow(command, timeout, **_):
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(subprocess, "run", too_slow)
    assert tune._measure_start_up(made_up_adapter("discrete")) == 15


@pytest.mark.parametrize(("flops", "on_gpu"), [(1e13, True), (1e11, False)])
def test_placement_follows_what_was_saved(records_folder, machine, flops, on_gpu):
    card, job = (
        machine("integrated", speed=Rates(1e9, 1e9, 1e-5, 1e9, 1e-4)),
        Cost(flops=3e11),
    )
    assert not place("matmul", job).is_gpu
    tuning.save(CPU_RATES, {card: GpuTuning(Rates(flops, 1e11, 1e-5, 1e10, 1e-4), 0.5)})
    with scrygpu.profile() as p:
        assert place("matmul", job).is_gpu == on_gpu
    assert "at measured rates" in p.decisions[0].reason


def test_a_gpu_measured_as_slow_is_not_even_looked_for(records_folder):
    slow = GpuTuning(Rates(1e9, 1e9, 1e-5, 1e9, 1e-4))
    tuning.save(Rates(1e10, 1e10, 1e-6), {made_up_adapter("integrated"): slow})
    code = """
        import sys
        from scrygpu._dispatch.execute import execute
        from scrygpu._dispatch.route import Cost, Op, gpu_or_cpu
        _, decision = execute(Op("job", "matmul"), gpu_or_cpu(Cost(1e11), id), "auto")
        print(decision.device, "wgpu" in sys.modules)
    """
    assert run_python(code) == "cpu False\n"


@pytest.mark.parametrize(("gain", "wins"), [(1.02, False), (1.2, True)])
def test_a_tile_must_beat_the_default_clearly(gpu, monkeypatch, gain, wins):
    rival = CANDIDATE_TILES["large"][1]
    monkeypatch.setattr(gpu, "tiles", {})
    monkeypatch.setattr(
        tune, "product_rate", lambda g, *_: gain if rival.name in g.tiles.values() else 1
    )
    _, chosen = tune._measure_products(gpu, np.inf)
    assert chosen == {"large": (rival if wins else LARGE).name, "medium": MEDIUM.name}


@pytest.mark.parametrize("spoil", [doing_nothing, lambda source: source + "?"])
def test_a_tile_that_the_driver_gets_wrong_has_no_rate(gpu, monkeypatch, spoil):
    assert tune.product_rate(gpu, 128, 8, 64) > 0
    rewrite_shaders(monkeypatch, lambda _, s: spoil(s.source) if s.name == "matmul" else s.source)
    assert tune.product_rate(GpuDevice(gpu.adapter), 128, 8, 64) == 0


@pytest.mark.parametrize("name", ["9x9x9/9", None, ["a"], 3])
def test_an_unknown_tile_leaves_the_default(name):
    gpu = SimpleNamespace(adapter=SimpleNamespace(kind="discrete"), tiles={"large": name})
    assert tuned(gpu, LARGE) == LARGE


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)
@pytest.mark.parametrize(
    ("size", "tile"),
    [
        pytest.param(size, tile, id=f"{size}-{tile.name}")
        for size, (_, *others) in CANDIDATE_TILES.items()
        for tile in others
    ],
)
def test_each_tile_is_right_and_gives_the_defaults_bits(backend, monkeypatch, size, tile):
    default = CANDIDATE_TILES[size][0]
    monkeypatch.setattr(backend, "tiles", {size: tile.name})
    assert tuned(backend, default) == tile
    monkeypatch.setattr(matmul, "_DEEPEST_UNSPLIT", 0)
    monkeypatch.setattr(matmul, "choose_tile", lambda *_: default)
    monkeypatch.setattr(matmul, "_SHORTEST_SPAN", 136)
    rng = np.random.default_rng(0)

    def product(a, b, tiles):
        monkeypatch.setattr(backend, "tiles", tiles)
        return ops.matmul(*(scrygpu.to_device(x, backend.name) for x in (a, b)))

    # Ragged edges, one element, and a depth that is split into spans of an odd number of steps.
    for m, k, n in [(131, 37, 259), (1, 1, 1), (130, 520, 129)]:
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        found = np.asarray(product(a, b, {size: tile.name}))
        assert_allclose(found, a.astype(float) @ b, atol=1e-5 * k**0.5)
        assert_array_equal(found, np.asarray(product(a, b, {})))
