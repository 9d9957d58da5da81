"""Names the hardware and software that the figures belong to."""

import importlib
import importlib.metadata
import importlib.util
import multiprocessing
import os
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

import scrygpu

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "LP_NUM_THREADS",  # Mesa's software adapters
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def describe(threads: int) -> dict[str, Any]:
    """Give every later process `threads` threads, and describe the machine as they see it."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    # A process of its own also keeps drivers and their threads out of the one that holds the clock.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_describe, threads).result()


def _describe(threads: int) -> dict[str, Any]:
    importlib.import_module("scipy.linalg")  # loads NumPy's BLAS and SciPy's, which may differ
    pool_fields = ("internal_api", "version", "architecture", "num_threads")
    adapter_fields = ("index", "name", "kind", "backend", "driver")
    packages = ("scikit-learn", "numpy", "scipy", "wgpu")
    return {
        "cpu": _cpu_name(),
        "cores": usable_cores(),
        "threads": threads,
        "system": platform.platform(),
        "blas": [
            {name: pool.get(name) for name in pool_fields}
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ],
        "openblas_coretype": os.environ.get("OPENBLAS_CORETYPE"),
        "adapters": [
            {name: getattr(a, name) for name in adapter_fields} for a in scrygpu.devices()
        ],
        "versions": {
            "python": platform.python_version(),
            "scrygpu": scrygpu.__version__,
            **{name: importlib.metadata.version(name) for name in packages},
            **_installed(
                "faiss-cpu", "faiss-gpu", "scikit-learn-intelex", "xgboost", "xgboost-cpu"
            ),
        },
        "torch": _torch(),
    }


def _installed(*names: str) -> dict[str, str]:
    found = (next(iter(importlib.metadata.distributions(name=name)), None) for name in names)
    return {package.name: package.version for package in found if package}


def _cpu_name() -> str:
    if sys.platform == "darwin":
        query = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(query, text=True).strip()
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _torch() -> dict[str, Any] | None:
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    devices = {
        "cpu": f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    }
    if torch.cuda.is_available():
        devices["cuda"] = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, TF32 off"
    return {"version": str(torch.__version__), "devices": devices}
