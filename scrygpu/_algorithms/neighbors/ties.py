"""Finds what lets a GPU break ties itself: copies of a row, and distances that come in steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from scrygpu._algorithms.neighbors.copies import originals_of
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

SLACK_PER_GAP = 0.2
"""With each point's slack below this share of the gap, ties score within half a gap of each other,
and other pairs do not."""

_SAMPLE = 63
# Within this many doublings of 1, no power of a unit leaves float64's range.
_MODERATE = 200


def earlier_copies(
    keys: HostArray, are_equal: Callable[[HostArray, HostArray], HostArray], most: int
) -> HostArray:
    """Return, for each row, a number of earlier rows that are surely equal to it.

    Equal rows should have equal ``keys``. ``are_equal`` compares up to ``most`` pairs at a time.
    """
    order = np.argsort(keys, kind="stable")
    alike = np.flatnonzero(keys[order[1:]] == keys[order[:-1]]) + 1
    repeats, places = np.zeros(len(keys), bool), np.arange(len(keys))
    for part in spans(len(alike), most):
        repeats[alike[part]] = are_equal(order[alike[part]], order[alike[part] - 1])
    copies = np.empty(len(keys), np.int32)
    copies[order] = places - np.maximum.accumulate(np.where(repeats, 0, places))
    return copies


def dense_copies(X: HostArray) -> HostArray:
    """Return :func:`earlier_copies` of a dense matrix."""
    return earlier_copies(originals_of(X), lambda a, _: np.ones(len(a), bool), len(X))


@dataclass(frozen=True)
class Grid:
    """Values whose distances float64 ties exactly where they are equal.

    They are either whole multiples of a ``unit`` that is a power of two, or only 0 and the unit.
    """

    unit: float

    @classmethod
    def of(cls, values: HostArray) -> Self | None:
        """Return the coarsest grid that these few values lie on, if it is not too fine for use."""
        values = np.unique(values[values != 0]).astype(np.float64)
        if not len(values):
            return cls(1.0)
        fractions, exponents = np.frexp(values)
        if np.abs(exponents).max() > _MODERATE:
            return None
        if len(values) == 1:
            return cls(float(values[0]))
        digits = np.ldexp(fractions, 53).astype(np.int64)
        unit = float(np.ldexp((digits & -digits).astype(np.float64), exponents - 53).min())
        return cls(unit) if np.abs(values).max() < 2**24 * unit else None

    @classmethod
    def of_rows(cls, X: HostArray) -> Self | None:
        """Guess the grid from a sample."""
        return cls.of(X[np.linspace(0, len(X) - 1, min(len(X), _SAMPLE)).astype(np.intp)])

    def holds(self, values: HostArray) -> HostArray:
        """Return which values lie on the grid."""
        if abs(math.frexp(self.unit)[0]) != 0.5:
            return np.asarray((values == 0) | (values == np.float64(self.unit)))
        if values.dtype.kind != "f" or values.itemsize < 4 or not 1e-30 < abs(self.unit) < 1e30:
            values = values.astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            nearest = np.rint(values) if self.unit == 1 else np.rint(values / self.unit) * self.unit
        return np.asarray(nearest == values)
