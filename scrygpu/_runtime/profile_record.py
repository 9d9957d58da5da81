"""What a profile holds: every decision, their totals by call and reason, and the counters."""

import time
from array import array
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from scrygpu._runtime import adapters, fork
from scrygpu._runtime.decisions import Decision, Kind, Row, row_key
from scrygpu._runtime.profile_table import as_html, as_text

Countable = Literal["submits", "dispatches", "readbacks", "bytes_uploaded", "bytes_downloaded"]
COUNTERS: tuple[Countable, ...] = get_args(Countable)

_PACKED_AT_ONCE = 4096

lock = fork.new_lock()
"""Guards every profile, since any thread may add to one."""


@dataclass(init=False, repr=False, eq=False)
class Profile:
    """What :func:`~scrygpu.profile` collects. It prints as a table, and is one in a notebook."""

    decisions: list[Decision]
    submits: int
    dispatches: int
    readbacks: int
    bytes_uploaded: int
    bytes_downloaded: int
    peak_device_bytes: int

    _had_workers = _heard_from_workers = False

    def __init__(
        self,
        decisions: Iterable[Decision] = (),
        submits: int = 0,
        dispatches: int = 0,
        readbacks: int = 0,
        bytes_uploaded: int = 0,
        bytes_downloaded: int = 0,
        peak_device_bytes: int = 0,
    ) -> None:
        self.submits, self.dispatches, self.readbacks = submits, dispatches, readbacks
        self.bytes_uploaded, self.bytes_downloaded = bytes_uploaded, bytes_downloaded
        self.peak_device_bytes = peak_device_bytes
        self._began = time.perf_counter()
        self._ended: float | None = None
        self._rows: dict[Kind, Row] = {}
        self._decisions = list(decisions)
        # Until someone asks for the list, older decisions take 16 bytes each and not 250.
        self._is_listed = False
        self._packed: list[Kind | Decision] = []
        self._packed_seconds = array("d")
        self._kinds: dict[Kind, Kind] = {}
        for decision in self._decisions:
            self._total(Kind.of(decision), 1, decision.seconds)

    @property  # type: ignore[no-redef]
    def decisions(self) -> list[Decision]:
        """Every decision, in the order in which the calls began."""
        with lock:
            if not self._is_listed:
                self._decisions[:0] = (
                    kind.decision(seconds) if isinstance(kind, Kind) else kind
                    for kind, seconds in zip(self._packed, self._packed_seconds, strict=True)
                )
                self._is_listed, self._packed, self._packed_seconds = True, [], array("d")
        return self._decisions

    @decisions.setter
    def decisions(self, decisions: list[Decision]) -> None:
        self._is_listed, self._decisions = True, decisions

    @property
    def elapsed(self) -> float:
        """The seconds that the ``with`` block took, or has taken so far."""
        return (time.perf_counter() if self._ended is None else self._ended) - self._began

    def __str__(self) -> str:
        return as_text(*self._contents())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(*self._contents())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 stored the constructor's arguments.
        vars(self).update(vars(Profile(**state)) if "decisions" in state else state)

    def _contents(self) -> tuple[list[Row], float, list[str]]:
        with lock:
            rows = sorted(self._rows.values(), key=lambda row: -row.seconds)
        notes = []
        if self.dispatches or self.bytes_uploaded:
            notes.append(
                f"GPU: {self.dispatches:,} dispatches, {self.bytes_uploaded / 1e6:,.1f} MB up, "
                f"{self.bytes_downloaded / 1e6:,.1f} MB down, "
                f"at most {self.peak_device_bytes / 1e6:,.1f} MB held."
            )
        if self._had_workers and not self._heard_from_workers:
            notes.append("Any calls in worker processes are left out; set n_jobs=1 to list them.")
        if adapters.is_known_to_lack_hardware():
            used = any(row.kind.route == "gpu" for row in rows)
            in_software = ": the GPU rows ran in software, which is slow" if used else ""
            notes.append(f"There is no hardware GPU here{in_software}. `scrygpu info` says more.")
        return rows, self.elapsed, notes

    def _needs_packing(self) -> bool:
        return not self._is_listed and len(self._decisions) >= _PACKED_AT_ONCE

    def _pack(self, running: Container[int]) -> None:
        """``running`` has the ids of the decisions whose seconds may still change."""
        for decision in self._decisions:
            kind = Kind.of(decision)
            is_running = id(decision) in running
            self._packed.append(decision if is_running else self._kinds.setdefault(kind, kind))
            self._packed_seconds.append(decision.seconds)
        self._decisions.clear()

    def _total(self, kind: Kind, calls: int, seconds: float) -> None:
        key = row_key(kind)
        row = self._rows.get(key) or self._rows.setdefault(key, Row(kind._replace(op=key.op)))
        row.calls += calls
        row.seconds += seconds
        if calls and seconds / calls > row.slowest:
            row.kind, row.slowest = kind._replace(op=key.op), seconds / calls
