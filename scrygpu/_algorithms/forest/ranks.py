"""Turns each feature into dense ranks, once for all the trees of a forest."""

from dataclasses import dataclass

import numpy as np

from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

FEATURE_THRESHOLD = np.float32(1e-7)
"""No split falls between a node's neighbouring values if ``b <= a + FEATURE_THRESHOLD``, with the
sum rounded to float32. A feature is constant in a node if that holds for its least and greatest
values and none is missing, or if all are missing."""

# Columns are ranked in blocks of about this many values.
_BLOCK_VALUES = 2**19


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
    close_pairs: HostArray
    """(features,) int64: how many values are within :data:`FEATURE_THRESHOLD` of the next."""

    @property
    def has_close(self) -> HostArray:
        return self.close_pairs > 0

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
    # Room for the worst case. The system commits only the pages that are written.
    packed, values = np.empty(4 * X.size, np.uint8), np.empty(X.size, np.float32)
    starts, offsets = np.zeros((2, features + 1), np.int64)
    widths, close_pairs = np.empty((2, features), np.int64)
    blocks = list(spans(features, max(1, _BLOCK_VALUES // rows)))
    for wave in spans(len(blocks), 2 * threads):
        ranked = parallel_map(lambda own: _rank_block(X[:, own]), blocks[wave], threads)
        for own, (ranks, distinct, counts) in zip(blocks[wave], ranked, strict=True):
            ends = np.cumsum(counts)
            widths[own] = 1 + (counts > 2**8) + 2 * (counts > 2**16)
            offsets[1:][own] = offsets[own.start] + ends
            starts[1:][own] = starts[own.start] + np.cumsum(rows * widths[own] + 3 & -4)
            values[offsets[own.start] : offsets[own.stop]] = distinct
            is_close = np.append(distinct[1:] <= distinct[:-1] + FEATURE_THRESHOLD, False)
            is_close[ends - 1] = False
            close_pairs[own] = np.add.reduceat(is_close, ends - counts, dtype=np.int64)
            for feature, column in enumerate(ranks, own.start):
                target = packed[starts[feature] : starts[feature + 1]].view(f"u{widths[feature]}")
                target[:rows], target[rows:] = column, 0
    packed.resize(starts[-1], refcheck=False)
    values.resize(offsets[-1], refcheck=False)
    has_missing = np.isnan(values[offsets[1:] - 1])
    return Ranks(rows, packed, starts, widths, values, offsets, has_missing, close_pairs)


def _rank_block(X: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return the ranks as (columns, rows), the columns' distinct values, and how many each has."""
    # Adding zero turns -0 into 0, and gathers the columns for a transpose within the cache.
    columns = np.ascontiguousarray((X + np.float32(0)).T)
    low, high = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
    is_narrow = max(-low.min(), high.max()) < 2**24 and (high - low).max() < len(X)
    if is_narrow and np.array_equal(columns, np.rint(columns)):
        return _rank_by_counting(columns, low, int((high - low).max()) + 1)
    return _rank_by_sorting(columns, bool(np.isnan(low).any()))


def _rank_by_counting(
    columns: HostArray, low: HostArray, size: int
) -> tuple[HostArray, HostArray, HostArray]:
    """Rank whole numbers, which lie less than ``size`` above their column's least."""
    cells = columns.astype(np.intp)
    cells += np.arange(len(columns))[:, None] * size - low.astype(np.intp)
    occurs = np.zeros((len(columns), size), bool)
    occurs.reshape(-1)[cells] = True
    table = (np.cumsum(occurs, axis=1) - 1).astype(np.min_scalar_type(size - 1))
    distinct = (low + np.arange(size))[occurs].astype(np.float32)
    return table.take(cells), distinct, occurs.sum(axis=1)


def _rank_by_sorting(
    columns: HostArray, has_missing: bool
) -> tuple[HostArray, HostArray, HostArray]:
    """Sort each value's bits together with its place, which NumPy does faster than an argsort."""
    if has_missing:
        columns[np.isnan(columns)] = np.nan  # of one sign and payload
    keys = _ordered(columns.view(np.int32)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(columns.size).reshape(columns.shape)
    keys.sort(axis=1)
    bits = (keys >> 32).astype(np.int32)
    is_new = np.ones(columns.shape, bool)
    np.not_equal(bits[:, 1:], bits[:, :-1], out=is_new[:, 1:])
    in_order = np.cumsum(is_new, axis=1, dtype=np.uint32)
    in_order -= 1
    ranks = np.empty(columns.shape, np.uint32)
    keys &= 0xFFFFFFFF
    ranks.reshape(-1)[keys] = in_order
    return ranks, _ordered(bits[is_new]).view(np.float32), in_order[:, -1].astype(np.int64) + 1


def _ordered(bits: HostArray) -> HostArray:
    """Map the bits of float32s to integers in the same order, or back."""
    return np.asarray(bits ^ (bits >> 31 & 0x7FFFFFFF))
