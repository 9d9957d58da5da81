"""Grows a batch of trees on a GPU, with all their open nodes in each round.

The rows of all the trees lie in one list, where a node is a stretch. A round searches the open
nodes, and the host reads their splits back once and opens their children.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.forest import draws
from scrygpu._algorithms.forest.gpu_data import weight_exponent
from scrygpu._algorithms.forest.problem import EPSILON, NO_LIMIT, POISSON_EPSILON, Problem
from scrygpu._kernels.forest.records import NODE, RUN, SMALL_NODE, SPLIT, Data, Scratch, Task
from scrygpu._kernels.forest.search import search
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

# The rows of an array of open nodes. `PRIORITY` is the least gain on the way from the root, as the
# bits of a float32. A best-first tree takes its splits in that order.
START, COUNT, KEY, DRAWN, TREE, DEPTH, PRIORITY = range(7)
_INFINITY = 0x7F800000

# The device's gains only save work. The host applies the limits exactly, so they err by this much
# toward growing on.
_SLACK = 1.01
# A node whose draws were all constant draws again in the next round: a few features, or many if
# there are so few such nodes that this many places would only fill the card.
_FEW_DRAWS, _MANY_DRAWS, _IDLE_PLACES = 32, 512, 2**19
_WORTH_A_SUBMIT = 2e-3


class Workspace(NamedTuple):
    """All that one batch after another uses on the device."""

    gpu: GpuDevice
    task: Task
    data: Data
    target_exponent: int
    scratch: Scratch
    rows: Tensor
    weights: Tensor
    most_nodes: int
    """In one round."""


class Splits(NamedTuple):
    """The splits of one or more trees. Each field has a number for each split."""

    start: HostArray
    size: HostArray
    key: HostArray
    feature: HostArray
    low: HostArray
    high: HostArray
    left_count: HostArray
    missing: HostArray


class Grown(NamedTuple):
    """A batch's trees, as the device leaves them."""

    rows: HostArray
    """Each tree's rows, in the order of its leaves."""
    bounds: HostArray
    """Where each tree begins in ``rows``, and where the last one ends."""
    splits: HostArray
    """A row for each field of :class:`Splits`, and a column for each split, parents first."""


class Batch:
    def __init__(self, space: Workspace, problem: Problem) -> None:
        self.space, self.problem, self.limits = space, problem, problem.limits
        self.bounds = [0]
        self.keys: list[int] = []
        self.least_weights: list[float] = []
        self.least_sums: list[float] = []
        self.gain_scales: list[float] = []
        self.found: list[HostArray] = []
        self.best_priorities = np.empty(0, np.int64)

    def has_room(self, rows: int) -> bool:
        return self.bounds[-1] + rows <= self.space.rows.size

    def add(self, seed: int, sample: "Sample") -> None:
        """Upload a tree's rows."""
        space, task = self.space, self.space.task
        own = slice(self.bounds[-1], self.bounds[-1] + len(sample.rows))
        space.gpu.write(space.rows[own], sample.rows)
        space.gpu.write(space.weights[own], sample.weights)
        self.bounds.append(own.stop)
        self.keys.append(draws.root_key(seed))
        # A child that has just the least weight must not lose it to rounding.
        least = self.limits.min_weight_fraction_leaf * sample.total
        self.least_weights.append(least * (1 - sample.rounding))
        exponent = math.log2(POISSON_EPSILON) + sample.exponent + space.target_exponent
        self.least_sums.append(2.0 ** min(exponent, 100))
        unit = math.log(2) if self.problem.criterion == "entropy" else 1
        self.gain_scales.append(1 / (sample.total * task.outputs * unit))

    def grow(self) -> Grown:
        bounds = np.array(self.bounds)
        nodes = np.zeros((7, len(self.keys)), np.uint32)
        nodes[START], nodes[COUNT], nodes[KEY] = bounds[:-1], np.diff(bounds), self.keys
        nodes[TREE], nodes[PRIORITY] = np.arange(len(self.keys)), _INFINITY
        nodes = nodes[:, self._may_split(nodes[COUNT], nodes[DEPTH])]
        most = self.space.most_nodes
        while nodes.size:
            opened = self._follow(*self._search(nodes[:, :most]))
            nodes = np.concatenate([nodes[:, most:], *opened], axis=1)
        (rows,) = self.space.gpu.read(self.space.rows[: self.bounds[-1]])
        none = np.empty((len(Splits._fields), 0), np.uint32)
        return Grown(rows, bounds, np.concatenate([none, *self.found], axis=1))

    def _may_split(self, counts: HostArray, depths: HostArray) -> HostArray:
        limits = self.limits
        fewest = max(2, limits.min_samples_split, 2 * limits.min_samples_leaf)
        deepest = min(limits.max_depth, limits.max_leaf_nodes - 1)
        return (counts >= min(fewest, NO_LIMIT)) & (depths < deepest)

    def _draws(self, nodes: HostArray) -> int:
        """How many features these nodes draw now. No tree depends on how later draws are cut."""
        first, drawn = self.problem.max_features, int(nodes["drawn"].min())
        if not drawn:
            return first
        spare = min(_IDLE_PLACES // (int(nodes["count"].sum()) + RUN * len(nodes)), _MANY_DRAWS)
        return min(self.space.task.features - drawn, max(2 * first, _FEW_DRAWS, spare))

    def _search(self, nodes: HostArray) -> tuple[HostArray, HostArray]:
        """Return the nodes in a new order and with their draws counted, and their splits."""
        space = self.space
        kinds = 2 * (nodes[DRAWN] > 0).view(np.uint8) + (nodes[COUNT] <= SMALL_NODE)
        nodes = nodes.take(np.argsort(kinds, kind="stable"), axis=1)
        records = np.zeros(nodes.shape[1], NODE)
        for name, row in (("start", START), ("count", COUNT), ("key", KEY), ("drawn", DRAWN)):
            records[name] = nodes[row]
        if self.limits.min_weight_fraction_leaf:
            records["least_weight"] = _round_up(np.array(self.least_weights))[nodes[TREE]]
        if self.problem.criterion == "poisson":
            records["least_sum"] = np.array(self.least_sums)[nodes[TREE]]

        lists, results = (space.rows, space.weights), []
        edges = np.unique([0, *np.bincount(kinds).cumsum()])
        for alike in starmap(slice, pairwise(edges)):
            count = self._draws(records[alike])
            nodes[DRAWN, alike] += count
            for chunk in _chunks(records[alike], count * space.task.sides, space.scratch):
                program = Program(space.gpu)
                results.append(
                    search(program, space.task, space.data, space.scratch, lists, chunk, count)
                )
                program.run()
                if sum(step.seconds for step in program.steps) > _WORTH_A_SUBMIT:
                    space.gpu.flush()  # It runs while the next chunk is recorded.
        return nodes, np.concatenate(space.gpu.read(*results)).view(SPLIT)

    def _follow(self, nodes: HostArray, splits: HostArray) -> Sequence[HostArray]:
        """Keep the splits, and return the nodes to search next."""
        again = nodes[:, (splits["varies"] == 0) & (nodes[DRAWN] < self.space.task.features)]
        kept = np.flatnonzero(self._worth_keeping(nodes, splits))
        nodes = nodes.take(kept, axis=1)
        words = splits.view(np.uint32).reshape(len(splits), -1)
        found = np.concatenate([nodes[: KEY + 1], words.take(kept, axis=0)[:, 2:7].T])
        self.found.append(found)

        left_counts, opened = Splits(*found).left_count, [again]
        nodes[DEPTH] += 1
        nodes[DRAWN] = 0
        for side, counts in enumerate((left_counts, nodes[COUNT] - left_counts)):
            own = np.flatnonzero(self._may_split(counts, nodes[DEPTH]))
            children = nodes.take(own, axis=1)
            children[COUNT] = counts[own]
            children[KEY] = draw_each(children[KEY], side)
            if side:
                children[START] += left_counts[own]
            opened.append(children)
        return opened

    def _worth_keeping(self, nodes: HostArray, splits: HostArray) -> HostArray:
        """Mask the splits that the finished trees may have, and lower the nodes' priorities."""
        limits, task, kept = self.limits, self.space.task, splits["merit"] > 0
        if not limits.min_impurity_decrease and limits.max_leaf_nodes == NO_LIMIT:
            return kept
        merits = np.maximum(splits["merit"] - 1, 0).view(np.float32).astype(np.float64)
        # The decrease of impurity, for the targets as they are scaled on the device.
        gains = np.ldexp(merits, splits["exponent"]) * np.array(self.gain_scales)[nodes[TREE]]
        exponent = self.space.target_exponent * (1 if task.logarithmic else 2)
        with np.errstate(over="ignore"):
            kept &= np.ldexp(gains, -exponent) * _SLACK + EPSILON >= limits.min_impurity_decrease
        if limits.max_leaf_nodes == NO_LIMIT:
            return kept

        # Roots keep float32's range from running out, and an integer orders by tree, then priority.
        nodes[PRIORITY] = np.minimum(nodes[PRIORITY], np.sqrt(gains).astype("f4").view("u4"))
        own = nodes[TREE].astype(np.int64) << 32 | (_INFINITY - nodes[PRIORITY])
        best = np.sort(np.concatenate([self.best_priorities, own[kept]]))
        places = np.arange(len(best)) - np.searchsorted(best, best >> 32 << 32)
        self.best_priorities = best[places < limits.max_leaf_nodes - 1]
        last = best[places == limits.max_leaf_nodes - 2]
        needed = np.zeros(len(self.keys), np.uint32)
        needed[last >> 32] = _INFINITY - (last & draws.MASK)
        kept &= nodes[PRIORITY].view("f4") * _SLACK >= needed.view("f4")[nodes[TREE]]
        return kept


class Sample(NamedTuple):
    """A tree's rows of positive weight, as the device takes them."""

    rows: HostArray
    weights: HostArray
    """Float32, times 2 to the ``exponent``."""
    exponent: int
    total: float
    """Of the scaled weights."""
    rounding: float
    """Bounds the relative error of their sums on the device."""


def sample_of(weights: HostArray | None, rows: int) -> Sample:
    weights = np.ones(rows) if weights is None else weights
    own = np.flatnonzero(weights > 0)
    positive = weights[own]
    exponent = weight_exponent(positive)
    scaled = np.ldexp(positive, exponent)
    narrow = scaled.astype(np.float32)
    rounding = 4 * EPSILON if np.array_equal(narrow, scaled) else 2.0**-22
    return Sample(own.astype(np.int32), narrow, exponent, float(scaled.sum()), rounding)


def draw_each(keys: HostArray, streams: HostArray | int) -> HostArray:
    """Apply ``draws.draw`` to arrays of uint32, whose arithmetic wraps as it requires."""
    draw: Callable[[Any, Any], HostArray] = draws.draw  # type: ignore[assignment]
    return draw(keys, np.atleast_1d(streams).astype(np.uint32))


def _round_up(values: HostArray) -> HostArray:
    """To float32, so that a sum of whole weights passes a limit exactly when it does in float64."""
    near = values.astype(np.float32)
    return np.where(near < values, np.nextafter(near, np.float32(np.inf)), near)


def _chunks(nodes: HostArray, lines: int, scratch: Scratch) -> Iterator[HostArray]:
    """Cut nodes into groups whose lines fit the scratch memory. A huge node goes alone."""
    ends = np.cumsum((nodes["count"] + (RUN - 1)) // RUN, dtype=np.int64)
    most, first = min(scratch.runs, scratch.entries // lines), 0
    while first < len(nodes):
        done = ends[first - 1] if first else 0
        end = max(first + 1, int(np.searchsorted(ends, done + most, "right")))
        yield nodes[first:end]
        first = end
