"""Greedy k-means++, with scikit-learn's random draws and float64's choices."""

import math

import numpy as np

from scrygpu._algorithms.kmeans.passes import Passes
from scrygpu._algorithms.kmeans.sums import squares_to_centres
from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import HostArray

_BLOCK = 1024


def choose_seeds(
    passes: Passes, weights: HostArray, count: int, random: np.random.RandomState
) -> list[int]:
    """Return the numbers of ``count`` rows to start from."""
    X = passes.X

    def squares(seed: int, rows: HostArray) -> HostArray:
        return squares_to_centres(X, X[seed : seed + 1], np.broadcast_to(0, rows.shape), rows)

    def gain(trial: int) -> float:
        rows = passes.closer(trial, adopt=False)
        saved = closest[rows] - squares(trial, rows)
        # Only rows that do come closer, so that the rounding is the same on every device.
        return float((weights[rows] * saved)[saved > 0].sum())

    seeds = [int(random.choice(len(X), p=weights / weights.sum()))]
    closest = squares(seeds[0], np.arange(len(X)))
    passes.start_seeding(closest, weights)
    shares = np.zeros(round_up(len(X), _BLOCK))
    shares[: len(X)] = weights * closest
    while len(seeds) < count:
        drawn = _draw(shares.reshape(-1, _BLOCK), random.uniform(size=2 + int(math.log(count))))
        trials = np.array(list(dict.fromkeys(min(row, len(X) - 1) for row in drawn)))
        contenders = passes.contenders(trials).tolist()
        seeds.append(max(contenders, key=gain) if len(contenders) > 1 else contenders[0])
        if len(seeds) < count:
            rows = passes.closer(seeds[-1], adopt=True)
            closest[rows] = lowered = np.minimum(closest[rows], squares(seeds[-1], rows))
            shares[rows] = weights[rows] * lowered
    return seeds


def _draw(blocks: HostArray, fractions: HostArray) -> list[int]:
    """Find where the running sum of ``blocks`` reaches each fraction of its total."""
    starts = np.concatenate([[0], np.cumsum(blocks.sum(axis=1))])
    rows = []
    for target in fractions * starts[-1]:
        block = min(int(np.searchsorted(starts[1:], target)), len(blocks) - 1)
        running = np.cumsum(blocks[block])
        place = np.searchsorted(running, min(running[-1], target - starts[block]))
        rows.append(block * _BLOCK + int(place))
    return rows
