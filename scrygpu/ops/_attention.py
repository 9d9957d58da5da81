"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.network_ops import attention as kernels
from scrygpu._kernels.network_ops.attention import DEEPEST, UNLIMITED, AttentionOptions
from scrygpu._runtime.program import HostArray, Program
from scrygpu.ops._array import Array
from scrygpu.ops._functions import exp, maximum, where
from scrygpu.ops._fuse import fuse
from scrygpu.ops._layout import broadcast_to, concat
from scrygpu.ops._operands import (
    Input,
    Operand,
    as_floats,
    as_reals,
    real_number,
    shape_error,
    whole_number,
)
from scrygpu.ops._parts import Starts
from scrygpu.ops._run import Output, Plan, Split, run

_OP = "attention"
_LABELS = {"q": "bhri.", "k": "bh..", "v": "bh.c", "mask": "bhri."}


def attention(
    q: Input,
    k: Input,
    v: Input,
    mask: Input | None = None,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    *,
    device: str = "auto",
) -> Any:
    """``softmax(q @ k.mT * scale + mask) @ v``, without ever storing the matrix of scores.

    Parameters
    ----------
    q : array of shape (..., heads, queries, dim)
    k, v : arrays of shape (..., key_heads, keys, dim)
        Each key head serves ``heads / key_heads`` neighbouring heads. ``v`` may have its own dim.
    mask : array that broadcasts to (..., heads, queries, keys), optional
        True lets a query see a key; floats are added to the scores. A query that sees no key
        gets zeros, and a hidden key or value has no effect even if it is NaN.
    causal : bool
        Query i sees only the keys up to i, as in PyTorch, however many keys there are.
    window : int, optional
        Query i sees only the keys less than this far from i.
    scale : float, default 1 / sqrt(dim)

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> q = np.zeros((1, 2, 4))
    >>> ops.attention(q, q, [[[2.0], [4.0]]], causal=True).tolist()
    [[[2.0], [3.0]]]
    """
    given = {name: as_floats(_OP, name, x, 3) for name, x in (("q", q), ("k", k), ("v", v))}
    _check_shapes(given)
    *batch, heads, queries, depth = given["q"].shape
    *_, key_heads, keys, width = given["v"].shape
    grouped = (math.prod(batch), key_heads, heads // max(1, key_heads), queries)
    operands = {
        "q": given["q"].reshape((*grouped, depth)),
        "k": given["k"].reshape((*grouped[:2], keys, depth)),
        "v": given["v"].reshape((*grouped[:2], keys, width)),
    }
    if mask is not None:
        operands["mask"] = _grouped_mask(mask, (*batch, heads, queries, keys), grouped)
    reach = UNLIMITED
    if window is not None:
        reach = min(UNLIMITED, whole_number(_OP, "window", window, 1) - 1)
    options = AttentionOptions(
        behind=reach,
        ahead=0 if causal else reach,
        scale=max(depth, 1) ** -0.5 if scale is None else real_number(_OP, "scale", scale),
        mask_is_boolean=mask is not None and operands["mask"].dtype == bool,
    )
    result = _attend(operands, options, device, with_totals=False)
    return result.reshape((*batch, heads, queries, width))


def _check_shapes(given: dict[str, Operand]) -> None:
    q, k, v = (x.shape for x in given.values())
    if k[:-1] != v[:-1] or q[:-3] != k[:-3] or q[-1] != k[-1]:
        problem = "k must match q in its leading axes and dim, and v in all but dim"
        raise shape_error(_OP, given, problem)
    heads, key_heads = q[-3], k[-3]
    if heads % key_heads if key_heads else heads:
        raise shape_error(_OP, given, f"{heads} heads cannot share {key_heads} key heads evenly")
    if q[-1] > DEEPEST:
        raise shape_error(_OP, given, f"dim may be at most {DEEPEST:,}")


def _grouped_mask(given: Input, scores: tuple[int, ...], grouped: tuple[int, ...]) -> Operand:
    """Shape a mask as (batch, key head, query head, query, key), with ones where it repeats."""
    mask = as_reals(_OP, "mask", given)
    if mask.dtype.kind not in "fb":
        raise TypeError(f"attention: mask must be boolean or float, not {mask.dtype}.")
    shape = (1,) * (len(scores) - mask.ndim) + mask.shape
    if len(shape) > len(scores) or any(n not in (1, m) for n, m in zip(shape, scores, strict=True)):
        raise shape_error(_OP, {"mask": mask}, f"it must broadcast to {scores}")
    batch, heads = 1, (1, 1) if shape[-3] == 1 else grouped[1:3]
    if any(n != 1 for n in shape[:-3]):
        batch, spread = grouped[0], scores[:-3] + shape[-3:]
        mask = (
            broadcast_to(mask, spread) if isinstance(mask, Array) else np.broadcast_to(mask, spread)
        )
    return mask.reshape((batch, *heads, *shape[-2:]))


def _attend(
    operands: dict[str, Any], options: AttentionOptions, device: str, *, with_totals: bool
) -> Any:
    """Return the result, or with it the totals by which it joins that of other keys."""
    *grouped, depth = operands["q"].shape
    *_, keys, width = operands["v"].shape
    rows = math.prod(grouped)

    def record(program: Program, starts: Starts, *tensors: Any) -> None:
        kernels.attention(program, options, starts["i"], *tensors)

    def over_keys(part: slice, gpu: str) -> Any:
        own = operands | {name: operands[name][:, :, part] for name in "kv"}
        if "mask" in own and own["mask"].shape[-1] > 1:
            own["mask"] = own["mask"][..., part]
        return _attend(own, options.from_key(part.start), gpu, with_totals=True)

    def in_halves(middle: int, gpu: str) -> Any:
        joined = _join(over_keys(slice(0, middle), gpu), over_keys(slice(middle, keys), gpu), gpu)
        return joined if with_totals else joined[0]

    def plan() -> Plan:
        outputs = [Output((*grouped, width), np.float32, "bhric")]
        if with_totals:
            outputs.append(Output((*grouped, 2), np.float32, "bhri."))
        inputs = [(operands.get(name), labels) for name, labels in _LABELS.items()]
        # One head with more keys than queries gains more from halving the keys than the rest.
        first = grouped[0] * grouped[1] == 1 and keys > rows
        return Plan(record, inputs, outputs, Split(keys, in_halves, first, shortest=1))

    def numpy_form(*values: HostArray) -> Any:
        found = kernels.attention_numpy(options, *values)
        return found if with_totals else found[0]

    seen = min(keys, options.behind + options.ahead + 1)
    work = kernels.attention_cost(rows, max(0, seen), depth, width).flops
    return run(_OP, device, operands, numpy_form, plan, work=work, result_size=rows * width)


def _join(first: tuple[Any, Any], second: tuple[Any, Any], gpu: str) -> tuple[Any, Any]:
    """The result and the totals over two sets of keys, from those over each."""
    (a, totals_a), (b, totals_b) = first, second
    top, weight_a, weight_b, weight = _on_one_scale(
        totals_a[..., :1], totals_a[..., 1:], totals_b[..., :1], totals_b[..., 1:], device=gpu
    )
    return _weighted_mean(a, weight_a, b, weight_b, device=gpu), concat(
        [top, weight], -1, device=gpu
    )


@fuse
def _on_one_scale(top_a: Any, weight_a: Any, top_b: Any, weight_b: Any) -> tuple[Any, ...]:
    top = maximum(top_a, top_b)
    a, b = weight_a * exp(top_a - top), weight_b * exp(top_b - top)
    return top, a, b, a + b


@fuse
def _weighted_mean(a: Any, weight_a: Any, b: Any, weight_b: Any) -> Any:
    weight = weight_a + weight_b
    return (a * weight_a + b * weight_b) / where(weight == 0, 1.0, weight)
