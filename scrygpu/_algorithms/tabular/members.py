"""An ensemble's members before they train: their rows, their first weights and their optimiser."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.mlp.optimizer import Optimizer
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run, Samples
from scrygpu._kernels.mlp.embedding import LARGEST_BATCH, LINEAR, TERMS, WIDTH
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray

_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.95, 1e-8
_STEPS_OF_AN_EPOCH = 24
_BATCHES = 32, 256
_MOST_STEPS = 200
_LEVEL_SCALE = 0.3
# A level with fewer rows starts nearer to zero, since it cannot unlearn its draw.
_COMMON_LEVEL = 100


class Split(NamedTuple):
    """One member's rows."""

    train: HostArray
    held: HostArray | None


def rotating_splits(
    strata: HostArray, members: int, fraction: float, rng: np.random.RandomState
) -> list[Split]:
    """Hold out another stratified share of the rows for each member, so that all rows train."""
    count = len(strata)
    held = min(count - 1, max(1, round(fraction * count)))
    ranks = np.searchsorted(np.sort(strata), strata) // (count // held)
    splits = []
    for member in range(members):
        # Once the rows have all had their turn they are dealt anew, with close strata mixed.
        if not (turn := member % (count // held)):
            order = rng.permutation(count)
            order = order[np.argsort(ranks[order], kind="stable")]
        is_held = np.zeros(count, bool)
        # Evenly spaced along the sorted rows, each member's one further on.
        is_held[order[(np.arange(held) * count // held + turn) % count]] = True
        splits.append(Split(np.flatnonzero(~is_held), np.flatnonzero(is_held)))
    return splits


def with_repeats(splits: list[Split], copies: HostArray, filler: int) -> list[Split]:
    """Repeat each row ``copies`` times, and even out the members' lengths with ``filler``."""
    trains = [np.repeat(split.train, copies[split.train]) for split in splits]
    length = max(map(len, trains))
    return [
        Split(
            np.pad(train, (0, length - len(train)), constant_values=filler),
            None if split.held is None else np.repeat(split.held, copies[split.held]),
        )
        for split, train in zip(splits, trains, strict=True)
    ]


def batch_size_for(rows: int, wanted: int | None) -> int:
    """Return a size, up to the one that is wanted, that leaves no short last minibatch."""
    if wanted is None:
        usual = np.clip(rows // _STEPS_OF_AN_EPOCH, *_BATCHES)
        wanted = min(LARGEST_BATCH, max(int(usual), rows // _MOST_STEPS))
    return ceil_div(rows, ceil_div(rows, wanted))


def new_run(
    problem: Problem,
    split: Split,
    level_counts: HostArray,
    batch_size: int,
    weight_decay: float,
    seed: int,
) -> Run:
    """``weight_decay`` is for a whole epoch, so that a larger table is not shrunk more."""
    rng, steps = np.random.RandomState(seed), ceil_div(len(split.train), batch_size)
    optimizer = Optimizer(
        "adamw", 0.0, 0.0, _MOMENTUM, (), _SQUARE_MOMENTUM, _EPSILON, weight_decay / max(steps, 16)
    )
    parameters = _first_parameters(problem, split.train, level_counts, rng)
    samples = Samples(held_rows=split.held)
    return Run(parameters, optimizer, split.train.copy(), rng, batch_size, 0, (), 0, samples, None)


def _first_parameters(
    problem: Problem, rows: HostArray, level_counts: HostArray, rng: np.random.RandomState
) -> list[HostArray]:
    a = problem.architecture
    weights = [rng.uniform(-1, 1, (m, n)) / math.sqrt(m) for m, n in pairwise(a.widths)]
    biases = [np.zeros(width) for width in a.widths[1:]]
    if a.loss == "softmax":
        own = None if problem.weights is None else problem.weights[rows]
        priors = np.log(np.bincount(problem.targets[rows], own, a.widths[-1]) + 0.5)
        biases[-1] = priors - priors.mean()
    # Each number starts as a straight line, which bends only where the data ask for it.
    pieces, levels = (np.zeros(shape) for shape in a.shapes[-2:])
    pieces[LINEAR::TERMS] = rng.standard_normal((len(pieces) // TERMS, WIDTH)) / math.sqrt(WIDTH)
    scales = _LEVEL_SCALE * np.minimum(1, level_counts / _COMMON_LEVEL)
    levels[: len(scales)] = scales[:, None] * rng.standard_normal((len(scales), WIDTH))
    return [x.astype(np.float32) for x in (*weights, *biases, pieces, levels)]
