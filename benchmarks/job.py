"""What a suite is written in: jobs, their contenders, and the settings of a run."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Trial:
    """One contender, ready to run. Only `run` is timed."""

    run: Callable[[], Any]
    """Does the whole job and waits for it. Its first call is the one that starts the device."""
    answer: Callable[[Any], ArrayLike] = np.asarray
    """Turns what `run` returned into the numbers to check."""
    notes: Callable[[Any], dict[str, float]] | None = None
    """Turns what `run` returned into further figures for the report."""


@dataclass(frozen=True)
class Contender:
    """One library on one device."""

    name: str
    prepare: Callable[[], Trial]
    """Imports and loads data in a new process, so it must pickle: use `functools.partial`."""
    tolerance: float = 0.0
    """The largest error, by the job's measure, at which its times still count."""
    shaders: bool = False
    """Whether this is scrygpu on an adapter, which has to show that it dispatched."""
    software: bool = False
    shares_process: bool = False
    """Whether it keeps one process from job to job, at the price of its cold time and memory."""


def relative_error(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, as a share of the largest expected value."""
    return float(np.abs(answer - expected).max() / np.abs(expected).max())


@dataclass(frozen=True)
class Job:
    """One piece of work. The first contender gives the right answer and the time to beat."""

    name: str
    description: str
    contenders: list[Contender]
    repeats: int = 9
    error: Callable[[NDArray[Any], NDArray[Any]], float] = relative_error
    flops: float | None = None
    bytes_moved: float | None = None
    """The least that the job has to read and write."""
    shares_processes: bool = False
    """Whether all its contenders share their processes, because imports would outlast it."""
    on_request: bool = False
    """Whether it takes too long for a default run, and so runs at full size only if it is named."""


@dataclass(frozen=True)
class Settings:
    """What the command line and the machine allow a suite to use."""

    quick: bool
    fashion_mnist: Path | None
    """The data's folder, or None for synthetic data."""
    gpu: str | None
    """The `device=` that selects the adapter under test, if there is one."""
    software: bool
    torch_devices: list[str]
    gpu_only: bool = False
    """Whether to leave out scrygpu, PyTorch and the peers on the CPU."""

    def scrygpu(
        self, prepare: Callable[[str], Trial], *, cpu_tolerance: float, gpu_tolerance: float
    ) -> Iterator[Contender]:
        """scrygpu on each device in use; `prepare` is given the device."""
        if not self.gpu_only:
            yield Contender("scrygpu cpu", partial(prepare, "cpu"), cpu_tolerance)
        if self.gpu:
            name = "scrygpu software adapter" if self.software else "scrygpu gpu"
            on_gpu = partial(prepare, self.gpu)
            yield Contender(name, on_gpu, gpu_tolerance, shaders=True, software=self.software)

    def peer(
        self, name: str, module: str, prepare: Callable[[], Trial], *, tolerance: float
    ) -> Iterator[Contender]:
        """Another library, if its module is installed."""
        if not self.gpu_only and importlib.util.find_spec(module):
            yield Contender(name, prepare, tolerance, shares_process=True)

    def torch(self, prepare: Callable[[str], Trial], *, tolerance: float) -> Iterator[Contender]:
        """PyTorch on each device that it has; `prepare` is given the device."""
        for device in self.torch_devices:
            if self.gpu_only and device == "cpu":
                continue
            # An idle process would hold on to a GPU's memory.
            shares = device == "cpu"
            yield Contender(
                f"PyTorch {device}", partial(prepare, device), tolerance, shares_process=shares
            )
