"""The old ways to place a job. Delete this once nothing imports it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from scrygpu._dispatch import execute as new
from scrygpu._dispatch.execute import heeding_faults
from scrygpu._dispatch.placement import NO_HARDWARE, Choice, device_for_arrays, effective_device
from scrygpu._dispatch.route import SPARSE, Op, Route, refusal
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import DeviceFaultError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device

__all__ = [
    "NO_HARDWARE",
    "SPARSE",
    "Cost",
    "device_for_arrays",
    "effective_device",
    "heeding_faults",
]
Built = TypeVar("Built")


@dataclass(slots=True)
class Job:
    op: str
    family: str
    cost: Cost
    itemsize: int = 4
    cpu_slowness: float = 1.0
    cpu_seconds: float | None = None
    host_seconds: float = 0.0
    spent_seconds: float = 0.0
    cpu_method: str | None = None
    unsupported: str | None = None
    prefers_cpu: str | None = None
    needs_float64: str | None = None
    obstacle: Callable[[GpuDevice], str | None] | None = None
    fitted: bool = False


def place_and_build(job: Job, requested: str, build: Callable[[Device], Built]) -> Built:
    op = Op(job.op, job.family, job.fitted, spent_seconds=job.spent_seconds)
    why = refusal(job.unsupported, float64=job.needs_float64, slower=job.prefers_cpu)
    gpu_cost = job.cost + Cost(host_seconds=job.host_seconds)
    cpu_cost = job.cost.on_cpu(job.itemsize) * job.cpu_slowness
    if job.cpu_seconds is not None:
        cpu_cost = Cost(host_seconds=job.cpu_seconds)
    routes: list[Route[Built]] = [
        Route("gpu", gpu_cost, build, refusal=why, obstacle=job.obstacle),
        Route("cpu", cpu_cost, build, job.cpu_method or ""),
    ]
    return new.execute(op, routes, requested)[0]


def place(job: Job, requested: str) -> Device:
    return place_and_build(job, requested, lambda device: device)


def build_on(device: Device, op: str, build: Callable[[Device], Built]) -> Built:
    try:
        return build(device)
    except DeviceFaultError as error:
        reason = reason_for(error)
    return build(give_up_on_gpu(op, reason))


def reason_for(fault: Any) -> str:
    return new._after(fault, Choice(CPU, "", ""), "auto").reason


def give_up_on_gpu(op: str, reason: str) -> Device:
    new._announced(Op(op), Choice(CPU, "fault", reason, warns=True))
    note_decision(op, "cpu", reason)
    return CPU


def fall_back(op: str, requested: str, reason: str) -> Device:
    warns = effective_device(requested).startswith("gpu")
    new._announced(Op(op), Choice(CPU, "unsupported", reason, warns))
    note_decision(op, "cpu", reason)
    return CPU


def sklearn_job(op: str, reason: str, *, fitted: bool = False) -> Job:
    return Job(op, "", Cost(), cpu_method="scikit-learn", unsupported=reason, fitted=fitted)


def leave_to_sklearn(op: str, requested: str, reason: str, *, fitted: bool = False) -> None:
    place(sklearn_job(op, reason, fitted=fitted), requested)
