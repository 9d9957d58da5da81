"""The dual solver's compiled loops: working sets, their iterations, and the cache's slots.

The iterations are sequential minimal optimisation (Platt, 1998), with the second-order choice of
Fan, Chen and Lin (2005). A row of ``layout`` is as :meth:`Wave.layout` gives it.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from scrygpu._runtime import exponentials
from scrygpu._runtime.exponentials import exp
from scrygpu._runtime.intrinsics import at, bits_of, subroutine
from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray

RUNNING, SOLVED, STALLED = range(3)
# Compiled code cannot be interrupted, so it returns after about this many elements.
_WORK_OF_A_CALL = 2**25
_PLACE_BITS = 0xFFF
_EPS = float(np.finfo(np.float64).eps)
# Below this an entry changes no sum, and its products would be slow subnormals.
_LOWEST_EXPONENT = -100.0


@compiled("void(f8[:, ::1], i8[::1], i8, f8[:, ::1])", [Path(exponentials.__file__)])
def store_exponentials(exponents: HostArray, slots: HostArray, first: int, cache: Any) -> None:
    """Write an RBF's block into these rows of the cache, from column ``first``."""
    width = exponents.shape[1]
    for row in range(len(slots)):
        source, target = at(exponents, row * width), at(cache, slots[row] * cache.shape[1] + first)
        for j in range(width):
            x = source[j]
            target[j] = exp(_LOWEST_EXPONENT if x < _LOWEST_EXPONENT else x)


@subroutine()
def _column(layout: Any, variable: int) -> Any:
    return layout[5] + variable if variable < layout[2] else layout[6] + variable - layout[2]


@subroutine()
def _shifts(coef: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """What turns a residual into the slopes for rising and for falling."""
    up = -math.inf if coef >= high else (-epsilon if coef >= 0 else epsilon)
    down = math.inf if coef <= low else (epsilon if coef <= 0 else -epsilon)
    return up, down


@subroutine()
def _key(merit: float, place: int) -> Any:
    """An integer that is ordered as merits are and ends in ``place``. Its maximum vectorises."""
    bits = bits_of(merit)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_PLACE_BITS) | place


@subroutine()
def _offer(merits: HostArray, picks: HostArray, merit: float, variable: int) -> None:
    """Insert into a list that is sorted from the best down, and drop its last."""
    place = len(merits) - 1
    while place and merits[place - 1] < merit:
        merits[place], picks[place] = merits[place - 1], picks[place - 1]
        place -= 1
    merits[place], picks[place] = merit, variable


@subroutine()
def _select(state: HostArray, epsilon: float, chosen: HostArray, marks: HostArray) -> Any:
    """Renew a working set, and return the gap between the best gain and the least loss.

    Free variables stay, the newest first, and the rest are those with the steepest slopes.
    """
    coef, residual, low, high = state[0], state[1], state[2], state[3]
    size, kept = len(chosen), np.empty_like(chosen)
    count = 0
    for v in chosen:
        if v >= 0 and count < size // 2 and low[v] < coef[v] < high[v] and coef[v] != 0:
            kept[count], marks[v] = v, True
            count += 1
    each = max(1, min(size // 4, (size - count) // 2))
    merits, picks = np.full((2, each), -math.inf), np.full((2, each), -1)
    highest, lowest, largest, total = -math.inf, math.inf, 0.0, 0.0
    for v in range(len(coef)):
        up, down = _shifts(coef[v], low[v], high[v], epsilon)
        up, down = up + residual[v], down + residual[v]
        highest, lowest, largest = max(highest, up), min(lowest, down), max(largest, abs(coef[v]))
        total += residual[v]
        if up > merits[0, each - 1] and not marks[v]:
            _offer(merits[0], picks[0], up, v)
        if -down > merits[1, each - 1] and not marks[v]:
            _offer(merits[1], picks[1], -down, v)
    chosen[:] = -1
    filled = 0
    for rank in range(each):
        for v in (picks[0, rank], picks[1, rank]):
            if v >= 0 and not marks[v]:
                chosen[filled], marks[v] = v, True
                filled += 1
    for place in range(count):
        chosen[filled + place] = kept[place]
    for place in range(filled + count):
        marks[chosen[place]] = False
    noise = _EPS * max(abs(highest), abs(lowest))
    return (highest - lowest if math.isfinite(total) else math.nan), noise, largest


@subroutine()
def _row(
    t: int, has_row: Any, block: Any, values: Any, starts: Any, columns: Any, sides: Any
) -> Any:
    """Point to a row of the working set's own matrix, which is gathered when it is first used."""
    row = at(block, t * len(columns))
    if not has_row[t]:
        has_row[t] = True
        for s in range(len(columns)):
            row[s] = values[starts[t, sides[s]] + columns[s]]
    return row


@subroutine("contract")
def _optimize(
    own: HostArray,
    epsilon: float,
    goal: float,
    starts: HostArray,
    columns: HostArray,
    sides: HostArray,
    values: Any,
    block: HostArray,
) -> int:
    """Iterate within a working set until its gap is ``goal``, and return how often.

    ``own`` has the set's coefficients, residuals and bounds. ``block`` gets rows as they are used.
    """
    count = own.shape[1]
    coef, residual, low, high = at(own, 0), at(own, count), at(own, 2 * count), at(own, 3 * count)
    up, down, diagonal = np.empty(count), np.empty(count), np.empty(count)
    has_row, least = np.zeros(count, np.bool_), 1e-100
    for t in range(count):
        up[t], down[t] = _shifts(coef[t], low[t], high[t], epsilon)
        diagonal[t] = values[starts[t, sides[t]] + columns[t]]
        least = max(least, _EPS * abs(diagonal[t]))

    for iteration in range(100 * count):
        best = _key(-math.inf, 0)
        for t in range(count):
            best = max(best, _key(residual[t] + up[t], t))
        i = best & _PLACE_BITS
        with_i = _row(i, has_row, block, values, starts, columns, sides)
        slope, own_diagonal = residual[i] + up[i], diagonal[i]
        best, open_gaps = 0, 0
        for t in range(count):
            gap = slope - residual[t] - down[t]
            curvature = own_diagonal + diagonal[t] - 2 * with_i[t]
            gain = gap * gap / (curvature if curvature > least else least)
            key = (bits_of(gain) & ~_PLACE_BITS) | (_PLACE_BITS + 1) | t
            # Rounding alone can open a gap, even with itself, which no curvature would hold back.
            best = max(best, key if gap > 0.1 * goal else 0)
            open_gaps += gap > goal
        if not open_gaps:
            return iteration
        j = best & _PLACE_BITS
        with_j = _row(j, has_row, block, values, starts, columns, sides)
        ceiling, floor = 0.0 if coef[i] < 0 else high[i], 0.0 if coef[j] > 0 else low[j]
        curvature = max(own_diagonal + diagonal[j] - 2 * with_i[j], least)
        step = min((slope - residual[j] - down[j]) / curvature, ceiling - coef[i], coef[j] - floor)
        coef[i] = ceiling if step >= ceiling - coef[i] else min(coef[i] + step, ceiling)
        coef[j] = floor if step >= coef[j] - floor else max(coef[j] - step, floor)
        for t in (i, j):
            up[t], down[t] = _shifts(coef[t], low[t], high[t], epsilon)
        for t in range(count):
            residual[t] -= step * (with_i[t] - with_j[t])
    return int(100 * count)


@subroutine("contract")
def _subtract_rows(residual: Any, length: int, values: Any, starts: Any, steps: Any) -> None:
    """Take four rows at a time off the residuals. The lists are padded with steps of zero."""
    for k in range(0, len(steps), 4):
        a, b = at(values, starts[k]), at(values, starts[k + 1])
        c, d = at(values, starts[k + 2]), at(values, starts[k + 3])
        p, q, r, s = steps[k], steps[k + 1], steps[k + 2], steps[k + 3]
        for j in range(length):
            residual[j] -= (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])


@subroutine()
def _round(
    layout: HostArray,
    state: HostArray,
    epsilon: float,
    goal: float,
    chosen: HostArray,
    cache: HostArray,
    slots: HostArray,
    block: HostArray,
) -> tuple[int, int]:
    """Optimise a working set, and update all residuals. Return the iterations and the changes."""
    count, values = len(chosen), at(cache, 0)
    own, starts = np.empty((4, count)), np.empty((count, 2), np.int64)
    columns, sides = np.empty(count, np.int64), np.empty(count, np.int64)
    for t in range(count):
        columns[t], sides[t] = _column(layout, chosen[t]), chosen[t] >= layout[2]
        for field in range(4):
            own[field, t] = state[field, chosen[t]]
        for side in range(2):
            starts[t, side] = slots[layout[3 + side], columns[t]] * cache.shape[1]
    iterations = _optimize(own, epsilon, goal, starts, columns, sides, values, block)

    steps, rows, moved = np.zeros(count + 3), np.empty((2, count + 3), np.int64), 0
    for t in range(count):
        if own[0, t] != state[0, chosen[t]]:
            steps[moved], state[0, chosen[t]] = own[0, t] - state[0, chosen[t]], own[0, t]
            for side in range(2):
                for place in range(moved, moved + 4):
                    rows[side, place] = starts[t, side] + layout[5 + side]
            moved += 1
    residual, padded = at(state, state.shape[1]), steps[: (moved + 3) // 4 * 4]
    _subtract_rows(residual, layout[2], values, rows[0], padded)
    _subtract_rows(at(residual, layout[2]), layout[1] - layout[2], values, rows[1], padded)
    return iterations, moved


@subroutine()
def _touch(layout: HostArray, chosen: HostArray, slots: HostArray, used: Any, now: int) -> bool:
    """Mark a working set's cached rows as used, and return whether that is all of them."""
    is_whole = True
    for v in chosen:
        for side in range(2 if v >= 0 else 0):
            slot = slots[layout[3 + side], _column(layout, v)]
            if slot >= 0:
                used[layout[3 + side], slot] = now
            else:
                is_whole = False
    return is_whole


@compiled(
    "void(i8[::1], i8[:, ::1], f8[::1], f8[:, ::1], i8[:, ::1], i8[:, ::1],"
    " f8[:, ::1], i4[:, ::1], i8[:, ::1], i8)"
)
def advance(
    numbers: HostArray,
    layouts: HostArray,
    states: HostArray,
    settings: HostArray,
    statuses: HostArray,
    sets: HostArray,
    cache: HostArray,
    slots: HostArray,
    used: HostArray,
    now: int,
) -> None:
    """Run each of these problems until it is solved, or needs a row that is not cached.

    A problem's part of ``states`` holds its coefficients, residuals, and lower and upper bounds.
    Its settings are epsilon, tol, the kernel's magnitude and the last gap; its status is a state
    and the iterations.
    """
    block = np.empty(sets.shape[1] ** 2)
    for number in numbers:
        layout, chosen, status = layouts[number], sets[number], statuses[number]
        state = states[4 * layout[0] : 4 * (layout[0] + layout[1])].reshape((4, layout[1]))
        epsilon, tol, magnitude = settings[number, 0], settings[number, 1], settings[number, 2]
        marks, work = np.zeros(layout[1], np.bool_), 0
        while work < _WORK_OF_A_CALL:
            count = np.count_nonzero(chosen >= 0)
            if count > 0:
                goal = max(0.5 * tol, 0.1 * settings[number, 3])
                iterations, moved = _round(
                    layout, state, epsilon, goal, chosen[:count], cache, slots, block
                )
                status[1] += iterations
                work += 4 * count * iterations + (moved + 8) * layout[1]
                if not moved:
                    status[0] = STALLED
                    break
            gap, noise, largest = _select(state, epsilon, chosen, marks)
            settings[number, 3] = gap
            if gap < tol:
                status[0] = SOLVED
            elif not gap > 4 * (noise + _EPS * magnitude * largest):
                status[0] = STALLED
            if status[0] != RUNNING or not _touch(layout, chosen, slots, used, now):
                break


@compiled("i8[:, ::1](i8[::1], i8[:, ::1], i8[:, ::1], i4[:, ::1], i8[:, ::1], i8[:, ::1], i8)")
def reserve(
    numbers: HostArray,
    layouts: HostArray,
    sets: HostArray,
    slots: HostArray,
    owners: HostArray,
    used: HostArray,
    now: int,
) -> HostArray:
    """Give the working sets' missing rows the slots that were used least recently.

    Return the class, the row and the slot of each.
    """
    for number in numbers:
        _touch(layouts[number], sets[number], slots, used, now)
    found, count = np.empty((2 * len(numbers) * sets.shape[1], 3), np.int64), 0
    oldest, taken = np.empty_like(used), np.zeros(len(slots), np.int64)
    for number in numbers:
        layout = layouts[number]
        for v in sets[number]:
            for side in range(2 if v >= 0 else 0):
                own, row = layout[3 + side], _column(layout, v)
                if slots[own, row] >= 0:
                    continue
                if not taken[own]:
                    order = np.argsort(used[own], kind="mergesort")
                    for place in range(len(order)):
                        oldest[own, place] = order[place]
                slot = oldest[own, taken[own]]
                taken[own] += 1
                if owners[own, slot] >= 0:
                    slots[own, owners[own, slot]] = -1
                slots[own, row], owners[own, slot], used[own, slot] = slot, row, now
                found[count, 0], found[count, 1], found[count, 2] = own, row, slot
                count += 1
    return found[:count]
