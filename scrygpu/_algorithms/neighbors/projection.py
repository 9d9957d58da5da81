"""Rules rows out by their distance along a few principal axes, which is never the longer one.

Images and many embeddings vary mostly along a few axes. Products of those coordinates alone then
leave each query a few hundred rows to score in full. The axes only decide how few: any would do.
"""

import math

import numpy as np

from scrygpu._algorithms.neighbors.host_scan import HostScan
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.neighbors.ranking import (
    Neighbours,
    best_of,
    by_query,
    places_of_lowest,
    runs,
    true_counts,
)
from scrygpu._algorithms.neighbors.scaling import Points, Scaler
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_FEWEST_QUERIES, _FEWEST_ROWS, _FEWEST_AXES, _MOST_AXES = 512, 2**14, 32, 88
_MOST_VALUES = 5 * 2**20
_SAMPLED_ROWS, _SAMPLED_VALUES = 1024, 2**20
# With more of the variance than this off the axes, they rule out too little.
_MOST_LEFT = 0.2
# A query lists one row in this many. If it needs more, a full scan is as quick.
_LISTED = 32
_BLOCK, _TILE = 128, 2**19
# Listed rows are scored in batches, each against one query, a cache's worth at a time.
_BATCH, _PIECE = 32, 2**18


def nearest_by_axes(scan: HostScan, queries: HostArray, k: int, out: Neighbours) -> HostArray:
    """Fill ``out`` where that pays, and return the queries that are left to ``scan``."""
    (rows, width), everyone = scan.rows.shape, np.arange(len(queries))
    count = min(_MOST_AXES, width // 8, _MOST_VALUES // rows)
    if len(queries) < _FEWEST_QUERIES or rows < max(_FEWEST_ROWS, 32 * _LISTED * k):
        return everyone
    if count < _FEWEST_AXES or (axes := _principal_axes(scan, count)) is None:
        return everyone
    projection = _Projection(scan, axes)
    if not projection.is_bounded:
        return everyone

    misses: list[int] = []

    def search(part: slice) -> HostArray:
        if sum(misses) > 0:  # most queries so far needed the full scan after all
            return everyone[part]
        left = projection.nearest(queries[part], k, out[part])
        misses.append(2 * len(left) - len(everyone[part]))
        return left + int(part.start)

    return np.concatenate(parallel_map(search, spans(len(queries), _BLOCK)))


def _principal_axes(scan: HostScan, count: int) -> HostArray | None:
    """Return orthonormal columns that hold most of a sample's variance, if so few can."""
    size = max(4 * count, min(_SAMPLED_ROWS, _SAMPLED_VALUES // scan.rows.shape[1]))
    sample = scan.scaler.points(sample_of(scan.rows, size)).coordinates
    sample = sample - sample.mean(axis=0)
    sample /= np.abs(sample).max() or 1
    sample /= np.linalg.norm(sample) or 1
    axes: HostArray = sample[:: max(1, len(sample) // count)][:count].T
    for _ in range(2):
        axes = np.linalg.qr((sample.T @ (sample @ axes)).astype(np.float64))[0].astype(np.float32)
        if np.square(sample @ axes).sum() < 1 - _MOST_LEFT:
            return None
    return axes


class _Projection:
    """The scan's points along ``axes``. docs/internals/precision.md derives the bound."""

    def __init__(self, scan: HostScan, axes: HostArray) -> None:
        self._scan, self._axes, (rows, width) = scan, axes, scan.rows.shape
        # The last column holds `low`, so that a product adds it.
        self._terms = np.empty((rows, axes.shape[1] + 1), np.float32)
        self._low, self._slack = np.empty((2, rows), np.float32)
        sample = sample_of(np.arange(rows), 64 * _LISTED)
        some = scan.points_at(sample[::32]).coordinates @ axes
        self._scaler = Scaler(Metric(), some, np.float32, centred=False)

        def project(part: slice) -> bool:
            points = scan.points_at(part)
            own = self._scaler.points(points.coordinates @ axes)
            self._low[part], self._slack[part] = points.low, points.slack
            self._terms[part, :-1], self._terms[part, -1] = own.coordinates, own.low
            return bool(max(points.slack.max(), own.slack.max()) < scan.scaler.unbounded)

        self.is_bounded = all(parallel_map(project, spans(rows, max(1, 2**21 // width))))
        self._sample = self._terms[sample]
        # How far rounding can move a projected point, as a share of the point's length.
        self._drift = (math.sqrt(axes.shape[1]) + 1) * (width + 8) * 2.0**-23

    def nearest(self, queries: HostArray, k: int, out: Neighbours) -> HostArray:
        """Fill ``out``, and return the queries whose lists were too short."""
        scan, scaler = self._scan, self._scan.scaler
        own = scaler.points(queries)
        projected = self._scaler.points(own.coordinates @ self._axes)
        cuts, rows, scores = self._lists(projected, 3 * k)
        each = np.arange(len(queries))

        # The likeliest rows bound the k-th distance, and that bounds the projected distance.
        likely = places_of_lowest(scores, 3 * k)
        most = self._scored(own, each.repeat(3 * k), rows.take(likely).ravel(), k)[1]
        last = np.sqrt(np.maximum(most.astype(np.float64) + own.low, 0))
        lengths = np.sqrt(np.maximum(own.low.astype(np.float64) + own.slack, 0))
        reach = last + 2 * self._drift * (lengths + last) + 2.0**-60
        limits = self._scaler.limits(reach, projected.low)
        sure = (limits <= cuts) & (scores.take(likely).max(axis=1) < np.inf)
        sure &= np.maximum(own.slack, projected.slack) < scaler.unbounded
        limits[~sure] = -np.inf

        places = np.flatnonzero(scores <= limits[:, None])
        i, j = places // scores.shape[1], rows.take(places).astype(np.intp)
        lower, most = self._scored(own, i, j, k)
        kept = lower <= most[i]
        sure &= np.bincount(i[kept], minlength=len(each)) <= 4 * k + 64
        kept &= sure[i]
        settled, best = best_of(scan.metric, queries, i[kept], scan.rows, j[kept], k)
        out[settled] = best
        return np.flatnonzero(~sure)

    def _scored(
        self, own: Points, i: HostArray, j: HostArray, k: int
    ) -> tuple[HostArray, HostArray]:
        """Return these pairs' full scores, and the most that a query's k nearest can score."""
        scan, counts, width = self._scan, np.bincount(i, minlength=len(own)), len(self._axes)
        batches = (counts + _BATCH - 1) // _BATCH
        places, owners = (
            runs(_BATCH * (np.cumsum(batches) - batches), counts),
            np.arange(len(own)).repeat(batches),
        )
        rows, products = (
            np.zeros((len(owners), _BATCH), np.intp),
            np.empty((len(owners), _BATCH, 1), np.float32),
        )
        rows.put(places, j)
        block = np.empty((max(1, _PIECE // (_BATCH * width)), _BATCH, width), np.float32)
        for part in until_abandoned(spans(len(owners), len(block))):
            picked = block[: part.stop - part.start]
            if scan.points is None:
                picked = scan.points_at(rows[part].ravel()).coordinates.reshape(picked.shape)
            else:
                scan.points.coordinates.take(rows[part], 0, picked, "clip")
            np.matmul(picked, own.coordinates[owners[part], :, None], products[part])
        scores = self._low[j] - 2 * products.take(places)
        uppers = by_query(i, scores + self._slack[j], len(own), k, np.inf)
        return scores, np.partition(uppers, k - 1, axis=1)[:, k - 1] + own.slack

    def _lists(self, own: Points, least: int) -> tuple[HostArray, HostArray, HostArray]:
        """Return a cut for each query, and tables of the rows within it and of their scores."""
        count, place = len(own), len(self._sample) // _LISTED
        left = np.column_stack([-2 * own.coordinates, np.ones(count, np.float32)])
        cuts = np.partition(left @ self._sample.T, place, axis=1)[:, place].copy()
        room, filled = max(least, 3 * len(self._terms) // (2 * _LISTED)), np.zeros(count, np.intp)
        rows, scores = np.zeros((count, room), np.int32), np.full((count, room), np.inf, np.float32)
        block = np.empty(_TILE, np.float32)
        for part in until_abandoned(spans(len(self._terms), _TILE // _BLOCK)):
            terms = self._terms[part]
            tile = np.matmul(left, terms.T, block[: count * len(terms)].reshape(count, -1))
            mask = tile <= cuts[:, None]
            counts = true_counts(mask)
            # Ties at the cut could list every row, so a query whose list is full is given up.
            if (full := filled + counts > room).any():
                mask[full], counts[full], cuts[full] = False, 0, -np.inf
            places, ends = np.flatnonzero(mask), runs(room * np.arange(count) + filled, counts)
            scores.ravel()[ends] = tile.take(places)
            rows.ravel()[ends] = places - np.repeat(
                len(terms) * np.arange(count) - part.start, counts
            )
            filled += counts
        return cuts, rows, scores
