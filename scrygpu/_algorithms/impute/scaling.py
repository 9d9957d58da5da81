"""Centres and scales rows with gaps, and bounds the error of the scores between them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._runtime.program import HostArray

_SAMPLE = 63


class Bound(NamedTuple):
    """A score is off by at most ``relative`` times its value, plus its query's own error.

    That is ``absolute`` times the square of the query's largest coordinate, plus ``floor``.
    """

    relative: float
    absolute: float
    floor: float
    trusted: float
    """A score above this may come from a clipped row, and is then only a lower bound."""

    @property
    def factor(self) -> float:
        """The k nearest score at most this times the k-th score, plus their query's slack."""
        return (1 + self.relative) / (1 - self.relative)

    def slacks(self, coordinates: HostArray) -> HostArray:
        largest = np.abs(coordinates).max(axis=1).astype(np.float64) ** 2
        slacks = (1 + self.factor) * (self.absolute * largest + self.floor)
        return np.where(largest < self.trusted, slacks, 2 * self.trusted)


class Scaler:
    """Moves a typical row of ``table`` to the origin, and its typical spread to about one."""

    def __init__(self, table: HostArray) -> None:
        sample = sample_of(table, _SAMPLE).astype(np.float64)
        self.width, counts = table.shape[1], np.count_nonzero(~np.isnan(sample), axis=0)
        self.centre = np.sort(sample, axis=0)[counts // 2, np.arange(self.width)]
        rare = np.flatnonzero(counts == 0)
        self.centre[rare] = table[np.isnan(table[:, rare]).argmin(axis=0), rare]
        spreads = np.fmax.reduce(np.abs(sample - self.centre), axis=1)
        spreads = np.sort(spreads[spreads > 0])
        exponent = math.frexp(spreads[(len(spreads) - 1) // 2])[1] if len(spreads) else 0
        self.scale = math.ldexp(1, -max(exponent, -900))

    def coordinates(self, values: HostArray, dtype: DTypeLike) -> tuple[HostArray, HostArray]:
        """Return the coordinates, which are zero where missing, and which of them are present.

        They are clipped to a box in which no sum of squares overflows.
        """
        with np.errstate(over="ignore", under="ignore"):
            moved = (values - self.centre) * self.scale
            missing = np.isnan(moved)
            np.copyto(moved, 0, where=missing)
            reach = _reach(dtype)
            return np.clip(moved, -reach, reach, out=moved).astype(dtype, copy=False), ~missing

    def bound_of_products(self, dtype: DTypeLike) -> Bound:
        """For a² + b² - 2ab, which errs by ``error`` (a² + b²), where b² ≤ 2a² + 2(a - b)²."""
        error = (3 * self.width + 16) * float(np.finfo(np.dtype(dtype).name).eps)
        return self._bound(dtype, 3 * error, 3 * error)

    def bound_of_differences(self) -> Bound:
        """For float32's (a - b)². The cast adds 4 u |a| |a - b|, which both terms share."""
        unit, share = 2.0**-24, 2.0**-15
        return self._bound(np.float32, share + (2 * self.width + 32) * unit, 5 * unit**2 / share)

    def _bound(self, dtype: DTypeLike, relative: float, absolute: float) -> Bound:
        floor = 64 * float(np.finfo(np.dtype(dtype).name).tiny)
        return Bound(relative, absolute, floor, (_reach(dtype) / 4) ** 2 / self.width)


def _reach(dtype: DTypeLike) -> float:
    return 2.0**50 if np.dtype(dtype) == np.float32 else 2.0**480
