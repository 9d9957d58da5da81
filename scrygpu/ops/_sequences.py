"""The ops of sequence models."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels import attention as attention_kernels
from scrygpu._kernels import rope as rope_kernels
from scrygpu._kernels import selective_scan as scan_kernels
from scrygpu._kernels.attention import UNLIMITED, Sight, attention_cost
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array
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
from scrygpu.ops._run import Output, Plan, run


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
        gets zeros.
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
    op = "attention"
    given = {name: as_floats(op, name, x, 3) for name, x in (("q", q), ("k", k), ("v", v))}
    (*batch, heads, queries, depth), (*key_batch, key_heads, keys, key_depth) = (
        given[x].shape for x in "qk"
    )
    width = given["v"].shape[-1]
    if given["k"].shape[:-1] != given["v"].shape[:-1] or (batch, depth) != (key_batch, key_depth):
        problem = "k must match q in its leading axes and dim, and v in all but dim"
        raise shape_error(op, given, problem)
    if heads % key_heads if key_heads else heads:
        raise shape_error(op, given, f"{heads} heads cannot share {key_heads} key heads evenly")
    reach = (
        UNLIMITED if window is None else min(UNLIMITED, whole_number(op, "window", window, 1) - 1)
    )
    factor = max(depth, 1) ** -0.5 if scale is None else real_number(op, "scale", scale)
    grouped = (math.prod(batch), key_heads, heads // max(1, key_heads), queries)
    operands = {"q": given["q"].reshape((*grouped, depth))}
    operands |= {x: given[x].reshape((*grouped[:2], *given[x].shape[-2:])) for x in "kv"}
    if mask is not None:
        operands["mask"] = _grouped_mask(mask, (*batch, heads, queries, keys), grouped)
    is_boolean = mask is not None and operands["mask"].dtype == bool
    sight = Sight(reach, 0 if causal else reach, factor, is_boolean)

    def record(program: Program, starts: Starts, *tensors: Any) -> None:
        attention_kernels.attention(
            program, sight, tensors[:3], tensors[3], tensors[4], starts["i"]
        )

    def plan() -> Plan:
        labels = {"q": "bhri.", "k": "bh..", "v": "bh.c", "mask": "bhri."}
        inputs = [(operands.get(name), own) for name, own in labels.items()]
        return Plan(record, inputs, [Output((*grouped, width), np.float32, "bhric")])

    work = attention_cost(math.prod(grouped), min(keys, 2 * reach + 1), depth, width).flops
    result = run(
        op,
        device,
        operands,
        lambda *xs: attention_kernels.attention_numpy(sight, *xs),
        plan,
        work=work,
    )
    return result.reshape((*batch, heads, queries, width))


def _grouped_mask(given: Input, scores: tuple[int, ...], grouped: tuple[int, ...]) -> Operand:
    """As (batch, key head, query head, query, key), with lengths of one where it broadcasts."""
    mask = as_reals("attention", "mask", given)
    if mask.dtype.kind not in "fb":
        raise TypeError(f"attention: mask must be boolean or float, not {mask.dtype}.")
    shape = (1,) * (len(scores) - mask.ndim) + mask.shape
    if len(shape) > len(scores) or any(n not in (1, m) for n, m in zip(shape, scores, strict=True)):
        raise shape_error("attention", {"mask": mask}, f"it must broadcast to {scores}")
    batch = 1
    if any(n != 1 for n in shape[:-3]):
        from scrygpu.ops._layout import broadcast_to

        device = "auto" if isinstance(mask, Array) else "cpu"
        mask, batch = broadcast_to(mask, scores[:-3] + shape[-3:], device=device), grouped[0]
    return mask.reshape((batch, *((1, 1) if shape[-3] == 1 else grouped[1:3]), *shape[-2:]))


def rope(
    x: Input, rotary_dims: int | None = None, base: float = 10000.0, *, device: str = "auto"
) -> Any:
    """Rotary position embedding of (..., seq, heads, dim), with positions counted from zero.

    Among the first ``rotary_dims`` elements, by default all, element i pairs with element
    ``i + rotary_dims / 2``, and turns by ``position * base ** (-2 * i / rotary_dims)``.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.rope([[[1.0, 0.0]], [[1.0, 0.0]]]).round(3).tolist()
    [[[1.0, 0.0]], [[0.54, 0.841]]]
    """
    array, root = as_floats("rope", "x", x, 3), real_number("rope", "base", base, 1e-30)
    width = array.shape[-1]
    turned = width if rotary_dims is None else whole_number("rope", "rotary_dims", rotary_dims, 0)
    if turned % 2 or turned > width:
        problem = f"rotary_dims={turned} must be even and at most its last length"
        raise shape_error("rope", {"x": array}, problem)

    def record(program: Program, starts: Starts, source: Tensor, out: Tensor) -> None:
        rope_kernels.rope(program, source, out, turned // 2, root, starts["i"])

    def plan() -> Plan:
        shape = (math.prod(array.shape[:-3]), *array.shape[-3:])
        output = Output(shape, np.float32, "bih.", array.shape)
        return Plan(record, [(array.reshape(shape), "bih.")], [output])

    return run(
        "rope", device, {"x": array}, lambda x: rope_kernels.rope_numpy(x, turned // 2, root), plan
    )


def selective_scan(
    x: Input,
    dt: Input,
    A: Input,  # noqa: N803
    B: Input,  # noqa: N803
    C: Input,
    *,
    device: str = "auto",
) -> Any:
    """Mamba's recurrence from zero: ``h = exp(dt * A) * h + dt * B * x``, ``y = h @ C``.

    Parameters
    ----------
    x, dt : arrays of shape (..., seq, channels)
    A : array of shape (channels, states)
    B, C : arrays of shape (..., seq, states)

    Returns
    -------
    y : array of shape (..., seq, channels)

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ones = np.ones((3, 1))
    >>> ops.selective_scan(ones, ones, [[np.log(0.5)]], ones, ones).ravel().tolist()
    [1.0, 1.5, 1.75]
    """
    op, named = "selective_scan", {"x": x, "dt": dt, "A": A, "B": B, "C": C}
    given = {name: as_floats(op, name, value, 2) for name, value in named.items()}
    shape, states = given["x"].shape, given["A"].shape[-1]
    wanted = [shape, shape, (shape[-1], states), (*shape[:-1], states), (*shape[:-1], states)]
    if [value.shape for value in given.values()] != wanted:
        problem = "x and dt must be (..., seq, d), A (d, n), and B and C (..., seq, n)"
        raise shape_error(op, given, problem)
    batch = math.prod(shape[:-2])
    operands = {k: y if k == "A" else y.reshape((batch, *y.shape[-2:])) for k, y in given.items()}

    def record(program: Program, _: Starts, *tensors: Tensor) -> None:
        scan_kernels.selective_scan(program, dict(zip(named, tensors, strict=False)), tensors[-1])

    def plan() -> Plan:
        inputs = list(zip(operands.values(), ("b.c", "b.c", "c.", "b..", "b.."), strict=True))
        return Plan(record, inputs, [Output(operands["x"].shape, np.float32, "b.c")])

    work = 300 * math.prod(shape) * states
    return run(op, device, operands, scan_kernels.selective_scan_numpy, plan, work=work).reshape(
        shape
    )
