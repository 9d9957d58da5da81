"""Grows regression trees on a GPU, best-first, from dispatches that are recorded once.

These kernels have no NumPy form: on the CPU, scikit-learn grows the trees.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.trees.boosting_loss import OVERFLOW, Scores
from scrygpu._kernels.trees.histogram import (
    REQUEST,
    SUMS,
    PackedBins,
    add_histograms,
    histogram_cost,
    words_of,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader

# The layouts of shaders/trees/lib/tree.wgsl.
NODE = np.dtype(
    [(name, "<u4") for name in ("start", "depth", "slot", "left", "search")]
    + [("merit", "<f4"), ("feature", "<u4"), ("bin", "<u4")]
    + [("sides", SUMS, 2), ("bins_left", "<u4", 8)]
)
_SPLIT_WORDS = words_of(NODE) - 5
_PLAN = np.dtype(
    [("request", REQUEST)]
    + [(name, "<u4") for name in ("growing", "parent", "nodes", "searches", "overflowed")]
    + [("in_hessian_units", "<f4", 3)]
)
_LEAF = np.dtype([("start", "<u4"), ("half", "<u4"), ("value", "<i8")])

# scikit-learn's constants: the least hessian of a leaf, and the support of a category.
_LEAST_HESSIAN, _LEAST_SUPPORT = 1e-3, 10.0
_PARTITION_TILE, _PARTITION_GROUPS = 2048, 512
# A large tree's first splits move far more rows than its mean one. So that their submits stay
# short, the splits are costed in stages, which end at these numbers of leaves.
_STAGE_ENDS = (32, 1024)
_LEADING_SPLITS = 8


class Limits(NamedTuple):
    leaves: int
    depth: int
    rows_in_leaf: int
    penalty: float
    ascends: bool
    """Whether, of equal splits that send missing values left, the lowest wins or the highest."""


class Grown(NamedTuple):
    """A tree as the device left it."""

    nodes: HostArray
    searches: int
    """How many nodes were searched for a split, each with the next feature mask."""
    gradient_step: float
    hessian_step: float


def rows_per_split(rows: int, leaves: int, since: int = 1) -> float:
    """The mean size of the nodes split from ``since`` leaves on, in a roughly balanced tree."""
    if leaves <= since:
        return 0
    return rows * min(1, 1.5 * math.log2(leaves / since) / (leaves - since))


def tree_cost(rows: int, features: int, bins: int, leaves: int) -> Cost:
    parted = rows_per_split(rows, leaves)
    split = _partition_cost(parted) + histogram_cost(parted / 3, features)
    search = _search_cost(features, bins) + _choice_cost(leaves)
    ends = histogram_cost(rows, features) + _partition_cost(rows)
    return ends + split * (leaves - 1) + search * leaves + Cost(dispatches=1, readbacks=1)


def _partition_cost(rows: float) -> Cost:
    return Cost(20 * rows, 40 * rows, dispatches=1)


def _search_cost(features: int, bins: int) -> Cost:
    return Cost(1000 * features * bins, 5 * SUMS.itemsize * features * bins, dispatches=1)


def _choice_cost(leaves: int) -> Cost:
    # One workgroup looks at every node, and gets only a part of the memory's speed.
    return Cost(memory_bytes=4 * leaves * NODE.itemsize, dispatches=1)


class Grower:
    """Holds a tree's working memory. ``features`` is (features, 3): bins, missing, categorical.

    If it ``keeps`` each leaf's histogram, the larger child's is a subtraction. Otherwise both
    children's are added up, which takes longer but needs no memory for each leaf.
    """

    def __init__(
        self,
        table: PackedBins,
        scores: Scores,
        features: HostArray,
        bins: int,
        limits: Limits,
        masked: bool,
        keeps: bool,
    ) -> None:
        self.gpu = gpu = table.gpu
        self._table, self._scores, self._limits, self._keeps = table, scores, limits, keeps
        self._most_nodes = 2 * limits.leaves - 1
        histogram = (table.features, bins, words_of(SUMS))
        shapes = {
            "kept": (max(1, limits.leaves - 1), *histogram) if keeps else (words_of(SUMS),),
            "fresh": (1 if keeps else 2, *histogram),
            "splits": (2 * table.features, _SPLIT_WORDS),
            "rows": (2 * table.rows,),
            "nodes": (self._most_nodes, words_of(NODE)),
            "plan": (words_of(_PLAN),),
            "cursors": (2,),
            "leaves": (limits.leaves, words_of(_LEAF)),
            "masks": (self._most_nodes, ceil_div(table.features, 32) * masked),
        }
        self._memory = {name: gpu.zeros(shape, np.int32) for name, shape in shapes.items()}
        self._memory["features"] = gpu.put(features)

        outputs = range(scores.values.shape[0])
        deciding = self._decide(bins, has_categories=bool(features[:, 2].any()))
        self._roots = [self._root(output, deciding) for output in outputs]
        self._stages: dict[range, list[Program]] = {}
        ends = [end for end in _STAGE_ENDS if end < limits.leaves]
        for since, leaves in pairwise([1, *ends, limits.leaves]):
            rows = rows_per_split(table.rows, leaves, since)
            parting = self._partition(rows)
            programs = [self._split(output, rows, parting, deciding) for output in outputs]
            self._stages[range(since - 1, leaves - 1)] = programs
        self._additions = [self._addition(output) for output in outputs]
        self._likely_splits, self._most_splits_seen, self._sent = _STAGE_ENDS[0], 0, 0

    def begin(self, output: int, masks: HostArray | None) -> None:
        """Set the device to work on a tree for an output. ``masks`` is (searches, features).

        It is sent the root and the first splits, which have the most rows. They run while the host
        attends to the last tree, and encodes the rest of this one.
        """
        if masks is not None:
            packed = np.zeros(self._memory["masks"].shape, "<i4")
            packed.view(np.uint8)[:, : ceil_div(masks.shape[1], 8)] = np.packbits(
                masks, 1, "little"
            )
            self.gpu.write(self._memory["masks"], packed)
        self._roots[output].run()
        self._sent = 0
        self._send_splits(
            output, min(_LEADING_SPLITS, self._limits.leaves - 1, self._likely_splits)
        )
        self.gpu.flush()

    def finish(self, output: int, readbacks: int) -> Grown:
        """Complete the tree that was begun, and read it.

        Once a tree is complete, further dispatches do nothing. So one readback is enough, and with
        two, the first comes when the tree should be complete if it is like the earlier ones.
        """
        splits = self._limits.leaves - 1
        likely = min(splits, self._likely_splits) if readbacks > 1 else splits
        for done in (likely, splits):
            self._send_splits(output, done)
            known = self._memory["nodes"][: 2 * done + 1]
            words, nodes = self.gpu.read(self._memory["plan"], known)
            (plan,) = words.view(_PLAN)
            if not plan["growing"]:
                break
        if plan["overflowed"]:
            raise PrecisionLost(OVERFLOW)
        self._most_splits_seen = max(self._most_splits_seen, int(plan["nodes"]) // 2)
        # The higher the limit, the more idle dispatches a guess that is too low would bring.
        self._likely_splits = 2 * self._most_splits_seen + min(2 + splits // 32, 32)
        gradient_shift, hessian_shift = plan["request"]["shifts"].tolist()
        return Grown(
            nodes.view(NODE)[: plan["nodes"], 0],
            int(plan["searches"]),
            math.ldexp(self._scores.gradient_unit, -gradient_shift),
            math.ldexp(self._scores.hessian_unit, -hessian_shift),
        )

    def add_to_scores(self, output: int, nodes: HostArray, values: HostArray) -> None:
        """Add the values of the last tree's leaves to the scores of their rows."""
        if len(nodes) == 1:
            return  # a lone root has no value, and its rows were never listed
        leaves = np.flatnonzero(nodes["left"] == 0)
        leaves = leaves[np.argsort(nodes["start"][leaves])]
        table = np.zeros(self._limits.leaves, _LEAF)
        table["start"] = self._table.rows
        own = table[: len(leaves)]
        own["start"], own["half"] = nodes["start"][leaves], (nodes["depth"][leaves] + 1) % 2
        own["value"] = self._scores.to_steps(values[leaves], output)
        self.gpu.write(self._memory["leaves"], table.view("<i4").reshape(len(table), -1))
        self._additions[output].run()

    def _send_splits(self, output: int, until: int) -> None:
        for stage, programs in self._stages.items():
            programs[output].run(max(0, min(until, stage.stop) - max(self._sent, stage.start)))
        self._sent = until

    def _root(self, output: int, deciding: Program) -> Program:
        program, magnitudes = Program(self.gpu), self._scores.magnitudes[output]
        constants = {
            # scikit-learn adds this much to every denominator.
            "penalty": self._limits.penalty + 1e-15,
            "least_hessian": _LEAST_HESSIAN,
            "smoothing": _LEAST_SUPPORT,
        }
        params: dict[str, float] = {}
        for name, value in constants.items():
            params[name], exponent = math.frexp(value)
            params[f"{name}_exponent"] = exponent - round(math.log2(self._scores.hessian_unit))
        program.dispatch(
            shader("tree_begin"),
            self._memory | {"magnitudes": magnitudes},
            1,
            Cost(dispatches=1),
            parts=magnitudes.shape[0],
            rows=self._table.rows,
            least_rows=self._limits.rows_in_leaf,
            **params,
        )
        self._histogram(program, output, self._table.rows)
        program.steps += deciding.steps
        return program

    def _split(self, output: int, rows: float, parting: Program, deciding: Program) -> Program:
        program = Program(self.gpu)
        program.steps += parting.steps
        self._histogram(program, output, rows / 3 if self._keeps else rows)
        program.steps += deciding.steps
        return program

    def _histogram(self, program: Program, output: int, usual_rows: float) -> None:
        add_histograms(
            program,
            self._table,
            self._scores.derivatives[output],
            self._memory["rows"],
            self._memory["plan"],
            self._memory["fresh"],
            usual_rows=usual_rows,
            unit_hessians=self._scores.unit_hessians,
        )

    def _partition(self, usual_rows: float) -> Program:
        program, rows = Program(self.gpu), self._table.rows
        for words, first, count in self._table.shards:
            program.dispatch(
                shader("tree_partition"),
                self._memory | {"binned": words},
                min(_PARTITION_GROUPS, ceil_div(rows, _PARTITION_TILE)),
                _partition_cost(usual_rows),
                features=count,
                first_feature=first,
                row_count=rows,
            )
        return program

    def _decide(self, bins: int, *, has_categories: bool) -> Program:
        program, table = Program(self.gpu), self._table
        shared = {"least_rows": self._limits.rows_in_leaf, "keeps": self._keeps}
        program.dispatch(
            shader("tree_find_splits", least_support=_LEAST_SUPPORT, has_categories=has_categories),
            self._memory,
            table.features,
            _search_cost(table.features, bins),
            bins=bins,
            ascends=self._limits.ascends,
            mask_words=self._memory["masks"].shape[1],
            **shared,
        )
        program.dispatch(
            shader("tree_choose"),
            self._memory,
            1,
            _choice_cost(self._limits.leaves),
            features=table.features,
            rows=table.rows,
            most_nodes=self._most_nodes,
            deepest=self._limits.depth,
            **shared,
        )
        return program

    def _addition(self, output: int) -> Program:
        program, rows = Program(self.gpu), self._table.rows
        program.dispatch(
            shader("tree_add_leaves"),
            self._memory | {"scores": self._scores.values[output]},
            ceil_div(rows, 256),
            _partition_cost(rows),
            row_count=rows,
            room=self._limits.leaves,
        )
        return program
