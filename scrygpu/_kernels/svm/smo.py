"""One round of the dual solver for many problems, and the cache of kernel rows that they share.

The CPU's form of these steps is in ``_algorithms/svm/loops.py``.
"""

from typing import NamedTuple

import numpy as np

from scrygpu._kernels.products.tiles import MEDIUM, Gathered, dispatch_tiles, load_operands
from scrygpu._kernels.svm.matrix import Kernel, matrix_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

WORKING_SET, LEAST_WORKING_SET = 256, 16
MOST_PROBLEMS = 4096
"""Keeps a loop over them under Mesa's limit on iterations."""
_UPDATED_BY_A_GROUP = 64
# A working set's iterations follow one another, and usually take as long as this many dispatches.
_SERIAL_DISPATCHES = 20

_WORDS = "start size first_size first_class second_class first_column second_column"
PROBLEM = np.dtype(
    [(name, "i4") for name in _WORDS.split()]
    + [(name, "f4") for name in ("epsilon", "tol", "noise", "noise_factor", "unused")]
)
"""As in shaders/svm/lib/dual.wgsl."""


class Cache:
    """Kernel rows on a GPU. In each class's columns, a slot holds another row.

    ``edges`` are where each class's columns begin, and the last ones end.
    """

    def __init__(self, gpu: GpuDevice, edges: HostArray, capacity: int) -> None:
        classes, self.rows, self.capacity = len(edges) - 1, int(edges[-1]), capacity
        fitting = 1 << (capacity.bit_length() - 1)
        self.working_set = WORKING_SET if capacity >= self.rows else min(WORKING_SET, fitting)
        self.values = gpu.empty((capacity, self.rows))
        self.slots = gpu.zeros((classes, self.rows), np.int32)
        self.owners = gpu.zeros((classes, capacity), np.int32)
        self.fresh = gpu.zeros((classes, 2), np.int32)
        strips = [
            (number, first, edges[number + 1])
            for number in range(classes)
            for first in range(edges[number], edges[number + 1], MEDIUM.cols)
        ]
        self.strips = gpu.put(np.array(strips, np.int32))


class State(NamedTuple):
    """Some problems on a GPU. The fields are named as the shaders' bindings are."""

    problems: Tensor
    bounds: Tensor
    variables: Tensor
    chosen: Tensor
    changes: Tensor
    statuses: Tensor
    shares: Tensor

    @classmethod
    def put(
        cls, gpu: GpuDevice, problems: HostArray, bounds: HostArray, variables: HostArray
    ) -> "State":
        count, groups = len(problems), 1 + (problems["size"] - 1) // _UPDATED_BY_A_GROUP
        owners = np.repeat(np.arange(count), groups)
        firsts = _UPDATED_BY_A_GROUP * (np.arange(len(owners)) - (groups.cumsum() - groups)[owners])
        return cls(
            gpu.put(problems.view(np.int32)),
            gpu.put(bounds),
            gpu.put(variables),
            gpu.put(np.full((count, WORKING_SET), -1, np.int32)),
            gpu.zeros((count, WORKING_SET, 4), np.int32),
            gpu.zeros((count, 4), np.int32),
            gpu.put(np.column_stack([owners, firsts])),
        )


def select(program: Program, state: State, working_set: int) -> None:
    """Record the choice of each problem's next working set."""
    cost = Cost(memory_bytes=7 * state.bounds.size, dispatches=1)
    count = state.chosen.shape[0]
    program.dispatch(shader("svm_select"), state._asdict(), count, cost, stripes=working_set // 4)


def load_rows(
    program: Program, kernel: Kernel, points: Tensor, cache: Cache, state: State, most: int
) -> None:
    """Record the computing of the working sets' rows that the cache lacks: ``most`` in a class."""
    own = {"slots": cache.slots, "owners": cache.owners, "fresh": cache.fresh}
    program.dispatch(
        shader("svm_reserve"),
        state._asdict() | own,
        cache.slots.shape[0],
        Cost(memory_bytes=16 * state.chosen.size, dispatches=1),
        count=state.chosen.shape[0],
        rows=cache.rows,
        capacity=cache.capacity,
    )
    left, right = Gathered(points, cache.owners), points.mT[None]
    loaders, operands = load_operands(program, MEDIUM, left, right, b_along_depth=True)
    assert operands["b"] is not None
    # Every class reads the same rows, so the batch's stride must be zero.
    operands["b"] = operands["b"][0]
    strips = cache.strips.shape[0]
    dispatch_tiles(
        program,
        shader("svm_fill", tile=MEDIUM, operands=loaders, aligned_out=False, **kernel.variant),
        operands | {"out": cache.values, "strips": cache.strips, "fresh": cache.fresh},
        strips * ceil_div(most, MEDIUM.rows),
        matrix_cost(kernel, most, cache.rows, points.shape[1]),
        m=cache.capacity,
        n=cache.rows,
        k=points.shape[1],
        strip_count=strips,
        **kernel.params(less_one=True),
    )


def optimize(program: Program, cache: Cache, state: State, least_curvature: float) -> None:
    """Record the iterations within each working set, and the update of all residuals."""
    tensors = state._asdict() | {"slots": cache.slots, "cache": cache.values}
    count = state.chosen.shape[0]
    program.dispatch(
        shader("svm_optimize"),
        tensors,
        count,
        Cost(memory_bytes=8 * count * WORKING_SET**2, dispatches=_SERIAL_DISPATCHES),
        rows=cache.rows,
        least_curvature=least_curvature,
    )
    cost = Cost(memory_bytes=4 * WORKING_SET * state.bounds.shape[0], dispatches=1)
    program.dispatch(shader("svm_update"), tensors, state.shares.shape[0], cost)
