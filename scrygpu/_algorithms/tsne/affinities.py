"""Turns each row's nearest neighbours into t-SNE's joint probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_ENTRIES_AT_ONCE = 2**16
_ENTROPY_TOLERANCE = 1e-6
_MOST_STEPS, _LONGEST_STEP = 200, 2.0
# The fourth power of a ratio of distances must stay finite.
_FARTHEST = 1e70
# Smaller probabilities move nothing, and would become denormals, which are slow.
_NEGLIGIBLE = 1e-20


class Affinities(NamedTuple):
    joint: Any
    """A symmetric float32 CSR matrix that sums to one."""
    entropy: float
    mean_sigma: float
    """As scikit-learn logs it: the root of the inverse of the rows' mean precision."""


def affinities_of(found: Neighbours, perplexity: float) -> Affinities:
    """Return the joint probabilities, given each row's neighbours other than itself."""
    count, k = found.rows.shape
    conditional, precisions = np.empty((count, k), np.float32), np.empty(count)

    def fill(part: slice) -> None:
        own, precisions[part] = conditional_probabilities(found.distances[part], perplexity)
        conditional[part] = np.where(own > _NEGLIGIBLE, own / (2 * count), 0)

    parallel_map(fill, spans(count, max(1, _ENTRIES_AT_ONCE // k)))
    kind = np.int32 if 2 * count * k < 2**31 else np.int64
    starts = np.arange(0, count * k + 1, k, dtype=kind)
    half = csr_array((conditional.ravel(), found.rows.astype(kind).ravel(), starts), (count, count))
    joint = half + half.T

    def entropy_of(part: slice) -> float:
        return -float((joint.data[part] * np.log(joint.data[part])).sum(dtype=np.float64))

    entropy = sum(map(entropy_of, spans(joint.nnz, _ENTRIES_AT_ONCE)))
    with np.errstate(all="ignore"):
        return Affinities(joint, entropy, float(precisions.mean() ** -0.5))


def conditional_probabilities(distances: HostArray, perplexity: float) -> tuple[HostArray, ...]:
    """Return each row's Gaussian weights of this perplexity, and its precision.

    ``distances`` ascend along each row. They are taken relative to the row's own, so that no scale
    or outlier overflows or vanishes.
    """
    distances, k = np.minimum(distances, np.finfo(float).max, dtype=float), distances.shape[1]
    typical = min(k - 1, int(perplexity))
    unit = np.where(distances[:, typical] > 0, distances[:, typical], distances[:, -1])
    unit[unit == 0] = 1
    with np.errstate(over="ignore", under="ignore"):
        gaps = np.square(np.minimum(distances / unit[:, None], _FARTHEST))
        gaps -= gaps[:, :1].copy()
        # Where no precision gives the perplexity, the limit is even: over all, or over the nearest.
        weights = np.ones_like(gaps) if k <= perplexity else (gaps == 0).astype(float)
        solvable = np.flatnonzero(
            (gaps[:, math.ceil(min(k, perplexity)) - 1] > 0) & (k > perplexity)
        )
        precisions, own = np.zeros(len(gaps)), gaps[solvable]
        weights[solvable], precisions[solvable] = _solve(own, perplexity, 3 / own[:, typical])
        return weights / weights.sum(axis=1, keepdims=True), precisions / unit / unit


def _solve(gaps: HostArray, perplexity: float, guesses: HostArray) -> tuple[HostArray, HostArray]:
    """Newton's method on the precision's logarithm, which bisects if it leaves its bracket."""
    weights, precisions, left = np.empty_like(gaps), np.empty(len(gaps)), np.arange(len(gaps))
    logs, low, high = np.log(guesses), np.full(len(gaps), -np.inf), np.full(len(gaps), np.inf)
    for steps_left in reversed(range(_MOST_STEPS)):
        if not len(left):
            break
        precision = np.exp(logs)
        exponents = np.maximum(gaps * -precision[:, None], -700)
        own = np.exp(exponents)
        total, weighted = own.sum(axis=1), own * exponents
        mean = weighted.sum(axis=1) / total
        excess = np.log(total / perplexity) - mean
        variance = np.einsum("ij,ij->i", weighted, exponents) / total - mean**2
        low, high = np.where(excess > 0, logs, low), np.where(excess > 0, high, logs)
        logs = logs + np.clip(excess / np.maximum(variance, 1e-30), -_LONGEST_STEP, _LONGEST_STEP)
        logs = np.where((low < logs) & (logs < high), logs, (low + high) / 2)
        if (done := (np.abs(excess) <= _ENTROPY_TOLERANCE) | (not steps_left)).any():
            weights[left[done]], precisions[left[done]] = own[done], precision[done]
            left, gaps, logs, low, high = (x[~done] for x in (left, gaps, logs, low, high))
    return weights, precisions
