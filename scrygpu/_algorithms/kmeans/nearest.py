"""Finds each row's nearest centre on the CPU, with float64's answer."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import WIDEST, Metric
from scrygpu._kernels.kmeans.passes import DOUBTFUL
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

# Below this many differences, measuring them all is quicker than preparing products.
_MEASURE_ALL = 2**17
_CACHED_BYTES = 2**20
_FEWEST_ROWS = 256
_BLOCKS_PER_TASK = 8
_SAMPLE = 64
# NumPy is slow to start on a line, so arrays with fewer columns than these are transposed.
_FEW_CENTRES, _FEW_FEATURES = 64, 8


def nearest_centres(X: HostArray, centres: HostArray) -> HostArray:
    """Return each row's nearest centre in float64. Ties go to the first.

    Products label the rows for which their error bound leaves one centre, in float32 if a sample
    shows that to pay, and then in float64. The rest are measured by differences.
    """
    labels = np.full(len(X), DOUBTFUL, np.int32)
    if len(X) * centres.size > _MEASURE_ALL and X.shape[1] <= WIDEST:
        if X.dtype == centres.dtype == np.float32:
            products, sample = _Products(centres, X.dtype, len(X)), X[:: ceil_div(len(X), _SAMPLE)]
            if len(X) < 16 * _SAMPLE or np.mean(products.labels(sample) == DOUBTFUL) < 0.25:
                labels = products.labels(X)
        left = np.flatnonzero(labels == DOUBTFUL)
        if len(left) * centres.size > _MEASURE_ALL:
            rows = X if len(left) == len(X) else X[left]
            labels[left] = _Products(centres, np.dtype(np.float64), len(rows)).labels(rows)
    if len(left := np.flatnonzero(labels == DOUBTFUL)):
        labels[left] = _measured(X if len(left) == len(X) else X[left], centres)
    return labels


def narrow_distances(X: HostArray, centres: HostArray, dtype: Any) -> HostArray:
    """Measure from rows to centres by differences, which beat products for a few features."""
    out, wide = np.empty((len(X), len(centres)), dtype), centres.astype(np.float64)
    blocks = list(spans(len(X), max(1, _CACHED_BYTES // (32 * len(centres)))))
    # No square of a float32 leaves float64's range, so there is nothing to check.
    measure = cdist if dtype == np.float32 else Metric().between_all

    def fill(task: slice) -> None:
        with np.errstate(over="ignore"):
            for part in blocks[task]:
                out[part] = measure(X[part], wide)

    parallel_map(fill, spans(len(blocks), 4 * _BLOCKS_PER_TASK))
    return out


def first_copies(rows: HostArray) -> HostArray:
    """Return the numbers of the rows that equal no earlier one."""
    firsts: dict[bytes, int] = {}
    for number, values in enumerate(rows):
        firsts.setdefault(values.tobytes(), number)
    return np.fromiter(firsts.values(), np.intp)


def _measured(X: HostArray, centres: HostArray) -> HostArray:
    if len(X) * centres.size <= _MEASURE_ALL:
        return np.asarray(Metric().between_all(X, centres).argmin(axis=1))
    return Index(centres, Metric()).nearest(CPU, X, 1).rows[:, 0]


class _Products:
    """Scores centres by ``|c|² - 2 x·c`` in one dtype, with the neighbours' bound on its error."""

    def __init__(self, centres: HostArray, dtype: np.dtype[Any], rows: int) -> None:
        limits, width = np.finfo(dtype), centres.shape[1]
        self._dtype, self._error = dtype, (2 * width + 32) * float(limits.eps)
        self._floor = 8 * (width + 4) * float(limits.tiny)
        # Beyond this a score could overflow, so such a point leaves its rows in doubt.
        self._largest = float(limits.max) / 16
        self._numbers: HostArray | None = None
        with np.errstate(all="ignore"):
            self._origin = _origin(centres, dtype)
            points = self._moved(centres)
            sizes = np.einsum("ij,ij->i", points, points)
            # Equal centres would leave all their rows in doubt.
            if rows >= len(centres) and len(np.unique(sizes)) < len(sizes):
                self._numbers = first_copies(centres)
                points, sizes = points[self._numbers], sizes[self._numbers]
            errors = self._error * sizes + self._floor
            self._is_usable = bool((sizes <= self._largest).all())
            # Halves, so that neither operand has to be doubled.
            self._points, self._low, self._slack = points, (sizes - errors) / 2, errors

    def labels(self, X: HostArray) -> HostArray:
        """Return each row's nearest centre, or ``DOUBTFUL``."""
        labels = np.full(len(X), DOUBTFUL, np.int32)
        count, width = self._points.shape
        most = _CACHED_BYTES // (self._dtype.itemsize * (count + width + 8))
        # BLAS packs the centres again for each block.
        most = max(most, min(_FEWEST_ROWS, 8 * count))
        choose = self._among_few if count <= _FEW_CENTRES else self._among_many

        def label(task: slice) -> None:
            rows, out = X[task], labels[task]
            room = np.empty(min(most, len(rows)) * count, self._dtype)
            with np.errstate(all="ignore"):
                for part in until_abandoned(spans(len(rows), most)):
                    points = self._moved(rows[part])
                    sizes = np.einsum("ij,ij->i", points, points)
                    slack = self._error * sizes + self._floor
                    found, sure = choose(points, slack, room[: len(points) * count])
                    sure &= sizes <= self._largest
                    found = found if self._numbers is None else self._numbers[found]
                    np.copyto(out[part], found, "unsafe", sure)

        if self._is_usable:
            parallel_map(label, spans(len(X), most * _BLOCKS_PER_TASK))
        return labels

    def _among_many(self, points: HostArray, slack: HostArray, room: HostArray) -> Any:
        scores = np.matmul(points, self._points.T, room.reshape(len(points), -1))
        scores -= self._low
        found = scores.argmax(axis=1)
        starts = np.arange(0, len(room), len(self._low))
        best = room[starts + found]
        room[starts + found] = -np.inf
        return found, best - (slack + self._slack[found]) > room[starts + scores.argmax(axis=1)]

    def _among_few(self, points: HostArray, slack: HostArray, room: HostArray) -> Any:
        """As ``_among_many``, with a line for each centre."""
        scores = np.matmul(self._points, points.T, room.reshape(-1, len(points)))
        scores -= self._low[:, None]
        # A pass is saved if the largest slack may stand for every centre's.
        if (largest := self._slack.max()) <= 4 * np.mean(slack):
            least = scores.max(axis=0) - (slack + largest)
        else:
            least = (scores - self._slack[:, None]).max(axis=0) - slack
        rivals = (scores >= least).view(np.uint8)
        numbers = np.arange(len(rivals), dtype=np.uint8)[:, None]
        return (rivals * numbers).max(axis=0), rivals.sum(axis=0, dtype=np.uint8) == 1

    def _moved(self, values: HostArray) -> HostArray:
        """Return these points less the origin, by columns if they are narrow."""
        order: Any = "F" if values.shape[1] < _FEW_FEATURES else "K"
        if self._origin is None:
            return values.astype(self._dtype, order, copy=False)
        if order == "K":
            return np.asarray(np.subtract(values, self._origin, dtype=self._dtype))
        moved = values.astype(self._dtype, order)
        moved -= self._origin
        return moved


def _origin(centres: HostArray, dtype: np.dtype[Any]) -> HostArray | None:
    """Return a typical centre if it lies far enough from zero to be worth subtracting."""
    sample = centres[:: ceil_div(len(centres), 8)].astype(np.float64)
    gaps = cdist(sample, sample, "sqeuclidean")
    gaps.sort(axis=1)
    typical = gaps[:, len(sample) // 2].argmin()
    spread, origin = gaps[typical, len(sample) // 2], sample[typical]
    # Float64 has digits to spare.
    is_far = origin @ origin > spread * (8 if dtype == np.float32 else 2**20)
    return origin.astype(dtype) if is_far else None
