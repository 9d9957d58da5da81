"""Turns each feature into dense ranks, once for all the trees of a forest."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

FEATURE_THRESHOLD = np.float32(1e-7)
"""No split falls between a node's neighbouring values if ``b <= a + FEATURE_THRESHOLD``, with the
sum rounded to float32. A feature is constant in a node if that holds for its least and greatest
values and none is missing, or if all are missing."""

UNRANKED_NAN = 0x7FC00000
"""What an unranked feature has for a missing value."""

# A thread takes a block of about so many values, and ranks it in parts that fit the cache.
_BLOCK_VALUES, _PART_VALUES = 2**19, 2**16
_BYTE = 2**8


@dataclass(frozen=True)
class Ranks:
    """Each value's place among its feature's distinct values. NaN ranks last, and -0 as 0.

    An unranked feature lists no distinct values. Its ranks are its values' :func:`ordered` bits.
    """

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
    def missing_ranks(self) -> HostArray:
        """Each feature's rank of NaN, which no row has if none is missing."""
        counts = np.diff(self.offsets)
        return np.where(counts, counts - self.has_missing, UNRANKED_NAN)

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


def rank_features(X: HostArray, threads: int = 1, *, sorts: bool = True) -> Ranks:
    """Rank the columns of a float32 matrix of any layout, which may hold NaN but no infinity.

    Without ``sorts``, only whole numbers that a byte can hold are ranked. Other columns stay
    unranked, which serves extra trees on the CPU.
    """
    rows, features = X.shape
    # Room for the worst case. The system commits only the pages that are written.
    packed = np.empty(4 * X.size, np.uint8)
    values = np.empty((rows if sorts else min(rows, _BYTE)) * features, np.float32)
    starts, offsets = np.zeros((2, features + 1), np.int64)
    widths, close_pairs = np.zeros((2, features), np.int64)
    has_missing = np.empty(features, bool)
    blocks = list(spans(features, max(1, _BLOCK_VALUES // rows)))
    for wave in spans(len(blocks), threads):
        ranked = parallel_map(lambda own: _rank_block(X[:, own], sorts), blocks[wave], threads)
        for own in blocks[wave]:
            ranks, distinct, counts, has_missing[own] = ranked.pop(0)
            ends = np.cumsum(counts)
            widths[own] = np.where(counts, 1 + (counts > 2**8) + 2 * (counts > 2**16), 4)
            offsets[1:][own] = offsets[own.start] + ends
            starts[1:][own] = starts[own.start] + np.cumsum(rows * widths[own] + 3 & -4)
            values[offsets[own.start] : offsets[own.stop]] = distinct
            if sorts:
                is_close = np.append(distinct[1:] <= distinct[:-1] + FEATURE_THRESHOLD, False)
                is_close[ends - 1] = False
                owners = np.searchsorted(ends, np.flatnonzero(is_close), "right")
                close_pairs[own] = np.bincount(owners, minlength=len(counts))
            _pack(ranks, packed[starts[own.start] : starts[own.stop]], widths[own])
            del ranks, distinct
    packed.resize(starts[-1], refcheck=False)
    values.resize(offsets[-1], refcheck=False)
    return Ranks(rows, packed, starts, widths, values, offsets, has_missing, close_pairs)


def has_few_values(X: HostArray) -> bool:
    """Whether a sample suggests that most columns' ranks would fit a byte."""
    sample = np.sort(X[:: 1 + len(X) // (8 * _BYTE), :: 1 + X.shape[1] // 64], axis=0)
    return len(X) > _BYTE and bool(np.median((sample[1:] > sample[:-1]).sum(axis=0)) < _BYTE)


def _pack(ranks: HostArray, packed: HostArray, widths: HostArray) -> None:
    """Store the columns end to end, and together those neighbours that have one width."""
    rows, start = ranks.shape[1], 0
    for first, end in pairwise([0, *np.flatnonzero(np.diff(widths)) + 1, len(widths)]):
        size = (end - first) * (rows * int(widths[first]) + 3 & -4)
        target = packed[start : start + size].view(f"u{widths[first]}").reshape(end - first, -1)
        target[:, :rows], target[:, rows:] = ranks[first:end], 0
        start += size


def _rank_block(X: HostArray, sorts: bool) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Return the ranks as (columns, rows), and the columns' distinct values.

    Then come how many of those each column has, and whether it has a missing value.
    """
    columns = np.empty(X.shape[::-1], np.float32)
    # Adding zero turns -0 into 0, and gathers a part for a transpose within the cache.
    for own in spans(len(X), max(_BYTE, _PART_VALUES // X.shape[1])):
        columns[:, own] = (X[own] + np.float32(0)).T
    # Each part's ranks take the place of its values.
    ranks, found = columns.view(np.uint32), []
    for own in spans(len(columns), max(1, _PART_VALUES // len(X))):
        found.append(_rank_part(columns[own], ranks[own], sorts))
    distinct, counts, has_missing = map(np.concatenate, zip(*found, strict=True))
    return ranks, distinct, counts, has_missing


def _rank_part(
    columns: HostArray, ranks: HostArray, sorts: bool
) -> tuple[HostArray, HostArray, HostArray]:
    low, high = columns.min(axis=1), columns.max(axis=1)
    has_missing, spread = np.isnan(low), high.astype(np.float64) - low
    if has_missing.any():
        columns[np.isnan(columns)] = np.nan  # of one sign and payload
    counted = (np.maximum(-low, high) < 2**24) & (low == np.rint(low))
    counted &= spread < (columns.shape[1] if sorts else min(columns.shape[1], _BYTE))
    if counted.any():
        counted &= (columns == np.rint(columns)).all(axis=1)
    if sorts and not counted.all():
        ranks[:], distinct, counts = _rank_by_sorting(columns)
        return distinct, counts, has_missing
    distinct, counts = np.empty(0, np.float32), np.zeros(len(columns), np.int64)
    own = slice(None) if counted.all() else counted
    if counted.any():
        size = int(spread[own].max()) + 1
        found, distinct, counts[own] = _rank_by_counting(columns[own], low[own, None], size)
    if not counted.all():
        ranks.view(np.int32)[:] = ordered(columns.view(np.int32))
    if counted.any():
        ranks[own] = found
    return distinct, counts, has_missing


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


def _rank_by_sorting(columns: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Sort each value's bits together with its place, which NumPy does faster than an argsort."""
    keys = ordered(columns.view(np.int32)).astype(np.int64)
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
    return ranks, ordered(bits[is_new]).view(np.float32), in_order[:, -1].astype(np.int64) + 1


def ordered(bits: Any) -> Any:
    """Map the bits of float32s to integers in the same order, or back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)
