"""`scrygpu tune`: measures the rates that placement weighs, and the fastest tiles of a product."""

import math
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from scrygpu._commands.info import label
from scrygpu._config import overridden
from scrygpu._errors import DeviceError
from scrygpu._kernels.copy import copy
from scrygpu._kernels.matmul import matmul
from scrygpu._kernels.tiles import BUSY_GROUPS, CANDIDATE_TILES, LARGE, MEDIUM, Tile
from scrygpu._runtime import records, tuning
from scrygpu._runtime.adapters import Adapter, devices, find_adapter
from scrygpu._runtime.cost import GPU_RATES, START_UP_SECONDS, Rates
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor
from scrygpu._runtime.tuning import GpuTuning
from scrygpu._vetting import open_as_asked

# Past this, no further tile is tried, so that a slow compiler cannot push the whole over a minute.
_SECONDS_FOR_TILES = 30
# A sample this long hides the clock and a readback.
_SAMPLE_SECONDS = 0.05
# Another tile must beat the default by more than the noise.
_CLEAR_GAIN = 1.05
# Estimators' products are narrower than the square ones that are timed, and transfers are cast.
_SUSTAINED = 0.6

# A fit compiles several shaders, where the timed start-up compiles one.
_MORE_SHADERS = 0.5

_START_UP = """
import sys, time, numpy, scrygpu
square, began = numpy.ones((64, 64), "f4"), time.perf_counter()
scrygpu.ops.linear(square, square, square[0], "relu", device=sys.argv[1])
print(time.perf_counter() - began)
"""


def tune(device: str | None) -> int:
    """Measure the CPU, and the adapter that ``device`` names or else the best one."""
    deadline = time.monotonic() + _SECONDS_FOR_TILES
    adapter = find_adapter(device or "gpu") if device or devices() else None
    cpu, gpus = _measure_cpu(), {}
    print(f"CPU\n{_described(cpu)}")
    if adapter is None:
        print("No GPU adapter was found; `scrygpu info` says what to install.")
    else:
        with overridden(memory_limit=None):
            gpus[adapter] = found = _measure_gpu(open_as_asked(adapter), deadline)
        print(f"{label(adapter)}\n{_described(found.rates)}\n  start-up   {found.start_up:.2f} s")
        print("  tiles      " + ", ".join(f"{size} {name}" for size, name in found.tiles.items()))
        if adapter.kind == "software":
            print('This adapter is software, so device="auto" will not use it.')
    if tuning.save(cpu, gpus):
        print(f"Saved in {records.folder()}")
    else:
        print(f"Could not write to {records.folder()}, so the assumed rates still apply.")
    return 0


def _described(rates: Rates) -> str:
    lines = [
        f"  products   {rates.flops / 1e9:,.1f} GFLOP/s",
        f"  memory     {rates.memory_bytes / 1e9:,.1f} GB/s",
        f"  each step  {rates.dispatch * 1e6:,.1f} us",
    ]
    if rates.readback:
        lines.append(f"  transfer   {rates.transfer_bytes / 1e9:,.1f} GB/s")
        lines.append(f"  readback   {rates.readback * 1e6:,.0f} us")
    return "\n".join(lines)


def _seconds_each(run: Callable[[int], object]) -> float:
    """The median time of one repeat, where ``run(n)`` does n of them and waits."""

    def timed(repeats: int) -> float:
        began = time.perf_counter()
        run(repeats)
        return time.perf_counter() - began

    timed(1)
    repeats = 1
    while (seconds := timed(repeats)) < _SAMPLE_SECONDS:
        repeats = math.ceil(repeats * min(10, 1.5 * _SAMPLE_SECONDS / max(seconds, 1e-9)))
    more = [timed(repeats) for _ in range(2 if seconds < 0.5 else 0)]
    return float(np.median([seconds, *more])) / repeats


def _seconds_per_call(call: Callable[[], object]) -> float:
    def run(repeats: int) -> None:
        for _ in range(repeats):
            call()

    return _seconds_each(run)


def _seconds_per_run(program: Program, awaited: Tensor) -> float:
    def run(repeats: int) -> None:
        program.run(repeats)
        program.gpu.read(awaited)

    return _seconds_each(run)


def _measure_cpu() -> Rates:
    square, long, short = (np.ones(shape, np.float32) for shape in ((1536, 1536), 2**25, (16, 16)))
    out = np.empty_like(long)
    return Rates(
        flops=2 * len(square) ** 3 / _seconds_per_call(lambda: square @ square),
        memory_bytes=2 * long.nbytes / _seconds_per_call(lambda: np.copyto(out, long)),
        # One kernel's NumPy form is about three calls.
        dispatch=3 * _seconds_per_call(lambda: short @ short),
    )


def _measure_gpu(gpu: GpuDevice, deadline: float) -> GpuTuning:
    # Until they are measured, the cautious rates keep each submit short.
    gpu.rates, gpu.tiles = GPU_RATES[gpu.adapter.kind], {}
    values = np.ones(min(2**24, gpu.max_elements), np.float32)
    source, out = gpu.put(values), gpu.empty(values.shape)

    def seconds_to_copy(size: int) -> float:
        program = Program(gpu)
        copy(program, source[:size], out[:size])
        return _seconds_per_run(program, out[:1])

    def round_trip() -> None:
        gpu.write(source, values)
        gpu.read(source)

    flops, tiles = _measure_products(gpu, deadline)
    rates = Rates(
        flops=flops * _SUSTAINED,
        memory_bytes=2 * values.nbytes / seconds_to_copy(values.size),
        dispatch=seconds_to_copy(1),
        transfer_bytes=2 * values.nbytes / _seconds_per_call(round_trip) * _SUSTAINED,
        readback=_seconds_per_call(lambda: gpu.read(out[:1])),
    )
    gpu.rates, gpu.tiles = rates, tiles
    return GpuTuning(rates, _measure_start_up(gpu.adapter), tiles, measured=True)


def _measure_products(gpu: GpuDevice, deadline: float) -> tuple[float, dict[str, str]]:
    """Return the best rate, and the name of each size class's fastest tile."""
    # A product that takes about a tenth of a second at the assumed rate, but fills the GPU.
    side = 4096 if gpu.adapter.kind == "discrete" else LARGE.rows * math.isqrt(2 * BUSY_GROUPS)
    depth = int(np.clip(0.05 * gpu.rates.flops / side**2, 64, 2048))
    best_rate, chosen = 0.0, {}
    for size, shape in (("large", (side, depth, side)), ("medium", (512, min(depth, 448), 512))):
        rates: dict[Tile, float] = {}
        for tile in CANDIDATE_TILES[size]:
            if not rates or time.monotonic() < deadline:
                gpu.tiles = {size: tile.name}
                rates[tile] = _product_rate(gpu, *shape)
        default = LARGE if size == "large" else MEDIUM
        if not rates[default]:
            raise DeviceError(f"{gpu.adapter} multiplies wrongly; `scrygpu check` gives a report.")
        best = max(rates, key=lambda tile: rates[tile] * (_CLEAR_GAIN if tile == default else 1))
        best_rate, chosen[size] = max(best_rate, rates[best]), best.name
    return best_rate, chosen


def _product_rate(gpu: GpuDevice, m: int, k: int, n: int) -> float:
    """Zero if the product is rejected or wrong, since a driver may miscompile one shape alone."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    program, out = Program(gpu), gpu.empty((1, m, n))
    try:
        matmul(program, gpu.put(a)[None], gpu.put(b)[None], out)
    except gpu.driver.errors:
        return 0.0
    seconds = _seconds_per_run(program, out[0, 0, :1])
    (last_rows,) = gpu.read(out[0, -LARGE.rows :])
    return 2 * m * k * n / seconds * np.allclose(last_rows, a[-LARGE.rows :] @ b, atol=1e-2)


def _measure_start_up(adapter: Adapter) -> float:
    """In a new process, from importing wgpu to a first result."""
    command = [sys.executable, "-c", _START_UP, f"gpu:{adapter.index}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=15)
        return float(done.stdout.split()[-1]) + _MORE_SHADERS
    except subprocess.TimeoutExpired as slow:
        return slow.timeout
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return START_UP_SECONDS
