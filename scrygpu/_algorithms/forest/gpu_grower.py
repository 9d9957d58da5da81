"""Grows a forest on a GPU, in batches of trees that fit its memory.

While the device grows one batch, the host's threads finish the last one's trees and draw the next
one's rows.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from scrygpu._algorithms.forest import gpu_data
from scrygpu._algorithms.forest.gpu_batch import Batch, Grown, Sample, Splits, Workspace, sample_of
from scrygpu._algorithms.forest.problem import Problem, Tree, Weights
from scrygpu._kernels.forest.records import NODE, RUN, SPLIT, Scratch, Task
from scrygpu._kernels.forest.search import step_costs
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import ceil_div, largest_that_fits
from scrygpu._runtime.program import HostArray

Result = TypeVar("Result")

# The host holds two batches' rows and splits, so a batch is a small part of a large forest.
_LEAST_BATCH_ROWS, _MOST_BATCH_ROWS, _BATCHES = 2**22, 2**24, 4
# Runs in all the lines of one search. More would save no time, and these take about 1 GB.
_MOST_ENTRIES = 2**22
# A node's records in one round, each of which may be rounded up to a buffer of its own.
_NODE_WORDS = (NODE.itemsize + SPLIT.itemsize) // 4 + 6
_LEAST_NODES = 16


def grow_on_gpu(
    gpu: GpuDevice,
    problem: Problem,
    seeds: Sequence[int],
    weights: Weights,
    finish: Callable[[int, Tree], Result],
    threads: int = 1,
) -> list[Result]:
    """Grow a tree for each seed, as :func:`scrygpu._algorithms.forest.grow.grow` describes."""
    if not len(seeds):
        return []
    from scrygpu._algorithms.forest.assembly import assemble  # loads Numba

    space = _workspace(gpu, problem, len(seeds))

    def sampled(index: int) -> Sample:
        return sample_of(weights(index), problem.ranks.rows)

    def finished(index: int, rows: HostArray, splits: HostArray, columns: HostArray) -> Result:
        own = Splits(*splits.take(columns, axis=1))
        return finish(index, assemble(problem, rows, weights(index), own))

    def hand_over(grown: Grown) -> None:
        # Waiting for the batch before bounds the memory, and brings its errors up early.
        done.extend(pending.popleft().result() for _ in range(len(pending)))
        for index, (rows, columns) in enumerate(_trees_of(grown), len(done)):
            pending.append(pool.submit(finished, index, rows, grown.splits, columns))

    done: list[Result] = []
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(max(1, threads), "scrygpu")
    try:
        samples, grown = _prefetch(pool, sampled, len(seeds), space.rows.size), None
        for batch in _batches(space, problem, zip(seeds, samples, strict=True)):
            # Only now, so that this batch's samples did not queue behind the last one's trees.
            if grown:
                hand_over(grown)
            grown = batch.grow()
        assert grown
        hand_over(grown)
        return done + [tree.result() for tree in pending]
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(
    space: Workspace, problem: Problem, trees: Iterable[tuple[int, Sample]]
) -> Iterator[Batch]:
    """Upload as many trees as there is room for. Each batch takes over the last one's memory."""
    batch = Batch(space, problem)
    for seed, sample in trees:
        if not batch.has_room(len(sample.rows)):
            yield batch
            batch = Batch(space, problem)
        batch.add(int(seed), sample)
    yield batch


def batch_rows(rows: int, trees: int) -> int:
    """The rows of all the trees in a batch, if memory allows."""
    wanted = min(max(rows * trees // _BATCHES, _LEAST_BATCH_ROWS), _MOST_BATCH_ROWS)
    return max(rows, min(wanted, rows * trees))


def _workspace(gpu: GpuDevice, problem: Problem, trees: int) -> Workspace:
    task, exponent = gpu_data.task_of(problem), gpu_data.target_exponent(problem)
    data = gpu_data.upload(gpu, problem, exponent)
    rows, lines = problem.ranks.rows, problem.max_features * task.sides
    root = ceil_div(rows, RUN)
    wanted_rows = batch_rows(rows, trees)
    # Padding at most doubles a level's rows, unless nearly all its nodes are tiny.
    wanted_entries = min(2 * ceil_div(wanted_rows, RUN) * lines, _most_entries(gpu, task))
    whole = 2**20

    def build(share: int) -> Workspace:
        entries = max(wanted_entries * share // whole, root * task.sides)
        scratch = Scratch.zeros(gpu, task, max(entries // lines, root), entries)
        size = max(wanted_rows * share // whole, rows)
        lists = gpu.empty((size,), np.int32), gpu.empty((size,), np.float32)
        most_nodes = min(gpu.free_elements(), gpu.max_elements) // _NODE_WORDS
        # Each round allocates its own nodes. This makes sure that there is room for enough.
        gpu.empty((_NODE_WORDS * max(_LEAST_NODES, size // 64 if share > 1 else 0),), np.int32)
        return Workspace(gpu, task, data, exponent, scratch, *lists, most_nodes)

    return largest_that_fits(build, whole)


def _most_entries(gpu: GpuDevice, task: Task) -> int:
    """As many as keep each dispatch well within a submit, and each array within a binding."""
    slowest = max(gpu.rates.seconds(cost) for cost in step_costs(task).values())
    bound = gpu.max_elements // (max(Scratch.sizes(task, 0, 1024)) // 1024 + 1)
    return min(_MOST_ENTRIES, int(SUBMIT_SECONDS / 2 / slowest), bound)


def _prefetch(
    pool: Executor, sampled: Callable[[int], Sample], count: int, rows: int
) -> Iterator[Sample]:
    """Yield each tree's sample in turn, with about ``rows`` rows of later ones under way."""
    sample = sampled(0)
    later = (pool.submit(sampled, index) for index in range(1, count))
    pending = deque(islice(later, ceil_div(rows, len(sample.rows))))
    yield sample
    while pending:
        pending.extend(islice(later, 1))
        yield pending.popleft().result()


def _trees_of(grown: Grown) -> Iterator[tuple[HostArray, HostArray]]:
    """Yield each tree's rows, and which splits are its own, in depth-first order."""
    starts = Splits(*grown.splits).start
    # A left child starts where its parent does, and was found later.
    keyed = np.sort(starts.astype(np.int64) << 32 | np.arange(len(starts)))
    edges = np.searchsorted(keyed, grown.bounds.astype(np.int64) << 32)
    order = keyed.astype(np.int32)
    for tree in range(len(edges) - 1):
        rows = grown.rows[grown.bounds[tree] : grown.bounds[tree + 1]]
        yield rows, order[edges[tree] : edges[tree + 1]]
