"""Places numbers of any scale among their column's quantiles, for the embeddings."""

from typing import NamedTuple

import numpy as np

from scrygpu._kernels.mlp.embedding import MEDIAN, SEGMENTS
from scrygpu._runtime.program import HostArray

# Scaled values approach this smoothly, so that no outlier can dominate a step or a prediction.
_LIMIT = 3.0


class Knots(NamedTuple):
    values: HostArray
    """Distinct quantiles, from the least value to the greatest. None if all are missing."""
    median: float
    spread: float


def knots_of(column: HostArray, weights: HostArray) -> Knots:
    """Find a column's weighted quantiles. NaN marks a missing value."""
    is_present = ~np.isnan(column)
    if not is_present.any():
        return Knots(np.zeros(0), 0.0, 0.0)
    distinct, places = np.unique(column[is_present], return_inverse=True)
    totals = np.bincount(places, weights[is_present]).cumsum()

    def quantiles(shares: HostArray) -> HostArray:
        return np.asarray(distinct[np.searchsorted(totals, shares * totals[-1])])

    low, median, high = quantiles(np.array([0.25, 0.5, 0.75]))
    values = np.unique(quantiles(np.arange(SEGMENTS + 1) / SEGMENTS))
    # Halves, whose differences cannot overflow.
    spread = (high / 2 - low / 2) or (distinct[-1] / 2 - distinct[0] / 2) / 2
    return Knots(values, float(median), float(spread))


@np.errstate(over="ignore", invalid="ignore")
def place(column: HostArray, knots: Knots) -> tuple[HostArray, HostArray]:
    """Return each number's position and scaled value, as ``_kernels/mlp/embedding.py`` wants."""
    is_missing, halves = np.isnan(column), knots.values / 2
    if not knots.spread or len(halves) < 2:
        return np.where(is_missing, -1.0, MEDIAN), np.zeros(len(column))
    x = np.where(is_missing, knots.median, column) / 2
    below = np.clip(np.searchsorted(halves, x, "right") - 1, 0, len(halves) - 2)
    past = np.nan_to_num(np.clip((x - halves[below]) / np.diff(halves)[below], 0, 1))
    positions = below + past + MEDIAN - np.searchsorted(knots.values, knots.median)
    scaled = np.clip((x - knots.median / 2) / knots.spread, -1e9, 1e9)
    return np.where(is_missing, -1, positions), scaled / np.hypot(1, scaled / _LIMIT)
