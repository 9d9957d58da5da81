"""The compiled step's embeddings. They mirror the NumPy forms in ``_kernels/mlp/embedding.py``.

``X`` is as the compiled step has it, with contiguous rows.
"""

from typing import Any

import numpy as np

from scrygpu._algorithms.mlp import elementwise
from scrygpu._algorithms.mlp.schedule import Operation
from scrygpu._kernels.mlp.embedding import LINEAR, MEDIAN, MISSING, SEGMENTS, TERMS, WIDTH
from scrygpu._runtime.intrinsics import Pointer, at, like, subroutine

_HASH = 0x9E3779B1


@subroutine("contract")
def embed(
    op: Operation, end: int, X: Any, samples: Pointer, tables: Pointer, out: Pointer, tile: Pointer
) -> None:
    """Embed a block of rows. ``op.fan_in`` counts the numbers, and ``op.bias`` finds the levels."""
    values, _, _, sources, row_stride, _ = X
    numbers, pitch = op.fan_in, op.fan_out
    for feature in range(numbers):
        slopes = at(tables, op.weights + feature * TERMS * WIDTH)
        # The embedding at each knot.
        for i in range(WIDTH):
            tile[MEDIAN * WIDTH + i] = 0
        for i in range(MEDIAN * WIDTH, (SEGMENTS - 1) * WIDTH):
            tile[i + WIDTH] = tile[i] + slopes[i]
        for i in range(MEDIAN * WIDTH - 1, -1, -1):
            tile[i] = tile[i + WIDTH] - slopes[i]
        for i in range(WIDTH):
            tile[MISSING * WIDTH + i] = slopes[MISSING * WIDTH + i]
        for row in range(op.first_row, end):
            knot, past, value = _number(at(values, sources[samples[row]] * row_stride), feature)
            target = at(out, row * pitch + feature * WIDTH)
            for i in range(WIDTH):
                along = past * slopes[knot * WIDTH + i] + value * slopes[LINEAR * WIDTH + i]
                target[i] = tile[knot * WIDTH + i] + along
    for row in range(op.first_row, end):
        levels = at(values, sources[samples[row]] * row_stride + numbers)
        for slot in range(numbers, pitch // WIDTH):
            source = at(tables, op.bias + int(levels[slot]) * WIDTH)
            for i in range(WIDTH):
                out[row * pitch + slot * WIDTH + i] = source[i]


@subroutine()
def _number(row: Pointer, feature: int) -> tuple[int, float, float]:
    position = row[2 * feature]
    knot = min(int(position), SEGMENTS - 1)
    return MISSING if position < 0 else knot, position - like(row, knot), row[2 * feature + 1]


@subroutine("contract")
def _sum_pieces(
    op: Operation, feature: int, count: int, X: Any, samples: Pointer, flow: Pointer, sums: Pointer
) -> None:
    values, _, _, sources, row_stride, _ = X
    whole = at(sums, TERMS * WIDTH)
    for i in range(2 * TERMS * WIDTH):
        sums[i] = 0
    for row in range(count):
        knot, past, value = _number(at(values, sources[samples[row]] * row_stride), feature)
        own = at(flow, row * op.fan_out + feature * WIDTH)
        for i in range(WIDTH):
            slope = own[i]
            whole[knot * WIDTH + i] += slope
            sums[knot * WIDTH + i] += past * slope
            sums[LINEAR * WIDTH + i] += value * slope
    for i in range(WIDTH):
        sums[MISSING * WIDTH + i] = whole[MISSING * WIDTH + i]
        below, above = like(sums, 0), like(sums, 0)
        for knot in range(MEDIAN):
            below += whole[knot * WIDTH + i]
            sums[knot * WIDTH + i] -= below
        for knot in range(SEGMENTS - 1, MEDIAN - 1, -1):
            sums[knot * WIDTH + i] += above
            above += whole[knot * WIDTH + i]


@subroutine("contract")
def update(
    op: Operation,
    count: int,
    X: Any,
    samples: Pointer,
    flow: Pointer,
    tile: Pointer,
    state: Any,
    rule: Any,
) -> None:
    """Step the tables of the slots from ``op.first_row``. Only the levels in the batch move."""
    values, _, _, sources, row_stride, _ = X
    (solver, settings, floors), numbers, one = rule, op.fan_in, like(tile, 1)
    size = 4
    while size < 2 * count:
        size *= 2
    # A hash table from a level to its entry, and each entry's level.
    table, levels = np.empty(size, np.int32), np.empty(count, np.int64)
    for slot in range(op.first_row, op.end_row):
        if slot < numbers:
            _sum_pieces(op, slot, count, X, samples, flow, tile)
            start = op.weights + slot * TERMS * WIDTH
            elementwise.update(state, start, tile, TERMS * WIDTH, solver, settings, floors, one)
            continue
        table[:] = -1
        entries = 0
        for row in range(count):
            level = int(values[sources[samples[row]] * row_stride + numbers + slot])
            place = (level * _HASH >> 12) & (size - 1)
            while table[place] >= 0 and levels[table[place]] != level:
                place = (place + 1) & (size - 1)
            if table[place] < 0:
                table[place], levels[entries] = entries, level
                for i in range(WIDTH):
                    tile[entries * WIDTH + i] = 0
                entries += 1
            for i in range(WIDTH):
                tile[table[place] * WIDTH + i] += flow[row * op.fan_out + slot * WIDTH + i]
        for entry in range(entries):
            start, own = op.bias + levels[entry] * WIDTH, at(tile, entry * WIDTH)
            elementwise.update(state, start, own, WIDTH, solver, settings, floors, one)
