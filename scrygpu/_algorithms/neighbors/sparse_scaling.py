"""Scales and casts sparse points, and bounds the error of distances between them."""

import math

import numpy as np

from scrygpu._algorithms.neighbors.sparse_metric import (
    SparseMetric,
    SparsePoints,
    for_entries,
    row_sums,
)
from scrygpu._algorithms.neighbors.ties import SLACK_PER_GAP, Grid
from scrygpu._kernels.sparse.product import roundings
from scrygpu._runtime.program import HostArray

UNBOUNDED = 2.0**124
"""Above every score: the slack of a point that had to be clipped."""

_REACH = 2.0**40
# No product of two values vanishes, so a sum of magnitudes is 0 only if no column is shared.
_LEAST = 2.0**-60
_FLOOR = 2.0**-64
_SAMPLE = 1024


class SparseScaler:
    """Gives points the float32 values and the terms that :class:`Points` describes."""

    def __init__(self, metric: SparseMetric) -> None:
        self._cosine, rows = metric.cosine, metric.rows
        sample = np.abs(_sampled(rows.moved.data))
        is_free = self._cosine or not len(sample)
        self._scale = 1.0 if is_free else math.ldexp(1, -math.frexp(np.median(sample))[1])
        self._scale = min(max(self._scale, 2.0**-250), 2.0**250)
        self._roundings = roundings(int(np.diff(rows.moved.indptr).max()))
        self._rows = rows
        self._grid = Grid.of(_sampled(rows.given.data))
        if self._grid and not self._grid.holds(rows.given.data).all():
            self._grid = None

    def scaled(self, points: SparsePoints) -> tuple[HostArray, HostArray]:
        """Return the entries' values, and each point's (low, slack)."""
        X, far = points.moved, np.zeros(len(points), bool)
        with np.errstate(under="ignore"):
            if self._cosine:
                # A zero vector counts as a unit vector that shares no column with any other.
                sizes = np.ones(len(points))
                values = X.data / for_entries(X, np.sqrt(points.squares))
            else:
                sizes = points.squares * self._scale**2
                values = np.multiply(X.data, self._scale, dtype=np.float64)
                if (far := sizes > _REACH**2).any():
                    values = np.clip(values, -_REACH, _REACH)
                    sizes[far] = row_sums(X, np.square(values))[far]
            single = values.astype(np.float32)
        tiny = np.abs(single) < _LEAST
        single[tiny] = np.copysign(_LEAST, X.data[tiny])
        terms = np.minimum(np.diff(X.indptr), self._roundings)
        error = (1.01 * terms + 16) * 2.0**-23 * sizes + _FLOOR
        slack = np.where(far, UNBOUNDED, 2 * error)
        return single, np.column_stack([sizes - error, slack]).astype(np.float32)

    def limits(self, radius: float, low: HostArray) -> HostArray:
        """Return, for queries with these ``low`` terms, the most that a row in reach can score."""
        with np.errstate(over="ignore", under="ignore"):
            reach = 2 * np.float64(radius) if self._cosine else np.square(radius * self._scale)
        return np.asarray(np.minimum(reach - low, UNBOUNDED / 2), np.float32)

    def gap(self, row_slack: float) -> float:
        """Return a gap between unequal distances that these rows' slack allows, or else 0."""
        if self._grid is None:
            return 0.0
        # With room for queries of twice the slack.
        least = 2 * row_slack / SLACK_PER_GAP
        gap = least if self._cosine else (self._grid.unit * self._scale) ** 2
        return gap if least / 2 <= gap < _REACH else 0.0

    def keep_gap(self, queries: SparsePoints, slack: HostArray, gap: float) -> HostArray:
        """Return the queries whose unequal distances surely lie ``gap`` apart."""
        if not gap or self._grid is None:
            return np.zeros(len(queries), bool)
        strays = row_sums(queries.given, 1.0 * ~self._grid.holds(queries.given.data))
        keeps = (strays == 0) & (slack <= SLACK_PER_GAP * gap)
        if self._cosine and len(theirs := self._rows.squares[self._rows.squares > 0]):
            # In units, a squared cosine is a whole number over the product of these.
            square = self._grid.unit**2
            own, most = np.rint(queries.squares / square), np.rint(theirs.max() / square)
            with np.errstate(over="ignore"):
                is_even = np.rint(theirs.min() / square) == most
                keeps &= gap * (np.sqrt(own * most) / 2 if is_even else own * most * most) <= 1
        return np.asarray(keeps)


def _sampled(values: HostArray) -> HostArray:
    return values[:: max(1, len(values) // _SAMPLE) | 1]
