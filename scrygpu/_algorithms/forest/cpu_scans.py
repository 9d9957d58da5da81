"""Compiled: the scores of a feature's splits, from sorted rows, a histogram or a single cut.

With sums L in a child of weight W, the child scores ΣL²/W under gini and the squared error, and
ΣL·log(L/W) under entropy and Poisson. A split scores what its children do together. Poisson's
scores have the node's own taken off, so that targets far from zero keep their gains' digits.
"""

import math
from typing import Any

import numpy as np

from scrygpu._algorithms.forest.cpu_state import (
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
    VECTOR_OUTPUTS,
    State,
    float32s,
    float64s,
    int32s,
    int64s,
)
from scrygpu._algorithms.forest.draws import MASK
from scrygpu._algorithms.forest.ranks import FEATURE_THRESHOLD
from scrygpu._runtime.intrinsics import Pointer, at, subroutine

# Numba would compile a part once more for a variable that starts as the literal 0.
_ZERO: Any = np.int64(0)
# From so many rows, a masked sum runs mostly in vectors.
_VECTOR_ROWS = 64


@subroutine()
def are_close(s: State, rank: int, following: int) -> bool:
    """Whether no split may fall between these ranks of the feature in hand."""
    if following - rank > int64s(s.close_pairs)[s.feature]:
        return False
    values = at(float32s(s.distinct), int64s(s.offsets)[s.feature])
    return bool(values[following] <= values[rank] + FEATURE_THRESHOLD)


@subroutine()
def _is_allowed(s: State, rows: int, weight: int) -> bool:
    """Whether a left child of these rows and this weight keeps both within the limits."""
    return bool(
        min(rows, s.count - rows) >= s.min_samples_leaf
        and min(weight, s.total_weight - weight) >= s.least_weight
    )


@subroutine()
def _keep(s: State, score: float, rank: int, following: int, missing_left: bool) -> None:
    s.bar, s.best_feature, s.best_rank, s.best_next = score + s.margin, s.feature, rank, following
    s.best_missing_left, s.best_has_missing = missing_left, s.high == s.missing


@subroutine()
def _log_ratio(found: float, excess: float, expected: float) -> float:
    """Return log(found / expected), given their difference too."""
    return math.log1p(excess / expected) if 2 * found > expected else math.log(found / expected)


@subroutine()
def _score(s: State, weight: int) -> float:
    """Score the split whose left child has this weight and the sums in ``left``."""
    left, total, other = int64s(s.left), int64s(s.total), s.total_weight - weight
    a, b = 0.0, 0.0
    if s.criterion == GINI or s.criterion == SQUARED_ERROR:
        for k in range(s.slots):
            x, y = float(left[k]), float(total[k] - left[k])
            a, b = a + x * x, b + y * y
        return float(a / weight + b / other)
    if s.criterion == POISSON:
        for k in range(s.slots):
            if min(left[k], total[k] - left[k]) <= s.least_sum:
                return -math.inf
            x, y, both = float(left[k]), float(total[k] - left[k]), float(total[k])
            excess = x * other - y * weight
            a += x * _log_ratio(x * s.total_weight, excess, both * weight)
            b += y * _log_ratio(y * s.total_weight, -excess, both * other)
        return a + b
    if s.is_tabulated:
        table = float64s(s.xlogx)
        for k in range(s.slots):
            a, b = a + table[left[k]], b + table[total[k] - left[k]]
        return float((a - s.outputs * table[weight]) + (b - s.outputs * table[other]))
    for k in range(s.slots):
        if left[k]:
            a += left[k] * math.log(left[k] / weight)
        if total[k] - left[k]:
            b += (total[k] - left[k]) * math.log((total[k] - left[k]) / other)
    return a + b


@subroutine()
def scan_one_output(s: State, missing_left: bool) -> None:
    """Scan ``keys`` under the squared error of one output."""
    keys, weights, amounts = int64s(s.keys), int64s(s.weight), int64s(s.amount)
    total, total_weight, bar = int64s(s.total)[0], s.total_weight, s.bar
    left, weight = 0, _ZERO
    for i in range(s.count - 1):
        key = keys[i]
        left += amounts[key & MASK]
        weight += weights[key & MASK]
        x, y, u, v = float(left), float(total - left), float(weight), float(total_weight - weight)
        scaled = x * x * v + y * y * u
        if scaled > bar * (u * v):
            rank, following = key >> 32, keys[i + 1] >> 32
            is_split = following > rank and _is_allowed(s, i + 1, weight)
            if is_split and not are_close(s, rank, following):
                _keep(s, scaled / (u * v), rank, following, missing_left)
                bar = s.bar


@subroutine()
def _xlogx(table: Pointer, size: int, x: int) -> float:
    return float(table[x] if x < size else x * math.log(x))


@subroutine()
def scan_rows(s: State, missing_left: bool) -> None:
    """Scan ``keys`` under any criterion.

    For classes it updates the children's sums of terms row by row, so that a step does not depend
    on their number. Where those sums drift they give only an upper bound, as a regression's
    estimate does, which picks the splits that are worth a score.
    """
    keys, weights, amounts = int64s(s.keys), int64s(s.weight), int64s(s.amount)
    slot, left, total = int32s(s.slot), int64s(s.left), int64s(s.total)
    table, size, terms = float64s(s.xlogx), s.xlogx_size, float64s(s.terms)
    outputs, criterion, total_weight, drift = s.outputs, s.criterion, s.total_weight, s.drift
    for k in range(s.slots):
        left[k] = 0
        if criterion == ENTROPY:
            terms[2 * k], terms[2 * k + 1] = 0.0, _xlogx(table, size, total[k])
        elif criterion > ENTROPY:
            terms[k] = 1 / (total[k] if criterion == POISSON else total_weight)
    base = s.unsplit + s.margin
    weight, a, b, bar = _ZERO, 0.0, s.total_terms + drift, s.bar
    for i in range(s.count - 1):
        row, rank, following = keys[i] & MASK, keys[i] >> 32, keys[i + 1] >> 32
        added = weights[row]
        weight += added
        other, score, divisor = total_weight - weight, math.inf, 1.0
        if criterion == GINI:
            output = row * outputs
            while True:
                k = slot[output]
                middle = 2 * left[k] + added
                left[k] += added
                a += float(added) * float(middle)
                b -= float(added) * float(2 * total[k] - middle)
                output += 1
                if output == (row + 1) * outputs:
                    break
            score, divisor = (a + drift) * other + b * weight, float(weight) * float(other)
        elif criterion == ENTROPY:
            for output in range(outputs):
                k = slot[row * outputs + output]
                left[k] += added
                x, y = _xlogx(table, size, left[k]), _xlogx(table, size, total[k] - left[k])
                a, b = a + (x - terms[2 * k]), b + (y - terms[2 * k + 1])
                terms[2 * k], terms[2 * k + 1] = x, y
            score = a + b - outputs * (_xlogx(table, size, weight) + _xlogx(table, size, other))
        else:
            # The squared error's gain, or Pearson's statistic, which bounds Poisson's.
            score, divisor = 0.0, float(weight) * float(other)
            for k in range(outputs):
                left[k] += amounts[row * outputs + k]
                excess = float(left[k]) * total_weight - float(total[k]) * weight
                score += excess * excess * terms[k]
            score += base * divisor
        # One branch that is seldom taken, since equal ranks come at random.
        if (score if following > rank else -math.inf) > bar * divisor:
            if not _is_allowed(s, i + 1, weight) or are_close(s, rank, following):
                continue
            score = _score(s, weight) if drift or criterion > ENTROPY else score / divisor
            if score > bar:
                _keep(s, score, rank, following, missing_left)
                bar = s.bar


@subroutine()
def scan_histogram(s: State) -> None:
    """Add up the rows of each rank, and scan those sums. A rank's are: rows, weight, slots."""
    ranks, weights, amounts = int32s(s.ranks), int64s(s.weight), int64s(s.amount)
    slot, left, count, outputs, slots = int32s(s.slot), int64s(s.left), s.count, s.outputs, s.slots
    low, high, pitch = s.low, s.high, s.slots + 2
    histogram = at(int64s(s.histogram), -low * pitch)
    for k in range(low * pitch, (high + 1) * pitch):
        histogram[k] = 0
    has_classes = s.criterion < SQUARED_ERROR
    if has_classes and outputs == 1:
        for i in range(count):
            cell = at(histogram, ranks[i] * pitch)
            cell[0] += 1
            cell[2 + slot[i]] += weights[i]
    elif outputs == 1:
        for i in range(count):
            cell = at(histogram, ranks[i] * 3)
            cell[0] += 1
            cell[1] += weights[i]
            cell[2] += amounts[i]
    else:
        for i in range(count):
            cell = at(histogram, ranks[i] * pitch)
            cell[0] += 1
            cell[1] += weights[i]
            for output in range(outputs):
                k = slot[i * outputs + output] if has_classes else output
                cell[2 + k] += amounts[i * outputs + output]

    for side in range(2 if high == s.missing else 1):
        for k in range(slots):
            left[k] = 0
        rows, weight, previous = _ZERO, _ZERO, high
        for step in range(low - side, high + 1 - side):
            rank = high if step < low else step
            cell = at(histogram, rank * pitch)
            if cell[0] == 0:
                continue
            if rank > previous and _is_allowed(s, rows, weight):
                score = _score(s, weight)
                if score > s.bar and not are_close(s, previous, rank):
                    _keep(s, score, previous, rank, side == 1)
            added = 0
            for k in range(slots):
                left[k] += cell[2 + k]
                added += cell[2 + k]
            weight += added if has_classes and outputs == 1 else cell[1]
            rows, previous = rows + cell[0], rank


@subroutine()
def try_cut(s: State, cut: int, missing_left: bool) -> bool:
    """Score the split that sends ranks up to ``cut`` left, and return whether it is the best."""
    ranks, weights, amounts = int32s(s.ranks), int64s(s.weight), int64s(s.amount)
    slot, left, count, outputs = int32s(s.slot), int64s(s.left), s.count, s.outputs
    also, rows, weight, added = s.missing if missing_left else -1, _ZERO, _ZERO, 0
    slots, has_classes = s.slots, s.criterion < SQUARED_ERROR
    if outputs == 1 and not has_classes and count >= _VECTOR_ROWS:
        for i in range(count):
            taken = -np.int64((ranks[i] <= cut) | (ranks[i] == also))
            rows -= taken
            weight += weights[i] & taken
            added += amounts[i] & taken
        left[0] = added
    elif outputs >= VECTOR_OUTPUTS:
        chosen = int32s(s.keys)
        for i in range(count):
            chosen[rows] = i
            rows += np.int64((ranks[i] <= cut) | (ranks[i] == also))
        for k in range(slots):
            left[k] = 0
        for i in range(rows):
            first, own_weight = chosen[i] * outputs, weights[chosen[i]]
            weight += own_weight
            own, own_slots = at(amounts, first), at(slot, first)
            if has_classes:
                for k in range(outputs):
                    left[own_slots[k]] += own_weight
            else:
                for k in range(outputs):
                    left[k] += own[k]
    else:
        # Both sides are summed, since LLVM turns a mask in a scalar loop into a branch.
        sums = int64s(s.terms)
        for k in range(2 * slots + 2):
            sums[k] = 0
        for i in range(count):
            side = np.int64((ranks[i] <= cut) | (ranks[i] == also))
            rows += side
            sums[side] += weights[i]
            if outputs == 1:
                sums[2 + 2 * (slot[i] if has_classes else 0) + side] += amounts[i]
                continue
            for output in range(outputs):
                k = slot[i * outputs + output] if has_classes else output
                sums[2 + 2 * k + side] += amounts[i * outputs + output]
        weight = sums[1]
        for k in range(slots):
            left[k] = sums[3 + 2 * k]
    score = _score(s, weight) if _is_allowed(s, rows, weight) else -math.inf
    if score > s.bar:
        _keep(s, score, cut, cut + 1, missing_left)
        return True
    return False
