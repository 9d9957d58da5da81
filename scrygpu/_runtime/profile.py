"""Counts what the devices do, and keeps the reason for each choice of device."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from scrygpu._runtime import fork

_logger = logging.getLogger("scrygpu")

Countable = Literal["submits", "dispatches", "readbacks", "bytes_uploaded", "bytes_downloaded"]


class Decision(NamedTuple("Decision", [("op", str), ("device", str), ("reason", str)])):
    """Where one call ran ("cpu" or "gpu"), and why."""

    code = ""
    """The kind of reason in a word, for programs to test."""
    seconds = 0.0
    """How long the call took there. A GPU may still be at work on resident arrays."""


running_op: ContextVar[str] = ContextVar("scrygpu_op", default="")


@dataclass(eq=False)
class Profile:
    """What :func:`profile` collects. Printing it gives a table."""

    decisions: list[Decision] = field(default_factory=list)
    submits: int = 0
    dispatches: int = 0
    readbacks: int = 0
    bytes_uploaded: int = 0
    bytes_downloaded: int = 0
    peak_device_bytes: int = 0

    def __str__(self) -> str:
        width = max((len(decision.op) for decision in self.decisions), default=2)
        lines = [f"{'op':<{width}}  device  calls  reason"]
        for (op, device, reason), calls in Counter(self.decisions).items():
            lines.append(f"{op:<{width}}  {device:<6}  {calls:>5}  {reason}")
        lines.append("")
        lines += [f"{k:<17}  {v:>15,}" for k, v in vars(self).items() if k != "decisions"]
        return "\n".join(lines)


_active: list[Profile] = []
_lock = fork.new_lock()
_is_paused = ContextVar("scrygpu_profile_paused", default=False)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record what every thread of this process runs where, for one ``with`` block.

    Yields
    ------
    Profile
        Has ``decisions`` (each with ``op``, ``device``, ``reason``, ``code`` and ``seconds``)
        and the counters
        ``submits``, ``dispatches``, ``readbacks``, ``bytes_uploaded``, ``bytes_downloaded`` and
        ``peak_device_bytes`` (the most held on one GPU after an allocation). The byte counters
        cover arrays, not kernel arguments or staging.

    Examples
    --------
    >>> import numpy as np, scrygpu
    >>> with scrygpu.profile() as p:
    ...     _ = scrygpu.ops.matmul(np.eye(2), np.eye(2), device="cpu")
    >>> p.decisions[0].op, p.decisions[0].device, p.dispatches
    ('matmul', 'cpu', 0)
    """
    current = Profile()
    with _lock:
        _active.append(current)
    try:
        yield current
    finally:
        with _lock:
            _active.remove(current)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Leave this thread's work out of the counters."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def is_watched() -> bool:
    """Whether anyone would see a decision, so that a tiny call can spare itself the wording."""
    return bool(_active) or _logger.isEnabledFor(logging.INFO)


def note_decision(op: str, device: str, reason: str, code: str = "") -> Decision:
    _logger.info("%s runs on the %s: %s", op, device.upper(), reason)
    decision = Decision(op, device, reason)
    decision.code = code
    for current in tuple(_active):
        current.decisions.append(decision)
    return decision


def note_float64_step(reason: str) -> None:
    """Record that the running call does a part of its work on the CPU, for precision's sake."""
    note_decision(f"{running_op.get()} (float64)", "cpu", reason, "float64")


def count(counter: Countable, amount: int = 1) -> None:
    with _lock:
        for current in () if _is_paused.get() else _active:
            setattr(current, counter, getattr(current, counter) + amount)


def note_held_bytes(held: int) -> None:
    with _lock:
        for current in () if _is_paused.get() else _active:
            current.peak_device_bytes = max(current.peak_device_bytes, held)
