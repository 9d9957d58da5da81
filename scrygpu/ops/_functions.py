"""The public elementwise functions and activations."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from scrygpu._kernels.arrays.formula import NUMPY_STEPS, single
from scrygpu.ops._elementwise import apply, is_numpy_work
from scrygpu.ops._fuse import Traced, compute, stand_in
from scrygpu.ops._operands import Input

Function = TypeVar("Function", bound=Callable[..., Any])

_ACTIVATIONS = {name: name for name in ("identity", "relu", "logistic", "tanh", "silu", "gelu")}
_ACTIVATIONS["sigmoid"] = "logistic"
_DOC = """{summary}, element by element, with NumPy's broadcasting.

    ``out`` gets the result, and may be one of the inputs.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.{name}({arguments}).tolist()
    {result}
    """


class _Unary(Protocol):
    def __call__(self, x: Input, *, out: Any = None, device: str = "auto") -> Any: ...


class _Binary(Protocol):
    def __call__(self, x1: Input, x2: Input, *, out: Any = None, device: str = "auto") -> Any: ...


def _call(op: str, step: str, names: tuple[str, ...], args: Any, out: Any, device: str) -> Any:
    if is_numpy_work(args, () if out is None else (out,), device):
        function = NUMPY_STEPS[step]
        try:
            if out is None:
                return function(*args)
            if isinstance(function, np.ufunc):
                return function(*args, out=out)
        except (ValueError, TypeError):
            pass  # the checks below word the error
    if Traced in map(type, args):
        if out is not None:
            raise TypeError(f"{op}: inside a fused function, out= is not possible.")
        return Traced(step, args)
    operands, outs = dict(zip(names, args, strict=True)), {} if out is None else {"out": out}
    return apply(op, single(step, len(args)), operands, outs, device)[0]


def _named(function: Function, name: str, **about: Any) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _DOC.format(name=name, **about)
    return function


def _unary(name: str, summary: str, x: list[float], y: list[float], step: str = "") -> _Unary:
    def function(x: Input, *, out: Any = None, device: str = "auto") -> Any:
        return _call(name, step or name, ("x",), (x,), out, device)

    return _named(function, name, summary=summary, arguments=x, result=y)


def _binary(name: str, summary: str, y: list[float]) -> _Binary:
    def function(x1: Input, x2: Input, *, out: Any = None, device: str = "auto") -> Any:
        return _call(name, name, ("x1", "x2"), (x1, x2), out, device)

    return _named(function, name, summary=summary, arguments="[1.0, 4.0], 2.0", result=y)


add = _binary("add", "``x1 + x2``", [3.0, 6.0])
subtract = _binary("subtract", "``x1 - x2``", [-1.0, 2.0])
multiply = _binary("multiply", "``x1 * x2``", [2.0, 8.0])
divide = _binary("divide", "``x1 / x2``", [0.5, 2.0])
pow = _binary("pow", "``x1 ** x2``", [1.0, 16.0])
maximum = _binary("maximum", "The larger of the two, or NaN if either is", [2.0, 4.0])
minimum = _binary("minimum", "The smaller of the two, or NaN if either is", [1.0, 2.0])
equal = _binary("equal", "``x1 == x2``", [False, False])
not_equal = _binary("not_equal", "``x1 != x2``", [True, True])
less = _binary("less", "``x1 < x2``", [True, False])
less_equal = _binary("less_equal", "``x1 <= x2``", [True, False])
greater = _binary("greater", "``x1 > x2``", [False, True])
greater_equal = _binary("greater_equal", "``x1 >= x2``", [False, True])

negative = _unary("negative", "``-x``", [1.0, -2.0], [-1.0, 2.0])
abs = _unary("abs", "The magnitude of ``x``", [1.0, -2.0], [1.0, 2.0])
exp = _unary("exp", "e to the power of ``x``", [0.0], [1.0])
log = _unary("log", "The natural logarithm of ``x``", [1.0], [0.0])
sqrt = _unary("sqrt", "The square root of ``x``", [4.0, 9.0], [2.0, 3.0])
relu = _unary("relu", "``maximum(x, 0)``", [-1.0, 2.0], [0.0, 2.0])
sigmoid = _unary("sigmoid", "``1 / (1 + exp(-x))``", [0.0], [0.5], step="logistic")
tanh = _unary("tanh", "The hyperbolic tangent of ``x``", [0.0, 50.0], [0.0, 1.0])
silu = _unary("silu", "``x * sigmoid(x)``", [0.0, 50.0], [0.0, 50.0])
gelu = _unary("gelu", "GELU in its tanh form", [0.0, 50.0], [0.0, 50.0])


def where(condition: Input, x1: Input, x2: Input, *, out: Any = None, device: str = "auto") -> Any:
    """``x1`` where ``condition`` is true and ``x2`` elsewhere, with NumPy's broadcasting.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.where([True, False], 1.0, [5.0, 6.0]).tolist()
    [1.0, 6.0]
    """
    return _call("where", "where", ("condition", "x1", "x2"), (condition, x1, x2), out, device)


def activation_name(op: str, activation: Any) -> str:
    """The name that the kernels know an activation by."""
    if activation is not None and not (isinstance(activation, str) and activation in _ACTIVATIONS):
        raise ValueError(
            f"{op}: activation must be one of {(*_ACTIVATIONS, None)}, got {activation!r}."
        )
    return _ACTIVATIONS[activation or "identity"]


def activation_backward(
    grad: Input, x: Input, activation: str | None, *, out: Any = None, device: str = "auto"
) -> Any:
    """The gradient of an activation's input ``x``, given that of its output.

    Parameters
    ----------
    activation : {"identity", "relu", "logistic", "sigmoid", "tanh", "silu", "gelu"}

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.activation_backward([3.0, 3.0], [-1.0, 2.0], "relu").tolist()
    [0.0, 3.0]
    """
    name = activation_name("activation_backward", activation)
    nested = isinstance(grad, Traced) or isinstance(x, Traced)
    flow = grad if isinstance(grad, Traced) else stand_in("grad", grad)
    at = x if isinstance(x, Traced) else stand_in("x", x)
    if nested and out is not None:
        raise TypeError("activation_backward: inside a fused function, out= is not possible.")
    if name == "relu":
        # As in PyTorch, a NaN input lets the gradient through.
        result = Traced("where", [Traced("less_equal", [at, 0]), 0, flow])
    elif name == "identity":
        # A copy of the gradient, which still broadcasts with x.
        result = Traced("where", [at, flow, flow])
    else:
        result = Traced("multiply", [flow, Traced(f"{name}_slope", [at])])
    outs = {} if out is None else {"out": out}
    return result if nested else compute("activation_backward", [result], outs, device)[0]
