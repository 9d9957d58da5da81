"""Finds each feature's bin thresholds, and bins values by looking them up.

All of it is NumPy, which is quick enough that no job need wait for Numba to load.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.trees.selection import distinct_values, order_statistics
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

LOOKUP_ROWS = 4096
"""The fewest rows that repay building a feature's lookup table."""

# Of a table stored by rows, this many features share a line of the cache.
_FEATURES_AT_ONCE = 8
# Blocks stay in the cache, and are long enough that threads seldom wait for the GIL.
_TRANSPOSED_ROWS, _BLOCK_ROWS, _TASK_ROWS = 2**10, 2**14, 2**18
_KEYS = 2**16
_MOST_COMPARISONS = 3


class Quantiles(NamedTuple):
    """Where a feature's thresholds lie among its values, which must be finite."""

    bins: int
    averaged: bool
    """Whether by NumPy's method "averaged_inverted_cdf", without repeats, or by "midpoint"."""

    @property
    def shares(self) -> HostArray:
        return np.linspace(0, 100, self.bins + 1)[1:-1] / 100

    def midpoints(self, values: HostArray) -> HostArray | None:
        """Return the points between the distinct values, unless those outnumber the bins."""
        if (distinct := distinct_values(values, self.bins)) is None:
            return None
        between = (distinct[:-1] + distinct[1:]) * 0.5
        return np.unique(between) if self.averaged else between

    def of(self, values: HostArray) -> HostArray:
        """Give what ``np.percentile`` does, to the bit."""
        if self.averaged:
            places = len(values) * self.shares - 1
            ranks = [np.floor(places) + (places % 1 > 0), np.floor(places) + 1]
        else:
            places = (len(values) - 1) * self.shares
            ranks = [np.floor(places), np.ceil(places)]
        low, high = order_statistics(values, np.array(ranks, np.intp))
        between = high - (high - low) * 0.5
        return np.unique(between) if self.averaged else np.asarray(between)

    def weighted(self, values: HostArray, weights: HostArray) -> HostArray:
        """Likewise for sorted values with positive weights, which are added up in that order."""
        running, last = weights.cumsum(), len(values) - 1
        wanted = self.shares * running[-1]
        places = np.minimum(running.searchsorted(wanted), last)
        low, high = values[places], values[np.minimum(places + 1, last)]
        is_past = running[places] - wanted > np.finfo(float).eps
        return np.unique(np.where(is_past, low, (low + high) / 2))


def columns_of(X: HostArray, features: slice, rows: HostArray | None) -> HostArray:
    """Return these features' values in ``rows``, or in all of them, each feature's together."""
    part = X[:, features]
    if rows is None and part.flags.f_contiguous:
        return part.T
    columns = np.empty((part.shape[1], len(X if rows is None else rows)))
    for block in spans(columns.shape[1], _TRANSPOSED_ROWS):
        columns[:, block] = part[block if rows is None else rows[block]].T
    return columns


def feature_groups(features: int) -> list[slice]:
    return list(spans(features, _FEATURES_AT_ONCE))


def bin_table(
    X: HostArray, thresholds: Sequence[HostArray], missing_bin: int, *, by_rows: bool = False
) -> HostArray:
    """Count for each cell its feature's sorted thresholds that lie below it."""
    binned = np.empty(X.shape, np.uint8, "C" if by_rows else "F")

    def fill(task: tuple[slice, slice]) -> None:
        source, target = X[task], binned[task]
        # A value's distance from the middle may overflow, which keeps the order.
        with np.errstate(all="ignore"):
            lookups = [_Lookup(own, missing_bin) for own in thresholds[task[1]]]
            for block in until_abandoned(spans(len(source), _BLOCK_ROWS)):
                for feature, lookup in enumerate(lookups):
                    target[block, feature] = lookup.bins_of(source[block, feature])

    parallel_map(fill, product(spans(len(X), _TASK_ROWS), feature_groups(X.shape[1])))
    return binned


class _Lookup:
    """Bins one feature's values without a search.

    A value's key is the top half of the float32 nearest to its distance from the middle threshold.
    Rounding keeps the order, so a table of the keys can count the thresholds that have a lower
    one. Only those that share the value's key are left to compare with it, in float64.
    """

    def __init__(self, thresholds: HostArray, missing_bin: int) -> None:
        self._missing_bin, self._thresholds = missing_bin, np.append(thresholds, np.inf)
        self._table = None
        self._comparisons = len(thresholds)
        if len(thresholds) <= _MOST_COMPARISONS:
            return
        self._middle = np.nan_to_num(thresholds[len(thresholds) // 2])
        keys, half = self._keys(thresholds), _KEYS // 2
        # Negative floats run backwards. The two zeros are equal, and share the rank of the lower.
        ranks = np.where(keys >= half, _KEYS - 1 - keys, keys + half - 1)
        counts = np.arange(len(thresholds) + 1, dtype=np.uint8)
        below = counts.repeat(np.diff(ranks, prepend=-1, append=_KEYS - 2))
        self._table = np.concatenate([below[half - 1 :], below[half - 1 :: -1]])
        self._comparisons = int(np.unique(ranks, return_counts=True)[1].max())

    def bins_of(self, values: HostArray) -> HostArray:
        values = np.ascontiguousarray(values)
        if self._table is None:
            bins = np.zeros(len(values), np.uint8)
            for threshold in self._thresholds[:-1]:
                bins += (values > threshold).view(np.uint8)
        else:
            bins = self._table.take(self._keys(values))
            if self._comparisons <= _MOST_COMPARISONS:
                for _ in range(self._comparisons):
                    bins += (values > self._thresholds.take(bins)).view(np.uint8)
            else:
                unsettled = np.flatnonzero(values > self._thresholds.take(bins))
                bins[unsettled] = self._thresholds.searchsorted(values[unsettled])
        missing = np.isnan(values)
        # No bin lies above the missing values', and masked stores are slow.
        return np.maximum(bins, missing * np.uint8(self._missing_bin)) if missing.any() else bins

    def _keys(self, values: HostArray) -> HostArray:
        distances = (values - self._middle).astype(np.float32)
        return np.asarray(distances.view(np.uint32) >> 16, np.intp)
