"""`scrygpu tune`: measures the rates that placement weighs, and the fastest tiles of a product.

It also compiles the host loops.
"""

import importlib
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from scrygpu import _algorithms
from scrygpu._commands.info import label
from scrygpu._dispatch.measuring import THOROUGH, measure_cpu, measure_gpu, product_rate
from scrygpu._dispatch.vetting import on_trial, open_as_asked
from scrygpu._kernels.products.tiles import BUSY_GROUPS, CANDIDATE_TILES, LARGE, Tile, default_tile
from scrygpu._runtime import jit, records, tuning
from scrygpu._runtime.adapters import Adapter, devices, find_adapter
from scrygpu._runtime.config import overridden
from scrygpu._runtime.cost import GPU_RATES, START_UP_SECONDS, Rates
from scrygpu._runtime.errors import DeviceError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.tuning import GpuTuning

# Past this, no further tile is tried, so that a slow compiler cannot push the whole over a minute.
_SECONDS_FOR_TILES = 30
# Another tile must beat the default by more than the noise.
_CLEAR_GAIN = 1.05

_START_UP = """
import sys, time, numpy, scrygpu
square, began = numpy.ones((64, 64), "f4"), time.perf_counter()
scrygpu.to_device(square, sys.argv[1]).numpy()
print(time.perf_counter() - began)
"""


def tune(device: str | None) -> int:
    """Measure the CPU, and the adapter that ``device`` names or else the best one."""
    deadline = time.monotonic() + _SECONDS_FOR_TILES
    adapter = find_adapter(device or "gpu") if device or devices() else None
    cpu, gpus = measure_cpu(THOROUGH), {}
    print(f"CPU\n{_described(cpu)}")
    if adapter is None:
        print("No GPU adapter was found; `scrygpu info` says why.")
        tuning.note_best(None)
    else:
        with overridden(memory_limit=None):
            gpu = open_as_asked(adapter, {"matmul": 1})
            # A tile that the driver rejects is only left out.
            with on_trial(adapter):
                gpus[adapter] = found = _measure_gpu(gpu, deadline)
        print(f"{label(adapter)}\n{_described(found.rates)}\n  start-up   {found.start_up:.2f} s")
        print("  tiles      " + ", ".join(f"{size} {name}" for size, name in found.tiles.items()))
        if adapter.kind == "software":
            print('This is no hardware GPU but software on the CPU, so device="auto" leaves it.')
    print(_compile_host_loops())
    if tuning.save(cpu, gpus):
        print(f"Saved in {records.folder()}")
    else:
        print(f"Could not write to {records.folder()}, so these rates are not kept.")
    return 0


def _compile_host_loops() -> str:
    """Fill Numba's cache, so that no fit waits for its compiler."""
    if reason := jit.why_unavailable():
        return f"{reason}. Until then, the jobs that need it are left to scikit-learn."
    paths = sorted(Path(_algorithms.__file__).parent.glob("*/*loops.py"))
    for path in paths:
        importlib.import_module(f"{_algorithms.__name__}.{path.parent.name}.{path.stem}")
    families = dict.fromkeys(path.parent.name for path in paths)
    return f"Compiled the host loops of: {', '.join(families)}"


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


def _measure_gpu(gpu: GpuDevice, deadline: float) -> GpuTuning:
    # Until they are measured, the cautious rates keep each submit short.
    gpu.rates, gpu.tiles = GPU_RATES[gpu.adapter.kind], {}
    flops, tiles = _measure_products(gpu, deadline)
    rates = measure_gpu(gpu, flops, THOROUGH)
    gpu.rates, gpu.tiles = rates, tiles
    return GpuTuning(rates, _measure_start_up(gpu.adapter), tiles, measured=True)


def _measure_products(gpu: GpuDevice, deadline: float) -> tuple[float, dict[str, str]]:
    """Return the best rate, and the name of each size class's fastest tile."""
    # A product that takes about a tenth of a second at the assumed rate, but fills the GPU.
    side = 4096 if gpu.adapter.kind == "discrete" else LARGE.rows * math.isqrt(2 * BUSY_GROUPS)
    depth = int(np.clip(0.05 * gpu.rates.flops / side**2, 64, 2048))
    best_rate, chosen = 0.0, {}
    for size, shape in (("large", (side, depth, side)), ("medium", (1024, min(depth, 448), 704))):
        rates: dict[Tile, float] = {}
        default = default_tile(gpu, CANDIDATE_TILES[size][0])
        for tile in dict.fromkeys([default, *CANDIDATE_TILES[size]]):
            if not rates or time.monotonic() < deadline:
                gpu.tiles = {size: tile.name}
                rates[tile] = product_rate(gpu, *shape)
        if not rates[default]:
            raise DeviceError(f"{gpu.adapter} multiplies wrongly; `scrygpu check` gives a report.")
        best = max(rates, key=lambda tile: rates[tile] * (_CLEAR_GAIN if tile == default else 1))
        best_rate, chosen[size] = max(best_rate, rates[best]), best.name
    return best_rate, chosen


def _measure_start_up(adapter: Adapter) -> float:
    """In a new process, from importing wgpu to a first readback."""
    command = [sys.executable, "-c", _START_UP, f"gpu:{adapter.index}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=15)
        return float(done.stdout.split()[-1])
    except subprocess.TimeoutExpired as slow:
        return slow.timeout
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return START_UP_SECONDS
