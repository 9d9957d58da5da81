"""Scaled dot-product attention that never stores a whole matrix of scores.

Queries are (batch, key head, query head, query, width), and keys and values lack the third axis.
"""

import math
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.copy import copy, reshaped
from scrygpu._kernels.tiles import BUSY_GROUPS, NARROW, dispatch_tiles, load_operands
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

UNLIMITED = 2**30

_ATTEND, _MERGE = range(2)
_SHORTEST_SPAN = 256
# Keeps a thread's loops within Mesa's limit.
_MOST_ITERATIONS = 60_000
_HOST_QUERIES, _HOST_SCORES = 256, 2**20


class Sight(NamedTuple):
    """Query i sees the keys from ``i - behind`` to ``i + ahead``, as far as a mask lets it."""

    behind: int
    ahead: int
    scale: float
    mask_is_boolean: bool


def attention_cost(rows: int, keys: int, key_width: int, value_width: int) -> Cost:
    flops = rows * keys * (2 * (key_width + value_width) + 100)
    return Cost(flops, 4 * rows * (key_width + value_width), dispatches=1)


def attention(
    program: Program,
    sight: Sight,
    operands: tuple[Tensor, Tensor, Tensor],
    mask: Tensor | None,
    out: Tensor,
    first_query: int,
) -> None:
    """``mask`` broadcasts to (batch, key head, query head, query, key)."""
    q, k, v = operands
    (batch, heads, repeats, queries, depth), (*_, keys, width) = q.shape, v.shape
    if keys == 0:
        return
    matrices, rows = batch * heads, repeats * queries
    mask = mask and mask.broadcast_to((*q.shape[:4], keys))
    q = reshaped(program, q, (matrices, rows, depth))
    k, v = (reshaped(program, x, (matrices, *x.shape[2:])) for x in (k, v))
    result = out.reshaped_or_none((matrices, rows, width))
    target = result or program.gpu.empty((matrices, rows, width))

    tiles = matrices * -(-rows // NARROW.rows) * -(-width // 64)
    longest = 16 * max(1, _MOST_ITERATIONS // (20 + depth // NARROW.depth))
    span = min(longest, max(_SHORTEST_SPAN, -(-keys * tiles // BUSY_GROUPS)))
    count = -(-keys // span)
    partials = program.gpu.empty((matrices, rows, count, width + 2) if count > 1 else (1,))
    loaders, tensors = load_operands(program, NARROW, q, k.mT, b_along_depth=True)
    work = {_ATTEND: (tiles * count, attention_cost(matrices * rows, keys, depth, width))}
    if count > 1:
        work[_MERGE] = -(-target.size // 64), Cost(memory_bytes=4 * partials.size, dispatches=1)
    for phase, (groups, cost) in work.items():
        dispatch_tiles(
            program,
            shader("attention", tile=NARROW, operands=loaders, form="product"),
            tensors | {"v": v, "mask": mask or v, "out": target, "partials": partials},
            groups,
            cost,
            phase=phase,
            mask_kind=0 if mask is None else 2 - sight.mask_is_boolean,
            mask_steps=(*(mask.steps if mask else [0] * 5), 0, 0, 0),
            matrices=matrices,
            heads=heads,
            queries=queries,
            first_query=first_query,
            m=rows,
            n=keys,
            k=depth,
            width=width,
            behind=sight.behind,
            ahead=sight.ahead,
            scale=sight.scale,
            span=span,
            spans=count,
        )
    if result is None:
        copy(program, target.reshape(out.shape), out)


def attention_numpy(
    sight: Sight, q: HostArray, k: HostArray, v: HostArray, mask: HostArray | None = None
) -> HostArray:
    dtype, keys = np.result_type(q, k, v), k.shape[2]
    q, k, v = (np.asarray(x, np.result_type(dtype, np.float32)) for x in (q, k, v))
    out = np.zeros((*q.shape[:4], v.shape[3]), dtype)
    mask = None if mask is None else np.broadcast_to(mask, (*q.shape[:4], keys))
    k, v = k[:, :, None], v[:, :, None]
    block = max(1, min(_HOST_QUERIES, 4 * _HOST_SCORES // max(1, keys * q.shape[2])))
    per_head = max(1, min(block, q.shape[3]) * keys * q.shape[2])
    heads = max(1, _HOST_SCORES // per_head)
    for b in spans(len(q), max(1, heads // max(1, q.shape[1]))):
        for h in spans(q.shape[1], heads):
            for i in spans(q.shape[3], block):
                j = slice(max(0, i.start - sight.behind), min(keys, i.stop + sight.ahead))
                if j.start < j.stop:
                    scores = (q[b, h, :, i] * sight.scale) @ k[b, h, :, j].mT
                    _hide(scores, sight, i, j, None if mask is None else mask[b, h, :, i, j])
                    out[b, h, :, i] = _average(scores, v[b, h, :, j])
    return out


def _hide(scores: HostArray, sight: Sight, i: slice, j: slice, mask: HostArray | None) -> None:
    if mask is not None and sight.mask_is_boolean:
        np.copyto(scores, -math.inf, where=~mask)
    elif mask is not None:
        with np.errstate(over="ignore"):
            scores += mask
    if min(sight.behind, sight.ahead) < UNLIMITED:
        lead = np.arange(j.start, j.stop) - np.arange(i.start, i.stop)[:, None]
        np.copyto(scores, -math.inf, where=(lead > sight.ahead) | (lead < -sight.behind))


def _average(scores: HostArray, values: HostArray) -> HostArray:
    """A query that sees no key gets zeros."""
    with np.errstate(invalid="ignore", over="ignore"):
        scores -= scores.max(axis=-1, keepdims=True, initial=np.finfo(scores.dtype).min)
        weights = np.exp(scores, scores).sum(axis=-1, keepdims=True)
        average: HostArray = scores @ values / np.where(weights == 0, 1, weights)
    return average
