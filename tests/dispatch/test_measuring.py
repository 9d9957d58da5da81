"""The brief measurement that the first large job sets off."""

import functools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import scrygpu
from scrygpu.__main__ import main
from scrygpu._dispatch import measuring as _measuring
from scrygpu._dispatch import placement as _placement
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime import adapters, records, tuning
from scrygpu._runtime.cost import CPU_RATES, Cost, Rates
from scrygpu._runtime.errors import DeviceMemoryError
from support import made_up_adapter, place

# About an M2's GPU, and the rates assumed of its eight cores.
APPLE_GPU, APPLE_CPU = Rates(1.5e12, 80e9, 1e-5, 5e9, 4e-4), Rates(285e9, 50e9, 3e-6)
SLOW_GPU = Rates(1e11, 2e10, 2e-5, 2e9, 1e-3)


def product_of(n):
    cost = matmul_cost(1, n, n, n) + Cost(transfer_bytes=12 * n * n, readbacks=1)
    with scrygpu.profile() as p:
        place("matmul", cost)
    return p.decisions[0]


@pytest.fixture
def mac(machine, monkeypatch):
    """Installs an Apple GPU of some speed, and returns the list of its measurements."""

    def install(speed=APPLE_GPU, backend="Metal"):
        machine("integrated", backend, cpu=APPLE_CPU)
        runs = []
        monkeypatch.setattr(_measuring, "_brief_gpu_rates", lambda g: runs.append(g) or speed)
        return runs

    return install


def as_a_new_process():
    _measuring._tried.clear()
    records._unsaved.clear()
    tuning.forget()


@pytest.mark.parametrize(("speed", "device"), [(APPLE_GPU, "gpu"), (SLOW_GPU, "cpu")])
def test_the_first_large_job_measures_once_for_all_processes(mac, speed, device):
    runs = mac(speed)
    assert product_of(2048).device == "cpu"
    assert not runs
    for _ in range(2):
        _, found, reason = product_of(8192)
        assert (found, len(runs)) == (device, 1)
        assert "at measured rates" in reason
        as_a_new_process()


def test_a_matrix_unit_does_not_keep_the_gpu_from_being_measured(mac, monkeypatch):
    runs = mac(APPLE_GPU._replace(flops=8e12, transfer_bytes=2e10))
    monkeypatch.setattr(_placement, "CPU_RATES", APPLE_CPU)
    monkeypatch.setattr(
        tuning, "cpu_rates", functools.cache(lambda: APPLE_CPU._replace(flops=1.6e12))
    )
    monkeypatch.setattr(_placement, "is_open", lambda _: True)
    assert (product_of(8192).device, len(runs)) == ("gpu", 1)


def test_a_job_must_dwarf_the_shaders_that_measuring_compiles(mac):
    runs = mac(backend="D3D12")
    product_of(8192)
    assert not runs
    assert (product_of(16384).device, len(runs)) == ("gpu", 1)


def test_a_threshold_needs_no_measurement(mac):
    runs = mac()
    with scrygpu.config_context(thresholds={"matmul": 0}):
        assert product_of(8192).device == "gpu"
    assert not runs


def test_with_an_unwritable_cache_each_process_measures_once(mac, records_folder):
    records_folder.write_text("a file, which stops even root")
    runs = mac()
    assert [product_of(8192).device for _ in range(2)] == ["gpu", "gpu"]
    assert len(runs) == 1


def test_a_gpu_too_full_to_measure_keeps_its_assumed_rates(mac, monkeypatch):
    def refuse(gpu):
        runs.append(gpu)
        raise DeviceMemoryError("no room")

    runs = mac()
    monkeypatch.setattr(_measuring, "_brief_gpu_rates", refuse)
    assert all("at assumed rates" in product_of(8192).reason for _ in range(2))
    assert len(runs) == 1


def test_threads_that_start_together_share_one_measurement(mac):
    runs = mac()
    with ThreadPoolExecutor(4) as pool:
        assert all(device.is_gpu for device in pool.map(place, ["matmul"] * 4, [Cost(1e13)] * 4))
    assert len(runs) == 1


@pytest.mark.slow
def test_workers_that_start_together_share_one_measurement(records_folder):
    code = """if True:
        import sys, time
        from scrygpu._dispatch import measuring as _measuring
        real = _measuring.measure_cpu
        _measuring.measure_cpu = lambda e: print("measured") or time.sleep(0.5) or real(e)
        print("ready", flush=True)
        sys.stdin.readline()
        _measuring.measure_cpu_once()
        print(_measuring.tuning.cpu_rates())
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 3
    for worker in workers:
        print(file=worker.stdin, flush=True)
    lines = sorted(line for worker in workers for line in worker.communicate()[0].splitlines())
    assert lines == [str(tuning.cpu_rates())] * 3 + ["measured"]
    assert tuning.cpu_rates() != CPU_RATES


def test_a_dead_workers_lock_is_taken_over(mac, records_folder):
    lock = records_folder / "measuring.lock"
    lock.mkdir(parents=True)
    os.utime(lock, (time.time() - 60,) * 2)
    mac()
    assert product_of(8192).device == "gpu"
    assert not lock.exists()


@pytest.mark.slow
def test_a_real_measurement_is_outside_the_users_profile(gpu, records_folder, monkeypatch):
    monkeypatch.setattr(gpu, "rates", gpu.rates)
    before = gpu.binds.total()
    with scrygpu.profile() as p:
        _measuring.measure_gpu_once(gpu)
    assert gpu.binds.total() > before
    assert (p.dispatches, p.bytes_uploaded) == (0, 0)
    as_a_new_process()
    assert tuning.gpu_tuning(gpu.adapter).measured
    assert tuning.gpu_tuning(gpu.adapter).rates == gpu.rates


def test_a_machine_with_no_gpu_looks_again_only_for_a_long_job(machine, monkeypatch, capsys):
    def listing_for(n):
        monkeypatch.setattr(adapters, "_found", None)
        product_of(n)
        return adapters.are_listed()

    machine("software", cpu=APPLE_CPU)
    monkeypatch.setattr(adapters, "_enumerate", list)
    assert [listing_for(n) for n in (2048, 8192, 8192, 16384)] == [False, True, False, True]

    card = replace(made_up_adapter("discrete"), limits={"max-storage-buffer-binding-size": 2**27})
    monkeypatch.setattr(adapters, "_found", [(card, None)])
    assert main(["info"]) == 0
    assert listing_for(8192)
