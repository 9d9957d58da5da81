"""Chooses the CPU or a GPU for a job, and gives the reason."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from scrygpu._dispatch.measuring import (
    MEASURING_SECONDS,
    MEASURING_VARIANTS,
    awaits_measuring,
    measure_cpu_once,
    measure_gpu_once,
)
from scrygpu._dispatch.vetting import (
    VETTING_VARIANTS,
    hardware,
    objection,
    open_as_asked,
    open_vetted,
    verdict,
    warn_of,
)
from scrygpu._kernels.families import Needs, family_of, needs_of
from scrygpu._runtime import adapters, tuning
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.config import check_device, setting
from scrygpu._runtime.cost import CPU_RATES, FAST_GPU_RATES, Cost, Rates, compile_seconds
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    FallbackWarning,
    ShaderError,
    warn,
)
from scrygpu._runtime.gpu import GpuDevice, compiled_kernels, is_open
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device
from scrygpu._runtime.tuning import GpuTuning

# The estimates are rough, so a GPU must promise a clear win.
_MARGIN = 1.5
# No driver starts this fast, so shorter jobs need not even read what was measured.
_BELOW_ANY_START_UP = 0.02
# From this many seconds on the CPU, a job is worth a brief measurement of the machine.
_LARGE = 1.0
# Beside this many, listing the adapters costs nothing, and finds a new card or driver.
_WORTH_A_NEW_LOOK = 15.0
# In these fits rounding grows into another model: other weights, other trees, another last step.
_DRIFTING = ("boosting", "logistic", "mlp")

NO_HARDWARE = "no hardware GPU was found; `scrygpu info` looks again, and says more"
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
    spent_seconds: float = 0.0
    """What the call has taken so far. The reason's times include it, and the choice does not."""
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

    @property
    def needs(self) -> Needs:
        return needs_of(self.op, self.family, fitted=self.fitted)

    @property
    def drifts(self) -> bool:
        """Whether devices differ by more than rounding, so that a process's past may not count."""
        return self.family in _DRIFTING and not self.fitted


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
        gpu = open_as_asked(adapter, {} if job.unsupported else job.needs)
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
    """Call ``build`` for the chosen device, and if a GPU gives up, again for the next."""
    device = place(job, requested)
    while True:
        try:
            return build(device)
        except DeviceFaultError as error:
            if not device.is_gpu:
                raise
            reason, rejected = reason_for(error), isinstance(error, ShaderError)
        # Outside the handler, so that the traceback has let go of the device's memory.
        is_barred = rejected and objection(cast(GpuDevice, device).adapter, job.needs)
        if is_barred and effective_device(requested) == "auto":
            device = place(job, requested)
        else:
            device = give_up_on_gpu(job.op, reason)


def build_on(device: Device, op: str, build: Callable[[Device], Built]) -> Built:
    """Call ``build`` for a device that :func:`place` gave, and if that gives up, for the CPU."""
    try:
        return build(device)
    except DeviceFaultError as error:
        reason = reason_for(error)
    return build(give_up_on_gpu(op, reason))


def device_for_arrays() -> tuple[Device, str]:
    """Where "auto" keeps Arrays, with the reason: the best hardware GPU that runs shaders."""
    reason = NO_HARDWARE
    for adapter in hardware():
        try:
            gpu = None if objection(adapter, {}) else open_vetted(adapter)
        except DeviceError as error:
            reason = str(error)
            continue
        if gpu:
            return gpu, f"device='auto'; using {adapter}"
        reason = _pass_over(adapter, {}) or reason
    return CPU, reason


def reason_for(fault: DeviceFaultError) -> str:
    if isinstance(fault, DeviceMemoryError):
        return f"its smallest chunk does not fit in device memory. {fault}"
    return str(fault)


def give_up_on_gpu(op: str, reason: str) -> Device:
    """Move a job to the CPU after a fault. That is worth a warning even under "auto"."""
    with _noting_strict_faults():
        return fall_back(op, "gpu", reason)


@contextlib.contextmanager
def _noting_strict_faults() -> Iterator[None]:
    try:
        yield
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
    if reason := job.unsupported or job.needs_float64 or job.prefers_cpu or _not_worth_a_look(job):
        return _decide(job, CPU, reason)
    if not adapters.are_listed():
        tuning.note_best(next(iter(hardware()), None))
    reason = NO_HARDWARE
    for adapter in hardware():
        measures = _is_worth_measuring(job, adapter)
        wins, reason = _compare_with(job, adapter, hopefully=measures)
        if not wins:
            break
        gpu = None
        try:
            if not objection(adapter, job.needs):
                gpu = open_vetted(adapter)
            if gpu and measures and not objection(adapter, job.needs):
                measure_gpu_once(gpu)
                wins, reason = _compare_with(job, adapter)
        except DeviceFaultError as error:
            return give_up_on_gpu(job.op, str(error))
        except DeviceError as error:
            reason = str(error)
            continue
        if complaint := _pass_over(adapter, job.needs):
            reason = complaint
        elif gpu and wins:
            if obstacle := job.obstacle and job.obstacle(gpu):
                return _decide(job, CPU, obstacle)
            return _decide(job, gpu, f"{reason}; using {adapter}")
        else:
            break
    return _decide(job, CPU, reason)


def _pass_over(adapter: Adapter, needs: Needs) -> str | None:
    """If kernels that a job needs are barred, warn that "auto" goes elsewhere, and say why."""
    if complaint := objection(adapter, needs):
        with _noting_strict_faults():
            warn_of(complaint, 'so device="auto" leaves it out of the jobs that need them')
    return complaint


def _not_worth_a_look(job: Job) -> str | None:
    """Listing the adapters is slow, so first ask whether the likeliest GPU could win at all."""
    if job.family in setting("thresholds"):
        wins, reason = _compare(job, GpuTuning(FAST_GPU_RATES), 0)
        return None if wins or adapters.are_listed() else reason
    assumed = _cpu_seconds(job, CPU_RATES)
    if assumed >= _LARGE:
        measure_cpu_once()
    elif job.drifts or (assumed < _BELOW_ANY_START_UP and not adapters.are_listed()):
        # A fit that drifts may not go by rates that an earlier job happened to measure.
        return "below the size threshold: a GPU's start-up takes longer"
    if adapters.are_listed() or _cpu_seconds(job, tuning.cpu_rates()) >= _WORTH_A_NEW_LOOK:
        return None
    if (likely := tuning.likely_gpu()) is None:
        return NO_HARDWARE
    known, backend = likely
    start_up = known.start_up + sum(job.needs.values()) * compile_seconds(backend)
    wins, reason = _compare(job, known, start_up)
    return None if wins else reason


def _is_worth_measuring(job: Job, adapter: Adapter) -> bool:
    if job.family in setting("thresholds") or not awaits_measuring(adapter):
        return False
    cost = MEASURING_SECONDS + MEASURING_VARIANTS * compile_seconds(adapter.backend)
    least = max(_LARGE, 2 * (cost + _vetting_seconds(adapter)))
    return job.drifts or _cpu_seconds(job, tuning.cpu_rates()) >= least


def _vetting_seconds(adapter: Adapter) -> float:
    return VETTING_VARIANTS * compile_seconds(adapter.backend) * (verdict(adapter) is None)


def _compare_with(job: Job, adapter: Adapter, *, hopefully: bool = False) -> tuple[bool, str]:
    """Count the start-up that is still to pay. ``hopefully`` takes the GPU for a fast one."""
    known, variants = tuning.gpu_tuning(adapter), Counter(job.needs)
    start_up = known.start_up
    if not job.drifts:
        variants -= Counter(map(family_of, compiled_kernels(adapter)))
        start_up = 0.0 if is_open(adapter) else start_up
        start_up += 0.0 if hopefully else _vetting_seconds(adapter)
    start_up += variants.total() * compile_seconds(adapter.backend)
    return _compare(job, GpuTuning(FAST_GPU_RATES) if hopefully else known, start_up)


def _cpu_seconds(job: Job, rates: Rates) -> float:
    if job.cpu_seconds is not None:
        return _as_measured(job.cpu_seconds, rates)
    return rates.seconds(job.cost) * job.itemsize / 4 * job.cpu_slowness


def _as_measured(assumed_seconds: float, rates: Rates) -> float:
    """Such estimates are of passes over data, which keep pace with the memory."""
    return assumed_seconds * CPU_RATES.memory_bytes / rates.memory_bytes


def _compare(job: Job, gpu: GpuTuning, start_up: float) -> tuple[bool, str]:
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
    counted = f"transfers and {start_up:.2g} s to start and compile" if start_up else "transfers"
    rates = "measured" if gpu.measured else "hopeful" if gpu.rates is FAST_GPU_RATES else "assumed"
    return wins, (
        f"{'above' if wins else 'below'} the size threshold: an estimated "
        f"{on_cpu + job.spent_seconds:.2g} s on the CPU against {on_gpu + job.spent_seconds:.2g} s "
        f"on a GPU, with {counted}, at {rates} rates"
    )


def _decide(job: Job, device: Device, reason: str) -> Device:
    if job.cpu_method and not device.is_gpu:
        reason = f"{reason}; using {job.cpu_method}"
    note_decision(job.op, device.kind, reason)
    return device
