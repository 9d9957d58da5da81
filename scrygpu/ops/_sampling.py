"""Drawing tokens from logits."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels import sample as kernels
from scrygpu.ops._array import Array
from scrygpu.ops._operands import Input, as_floats, real_number, shape_error, whole_number
from scrygpu.ops._reductions import lies_below
from scrygpu.ops._run import Output, Plan, run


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
    share = None if top_p is None or top_p == 1 else float(top_p)
    kept = length if top_k is None else min(length, whole_number(op, "top_k", top_k, 1))
    ranked = 1 if heat == 0 else kept if share or kept < length else None
    low, high = np.random.default_rng(seed).integers(2**32, size=2).tolist()
    draw, rows = (
        kernels.Draw(heat or 1.0, ranked, share, (low, high)),
        array.reshape((math.prod(batch), length)),
    )

    def plan() -> Plan:
        return Plan(
            lambda program, starts, source, out: kernels.sample(
                program, draw, source, out, starts["a"]
            ),
            [(rows, "a.")],
            [Output((len(rows),), np.intp, "a")],
        )

    drawn = run(op, device, {"logits": rows}, lambda x: kernels.sample_numpy(draw, x), plan)
    return lies_below(drawn.reshape(batch)[()], length)
