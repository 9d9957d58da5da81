"""EM's passes over the rows on the CPU, in float64."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from scrygpu._algorithms.mixture.host_densities import (
    CANCELLATION,
    HostDensities,
    cached_rows,
    moment_terms,
    offsets,
)
from scrygpu._algorithms.mixture.model import (
    MATRIX_KINDS,
    Densities,
    Mixture,
    Moments,
    densities_of,
)
from scrygpu._algorithms.mixture.pruning import PrunedDensities, is_worth_pruning
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

Answer: TypeAlias = Literal["labels", "scores", "probabilities"]

# Responsibilities below exp of this are zero. Products with denormal numbers would be slow.
_LEAST_LOG = -150.0
# A row with a smaller share of a component's count changes no digit of its moments.
_NEGLIGIBLE = 2.0**-80
# Work, in elements of rows times components, that repays a thread.
_TASK_ELEMENTS = 2**21
_MOST_TASKS = 32
# Pruning leaves a component about a quarter of a block.
_PRUNED_BLOCKS = 4


class HostPasses:
    rounding = 2.0**-50

    def __init__(self, X: HostArray, kind: str, count: int) -> None:
        self._X, self._kind, self._count = X, kind, count
        rows, width = X.shape
        self._block = cached_rows(max(width, count // 2))
        self._pruned: PrunedDensities | None = None
        self._prunes = kind == "full" and is_worth_pruning(rows, count, width)
        if self._prunes:
            self._block *= _PRUNED_BLOCKS
        work = rows * (count * (width if kind == "full" else 8) + 4 * width)
        # By the job alone, so that no sum depends on the number of threads.
        tasks = min(_MOST_TASKS, max(1, work // _TASK_ELEMENTS))
        self._tasks = list(spans(rows, self._block * ceil_div(rows, self._block * tasks)))

    def step(self, mixture: Mixture, ridge: float) -> tuple[float, Mixture]:
        """Return the mean log-likelihood under ``mixture``, and the mixture that follows it."""
        X, model = self._X, densities_of(mixture)
        densities = HostDensities(model, self._kind, len(X))
        origin = self._middle if densities.origin is None else densities.origin
        shares = np.empty((self._count, len(X)))
        if self._prunes:
            self._pruned = self._pruned or PrunedDensities(*shares.T.shape, math.log(_NEGLIGIBLE))
            self._pruned.move_to(model, densities, mixture.weights)

        def expect(block: slice) -> tuple[Any, ...]:
            rows = X[block]
            terms = moment_terms(self._kind, rows, origin)
            logs = self._pruned(block, rows) if self._pruned else densities(rows, terms)
            peaks = logs.max(axis=0)
            logs -= peaks
            is_kept = logs > _LEAST_LOG
            np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)
            logs *= is_kept
            sums = logs.sum(axis=0)
            own = np.divide(logs, sums, out=shares[:, block])
            return (peaks + np.log(sums)).sum(), *self._products(own, terms)

        total, *products = self._add_up(expect)
        moments = self._moments(shares, origin, products, ridge)
        return total / len(X), Mixture.estimate(self._kind, moments, ridge)

    def answer(self, model: Densities, what: Answer, out: HostArray) -> HostArray:
        """Fill ``out`` with each row's likeliest component, log density or responsibilities."""
        densities = HostDensities(model, self._kind, len(self._X))

        def fill(block: slice) -> tuple[()]:
            logs = densities(self._X[block])
            if what == "labels":
                out[block] = logs.argmax(axis=0)
            else:
                peaks = logs.max(axis=0)
                peaks[np.isinf(peaks)] = 0
                logs -= peaks
                sums = np.exp(logs, out=logs).sum(axis=0)
                out[block] = peaks + np.log(sums) if what == "scores" else (logs / sums).T
            return ()

        self._add_up(fill)
        return out

    def moments(self, shares: HostArray, ridge: float) -> Moments:
        """Return the moments under these responsibilities, which have a column for each row."""
        origin = self._middle

        def multiply(block: slice) -> tuple[HostArray, ...]:
            return self._products(
                shares[:, block], moment_terms(self._kind, self._X[block], origin)
            )

        return self._moments(shares, origin, self._add_up(multiply), ridge)

    @functools.cached_property
    def _middle(self) -> HostArray:
        return typical_row(self._X)

    def _products(self, shares: HostArray, terms: HostArray) -> tuple[HostArray, ...]:
        weighted = shares @ terms.T
        return (weighted, terms @ terms.T) if self._kind == "tied" else (weighted,)

    def _moments(
        self, shares: HostArray, origin: HostArray, products: Sequence[HostArray], ridge: float
    ) -> Moments:
        """Take the moments from products about ``origin``, except where those cancel too far."""
        kind, counts, firsts = self._kind, shares.sum(axis=1), products[0][:, : len(origin)]
        seconds = products[1] if kind == "tied" else products[0][:, len(origin) :]
        with np.errstate(all="ignore"):
            gaps = firsts / np.where(counts > 0, counts, 1)[:, None]
            if kind == "full":
                scatters = np.empty((*gaps.shape, gaps.shape[1]))
                sound = np.zeros(self._count, bool)
            elif kind == "tied":
                between = gaps * np.sqrt(counts)[:, None]
                scatters = (seconds - between.T @ between)[None]
                left = scatters[0].diagonal() + ridge * counts.sum()
                is_sound = (seconds.diagonal() <= CANCELLATION * left).all()
                sound = np.full(self._count, is_sound)
            else:
                scatters = seconds - firsts * gaps
                sound = (seconds <= CANCELLATION * (scatters + ridge * counts[:, None])).all(axis=1)
        means, direct = origin + gaps, np.flatnonzero(~sound)

        def measure(group: HostArray) -> HostArray | float:
            pooled: HostArray | float = 0.0
            with np.errstate(all="ignore"):
                for k in group:
                    means[k], scatter = self._about_mean(shares[k], counts[k], means[k])
                    if kind == "tied":
                        pooled = pooled + scatter
                    else:
                        scatters[k] = scatter
            return pooled

        if len(direct):
            groups = np.array_split(direct, min(len(direct), len(self._tasks)))
            pooled = parallel_map(measure, groups)
            if kind == "tied":
                scatters[0] = sum(pooled)
        return Moments(counts, means, scatters)

    def _about_mean(
        self, shares: HostArray, count: float, mean: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Return one component's mean, refined, and its scatter, from the rows that matter."""
        is_matrix, width = self._kind in MATRIX_KINDS, len(mean)
        rows = np.flatnonzero(shares > _NEGLIGIBLE * count)
        drift, scatter = np.zeros(width), np.zeros((width, width) if is_matrix else width)
        for part in until_abandoned(
            spans(len(rows), max(cached_rows(width), 2 * width * is_matrix))
        ):
            gaps = offsets(self._X.take(rows[part], axis=0), mean)
            roots = np.sqrt(shares[rows[part]])
            gaps *= roots
            drift += gaps @ roots
            scatter += gaps @ gaps.T if is_matrix else np.einsum("dn,dn->d", gaps, gaps)
        drift /= count or 1
        return mean + drift, scatter - count * (np.outer(drift, drift) if is_matrix else drift**2)

    def _add_up(self, function: Callable[[slice], Sequence[Any]]) -> Sequence[Any]:
        """Call ``function`` with each block of rows, and add up each of its results."""

        def add(left: Sequence[Any], right: Sequence[Any]) -> Sequence[Any]:
            return list(map(operator.iadd, left, right))

        def run(task: slice) -> Sequence[Any]:
            starts = until_abandoned(range(task.start, task.stop, self._block))
            with np.errstate(all="ignore"):
                return functools.reduce(
                    add, (function(slice(at, at + self._block)) for at in starts)
                )

        return functools.reduce(add, parallel_map(run, self._tasks))


def typical_row(X: HostArray) -> HostArray:
    """Return the columns' medians over a few rows, which no outlier drags away."""
    sample = np.sort(X[:: max(1, len(X) // 15)], axis=0)
    return np.asarray(sample[len(sample) // 2], np.float64)
