"""The forces of a t-SNE iteration on a GPU, and the move that they cause.

Points are vec4s whatever the number of components, so each kernel has one variant.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from scrygpu._kernels.tsne.tree import SOFTENING, Tree, opening_ratio, top_level
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

GAIN_RISE, GAIN_DECAY, LEAST_GAIN = 0.2, 0.8, 0.01
LEAST_NORMALISER = 2.0**-52
LONGEST_WALK = 60_000
"""Mesa 22 ends longer loops, and a watchdog might."""

_ROWS_PER_GROUP = 16
_ENTRIES_PER_SHARD = 2**24


class Step(NamedTuple):
    """The settings of an iteration."""

    exaggeration: float
    momentum: float
    learning_rate: float
    angle: float


class Map(NamedTuple):
    components: int
    points: Tensor
    velocity: Tensor
    gains: Tensor
    attraction: Tensor
    """With each row's sum of p log q as its fourth component."""
    repulsion: Tensor
    """(parts, rows, 4), to be added up over the parts."""
    similarities: Tensor
    """Each repelling workgroup's sum of q."""
    totals: Tensor
    """The normaliser, and whether any walk was too long."""
    sums: Tensor
    """Each moving workgroup's sums of p log q and of the squared gradient."""

    @classmethod
    def upload(cls, gpu: GpuDevice, start: HostArray, *, exact: bool) -> Self:
        (rows, components), groups = start.shape, ceil_div(len(start), 256)
        points = gpu.put(np.pad(start.astype(np.float32), ((0, 0), (0, 4 - components))))
        parts = groups if exact else 1
        shapes = *[(rows, 4)] * 3, (parts, rows, 4), (parts * groups,), (2,), (groups, 2)
        return cls(components, points, *map(gpu.zeros, shapes))

    @property
    def rows(self) -> int:
        return self.points.shape[0]


class Shard(NamedTuple):
    """The affinities of the rows from ``first`` on, as CSR."""

    first: int
    starts: Tensor
    neighbours: Tensor
    affinities: Tensor


def degrees_of_freedom(components: int) -> int:
    return max(components - 1, 1)


def gradient_factor(components: int) -> float:
    return 2 + 2 / degrees_of_freedom(components)


def upload_affinities(gpu: GpuDevice, joint: Any) -> list[Shard]:
    shards, first, most = [], 0, min(_ENTRIES_PER_SHARD, gpu.max_elements - 1)
    starts = joint.indptr.astype(np.int64)
    while first < joint.shape[0]:
        end = max(first + 1, int(np.searchsorted(starts, starts[first] + most, "right")) - 1)
        own = slice(starts[first], starts[end])
        arrays = starts[first : end + 1] - own.start, joint.indices[own], joint.data[own]
        shards.append(Shard(first, *map(gpu.put, arrays)))
        first = end
    return shards


def exact_cost(rows: int) -> Cost:
    return Cost(24 * rows**2, 32 * rows * ceil_div(rows, 256), dispatches=1)


def walk_length(rows: int, components: int, angle: float) -> float:
    """Estimate how many nodes a point visits, from counts on 70,000 evenly spread points."""
    usual, power = (580, 1.8) if components > 2 else (120, 1.6)
    per_level = usual * (0.5 / max(angle, 1e-9)) ** power
    return min(4 / 3 * rows, per_level * math.log(rows, 4))


def walk_cost(rows: int, components: int, angle: float) -> Cost:
    # A visit is about 40 instructions, and half of a warp's threads idle.
    return Cost(160 * rows * walk_length(rows, components, angle), 64 * rows, dispatches=1)


def attract_cost(entries: float) -> Cost:
    return Cost(30 * entries, 16 * entries, dispatches=1)


def move_cost(rows: int) -> Cost:
    return Cost(40 * rows, 128 * rows, dispatches=1)


def repel_exactly(program: Program, m: Map) -> None:
    program.dispatch(
        shader("tsne_repel_tiles"),
        {"points": m.points, "repulsion": m.repulsion, "similarities": m.similarities},
        m.similarities.size,
        exact_cost(m.rows),
        rows=m.rows,
        freedom=degrees_of_freedom(m.components),
    )


def repel_by_tree(program: Program, m: Map, tree: Tree, angle: float) -> None:
    """Record the walks, in as many dispatches as keep each within a watchdog's time."""
    groups, cost = m.similarities.size, walk_cost(m.rows, m.components, angle)
    size = ceil_div(groups, math.ceil(cost.flops / 2e10))
    for first in range(0, groups, size):
        program.dispatch(
            shader("tsne_repel_tree"),
            {"nodes": tree.nodes, "order": tree.order, "repulsion": m.repulsion}
            | {"similarities": m.similarities, "totals": m.totals},
            min(size, groups - first),
            cost * (size / groups),
            rows=m.rows,
            first_group=first,
            room=tree.nodes.shape[0],
            top=top_level(m.rows),
            longest=LONGEST_WALK,
            freedom=degrees_of_freedom(m.components),
            ratio=opening_ratio(angle),
            softening=SOFTENING,
        )


def attract(program: Program, m: Map, shards: list[Shard]) -> None:
    """Record the attraction. It also adds up the normaliser, so it follows the repulsion."""
    for first, starts, neighbours, affinities in shards:
        program.dispatch(
            shader("tsne_attract"),
            {"starts": starts, "neighbours": neighbours, "affinities": affinities}
            | {"points": m.points, "similarities": m.similarities}
            | {"attraction": m.attraction, "totals": m.totals},
            ceil_div(starts.size - 1, _ROWS_PER_GROUP),
            attract_cost(affinities.size),
            first=first,
            rows=starts.size - 1,
            terms=m.similarities.size,
            freedom=degrees_of_freedom(m.components),
            least_normaliser=LEAST_NORMALISER,
        )


def move(program: Program, m: Map, step: Step) -> None:
    program.dispatch(
        shader("tsne_move"),
        {"attraction": m.attraction, "repulsion": m.repulsion, "totals": m.totals}
        | {"points": m.points, "velocity": m.velocity, "gains": m.gains, "sums": m.sums},
        m.sums.shape[0],
        move_cost(m.rows),
        rows=m.rows,
        parts=m.repulsion.shape[0],
        factor=gradient_factor(m.components),
        gain_rise=GAIN_RISE,
        gain_decay=GAIN_DECAY,
        least_gain=LEAST_GAIN,
        **step._asdict(),
    )
