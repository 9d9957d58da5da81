"""Cuts a compiled training step into tasks for threads.

The cuts follow from the shapes and the machine, and no two tasks add to one number. So neither the
number of threads nor which of them takes a task changes a bit of the result.
"""

import os
from collections.abc import Iterator
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import ceil_div, round_up, spans

GATHER, EMBED, FORWARD, LOSS, BACKWARD, UPDATE_WEIGHTS, UPDATE_BIAS, UPDATE_EMBEDDING = range(8)
ACTIVATIONS = ("identity", "relu", "logistic", "tanh")
LOSSES = ("softmax", "logistic", "squared", "poisson", "absolute_error", "huber", "quantile")
SOLVERS = ("sgd", "nesterov", "adam", "adamw")

TILE = 2**15
"""The most weights in a tile, whose gradient is then still in the L2 cache for the optimiser."""
_TILE_COLUMNS = 256
_USUAL_BATCH = 256
# BLAS packs the weights anew for each block of rows, which takes as long as a dozen rows do.
_FEWEST_ROWS = 48
# The machine's own count, which no limit on threads or affinity changes.
_MOST_BLOCKS = min(max(2, os.cpu_count() or 1), 16)
# Multiply-adds that are worth handing to another core.
_LEAST_WORK = 2**20
# A layer with more weights is cut by its units too, and the threads meet after it.
_WIDE_LAYER = 2**19
_FORWARD_COLUMNS = 128
# The optimiser spends as long on a weight as the products do for this many rows.
_UPDATE_IN_ROWS = 16
_LINE = 16
_SLOTS_OF_A_TASK = 32


class Operation(NamedTuple):
    """One kind of work on a block of one layer. The last six fields are offsets."""

    kind: int
    first_row: int
    """Rows are the minibatch's, except in an update, where they are the weights'."""
    end_row: int
    first_column: int
    end_column: int
    layer: int
    fan_in: int
    fan_out: int
    weights: int
    bias: int
    inputs: int
    outputs: int
    input_gradient: int
    output_gradient: int


_Task = list[Operation]


class Schedule:
    """A step as phases of tasks. A task may start once all those of earlier phases have ended."""

    def __init__(self, architecture: Architecture, batch_size: int, *, sparse: bool) -> None:
        self._widths, self._batch_size = architecture.widths, batch_size
        self._starts = Layout(architecture, CPU).starts
        # Each layer's values, and then their gradients. The loss's gradient replaces the outputs.
        self._embedding = embedding = architecture.embedding
        held = [0 if sparse else self._widths[0], *self._widths[1:]]
        held += [self._widths[0] if embedding else 0, *self._widths[1:-1]]
        *offsets, self.memory = 0, *accumulate(round_up(batch_size * n, _LINE) for n in held)
        self._values = offsets[: len(self._widths)]
        self._gradients = [*offsets[len(self._widths) :], self._values[-1]]

        phases = [*self._passes(architecture, sparse), self._updates(sparse)]
        tasks = [task for phase in phases for task in phase]
        self.operations = np.array([own for task in tasks for own in task], np.int64)
        ends = [0, *accumulate(map(len, tasks))]
        firsts = accumulate(map(len, phases), initial=0)
        awaited = [first for first, phase in zip(firsts, phases, strict=False) for _ in phase]
        self.tasks = np.array([ends[:-1], ends[1:], awaited], np.int64).T.copy()
        """Each task's span of operations, and how many of the step's tasks it waits for."""
        work = architecture.size * (batch_size + _UPDATE_IN_ROWS)
        self.most_threads = max(1, min(max(map(len, phases)), work // _LEAST_WORK))

    def _passes(self, architecture: Architecture, sparse: bool) -> list[list[_Task]]:
        """Take each block of rows forward and back in one task, except through wide layers."""
        batch, widths, depth = self._batch_size, self._widths, architecture.depth
        most = min(batch // _FEWEST_ROWS, batch * architecture.size // _LEAST_WORK, _MOST_BLOCKS)
        blocks = _cut(batch, max(1 << max(0, most.bit_length() - 1), batch // (2 * _USUAL_BATCH)))
        stages = [
            *([] if sparse else [(EMBED if self._embedding else GATHER, 0, widths[0])]),
            *((FORWARD, layer, widths[layer + 1]) for layer in range(depth)),
            (LOSS, depth - 1, widths[-1]),
            *((BACKWARD, layer, widths[layer]) for layer in range(depth - 1, 0, -1)),
            *([(BACKWARD, 0, widths[0])] if self._embedding else []),
        ]
        phases: list[list[_Task]] = []
        chains: list[_Task] = []
        for kind, layer, width in stages:
            is_product = kind == BACKWARD or (kind == FORWARD and (layer or not sparse))
            is_wide = widths[layer] * widths[layer + 1] >= _WIDE_LAYER
            if is_product and is_wide and width > _FORWARD_COLUMNS:
                tiles = product(
                    _cut(batch, ceil_div(batch, _USUAL_BATCH)),
                    _cut(width, ceil_div(width, _FORWARD_COLUMNS), _LINE),
                )
                phases.append([[self._operation(kind, layer, *tile)] for tile in tiles])
                chains = []
                continue
            if not chains:
                chains = [[] for _ in blocks]
                phases.append(chains)
            for chain, rows in zip(chains, blocks, strict=True):
                chain.append(self._operation(kind, layer, rows, (0, width)))
        return phases

    def _updates(self, sparse: bool) -> list[_Task]:
        tasks = [
            [tile] for layer in range(len(self._widths) - 1) for tile in self._tiles(layer, sparse)
        ]
        # The short tasks come last, to even out the threads' ends.
        tasks.sort(key=lambda task: -_area(task[0]))
        for slots in spans(self._embedding.slots if self._embedding else 0, _SLOTS_OF_A_TASK):
            tasks.append([self._operation(UPDATE_EMBEDDING, 0, (slots.start, slots.stop), (0, 1))])
        biases = enumerate(self._widths[1:])
        return tasks + [[self._operation(UPDATE_BIAS, i, (0, 1), (0, n))] for i, n in biases]

    def _tiles(self, layer: int, sparse: bool) -> Iterator[Operation]:
        fan_in, fan_out = self._widths[layer : layer + 2]
        columns = _cut(fan_out, ceil_div(fan_out, _TILE_COLUMNS), _LINE)
        # A long minibatch makes each tile more work, so there can be more of them.
        shrink = 1 if sparse and not layer else min(4, ceil_div(self._batch_size, _USUAL_BATCH))
        height = TILE // shrink // max(end - first for first, end in columns)
        for tile in product(_cut(fan_in, ceil_div(fan_in, height)), columns):
            yield self._operation(UPDATE_WEIGHTS, layer, *tile)

    def _operation(
        self, kind: int, layer: int, rows: tuple[int, int], columns: tuple[int, int]
    ) -> Operation:
        pair, depth = slice(layer, layer + 2), len(self._widths) - 1
        parameters = self._starts[layer], self._starts[depth + layer]
        offsets = (*parameters, *self._values[pair], *self._gradients[pair])
        own = Operation._make((kind, *rows, *columns, layer, *self._widths[pair], *offsets))
        if self._embedding and kind in (EMBED, UPDATE_EMBEDDING):
            sizes = {"fan_in": self._embedding.numbers, "fan_out": self._widths[0]}
            return own._replace(**sizes, weights=self._starts[-2], bias=self._starts[-1])
        return own


def _area(tile: Operation) -> int:
    return (tile.end_row - tile.first_row) * (tile.end_column - tile.first_column)


def _cut(length: int, parts: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(length)`` into nearly equal parts that start on a multiple."""
    starts = sorted({length * part // parts // multiple * multiple for part in range(parts)})
    return list(pairwise([*starts, length]))
