"""Drawing tokens from logits."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.network_ops import sample as kernels
from scrygpu._kernels.network_ops.sample import Draw
from scrygpu._runtime.precision import FLOAT32_MAX
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array
from scrygpu.ops._functions import greater_equal, where
from scrygpu.ops._fuse import fuse
from scrygpu.ops._indexing import take
from scrygpu.ops._normalization import softmax
from scrygpu.ops._operands import Input, as_floats, real_number, shape_error, whole_number
from scrygpu.ops._parts import Starts
from scrygpu.ops._reductions import argmax, cumulative_sum, reduce, with_upper_bound
from scrygpu.ops._run import Output, Plan, Split, run
from scrygpu.ops._topk import topk


def sample(
    logits: Input,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: Any = None,
    *,
    device: str = "auto",
) -> Any:
    """Draw an index along the last axis, with the chances ``softmax(logits / temperature)``.

    Parameters
    ----------
    temperature : float
        Zero takes the largest logit.
    top_k : int, optional
        Draw only from this many of the likeliest.
    top_p : float in (0, 1], optional
        Of those, draw only from the fewest whose chances add up to this much.
    seed : int or numpy.random.Generator, optional
        One seed gives the same draws on every device, up to rounding.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.sample([[0.0, 9.0, 1.0], [5.0, 0.0, 0.0]], top_p=0.9, seed=0).tolist()
    [1, 0]
    """
    op = "sample"
    array, heat = as_floats(op, "logits", logits, 1), real_number(op, "temperature", temperature, 0)
    *batch, length = array.shape
    if length == 0:
        raise shape_error(op, {"logits": array}, "there must be something to draw from")
    if top_p is not None and not 0 < real_number(op, "top_p", top_p) <= 1:
        raise ValueError(f"sample: top_p must be above 0 and at most 1, got {top_p!r}.")
    if not isinstance(array, Array) and not np.isfinite(array.max(axis=-1)).all():
        raise ValueError("sample: logits has a row with NaN, with infinity, or with only -inf.")
    kept = length if top_k is None else min(length, whole_number(op, "top_k", top_k, 1))
    kept = kept if heat else 1
    has_nucleus = top_p is not None and top_p < 1
    draw = Draw(
        temperature=heat or 1.0,
        ranked=kept if has_nucleus or kept < length else None,
        top_p=float(top_p) if top_p is not None and has_nucleus else 2.0,
        key=_key(seed),
    )
    drawn = _draw(array.reshape((math.prod(batch), length)), draw, device)
    return with_upper_bound(drawn.reshape(batch)[()], length)


def _key(seed: Any) -> tuple[int, int]:
    try:
        low, high = np.random.default_rng(seed).integers(2**32, size=2).tolist()
    except (TypeError, ValueError) as error:
        problem = f"sample: seed must be an integer from 0 up or a Generator, got {seed!r}."
        raise type(error)(problem) from None
    return low, high


def _draw(logits: Any, draw: Draw, device: str) -> Any:
    rows, length = logits.shape

    def record(program: Program, starts: Starts, source: Tensor, out: Tensor) -> None:
        kernels.sample(program, draw, source, out, starts["a"])

    def from_the_best(_: int, gpu: str) -> Any:
        count = draw.ranked or length
        best, tokens = topk(logits, count, device=gpu)
        return take(tokens, _draw(best, draw, gpu) + count * np.arange(rows), device=gpu)

    def unfused(_: int, gpu: str) -> Any:
        top, factor = reduce("max", logits, 1, True, gpu), min(1 / draw.temperature, FLOAT32_MAX)
        shares = softmax(_tempered(logits, top, factor, device=gpu), device=gpu)
        reached = _where_possible(shares, cumulative_sum(shares, 1, device=gpu), device=gpu)
        fractions = kernels.fractions(draw, rows).astype(np.float32)[:, None]
        goals = reduce("max", reached, 1, True, gpu) * fractions
        return argmax(greater_equal(reached, goals, device=gpu), 1, device=gpu)

    def plan() -> Plan:
        # A row that is too long has no way to be ranked in full.
        split = Split(length, from_the_best if draw.ranked else unfused)
        output = Output((rows,), np.intp, "a")
        return Plan(record, [(logits, "a.")], [output], None if draw.ranked == length else split)

    return run("sample", device, {"logits": logits}, lambda x: kernels.sample_numpy(draw, x), plan)


@fuse
def _tempered(logits: Any, top: Any, factor: float) -> Any:
    return (logits - top) * factor


@fuse
def _where_possible(shares: Any, running: Any) -> Any:
    """Zero the running sums where there is no chance, since a parallel scan can rise there."""
    return where(shares > 0, running, 0.0)
