"""Transfers, submits, the pipeline cache and the memory accounts."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops
from scrygpu._kernels.arrays.copy import copy
from scrygpu._runtime import gpu as gpu_module
from scrygpu._runtime.program import Program


def copying_program(gpu):
    source, out, program = gpu.put(np.arange(5.0)), gpu.zeros((5,)), Program(gpu)
    copy(program, source, out)
    return program, source, out


def test_one_device_per_adapter_with_its_real_limits(gpu):
    assert gpu_module.open_device(scrygpu.devices()[0]) is gpu
    for name in ("max-storage-buffer-binding-size", "max-compute-workgroup-storage-size"):
        assert gpu.driver._device.limits[name] == gpu.adapter.limits[name]


def test_a_new_shape_compiles_nothing(gpu):
    def multiply(m, k, n):
        ops.matmul(np.ones((m, k), np.float32), np.ones((k, n), np.float32), device="gpu")

    # One for each tile shape in play, aligned or not, and those for the second pass of split-K.
    for shape in [(8, 8, 8), (7, 7, 7), (7, 2049, 63)]:
        multiply(*shape)
    compiled = len(gpu.driver._pipelines)
    for shape in [
        (1, 1, 1),
        (70, 1, 3),
        (1, 33, 200),
        (129, 77, 1),
        (3, 5001, 99),
        (200, 201, 202),
        (200, 204, 208),
    ]:
        multiply(*shape)
    assert len(gpu.driver._pipelines) == compiled


def test_a_write_does_not_overtake_waiting_work(gpu):
    program, source, out = copying_program(gpu)
    program.run()
    gpu.write(source, np.zeros(5))
    assert_array_equal(gpu.read(out)[0], np.arange(5))


def test_a_program_keeps_its_buffers_and_runs_again(gpu):
    program, source, out = copying_program(gpu)
    del source
    for _ in range(3):
        gpu.write(out, np.zeros(5))
        program.run()
        assert_array_equal(gpu.read(out)[0], np.arange(5))


def test_submits_are_bounded_in_dispatches_and_in_time(gpu):
    program, _, out = copying_program(gpu)
    gpu.read(out)
    for seconds, repeats, submits in [(0.0, 1000, 1), (0.0, 2500, 3), (0.03, 12, 4)]:
        program.steps[0].seconds = seconds
        with scrygpu.profile() as p:
            program.run(repeats)
            gpu.read(out)
        assert (p.dispatches, p.submits) == (repeats, submits)


@pytest.mark.parametrize("shape", [(1000,), (50, 30), (2, 700), (2, 3, 300)])
def test_transfers_go_in_pieces(gpu, monkeypatch, shape):
    monkeypatch.setattr(gpu_module, "_TRANSFER_BYTES", 1024)
    monkeypatch.setattr(gpu_module, "_UPLOAD_BYTES", 1024)
    values = np.asfortranarray(np.arange(np.prod(shape), dtype=float).reshape(shape))
    with scrygpu.profile() as p:
        assert_array_equal(gpu.read(gpu.put(values))[0], values)
    assert p.bytes_uploaded == p.bytes_downloaded == 4 * values.size
    assert p.submits > p.readbacks > 1


def test_refused_allocations_leave_the_device_usable(gpu):
    with pytest.raises(scrygpu.DeviceError, match="addresses at most"):
        gpu.zeros((gpu.max_elements + 1,))
    limited = scrygpu.config_context(memory_limit=gpu.held_bytes + 100)
    with limited, pytest.raises(scrygpu.DeviceError, match="memory_limit"):
        scrygpu.to_device(np.zeros(100_000), "gpu")
    assert_array_equal(scrygpu.to_device([1.0], "gpu").numpy(), [1])


def test_many_calls_leave_nothing_behind(gpu):
    a = np.ones((8, 8), np.float32)
    ops.matmul(a, a, device="gpu")
    held, objects = gpu.held_bytes, len(gpu.driver._objects)
    for _ in range(100):
        ops.matmul(a, a, device="gpu")
    assert gpu.held_bytes <= held
    assert len(gpu.driver._objects) <= objects


def test_memory_is_given_back_without_another_call(gpu):
    before = gpu.held_bytes
    gpu.zeros((1000,))
    deadline = time.monotonic() + 20
    while gpu.driver.registry.held_bytes > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert gpu.driver.registry.held_bytes <= before


def test_threads_share_a_device(gpu):
    def work(seed):
        a = np.random.default_rng(seed).standard_normal((20, 20), np.float32)
        assert_allclose(ops.matmul(a, a, device="gpu"), a @ a, atol=1e-4)

    with scrygpu.profile() as p, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))
    assert p.dispatches == 200
