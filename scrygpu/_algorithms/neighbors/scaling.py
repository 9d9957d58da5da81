"""Centres, scales and casts points, and bounds the error of distances between them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.neighbors.matrix import Matrix
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_SAMPLE = 63
_SAMPLED_VALUES = 2**16
_PIECE = 2**17
_TASK = 2**21
# A GPU's pow is a product of logarithms, each good to a few places in 2**23.
_POW_ROUNDINGS = 1024


@dataclass(frozen=True)
class Points:
    """Scaled coordinates, and each point's share of the error bound.

    For a query q and a row x, let the *score* be ``x.low - 2 q·x`` if p is 2, and
    ``x.low + |q - x|`` if not. Then their scaled distance, squared if p is 2, lies between
    ``score + q.low`` and that plus ``q.slack + x.slack``, however the score was rounded.
    """

    coordinates: HostArray
    low: HostArray
    slack: HostArray

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | HostArray) -> Self:
        return type(self)(self.coordinates[rows], self.low[rows], self.slack[rows])

    @property
    def terms(self) -> HostArray:
        """Return low and slack side by side, as kernels read them."""
        return np.column_stack([self.low, self.slack])


class Scaler:
    """Centres points and scales them by a power of two, to suit ``rows``. Any choice is exact."""

    def __init__(
        self, metric: Metric, rows: Matrix, dtype: DTypeLike, *, centred: bool = True
    ) -> None:
        self.metric = metric
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        limits, width = np.finfo(self.dtype.name), rows.shape[1]
        power = 1 if metric.p == math.inf else metric.p
        uses_pow = metric.p not in (1, 2, math.inf)
        self.error = (2 * width + 32 + uses_pow * _POW_ROUNDINGS) * float(limits.eps)
        """Times a point's size, is its share of a distance's error."""
        self.floor = (8 * (width + 4) * float(limits.tiny)) ** (1 if power == 2 else 1 / power)
        """What underflow can add to that."""
        self.reach = 2.0 ** ((limits.maxexp - 32) / power - 1)
        self.unbounded = 2.0 ** (limits.maxexp - 4)
        """Above every score: the slack of a point that had to be pulled in to ``reach``."""
        centre, spread, off_centre = _survey(rows)
        self.centre = centre if centred and off_centre else None
        moderate = 2.0**-20 < spread < 2.0**20 and not uses_pow
        # The bound must also hold for distances as float64 measures them. So whatever overflows
        # there must be out of reach here, and what underflows there must be under the floor.
        if metric.squared:
            lowest, highest = math.log2(self.reach) - 500, (1074 + limits.minexp) // 2
        else:
            lowest = math.log2(self.reach) - 1020
            highest = min(900, 1074 + (limits.minexp - limits.nmant) // 2)
        exponent = min(max(-math.frexp(spread)[1], math.ceil(lowest)), highest)
        self.scale = 1.0 if moderate else math.ldexp(1, exponent)

    def points(self, values: HostArray) -> Points:
        """Return these rows scaled, with their error terms. Unchanged rows are not copied."""
        coordinates, sizes, far = self.coordinates(values)
        return Points(coordinates, *self.error_terms(sizes, far))

    def error_terms(self, sizes: HostArray, far: Any, times: float = 1) -> list[HostArray]:
        """Return ``low`` and ``slack`` for points with these norms, and ``times`` the error."""
        error = times * self.error * sizes + self.floor
        low = sizes - error if self.metric.p == 2 else -error
        return [low.astype(self.dtype), np.where(far, self.unbounded, 2 * error).astype(self.dtype)]

    def is_far(self, sizes: HostArray) -> HostArray:
        return np.asarray(~(sizes <= self.reach ** (2 if self.metric.p == 2 else 1)))

    def coordinates(self, values: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """Return the coordinates, each row's norm (squared if p is 2), and which rows are far.

        A far row, whose powers could overflow, is clipped to a box. That brings no two points
        further apart, so lower bounds still hold.
        """
        count, width = values.shape
        as_is = self.centre is None and self.scale == 1 and values.dtype == self.dtype
        as_is = as_is and values.flags.c_contiguous and values.flags.aligned
        coordinates = values if as_is else np.empty(values.shape, self.dtype)
        sizes = np.empty(count)

        def convert(task: slice) -> None:
            source, target, own_sizes = values[task], coordinates[task], sizes[task]
            with np.errstate(over="ignore", under="ignore"):
                for part in spans(len(source), max(1, _PIECE // width)):
                    if not as_is:
                        target[part] = self._moved(source[part])
                    own_sizes[part] = self._sizes(target[part])

        parallel_map(convert, spans(count, max(1, _TASK // width)))
        far = self.is_far(sizes)
        if far.any():
            coordinates = values.copy() if as_is else coordinates
            coordinates[far] = np.clip(coordinates[far], -self.reach, self.reach)
            sizes[far] = self._sizes(coordinates[far])
        return coordinates, sizes, far

    def limits(self, distances: HostArray | float, low: HostArray) -> HostArray:
        """Return, for queries with these ``low`` terms, the most that a row in reach can score."""
        metric = self.metric
        with np.errstate(over="ignore", under="ignore"):
            reach = np.float64(distances) * self.scale
            if metric.p == 2:
                reach = reach * (self.scale * (1 + metric.cosine) if metric.squared else reach)
        limits: HostArray = np.minimum(reach - low, self.unbounded / 2)
        return limits.astype(self.dtype)

    def _moved(self, values: HostArray) -> HostArray:
        if self.centre is None and self.scale == 1:
            return values
        # In float64, and in the order that cannot overflow on the way to a result within reach.
        moved = values.astype(np.float64)
        if self.scale < 1:
            moved *= self.scale
        if self.centre is not None:
            moved -= self.centre * min(self.scale, 1)
        if self.scale > 1:
            moved *= self.scale
        return moved

    def _sizes(self, coordinates: HostArray) -> HostArray:
        if self.metric.p == 2:
            if coordinates.shape[1] >= 64:  # BLAS's dot, which costs a call for each row
                return np.asarray(np.vecdot(coordinates, coordinates))
            return np.asarray(np.einsum("ij,ij->i", coordinates, coordinates))
        return np.asarray(np.linalg.norm(coordinates, self.metric.p, axis=1))


def _survey(rows: Matrix) -> tuple[HostArray, float, bool]:
    """Return a typical row, the typical spread about it, and whether the origin is far from it.

    Medians of a sample, so that sentinel values move neither.
    """
    count = min(len(rows), _SAMPLE, max(7, _SAMPLED_VALUES // max(1, rows.shape[1])))
    picked = np.linspace(0, len(rows) - 1, count).astype(np.intp)
    sample = rows[picked].astype(np.float64)
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(all="ignore"):
        offsets = sample - centre
        spreads = np.sort(np.abs(offsets).max(axis=1))
        spreads = spreads[spreads > 0]
        if not len(spreads):
            return centre, 1.0, bool(centre.any())
        spread = min(float(spreads[(len(spreads) - 1) // 2]), 1e308)
        typical = np.sort(np.square(offsets / spread).sum(axis=1))[len(sample) // 2]
        return centre, spread, bool(np.square(centre / spread).sum() > 8 * max(typical, 1))
