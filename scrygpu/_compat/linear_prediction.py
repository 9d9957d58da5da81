"""The affine map with which the linear models predict and PCA transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.least_squares.affine import affine, affine_cost
from scrygpu._compat.fitted_floats import get_float64
from scrygpu._compat.private import common
from scrygpu._compat.steps import fitted, leave_to_sklearn, on_device, run, why_sklearn
from scrygpu._dispatch.route import gpu_or_cpu, refusal
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import HostArray

_SPARSIFIED = "a sparse coef_ is CPU-only; call densify() to use the GPU"
_NEEDS_FLOAT64 = refusal(float64="the result is float64; fit and predict on float32 to use the GPU")


def linear_scores(estimator: Any, method: str, X: Any, by_sklearn: Callable[[], Any]) -> Any:
    """Return ``X @ coef_.T + intercept_``, or ``by_sklearn()`` if only scikit-learn can."""
    e = fitted(estimator)
    if reason := why_sklearn(common, X) or (_SPARSIFIED if issparse(e.coef_) else None):
        return leave_to_sklearn(e, method, reason, by_sklearn)
    X = on_device(e, X, reset=False) or validate_data(e, X, reset=False)
    coef = get_float64(e, "coef_")
    weights = np.atleast_2d(coef).T
    bias = np.broadcast_to(get_float64(e, "intercept_"), weights.shape[1:])
    # Adding to a float32 array treats a Python float as scikit-learn's own sum does.
    intercept = np.zeros(1, np.float32) + e.intercept_
    dtype = np.result_type(X.dtype, np.asarray(e.coef_).dtype, intercept.dtype)
    scores = affine_map(e, method, X, weights, bias, dtype)
    return scores[:, 0] if coef.ndim == 1 else scores


def affine_map(
    estimator: Any, method: str, X: Any, weights: HostArray, bias: HostArray, dtype: np.dtype[Any]
) -> HostArray:
    """Execute ``X @ weights + bias`` for a checked ``X``, with a result of ``dtype``."""
    rows, outputs, op = len(X), len(bias), f"{type(estimator).__name__}.{method}"
    check_result_fits(op, f"a {rows:,} x {outputs:,} result", rows * outputs * dtype.itemsize)
    routes = gpu_or_cpu(
        affine_cost(rows, *weights.shape),
        lambda device: affine(device, X, weights, bias, dtype),
        refusal=None if dtype == np.float32 else _NEEDS_FLOAT64,
    )
    return run(estimator, method, routes, X, threshold="linear")
