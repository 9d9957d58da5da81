"""Turns each feature into dense ranks, once for all the trees of a forest."""

from dataclasses import dataclass

import numpy as np

from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import round_up, spans
from scrygpu._runtime.program import HostArray

FEATURE_THRESHOLD = np.float32(1e-7)
"""No split falls between a node's neighbouring values if ``b <= a + FEATURE_THRESHOLD``, with the
sum rounded to float32. A feature is constant in a node if that holds for its least and greatest
values and none is missing, or if all are missing."""


@dataclass(frozen=True)
class Ranks:
    """Each value's place among its feature's distinct values. NaN ranks last, and -0 as 0."""

    rows: int
    packed: HostArray
    """Bytes. One feature's ranks follow another's, each in the narrowest type that holds them."""
    starts: HostArray
    """(features + 1,) int64: where each feature begins in ``packed``, at a multiple of four."""
    widths: HostArray
    """(features,) int64: the bytes to a rank, which are 1, 2 or 4."""
    values: HostArray
    """Each feature's distinct float32 values in order, end to end, with NaN if it has any."""
    offsets: HostArray
    """(features + 1,) int64: where each feature begins in ``values``."""
    has_missing: HostArray
    """(features,) bool."""
    has_close: HostArray
    """(features,) bool: whether any two values are within :data:`FEATURE_THRESHOLD`."""

    @property
    def features(self) -> int:
        return len(self.widths)

    @property
    def nbytes(self) -> int:
        return int(self.packed.nbytes + self.values.nbytes)

    def column(self, feature: int) -> HostArray:
        own = self.packed[self.starts[feature] : self.starts[feature + 1]]
        return own.view(f"u{self.widths[feature]}")[: self.rows]

    def distinct(self, feature: int) -> HostArray:
        return self.values[self.offsets[feature] : self.offsets[feature + 1]]


def rank_features(X: HostArray, threads: int = 1) -> Ranks:
    """Rank the columns of a float32 matrix of any layout, which may hold NaN but no infinity."""
    rows, features = X.shape

    def rank(own: slice) -> list[tuple[HostArray, HostArray]]:
        columns = until_abandoned(np.ascontiguousarray(X[:, own].T))
        return [np.unique(column + np.float32(0), return_inverse=True) for column in columns]

    values, columns = [], []
    for part in parallel_map(rank, spans(features, 16), threads):
        for distinct, inverse in part:
            values.append(distinct)
            columns.append(inverse.astype(np.min_scalar_type(len(distinct) - 1)))
    widths = np.array([column.itemsize for column in columns])
    starts = np.cumsum([0, *(round_up(rows * int(width), 4) for width in widths)])
    packed = np.zeros(starts[-1], np.uint8)
    for start, column in zip(starts, columns, strict=False):
        packed[start : start + column.nbytes] = column.view(np.uint8)
    offsets = np.cumsum([0, *map(len, values)])
    has_missing = np.array([np.isnan(v[-1]) for v in values])
    has_close = np.array([(v[1:] <= v[:-1] + FEATURE_THRESHOLD).any() for v in values])
    joined = np.concatenate(values)
    return Ranks(rows, packed, starts, widths, joined, offsets, has_missing, has_close)
