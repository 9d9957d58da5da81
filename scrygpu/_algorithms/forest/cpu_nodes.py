"""Compiled: a node's value and impurity, and its rows in fixed point for the search.

Integer sums are exact in any order, so two features that part the rows alike get the same score.
"""

import math

from scrygpu._algorithms.forest.cpu_state import (
    GINI,
    POISSON,
    SQUARED_ERROR,
    State,
    float64s,
    int32s,
    int64s,
)
from scrygpu._algorithms.forest.problem import EPSILON, POISSON_EPSILON
from scrygpu._runtime.intrinsics import Pointer, at, subroutine

# What a node's weights add up to in fixed point, and the magnitudes of its targets.
_FULL_SCALE = 2.0**60


@subroutine()
def gather_weights(s: State) -> float:
    """Copy the open node's weights to ``spare``, and return their sum."""
    rows, source = at(int32s(s.rows), s.start), float64s(s.sample_weight)
    weights, total = float64s(s.spare), 0.0
    for i in range(s.count):
        weights[i] = source[rows[i]]
        total += weights[i]
    return total


@subroutine()
def describe_classes(s: State, weight: float, value: Pointer) -> float:
    """Store the classes' shares, give a slot to each that occurs, and return the impurity."""
    rows, targets, weights = at(int32s(s.rows), s.start), int32s(s.targets), float64s(s.spare)
    slot, slot_of, class_of = int32s(s.slot), int32s(s.slot_of), int32s(s.class_of)
    outputs, classes, slots = s.outputs, s.classes, 0
    for label in range(outputs * classes):
        value[label] = 0.0
    for i in range(s.count):
        for output in range(outputs):
            label = output * classes + targets[rows[i] * outputs + output]
            if value[label] == 0:
                slot_of[label], class_of[slots] = slots, label
                slots += 1
            value[label] += weights[i]
            slot[i * outputs + output] = slot_of[label]
    s.slots, impurity = slots, 0.0
    for k in range(slots):
        share = value[class_of[k]] / weight
        value[class_of[k]] = share
        if s.criterion == GINI:
            impurity += share * (1 - share)
        elif share > 0:
            impurity -= share * math.log2(share)
    return float(impurity / outputs)


@subroutine()
def describe_targets(s: State, weight: float, value: Pointer) -> float:
    """Store the means, and return the impurity.

    Leaves in ``amount`` each row's share of the weight times its target, as a float. For the
    squared error that is centred, so that an offset costs no bits.
    """
    rows, weights = at(int32s(s.rows), s.start), float64s(s.spare)
    outputs, count, impurity = s.outputs, s.count, 0.0
    for output in range(outputs):
        targets, amounts = at(float64s(s.targets), output), at(float64s(s.amount), output)
        # Relative to one of the targets, so that the mean of equal ones is exact.
        first, shift = targets[rows[0] * outputs], 0.0
        for i in range(count):
            shift += weights[i] * (targets[rows[i] * outputs] - first)
        mean, shift, loss = first + shift / weight, 0.0, 0.0
        for i in range(count):
            deviation = targets[rows[i] * outputs] - mean
            amounts[i * outputs] = part = weights[i] / weight * deviation
            shift += part
            loss += part * deviation
        value[output] = mean = mean + shift
        if s.criterion == SQUARED_ERROR:
            impurity += max(loss - shift * shift, 0.0)
            continue
        total = 0.0
        for i in range(count):
            y = targets[rows[i] * outputs]
            amounts[i * outputs] = part = weights[i] / weight * y
            total += part
            if part > 0:
                impurity += part * math.log(y / mean)
        if total * weight <= POISSON_EPSILON:
            value[output], impurity = total, math.inf
    s.slots = outputs
    return float(impurity / outputs)


@subroutine()
def describe_many_targets(s: State, weight: float, value: Pointer) -> float:
    """Do as :func:`describe_targets` for the squared error, a row at a time."""
    rows, weights, targets = at(int32s(s.rows), s.start), float64s(s.spare), float64s(s.targets)
    outputs, count, impurity = s.outputs, s.count, 0.0
    first, shift, loss = at(targets, rows[0] * outputs), float64s(s.terms), float64s(s.left)
    for k in range(outputs):
        value[k], shift[k], loss[k] = 0.0, 0.0, 0.0
    for i in range(1, count):
        own, added = at(targets, rows[i] * outputs), weights[i]
        for k in range(outputs):
            value[k] += added * (own[k] - first[k])
    for k in range(outputs):
        value[k] = first[k] + value[k] / weight
    for i in range(count):
        own, amounts = at(targets, rows[i] * outputs), at(float64s(s.amount), i * outputs)
        share = weights[i] / weight
        for k in range(outputs):
            deviation = own[k] - value[k]
            amounts[k] = part = share * deviation
            shift[k] += part
            loss[k] += part * deviation
    for k in range(outputs):
        value[k] += shift[k]
        impurity += max(loss[k] - shift[k] * shift[k], 0.0)
    s.slots = outputs
    return float(impurity / outputs)


@subroutine("reassoc")
def _sum_of_magnitudes(parts: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += abs(parts[i])
    return total


@subroutine()
def prepare_search(s: State, weight: float, impurity: float) -> None:
    """Put the open node's rows in fixed point, and set the scale of its scores."""
    count, outputs, slots, criterion = s.count, s.outputs, s.slots, s.criterion
    weights, fixed, amount = float64s(s.spare), int64s(s.weight), int64s(s.amount)
    total, slot = int64s(s.total), int32s(s.slot)
    total_weight = 0
    if s.whole_weights:
        for i in range(count):
            fixed[i] = int(weights[i])
            total_weight += fixed[i]
        s.least_weight = math.ceil(s.min_weight_leaf)
    else:
        for i in range(count):
            fixed[i] = max(1, int(weights[i] / weight * _FULL_SCALE))
            total_weight += fixed[i]
        # A child that has just the least weight must not lose it to rounding.
        s.least_weight = int(s.min_weight_leaf / weight * _FULL_SCALE * (1 - 4 * EPSILON))
    s.total_weight, full = total_weight, float(total_weight)
    for k in range(slots):
        total[k] = 0

    magnitude = 0.0
    if criterion < SQUARED_ERROR:
        for i in range(count):
            for output in range(outputs):
                amount[i * outputs + output] = fixed[i]
                total[slot[i * outputs + output]] += fixed[i]
    else:
        parts = float64s(s.amount)
        magnitude = _sum_of_magnitudes(parts, count * outputs)
        scale = _FULL_SCALE / max(magnitude, 1e-280)
        added = 0
        for i in range(count * outputs):
            amount[i] = part = int(parts[i] * scale)
            added += part
        if outputs == 1:
            total[0] = added
        else:
            for i in range(count):
                for output in range(outputs):
                    total[output] += amount[i * outputs + output]
        s.least_sum = int(min(POISSON_EPSILON / weight * scale, _FULL_SCALE))

    terms, unit = 0.0, 1 / full
    if criterion in (GINI, SQUARED_ERROR):
        for k in range(slots):
            terms += float(total[k]) * float(total[k])
        s.unsplit = terms / full
        if criterion == SQUARED_ERROR:
            unit = full * (magnitude / _FULL_SCALE) ** 2
        size = s.perfect = s.unsplit + impurity * outputs / unit
        s.drift = 0.0 if s.whole_weights else 4 * EPSILON * count * outputs * outputs * full * full
    elif criterion == POISSON:
        unit, s.unsplit, s.perfect, s.drift = magnitude / _FULL_SCALE, 0.0, math.inf, 0.0
        # By Pinsker's inequality, this bounds the magnitudes of a score's terms.
        most_gain = impurity * outputs / magnitude + EPSILON
        size = _FULL_SCALE * (most_gain + 2 * math.sqrt(most_gain))
    else:
        s.unsplit = 0.0
        for k in range(slots):
            if total[k] > 0:
                s.unsplit += total[k] * math.log(total[k] / full)
        unit, s.perfect, size = unit / math.log(2), 0.0, outputs * full * math.log(full)
        terms = s.unsplit + size
        s.is_tabulated = total_weight < s.xlogx_size
        s.drift = 0.0 if s.is_tabulated else 4 * EPSILON * count * outputs * size
        if not s.is_tabulated:
            size = outputs * full
    s.total_terms, s.gain_unit = terms, unit / outputs * (weight / s.tree_weight)
    s.margin = (16 + math.sqrt(count)) * EPSILON * size
    s.bar, s.best_feature, s.found_varying, s.position = -math.inf, -1, False, 0
