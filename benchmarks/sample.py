"""Takes one measurement, inside the contender's own process."""

import ctypes
import gc
import platform
import re
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import scrygpu
from benchmarks.job import Trial

_COUNTERS = (
    "dispatches",
    "submits",
    "readbacks",
    "bytes_uploaded",
    "bytes_downloaded",
    "peak_device_bytes",
)


@dataclass(frozen=True)
class Sample:
    seconds: float
    answer: NDArray[Any]
    peak_bytes: int | None
    """How far resident memory rose during the run. Only Linux can tell."""
    counters: dict[str, int]
    notes: dict[str, float]


def take_sample(trial: Trial, *, shaders: bool) -> Sample:
    gc.collect()
    resident = reset_peak_memory()
    with scrygpu.profile() if shaders else nullcontext() as profile:
        start = time.perf_counter()
        outcome = trial.run()
        seconds = time.perf_counter() - start
    peak = None if resident is None else peak_memory() - resident
    counters = {name: getattr(profile, name) for name in _COUNTERS} if shaders else {}
    notes = trial.notes(outcome) if trial.notes else {}
    return Sample(seconds, np.asarray(trial.answer(outcome)), peak, counters, notes)


def wait_until_idle() -> None:
    """BLAS and OpenMP threads spin on after their work, which would slow the next contender."""
    pause = 0.02
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def release_free_memory() -> None:
    """Memory that glibc kept from loading the data would hide part of the cold run's peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reset_peak_memory() -> int | None:
    """Lower the kernel's high-water mark to what is resident now, and return that."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return peak_memory()


def peak_memory() -> int:
    (kib,) = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return int(kib) * 1024
