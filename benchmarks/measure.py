"""Runs a job's contenders in turn, and keeps the times of those whose answers are right."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from benchmarks.job import Contender, Job
from benchmarks.sample import Sample
from benchmarks.worker import CrashError, Worker, Workers


class WrongAnswerError(Exception):
    """The contender did not do the job, so its time means nothing."""


@dataclass
class Result:
    """One contender's figures for one job. Lists have an entry per run."""

    contender: str
    software: bool
    failure: str | None = None
    error: float = 0.0
    cold_seconds: list[float] = field(default_factory=list)
    """Empty if an earlier job had warmed the process."""
    warm_seconds: list[float] = field(default_factory=list)
    peak_bytes: int | None = None
    """Of the cold runs: a warm one reuses memory that the allocator kept."""
    counters: dict[str, int] = field(default_factory=dict)
    """Of the last warm run."""
    notes: dict[str, list[float]] = field(default_factory=dict)

    @property
    def cold(self) -> float | None:
        return statistics.median(self.cold_seconds) if self.cold_seconds else None

    @property
    def warm(self) -> float:
        return statistics.median(self.warm_seconds)

    def add(self, sample: Sample, *, cold: bool) -> None:
        (self.cold_seconds if cold else self.warm_seconds).append(sample.seconds)
        if cold and sample.peak_bytes is not None:
            self.peak_bytes = max(self.peak_bytes or 0, sample.peak_bytes)
        self.counters = sample.counters
        for name, value in sample.notes.items():
            self.notes.setdefault(name, []).append(value)


def measure(
    job: Job, running: Workers, *, repeats: int, processes: int | None, enough: float
) -> list[Result]:
    """Run each contender once to warm it up, and then `repeats` times.

    With `processes`, that happens in so many fresh ones, even for contenders that would share.
    After the time `enough`, a job that has one warm run takes no more.
    """
    results = [Result(contender.name, contender.software) for contender in job.contenders]
    shared = [not processes and (job.shares_processes or c.shares_process) for c in job.contenders]
    try:
        for _ in range(processes or 1):
            workers = [
                running.preparing(c, shared=s) for c, s in zip(job.contenders, shared, strict=True)
            ]
            _take_turns(job, workers, results, repeats, enough)
            for contender in job.contenders:
                running.end_job(contender)
    except TimeoutError:  # the runs so far still count
        running.close()
    for result in results:
        if not (result.warm_seconds or result.failure):
            result.failure = "out of time; raise --time-limit or choose fewer jobs"
    return results


def _take_turns(
    job: Job, workers: list[Worker], results: list[Result], repeats: int, enough: float
) -> None:
    entrants = list(zip(job.contenders, workers, results, strict=True))
    for _, worker, result in entrants:
        with _noting_failure(result):
            worker.wait_until_ready()

    expected = None
    for turn in range(1 + repeats):
        if turn > 1 and time.monotonic() > enough:
            return
        # A different contender opens each round, so that drift in the machine hits all alike.
        first = turn % len(entrants)
        for contender, worker, result in entrants[first:] + entrants[:first]:
            if result.failure:
                continue
            with _noting_failure(result):
                sample = worker.sample()
                if result is results[0] and turn == 0:
                    expected = sample.answer
                result.error = max(result.error, _check(job, contender, sample, expected))
                if turn or worker.jobs_begun == 1:
                    result.add(sample, cold=turn == 0)


def _check(job: Job, contender: Contender, sample: Sample, expected: NDArray[Any] | None) -> float:
    if expected is None:
        raise WrongAnswerError(f"{job.contenders[0].name} gave no answer to check against")
    if contender.shaders and not sample.counters["dispatches"]:
        raise WrongAnswerError("no shader ran")
    if sample.answer.shape != expected.shape:
        raise WrongAnswerError(f"the answer's shape is {sample.answer.shape}, not {expected.shape}")
    error = job.error(sample.answer, expected)
    if not error <= contender.tolerance:  # NaN fails too
        raise WrongAnswerError(f"the error is {error:.1e}, above {contender.tolerance:.1e}")
    return error


@contextmanager
def _noting_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (CrashError, WrongAnswerError) as error:
        result.failure = str(error)
        result.cold_seconds.clear()
        result.warm_seconds.clear()
