"""Tells when a GPU's 32-bit integers could give another number than NumPy's own dtypes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from scrygpu._kernels.arrays.formula import NUMPY_STEPS, TypedStep
from scrygpu._runtime.program import HostArray

Bounds: TypeAlias = tuple[int, int]


def sum_problem(name: str, x: Any, add_up: Callable[[HostArray], Any]) -> str | None:
    """Say if a sum would overflow int32. ``add_up`` sums an array like ``x``, in its dtype."""
    if x.dtype.kind == "f" or max(map(abs, _bounds_of(x))) * x.size < 2**31:
        return None
    # Wrapping on the way does no harm, so only the results need to fit.
    if _fits(_bounds_of(add_up(x.astype(np.int64))), "int32"):
        return None
    return f"the sums of {name} go beyond int32's range; pass float32 to use the GPU"


def formula_problem(steps: Sequence[TypedStep], inputs: Sequence[Any]) -> str | None:
    """Follow the least and the most that each integer step can give, from the inputs' own."""
    if all(step.within == "float32" for step in steps):
        return None
    bounds = [_bounds_of(x) for x in inputs]
    trials = [np.empty(0, x.dtype) if isinstance(x, np.ndarray) else x for x in inputs]
    for name, values, _, result in steps:
        try:
            with np.errstate(all="ignore"):
                trials.append(np.asarray(NUMPY_STEPS[name](*(trials[i] for i in values))))
        except (TypeError, ValueError, OverflowError) as error:
            return f"NumPy refuses this {name} ({error}); check the operands"
        if result in ("float32", "bool"):
            bounds.append((0, 1))
            continue
        if name == "pow" and bounds[values[1]][0] < 0:
            return "NumPy refuses integers to negative powers; pass floats"
        own, dtype = _step_bounds(name, [bounds[i] for i in values]), trials[-1].dtype
        if dtype == result and not _fits(own, result):  # both wrap alike
            own = _range_of(result)
        elif not (_fits(own, result) and _fits(own, dtype)):
            return f"{name} could overflow the GPU's {result}; pass float32 to use the GPU"
        bounds.append(own)
    return None


def _step_bounds(name: str, arguments: list[Bounds]) -> Bounds:
    (a, b), (c, d) = arguments[0], arguments[-1]
    size = max(-a, b)
    if name == "pow":
        most = max(1, size ** min(d, 64))
        return -most if a < 0 else 0, most
    ends = {
        "add": (a + c, b + d),
        "subtract": (a - d, b - c),
        "multiply": (a * c, a * d, b * c, b * d),
        "negative": (-a, -b),
        "abs": (0, size),
        "maximum": (max(a, c), max(b, d)),
        "minimum": (min(a, c), min(b, d)),
        "relu": (max(a, 0), max(b, 0)),
        "where": tuple(end for own in arguments[1:] for end in own),
        "copy": (a, b),
        "quantize": (-127, 127),
    }[name]
    return min(ends), max(ends)


def _bounds_of(x: Any) -> Bounds:
    values = np.asarray(x)
    if values.size == 0 or values.dtype.kind == "f":
        return 0, 0
    return int(values.min()), int(values.max())


def _range_of(dtype: Any) -> Bounds:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _fits(bounds: Bounds, dtype: Any) -> bool:
    if np.dtype(dtype).kind == "f":  # as uint64 with a signed integer becomes
        return True
    least, most = _range_of(dtype)
    return least <= bounds[0] and bounds[1] <= most
