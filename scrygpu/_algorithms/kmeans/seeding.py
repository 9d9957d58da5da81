"""Greedy k-means++, with scikit-learn's random draws and float64's choices."""

import math
from typing import Any

import numpy as np

from scrygpu._algorithms.kmeans.nearest import first_copies
from scrygpu._algorithms.kmeans.passes import Passes
from scrygpu._algorithms.kmeans.sums import squares_to_row
from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import HostArray

_BLOCK = 256


def choose_seeds(
    passes: Passes, weights: HostArray, count: int, random: np.random.RandomState
) -> list[int]:
    """Return the numbers of ``count`` rows to start from."""
    X = passes.X

    def gain(trial: int) -> float:
        rows = passes.closer(trial, adopt=False)
        saved = closest[rows] - squares_to_row(X, trial, rows)
        # Only rows that do come closer, so that the rounding is the same on every device.
        return float((weights[rows] * saved)[saved > 0].sum())

    seeds = [int(random.choice(len(X), p=weights / weights.sum()))]
    closest = squares_to_row(X, seeds[0], np.arange(len(X)))
    fractions = random.uniform(size=(count - 1, 2 + int(math.log(count))))
    passes.start_seeding(closest, weights, fractions)
    shares = np.zeros(round_up(len(X), _BLOCK))
    shares[: len(X)] = weights * closest
    for draws in fractions:
        trials = np.minimum(_draw(shares.reshape(-1, _BLOCK), draws), len(X) - 1)
        contenders = _distinct(X, passes.contenders(trials))
        seeds.append(max(contenders, key=gain) if len(contenders) > 1 else contenders[0])
        if len(seeds) < count:
            rows = passes.closer(seeds[-1], adopt=True)
            closest[rows] = lowered = np.minimum(closest[rows], squares_to_row(X, seeds[-1], rows))
            shares[rows] = weights[rows] * lowered
    return seeds


def _distinct(X: Any, rows: HostArray) -> list[int]:
    """Drop each row that equals an earlier one, which would win their tie."""
    if (rows == rows[0]).all():
        return [int(rows[0])]
    return [int(row) for row in rows[first_copies(X[rows])]]


def _draw(blocks: HostArray, fractions: HostArray) -> HostArray:
    """Find where the running sum of ``blocks`` reaches each fraction of its total."""
    starts = np.zeros(len(blocks) + 1)
    np.einsum("ij->i", blocks).cumsum(out=starts[1:])
    targets = fractions * starts[-1]
    found = starts[1:-1].searchsorted(targets)
    running = blocks[found].cumsum(axis=1)
    left = np.minimum(running[:, -1], targets - starts[found])
    return np.asarray(found * _BLOCK + (running < left[:, None]).sum(axis=1))
