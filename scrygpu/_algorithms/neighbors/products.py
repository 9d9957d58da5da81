"""Squared distances from float64 products, each with a bound on its error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._algorithms.neighbors.views import UnitRows
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**16
_SAMPLE = 96
_SAMPLED_VALUES = 2**16
_MOST_CENTRES = 48
# About several centres, a sum errs by this many times the rows' usual shares. See precision.md.
_SEVERAL_CENTRES = 3
# Below this many differences, measuring every doubtful pair costs less than looking for centres.
_WORTH_A_SAMPLE = 2**21


@dataclass(frozen=True)
class Operand:
    """Rows as a product takes them."""

    coordinates: HostArray
    error: HostArray
    """Each row's share of the error of a squared distance."""
    terms: HostArray
    marks: HostArray
    """One row's ``terms`` times another's ``marks`` is what the first adds to their sum."""

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(x[rows] for x in vars(self).values()))


class Products:
    """Multiplies rows about the origin, one centre or several, as a sample shows them to need.

    A sum is *doubtful* if its bound is above ``tolerance`` times itself. In a tight cluster all
    are, unless its rows are taken about a centre within it.
    """

    def __init__(self, metric: Metric, queries: Any, rows: Any, tolerance: float) -> None:
        self.metric, self.tolerance = metric, tolerance
        self.scaler = Scaler(metric, rows, np.float64, centred=False)
        self._centres: HostArray | None = None
        self.doubt = 1.0
        """The share of a sample's sums that several centres leave doubtful, or 1 without them."""
        if len(queries) * rows.size > _WORTH_A_SAMPLE:
            self._choose_centres(queries, rows)

    def operand(self, values: Any, rows: slice = slice(None)) -> Operand:
        scaler = self.scaler
        if self._centres is not None:
            return self._about_centres(np.asarray(values[rows], np.float64), self._centres)
        if isinstance(values, UnitRows) and scaler.centre is None and scaler.scale == 1:
            coordinates = values.roughly(rows, np.float64)
            sizes, far = np.ones(len(coordinates)), np.zeros(len(coordinates), bool)
        else:
            coordinates, sizes, far = scaler.coordinates(values[rows])
        error = np.where(far, np.inf, scaler.error * sizes + scaler.floor)
        return Operand(coordinates, error, sizes[:, None], np.ones((len(sizes), 1)))

    def sums(self, a: Operand, b: Operand, out: HostArray | None = None) -> HostArray:
        """Return the scaled squared distances. If ``a is b``, they are symmetric and half price."""
        x, y = a.coordinates, b.coordinates
        if a is not b and 2 * x.shape[1] < min(len(x), len(y)):
            left, right = np.hstack([-2 * x, a.terms, a.marks]), np.hstack([y, b.marks, b.terms])
            return np.asarray(np.matmul(left, right.T, out))
        # Doubling rounds nothing, so whichever of the three is smallest can take it.
        double_after = a is b or max(len(x), len(y)) < x.shape[1]
        if not double_after:
            x, y = (-2 * x, y) if len(x) < len(y) else (x, -2 * y)
        sums: HostArray = np.matmul(x, y.T, out)
        self.complete(sums, a, b, doubled=not double_after)
        return sums

    def complete(self, sums: HostArray, a: Operand, b: Operand, *, doubled: bool = False) -> None:
        """Turn the products of these rows into squared distances, in place."""
        left, right = np.hstack([a.terms, a.marks]), np.hstack([b.marks, b.terms]).T.copy()
        for part in spans(len(sums), max(1, _PIECE // sums.shape[1])):
            if not doubled:
                sums[part] *= -2
            sums[part] += left[part] @ right

    def distances(
        self, sums: HostArray, a: Operand, b: Operand, measure: Callable[..., HostArray]
    ) -> HostArray:
        """Turn sums into distances, in place. ``measure(i, j)`` gives the doubtful ones."""
        i, j = below(sums, a.error / self.tolerance, b.error / self.tolerance)
        sums[i, j] = 0
        distances = self.metric.from_power_sums(sums, self.scaler.scale)
        distances[i, j] = measure(i, j)
        return distances

    def _choose_centres(self, queries: Any, rows: Any) -> None:
        count = max(8, min(_SAMPLE, _SAMPLED_VALUES // rows.shape[1]))
        sample, own = sample_of(rows, count), sample_of(queries, count, seed=1)
        # A centre costs a measurement for each row, and saves one for each doubtful pair.
        price = (len(queries) + len(rows)) / (len(queries) * len(rows))
        doubtful = self._doubts(own, sample)
        if doubtful.mean() <= 2 * price + 1 / len(rows):
            return
        plain, self.scaler = self.scaler, Scaler(self.metric, rows, np.float64)
        if self.scaler.centre is not None:
            doubtful = self._doubts(own, sample)
        centres: list[HostArray] = []
        while len(centres) < _MOST_CENTRES:
            counts = doubtful.sum(axis=0)
            cluster = doubtful[:, counts.argmax()].copy()
            if doubtful[cluster].sum() <= max(2, price * doubtful.size):
                break
            centres.append(own[cluster.argmax()])
            doubtful[cluster] = False
        if centres and plain.scale == 1:
            points = np.array(centres, np.float64)
            apart = Metric(squared=True).between_all(points, points)
            # Centres must be in reach, and so far apart that no square between them underflows.
            if np.abs(points).max() < 2.0**400 and np.count_nonzero(apart < 1e-200) == len(points):
                self.scaler, self._centres, self._apart = plain, points, apart
                self.doubt = float(doubtful.mean())

    def _doubts(self, queries: HostArray, rows: HostArray) -> HostArray:
        a, b = self.operand(queries), self.operand(rows)
        return np.asarray(~(self.sums(a, b) * self.tolerance >= a.error[:, None] + b.error))

    def _about_centres(self, values: HostArray, centres: HostArray) -> Operand:
        scaler, to_centres = self.scaler, Metric(squared=True).between_all(centres, values).T.copy()
        nearest, sizes = to_centres.argmin(axis=1), to_centres.min(axis=1)
        far, offsets = scaler.is_far(to_centres.max(axis=1)), centres[nearest]
        with np.errstate(over="ignore"):
            np.subtract(values, offsets, out=offsets)
            error = _SEVERAL_CENTRES * (scaler.error * sizes + scaler.floor)
        # Two copies of a centre are at exactly 0.
        zero = np.flatnonzero(sizes == 0)
        error[zero[~offsets[zero].any(axis=1)]] = 0
        offsets[far], to_centres[far], error[far] = 0, 0, np.inf
        terms = to_centres - self._apart[nearest] / 2
        return Operand(offsets, error, terms, np.eye(len(centres))[nearest])


def sample_of(values: Any, count: int, seed: int = 0) -> HostArray:
    """Return up to ``count`` rows, in order, spaced so that no period in the rows can hide any."""
    if len(values) <= count:
        return np.asarray(values[:])
    shifts = (np.arange(1, count + 1) * (seed + 1) * 0.6180339887498949) % 1
    edges = np.arange(count + 1) * len(values) // count
    return np.asarray(values[edges[:-1] + (shifts * np.diff(edges)).astype(np.intp)])


def below(sums: HostArray, left_least: HostArray, right_least: HostArray) -> tuple[HostArray, ...]:
    """Return the places of the sums that are below their row's and column's least, together."""
    if sums.min() >= left_least.max() + right_least.max():
        return np.empty(0, np.intp), np.empty(0, np.intp)
    # One comparison against the typical column rules out nearly all.
    ninth_decile = len(right_least) * 9 // 10
    usual = 4 * np.partition(right_least, ninth_decile)[ninth_decile]
    mask = sums < (left_least + usual)[:, None]
    if np.count_nonzero(mask) > mask.size // 64 or (right_least > usual).any():
        np.less(sums, left_least[:, None] + right_least, out=mask)
    i, j = np.divmod(np.flatnonzero(mask), sums.shape[1])
    low = sums[i, j] < left_least[i] + right_least[j]
    return i[low], j[low]
