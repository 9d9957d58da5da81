"""Serves a call by the first route that can, and records where it ran and why."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from scrygpu._dispatch.placement import Choice, after_fault, choose, effective_device
from scrygpu._dispatch.route import Op, Route
from scrygpu._dispatch.vetting import objection
from scrygpu._runtime import profile
from scrygpu._runtime.config import setting
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.decisions import Decision
from scrygpu._runtime.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    FallbackWarning,
    PrecisionLost,
    ShaderError,
    StrictFaultError,
    Unsupported,
    warn,
)
from scrygpu._runtime.gpu import GpuDevice

Result = TypeVar("Result")

_strict_faults: ContextVar[list[str] | None] = ContextVar("strict_faults", default=None)


def execute(op: Op, routes: Sequence[Route[Result]], requested: str) -> tuple[Result, Decision]:
    """Return the result of the first route that serves, and the decision that led to it.

    ``routes`` are a GPU route and then those on the CPU, best first. ``requested`` is the caller's
    ``device`` argument. The last route's errors are the caller's.
    """
    try:
        return _first_that_serves(op, routes, requested)
    except StrictFaultError as error:
        if (faults := _strict_faults.get()) is not None:
            faults.append(str(error))
        raise


def _first_that_serves(
    op: Op, routes: Sequence[Route[Result]], requested: str
) -> tuple[Result, Decision]:
    gpu_route, *cpu_routes = routes
    choice = _chosen(op, routes, requested)
    rewind = _rewinder(op.random_state) if choice.device.is_gpu or len(cpu_routes) > 1 else None
    while True:
        route = gpu_route if choice.device.is_gpu else cpu_routes.pop(0)
        try:
            return _run(op, route, choice)
        except (DeviceFaultError, PrecisionLost, Unsupported) as error:
            is_final = not choice.device.is_gpu and (
                isinstance(error, DeviceError) or not cpu_routes
            )
            if is_final or (op.pinned and not isinstance(error, ShaderError)):
                raise
            # Only text is kept, so that the traceback lets go of the device's memory.
            following = _after(error, choice, requested)
            is_barred = isinstance(error, ShaderError) and _bars(op, choice, requested)
        if rewind:
            rewind()
        choice = _chosen(op, routes, requested) if is_barred else _announced(op, following)


def heeding_faults(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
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


def _chosen(op: Op, routes: Sequence[Route[Any]], requested: str) -> Choice:
    return _announced(op, choose(op, routes[0], routes[1].cost, requested))


def _announced(op: Op, choice: Choice) -> Choice:
    """Warn of a fallback, or under ``strict`` raise."""
    if choice.warns:
        sentence = choice.reason.removesuffix(".")
        if setting("strict"):
            kind = StrictFaultError if choice.code == "fault" else DeviceError
            raise kind(f"{op.name} cannot run on the GPU, and strict=True is set: {sentence}.")
        warn(f"{op.name} runs on the CPU: {sentence}.", FallbackWarning)
    return choice


def _run(op: Op, route: Route[Result], choice: Choice) -> tuple[Result, Decision]:
    reason = f"{choice.reason}; using {route.method}" if route.method else choice.reason
    token = profile.running_op.set(op.name)
    # Some of our routes on the CPU hand the work itself to scikit-learn.
    backend = "sklearn" if route.method.startswith("scikit-learn") else route.backend
    try:
        with profile.timed(op.name, choice.device.kind, reason, choice.code, backend) as decision:
            return route.run(choice.device), decision
    finally:
        profile.running_op.reset(token)


def _after(error: Exception, failed: Choice, requested: str) -> Choice:
    """Return the move to the next route. A fault is worth a warning even under "auto"."""
    if isinstance(error, DeviceMemoryError):
        reason = f"it does not fit in device memory; free some, or make it smaller. {error}"
        return Choice(CPU, "fault", reason, warns=True)
    if isinstance(error, DeviceFaultError):
        return after_fault(error)
    if isinstance(error, PrecisionLost) and error.by_design:
        return Choice(CPU, "float64", str(error))
    code = "precision" if isinstance(error, PrecisionLost) else "unsupported"
    was_asked_for = failed.device.is_gpu and effective_device(requested) != "auto"
    return Choice(CPU, code, str(error), warns=was_asked_for)


def _bars(op: Op, failed: Choice, requested: str) -> bool:
    """Whether a rejected shader has barred this adapter, so that "auto" may try another."""
    is_free = op.home is None and effective_device(requested) == "auto"
    return is_free and bool(objection(cast(GpuDevice, failed.device).adapter, op.needs))


def _rewinder(random_state: Any) -> Callable[[], None] | None:
    """None stands for NumPy's global generator, which stays, since other threads draw from it."""
    if isinstance(random_state, np.random.RandomState):
        state = random_state.get_state(legacy=False)
        return lambda: random_state.set_state(state)
    if isinstance(random_state, np.random.Generator):
        bits = random_state.bit_generator.state
        return lambda: setattr(random_state.bit_generator, "state", bits)
    return None
