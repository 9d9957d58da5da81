"""Passes over the rows of X, which tell k-means which rows are worth its float64."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scrygpu._algorithms.kmeans.nearest import nearest_centres
from scrygpu._algorithms.kmeans.speculation import Guess, Speculation
from scrygpu._algorithms.neighbors.device_rows import scaled_rows
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._kernels.kmeans import passes as kernels
from scrygpu._kernels.kmeans.passes import DOUBTFUL, MOST_TRIALS, Workspace
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import DeviceArray, HostArray, Program

_FEWEST_FETCHED = 256
_DOUBTS_WORTH_NOTING = 1024
_ROUNDS_THAT_PAY = 2


def gpu_problem(centres: int, width: int) -> str | None:
    """Say why no GPU can assign rows to these centres, if none can."""
    if not kernels.can_assign(centres, width):
        return f"{centres:,} centres of {width:,} features are too many for a GPU; lower n_clusters"
    return Metric().gpu_problem(width)


class Passes:
    """Passes on the host, which rule no row out. ``labels`` are those of the last ``assign``."""

    def __init__(self, X: Any) -> None:
        self.X, self.labels = X, np.full(len(X), DOUBTFUL, np.int32)

    def assign(self, centres: HostArray) -> HostArray:
        """Update ``labels``, and return the rows whose label changed, in ascending order."""
        before, self.labels = self.labels, nearest_centres(self.X, centres)
        return np.flatnonzero(before != self.labels)

    def start_seeding(self, closest: HostArray, weights: HostArray, fractions: HostArray) -> None:
        """Begin from these squared distances, which the caller keeps up to date in place.

        ``fractions`` has each round's random draws.
        """

    def contenders(self, trials: HostArray) -> HostArray:
        """Begin a round, and return those of its trials that could win, in the same order."""
        return trials

    def closer(self, trial: int, *, adopt: bool) -> HostArray:
        """Return at least the rows that this one would bring closer, sorted unless ``adopt``."""
        return np.arange(len(self.X))


Block = tuple[slice, DevicePoints, Workspace]


class GpuPasses(Passes):
    """Keeps X and each row's state on a GPU. Whichever does not fit is streamed in every pass."""

    def __init__(self, gpu: Any, X: Any, count: int, *, seeding: bool) -> None:
        super().__init__(X)
        self._gpu = gpu
        self._resident: list[Block] = []
        self._speculation: Speculation | None = None
        self._open(count, seeding)
        self._labels_are_loaded = self._seeds_are_loaded = self._has_noted_doubts = False
        self._assigning: dict[int, Program] = {}
        self._expected: dict[tuple[int, int], int] = {}

    def assign(self, centres: HostArray) -> HostArray:
        placed = self._place(centres)

        def record(program: Program, part: slice, rows: DevicePoints, work: Workspace) -> None:
            labels = work.labels[: len(rows)]
            if not self._labels_are_loaded:
                self._gpu.write(labels, self.labels[part])
            listed = work.listed.reshape((work.labels.size, 2))
            if (own := self._assigning.get(part.start)) is None:
                own = Program(self._gpu)
                self._record_assign(own, rows, placed, labels, work.count, listed)
                if self._resident:
                    self._assigning[part.start] = own
            program.steps += own.steps

        rows, labels = self._collect(record, columns=2).T
        self._labels_are_loaded = bool(self._resident)
        if count := len(doubtful := np.flatnonzero(labels == DOUBTFUL)):
            if count > max(_DOUBTS_WORTH_NOTING, len(self.X) // 8) and not self._has_noted_doubts:
                note_float64_step(
                    f"float32 could not settle {count:,} rows, so the CPU did; nothing to change"
                )
                self._has_noted_doubts = True
            labels[doubtful] = self._settle(rows[doubtful], centres)
        changed = rows[labels != self.labels[rows]]
        self.labels[rows] = labels
        return np.sort(changed)

    def start_seeding(self, closest: HostArray, weights: HostArray, fractions: HostArray) -> None:
        self._closest, self._weights = closest, (weights / weights.max()).astype(np.float32)
        self._fractions, self._seeds_are_loaded = fractions, False
        self._guess: Guess | None = None
        self._guesses: Iterator[Guess] | None = None
        self._round, self._resume_at, self._pause = -1, 0, 0

    def contenders(self, trials: HostArray) -> HostArray:
        self._round += 1
        if self._guesses is None and self._speculation and self._round >= self._resume_at:
            ((part, _, work),) = self._resident
            self._load_seeds(part, work)
            fractions, self._resume_at = self._fractions[self._round :], self._round
            self._guesses = self._speculation.guesses(self._squares(part), self._weights, fractions)
        self._guess = guess = next(self._guesses, None) if self._guesses else None
        if guess and np.array_equal(guess.trials, trials):
            (lower, upper), error = guess.gains.T, guess.error
        else:
            self._stop_guessing()
            bounds = [self._gains(trials[part]) for part in spans(len(trials), MOST_TRIALS)]
            (lower, upper), error = np.concatenate(bounds).T, kernels.GAIN_ERROR
        underflow = 4 * len(self.X) * float(np.finfo(np.float32).tiny)
        to_beat = lower.max() * (1 - 2 * error) - underflow
        return trials[np.flatnonzero((upper >= to_beat) | (upper >= kernels.HUGE_GAIN))]

    def closer(self, trial: int, *, adopt: bool) -> HostArray:
        if adopt and self._guess and self._guess.winner == trial:
            return self._guess.closer
        self._stop_guessing()
        placed = self._place_rows(np.array([trial]))

        def record(program: Program, part: slice, rows: DevicePoints, work: Workspace) -> None:
            bounds, rows = self._load_seeds(part, work), self._operand(program, rows, placed)
            kernels.list_closer(program, rows, placed, bounds, work.count, work.listed, adopt=adopt)

        rows = self._collect(record, columns=1)[:, 0]
        self._seeds_are_loaded = bool(self._resident)
        return np.sort(rows)

    def _stop_guessing(self) -> None:
        """Drop the rounds that the GPU ran ahead, and pause for longer if they did not pay."""
        if self._guesses is not None:
            paid = self._round - self._resume_at >= _ROUNDS_THAT_PAY
            self._pause = 1 if paid else 2 * self._pause + 1
            self._resume_at = self._round + self._pause
            self._guess, self._guesses, self._seeds_are_loaded = None, None, False

    def _squares(self, part: slice) -> HostArray:
        """Return these rows' squared distances from their closest seeds, on the GPU's scale."""
        with np.errstate(over="ignore", under="ignore"):
            squares = self._closest[part] * self._scaler.scale * self._scaler.scale
        return np.asarray(np.minimum(squares, self._scaler.unbounded))

    def _gains(self, trials: HostArray) -> HostArray:
        placed, total = self._place_rows(trials), np.zeros((len(trials), 2))
        for batch in self._batches():
            program, outputs = Program(self._gpu), []
            for part, rows, work in batch:
                runs = ceil_div(len(rows), work.run)
                outputs.append(work.gains[: runs * total.size].reshape((runs, *total.shape)))
                known = self._load_seeds(part, work), work.weights[: len(rows)]
                own = self._operand(program, rows, placed)
                kernels.bound_gains(program, own, placed, *known, outputs[-1], work.run, work.marks)
            program.run()
            total += np.concatenate(self._gpu.read(*outputs)).sum(axis=0, dtype=np.float64)
        self._seeds_are_loaded = bool(self._resident)
        return total

    def _load_seeds(self, part: slice, work: Workspace) -> DeviceArray:
        count, scaler = part.stop - part.start, self._scaler
        if not self._seeds_are_loaded:
            squares, bounds = self._squares(part), np.empty((count, 2), np.float32)
            # Rounded outwards, so that the intervals survive the cast.
            bounds[:, 0] = squares * (1 - 2.0**-22) - scaler.floor
            bounds[:, 1] = squares * (1 + 2.0**-22) + scaler.floor
            self._gpu.write(work.closest[:count], bounds)
            self._gpu.write(work.weights[:count], self._weights[part])
        return work.closest[:count]

    def _collect(self, record: Callable[..., None], columns: int) -> HostArray:
        """Run a kernel that lists rows over all of X, and return its entries."""
        found = []
        for batch in self._batches():
            program, starts = Program(self._gpu), []
            for part, rows, work in batch:
                self._gpu.write(work.count, np.zeros(1, np.int32))
                record(program, part, rows, work)
                # Lists mostly shrink, so last time's length usually brings all of one.
                expected = self._expected.get((columns, part.start), len(rows)) + _FEWEST_FETCHED
                starts += [work.count, work.listed[: columns * min(len(rows), expected)]]
            program.run()
            fetched = self._gpu.read(*starts)
            sizes = (columns * int(count[0]) for count in fetched[::2])
            lists = list(zip(batch, fetched[1::2], sizes, strict=True))
            tails = self._gpu.read(*(b[2].listed[len(head) : size] for b, head, size in lists))
            for ((part, *_), head, size), tail in zip(lists, tails, strict=True):
                entries = np.concatenate([head[:size], tail], dtype=np.intp).reshape(-1, columns)
                entries[:, 0] += part.start
                self._expected[columns, part.start] = len(entries)
                found.append(entries)
        return np.concatenate(found)

    def _batches(self) -> Iterator[list[Block]]:
        """Yield the blocks of X, together if their results can wait for one readback."""
        yield from [self._resident] if self._resident else ([own] for own in self._streamed())

    # The rest depends on how X is stored.

    def _open(self, count: int, seeding: bool) -> None:
        gpu, X, width = self._gpu, self.X, self.X.shape[1]
        self._scaler: Any = Scaler(Metric(), X, np.float32)
        self._centres = DevicePoints.empty(gpu, max(count, seeding * MOST_TRIALS), width)
        self._rows = scaled_rows(gpu, self._scaler, X)
        with contextlib.suppress(DeviceMemoryError):
            self._resident = [
                (part, DevicePoints(x, terms), Workspace(gpu, x.shape[0], width, seeding))
                for part, x, terms in (self._rows.blocks() if self._rows.is_resident else ())
            ]
            if seeding and len(self._resident) == 1:
                self._speculation = Speculation(gpu, *self._resident[0][1:])
        if not self._resident:
            self._shared = largest_that_fits(
                lambda size: Workspace(gpu, size, width, seeding), self._rows.window
            )

    def _streamed(self) -> Iterator[Block]:
        for part, x, terms in self._rows.blocks(self._shared.labels.size):
            yield part, DevicePoints(x, terms), self._shared

    def _place(self, centres: HostArray) -> DevicePoints:
        points, placed = self._scaler.points(centres), self._centres[: len(centres)]
        placed.write(self._gpu, points.coordinates, points.terms)
        return placed

    def _place_rows(self, rows: HostArray) -> DevicePoints:
        return self._place(self.X[rows])

    def _operand(self, program: Program, rows: DevicePoints, placed: DevicePoints) -> DevicePoints:
        """Return what the kernels are to multiply by ``placed``, for these rows."""
        return rows

    def _record_assign(
        self, program: Program, rows: DevicePoints, placed: DevicePoints, *outputs: Any
    ) -> None:
        kernels.assign(program, rows, placed, *outputs)

    def _settle(self, rows: HostArray, centres: HostArray) -> HostArray:
        """Return these rows' nearest centres in float64."""
        return nearest_centres(self.X[rows], centres)
