"""Grows trees on the host's threads. Importing this loads the compiled loops."""

import queue
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import TypeVar

import numpy as np
from scipy.special import xlogy

from scrygpu._algorithms.forest import cpu_state, draws, loops
from scrygpu._algorithms.forest.problem import (
    NO_LIMIT,
    NODE,
    UNDEFINED,
    Problem,
    Tree,
    Weights,
)
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.intrinsics import LANES
from scrygpu._runtime.program import HostArray

Result = TypeVar("Result")

# Rows to visit between two looks for Ctrl-C: about 0.1 s.
_BUDGET = 2**24
# Up to this sum of whole weights, float64 holds their squares exactly.
_MOST_WHOLE_WEIGHT = 2**26
_FIRST_CAPACITY = 256
_CRITERIA = {
    "gini": cpu_state.GINI,
    "entropy": cpu_state.ENTROPY,
    "squared_error": cpu_state.SQUARED_ERROR,
    "poisson": cpu_state.POISSON,
}


def grow_on_cpu(
    problem: Problem,
    seeds: Sequence[int],
    weights: Weights,
    finish: Callable[[int, Tree], Result],
    threads: int,
) -> list[Result]:
    """Grow each tree on one thread. The arguments are those of ``grow``."""
    counts = np.arange(problem.ranks.rows + 1.0 if problem.criterion == "entropy" else 1.0)
    xlogx = xlogy(counts, counts)
    idle: queue.SimpleQueue[Grower] = queue.SimpleQueue()

    def grow_one(index: int) -> Result:
        try:
            grower = idle.get_nowait()
        except queue.Empty:
            grower = Grower(problem, xlogx)
        result = finish(index, grower.grow(int(seeds[index]), weights(index)))
        idle.put(grower)
        return result

    return parallel_map(grow_one, range(len(seeds)), threads)


class Grower:
    """One thread's arrays, which serve one tree after another."""

    def __init__(self, problem: Problem, xlogx: HostArray) -> None:
        self._problem, ranks, limits = problem, problem.ranks, problem.limits
        self._state = np.zeros(1, cpu_state.STATE)
        self._arrays: dict[str, HostArray] = {}
        rows, (outputs, classes) = ranks.rows, problem.value_shape
        self._set(
            features=ranks.features,
            outputs=outputs,
            classes=classes,
            criterion=_CRITERIA[problem.criterion],
            max_features=min(problem.max_features, ranks.features),
            random_splits=problem.random_splits,
            max_depth=min(limits.max_depth, NO_LIMIT),
            min_samples_split=min(limits.min_samples_split, NO_LIMIT),
            min_samples_leaf=min(limits.min_samples_leaf, NO_LIMIT),
            min_impurity_decrease=limits.min_impurity_decrease,
            best_first=limits.max_leaf_nodes != NO_LIMIT,
            xlogx_size=len(xlogx),
        )
        self._hold(
            packed=ranks.packed,
            starts=np.asarray(ranks.starts, np.int64),
            widths=np.asarray(ranks.widths, np.int64),
            distinct=ranks.values,
            offsets=np.asarray(ranks.offsets, np.int64),
            close_pairs=ranks.close_pairs,
            missing_rank=ranks.missing_ranks,
            targets=np.ascontiguousarray(problem.targets, "i4" if problem.classes else "f8"),
            xlogx=xlogx,
            constant=np.empty(2 * ranks.features, np.int32),
            amount=np.empty(rows * outputs, np.int64),
            slot=np.empty(rows * outputs if problem.classes else 0, np.int32),
            terms=np.empty(2 * outputs * classes + 2),
            drawn=np.empty(2 * cpu_state.DRAWS_AT_ONCE, np.int64),
            ranks=np.zeros(rows + LANES, np.int32),
            buckets=np.zeros(2**cpu_state.RADIX_BITS, np.int32),
            histogram=np.empty(cpu_state.HISTOGRAM_CELLS, np.int64),
            **{name: np.empty(rows, np.int64) for name in ("weight", "keys", "spare")},
            **{name: np.empty(outputs * classes, np.int64) for name in ("total", "left")},
            **{name: np.empty(outputs * classes, np.int32) for name in ("slot_of", "class_of")},
        )
        self._reserve_nodes(_FIRST_CAPACITY)
        self._reserve_spans(_FIRST_CAPACITY)

    def grow(self, seed: int, weights: HostArray | None) -> Tree:
        """Return a tree whose arrays are valid until the next call."""
        state, arrays, limits = self._state[0], self._arrays, self._problem.limits
        if weights is None:
            weights = np.ones(self._problem.ranks.rows)
        weights = np.ascontiguousarray(weights, np.float64)
        rows, total = np.flatnonzero(weights > 0).astype(np.int32), float(weights.sum())
        self._hold(sample_weight=weights, rows=rows)
        is_small = total * self._problem.value_shape[0] <= _MOST_WHOLE_WEIGHT
        self._set(
            tree_weight=total,
            min_weight_leaf=limits.min_weight_fraction_leaf * total,
            whole_weights=is_small and np.array_equal(weights, np.rint(weights)),
            splits_left=min(limits.max_leaf_nodes, NO_LIMIT) - 1,
            position=-1,
            **dict.fromkeys(("node_count", "stack_size", "heap_size", "deepest"), 0),
        )
        arrays["constant"].fill(0)
        arrays["spans"][0] = (0, 0, len(rows), 0, draws.root_key(seed), 0.0)
        for _ in until_abandoned(repeat(None)):
            state["budget"] = _BUDGET
            outcome = loops.advance(self._state.ctypes.data)
            if outcome == cpu_state.DONE:
                break
            if outcome == cpu_state.FULL and state["node_count"] == state["capacity"]:
                self._reserve_nodes(2 * min(int(state["capacity"]), self._problem.ranks.rows))
            elif outcome == cpu_state.FULL:
                self._reserve_spans(2 * int(state["most_spans"]))

        nodes, unsplit = arrays["nodes"], arrays["heap"][: state["heap_size"]]
        nodes["feature"][unsplit] = nodes["threshold"][unsplit] = UNDEFINED
        nodes["missing_go_to_left"][unsplit] = 0
        count = state["node_count"]
        return Tree(nodes[:count], arrays["values"][:count], int(state["deepest"]))

    def _reserve_nodes(self, count: int) -> None:
        values = np.empty((count, *self._problem.value_shape))
        self._enlarge(nodes=np.zeros(count, NODE), values=values)
        self._set(capacity=count)

    def _reserve_spans(self, count: int) -> None:
        stack, heap = np.empty((2, count + 2), np.int64)
        self._enlarge(spans=np.empty(count, cpu_state.SPAN), stack=stack, heap=heap)
        self._set(most_spans=count)

    def _enlarge(self, **larger: HostArray) -> None:
        for name, array in larger.items():
            if (old := self._arrays.get(name)) is not None:
                array[: len(old)] = old
        self._hold(**larger)

    def _set(self, **fields: float) -> None:
        for name, value in fields.items():
            self._state[name] = value

    def _hold(self, **arrays: HostArray) -> None:
        """Hand the loops these arrays' addresses, and keep them alive."""
        self._arrays.update(arrays)
        self._set(**{name: array.ctypes.data for name, array in arrays.items()})
