"""Grows a forest's trees on either device."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from scrygpu._algorithms.forest.gpu_grower import grow_on_gpu
from scrygpu._algorithms.forest.problem import Problem, Tree, Weights
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device

Result = TypeVar("Result")


def grow(
    device: Device,
    problem: Problem,
    seeds: Sequence[int],
    weights: Weights,
    finish: Callable[[int, Tree], Result],
    threads: int = 1,
) -> list[Result]:
    """Grow a tree for each seed, and return what ``finish`` makes of its index and the tree.

    ``finish`` may run on any thread. It must copy what it keeps, since the next tree may take over
    the arrays. So the forest is never held twice.
    """
    if not device.is_gpu:
        from scrygpu._algorithms.forest.cpu_grower import grow_on_cpu  # loads Numba

        return grow_on_cpu(problem, seeds, weights, finish, threads)
    return grow_on_gpu(cast(GpuDevice, device), problem, seeds, weights, finish, threads)
