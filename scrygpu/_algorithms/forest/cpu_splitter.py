"""Compiled: draws the open node's features, finds its best split, and parts its rows."""

import math
from typing import Any

import numpy as np

from scrygpu._algorithms.forest import draws
from scrygpu._algorithms.forest.cpu_scans import (
    are_close,
    scan_histogram,
    scan_one_output,
    scan_rows,
    try_cut,
)
from scrygpu._algorithms.forest.cpu_sorting import (
    gather_ranks,
    move_missing_first,
    prefetch_ranks,
    sort_ranks,
)
from scrygpu._algorithms.forest.cpu_state import (
    DRAWS_AT_ONCE,
    HISTOGRAM_CELLS,
    NO_RANK,
    SQUARED_ERROR,
    State,
    float32s,
    int32s,
    int64s,
)
from scrygpu._algorithms.forest.ranks import FEATURE_THRESHOLD, UNRANKED_NAN, ordered
from scrygpu._runtime.intrinsics import at, subroutine

# A random threshold's unit, by the exponent field of the larger float32.
_UNITS = np.ldexp(1.0, np.maximum(np.arange(256), 1) - 156)
_SCALES = 1 / _UNITS
# A row costs about as much to sort and scan as this many cells of a histogram.
_CELLS_PER_ROW = 3
# What a feature costs besides its rows, in rows.
_OVERHEAD = 8
# Small nodes would wait for memory, so they ask for about this many ranks ahead.
_PREFETCHED = 128
# Up to so many rows compare their own values with a random threshold sooner than a binary search
# finds its rank.
_FEW_VALUES = 256

_mix, _ordered = subroutine()(draws.mix), subroutine()(ordered)


@subroutine()
def draw(key: int, stream: Any) -> int:
    return _mix(key + (stream + 1) * draws.GOLDEN & draws.MASK)


@subroutine()
def _draw_features(s: State) -> None:
    """Fill ``drawn`` from the current position, as ``draws.feature_at`` would."""
    features, bits, drawn = s.features, 4, int64s(s.drawn)
    waiting = at(drawn, DRAWS_AT_ONCE)
    while (features - 1) >> bits:
        bits += 1
    end = s.max_features if s.position < s.max_features else features
    size = count = min(DRAWS_AT_ONCE - s.position % DRAWS_AT_ONCE, end - s.position)
    first = s.position % DRAWS_AT_ONCE
    for i in range(count):
        drawn[first + i], waiting[i] = s.position + i, first + i
    s.drawn_end, s.prefetched = s.position + count, s.position + 1
    key, mask = s.key, (1 << bits) - 1
    # All walk their cycles together, since the end of one walk cannot be predicted.
    while count:
        still = 0
        for i in range(count):
            place = waiting[i]
            x = drawn[place]
            for index in range(draws.ROUNDS):
                word = draw(key, draws.FIRST_ROUND + index)
                x = (x * (word | 1) + (word >> 16)) & mask
                x ^= x >> (bits >> 1)
            drawn[place], waiting[still] = x, place
            still += x >= features
        count = still
    rotation = draw(key, np.int64(draws.ROTATION)) % features
    for i in range(first, first + size):
        x = drawn[i] + rotation
        drawn[i] = x - features if x >= features else x


@subroutine()
def _bits_of(s: State, rank: Any) -> Any:
    """Return the bits of the value that has this rank in the feature in hand."""
    if s.missing == UNRANKED_NAN:
        return np.int32(_ordered(np.int64(rank)))
    return int32s(s.distinct)[int64s(s.offsets)[s.feature] + rank]


@subroutine()
def _float_of(bits: Any) -> Any:
    return np.int32(bits).view(np.float32)


@subroutine()
def _is_constant(s: State) -> bool:
    if s.missing == UNRANKED_NAN:
        low, high = _float_of(_bits_of(s, s.low)), _float_of(_bits_of(s, s.high))
        return bool(s.low == s.high or high <= low + FEATURE_THRESHOLD)
    return bool(s.low == s.high or are_close(s, s.low, s.high))


@subroutine()
def _try_random_split(s: State) -> None:
    """Score the split that ``draws.random_threshold`` and ``draws.missing_goes_left`` give."""
    ranks, low, high, missing_left = int32s(s.ranks), s.low, s.high, s.high == s.missing
    if missing_left:
        high = low
        for i in range(s.count):
            high = max(high, ranks[i] if ranks[i] < s.missing else low)
        missing_left = draw(draw(s.key, np.int64(draws.MISSING_SIDE)), s.feature) >> 31 == 1
    values = at(float32s(s.distinct), int64s(s.offsets)[s.feature])
    least, most = _bits_of(s, low), _bits_of(s, high)
    exponent = max(least >> 23 & 255, most >> 23 & 255)
    unit, scale = _UNITS[exponent], _SCALES[exponent]
    first, last = math.ceil(_float_of(least) * scale), math.ceil(_float_of(most) * scale)
    word = draw(draw(s.key, np.int64(draws.THRESHOLD)), s.feature)
    threshold = (first + ((last - first) * word >> 32)) * unit
    cut, size = low, high - low + 1
    by_value = s.count <= _FEW_VALUES and s.high != s.missing and s.missing != UNRANKED_NAN
    if s.missing == UNRANKED_NAN:
        nearest = np.float32(threshold)
        cut = _ordered(np.int64(np.float32(nearest).view(np.int32))) - (nearest > threshold)
    elif by_value:
        for i in range(s.count):
            ranks[i] = low + (values[ranks[i]] > threshold)
    else:
        while size > 1:
            cut += (size >> 1) * (values[cut + (size >> 1)] <= threshold)
            size -= size >> 1
    if try_cut(s, cut, missing_left):
        s.best_threshold, s.best_rank = threshold, NO_RANK if by_value else cut


@subroutine()
def _try_all_splits(s: State) -> None:
    has_missing, cells = s.high == s.missing, (s.high - s.low + 1) * (s.slots + 2)
    if s.high == s.low + 1:
        # Of two values. If one is NaN, its other side would leave a child empty.
        try_cut(s, s.low, s.high < s.low)
    elif cells <= min(_CELLS_PER_ROW * s.count, HISTOGRAM_CELLS):
        scan_histogram(s)
    else:
        sort_ranks(s)
        for side in range(1 + has_missing):
            if side:
                move_missing_first(s)
            if s.criterion == SQUARED_ERROR and s.outputs == 1:
                scan_one_output(s, side == 1)
            else:
                scan_rows(s, side == 1)


@subroutine()
def search(s: State) -> bool:
    """Go on with the open node's features. Return False if the budget ends before they do."""
    drawn, start, end = int64s(s.drawn), s.start, s.start + s.count
    # With every feature drawn, the parent has just read the same lines.
    ahead = _PREFETCHED // s.count if s.max_features < s.features else 0
    while s.position < (s.max_features if s.found_varying else s.features):
        if s.budget < 0:
            return False
        if s.position == 0 or s.position == s.drawn_end:
            _draw_features(s)
        s.feature = feature = drawn[s.position % DRAWS_AT_ONCE]
        s.position += 1
        while ahead and s.prefetched < min(s.position + ahead, s.drawn_end):
            prefetch_ranks(s, drawn[s.prefetched % DRAWS_AT_ONCE])
            s.prefetched += 1
        s.budget -= _OVERHEAD
        constant = at(int32s(s.constant), 2 * feature)
        if constant[0] <= start and end <= constant[1]:
            continue
        s.budget -= s.count * s.slots
        gather_ranks(s)
        s.missing = int64s(s.missing_rank)[feature]
        if _is_constant(s):
            constant[0], constant[1] = start, end
            continue
        s.found_varying = True
        if s.random_splits:
            _try_random_split(s)
        else:
            _try_all_splits(s)
        if s.best_feature >= 0 and (s.bar >= s.perfect or s.count == 2):
            break  # Later features could only tie.
    return True


@subroutine()
def partition(s: State, node: Any) -> int:
    """Store the best split in the node, move the left child's rows first, and count them.

    Rows keep their order, so that they are always read from a column front to back.
    """
    s.feature = node.feature = s.best_feature
    gather_ranks(s)
    rows, spare, ranks = at(int32s(s.rows), s.start), int32s(s.spare), int32s(s.ranks)
    values = at(float32s(s.distinct), int64s(s.offsets)[s.feature])
    cut, also, left, right = s.best_rank, s.high if s.best_missing_left else -1, 0, 0
    if s.random_splits:
        node.threshold = s.best_threshold
        if cut == NO_RANK:
            cut = 0
            for i in range(s.count):
                ranks[i] = values[ranks[i]] > s.best_threshold
    else:
        middle = values[cut] / 2.0 + values[s.best_next] / 2.0
        node.threshold = math.inf if math.isnan(middle) else middle
    for i in range(s.count):
        goes_left = (ranks[i] <= cut) | (ranks[i] == also)
        rows[left] = spare[right] = rows[i]
        left, right = left + goes_left, right + 1 - goes_left
    for i in range(right):
        rows[left + i] = spare[i]
    node.missing_go_to_left = s.best_missing_left if s.best_has_missing else left > right
    return left
