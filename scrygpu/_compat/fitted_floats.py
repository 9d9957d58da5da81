"""Fitted attributes in the input's dtype, with their float64 values kept for prediction.

Rounding an intercept or a mean to float32 can move predictions by far more than their own rounding,
if the data lies far from the origin.
"""

from typing import Any

import numpy as np

from scrygpu._compat.steps import plain_class
from scrygpu._runtime.program import HostArray


def result_dtype(X: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if X.dtype == np.float32 else np.float64)


def set_floats(estimator: Any, dtype: np.dtype[Any], **values: Any) -> None:
    """Set attributes, in ``dtype`` for those ``values`` that are NumPy's floats."""
    exact = {
        name: np.asarray(value, np.float64)
        for name, value in values.items()
        if isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"
    }
    with np.errstate(over="ignore"):
        rounded = {name: value.astype(dtype, order="C")[()] for name, value in exact.items()}
    for name, value in (values | rounded).items():
        setattr(estimator, name, value)
    estimator._float64 = exact if dtype == np.float32 else {}


def get_float64(estimator: Any, name: str, index: Any = ...) -> HostArray:
    """Return an attribute, or part of it, in float64: as fitted, unless it has been changed."""
    public, exact = getattr(estimator, name), getattr(estimator, "_float64", {}).get(name)
    values = np.asarray(public)[index]
    if exact is not None and exact.shape == np.shape(public):
        own = np.asarray(exact[index])
        with np.errstate(over="ignore"):
            if np.array_equal(own.astype(np.float32), values):
                return own
    return np.asarray(values, np.float64)


def plain_model(estimator: Any, **changes: Any) -> Any:
    """Return an unfitted estimator of scikit-learn's own class, with the same parameters."""
    kind = plain_class(type(estimator))
    return kind(**{name: getattr(estimator, name) for name in kind._get_param_names()} | changes)


def fitted_state(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_")}
