"""Runs commands in turn against one deadline, so that a crash or a hang loses only its own part."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Of a part's limit, this much is for ending it: first Ctrl-C, on which pytest prints its failures.
GRACE_SECONDS = 3.0
_REFRESH_SECONDS = 1.0


@dataclass
class Part:
    name: str
    budget: float
    """The seconds that are kept for it. It also gets all that earlier parts left unused."""
    command: Callable[[float], Sequence[str | Path]]
    """Is given the seconds after which the command will be ended."""
    status: str = "not run"
    seconds: float = 0.0
    output: Path | None = None

    @property
    def passed(self) -> bool:
        return self.status == "ok"


def limit_of(part: Part, later: Sequence[Part], seconds_left: float) -> float:
    """All but the later parts' budgets. Where time is short, the last parts go without."""
    kept = sum(other.budget for other in later)
    return min(seconds_left, max(seconds_left - kept, part.budget))


def run_part(
    part: Part,
    limit: float,
    folder: Path,
    environment: Mapping[str, str],
    refresh: Callable[[], None],
) -> None:
    """Run a part in `folder`, and return within `limit` seconds. Call `refresh` all along."""
    if limit < min(part.budget, GRACE_SECONDS) / 2:
        part.status = "not run: out of time"
        return
    began, grace = time.monotonic(), min(GRACE_SECONDS, limit / 4)
    part.status, part.output = "running", folder / f"{part.name}.log"
    try:
        # A file, since a pipe stays open while any stray descendant lives.
        with part.output.open("wb") as output:
            process = subprocess.Popen(
                part.command(limit - grace),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
                process_group=0,
            )
    except OSError as error:
        part.status = f"could not start: {error}"
        refresh()
        return
    outcome, end = "interrupted", began + limit - grace
    try:
        while process.poll() is None and (left := end - time.monotonic()) > 0:
            part.seconds = time.monotonic() - began
            refresh()
            _wait(process, min(left, _REFRESH_SECONDS))
        outcome = _in_words(process.poll())
    finally:
        _end(process, grace)
        part.status, part.seconds = outcome, time.monotonic() - began
        refresh()


def _end(process: subprocess.Popen[bytes], grace: float) -> None:
    """End its descendants too. One that is stuck in a driver may never die, and is left behind."""
    try:
        _signal_group(process, signal.SIGINT)
        _wait(process, grace * 2 / 3)
    finally:
        _signal_group(process, signal.SIGKILL)
    _wait(process, grace / 3)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _wait(process: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)


def _in_words(code: int | None) -> str:
    if code is None:
        return "ended at its time limit"
    if code < 0:
        return f"crashed: {signal.strsignal(-code)}"
    return f"failed with status {code}" if code else "ok"
