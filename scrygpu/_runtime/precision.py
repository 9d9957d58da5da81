"""Tells whether host data survives the cast to a GPU's float32."""

import numpy as np

from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT32_TINY = float(np.finfo(np.float32).tiny)
# A block this long is still in the cache when its second extreme is sought.
_BLOCK = 2**16


def largest_magnitude(values: HostArray) -> float:
    """The largest finite absolute value, found without a copy unless there is a non-finite one."""
    if values.size == 0:
        return 0.0
    if values.size > _BLOCK and values.flags.forc:
        flat = np.ravel(values, "K")
        return max(largest_magnitude(flat[part]) for part in spans(flat.size, _BLOCK))
    low, high = float(values.min()), float(values.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        return float(np.abs(values).max(initial=0, where=np.isfinite(values)))
    return max(-low, high)


def range_problem(name: str, largest: float) -> str | None:
    """Give the reason why data with this largest magnitude cannot be float32, if there is one."""
    if largest > FLOAT32_MAX or 0 < largest < FLOAT32_TINY:
        return f"the values of {name} reach {largest:.3g}, beyond float32's range; rescale them"
    return None


def beyond_float32(**arrays: HostArray | None) -> str | None:
    """Name the first of the arrays that a cast to float32 would overflow or wipe out."""
    for name, values in arrays.items():
        wider = values is not None and values.dtype.kind == "f" and values.dtype.itemsize > 4
        if values is not None and wider and (why := range_problem(name, largest_magnitude(values))):
            return why
    return None
