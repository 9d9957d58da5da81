"""Rules rows out by their distance along a few principal axes, which is never the longer one.

Images and many embeddings vary mostly along a few axes. Products of those coordinates alone then
leave each query a few hundred rows to score in full. The axes only decide how few: any would do.
"""

import math

import numpy as np

from scrygpu._algorithms.neighbors.host_scan import HostScan
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.neighbors.ranking import Neighbours, best_of, true_counts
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
_TRIAL, _BLOCK, _TILE = 32, 128, 2**19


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

    def search(part: slice) -> HostArray:
        return projection.nearest(queries[part], k, out[part]) + int(part.start)

    if len(left := search(slice(0, _TRIAL))) > _TRIAL // 2:
        return np.concatenate([left, everyone[_TRIAL:]])
    parts = (slice(p.start + _TRIAL, p.stop + _TRIAL) for p in spans(len(queries) - _TRIAL, _BLOCK))
    return np.concatenate([left, *parallel_map(search, parts)])


def _principal_axes(scan: HostScan, count: int) -> HostArray | None:
    """Return orthonormal columns that hold most of a sample's variance, if so few can."""
    size = max(4 * count, min(_SAMPLED_ROWS, _SAMPLED_VALUES // scan.rows.shape[1]))
    sample = scan.scaler.points(sample_of(scan.rows, size)).coordinates.astype(np.float64)
    sample -= sample.mean(axis=0)
    sample /= np.linalg.norm(sample) or 1
    axes = sample[:: max(1, len(sample) // count)][:count].T
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
        if np.square(sample @ axes).sum() < 1 - _MOST_LEFT:
            return None
    return axes.astype(np.float32)


class _Projection:
    """The scan's points along ``axes``. docs/internals/precision.md derives the bound."""

    def __init__(self, scan: HostScan, axes: HostArray) -> None:
        self._scan, self._axes, (rows, width) = scan, axes, scan.rows.shape
        coordinates = np.empty((rows, axes.shape[1]), np.float32)

        def project(part: slice) -> bool:
            points = scan.points_at(part)
            np.matmul(points.coordinates, axes, coordinates[part])
            return bool(points.slack.max() < scan.scaler.unbounded)

        in_reach = all(parallel_map(project, spans(rows, max(1, 2**20 // width))))
        self._scaler = Scaler(Metric(), coordinates, np.float32, centred=False)
        self._points = self._scaler.points(coordinates)
        self._sample = self._points[sample_of(np.arange(rows), 64 * _LISTED)]
        self.is_bounded = in_reach and self._points.slack.max() < self._scaler.unbounded
        # How far rounding can move a projected point, as a share of the point's length.
        self._drift = (math.sqrt(axes.shape[1]) + 1) * (width + 8) * 2.0**-23

    def nearest(self, queries: HostArray, k: int, out: Neighbours) -> HostArray:
        """Fill ``out``, and return the queries whose lists were too short."""
        scan, scaler = self._scan, self._scan.scaler
        own = scaler.points(queries)
        projected = self._scaler.points(own.coordinates @ self._axes)
        cuts, lists = self._lists(projected)
        lengths = np.sqrt(np.maximum(own.low.astype(np.float64) + own.slack, 0))
        found = []

        def bounds(query: int, rows: HostArray) -> tuple[HostArray, float]:
            """Return these rows' scores, and the most that one of the k nearest can score."""
            points = scan.points_at(rows)
            scores = points.low - 2 * (points.coordinates @ own.coordinates[query])
            return scores, float(
                np.partition(scores + points.slack, k - 1)[k - 1] + own.slack[query]
            )

        for query in until_abandoned(range(len(queries))):
            rows = np.concatenate([tile[0][tile[2][query] : tile[2][query + 1]] for tile in lists])
            scores = np.concatenate(
                [tile[1][tile[2][query] : tile[2][query + 1]] for tile in lists]
            )
            limit = np.inf
            if len(rows) > 3 * k and own.slack[query] < scaler.unbounded:
                most = bounds(query, rows[np.argpartition(scores, 3 * k)[: 3 * k]])[1]
                last = math.sqrt(max(0, most + float(own.low[query])))
                reach = last + self._drift * (2 * lengths[query] + 2 * last) + 2.0**-60
                limit = self._scaler.limits(reach, projected.low[query])
            if limit <= cuts[query] and len(rows := rows[scores <= limit]) >= k:
                scores, most = bounds(query, rows)
                rows = rows[scores <= most]
                found.append(rows if len(rows) <= 4 * k + 64 else rows[:0])
            else:
                found.append(rows[:0])
        counts = np.fromiter(map(len, found), np.intp, len(found))
        i = np.repeat(np.arange(len(found)), counts)
        settled, best = best_of(scan.metric, queries, i, scan.rows, np.concatenate(found), k)
        out[settled] = best
        return np.flatnonzero(counts == 0)

    def _lists(self, own: Points) -> tuple[HostArray, list[tuple[HostArray, HostArray, list[int]]]]:
        """Return a cut for each query, and by tile the rows within it, their scores and ends."""
        doubled, sample, count = -2 * own.coordinates, self._sample, len(own)
        place = len(sample) // _LISTED
        cuts = np.partition(doubled @ sample.coordinates.T + sample.low, place, axis=1)[:, place]
        lists, totals = [], np.zeros(count, np.intp)
        for part in until_abandoned(spans(len(self._points), _TILE // _BLOCK)):
            points = self._points[part]
            scores = doubled @ points.coordinates.T
            scores += points.low
            mask = scores <= cuts[:, None]
            places, counts = np.flatnonzero(mask), true_counts(mask)
            rows = places - np.repeat(len(points) * np.arange(count) - part.start, counts)
            lists.append(
                (rows.astype(np.int32), scores.take(places), [0, *np.cumsum(counts).tolist()])
            )
            # Ties at the cut could list every row, so such a query is given up.
            totals += counts
            cuts[totals > 3 * len(self._points) // _LISTED] = -np.inf
        return cuts, lists
