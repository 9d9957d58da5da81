"""Learned embeddings of a table's numbers and categories, their gradients, and the sparse step.

A row holds two values for each number, and then one for each category. A number's first is its
position among its knots, from 0 to ``SEGMENTS`` with the median in the middle, or -1 if it is
missing. Its second is its scaled value. A category's is its level's row in the table of levels.

The table of pieces has ``TERMS`` vectors for each number: a slope for each segment, one for the
scaled value, and one that stands for a missing value. So the embedding is piecewise linear, and
zero at the median.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.mlp.minibatch import SETTING, STEP_SETTINGS
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

WIDTH = 4
"""Of each vector."""
SEGMENTS = 62
MEDIAN, LINEAR, MISSING, TERMS = SEGMENTS // 2, SEGMENTS, SEGMENTS + 1, SEGMENTS + 2
LARGEST_BATCH = 2048
"""Finding a level's rows takes the square of this, which stays under Mesa's limit on loops."""


class Embedding(NamedTuple):
    numbers: int
    categories: int
    levels: int
    """Of all the categories together."""

    @property
    def slots(self) -> int:
        return self.numbers + self.categories

    @property
    def columns(self) -> int:
        """Of a row that is to be embedded."""
        return 2 * self.numbers + self.categories

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the pieces and the levels. Neither is empty, since a GPU could not bind that."""
        return [(max(1, self.numbers) * TERMS, WIDTH), (max(1, self.levels), WIDTH)]

    def cost(self, rows: int) -> Cost:
        flops = rows * WIDTH * (TERMS * self.numbers + self.categories)
        return Cost(flops, 4 * rows * (self.columns + WIDTH * self.slots), dispatches=1)


class SparseGradient(NamedTuple):
    """That of the levels: an entry for each model, row and category."""

    touched: DeviceArray
    """The entry's level, or -1 if an earlier row has it."""
    sums: DeviceArray
    """(models, rows, categories × WIDTH)"""

    def first(self, count: int) -> "SparseGradient":
        return SparseGradient(self.touched[:, :count], self.sums[:, :count])


def embed(
    program: Program,
    kind: Embedding,
    x: DeviceArray,
    tables: Sequence[DeviceArray],
    out: DeviceArray,
) -> None:
    """Record embedding ``x``, (models, rows, columns). On a GPU the tables share a buffer."""
    pieces, levels = tables
    if not program.on_gpu:
        program.call(_embed, kind, x, pieces, levels, out)
        return
    models, count, _ = out.shape
    program.dispatch(
        shader("embed", segments=SEGMENTS),
        {"x": x, "pieces": pieces, "levels": levels, "out": out},
        ceil_div(models * count * kind.slots, 256),
        kind.cost(models * count),
        models=models,
        count=count,
        numbers=kind.numbers,
        slots=kind.slots,
    )


def embed_backward(
    program: Program,
    kind: Embedding,
    x: DeviceArray,
    flow: DeviceArray,
    pieces: DeviceArray,
    levels: SparseGradient,
) -> None:
    """Record the tables' gradients, given ``flow``, that of the embedded rows."""
    if not program.on_gpu:
        program.call(_embed_backward, kind, x, flow, pieces, levels)
        return
    models, count, _ = flow.shape
    program.dispatch(
        shader("embed_backward", segments=SEGMENTS),
        {"x": x, "flow": flow, "pieces": pieces} | levels._asdict(),
        models * kind.slots,
        kind.cost(models * count) + Cost(models * count**2 * kind.categories),
        count=count,
        numbers=kind.numbers,
        slots=kind.slots,
    )


def step_levels(
    program: Program, gradient: SparseGradient, state: Sequence[DeviceArray], settings: DeviceArray
) -> None:
    """Record a step of AdamW for the touched levels alone. ``state`` is them and their moments."""
    if not program.on_gpu:
        program.call(_step_levels, gradient, state, settings)
        return
    models, count, categories = gradient.touched.shape
    program.dispatch(
        shader("embed_step", step_settings=STEP_SETTINGS),
        dict(zip(("levels", "first", "second"), state, strict=True))
        | gradient._asdict()
        | {"settings": settings},
        ceil_div(gradient.touched.size, 256),
        Cost(memory_bytes=32 * gradient.sums.size, dispatches=1),
        models=models,
        count=count,
        categories=categories,
    )


def _places(kind: Embedding, x: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return each number's knot among all the models' ``TERMS``, how far past it is, and its value.

    A missing number is on its feature's last.
    """
    positions, values = x[..., 0 : 2 * kind.numbers : 2], x[..., 1 : 2 * kind.numbers : 2]
    knots = np.minimum(positions.astype(np.intp), SEGMENTS - 1)
    past = positions - knots
    knots[positions < 0] = MISSING
    firsts = TERMS * np.arange(len(x) * kind.numbers).reshape(len(x), 1, kind.numbers)
    return knots + firsts, past, values


def _embed(
    kind: Embedding, x: HostArray, pieces: HostArray, levels: HostArray, out: HostArray
) -> None:
    models, count, _ = out.shape
    vectors = out.reshape(models, count, kind.slots, WIDTH)
    if kind.numbers:
        slopes = pieces.astype(out.dtype).reshape(models, kind.numbers, TERMS, WIDTH)
        at_knots = slopes.cumsum(axis=2) - slopes
        at_knots -= at_knots[:, :, MEDIAN, None]
        at_knots[:, :, MISSING] = slopes[:, :, MISSING]
        knots, past, values = _places(kind, x)
        found = at_knots.reshape(-1, WIDTH).take(knots, axis=0)
        found += past[..., None] * slopes.reshape(-1, WIDTH).take(knots, axis=0)
        found += values[..., None] * slopes[:, None, :, LINEAR]
        vectors[:, :, : kind.numbers] = found
    for model, own in enumerate(x[..., 2 * kind.numbers :].astype(np.intp)):
        vectors[model, :, kind.numbers :] = levels[model].take(own, axis=0)


def _embed_backward(
    kind: Embedding, x: HostArray, flow: HostArray, pieces: HostArray, levels: SparseGradient
) -> None:
    models, count, _ = flow.shape
    vectors = flow.reshape(models, count, kind.slots, WIDTH)
    if kind.numbers:
        (knots, past, values), own = _places(kind, x), vectors[:, :, : kind.numbers]
        size, shape = models * kind.numbers * TERMS, (models, kind.numbers, TERMS, WIDTH)
        whole = _sums_by(knots, own, size).reshape(shape)
        sums = _sums_by(knots, past[..., None] * own, size).reshape(shape)
        # A segment above the median counts for the numbers beyond it, and one below against those
        # that fall short of its end.
        up_to = whole[:, :, :SEGMENTS].cumsum(axis=2)
        sums[:, :, :SEGMENTS] -= up_to
        sums[:, :, MEDIAN:SEGMENTS] += up_to[:, :, -1:]
        sums[:, :, LINEAR] = np.einsum("mrf,mrfw->mfw", values, own)
        sums[:, :, MISSING] = whole[:, :, MISSING]
        pieces[...] = sums.reshape(pieces.shape)
    if kind.categories:
        own = x[..., 2 * kind.numbers :].astype(np.intp)
        keys = own + kind.levels * np.arange(models)[:, None, None]
        _, firsts, entries = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        totals = _sums_by(firsts[entries], vectors[:, :, kind.numbers :], own.size)
        is_first = firsts[entries] == np.arange(own.size)
        levels.touched[...] = np.where(is_first.reshape(own.shape), own, -1)
        levels.sums[...] = totals.reshape(levels.sums.shape)


def _sums_by(places: HostArray, vectors: HostArray, size: int) -> HostArray:
    columns = vectors.reshape(-1, WIDTH).T
    return np.column_stack([np.bincount(places.ravel(), column, size) for column in columns])


def _step_levels(gradient: SparseGradient, state: Sequence[HostArray], settings: HostArray) -> None:
    is_touched = gradient.touched >= 0
    where = np.nonzero(is_touched)[0], gradient.touched[is_touched]
    s = dict(zip(SETTING, settings[where[0]].T[..., None], strict=True))
    before, mean, square = (values[where] for values in state)
    slope = gradient.sums.reshape(*is_touched.shape, WIDTH)[is_touched] + s["decay"] * before
    state[1][where] = mean = s["momentum"] * mean + slope
    state[2][where] = square = s["square_momentum"] * square + slope * slope
    change = s["rate"] * mean / (np.sqrt(square) + s["epsilon"])
    state[0][where] = before - s["shrink"] * before - change
