"""Compiled: t-SNE's iterations, as tasks that any number of threads claim in turn.

An iteration builds the tree, finds each block's forces, adds up the normaliser and moves each
block. The blocks are fixed, so no result depends on which thread took which.
"""

from pathlib import Path
from typing import Any

import numpy as np

from scrygpu._algorithms.tsne import cpu_tree
from scrygpu._algorithms.tsne.cpu_tree import LEAF_LEVEL, State, build, fill_leaves, level_of
from scrygpu._kernels.tsne import forces, tree
from scrygpu._kernels.tsne.forces import GAIN_DECAY, GAIN_RISE, LEAST_GAIN, LEAST_NORMALISER
from scrygpu._kernels.tsne.tree import SOFTENING
from scrygpu._runtime import vectors
from scrygpu._runtime.intrinsics import (
    Pointer,
    at,
    atomic_increment,
    atomic_load,
    increment_from,
    subroutine,
)
from scrygpu._runtime.jit import compiled
from scrygpu._runtime.vectors import (
    WIDTH,
    Vector,
    any_below,
    gather_pairs,
    keep,
    load,
    log,
    splat,
    sqrt,
    store,
    total,
)

BLOCK = 8 * WIDTH
COUNTERS = 32
"""The tasks claimed and the tasks ended are counted a cache line apart."""
FINISHED, PAUSED, WAITING = range(3)

# A thread returns this often, so that Ctrl-C is heard.
_TASKS_AT_ONCE = 256
# About 0.1 ms of looking at a counter. After a longer wait, the core is better given up.
_PATIENCE = 2**18


@subroutine()
def _squared(dx: Vector, dy: Vector, dz: Vector, is_3d: bool | np.bool_) -> Vector:
    """Return the squared distance plus the degrees of freedom."""
    if is_3d:
        return dx * dx + (dy * dy + (dz * dz + 2))
    return dx * dx + (dy * dy + 1)


@subroutine()
def _similarity(squared: Vector, is_3d: bool | np.bool_) -> Vector:
    if is_3d:
        return 2**1.5 / (squared * sqrt(squared))
    return 1 / squared


@subroutine()
def _edges(s: State, row: int, first: int, is_3d: bool | np.bool_) -> tuple[Vector, ...]:
    """Return p, q and the offsets from a point's neighbours, for some entries of its row."""
    p = keep(load(at(s.affinities, first)), (1 << min(s.starts[row + 1] - first, WIDTH)) - 1)
    xs, ys = gather_pairs(s.map, at(s.neighbours, first))
    dx, dy, dz = s.map[2 * row] - xs, s.map[2 * row + 1] - ys, splat(0)
    if is_3d:
        depths = at(s.map, 2 * s.rows)
        dz = depths[2 * row] - gather_pairs(depths, at(s.neighbours, first))[0]
    return p, _similarity(_squared(dx, dy, dz, is_3d), is_3d), dx, dy, dz


@subroutine()
def _attract(s: State, row: int) -> None:
    fx = fy = fz = splat(0)
    # Two loops, since with a branch in one LLVM keeps all the row numbers on the stack.
    if s.is_3d:
        for first in range(s.starts[row], s.starts[row + 1], WIDTH):
            p, q, dx, dy, dz = _edges(s, row, first, np.bool_(True))
            fx, fy, fz = fx + p * q * dx, fy + p * q * dy, fz + p * q * dz
    else:
        for first in range(s.starts[row], s.starts[row + 1], WIDTH):
            p, q, dx, dy, dz = _edges(s, row, first, np.bool_(False))
            fx, fy = fx + p * q * dx, fy + p * q * dy
    out = at(s.forces, 3 * row)
    out[0], out[1], out[2] = total(fx), total(fy), total(fz)


@subroutine()
def _log_similarity(s: State, row: int) -> float:
    logs = splat(0)
    for first in range(s.starts[row], s.starts[row + 1], WIDTH):
        p, q, _, _, _ = _edges(s, row, first, s.is_3d)
        logs += p * log(q + 1e-37)
    return total(logs)  # type: ignore[no-any-return]


@subroutine()
def _repel(s: State, first: int, ratio: float) -> float:
    """Store the repulsion on a leaf's points, one to a lane, and return their sum of q.

    The leaf walks the tree as one, and opens a node that is too near to any of its points.
    """
    is_3d, top = s.is_3d, LEAF_LEVEL
    x, y = gather_pairs(s.map, at(s.order, first))
    fx = fy = fz = z = sums = splat(0)
    if is_3d:
        z = gather_pairs(at(s.map, 2 * s.rows), at(s.order, first))[0]
    while 1 << 2 * top < s.rows:
        top += 1
    place, level, offset = 0, top, np.float32((2 if is_3d else 1) - SOFTENING)
    while place < s.rows:
        size = 1 << 2 * level
        node = at(level_of(s, level), 4 * (place >> 2 * level))
        dx, dy, dz = x - node[0], y - node[1], z - node[2]
        squared = _squared(dx, dy, dz, is_3d)
        is_own = place >> 2 * level == first >> 2 * level
        if not (is_own or any_below(squared, node[3] * node[3] * ratio + offset)):
            q = _similarity(squared, is_3d)
            weighted = q * min(size, s.rows - place)
            sums, push = sums + weighted, weighted * q
            fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
        elif level > LEAF_LEVEL:
            level -= 1
            continue
        else:
            for other in range(min(WIDTH, s.rows - place)):
                node = at(s.nodes, 4 * (place + other))
                dx, dy, dz = x - node[0], y - node[1], z - node[2]
                q = _similarity(_squared(dx, dy, dz, is_3d), is_3d)
                if is_own:
                    q = keep(q, ~(1 << other))
                sums, push = sums + q, q * q
                fx, fy = fx + push * dx, fy + push * dy
                if is_3d:
                    fz += push * dz
        place += size
        while not place & (4 << 2 * level) - 1:
            level += 1
    out = at(s.forces, 3 * s.padded + first)
    store(out, fx)
    store(at(out, s.padded), fy)
    store(at(out, 2 * s.padded), fz)
    similarities: float = total(keep(sums, (1 << min(s.rows - first, WIDTH)) - 1))
    return similarities


@subroutine()
def _find_forces(s: State, block: int, ratio: float, measures: bool) -> None:
    first, end = block * BLOCK, min((block + 1) * BLOCK, s.rows)
    similarity = logs = 0.0
    for place in range(first, end, WIDTH):
        similarity += _repel(s, place, ratio)
    # By row, so that the affinities stream through the cache.
    for row in range(first, end):
        _attract(s, row)
        if measures:
            logs += _log_similarity(s, row)
    s.sums[3 * block], s.sums[3 * block + 1] = similarity, logs


@subroutine()
def _move(s: State, block: int, settings: Pointer) -> None:
    first, end = block * BLOCK, min((block + 1) * BLOCK, s.rows)
    momentum, learning_rate, squares = settings[1], settings[2], 0.0
    pull, push = settings[4] * settings[0], np.float32(settings[4] / s.totals[0])
    for axis in range(3 if s.is_3d else 2):
        pushes, offset = at(s.forces, (3 + axis) * s.padded), 2 * s.rows if axis == 2 else axis
        for place in range(first, end):
            row = s.order[place]
            i, gradient = 2 * row + offset, pull * s.forces[3 * row + axis] - push * pushes[place]
            # By arithmetic, since a branch here is mispredicted half of the time.
            goes_on = np.float32(s.velocity[i] * gradient < 0)
            gain = goes_on * (s.gains[i] + GAIN_RISE) + (1 - goes_on) * s.gains[i] * GAIN_DECAY
            s.gains[i] = max(gain, LEAST_GAIN)
            gradient *= s.gains[i]
            s.velocity[i] = momentum * s.velocity[i] - learning_rate * gradient
            s.map[i] += s.velocity[i]
            squares += float(gradient) ** 2
    s.sums[3 * block + 2] = squares
    fill_leaves(s, first, end)


@compiled(
    "i8(i8[::1], i4[::1], f4[::1], f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], i4[::1],"
    " f4[:, ::1], f4[:, ::1], f8[:, ::1], f8[::1], i4[::1], f4[::1], i8[::1], i8)",
    includes=[Path(str(module.__file__)) for module in (cpu_tree, forces, tree, vectors)],
)
def work(
    starts: Any,
    neighbours: Any,
    affinities: Any,
    points: Any,
    velocity: Any,
    gains: Any,
    order: Any,
    nodes: Any,
    pulls: Any,
    sums: Any,
    totals: Any,
    curve: Any,
    settings: Any,
    counters: Any,
    iterations: int,
) -> int:
    """Do some tasks. A task is claimed only when it can start, so one thread can finish them all.

    ``settings`` are the exaggeration, momentum, learning rate, opening ratio and gradient's factor.
    """
    s = State(
        points.shape[1],
        len(points) > 1,
        len(nodes),
        len(order),
        at(starts, 0),
        at(neighbours, 0),
        at(affinities, 0),
        at(points, 0),
        at(velocity, 0),
        at(gains, 0),
        at(order, 0),
        at(nodes, 0),
        at(pulls, 0),
        at(sums, 0),
        at(totals, 0),
        at(curve, 0),
    )
    claimed, ended, blocks = at(counters, 0), at(counters, COUNTERS // 2), len(sums)
    done = looks = 0
    while done < _TASKS_AT_ONCE:
        task = atomic_load(claimed)
        # Each half of an iteration is one task alone, and then one for each block.
        half, block = task // (blocks + 1), task % (blocks + 1) - 1
        if half == 2 * iterations:
            return FINISHED
        while atomic_load(ended) < task - max(block, 0):
            looks += 1
            if looks > _PATIENCE:
                return WAITING
        if not increment_from(claimed, task):
            continue
        if half % 2 == 0 and block < 0:
            build(s, half == 0)
        elif half % 2 == 0:
            _find_forces(s, block, settings[3], half == 2 * iterations - 2)
        elif block < 0:
            normaliser = 0.0
            for i in range(blocks):
                normaliser += s.sums[3 * i]
            s.totals[0] = max(normaliser, LEAST_NORMALISER)
        else:
            _move(s, block, at(settings, 0))
        atomic_increment(ended)
        done, looks = done + 1, 0
    return PAUSED
