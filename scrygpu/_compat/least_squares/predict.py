"""The linear map that all the linear models predict with."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted, validate_data

from scrygpu._algorithms.least_squares.affine import affine
from scrygpu._compat.base import why_not_dense
from scrygpu._compat.fitted_floats import get_float64
from scrygpu._dispatch.legacy import leave_to_sklearn
from scrygpu._runtime.program import HostArray


def linear_scores(estimator: Any, method: str, X: Any) -> HostArray | None:
    """Return ``X @ coef_.T + intercept_``, or None if scikit-learn has to."""
    check_is_fitted(estimator)
    op = f"{type(estimator).__name__}.{method}"
    sparsified = "a sparse coef_ has no GPU kernel" if issparse(estimator.coef_) else None
    if reason := why_not_dense(X) or sparsified:
        leave_to_sklearn(op, estimator.device, reason, fitted=True)
        return None
    X = validate_data(estimator, X, reset=False)
    coef = get_float64(estimator, "coef_")
    weights = np.atleast_2d(coef).T
    bias = np.broadcast_to(get_float64(estimator, "intercept_"), weights.shape[1:])
    # Adding to a float32 array treats a Python float as scikit-learn's own sum does.
    intercept = np.zeros(1, np.float32) + estimator.intercept_
    dtype = np.result_type(X.dtype, np.asarray(estimator.coef_).dtype, intercept.dtype)
    scores = affine(op, estimator.device, X, weights, bias, dtype)
    return scores[:, 0] if coef.ndim == 1 else scores
