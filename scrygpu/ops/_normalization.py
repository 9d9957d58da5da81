"""Softmax and the normalisations."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.network_ops import normalize as kernels
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._functions import add, divide, exp, multiply, sqrt, subtract, where
from scrygpu.ops._fuse import fuse
from scrygpu.ops._operands import Input, as_floats, checked_axis, real_number, shape_error
from scrygpu.ops._parts import Starts
from scrygpu.ops._reductions import as_lines, reduce
from scrygpu.ops._run import Output, Plan, Split, run


def softmax(x: Input, axis: int = -1, causal: bool = False, *, device: str = "auto") -> Any:
    """Turn ``x`` into probabilities along ``axis``. A line that is all ``-inf`` becomes NaN.

    With ``causal``, row i of the last two axes gives weight only to the columns up to i.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.softmax([[7.0, 7.0], [7.0, 7.0]], causal=True).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    array = as_floats("softmax", "x", x, 2 if causal else 1)
    along = checked_axis("softmax", axis, array.shape)
    if causal and along != array.ndim - 1:
        raise shape_error("softmax", {"x": array}, f"causal=True needs its last axis, not {axis}")

    def record(program: Program, starts: Starts, source: Tensor, out: Tensor) -> None:
        if not causal:
            kernels.softmax(program, source, out)
            return
        shape = (source.shape[0] * source.shape[1], source.shape[2], 1)
        lines, target = source.reshaped_or_none(shape), out.reshaped_or_none(shape)
        diagonal = (source.shape[1], starts["i"])
        if lines and target:
            kernels.softmax(program, lines, target, causal=diagonal)
            return
        for i in range(out.shape[0]):
            kernels.softmax(program, source[i, ..., None], out[i, ..., None], causal=diagonal)

    def unfused(_: int, gpu: str) -> Any:
        seen = array
        if causal:
            rows, columns = map(np.arange, array.shape[-2:])
            seen = _hide_later(array, rows[:, None], columns, device=gpu)
        shares = subtract(seen, reduce("max", seen, along, True, gpu), device=gpu)
        exp(shares, out=shares, device=gpu)
        return divide(shares, reduce("sum", shares, along, True, gpu), out=shares, device=gpu)

    def plan() -> Plan:
        lines, labels = (
            as_lines(array, [along - 1 if causal else along]),
            "ai." if causal else "a.b",
        )
        output = Output(lines.shape, np.float32, labels, array.shape)
        split = Split(array.shape[along], unfused, shortest=1)
        return Plan(record, [(lines, labels)], [output], split)

    return run(
        "softmax",
        device,
        {"x": array},
        lambda x: kernels.softmax_numpy(x, along, causal=causal),
        plan,
    )


@fuse
def _hide_later(x: Any, row: Any, column: Any) -> Any:
    return where(column > row, -math.inf, x)


def layer_norm(
    x: Input,
    weight: Input | None = None,
    bias: Input | None = None,
    eps: float = 1e-5,
    residual: Input | None = None,
    *,
    device: str = "auto",
) -> Any:
    """Bring ``x + residual`` to mean 0 and variance 1 along the last axis, then scale and shift it.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.layer_norm([1.0, 5.0], bias=[10.0, 10.0], eps=0).tolist()
    [9.0, 11.0]
    """
    return _norm("layer", x, {"weight": weight, "bias": bias, "residual": residual}, eps, device)


def rms_norm(
    x: Input,
    weight: Input | None = None,
    eps: float = 1e-5,
    residual: Input | None = None,
    *,
    device: str = "auto",
) -> Any:
    """Divide ``x + residual`` by its root mean square along the last axis, then scale it.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.rms_norm([2.0, -2.0], weight=[1.0, 3.0], eps=0).tolist()
    [1.0, -3.0]
    """
    return _norm("rms", x, {"weight": weight, "residual": residual}, eps, device)


def _norm(kind: str, given: Input, options: dict[str, Any], eps: float, device: str) -> Any:
    op = f"{kind}_norm"
    x, epsilon = as_floats(op, "x", given, 1), real_number(op, "eps", eps, 0)
    extras = {name: as_floats(op, name, y) for name, y in options.items() if y is not None}
    for name, y in extras.items():
        if y.shape != (wanted := x.shape if name == "residual" else x.shape[-1:]):
            raise shape_error(op, {"x": x, name: y}, f"{name} must have shape {wanted}")

    def record(program: Program, _: Starts, source: Tensor, *others: Tensor) -> None:
        named = dict(zip(extras, others, strict=False))
        kernels.norm(program, kind, source, others[-1], named, epsilon)

    def unfused(_: int, gpu: str) -> Any:
        y = add(x, extras.get("residual", 0.0), device=gpu)
        if kind == "layer":
            for _ in range(2):  # the second pass takes out the first's rounding
                subtract(y, reduce("mean", y, -1, True, gpu), out=y, device=gpu)
        square = reduce("mean", multiply(y, y, device=gpu), -1, True, gpu)
        divide(y, sqrt(square + epsilon, device=gpu), out=y, device=gpu)
        multiply(y, extras.get("weight", 1.0), out=y, device=gpu)
        return add(y, extras.get("bias", 0.0), out=y, device=gpu)

    def plan() -> Plan:
        inputs = [
            (as_lines(y, [x.ndim - 1]), "a..") if name in ("x", "residual") else (y, ".")
            for name, y in ({"x": x} | extras).items()
        ]
        output = Output(inputs[0][0].shape, np.float32, "a..", x.shape)
        return Plan(record, inputs, [output], Split(x.shape[-1], unfused, shortest=1))

    def numpy_form(values: HostArray, *others: HostArray) -> HostArray:
        return kernels.norm_numpy(kind, values, dict(zip(extras, others, strict=True)), epsilon)

    return run(op, device, {"x": x} | extras, numpy_form, plan)
