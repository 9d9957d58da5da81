"""Times the CPU and a GPU: briefly for the first large job, and at length for `scrygpu tune`."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.products.matmul import matmul
from scrygpu._runtime import fork, profile, records, tuning
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.cost import CPU_RATES, Rates, core_count, speed_up_on
from scrygpu._runtime.errors import DeviceMemoryError, ShaderError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import thread_count
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor


class Effort(NamedTuple):
    sample_seconds: float
    """The least length of a timed run. It must hide the clock and a readback."""
    elements: int
    """The length of the arrays that are copied, which should outgrow the caches."""


BRIEF = Effort(0.01, 2**23)
THOROUGH = Effort(0.05, 2**25)

MEASURING_VARIANTS, MEASURING_SECONDS = 2, 0.25
"""The shaders that a GPU's brief measurement compiles, and what placement allows for the rest."""

# Estimators' products are narrower than the square ones that are timed, and transfers are cast.
_SUSTAINED = 0.6
_CHECKED_ROWS = 128

_tried: set[Adapter] = set()
_lock = fork.new_lock()


def measure_cpu_once() -> None:
    """Measure the CPU briefly, unless this or another process has."""
    if tuning.cpu_rates() is CPU_RATES:
        with _lock, records.exclusive("measuring"):
            tuning.forget()
            if tuning.cpu_rates() is CPU_RATES:
                tuning.save(measure_cpu(BRIEF), {})


def awaits_measuring(adapter: Adapter) -> bool:
    return not tuning.gpu_tuning(adapter).measured and adapter not in _tried


def measure_gpu_once(gpu: GpuDevice) -> None:
    """Measure a GPU briefly, unless this or another process has. Failing that, nothing changes."""
    adapter = gpu.adapter
    # Workers that start together wait for the first one's result, and so do not disturb it.
    with _lock, records.exclusive("measuring"), profile.paused():
        tuning.forget()
        if awaits_measuring(adapter):
            with contextlib.suppress(ShaderError, DeviceMemoryError):
                if rates := _brief_gpu_rates(gpu):
                    found = tuning.gpu_tuning(adapter)._replace(rates=rates)
                    tuning.save(None, {adapter: found})
            _tried.add(adapter)
    gpu.rates = tuning.gpu_tuning(adapter).rates


def measure_cpu(effort: Effort) -> Rates:
    """The whole machine's rates, even if this process may use only some of its cores."""
    share = min(1, speed_up_on(thread_count()) / speed_up_on(core_count()))
    side = 64 * round((effort.sample_seconds * CPU_RATES.flops * share / 2) ** (1 / 3) / 64)
    shapes = (side, side), effort.elements, (16, 16)
    square, long, short = (np.ones(shape, np.float32) for shape in shapes)
    out = np.empty_like(long)
    flops = 2 * side**3 / _seconds_per_call(lambda: square @ square, effort)
    return Rates(
        # A matrix unit, such as Apple's, is as fast for one thread as for all.
        flops=max(flops, min(flops / share, CPU_RATES.flops)),
        memory_bytes=2 * long.nbytes / _seconds_per_call(lambda: np.copyto(out, long), effort),
        # One kernel's NumPy form is about three calls.
        dispatch=3 * _seconds_per_call(lambda: short @ short, effort),
    )


def measure_gpu(gpu: GpuDevice, flops: float, effort: Effort) -> Rates:
    """``flops`` is the best :func:`product_rate`."""
    size = min(effort.elements, gpu.max_elements)
    source, out = gpu.zeros((size,)), gpu.empty((size,))
    values = np.ones(size // 4, np.float32)

    def seconds_to_copy(count: int) -> float:
        program = Program(gpu)
        copy(program, source[:count], out[:count])
        return _seconds_per_run(program, out[:1], effort)

    def round_trip() -> None:
        gpu.write(source[: values.size], values)
        gpu.read(source[: values.size])

    return Rates(
        flops=flops * _SUSTAINED,
        memory_bytes=8 * size / seconds_to_copy(size),
        dispatch=seconds_to_copy(1),
        transfer_bytes=2 * values.nbytes / _seconds_per_call(round_trip, effort) * _SUSTAINED,
        readback=_seconds_per_call(lambda: gpu.read(out[:1]), effort),
    )


def product_rate(gpu: GpuDevice, m: int, k: int, n: int, effort: Effort = THOROUGH) -> float:
    """Zero if the product is rejected or wrong, since a driver may miscompile one shape alone."""
    rng = np.random.default_rng(0)
    a, b = (rng.random(shape, np.float32) - 0.5 for shape in ((m, k), (k, n)))
    program, out = Program(gpu), gpu.empty((1, m, n))
    try:
        matmul(program, gpu.put(a)[None], gpu.put(b)[None], out)
    except ShaderError:
        return 0.0
    seconds = _seconds_per_run(program, out[0, 0, :1], effort)
    (last_rows,) = gpu.read(out[0, -_CHECKED_ROWS:])
    return 2 * m * k * n / seconds * np.allclose(last_rows, a[-_CHECKED_ROWS:] @ b, atol=1e-3)


def _brief_gpu_rates(gpu: GpuDevice) -> Rates | None:
    # A product that fills the GPU, and takes about one sample at the assumed rate.
    side = 2048
    depth = 16 * int(np.clip(BRIEF.sample_seconds * gpu.rates.flops / (32 * side**2), 1, 64))
    flops = product_rate(gpu, side, depth, side, BRIEF)
    return measure_gpu(gpu, flops, BRIEF) if flops else None


def _seconds_each(run: Callable[[int], object], effort: Effort) -> float:
    """The least time of one repeat, where ``run(n)`` does n of them and waits.

    Other work on the machine can only lengthen a sample.
    """

    def timed(repeats: int) -> float:
        began = time.perf_counter()
        run(repeats)
        return time.perf_counter() - began

    timed(1)
    repeats, least = 1, effort.sample_seconds
    while (seconds := timed(repeats)) < least:
        repeats = math.ceil(repeats * min(10, 1.2 * least / max(seconds, 1e-9)))
    more = 0 if seconds > 10 * least else 1 if effort is BRIEF else 2
    return min([seconds, *(timed(repeats) for _ in range(more))]) / repeats


def _seconds_per_call(call: Callable[[], object], effort: Effort) -> float:
    def run(repeats: int) -> None:
        for _ in range(repeats):
            call()

    return _seconds_each(run, effort)


def _seconds_per_run(program: Program, awaited: Tensor, effort: Effort) -> float:
    def run(repeats: int) -> None:
        program.run(repeats)
        program.gpu.read(awaited)

    return _seconds_each(run, effort)
