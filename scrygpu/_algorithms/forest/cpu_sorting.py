"""Compiled: a feature's ranks in the open node, and their order."""

from scrygpu._algorithms.forest.cpu_state import RADIX_BITS, State, int32s, int64s, uint8s, uint16s
from scrygpu._runtime.intrinsics import LANES, at, count_smaller, extremes, prefetch, subroutine

_INDEX_BITS = 7
FEW = 2**_INDEX_BITS
"""So few rows are sorted by comparing all pairs, which takes no branch."""


@subroutine()
def gather_ranks(s: State) -> None:
    """Copy the ranks of the feature in hand to ``ranks``, and find the least and the greatest."""
    rows, ranks, count = at(int32s(s.rows), s.start), int32s(s.ranks), s.count
    column, width = s.packed + int64s(s.starts)[s.feature], int64s(s.widths)[s.feature]
    if width == 1:
        for i in range(count):
            ranks[i] = uint8s(column)[rows[i]]
    elif width == 2:
        for i in range(count):
            ranks[i] = uint16s(column)[rows[i]]
    else:
        for i in range(count):
            ranks[i] = int32s(column)[rows[i]]
    if count >= LANES // 2:
        s.low, s.high = extremes(ranks, count)
        return
    # A vector's load would wait for the stores above.
    low = high = ranks[0]
    for i in range(count):
        low, high = min(low, ranks[i]), max(high, ranks[i])
    s.low, s.high = low, high


@subroutine()
def prefetch_ranks(s: State, feature: int) -> None:
    rows = at(int32s(s.rows), s.start)
    column, width = s.packed + int64s(s.starts)[feature], int64s(s.widths)[feature]
    for i in range(s.count):
        prefetch(column + rows[i] * width)


@subroutine()
def sort_ranks(s: State) -> None:
    """Fill ``keys`` in ascending order, each with a rank above its row's place in the node."""
    ranks, count, low, spread = int32s(s.ranks), s.count, s.low, s.high - s.low
    keys, spare, buckets = int64s(s.keys), int64s(s.spare), int32s(s.buckets)
    if count <= FEW and spread < 2 ** (31 - _INDEX_BITS):
        short = at(buckets, FEW)
        for i in range(count):
            short[i] = (ranks[i] - low) << _INDEX_BITS | i
        for first in range(0, count, LANES):
            count_smaller(short, count, first, buckets)
        for i in range(count):
            keys[buckets[i]] = ranks[i] << 32 | i
        return

    # A radix sort, with no more buckets than the rows repay.
    bits, widest = 1, 8
    while spread >> bits:
        bits += 1
    while widest < RADIX_BITS and count >> widest:
        widest += 1
    passes = (bits + widest - 1) // widest
    bits = (bits + passes - 1) // passes
    mask = (1 << bits) - 1
    source, target = (spare, keys) if passes & 1 else (keys, spare)
    for digit in range(passes):
        shift, place = digit * bits, 0
        for bucket in range(mask + 1):
            buckets[bucket] = 0
        for i in range(count):
            buckets[(ranks[i] - low) >> shift & mask] += 1
        for bucket in range(mask + 1):
            buckets[bucket], place = place, place + buckets[bucket]
        if digit == 0:
            for i in range(count):
                bucket = (ranks[i] - low) & mask
                place = buckets[bucket]
                target[place], buckets[bucket] = ranks[i] << 32 | i, place + 1
        else:
            for i in range(count):
                key = source[i]
                bucket = ((key >> 32) - low) >> shift & mask
                place = buckets[bucket]
                target[place], buckets[bucket] = key, place + 1
        source, target = target, source


@subroutine()
def move_missing_first(s: State) -> None:
    keys, spare, count = int64s(s.keys), int64s(s.spare), s.count
    present = count
    while keys[present - 1] >> 32 == s.missing:
        present -= 1
    for i in range(count):
        spare[i] = keys[i + present if i + present < count else i + present - count]
    s.keys, s.spare = s.spare, s.keys
