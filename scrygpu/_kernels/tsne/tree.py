"""A Barnes-Hut tree with no pointers, over points that are sorted along a Hilbert curve.

Node i of level l stands for the places from ``i * 4**l`` to ``(i + 1) * 4**l``, so level 0 is the
points. A node is their centre and a radius that holds them. Level l starts at
``room - (room >> l)``, where ``room`` is :func:`node_count`.
"""

import itertools
from typing import NamedTuple, Self

import numpy as np

from scrygpu._kernels.sparse.transpose import SortScratch, sort, sort_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, round_up
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

KEY_BITS = 30
SOFTENING = 0.125
"""Added to a squared distance before it is compared with a node's size. The similarity is flat
near zero, so a small node can stand for its points however near it is."""

# A node of radius one counts as a cell of this width. Then at one angle the forces err about as
# much as scikit-learn's. Points that walk as a group open more nodes than each of them needs.
_WIDTH, _WIDTH_FOR_GROUPS = 2.0, 1.4
_LEVELS_AT_ONCE = 4


class Tree(NamedTuple):
    nodes: Tensor
    order: Tensor
    """The row in each place."""
    keys: Tensor
    spare: tuple[Tensor, Tensor]
    scratch: SortScratch
    curve: Tensor
    axes: int

    @classmethod
    def empty(cls, gpu: GpuDevice, rows: int, components: int) -> Self:
        scratch = SortScratch.empty(gpu, rows, 2**KEY_BITS)
        gpu.write(scratch.entries, np.arange(rows, dtype=np.int32))
        keys, *spare = (gpu.empty((rows,), np.int32) for _ in range(3))
        nodes, curve = gpu.empty((node_count(rows), 4)), gpu.put(curve_table(components))
        axes = max(2, components)
        return cls(nodes, scratch.entries, keys, (spare[0], spare[1]), scratch, curve, axes)


def node_count(rows: int) -> int:
    return 2 * round_up(rows, 256)


def top_level(rows: int) -> int:
    return ceil_div((rows - 1).bit_length(), 2)


def opening_ratio(angle: float, *, grouped: bool = False) -> float:
    """A node is opened if its squared radius times this exceeds its softened squared distance."""
    return ((_WIDTH_FOR_GROUPS if grouped else _WIDTH) / max(angle, 1e-9)) ** 2


def curve_table(components: int) -> HostArray:
    """Return the Hilbert curve's automaton, which reads one bit of each axis at a time.

    Entry ``8 * state + bits`` is ``8 * next state + the key's next digit``. A state is the corner
    at which the curve enters a cell, and the axis along which it crosses it.
    """
    axes = max(2, components)
    cells, table = 1 << axes, np.zeros(8 * axes << axes, np.int32)

    def rotated(bits: int, by: int) -> int:
        return (bits << by | bits >> axes - by) % cells

    for corner, axis, digit in itertools.product(range(cells), range(axes), range(cells)):
        even, odd = max(0, digit - 1) & ~1, max(0, digit - 1) | 1
        turn = (odd ^ odd + 1).bit_length() - 1 if digit else 0
        entry = corner ^ rotated(even ^ even >> 1, axis + 1)
        bits = corner ^ rotated(digit ^ digit >> 1, axis + 1)
        following = entry * axes + (axis + turn + 1) % axes
        table[8 * (corner * axes + axis) + bits] = 8 * following + digit
    return table


def build_cost(rows: int) -> Cost:
    passes = ceil_div(top_level(rows), _LEVELS_AT_ONCE)
    return sort_cost(rows, 2**KEY_BITS) + Cost(200 * rows, 150 * rows, dispatches=2 * passes + 1)


def build(program: Program, points: Tensor, tree: Tree) -> None:
    """Record the sort and the tree. A first tree, in the last order, gives the curve its bounds."""
    rows, room = points.shape[0], tree.nodes.shape[0]
    _fill_nodes(program, points, tree)
    program.dispatch(
        shader("tsne_keys"),
        {"points": points, "nodes": tree.nodes, "curve": tree.curve, "keys": tree.keys},
        ceil_div(rows, 256),
        Cost(200 * rows, 20 * rows, dispatches=1),
        rows=rows,
        root=room - (room >> top_level(rows)),
        axes=tree.axes,
        bits=KEY_BITS // tree.axes,
    )
    sort(program, tree.keys, rows, 2**KEY_BITS, tree.scratch, tree.spare)
    _fill_nodes(program, points, tree)


def _fill_nodes(program: Program, points: Tensor, tree: Tree) -> None:
    rows = points.shape[0]
    for level in range(0, top_level(rows), _LEVELS_AT_ONCE):
        count = ceil_div(rows, 4**level)
        program.dispatch(
            shader("tsne_nodes"),
            {"points": points, "order": tree.order, "nodes": tree.nodes},
            ceil_div(count, 256),
            Cost(memory_bytes=64 * count, dispatches=1),
            rows=rows,
            room=tree.nodes.shape[0],
            level=level,
            top=top_level(rows),
        )
