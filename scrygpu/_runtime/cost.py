"""What a piece of work costs, and how fast each kind of device is assumed to be."""

import os
from dataclasses import dataclass
from typing import NamedTuple, Self

START_UP_SECONDS = 0.8
"""From importing wgpu to an open device."""


@dataclass(slots=True)
class Cost:
    """Device-independent amounts of work. Bytes are counted as float32."""

    flops: float = 0.0
    memory_bytes: float = 0.0
    dispatches: float = 0.0
    transfer_bytes: float = 0.0
    readbacks: float = 0.0
    host_seconds: float = 0.0
    """The host's passes over data, at the assumed rates."""

    def __add__(self, other: Self) -> "Cost":
        return Cost(
            self.flops + other.flops,
            self.memory_bytes + other.memory_bytes,
            self.dispatches + other.dispatches,
            self.transfer_bytes + other.transfer_bytes,
            self.readbacks + other.readbacks,
            self.host_seconds + other.host_seconds,
        )

    def __mul__(self, times: float) -> "Cost":
        return Cost(
            self.flops * times,
            self.memory_bytes * times,
            self.dispatches * times,
            self.transfer_bytes * times,
            self.readbacks * times,
            self.host_seconds * times,
        )

    def on_cpu(self, itemsize: int = 4) -> "Cost":
        """The same method's cost on the CPU, with numbers of this many bytes."""
        return Cost(self.flops, self.memory_bytes, self.dispatches) * (itemsize / 4)


class Rates(NamedTuple):
    """Sustained float32 speeds, per second, and latencies, in seconds."""

    flops: float
    memory_bytes: float
    dispatch: float
    transfer_bytes: float = float("inf")
    readback: float = 0.0

    def seconds(self, cost: Cost) -> float:
        return (
            cost.flops / self.flops
            + cost.memory_bytes / self.memory_bytes
            + cost.dispatches * self.dispatch
            + cost.transfer_bytes / self.transfer_bytes
            + cost.readbacks * self.readback
        )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def speed_up_on(cores: int) -> float:
    """How many times as fast as one core these are assumed to be together."""
    return float(cores**0.75)


def compile_seconds(backend: str) -> float:
    """For one variant of a shader, in every process. FXC, on DirectX 12, takes up to 5 s."""
    return 2.0 if backend == "D3D12" else 0.1


# These assumptions hold until the devices are measured. They flatter the CPU and slight the GPU,
# so that "auto" errs toward the CPU and submits err toward being short.
CPU_RATES = Rates(flops=60e9 * speed_up_on(core_count()), memory_bytes=20e9, dispatch=5e-6)
_INTEGRATED = Rates(
    flops=400e9, memory_bytes=30e9, dispatch=2e-5, transfer_bytes=2e9, readback=1e-3
)
GPU_RATES = {
    "discrete": Rates(3e12, memory_bytes=200e9, dispatch=1e-5, transfer_bytes=2e9, readback=1e-3),
    "integrated": _INTEGRATED,
    "unknown": _INTEGRATED,
    "software": Rates(5e9, memory_bytes=2e9, dispatch=5e-5, transfer_bytes=2e9, readback=1e-3),
}
FAST_GPU_RATES = Rates(20e12, memory_bytes=800e9, dispatch=5e-6, transfer_bytes=10e9, readback=2e-4)
"""A GPU of any kind may be this fast, so a job that would lose even here is not worth a look."""
