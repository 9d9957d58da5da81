"""The NumPy forms of the activations. On a GPU they are part of the matmul's epilogue."""

import math

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.program import HostArray, Program

SLOPE_FROM_OUTPUT = ("identity", "relu", "logistic", "tanh")
"""scikit-learn's four, whose slopes follow from their outputs."""
ACTIVATIONS = (*SLOPE_FROM_OUTPUT, "silu", "gelu")

_GELU_SCALE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715

# Never written, so it takes address space but no memory.
_ZEROS = np.zeros(2**23, np.uint8)


def activate(program: Program, x: HostArray, activation: str) -> None:
    """Record ``x = activation(x)``."""
    if activation == "relu":
        # NumPy vectorises maximum against an array, but not against a scalar.
        zero = np.ndarray(x.shape if x.nbytes <= _ZEROS.size else (), x.dtype, _ZEROS)
        program.call(np.maximum, x, zero, out=x)
    elif activation == "tanh":
        program.call(np.tanh, x, x)
    elif activation == "logistic":
        program.call(logistic, x, x)
    elif activation in ("silu", "gelu"):
        program.call(_gated, x, program.scratch(x.shape, x.dtype), activation == "gelu")


def slope_dtype(activation: str, dtype: DTypeLike) -> DTypeLike:
    return bool if activation == "relu" else dtype


def slope(program: Program, y: HostArray, activation: str) -> HostArray:
    """Record finding the slope of the activation whose outputs are ``y``, in scratch memory."""
    slopes = program.scratch(y.shape, slope_dtype(activation, y.dtype))
    zero, one = np.zeros((), y.dtype), np.ones((), y.dtype)
    if activation == "relu":
        program.call(np.greater, y, zero, slopes)
    elif activation == "logistic":
        program.call(np.subtract, one, y, slopes)
        program.call(np.multiply, slopes, y, slopes)
    elif activation == "tanh":
        program.call(np.square, y, slopes)
        program.call(np.subtract, one, slopes, slopes)
    else:
        raise ValueError(f"The slope of {activation!r} does not follow from its output.")
    return slopes


def slope_at(program: Program, x: HostArray, activation: str) -> None:
    """Record replacing an activation's inputs with its slopes there."""
    if activation == "identity":
        program.call(x.fill, 1)
    elif activation in SLOPE_FROM_OUTPUT:
        activate(program, x, activation)
        program.call(np.copyto, x, slope(program, x, activation))
    else:
        program.call(
            _gated_slope, x, *program.scratch((2, *x.shape), x.dtype), activation == "gelu"
        )


def logistic(x: HostArray, out: HostArray) -> HostArray:
    """1 / (1 + exp(-x)), in vectorised passes; SciPy's ``expit`` goes element by element."""
    np.negative(x, out)
    with np.errstate(over="ignore", under="ignore"):
        np.exp(out, out)
        out += 1
        np.reciprocal(out, out)
    return out


def softmax(x: HostArray) -> HostArray:
    """Turn the rows of ``x`` into probabilities, in place."""
    x -= x.max(axis=-1, keepdims=True)
    np.exp(x, x)
    x /= x.sum(axis=-1, keepdims=True)
    return x


def _gated(x: HostArray, gate: HostArray, cubic: bool) -> None:
    if cubic:
        # The tanh form of GELU, since (1 + tanh(u)) / 2 is logistic(2u).
        with np.errstate(over="ignore"):
            np.square(x, gate)
            gate *= _GELU_CUBIC
            gate += 1
            gate *= x
            gate *= _GELU_SCALE
    x *= logistic(gate if cubic else x, gate)


def _gated_slope(x: HostArray, gate: HostArray, spare: HostArray, cubic: bool) -> None:
    """The slope of x g(x) with g = logistic(u), which is g (1 + x u' (1 - g))."""
    # Further out, the slope is constant to within rounding, and the gate would turn denormal.
    reach = 8 if cubic else 40
    x.clip(-reach, reach, x)
    if cubic:
        np.square(x, spare)
        spare *= _GELU_CUBIC
        x *= _GELU_SCALE
        np.multiply(np.add(spare, 1, gate), x, gate)
        spare *= 3
        spare += 1
        x *= spare
    logistic(gate if cubic else x, gate)
    x *= np.subtract(1, gate, spare)
    x += 1
    x *= gate
