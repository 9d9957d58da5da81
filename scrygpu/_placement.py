"""Chooses the CPU or a GPU for a job, and gives the reason."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from scrygpu._config import check_device, setting
from scrygpu._errors import DeviceError, DeviceMemoryError, FallbackWarning, warn
from scrygpu._runtime import adapters
from scrygpu._runtime.cost import CPU_RATES, GPU_RATES, START_UP_SECONDS, Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.gpu import GpuDevice, is_open, open_device
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device

# The rates are guesses, so a GPU must promise a clear win.
_MARGIN = 1.5

SPARSE = "sparse input has no GPU kernel"

Built = TypeVar("Built")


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
    host_seconds: float = 0.0
    """The host's own work when a GPU serves, beyond what it would do anyway."""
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
        gpu = open_device(adapter)
    except DeviceError as error:
        # A missing adapter is the user's to mend. A full one is other processes' doing.
        if not (job.fitted or isinstance(error, DeviceMemoryError)):
            raise
        return fall_back(job.op, requested, str(error))
    if obstacle := job.unsupported or (job.obstacle and job.obstacle(gpu)):
        return fall_back(job.op, requested, obstacle)
    return _decide(job, gpu, f"{source}; using {gpu.adapter}")


def place_and_build(job: Job, requested: str, build: Callable[[Device], Built]) -> Built:
    """Call ``build`` for the chosen device, or for the CPU if not even its smallest chunk fits."""
    return build_on(place(job, requested), job.op, requested, build)


def build_on(device: Device, op: str, requested: str, build: Callable[[Device], Built]) -> Built:
    """The second half of :func:`place_and_build`."""
    try:
        return build(device)
    except DeviceMemoryError as error:
        reason = f"its smallest chunk does not fit in device memory. {error}"
    return build(fall_back(op, requested, reason))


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
    # Listing the adapters is slow, so first ask whether even a good GPU could win.
    if not adapters.are_listed():
        wins, reason = _compare(job, "discrete", START_UP_SECONDS)
        if not wins:
            return _decide(job, CPU, reason)
    adapter = adapters.best_hardware()
    if adapter is None:
        return _decide(job, CPU, "no hardware GPU was found; `scrygpu info` says what to install")
    wins, reason = _compare(job, adapter.kind, 0.0 if is_open(adapter) else START_UP_SECONDS)
    if not wins:
        return _decide(job, CPU, reason)
    try:
        gpu = open_device(adapter)
    except DeviceError as error:
        return _decide(job, CPU, str(error))
    if obstacle := job.obstacle and job.obstacle(gpu):
        return _decide(job, CPU, obstacle)
    return _decide(job, gpu, f"{reason}; using {adapter}")


def _compare(job: Job, kind: str, start_up: float) -> tuple[bool, str]:
    """Say whether a GPU of this kind should get the job, and why."""
    threshold = setting("thresholds").get(job.family)
    if threshold is not None:
        wins = job.cost.flops >= threshold
        side = "at or above" if wins else "below"
        return wins, f"{job.cost.flops:.3g} operations is {side} the threshold of {threshold:.3g}"
    on_cpu = CPU_RATES.seconds(job.cost) * job.itemsize / 4 * job.cpu_slowness
    on_gpu = GPU_RATES[kind].seconds(job.cost) + job.host_seconds + start_up
    wins = on_gpu * _MARGIN < on_cpu
    verdict = "above" if wins else "below"
    counted = "transfers and start-up" if start_up else "transfers"
    return wins, (
        f"{verdict} the size threshold: an estimated {on_cpu:.2g} s on the CPU against "
        f"{on_gpu:.2g} s on a GPU, with {counted}"
    )


def _decide(job: Job, device: Device, reason: str) -> Device:
    if job.cpu_method and not device.is_gpu:
        reason = f"{reason}; using {job.cpu_method}"
    note_decision(job.op, device.kind, reason)
    return device
