"""Scaled dot-product attention that never stores a whole matrix of scores.

Queries are (batch, key head, query head, query, width), and keys and values lack the third axis.
A query's totals are its largest score and its sum of weights, by which parts of the keys join.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.arrays.copy import copy, reshaped
from scrygpu._kernels.products.padding import aligned, is_aligned, padded_zeros
from scrygpu._kernels.products.tiles import (
    BUSY_GROUPS,
    MEDIUM,
    Loader,
    dispatch_tiles,
    load_operands,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, round_up, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

UNLIMITED = 2**30
DEEPEST = 2**19
"""The widest keys whose product stays within Mesa's limit on loops."""

_NO_MASK, _BOOLEAN, _ADDED = range(3)
_SHORTEST_SPAN = 256
# Keeps a thread's loops within Mesa's limit.
_MOST_ITERATIONS = 60_000
_HOST_QUERIES, _HOST_SCORES = 256, 2**20


class AttentionOptions(NamedTuple):
    """Scale and masking. Query i sees keys ``i - behind`` to ``i + ahead``, if a mask lets it."""

    behind: int
    ahead: int
    scale: float
    mask_is_boolean: bool

    def from_key(self, first: int) -> "AttentionOptions":
        """Return these options with the keys counted from this one."""
        return self._replace(behind=min(UNLIMITED, self.behind + first), ahead=self.ahead - first)


def attention_cost(rows: int, keys: int, key_width: int, value_width: int) -> Cost:
    flops = rows * keys * (2 * (key_width + value_width) + 100)
    return Cost(flops, 4 * rows * (key_width + value_width), dispatches=1)


def attention(
    program: Program,
    options: AttentionOptions,
    first_query: int,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *outputs: Tensor,
) -> None:
    """Record the result and, given a second output, the totals.

    ``mask`` broadcasts to (batch, key head, query head, query, key).
    """
    (batch, heads, repeats, queries, depth), (*_, keys, width) = q.shape, v.shape
    if keys == 0:
        return
    matrices, rows = batch * heads, repeats * queries
    mask = mask and mask.broadcast_to((*q.shape[:4], keys))
    q = reshaped(program, q, (matrices, rows, depth))
    k, v = (reshaped(program, x, (matrices, *x.shape[2:])) for x in (k, v))
    # Odd widths are rare, and a variant for them would spill on Apple's GPUs.
    q, k, v = (aligned(program, x) for x in (q, k, v))
    shapes = [(matrices, rows, out.shape[-1]) for out in outputs]
    targets = [
        out.reshaped_or_none(shape) or program.gpu.empty(shape)
        for out, shape in zip(outputs, shapes, strict=True)
    ]
    target, has_totals = targets[0], len(targets) > 1
    totals = targets[1] if has_totals else program.gpu.empty((1,))

    tiles = matrices * MEDIUM.covering(rows, width)
    span = _span(keys, depth, tiles)
    count = ceil_div(keys, span)
    sums, span_totals, merges = target, totals, count > 1 or not is_aligned(target)
    if merges:
        sums = padded_zeros(program.gpu, (matrices * count, rows, width))
        span_totals = program.gpu.empty((matrices * count, rows, 2))
    loaders, tensors = load_operands(program, MEDIUM, q, k.mT, b_along_depth=True)
    code = shader(
        "attention",
        tile=MEDIUM,
        operands=loaders,
        values=Loader("v", 3, "width", MEDIUM.cols, along_depth=False, aligned=True),
        form="product",
        aligned_out=True,
    )
    dispatch_tiles(
        program,
        code,
        tensors | {"v": v, "mask": mask or v, "out": sums, "totals": span_totals},
        tiles * count,
        attention_cost(matrices * rows, keys, depth, width),
        has_totals=has_totals or merges,
        divides=not merges,
        mask_kind=_NO_MASK if mask is None else _BOOLEAN if options.mask_is_boolean else _ADDED,
        mask_strides=(*(mask.strides if mask else [0] * 5), 0, 0, 0),
        heads=heads,
        queries=queries,
        first_query=first_query,
        m=rows,
        n=keys,
        k=depth,
        width=width,
        behind=options.behind,
        ahead=options.ahead,
        scale=options.scale,
        span=span,
        spans=count,
    )
    if merges:
        program.dispatch(
            shader("attention_merge", aligned_out=is_aligned(target)),
            {"sums": sums, "span_totals": span_totals, "out": target, "totals": totals},
            ceil_div(matrices * rows * ceil_div(width, 4), 256),
            Cost(0, 4 * sums.size, dispatches=1),
            has_totals=has_totals,
            matrices=matrices,
            m=rows,
            width=width,
            spans=count,
        )
    for folded, out in zip(targets, outputs, strict=True):
        if folded.buffer is not out.buffer:
            copy(program, folded.reshape(out.shape), out)


def _span(keys: int, depth: int, tiles: int) -> int:
    """How many keys one workgroup takes."""
    # Beside the product's loops, a thread has about 100 rounds, and perhaps four for each key.
    iterations_per_tile = 6 * depth // MEDIUM.depth + 120 + 4 * MEDIUM.cols
    most = MEDIUM.cols * max(1, _MOST_ITERATIONS // iterations_per_tile)
    span = max(_SHORTEST_SPAN, ceil_div(keys * tiles, BUSY_GROUPS))
    return min(most, round_up(span, MEDIUM.cols))


def attention_numpy(
    options: AttentionOptions,
    q: HostArray,
    k: HostArray,
    v: HostArray,
    mask: HostArray | None = None,
) -> tuple[HostArray, HostArray]:
    """Return the result and the totals."""
    dtype, keys = np.result_type(q, k, v), k.shape[2]
    q, k, v = (np.asarray(x, np.result_type(dtype, np.float32)) for x in (q, k, v))
    out, totals = np.zeros((*q.shape[:4], v.shape[3]), dtype), np.zeros((*q.shape[:4], 2), q.dtype)
    totals[..., 0] = lowest = np.finfo(q.dtype).min
    mask = None if mask is None else np.broadcast_to(mask, (*q.shape[:4], keys))
    k, v = k[:, :, None], v[:, :, None]

    def scores_of(b: slice, h: slice, i: slice, j: slice) -> HostArray:
        scores: HostArray = (q[b, h, :, i] * options.scale) @ k[b, h, :, j].mT
        _hide(scores, options, i, j, None if mask is None else mask[b, h, :, i, j])
        return scores

    with np.errstate(invalid="ignore", over="ignore"):
        for b, h, i in _host_blocks(q.shape, keys):
            j = slice(max(0, i.start - options.behind), min(keys, i.stop + options.ahead))
            if j.start >= j.stop:
                continue
            shares, values = scores_of(b, h, i, j), v[b, h, :, j]
            top = shares.max(axis=-1, keepdims=True, initial=lowest)
            shares -= top
            weight = np.exp(shares, shares).sum(axis=-1, keepdims=True)
            sums = shares @ values
            if np.isnan(sums).any():
                sums = _sums_of_seen(shares, values, scores_of(b, h, i, j) != -math.inf)
            # A query that sees no key gets zeros.
            out[b, h, :, i] = sums / np.where(weight == 0, 1, weight)
            totals[b, h, :, i, :1], totals[b, h, :, i, 1:] = top, weight
    return out, totals


def _host_blocks(shape: tuple[int, ...], keys: int) -> Iterator[tuple[slice, slice, slice]]:
    """Batches, key heads and queries whose scores are small enough to hold."""
    batch, heads, repeats, queries, _ = shape
    per_query = max(1, keys * repeats)
    block = max(1, min(_HOST_QUERIES, queries, 4 * _HOST_SCORES // per_query))
    together = max(1, _HOST_SCORES // (block * per_query))
    for b in spans(batch, max(1, together // max(1, heads))):
        for h in spans(heads, together):
            for i in spans(queries, block):
                yield b, h, i


def _hide(
    scores: HostArray, options: AttentionOptions, i: slice, j: slice, mask: HostArray | None
) -> None:
    if mask is not None and options.mask_is_boolean:
        np.copyto(scores, -math.inf, where=~mask)
    elif mask is not None:
        scores += mask
        if np.isnan(scores).any():
            np.copyto(scores, -math.inf, where=mask == -math.inf)
    if j.stop - 1 - i.start > options.ahead or i.stop - 1 - j.start > options.behind:
        lead = np.arange(j.start, j.stop) - np.arange(i.start, i.stop)[:, None]
        np.copyto(scores, -math.inf, where=(lead > options.ahead) | (lead < -options.behind))


def _sums_of_seen(shares: HostArray, values: HostArray, seen: HostArray) -> HostArray:
    """``shares @ values``, except that a hidden value has no effect even if it is not finite."""
    sums: HostArray = shares @ np.where(np.isfinite(values), values, 0)
    counted = seen.astype(np.float32)
    for special in (math.inf, -math.inf, math.nan):
        places = np.isnan(values) if math.isnan(special) else values == special
        sums[counted @ places > 0] += special
    return sums
