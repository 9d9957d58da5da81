"""Formulas of elementwise steps: their dtypes, and their NumPy form."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.products import activations
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program

# Each temporary of a block stays in the L2 cache.
_BLOCK = 2**15
# The dtypes of resident arrays in order of promotion, and those that Python's numbers come to.
_STORED = ("bool", "int8", "int32", "float32")
_WEAK = {"int": "int32", "float": "float32"}
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_KEEP_INTEGERS = ("add", "subtract", "multiply", "pow", "maximum", "minimum", "negative", "abs")


class Formula(NamedTuple):
    """A list of elementwise steps. Its values are numbered: the inputs, then each step's."""

    steps: tuple[tuple[str, tuple[int, ...]], ...]
    """Each is a name in ``NUMPY_STEPS``, and the values that it takes."""
    results: tuple[int, ...]


class TypedStep(NamedTuple):
    name: str
    values: tuple[int, ...]
    within: str
    """The dtype that its arguments are cast to."""
    result: str


def _in_place(record: Callable[[Program, HostArray, str], None], activation: str, x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        raise TypeError(f"{activation} is not defined for complex numbers.")
    y, program = x.astype(x.dtype if x.dtype.kind == "f" else np.float64, order="C"), Program(CPU)
    record(program, y, activation)
    program.run()
    return y[()]


def _quantize(x: Any) -> Any:
    return np.rint(np.where(np.isnan(x), 0, np.minimum(np.maximum(x, -127), 127))).astype(np.int8)


def _integer_power(x: Any, exponent: Any) -> Any:
    """Raise integers to powers. A negative one rounds toward zero, as on a GPU."""
    vanishes = (exponent < 0) & (x != 1) & (x != -1)
    return np.where(vanishes, 0, np.pow(x, np.where(exponent < 0, exponent & 1, exponent)))


_UFUNCS = ("add", "subtract", "multiply", "divide", "pow", "maximum", "minimum", "negative", "abs")
NUMPY_STEPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*_UFUNCS, *_COMPARISONS, "exp", "log", "sqrt", "tanh")},
    **{
        name: functools.partial(_in_place, activations.activate, name)
        for name in ("logistic", "silu", "gelu")
    },
    **{
        f"{name}_slope": functools.partial(_in_place, activations.slope_at, name)
        for name in ("logistic", "tanh", "silu", "gelu")
    },
    "relu": lambda x: np.maximum(x, np.zeros((), np.asarray(x).dtype)),
    "where": np.where,
    "copy": np.array,
    "quantize": _quantize,
}
"""shaders/arrays/lib/elementwise_functions.wgsl has the same steps."""


def single(name: str, arity: int) -> Formula:
    return Formula(((name, tuple(range(arity))),), (arity,))


def _first_promoted(name: str) -> int:
    """Return where a step's promoted arguments begin: ``where`` leaves its condition as it is."""
    return 1 if name == "where" else 0


@functools.lru_cache(maxsize=1024)
def typed(formula: Formula, inputs: tuple[str, ...]) -> tuple[TypedStep, ...]:
    """Follow NumPy's promotion within the stored dtypes. Python numbers are "int" or "float"."""
    dtypes, steps = list(inputs), []
    for name, values in formula.steps:
        own = [dtypes[value] for value in values[_first_promoted(name) :]]
        strong = [dtype for dtype in own if dtype in _STORED]
        weak = [_WEAK[d] for d in own if d == "float" or (d == "int" and "int8" not in strong)]
        within = result = max(strong + weak, key=_STORED.index)
        if within == "bool" and name in ("subtract", "negative"):
            raise TypeError(f"{name} is not defined for booleans.")
        if name in _COMPARISONS:
            within, result = max(within, "int32", key=_STORED.index), "bool"
        elif name == "pow" and within == "bool":
            within = result = "int8"
        elif name not in (*_KEEP_INTEGERS, "relu", "where", "copy"):
            within, result = "float32", "int8" if name == "quantize" else "float32"
        steps.append(TypedStep(name, values, within, result))
        dtypes.append(result)
    return tuple(steps)


def evaluate(
    formula: Formula, inputs: Sequence[Any], steps: Sequence[TypedStep] | None = None
) -> list[Any]:
    """Compute with NumPy, in its own dtypes or else in those of the typed ``steps``."""
    arrays = [x for x in inputs if np.ndim(x)]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    size = math.prod(shape)
    if len(formula.steps) < 2 or size < 4 * _BLOCK or size // shape[0] > 4 * _BLOCK:
        return _evaluate_whole(formula, inputs, steps)
    results: list[Any] = []
    for part in spans(shape[0], max(1, int(_BLOCK * shape[0] // size))):
        block = [x[part] if np.ndim(x) == len(shape) and len(x) > 1 else x for x in inputs]
        found = _evaluate_whole(formula, block, steps)
        results = results or [np.empty(shape, np.asarray(values).dtype) for values in found]
        for result, values in zip(results, found, strict=True):
            result[part] = values
    return results


def _evaluate_whole(
    formula: Formula, inputs: Sequence[Any], steps: Sequence[TypedStep] | None
) -> list[Any]:
    values = list(inputs)
    for number, (name, taken) in enumerate(formula.steps):
        function, arguments = NUMPY_STEPS[name], [values[value] for value in taken]
        if steps:
            within = steps[number].within
            for place in range(_first_promoted(name), len(arguments)):
                arguments[place] = np.asarray(arguments[place]).astype(within, copy=False)
            if name == "pow" and within != "float32":
                function = _integer_power
        values.append(function(*arguments))
    return [values[value] for value in formula.results]
