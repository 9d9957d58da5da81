"""The affine map with which the linear models predict and PCA transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.glm.labels import labels_on_cpu, labels_on_gpu
from scrygpu._algorithms.glm.sparse_scores import sparse_scores
from scrygpu._algorithms.least_squares.affine import affine
from scrygpu._algorithms.least_squares.scores import scores_costs
from scrygpu._compat.fitted_floats import get_float64
from scrygpu._compat.private import common
from scrygpu._compat.quick_checks import is_plain_matrix, seems_finite
from scrygpu._compat.steps import fitted, leave_to_sklearn, on_device, run, why_sklearn
from scrygpu._dispatch.route import Route, refusal
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import Device, HostArray

_SPARSIFIED = "a sparse coef_ is CPU-only; call densify() to use the GPU"
_NEEDS_FLOAT64 = refusal(float64="the result is float64; fit and predict on float32 to use the GPU")
_NOT_CSR = "converting X would take longer than predicting; pass CSR to use the GPU"
# Below this many coefficients, reading them all is quicker than picking some.
_WORTH_PICKING = 2**15


def linear_scores(estimator: Any, method: str, X: Any, by_sklearn: Callable[[], Any]) -> Any:
    """Return ``X @ coef_.T + intercept_``, or ``by_sklearn()`` if only scikit-learn can."""
    e = fitted(estimator)
    if reason := _why_sklearn(e):
        return leave_to_sklearn(e, method, reason, by_sklearn)
    X, check_finite = _checked(e, X)
    # Adding to a float32 array treats a Python float as scikit-learn's own sum does.
    intercept = np.zeros(1, np.float32) + e.intercept_
    dtype = np.result_type(X.dtype, np.asarray(e.coef_).dtype, intercept.dtype)
    scores = affine_map(e, method, *_with_parameters(e, X), dtype, check_finite)
    return scores[:, 0] if np.ndim(e.coef_) == 1 else scores


def linear_labels(estimator: Any, X: Any, by_sklearn: Callable[[], Any]) -> Any:
    """Return the class with the highest score in float64, or ``by_sklearn()``."""
    e = fitted(estimator)
    if _why_sklearn(e):
        return by_sklearn()  # which asks decision_function, and so gives the reason
    X, check_finite = _checked(e, X)
    X, weights, bias = _with_parameters(e, X)

    def on_gpu(gpu: Device) -> HostArray:
        check_finite()
        return labels_on_gpu(gpu, _as_rows(X), weights, bias)

    def on_cpu(_: Device) -> HostArray:
        if not _scores_show_nan(X, weights):
            check_finite()
        return labels_on_cpu(_as_rows(X), weights, bias, check_finite)

    gpu_cost, cpu_cost = scores_costs(X, len(bias), 1)
    routes = [Route("gpu", gpu_cost, on_gpu), Route("cpu", cpu_cost, on_cpu)]
    return e.classes_.take(run(e, "predict", routes, X, threshold="linear"), axis=0)


def affine_map(
    estimator: Any,
    method: str,
    X: Any,
    weights: HostArray,
    bias: HostArray,
    dtype: np.dtype[Any],
    check_finite: Callable[[], None] | None = None,
) -> HostArray:
    """Execute ``X @ weights + bias`` for a checked ``X``, with a result of ``dtype``.

    ``check_finite`` validates the values of ``X``, if that is still to do.
    """
    rows, outputs, op = X.shape[0], len(bias), f"{type(estimator).__name__}.{method}"
    check_result_fits(op, f"a {rows:,} x {outputs:,} result", rows * outputs * dtype.itemsize)
    is_sparse = issparse(X)
    needs_converting = is_sparse and X.format != "csr"

    def compute(device: Device) -> HostArray:
        if needs_converting and not device.is_gpu:
            return np.asarray(X @ weights + bias, dtype)
        return (sparse_scores if is_sparse else affine)(device, _as_rows(X), weights, bias, dtype)

    def checking(device: Device) -> HostArray:
        is_deferred = check_finite and not device.is_gpu and _scores_show_nan(X, weights)
        if check_finite and not is_deferred:
            check_finite()
        out = compute(device)
        if check_finite and is_deferred and not seems_finite(out):
            check_finite()
        return out

    refused = refusal(slower=_NOT_CSR if needs_converting else None)
    gpu_cost, cpu_cost = scores_costs(X, outputs, outputs + 1)
    routes = [
        Route("gpu", gpu_cost, checking, refusal=refused if dtype == "f4" else _NEEDS_FLOAT64),
        Route("cpu", cpu_cost, checking),
    ]
    return run(estimator, method, routes, X, threshold="linear")


def _why_sklearn(e: Any) -> str | None:
    return why_sklearn(common) or (_SPARSIFIED if issparse(e.coef_) else None)


def _checked(e: Any, given: Any) -> tuple[Any, Callable[[], None]]:
    """Validate X but for its values, and return it with the function that validates those.

    A matrix of floats that has the fitted width needs no other check, which on a few rows takes
    longer than the prediction. scikit-learn words every error.
    """

    def validated() -> Any:
        # scikit-learn's classifiers convert to CSR, which adds repeated integers in their own type.
        converts = issparse(given) and given.dtype.kind != "f" and is_classifier(e)
        formats = ["csr", "csc"] if converts else ["csr", "csc", "coo"]
        return validate_data(e, given, accept_sparse=formats, reset=False)

    is_sparse = issparse(given)
    if not is_plain_matrix(e, given):
        X = on_device(e, given, reset=False)
        return X if isinstance(X, DeviceMatrix) else validated(), lambda: None

    def check_finite() -> None:
        if not get_config()["assume_finite"] and not seems_finite(
            given.data if is_sparse else given
        ):
            validated()

    return given, check_finite


def _scores_show_nan(X: Any, weights: HostArray) -> bool:
    """Whether it is enough, and quicker, to check the scores. BLAS may skip a weight of zero."""
    is_quicker = X.size > max(4 * weights.size, 2 * X.shape[0] * weights.shape[1], 2**14)
    return is_quicker and weights.size > 0 and (issparse(X) or bool(weights[:, 0].all()))


def _with_parameters(e: Any, X: Any) -> tuple[Any, HostArray, HostArray]:
    """Return X, and the float64 weights and bias. A few sparse rows keep only their own columns."""
    is_few = issparse(X) and X.format == "csr" and 0 < 8 * X.nnz < X.shape[1]
    if is_few and np.size(e.coef_) > _WORTH_PICKING and np.shape(e.coef_)[-1] == X.shape[1]:
        coef = get_float64(e, "coef_", (..., X.indices[: X.nnz]))
        X = csr_array((X.data[: X.nnz], np.arange(X.nnz), X.indptr), (X.shape[0], X.nnz))
    else:
        coef = get_float64(e, "coef_")
    weights = np.atleast_2d(coef).T
    return X, weights, np.broadcast_to(get_float64(e, "intercept_"), weights.shape[1:])


def _as_rows(X: Any) -> Any:
    return X.tocsr() if issparse(X) else X
