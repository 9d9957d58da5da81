"""Lays a forest's training set out for the kernels, and uploads it."""

import math

import numpy as np

from scrygpu._algorithms.forest.problem import Problem
from scrygpu._algorithms.forest.ranks import FEATURE_THRESHOLD, Ranks
from scrygpu._kernels.forest.records import PADDING, Data, Shard, Task
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray

MOST_CHANNELS = 4096
"""Of outputs times classes. One thread goes through them all, and Mesa 22 bounds its loops."""

# Targets and weights are scaled to lie just below these powers of two. They may reach down by
# those, and their products still keep float32's digits.
_TARGET_BITS, _WEIGHT_BITS = 60, 30
_TARGET_RANGE, _WEIGHT_RANGE = 130, 55
# Targets that differ by less have a variance below that of a leaf.
_LEAST_DIFFERENCE = 1e-9


def task_of(problem: Problem) -> Task:
    ranks = problem.ranks
    largest_rank = int(np.diff(ranks.offsets).max()) - 1
    task = Task(
        features=ranks.features,
        outputs=problem.targets.shape[1],
        classes=max(problem.classes, default=0),
        logarithmic=problem.criterion in ("entropy", "poisson"),
        is_random=problem.random_splits,
        sides=2 if ranks.has_missing.any() and not problem.random_splits else 1,
        key_bits=1 if problem.random_splits else max(1, largest_rank.bit_length()),
        least_rows=min(problem.limits.min_samples_leaf, ranks.rows),
    )
    if task.channels - 1 > MOST_CHANNELS:
        raise Unsupported(
            f"outputs times classes come to {task.channels - 1:,}, and a GPU takes at most "
            f"{MOST_CHANNELS:,}; use device='cpu'"
        )
    return task


def target_exponent(problem: Problem) -> int:
    """Return the power of two by which a regression's targets are scaled on the device."""
    if problem.classes:
        return 0
    sizes = np.abs(problem.targets)
    largest = float(sizes.max())
    finest = max(float(sizes.min(initial=largest, where=sizes > 0)) * 2.0**-53, _LEAST_DIFFERENCE)
    if largest > finest * 2.0**_TARGET_RANGE:
        raise PrecisionLost(
            "the targets span more powers of ten than float32 has; transform y, or use device='cpu'"
        )
    return _TARGET_BITS - math.frexp(largest)[1]


def weight_exponent(weights: HostArray) -> int:
    """Return the power of two by which a tree's positive weights are scaled on the device."""
    largest = float(weights.max())
    if float(weights.min()) < largest * 2.0**-_WEIGHT_RANGE:
        raise PrecisionLost(
            "the weights span more digits than a GPU's sums hold; set the tiniest to zero, or use "
            "device='cpu'"
        )
    return _WEIGHT_BITS - math.frexp(largest)[1]


def upload(gpu: GpuDevice, problem: Problem, exponent: int) -> Data:
    """Put the ranks and targets on the device, with the distinct values that a search may read."""
    ranks = problem.ranks
    parts = _shards(ranks, 4 * gpu.max_elements)
    needed = np.flatnonzero(ranks.has_close | problem.random_splits)
    counts = np.diff(ranks.offsets)
    # As shaders/forest/lib/forest_table.wgsl reads it.
    about = np.zeros((ranks.features, 5), np.int64)
    about[:, 1] = ranks.widths
    about[:, 2] = np.where(ranks.has_missing, counts - 1, PADDING)
    about[needed, 4] = about.size + np.cumsum(counts[needed]) - counts[needed]
    for feature in np.flatnonzero(ranks.has_close).tolist():
        about[feature, 3] = _reach(ranks.distinct(feature))

    table = gpu.empty((about.size + int(counts[needed].sum()),), np.int32)
    targets = gpu.empty((2 * problem.targets.size,), np.int32)
    packed = [ranks.packed[ranks.starts[own.start] : ranks.starts[own.stop]] for own in parts]
    shards = [
        Shard(own, gpu.empty((len(part) // 4,), np.int32))
        for own, part in zip(parts, packed, strict=True)
    ]

    for (own, tensor), part in zip(shards, packed, strict=True):
        about[own, 0] = (ranks.starts[own] - ranks.starts[own.start]) // 4
        gpu.write(tensor, part.view(np.int32))
    gpu.write(table[: about.size], about.ravel())
    for group in np.split(needed, np.flatnonzero(np.diff(needed) > 1) + 1) if needed.size else ():
        values = ranks.values[ranks.offsets[group[0]] : ranks.offsets[group[-1] + 1]]
        gpu.write(table[int(about[group[0], 4]) :][: len(values)], values.view(np.int32))
    # Adding zero turns -0 into 0, so that equal targets have equal bits.
    y = problem.targets
    words = y.astype(np.int64) if problem.classes else np.ldexp(y, exponent) + 0.0
    gpu.write(targets, words.ravel().view(np.int32))
    return Data(table, shards, targets)


def _shards(ranks: Ranks, most_bytes: int) -> list[range]:
    """Cut the features into groups whose ranks fit a binding."""
    parts, first = [], 0
    while first < ranks.features:
        end = int(np.searchsorted(ranks.starts, ranks.starts[first] + most_bytes, "right")) - 1
        parts.append(range(first, max(end, first + 1)))
        first = parts[-1].stop
    return parts


def _reach(values: HostArray) -> int:
    """Bound how many ranks apart two close values can be."""
    gap, limits = 2, values + FEATURE_THRESHOLD
    while (values[gap:] <= limits[:-gap]).any():
        gap *= 2
    return gap - 1
