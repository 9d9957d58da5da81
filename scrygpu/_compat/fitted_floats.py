"""Fitted attributes in the input's dtype, with their float64 values kept for prediction.

Rounding an intercept or a mean to float32 can move predictions by far more than their own rounding,
if the data lies far from the origin.
"""

from typing import Any

import numpy as np

from scrygpu._runtime.program import HostArray


def result_dtype(X: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if X.dtype == np.float32 else np.float64)


def set_floats(estimator: Any, dtype: np.dtype[Any], **values: Any) -> None:
    """Set float64 ``values`` as attributes of ``dtype``."""
    exact = {name: np.asarray(value, np.float64) for name, value in values.items()}
    for name, value in exact.items():
        with np.errstate(over="ignore"):
            setattr(estimator, name, value.astype(dtype, order="C")[()])
    estimator._float64 = exact if dtype == np.float32 else {}


def get_float64(estimator: Any, name: str) -> HostArray:
    """Return an attribute in float64: as it was fitted, unless it has been changed since."""
    public, exact = getattr(estimator, name), getattr(estimator, "_float64", {}).get(name)
    if exact is not None and np.array_equal(exact.astype(np.float32), public):
        return np.asarray(exact)
    return np.asarray(public, np.float64)
