"""What it costs to grow a forest on a GPU."""

import math

from scrygpu._algorithms.forest.costs import Shape, rank_seconds
from scrygpu._algorithms.forest.gpu_grower import batch_rows
from scrygpu._kernels.forest.records import NODE, RUN, SMALL_NODE, SPLIT, Task
from scrygpu._kernels.forest.search import step_costs
from scrygpu._runtime import jit
from scrygpu._runtime.cost import Cost, speed_up_on

# One thread's seconds: for a row of a tree, for a number in a node's value or record, and for a
# round's own work and each of its dispatches.
_ROW, _NUMBER, _ROUND, _DISPATCH = 4e-8, 1e-8, 1e-3, 1.5e-4
# Uneven splits put the average leaf this much deeper than even ones would.
_UNEVEN = 1.3


def gpu_cost(shape: Shape, trees: int, threads: int) -> Cost:
    """Estimate a whole fit, ranks included, for continuous features."""
    rows, leaves, levels = shape.tree_rows, shape.leaves, max(1.0, shape.depth)
    large = min(levels, _UNEVEN * max(0.0, math.log2(rows / SMALL_NODE)))
    bits = 1 if shape.random_splits else max(1, shape.rows.bit_length())
    task = Task(
        shape.features, shape.outputs, shape.classes, False, shape.random_splits, 1, bits, 1
    )
    steps, passes = step_costs(task), task.digits[0]

    line = steps["gather"] + steps["sum"] + steps["score"] + steps["pick"]
    line += steps["scan"] * task.channels + steps["cut"] * shape.random_splits
    sorts = steps["sort_large"] * (1.25 * passes * large) + steps["sort_small"] * (levels - large)
    run = (line * levels + sorts) * shape.max_features
    run += (steps["prepare"] + steps["partition"]) * levels

    batches = math.ceil(rows * trees / batch_rows(shape.rows, trees))
    rounds = batches * min(2.5 * levels, shape.limits.max_depth)
    dispatches = 11 * rounds + batches * 2 * large * (10 + 4 * passes)
    values = shape.rows * shape.features
    shared = trees * (_ROW * shape.rows + _NUMBER * 2 * leaves * (task.channels + 16))
    serial = _ROUND * rounds + _DISPATCH * dispatches + _NUMBER * 30 * trees * leaves
    serial += jit.LOAD_SECONDS + rank_seconds(shape, threads)
    return run * (trees * rows / RUN) + Cost(
        dispatches=dispatches,
        transfer_bytes=8 * values + trees * (12 * rows + leaves * (NODE.itemsize + SPLIT.itemsize)),
        readbacks=rounds + batches,
        host_seconds=serial + shared / speed_up_on(threads),
    )
