"""What a t-SNE fit costs on each device, apart from its search for neighbours."""

from scrygpu._algorithms.tsne import dense
from scrygpu._algorithms.tsne.descent import Schedule
from scrygpu._algorithms.tsne.gpu import EXACT_ROWS
from scrygpu._kernels.tsne import forces, tree
from scrygpu._runtime import jit
from scrygpu._runtime.cost import Cost, core_count, speed_up_on

# Neighbours are not all mutual, so the joint probabilities have this many entries for each.
_ENTRIES_PER_NEIGHBOUR = 1.4
# On one core, in seconds.
_DENSE_PAIR, _DENSE_ITERATION, _ENTRY, _VISIT = 3e-9, 3e-5, 1e-9, 2.2e-10


def gpu_cost(rows: int, k: int, plan: Schedule) -> Cost:
    entries = _ENTRIES_PER_NEIGHBOUR * rows * k
    repulsion = forces.exact_cost(rows)
    if rows > EXACT_ROWS:
        repulsion = tree.build_cost(rows) + forces.walk_cost(rows, plan.components, plan.angle)
    iteration = repulsion + forces.attract_cost(entries) + forces.move_cost(rows)
    moved = Cost(transfer_bytes=8 * entries + 96 * rows, readbacks=plan.max_iter / plan.check_every)
    return iteration * plan.max_iter + moved


def cpu_cost(rows: int, k: int, plan: Schedule) -> Cost:
    if is_dense_quicker(rows, plan):
        return Cost(host_seconds=_dense_seconds(rows, plan))
    each = _ENTRY * _ENTRIES_PER_NEIGHBOUR * k
    each += _VISIT * forces.walk_length(rows, plan.components, plan.angle)
    seconds = each * rows * plan.max_iter / speed_up_on(core_count())
    return Cost(host_seconds=jit.LOAD_SECONDS + seconds)


def is_dense_quicker(rows: int, plan: Schedule) -> bool:
    """It rests on the job alone, so that one seed gives one map in every process."""
    return rows <= dense.MOST_ROWS and _dense_seconds(rows, plan) < jit.LOAD_SECONDS


def _dense_seconds(rows: int, plan: Schedule) -> float:
    return plan.max_iter * (_DENSE_ITERATION + _DENSE_PAIR * rows**2)
