"""The cost model: chooses the CPU or a GPU for a call, and gives the reason."""

from collections import Counter
from typing import Any, NamedTuple, cast

from scrygpu._dispatch.measuring import (
    MEASURING_SECONDS,
    MEASURING_VARIANTS,
    awaits_measuring,
    measure_cpu_once,
    measure_gpu_once,
)
from scrygpu._dispatch.route import Op, Route
from scrygpu._dispatch.vetting import (
    VETTING_VARIANTS,
    hardware,
    objection,
    open_as_asked,
    open_vetted,
    verdict,
    warn_of,
)
from scrygpu._kernels.families import Needs, family_of
from scrygpu._runtime import adapters, tuning
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.config import check_device, setting
from scrygpu._runtime.cost import CPU_RATES, FAST_GPU_RATES, Cost, Rates, compile_seconds
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import (
    DeviceError,
    DeviceFaultError,
)
from scrygpu._runtime.gpu import GpuDevice, compiled_kernels, is_open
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
_DRIFTING = ("boosting", "forest", "logistic", "mixture", "mlp", "svm", "tabular", "tsne")

NO_HARDWARE = "no hardware GPU was found; `scrygpu info` says why"
_TOO_SMALL = "too small to gain from a GPU; nothing to change"
_TOO_SMALL_ANYWAY = "no hardware GPU, and too small for one; nothing to change"


class Choice(NamedTuple):
    device: Device
    code: str
    reason: str
    warns: bool = False
    """Whether it is a fallback that the user must hear of."""


class _Job(NamedTuple):
    op: Op
    on_gpu: Cost
    on_cpu: Cost

    @property
    def drifts(self) -> bool:
        """Whether devices differ by more than rounding, so that a process's past may not count."""
        return self.op.threshold in _DRIFTING and not self.op.fitted


def choose(op: Op, route: Route[Any], on_cpu: Cost, requested: str) -> Choice:
    """Return the device for a call, given its GPU route and the caller's ``device`` argument."""
    asked, refused = effective_device(requested), route.refusal
    if op.home and op.pinned:
        return _at_home(op, op.home, asked)
    source = f"device={asked!r} " + ("is set" if requested == "auto" else "was asked for")
    if asked == "cpu":
        return Choice(CPU, "requested", source)
    if asked == "auto" and refused and not (op.home and refused.code == "slower"):
        return Choice(CPU, *refused)
    if op.home and asked in ("auto", "gpu", op.home.name):
        choice = _at_home(op, op.home, asked)
    elif asked == "auto":
        choice = _by_cost(_Job(op, route.cost, on_cpu))
    else:
        choice = _as_asked(op, route, asked, source)
    if not choice.device.is_gpu:
        return choice
    if refused and refused.code != "slower":
        return Choice(CPU, *refused, warns=refused.code == "unsupported")
    if obstacle := route.obstacle and route.obstacle(cast(GpuDevice, choice.device)):
        return Choice(CPU, "unsupported", obstacle, warns=asked != "auto")
    return choice


def after_fault(error: DeviceFaultError) -> Choice:
    reason = f"{str(error).removesuffix('.')}; if it happens again, run `scrygpu check`"
    return Choice(CPU, "fault", reason, warns=True)


def effective_device(requested: str) -> str:
    """Resolve a ``device`` argument against the settings."""
    return str(setting("device")) if requested == "auto" else check_device(requested)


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


def _at_home(op: Op, home: Device, asked: str) -> Choice:
    adapter = cast(GpuDevice, home).adapter if home.is_gpu else None
    # The input is there already, so nothing is lost by trying another variant of a rejected kernel.
    if (
        complaint := adapter
        and verdict(adapter)
        and objection(adapter, op.needs, to_rejected=False)
    ):
        if asked == "auto":
            return Choice(CPU, "fault", f"{complaint}; update its driver", warns=True)
        warn_of(complaint, "so its results may be wrong")
    return Choice(home, "resident", op.pinned or f"the input is on {home.name!r}")


def _as_asked(op: Op, route: Route[Any], asked: str, source: str) -> Choice:
    refused = route.refusal
    try:
        adapter = adapters.find_adapter(asked)
        if refused and refused.code == "float64":
            return Choice(CPU, *refused)
        gpu = open_as_asked(adapter, {} if refused and refused.code == "unsupported" else op.needs)
    except DeviceFaultError as error:
        return after_fault(error)
    except DeviceError as error:
        # A missing adapter is the user's to mend.
        if not op.fitted:
            raise
        return Choice(CPU, "no-gpu", str(error), warns=True)
    return Choice(gpu, "requested", f"{source}; using {gpu.adapter}")


def _by_cost(job: _Job) -> Choice:
    if reason := _not_worth_a_look(job):
        if reason is _TOO_SMALL and adapters.is_known_to_lack_hardware():
            reason = _TOO_SMALL_ANYWAY
        return Choice(CPU, "no-gpu" if reason is NO_HARDWARE else "small", reason)
    if not adapters.are_listed():
        tuning.note_best(next(iter(hardware()), None))
    choice, needs = Choice(CPU, "no-gpu", NO_HARDWARE), job.op.needs
    for adapter in hardware():
        measures = _is_worth_measuring(job, adapter)
        wins, reason = _compare_with(job, adapter, hopefully=measures)
        if not wins:
            return Choice(CPU, "small", reason)
        try:
            gpu = None if objection(adapter, needs) else open_vetted(adapter)
            if gpu and measures and not objection(adapter, needs):
                measure_gpu_once(gpu)
                wins, reason = _compare_with(job, adapter)
        except DeviceFaultError as error:
            return after_fault(error)
        except DeviceError as error:
            choice = Choice(CPU, "no-gpu", str(error))
            continue
        if complaint := _pass_over(adapter, needs):
            choice = Choice(CPU, "fault", f"{complaint}; update its driver")
        elif gpu and wins:
            return Choice(gpu, "large", f"{reason}; using {adapter}")
        else:
            return Choice(CPU, "small", reason)
    return choice


def _pass_over(adapter: Adapter, needs: Needs) -> str | None:
    """If kernels that a job needs are barred, warn that "auto" goes elsewhere, and say why."""
    if complaint := objection(adapter, needs):
        warn_of(complaint, 'so device="auto" leaves it out of the jobs that need them')
    return complaint


def _not_worth_a_look(job: _Job) -> str | None:
    """Listing the adapters is slow, so first ask whether the likeliest GPU could win at all."""
    if job.op.threshold in setting("thresholds"):
        wins, reason = _compare(job, GpuTuning(FAST_GPU_RATES), 0)
        return None if wins or adapters.are_listed() else reason
    assumed = _cpu_seconds(job, CPU_RATES)
    if job.drifts and assumed < _LARGE:
        # One seed gives one model in every process, whatever rates an earlier job measured.
        return _TOO_SMALL
    if assumed < _BELOW_ANY_START_UP and not adapters.are_listed():
        return _TOO_SMALL
    has_none = not hardware() if adapters.are_listed() else tuning.likely_gpu() is None
    if assumed >= (_WORTH_A_NEW_LOOK if has_none else _LARGE):
        measure_cpu_once()
    if adapters.are_listed() or _cpu_seconds(job, tuning.cpu_rates()) >= _WORTH_A_NEW_LOOK:
        return None
    if (likely := tuning.likely_gpu()) is None:
        return NO_HARDWARE
    known, backend = likely
    start_up = known.start_up + sum(job.op.needs.values()) * compile_seconds(backend)
    # No GPU has been seen in this process, so the reason quotes no time for one.
    return None if _compare(job, known, start_up)[0] else _TOO_SMALL


def _is_worth_measuring(job: _Job, adapter: Adapter) -> bool:
    if job.op.threshold in setting("thresholds") or not awaits_measuring(adapter):
        return False
    cost = MEASURING_SECONDS + MEASURING_VARIANTS * compile_seconds(adapter.backend)
    least = max(_LARGE, 2 * (cost + _vetting_seconds(adapter)))
    # A matrix unit, such as Apple's, can bring a large job under the bar. It still counts.
    seconds = max(_cpu_seconds(job, rates) for rates in (CPU_RATES, tuning.cpu_rates()))
    return job.drifts or seconds >= least


def _vetting_seconds(adapter: Adapter) -> float:
    return VETTING_VARIANTS * compile_seconds(adapter.backend) * (verdict(adapter) is None)


def _compare_with(job: _Job, adapter: Adapter, *, hopefully: bool = False) -> tuple[bool, str]:
    """Count the start-up that is still to pay. ``hopefully`` takes the GPU for a fast one."""
    known, variants = tuning.gpu_tuning(adapter), Counter(job.op.needs)
    start_up = known.start_up
    if not job.drifts:
        variants -= Counter(map(family_of, compiled_kernels(adapter)))
        start_up = 0.0 if is_open(adapter) else start_up
        start_up += 0.0 if hopefully else _vetting_seconds(adapter)
    start_up += variants.total() * compile_seconds(adapter.backend)
    return _compare(job, GpuTuning(FAST_GPU_RATES) if hopefully else known, start_up)


def _cpu_seconds(job: _Job, rates: Rates) -> float:
    return rates.seconds(job.on_cpu) + _as_measured(job.on_cpu.host_seconds, rates)


def _as_measured(assumed_seconds: float, rates: Rates) -> float:
    """Such estimates are of passes over data, which keep pace with the memory."""
    return assumed_seconds * CPU_RATES.memory_bytes / rates.memory_bytes


def _compare(job: _Job, gpu: GpuTuning, start_up: float) -> tuple[bool, str]:
    """Say whether such a GPU should get the job, and why."""
    threshold = setting("thresholds").get(job.op.threshold)
    if threshold is not None:
        wins = job.on_gpu.flops >= threshold
        work = f"{job.on_gpu.flops:.3g} operations"
        if wins:
            return True, f"{work} is at or above the threshold of {threshold:.3g}"
        return False, f"{work} is below the threshold of {threshold:.3g}; lower it to use the GPU"
    host = tuning.cpu_rates()
    on_cpu = _cpu_seconds(job, host)
    on_gpu = gpu.rates.seconds(job.on_gpu) + _as_measured(job.on_gpu.host_seconds, host) + start_up
    wins = on_gpu * _MARGIN < on_cpu
    if gpu.rates is FAST_GPU_RATES and not wins:
        return False, _TOO_SMALL
    spent, rates = job.op.spent_seconds, "measured" if gpu.measured else "assumed"
    times = f"GPU {on_gpu + spent:.2g} s, CPU {on_cpu + spent:.2g} s at {rates} rates"
    if wins:
        return True, f"large enough to gain ({times})"
    if on_cpu >= _LARGE:  # The copying or the start-up is to blame, and not the size.
        return False, f"a GPU would gain too little ({times}); nothing to change"
    return False, f"too small to gain ({times}); nothing to change"
