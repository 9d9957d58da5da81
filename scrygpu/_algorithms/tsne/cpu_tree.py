"""Compiled: sorts the points along a Hilbert curve, and sums up the tree over them.

The tree is that of ``_kernels/tsne/tree.py``, but its leaves are a vector's worth of points.
"""

import math
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.tsne.tree import KEY_BITS
from scrygpu._runtime.intrinsics import Pointer, at, subroutine
from scrygpu._runtime.vectors import WIDTH

Index = int | np.int64

LEAF_LEVEL = 2
_DIGIT_BITS = KEY_BITS // 3
# The points are sorted again once the leaves have spread by this factor.
_STALE = 1.1


class State(NamedTuple):
    """A point has a row, and a place along the curve."""

    rows: int
    is_3d: bool
    room: int
    """How many nodes there is room for."""
    padded: int
    """How many places there are. The spare ones repeat the last point."""
    starts: Pointer
    neighbours: Pointer
    affinities: Pointer
    map: Pointer
    """The x and y of each row, and then if there are three components its z and a zero."""
    velocity: Pointer
    gains: Pointer
    order: Pointer
    """The row in each place."""
    nodes: Pointer
    forces: Pointer
    """The attraction on each row, and from ``3 * padded`` a line of repulsions for each axis."""
    sums: Pointer
    """Each block's shares of the normaliser, of the sum of p log q, and of the squared gradient."""
    totals: Pointer
    """The normaliser, and the least sum of the leaves' radii since the last sort."""
    curve: Pointer


@subroutine()
def level_of(s: State, level: Index) -> Pointer:
    return at(s.nodes, 4 * (s.room - (s.room >> level)))


@subroutine()
def _merge(s: State, below: Index, level: Index, node: int) -> None:
    """Give a node the centre of its descendants at a lower level, and a radius that holds them."""
    parts, first = level_of(s, below), node << 2 * (level - below)
    size = 1 << 2 * below
    end = min(first + (1 << 2 * (level - below)), (s.rows + size - 1) >> 2 * below)
    x = y = z = mass = radius = 0.0
    for i in range(first, end):
        own = float(min(size, s.rows - i * size))
        x, y, z = x + own * parts[4 * i], y + own * parts[4 * i + 1], z + own * parts[4 * i + 2]
        mass += own
    x, y, z = x / mass, y / mass, z / mass
    for i in range(first, end):
        square = (parts[4 * i] - x) ** 2 + (parts[4 * i + 1] - y) ** 2 + (parts[4 * i + 2] - z) ** 2
        radius = max(radius, math.sqrt(np.float32(square)) + parts[4 * i + 3])
    out = at(level_of(s, level), 4 * node)
    out[0], out[1], out[2], out[3] = x, y, z, radius


@subroutine()
def fill_leaves(s: State, first: Index, end: int) -> None:
    """Copy the points in these places into the tree, and sum up their leaves."""
    for place in range(first, end):
        point, out = at(s.map, 2 * s.order[place]), at(s.nodes, 4 * place)
        out[0], out[1] = point[0], point[1]
        if s.is_3d:
            out[2] = point[2 * s.rows]
    for leaf in range(first // WIDTH, (end + WIDTH - 1) // WIDTH):
        _merge(s, np.int64(0), np.int64(LEAF_LEVEL), leaf)


@subroutine()
def _fill_branches(s: State) -> tuple[Pointer, float]:
    """Return the root, and the sum of the leaves' radii."""
    level, count, spread = np.int64(LEAF_LEVEL), (s.rows + WIDTH - 1) // WIDTH, 0.0
    for leaf in range(count):
        spread += level_of(s, level)[4 * leaf + 3]
    while count > 1:
        level, count = level + 1, (count + 3) // 4
        for node in range(count):
            _merge(s, level - 1, level, node)
    return level_of(s, level), spread


@subroutine()
def _sort(s: State, root: Pointer) -> None:
    """Sort the rows by their keys, in three passes of a radix sort."""
    axes = 3 if s.is_3d else 2
    bits = KEY_BITS // axes
    half, memory = float(1 << bits - 1), np.empty(2 * s.rows + (1 << _DIGIT_BITS), np.int64)
    entries, spare, counts = at(memory, 0), at(memory, s.rows), at(memory, 2 * s.rows)
    scale = half / max(root[3], 1e-30)
    for place in range(s.rows):
        cells = state = key = 0
        for axis in range(axes):
            cell = (s.nodes[4 * place + axis] - root[axis]) * scale + half
            cells |= (int(min(cell, 2 * half - 1)) if cell > 0 else 0) << 16 * axis
        for bit in range(bits - 1, -1, -1):
            own = cells >> bit
            state = s.curve[state & ~7 | own & 1 | own >> 15 & 2 | own >> 30 & 4]
            key = key << axes | state & 7
        entries[place] = key << 32 | s.order[place]
    for shift in range(32, 32 + KEY_BITS, _DIGIT_BITS):
        mask, before = (1 << _DIGIT_BITS) - 1, 0
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(s.rows):
            counts[entries[i] >> shift & mask] += 1
        for digit in range(mask + 1):
            counts[digit], before = before, before + counts[digit]
        for i in range(s.rows):
            digit = entries[i] >> shift & mask
            spare[counts[digit]] = entries[i]
            counts[digit] += 1
        entries, spare = spare, entries
    # Read through the array, since pointers alone would not keep it alive.
    for place in range(s.padded):
        s.order[place] = memory[s.rows + min(place, s.rows - 1)] & 0xFFFFFFFF


@subroutine()
def build(s: State, afresh: bool) -> None:
    """Complete the tree, whose leaves are filled unless ``afresh``. Any order gives a valid one."""
    if afresh:
        fill_leaves(s, np.int64(0), s.rows)
    root, spread = _fill_branches(s)
    if afresh or spread > _STALE * s.totals[1]:
        _sort(s, root)
        fill_leaves(s, np.int64(0), s.rows)
        s.totals[1] = _fill_branches(s)[1]
    else:
        s.totals[1] = min(s.totals[1], spread)
