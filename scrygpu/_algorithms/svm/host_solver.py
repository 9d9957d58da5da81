"""Solves dual problems on the CPU, in float64: BLAS fills the cache, and compiled loops iterate."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from scrygpu._algorithms.svm.dual import (
    STOPPED,
    Data,
    Dual,
    Solution,
    Wave,
    solution,
    uncentred,
    waves,
)
from scrygpu._algorithms.svm.points import Points, apply, centre_of
from scrygpu._runtime import jit
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.host import parallel_map, repeatable_map, thread_count, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

WORKING_SET = 256
_LEAST_ROWS = 16
_MOST_PROBLEMS = 4096
_BLOCK_ROWS = 384
_BLOCK_ENTRIES = 2**17
# Below this many multiplications, starting threads takes longer than the work.
_WORTH_THREADS = 2**24


def solve(data: Data, duals: Sequence[Dual], cache_bytes: float) -> list[Solution]:
    """Solve the problems together, with a cache of kernel rows of this size."""
    if reason := jit.why_unavailable():
        raise Unsupported(reason)

    def capacity_for(wave: Wave) -> int:
        rows = int(min(cache_bytes / 8 / wave.columns, 2**40)) - len(wave.places)
        return min(wave.columns, max(_LEAST_ROWS, rows))

    found: dict[int, Solution] = {}
    for wave in waves(data, duals, capacity_for, WORKING_SET // 2):
        cache = _Cache(data, wave, capacity_for(wave))
        size = cache.working_set
        for batch in wave.batches(duals, cache.capacity, size, _MOST_PROBLEMS):
            found.update(zip(batch, _solve(cache, [duals[i] for i in batch]), strict=True))
        del cache
    return [found[number] for number in range(len(duals))]


class _Cache:
    """Kernel rows. In each class's columns, a slot holds another row."""

    def __init__(self, data: Data, wave: Wave, capacity: int) -> None:
        self.data, self.wave, self.rows, self.capacity = data, wave, wave.rows, capacity
        classes, kernel = len(wave.places), data.kernel
        share = WORKING_SET if capacity == wave.columns else capacity // wave.most_partners
        self.working_set = min(WORKING_SET, max(_LEAST_ROWS, share))
        self.values = np.empty((capacity, wave.columns))
        self.slots = np.full((classes, wave.columns), -1, np.int32)
        self.owners = np.full((classes, capacity), -1, np.int64)
        self.used = np.zeros((classes, capacity), np.int64)
        self.clock = count(1)
        self.points = None
        if kernel.name == "precomputed":
            self.magnitude = np.abs(data.X.diagonal()).max()
        else:
            centre = centre_of(kernel, data.X, also_linear=True)
            self.points = Points(kernel, data.X, centre, rows=self.rows)
            self.magnitude = 1.0 if kernel.name == "rbf" else self._largest_entry(self.points)

    def fill(self, wanted: HostArray) -> None:
        """Compute rows, each given as a class, a row and a slot."""
        width = self.points.width if self.points else 0
        work = np.diff(self.wave.edges)[wanted[:, 0]].sum() * (width + 50)
        repeatable_map(self._fill, self._blocks(wanted), is_small=work < _WORTH_THREADS)

    def _blocks(self, wanted: HostArray) -> Iterator[tuple[HostArray, HostArray, slice]]:
        """Cut the work in a way that does not depend on the threads, since BLAS's rounding may."""
        wanted = wanted[np.argsort(wanted[:, 0], kind="stable")]
        for same in np.split(wanted, np.flatnonzero(np.diff(wanted[:, 0])) + 1):
            start, stop = self.wave.edges[same[0, 0] : same[0, 0] + 2]
            for part in np.array_split(same, ceil_div(len(same), _BLOCK_ROWS)):
                pieces = ceil_div((stop - start) * max(32, len(part)), _BLOCK_ENTRIES)
                left = self.points.as_left(part[:, 1]) if self.points else self.rows[part[:, 1]]
                for own in spans(stop - start, ceil_div(stop - start, pieces)):
                    yield left, part[:, 2].copy(), slice(start + own.start, start + own.stop)

    def _fill(self, block: tuple[HostArray, HostArray, slice]) -> None:
        from scrygpu._algorithms.svm import loops

        (left, slots, columns), kernel = block, self.data.kernel
        if self.points is None:
            self.values[slots, columns] = self.data.X[np.ix_(left, self.rows[columns])]
        elif kernel.name == "rbf":
            exponents = self.points.arguments(left, columns)
            loops.store_exponentials(exponents, slots, columns.start, self.values)
        else:
            self.values[slots, columns] = self.points.block(left, columns)

    @staticmethod
    def _largest_entry(points: Points) -> float:
        kernel = points.kernel
        positive = kernel._replace(coef0=abs(kernel.coef0))
        return float(apply(positive, points.squares.max(keepdims=True))[0])


def _solve(cache: _Cache, duals: Sequence[Dual]) -> Iterator[Solution]:
    from scrygpu._algorithms.svm import loops

    layouts = cache.wave.layout(duals)
    # With the targets' median taken off, a far offset costs the residuals no digits.
    middles = [np.median(dual.target) if len(dual.classes) == 1 else 0 for dual in duals]
    states = np.concatenate(
        [
            field
            for dual, middle in zip(duals, middles, strict=True)
            for field in (np.zeros(len(dual.low)), dual.target - middle, dual.low, dual.high)
        ]
    )
    settings = np.array([(dual.epsilon, dual.tol, cache.magnitude, 0) for dual in duals], float)
    statuses = np.zeros((len(duals), 2), np.int64)
    sets = np.full((len(duals), cache.working_set), -1, np.int64)
    limits = np.array([dual.max_iter for dual in duals])
    shared = layouts, states, settings, statuses, sets, cache.values, cache.slots, cache.used

    def advance(now: int, numbers: HostArray) -> None:
        loops.advance(numbers, *shared, now)

    running = np.arange(len(duals), dtype=np.int64)
    for now in until_abandoned(cache.clock):
        parts = min(len(running), 4 * thread_count())
        shares = [running[first::parts].copy() for first in range(parts)]
        parallel_map(partial(advance, 2 * now), shares)
        if (statuses[:, 1] > limits).any():
            raise Unsupported(STOPPED)
        if (statuses[:, 0] == loops.STALLED).any():
            raise PrecisionLost("float64 cannot resolve tol on this kernel; scale X, or raise tol")
        if not len(running := np.flatnonzero(statuses[:, 0] == loops.RUNNING)):
            break
        slots = cache.slots, cache.owners, cache.used
        if len(wanted := loops.reserve(running, layouts, sets, *slots, 2 * now + 1)):
            cache.fill(wanted)

    for dual, middle, (start, size, *_), status in zip(
        duals, middles, layouts, statuses, strict=True
    ):
        coef, residual = states[4 * start : 4 * start + 2 * size].reshape(2, size)
        found = solution(dual, coef.copy(), residual + middle, int(status[1]))
        if cache.points and cache.points.kernel.name == "linear":
            assert cache.points.centre is not None
            rows = cache.rows[cache.wave.columns_of(dual)]
            found = uncentred(found, cache.data.X, rows, cache.points.centre)
        yield found
