"""One draw from each row of logits. A row's random number is a hash of the key and its number."""

from typing import NamedTuple

import numpy as np

from scrygpu._kernels.arrays.reductions import scan
from scrygpu._kernels.arrays.scramble import scramble
from scrygpu._kernels.arrays.topk import topk, topk_numpy
from scrygpu._kernels.network_ops.normalize import softmax, softmax_numpy
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor


class Draw(NamedTuple):
    temperature: float
    ranked: int | None
    """How many of the best tokens to draw from, or None for all in their own order."""
    top_p: float
    """Above one, so that no running sum reaches it, to draw from all."""
    key: tuple[int, int]


def sample(program: Program, draw: Draw, logits: Tensor, out: Tensor, first_row: int) -> None:
    gpu, tokens = program.gpu, None
    if draw.ranked:
        best = gpu.empty((logits.shape[0], draw.ranked))
        tokens = gpu.empty(best.shape, np.int32)
        topk(program, logits, best, tokens, largest=True)
        logits = best
    shares, running = gpu.empty(logits.shape), gpu.empty(logits.shape)
    softmax(program, logits[..., None], shares[..., None], 1 / draw.temperature)
    scan(program, shares[..., None], running[..., None], exclusive=False)
    program.dispatch(
        shader("sample"),
        {"shares": shares, "running": running, "tokens": tokens or shares, "out": out},
        ceil_div(out.size, 256),
        Cost(dispatches=1),
        has_tokens=tokens is not None,
        rows=out.size,
        length=logits.shape[1],
        first_row=first_row,
        key_low=draw.key[0],
        key_high=draw.key[1],
        top_p=draw.top_p,
    )


def fractions(draw: Draw, rows: int) -> HostArray:
    """Each row's random number, above 0 and at most 1, as the shader finds it."""
    numbers, spare = np.arange(rows, dtype=np.uint32), np.empty(rows, np.uint32)
    numbers = scramble(numbers ^ np.uint32(draw.key[0]), spare)
    numbers = scramble(numbers + np.uint32(draw.key[1]), spare)
    return np.asarray(((numbers >> 8) + 1) / 2**24)


def sample_numpy(draw: Draw, logits: HostArray) -> HostArray:
    tokens, rows = None, np.arange(len(logits))
    if draw.ranked:
        logits, tokens = topk_numpy(logits, draw.ranked, largest=True)
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = (logits - logits.max(axis=1, keepdims=True).astype(np.float64)) / draw.temperature
    running = softmax_numpy(scaled, 1).cumsum(axis=1)
    last = np.count_nonzero(running[:, :-1] < draw.top_p, axis=1)
    goals = fractions(draw, len(rows)) * running[rows, last]
    places: HostArray = np.count_nonzero(running < goals[:, None], axis=1)
    return places if tokens is None else tokens[rows, places]
