"""Chooses the CPU or a GPU for a job, and gives the reason."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from scrygpu._config import check_device, setting
from scrygpu._errors import DeviceError, DeviceFaultError, DeviceMemoryError, FallbackWarning, warn
from scrygpu._runtime import adapters, tuning
from scrygpu._runtime.cost import CPU_RATES, Cost, Rates
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.gpu import GpuDevice, is_open
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device
from scrygpu._vetting import VETTING_SECONDS, candidates, open_as_asked, open_if_sound, verdict

# The estimates are rough, so a GPU must promise a clear win.
_MARGIN = 1.5
# No driver starts this fast, so shorter jobs need not even read what was measured.
_BELOW_ANY_START_UP = 0.02

NO_HARDWARE = "no hardware GPU was found that passes its check; `scrygpu info` says more"
SPARSE = "sparse input has no GPU kernel"

Built = TypeVar("Built")

_strict_faults: ContextVar[list[str] | None] = ContextVar("strict_faults", default=None)


@dataclass(slots=True)
class Job:
    """What placement needs to know about one call."""

    op: str
    """The name that profiles show, such as "MLPClassifier.fit"."""
    family: str
    """The job's key in the ``thresholds`` setting."""
    cost: Cost
    itemsize: int = 4
    """Bytes per number if the CPU does the work."""
    cpu_slowness: float = 1.0
    """Scales the CPU's time, where its method is worse or better than the one in ``cost``."""
    cpu_seconds: float | None = None
    """The CPU's time at assumed rates, where ``cost`` says nothing about its method."""
    host_seconds: float = 0.0
    """The host's extra work when a GPU serves, at assumed rates."""
    cpu_method: str | None = None
    """What serves the job on the CPU, if that is worth adding to the reason."""
    unsupported: str | None = None
    """Why no GPU can run the job, if that is plain from the parameters."""
    prefers_cpu: str | None = None
    """Why "auto" should keep the job on the CPU, though a GPU could run it."""
    needs_float64: str | None = None
    """Why the job is the CPU's by design, so that it is no fallback even if a GPU was asked for."""
    obstacle: Callable[[GpuDevice], str | None] | None = None
    """Why this GPU cannot run the job. Asked last, so it may scan the data."""
    fitted: bool = False
    """A fitted model must still answer on a machine without a GPU."""


def place(job: Job, requested: str) -> Device:
    """Return the device for ``job``, given the caller's ``device`` argument."""
    choice = effective_device(requested)
    source = f"device={choice!r} " + ("is set" if requested == "auto" else "was asked for")
    if choice == "cpu":
        return _decide(job, CPU, source)
    if choice == "auto":
        return _place_by_cost(job)
    try:
        adapter = adapters.find_adapter(choice)
        if job.needs_float64:
            return _decide(job, CPU, job.needs_float64)
        gpu = open_as_asked(adapter)
    except DeviceFaultError as error:
        return give_up_on_gpu(job.op, str(error))
    except DeviceError as error:
        # A missing adapter is the user's to mend.
        if not job.fitted:
            raise
        return fall_back(job.op, requested, str(error))
    if obstacle := job.unsupported or (job.obstacle and job.obstacle(gpu)):
        return fall_back(job.op, requested, obstacle)
    return _decide(job, gpu, f"{source}; using {gpu.adapter}")


def place_and_build(job: Job, requested: str, build: Callable[[Device], Built]) -> Built:
    """Call ``build`` for the chosen device, and if a GPU gives up, again for the CPU."""
    return build_on(place(job, requested), job.op, build)


def build_on(device: Device, op: str, build: Callable[[Device], Built]) -> Built:
    """The second half of :func:`place_and_build`."""
    try:
        return build(device)
    except DeviceFaultError as error:
        reason = reason_for(error)
    # Outside the handler, so that the traceback has let go of the device's memory.
    return build(give_up_on_gpu(op, reason))


def reason_for(fault: DeviceFaultError) -> str:
    if isinstance(fault, DeviceMemoryError):
        return f"its smallest chunk does not fit in device memory. {fault}"
    return str(fault)


def give_up_on_gpu(op: str, reason: str) -> Device:
    """Move a job to the CPU after a fault. That is worth a warning even under "auto"."""
    try:
        return fall_back(op, "gpu", reason)
    except DeviceError as error:
        if (faults := _strict_faults.get()) is not None:
            faults.append(str(error))
        raise


def heeding_faults(function: Callable[..., Built], /, *args: Any, **kwargs: Any) -> Built:
    """Call a function that catches errors, and raise if ``strict`` met a fault within it."""
    faults: list[str] = []
    token = _strict_faults.set(faults)
    try:
        result = function(*args, **kwargs)
    finally:
        _strict_faults.reset(token)
    if faults:
        raise DeviceError(faults[0])
    return result


def sklearn_job(op: str, reason: str, *, fitted: bool = False) -> Job:
    """Describe a call that only scikit-learn can serve."""
    return Job(op, "", Cost(), cpu_method="scikit-learn", unsupported=reason, fitted=fitted)


def leave_to_sklearn(op: str, requested: str, reason: str, *, fitted: bool = False) -> None:
    """Note, and if a GPU was asked for warn, that scikit-learn serves a call."""
    place(sklearn_job(op, reason, fitted=fitted), requested)


def effective_device(requested: str) -> str:
    """Resolve a ``device`` argument against the settings."""
    return str(setting("device")) if requested == "auto" else check_device(requested)


def fall_back(op: str, requested: str, reason: str) -> Device:
    """Move a job to the CPU, warning or raising if the user had asked for a GPU."""
    if effective_device(requested).startswith("gpu"):
        sentence = reason.removesuffix(".")
        if setting("strict"):
            raise DeviceError(f"{op} cannot run on the GPU, and strict=True is set: {sentence}.")
        warn(f"{op} runs on the CPU: {sentence}.", FallbackWarning)
    note_decision(op, "cpu", reason)
    return CPU


def _place_by_cost(job: Job) -> Device:
    if reason := job.unsupported or job.needs_float64 or job.prefers_cpu:
        return _decide(job, CPU, reason)
    # Listing the adapters is slow, so first ask whether the likeliest GPU could win at all.
    if not adapters.are_listed():
        seconds = _cpu_seconds(job, CPU_RATES)
        if seconds < _BELOW_ANY_START_UP and job.family not in setting("thresholds"):
            return _decide(job, CPU, "below the size threshold: a GPU's start-up takes longer")
        likely = tuning.likely_gpu()
        wins, reason = _compare(job, likely, likely.start_up)
        if not wins:
            return _decide(job, CPU, reason)
    reason = NO_HARDWARE
    for adapter in candidates():
        known = tuning.gpu_tuning(adapter)
        start_up = 0.0 if is_open(adapter) else known.start_up
        wins, reason = _compare(job, known, start_up + VETTING_SECONDS * (verdict(adapter) is None))
        if not wins:
            break
        try:
            gpu = open_if_sound(adapter)
        except DeviceFaultError as error:
            return give_up_on_gpu(job.op, str(error))
        except DeviceError as error:
            reason = str(error)
            continue
        if gpu is None:
            reason = f"{adapter} failed its check"
        elif obstacle := job.obstacle and job.obstacle(gpu):
            return _decide(job, CPU, obstacle)
        else:
            return _decide(job, gpu, f"{reason}; using {adapter}")
    return _decide(job, CPU, reason)


def _cpu_seconds(job: Job, rates: Rates) -> float:
    if job.cpu_seconds is not None:
        return _as_measured(job.cpu_seconds, rates)
    return rates.seconds(job.cost) * job.itemsize / 4 * job.cpu_slowness


def _as_measured(assumed_seconds: float, rates: Rates) -> float:
    """Such estimates are of passes over data, which keep pace with the memory."""
    return assumed_seconds * CPU_RATES.memory_bytes / rates.memory_bytes


def _compare(job: Job, gpu: tuning.GpuTuning, start_up: float) -> tuple[bool, str]:
    """Say whether such a GPU should get the job, and why."""
    threshold = setting("thresholds").get(job.family)
    if threshold is not None:
        wins = job.cost.flops >= threshold
        side = "at or above" if wins else "below"
        return wins, f"{job.cost.flops:.3g} operations is {side} the threshold of {threshold:.3g}"
    host = tuning.cpu_rates()
    on_cpu = _cpu_seconds(job, host)
    on_gpu = gpu.rates.seconds(job.cost) + _as_measured(job.host_seconds, host) + start_up
    wins = on_gpu * _MARGIN < on_cpu
    counted = "transfers and start-up" if start_up else "transfers"
    return wins, (
        f"{'above' if wins else 'below'} the size threshold: an estimated {on_cpu:.2g} s on the "
        f"CPU against {on_gpu:.2g} s on a GPU, with {counted}, at "
        f"{'measured' if gpu.measured else 'assumed'} rates"
    )


def _decide(job: Job, device: Device, reason: str) -> Device:
    if job.cpu_method and not device.is_gpu:
        reason = f"{reason}; using {job.cpu_method}"
    note_decision(job.op, device.kind, reason)
    return device
