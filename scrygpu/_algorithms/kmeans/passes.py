"""Passes over the rows of X, which tell k-means which rows are worth its float64."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from scrygpu._algorithms.neighbors.device_rows import scaled_rows
from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._kernels.kmeans import passes as kernels
from scrygpu._kernels.kmeans.passes import DOUBTFUL, MOST_TRIALS
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program

_FEWEST_FETCHED = 256
_DOUBTS_WORTH_NOTING = 1024
_FLOAT32 = np.finfo(np.float32)


class Passes(Protocol):
    labels: HostArray
    """Each row's nearest centre, as of the last ``assign``."""

    def assign(self, centres: HostArray) -> HostArray:
        """Update ``labels``, and return the rows whose label changed, in ascending order."""

    def start_seeding(self, closest: HostArray, weights: HostArray) -> None:
        """Begin from these squared distances, which the caller keeps up to date in place."""

    def contenders(self, trials: HostArray) -> HostArray:
        """Return those of these rows that could be the best next seed, in the same order."""

    def closer(self, trial: int, *, adopt: bool) -> HostArray:
        """Return, in ascending order, at least the rows that this one would bring closer."""


def nearest_centres(op: str, X: HostArray, centres: HostArray) -> HostArray:
    """Float64's answer, on the CPU. Ties go to the first centre."""
    return Index(centres, Metric()).nearest(CPU, X, 1).rows[:, 0].astype(np.int32)


class HostPasses:
    """For input on which scikit-learn's arithmetic fails even in float64. It rules nothing out."""

    def __init__(self, op: str, X: HostArray) -> None:
        self._op, self._X = op, X
        self.labels = np.full(len(X), DOUBTFUL, np.int32)

    def assign(self, centres: HostArray) -> HostArray:
        before, self.labels = self.labels, nearest_centres(self._op, self._X, centres)
        return np.flatnonzero(before != self.labels)

    def start_seeding(self, closest: HostArray, weights: HostArray) -> None:
        pass

    def contenders(self, trials: HostArray) -> HostArray:
        return trials

    def closer(self, trial: int, *, adopt: bool) -> HostArray:
        return np.arange(len(self._X))


class _Notes:
    """What a GPU remembers about a stretch of rows, and its room to report on them."""

    def __init__(self, gpu: Device, rows: int, width: int, seeding: bool) -> None:
        self.labels = gpu.empty((rows,), np.intp)
        self.count = gpu.empty((1,), np.intp)
        self.listed = gpu.empty((2 * rows,), np.intp)
        if seeding:
            self.closest, self.weights = gpu.empty((rows, 2)), gpu.empty((rows,))
            self.run = kernels.rows_per_group(rows, width)
            self.gains = gpu.empty((-(-rows // self.run) * MOST_TRIALS * 2,))


_Piece = tuple[slice, DevicePoints, _Notes]


class GpuPasses:
    """Keeps X and the notes on it on a GPU. Whichever does not fit is streamed in every pass."""

    def __init__(
        self, op: str, gpu: Device, X: HostArray, n_clusters: int, *, seeding: bool
    ) -> None:
        self._op, self._gpu, self._X = op, gpu, X
        self.labels = np.full(len(X), DOUBTFUL, np.int32)
        self._scaler, width = Scaler(Metric(), X, np.float32), X.shape[1]
        self._centres = DevicePoints.empty(gpu, max(n_clusters, seeding * MOST_TRIALS), width)
        self._rows = scaled_rows(gpu, self._scaler, X)
        self._kept = self._notes_on_every_shard(seeding)
        if not self._kept:
            self._window = largest_that_fits(lambda size: self._notes(size, seeding), len(X))
        self._labels_are_loaded = self._seeds_are_loaded = self._has_noted_doubts = False
        self._expected: dict[tuple[int, int], int] = {}

    def assign(self, centres: HostArray) -> HostArray:
        placed = self._place(centres)

        def record(program: Program, part: slice, rows: DevicePoints, notes: _Notes) -> None:
            labels = notes.labels[: len(rows)]
            if not self._labels_are_loaded:
                self._gpu.write(labels, self.labels[part])
            listed = notes.listed.reshape((notes.labels.size, 2))
            kernels.assign(program, rows, placed, labels, notes.count, listed)

        rows, labels = self._collect(record, columns=2).T
        self._labels_are_loaded = bool(self._kept)
        if (doubtful := np.flatnonzero(labels == DOUBTFUL)).size:
            self._note_doubts(len(doubtful))
            labels[doubtful] = nearest_centres(self._op, self._X[rows[doubtful]], centres)
        changed = rows[labels != self.labels[rows]]
        self.labels[rows] = labels
        return np.sort(changed)

    def start_seeding(self, closest: HostArray, weights: HostArray) -> None:
        self._closest, self._weights = closest, (weights / weights.max()).astype(np.float32)
        self._seeds_are_loaded = False

    def contenders(self, trials: HostArray) -> HostArray:
        bounds = [self._gains(trials[part]) for part in spans(len(trials), MOST_TRIALS)]
        lower, upper = np.concatenate(bounds).T
        underflow = 4 * len(self._X) * float(_FLOAT32.tiny)
        to_beat = lower.max() * (1 - 2 * kernels.GAIN_ERROR) - underflow
        return trials[np.flatnonzero((upper >= to_beat) | (upper >= kernels.HUGE_GAIN))]

    def closer(self, trial: int, *, adopt: bool) -> HostArray:
        placed = self._place(self._X[trial, None])

        def record(program: Program, part: slice, rows: DevicePoints, notes: _Notes) -> None:
            closest = self._load_seeds(part, notes)
            kernels.list_closer(
                program, rows, placed, closest, notes.count, notes.listed, adopt=adopt
            )

        rows = self._collect(record, columns=1)[:, 0]
        self._seeds_are_loaded = bool(self._kept)
        return np.sort(rows)

    def _gains(self, trials: HostArray) -> HostArray:
        placed, total = self._place(self._X[trials]), np.zeros((len(trials), 2))
        for batch in self._batches():
            program, outputs = Program(self._gpu), []
            for part, rows, notes in batch:
                runs = -(-len(rows) // notes.run)
                gains = notes.gains[: runs * total.size].reshape((runs, *total.shape))
                closest, weights = self._load_seeds(part, notes), notes.weights[: len(rows)]
                kernels.bound_gains(program, rows, placed, closest, weights, gains, notes.run)
                outputs.append(gains)
            program.run()
            total += np.concatenate(self._gpu.read(*outputs)).sum(axis=0, dtype=np.float64)
        self._seeds_are_loaded = bool(self._kept)
        return total

    def _load_seeds(self, part: slice, notes: _Notes) -> DeviceArray:
        count, scaler = part.stop - part.start, self._scaler
        if not self._seeds_are_loaded:
            with np.errstate(over="ignore", under="ignore"):
                squares = self._closest[part] * scaler.scale * scaler.scale
            # Rounded outwards, so that the intervals survive the cast.
            bounds = np.minimum(squares, scaler.unbounded)[:, None] * [1 - 2.0**-22, 1 + 2.0**-22]
            self._gpu.write(notes.closest[:count], bounds + np.array([-1, 1]) * scaler.floor)
            self._gpu.write(notes.weights[:count], self._weights[part])
        return notes.closest[:count]

    def _collect(
        self, record: Callable[[Program, slice, DevicePoints, _Notes], None], columns: int
    ) -> HostArray:
        """Run a kernel that lists rows over all of X, and return its entries."""
        found = []
        for batch in self._batches():
            program = Program(self._gpu)
            for piece in batch:
                self._gpu.write(piece[2].count, np.zeros(1, np.int32))
                record(program, *piece)
            program.run()
            found += self._fetch(batch, columns)
        return np.concatenate(found)

    def _fetch(self, batch: list[_Piece], columns: int) -> list[HostArray]:
        """Lists mostly shrink, so last time's length usually brings all of one with its count."""
        heads = []
        for part, rows, notes in batch:
            expected = self._expected.get((columns, part.start), len(rows))
            heads.append(notes.listed[: columns * min(len(rows), expected + _FEWEST_FETCHED)])
        fetched = self._gpu.read(*(notes.count for *_, notes in batch), *heads)
        sizes, heads = [columns * int(n[0]) for n in fetched[: len(batch)]], fetched[len(batch) :]
        lists = list(zip(batch, heads, sizes, strict=True))
        tails = self._gpu.read(*(piece[2].listed[len(head) : size] for piece, head, size in lists))
        found = []
        for ((part, *_), head, size), tail in zip(lists, tails, strict=True):
            entries = np.concatenate([head[:size], tail], dtype=np.intp).reshape(-1, columns)
            entries[:, 0] += part.start
            self._expected[columns, part.start] = len(entries)
            found.append(entries)
        return found

    def _batches(self) -> Iterator[list[_Piece]]:
        """Yield the pieces of X, together if their results can wait for one readback."""
        if self._kept:
            yield self._kept
            return
        for rows, *tensors in self._rows.blocks():
            first, shard = rows.start, DevicePoints(*tensors)
            for part in spans(len(shard), self._window.labels.size):
                yield [(slice(first + part.start, first + part.stop), shard[part], self._window)]

    def _notes_on_every_shard(self, seeding: bool) -> list[_Piece]:
        if not self._rows.is_resident:
            return []
        gpu, width = self._gpu, self._X.shape[1]
        try:
            return [
                (rows, DevicePoints(x, terms), _Notes(gpu, x.shape[0], width, seeding))
                for rows, x, terms in self._rows.blocks()
            ]
        except DeviceMemoryError:
            return []

    def _notes(self, size: int, seeding: bool) -> _Notes:
        return _Notes(self._gpu, size, self._X.shape[1], seeding)

    def _place(self, centres: HostArray) -> DevicePoints:
        points, placed = self._scaler.points(centres), self._centres[: len(centres)]
        placed.write(self._gpu, points.coordinates, points.terms)
        return placed

    def _note_doubts(self, count: int) -> None:
        if count > max(_DOUBTS_WORTH_NOTING, len(self._X) // 8) and not self._has_noted_doubts:
            reason = f"float32 could not settle {count:,} of the rows, so the CPU searches again"
            note_decision(f"{self._op} (float64)", "cpu", reason)
            self._has_noted_doubts = True
