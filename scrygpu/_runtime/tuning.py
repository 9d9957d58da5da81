"""How fast this machine's devices are: as they were measured, or else as assumed."""

import functools
import math
import platform
from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from scrygpu._runtime import records
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.cost import (
    CPU_RATES,
    FAST_GPU_RATES,
    GPU_RATES,
    START_UP_SECONDS,
    Rates,
    core_count,
)


class GpuTuning(NamedTuple):
    rates: Rates
    start_up: float = START_UP_SECONDS
    tiles: Mapping[str, Any] = {}
    """For a size class of products, the name of its fastest tile."""
    measured: bool = False


@functools.cache
def cpu_rates() -> Rates:
    return _rates_in(records.load("cpu", _cpu_identity())) or CPU_RATES


@functools.cache
def gpu_tuning(adapter: Adapter) -> GpuTuning:
    return _tuning_in(records.load("gpu", adapter.identity)) or GpuTuning(GPU_RATES[adapter.kind])


@functools.cache
def likely_gpu() -> tuple[GpuTuning, str] | None:
    """What to expect of the best adapter before paying to list them, with its backend.

    None if they were listed today, and none was hardware.
    """
    best = records.load("best", _cpu_identity())
    if best == _no_hardware():
        return None
    return _tuning_in(best) or GpuTuning(FAST_GPU_RATES), str(best.get("backend", ""))


def note_best(adapter: Adapter | None) -> None:
    """Keep :func:`likely_gpu` in step with the best hardware adapter that is there now."""
    best = _no_hardware()
    if adapter is not None:
        best = records.load("gpu", adapter.identity) | {"backend": adapter.backend}
    if best != records.load("best", _cpu_identity()):
        records.save("best", _cpu_identity(), best)
        likely_gpu.cache_clear()


def save(cpu: Rates | None, gpus: Mapping[Adapter, GpuTuning]) -> bool:
    """Return whether everything could be written."""
    written = [records.save("gpu", a.identity, _as_record(own)) for a, own in gpus.items()]
    if cpu is not None:
        rates = {name: rate for name, rate in cpu._asdict().items() if 0 < rate < math.inf}
        written.append(records.save("cpu", _cpu_identity(), rates))
    for adapter in gpus:
        if adapter.index == 0:
            note_best(None if adapter.kind == "software" else adapter)
    forget()
    return all(written)


def forget() -> None:
    """Read the records afresh on their next use."""
    for function in (cpu_rates, gpu_tuning, likely_gpu):
        function.cache_clear()


def _no_hardware() -> dict[str, Any]:
    return {"no_hardware_on": date.today().isoformat()}


def _cpu_identity() -> tuple[str, ...]:
    return platform.node(), platform.machine(), f"{core_count()} cores", f"NumPy {np.__version__}"


def _as_record(gpu: GpuTuning) -> dict[str, Any]:
    return gpu.rates._asdict() | {"start_up": gpu.start_up, "tiles": dict(gpu.tiles)}


def _is_plausible(name: str, value: object) -> bool:
    """Rates also size the submits, so an absurd one would stall a job or wake a watchdog."""
    least, most = (1e-9, 100) if name in ("dispatch", "readback", "start_up") else (1e6, 1e16)
    return isinstance(value, float) and least < value < most


def _rates_in(values: dict[str, Any]) -> Rates | None:
    found = {name: values[name] for name in Rates._fields if name in values}
    complete = found.keys() | Rates._field_defaults.keys() == set(Rates._fields)
    return Rates(**found) if complete and all(map(_is_plausible, found, found.values())) else None


def _tuning_in(values: Any) -> GpuTuning | None:
    if not isinstance(values, dict) or not values.keys() >= set(Rates._fields):
        return None
    rates, start_up, tiles = _rates_in(values), values.get("start_up", 0), values.get("tiles")
    if rates and _is_plausible("start_up", start_up) and isinstance(tiles, dict):
        return GpuTuning(rates, start_up, tiles, measured=True)
    return None
