"""Times calls, counts what the devices do, and keeps the reason for each choice of device."""

import contextlib
import functools
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from scrygpu._runtime import fork
from scrygpu._runtime.decisions import Decision as Decision  # Pickles look for it here.
from scrygpu._runtime.decisions import Kind
from scrygpu._runtime.profile_record import COUNTERS, Countable, lock
from scrygpu._runtime.profile_record import Profile as Profile

Function = TypeVar("Function", bound=Callable[..., Any])

_logger = logging.getLogger("scrygpu")

running_op: ContextVar[str] = ContextVar("scrygpu_op", default="")

watchers: list[Callable[[], None]] = []
"""Called after a profile begins or ends."""

_active: list[Profile] = []
_is_paused = ContextVar("scrygpu_profile_paused", default=False)
_stacks: dict[int, list["_Call"]] = {}
"""The calls that each thread is in, outermost first."""
fork.in_child(_stacks.clear)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record what every thread of this process runs where, for one ``with`` block.

    Yields
    ------
    Profile
        Prints as a table of the calls, slowest first. It has ``elapsed``, ``decisions`` (each
        with ``op``, ``device``, ``route``, ``reason``, ``code`` and ``seconds``) and the counters
        ``submits`` (command buffers), ``dispatches`` (kernel launches, without the marker that
        ends each submit), ``readbacks`` (waits for results), ``bytes_uploaded``,
        ``bytes_downloaded`` and ``peak_device_bytes`` (the most held on one GPU after an
        allocation). The byte counters cover arrays, not kernel arguments or staging.

    Examples
    --------
    >>> import numpy as np, scrygpu
    >>> with scrygpu.profile() as p:
    ...     _ = scrygpu.ops.matmul(np.eye(2), np.eye(2), device="cpu")
    >>> p.decisions[0].op, p.decisions[0].device, p.dispatches
    ('matmul', 'cpu', 0)
    """
    current = Profile()
    with lock:
        _active.append(current)
    try:
        for watcher in watchers:
            watcher()
        current._began = time.perf_counter()
        yield current
    finally:
        with lock:
            _active.remove(current)
        current._ended = time.perf_counter()
        for watcher in watchers:
            watcher()
        if processes := sys.modules.get("multiprocessing"):
            current._had_workers = bool(processes.active_children())


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Leave this thread's work out of the counters and the decisions. Its time is the caller's."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def is_active() -> bool:
    """Whether a profile is recording."""
    return bool(_active)


def is_watched() -> bool:
    """Whether anyone would see a decision, so that a tiny call can spare itself the wording."""
    return bool(_active) or _logger.isEnabledFor(logging.INFO)


class _Call:
    """A block whose own time, without that of the blocks in it, goes to one decision."""

    def __init__(self, op: str, kind: Kind | None = None) -> None:
        self.op, self.kind = op, kind
        self.decision: Decision | None = None
        self.nested_seconds = 0.0

    def __enter__(self) -> Any:
        self.profiles = () if _is_paused.get() else tuple(_active)
        if self.kind:
            self.decision = self.kind.decision()
            _log(self.kind)
        if self.profiles:
            with lock:
                self.caller = _caller()
                self.stack = _stacks.setdefault(threading.get_ident(), [])
                self.stack.append(self)
                if self.decision:
                    _append(self.profiles, self.decision)
        self.began = time.perf_counter()
        return self.decision

    def __exit__(self, *_: object) -> None:
        elapsed = time.perf_counter() - self.began
        if not self.profiles:
            if self.decision:
                self.decision.seconds = elapsed
            return
        with lock:
            # Workers side by side can have spent more than the time that this call waited.
            seconds = max(0.0, elapsed - self.nested_seconds)
            if self.decision:
                self.decision.seconds += seconds
                kind, calls = self.kind or Kind.of(self.decision), int(bool(self.kind))
            else:
                kind, calls = Kind(self.op, "cpu", _OWN_WORK, "own-work", "cpu"), 1
            for current in self.profiles:
                current._total(kind, calls, seconds)
            self.stack.remove(self)
            if not self.stack:
                _stacks.pop(threading.get_ident(), None)
            if caller := self.caller:
                caller.nested_seconds += elapsed
                if not caller.kind and caller.op.partition(".")[0] == self.op.partition(".")[0]:
                    caller.decision = self.decision or caller.decision

    @property
    def may_wait(self) -> bool:
        """Whether it may hand work to other threads, as searches and ensembles do."""
        return self.kind is None or self.kind.route == "sklearn"


_OWN_WORK = "its own work around the calls that it makes; nothing to change"


def timed(
    op: str, device: str, reason: str, code: str = "", route: str = ""
) -> contextlib.AbstractContextManager[Decision]:
    """Record one decision, whose seconds are the block's less those of the calls in it.

    The code "uncovered" marks a call of scikit-learn's that scrygpu does not speed up.
    """
    route = route or ("sklearn" if code == "uncovered" else device)
    return _Call(op, Kind(op, device, reason, code, route))


def whole_call(op: str) -> contextlib.AbstractContextManager[object]:
    """Time a call as the user made it, such as "KMeans.fit". It records no decision.

    Its time outside any route, such as validation, goes to the last decision that the same class
    or function made within it. If there is none, it gets a row of its own in the table.
    """
    return _Call(op) if _active else contextlib.nullcontext()


def timed_method(method: Function) -> Function:
    """Make each call of an estimator's method a :func:`whole_call`."""

    @functools.wraps(method)
    def call(self: object, *args: Any, **kwargs: Any) -> Any:
        if not _active:
            return method(self, *args, **kwargs)
        with _Call(f"{type(self).__name__}.{method.__name__}"):
            return method(self, *args, **kwargs)

    return cast(Function, call)


def merge(worker: Profile) -> None:
    """Add a worker process's profile, which pickles, to the active ones. Any thread may do so.

    Its seconds are taken off those of the call that is waiting for it.
    """
    decisions = worker.decisions
    with lock:
        for decision in decisions:
            _append(tuple(_active), decision)
        for current in _active:
            current._heard_from_workers = True
            for row in worker._rows.values():
                current._total(row.kind, row.calls, row.seconds)
            for counter in COUNTERS:
                setattr(current, counter, getattr(current, counter) + getattr(worker, counter))
            current.peak_device_bytes = max(current.peak_device_bytes, worker.peak_device_bytes)
        if caller := _caller():
            caller.nested_seconds += sum(row.seconds for row in worker._rows.values())


def note_decision(op: str, device: str, reason: str, code: str = "") -> Decision:
    """Record a step within a call. Its time is that call's."""
    kind = Kind(op, device, reason, code, device)
    _log(kind)
    decision = kind.decision()
    with lock:
        profiles = () if _is_paused.get() else tuple(_active)
        _append(profiles, decision)
        for current in profiles:
            current._total(kind, 1, 0.0)
    return decision


def note_float64_step(reason: str) -> None:
    """Record that the running call does a part of its work on the CPU, for precision's sake."""
    note_decision(f"{running_op.get()} (float64)", "cpu", reason, "float64")


def count(counter: Countable, amount: int = 1) -> None:
    with lock:
        for current in () if _is_paused.get() else _active:
            setattr(current, counter, getattr(current, counter) + amount)


def note_held_bytes(held: int) -> None:
    with lock:
        for current in () if _is_paused.get() else _active:
            current.peak_device_bytes = max(current.peak_device_bytes, held)


def _log(kind: Kind) -> None:
    _logger.info("%s runs on the %s: %s", kind.op, kind.device.upper(), kind.reason)


def _caller() -> _Call | None:
    """The call that this thread is in, or else the one in which the main thread waits for it."""
    if own := _stacks.get(threading.get_ident()):
        return own[-1]
    main = _stacks.get(threading.main_thread().ident or 0)
    return main[-1] if main and main[-1].may_wait else None


def _append(profiles: tuple[Profile, ...], decision: Decision) -> None:
    for current in profiles:
        current._decisions.append(decision)
        if current._needs_packing():
            current._pack({id(call.decision) for stack in _stacks.values() for call in stack})
