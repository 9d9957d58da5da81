"""Times the two libraries in turns, in one fresh process."""

import gc
import multiprocessing
import signal
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import scrygpu
from benchmarks.job import Settings, Trial
from benchmarks.sample import peak_memory, release_free_memory, reset_peak_memory
from benchmarks.sweep.awkward import Awkward, Run
from benchmarks.sweep.subjects import CALLS, WIDTHS, Subject, load

ALLOWED_SHARE, ALLOWED_SECONDS = 0.1, 1e-3
ALLOWED_MEMORY_FACTOR, ALLOWED_BYTES = 2, 32 * 2**20
# A point takes turns for this long, within these counts.
_SECONDS_PER_POINT, _FEWEST_TURNS, _MOST_TURNS = 0.12, 5, 201


@dataclass(frozen=True)
class Timing:
    """One call in both libraries. Times are medians."""

    estimator: str
    call: str
    width: int
    rows: int
    turns: int
    sklearn_seconds: float
    seconds: float
    sklearn_peak_bytes: int | None
    peak_bytes: int | None

    @property
    def allowed(self) -> float:
        return self.sklearn_seconds * (1 + ALLOWED_SHARE) + ALLOWED_SECONDS

    @property
    def margin(self) -> float:
        """The seconds to spare, negative for a miss."""
        return self.allowed - self.seconds


@dataclass(frozen=True)
class Point(Timing):
    """A call on blobs of one size. Memory is the rise of resident memory in a first call."""

    work: float
    device: str
    wgpu_imported: bool
    """By this call or any before it. Every estimator takes a size before any takes the next."""
    error: float
    agrees: bool


@dataclass(frozen=True)
class AwkwardPoint(Timing):
    """A call on awkward data. Memory is the most that it allocates.

    Answers are left to the tests, since scikit-learn's own is often arbitrary or wrong here.
    """

    case: str

    @property
    def exceeds_memory(self) -> bool:
        allowed = ALLOWED_MEMORY_FACTOR * (self.sklearn_peak_bytes or 0) + ALLOWED_BYTES
        return (self.peak_bytes or 0) > allowed


def sweep(
    subjects: list[Subject | Awkward], settings: Settings, turns: int | None, deadline: float
) -> tuple[list[Timing], str | None]:
    """Return the points, and why the sweep ended early if it did."""
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe(duplex=False)
    turns = turns or (3 if settings.quick else None)
    process = context.Process(target=_serve, args=(far_end, subjects, settings, turns))
    process.start()
    far_end.close()
    points: list[Timing] = []
    try:
        while pipe.poll(max(0.0, deadline - time.monotonic())):
            if (point := pipe.recv()) is None:
                return points, None
            points.append(point)
        return points, "out of time; raise --time-limit or choose fewer jobs"
    except EOFError:
        process.join()
        return points, f"crashed with exit code {process.exitcode}"
    finally:
        process.kill()
        process.join()


def _serve(
    pipe: Connection, chosen: list[Subject | Awkward], settings: Settings, turns: int | None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends this process
    warnings.simplefilter("ignore", ConvergenceWarning)
    scrygpu.set_config(device="auto")  # whatever SCRYGPU_DEVICE says
    subjects = [subject for subject in chosen if isinstance(subject, Subject)]
    for rows in sorted({rows for subject in subjects for rows in subject.sizes(settings)}):
        for width in WIDTHS:
            data = load(rows, width)
            for subject in subjects:
                if rows in subject.sizes(settings):
                    for point in _points(subject, data, turns):
                        pipe.send(point)
        gc.collect()
        gc.freeze()  # a collection of the imports' objects would land in one library's turn
    warnings.simplefilter("ignore")  # of singular matrices and too few distinct rows
    for case in chosen:
        if not isinstance(case, Subject):
            for awkward_point in _awkward_points(case, settings, turns):
                pipe.send(awkward_point)
    pipe.send(None)


def _points(subject: Subject, data: tuple[Any, Any], turns: int | None) -> Iterator[Point]:
    rows, width = data[0].shape
    both = (subject.trials(package, *data) for package in ("sklearn", "scrygpu"))
    tolerance = subject.row.cpu_tolerance
    for call, theirs, ours in zip(CALLS, *both, strict=False):
        if theirs is None or ours is None:
            continue
        expected, sklearn_peak_bytes = _warm_up(theirs)
        with scrygpu.profile() as profile:
            answer, peak_bytes = _warm_up(ours)
        if profile.dispatches:  # a fit on a GPU also leaves its rounding in later predictions
            tolerance = subject.row.gpu_tolerance
        # One row's label can be zero.
        error = float(np.linalg.norm(answer - expected) / (np.linalg.norm(expected) or 1))
        sklearn_seconds, seconds = _take_turns(theirs.run, ours.run, turns)
        yield Point(
            estimator=subject.row.name,
            call=call,
            width=width,
            rows=rows,
            work=subject.work(call, rows, width),
            turns=len(seconds),
            sklearn_seconds=statistics.median(sklearn_seconds),
            seconds=statistics.median(seconds),
            sklearn_peak_bytes=sklearn_peak_bytes,
            peak_bytes=peak_bytes,
            device="gpu" if profile.dispatches else "cpu",
            wgpu_imported="wgpu" in sys.modules,
            error=error,
            agrees=answer.shape == expected.shape and error <= tolerance,
        )


def _awkward_points(case: Awkward, settings: Settings, turns: int | None) -> Iterator[AwkwardPoint]:
    X = case.data.load(settings)
    for estimator, call, theirs, ours in case.runs(X, settings):
        theirs(), ours()  # imports and compiles are no part of a call's memory
        sklearn_seconds, seconds = _take_turns(theirs, ours, turns)
        yield AwkwardPoint(
            case=case.label,
            estimator=estimator,
            call=call,
            width=X.shape[1],
            rows=len(X),
            turns=len(seconds),
            sklearn_seconds=statistics.median(sklearn_seconds),
            seconds=statistics.median(seconds),
            sklearn_peak_bytes=_allocated(theirs),
            peak_bytes=_allocated(ours),
        )


def _allocated(run: Run) -> int:
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _warm_up(trial: Trial) -> tuple[Any, int | None]:
    release_free_memory()
    resident = reset_peak_memory()
    outcome = trial.run()
    peak = None if resident is None else max(0, peak_memory() - resident)
    return trial.answer(outcome), peak


def _take_turns(theirs: Run, ours: Run, turns: int | None) -> tuple[list[float], list[float]]:
    times: tuple[list[float], list[float]] = [], []
    enough = time.perf_counter() + _SECONDS_PER_POINT
    for turn in range(turns or _MOST_TURNS):
        if not turns and turn >= _FEWEST_TURNS and time.perf_counter() > enough:
            break
        # Each goes first in every other turn, so that neither always finds the cache warm.
        for side in (turn % 2, 1 - turn % 2):
            run = (theirs, ours)[side]
            start = time.perf_counter()
            run()
            times[side].append(time.perf_counter() - start)
    return times
