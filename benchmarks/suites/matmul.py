"""A square float32 product of operands that are already on their device."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import scrygpu
from benchmarks.job import Contender, Job, Settings, Trial
from benchmarks.targets import QUEUED

TOLERANCE = 2e-5  # room for another order of summation, but not for TF32


def jobs(settings: Settings) -> Iterator[Job]:
    n, calls = (256, 2) if settings.quick else (4096, 20)
    yield Job(
        "square",
        f"{n} x {n} x {n} float32, resident operands (the cold run uploads them)",
        [
            Contender("NumPy", partial(_numpy, n), TOLERANCE),
            *settings.scrygpu(
                partial(_scrygpu, n, calls), cpu_tolerance=TOLERANCE, gpu_tolerance=TOLERANCE
            ),
            *settings.torch(partial(_torch, n, calls), tolerance=TOLERANCE),
        ],
        repeats=3,
        flops=2 * n**3,
    )


def _operands(n: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((2, n, n), dtype=np.float32)


def _thinned(product: NDArray[np.float32]) -> NDArray[np.float32]:
    """An odd stride reaches every tile, and every position within one."""
    return product[::7, ::7]


def _numpy(n: int) -> Trial:
    a, b = _operands(n)
    return Trial(lambda: a @ b, _thinned)


def _queued_rate(n: int, calls: int, run: Callable[[int], Any], _: Any) -> dict[str, float]:
    """Products in a row hide the wait for a single result, which a fast GPU would feel."""
    start = time.perf_counter()
    run(calls)
    return {QUEUED: 2 * n**3 * calls / (time.perf_counter() - start) / 1e9}


def _scrygpu(n: int, calls: int, device: str) -> Trial:
    operands, to_device = _operands(n), scrygpu.to_device
    resident = cache(lambda: [to_device(x, device=device) for x in operands])

    def run(count: int = 1) -> Any:
        a, b = resident()
        for _ in range(count):
            product = a @ b
        product[-1:].numpy()  # waits for the device
        return product

    notes = None if device == "cpu" else partial(_queued_rate, n, calls, run)
    return Trial(run, lambda product: _thinned(product.numpy()), notes)


def _torch(n: int, calls: int, device: str) -> Trial:
    import torch

    torch.set_float32_matmul_precision("highest")  # cuBLAS with TF32 off

    operands = torch.from_numpy(_operands(n))
    resident = cache(lambda: operands.to(device))

    def run(count: int = 1) -> Any:
        a, b = resident()
        for _ in range(count):
            product = a @ b
        product[-1:].cpu()  # waits for the device
        return product

    notes = None if device == "cpu" else partial(_queued_rate, n, calls, run)
    return Trial(run, lambda product: _thinned(product.cpu().numpy()), notes)
