"""TruncatedSVD's fit from scikit-learn's random draws, and its two maps."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.decomposition import TruncatedSVD
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.svd.products import GpuProducts, HostProducts
from scrygpu._algorithms.svd.randomized import (
    OutOfRange,
    fit_costs,
    product_cost,
    sending_cost,
    truncated_svd,
)
from scrygpu._compat.fitted_floats import fitted_state, plain_model, result_dtype
from scrygpu._compat.linear_prediction import affine_map
from scrygpu._compat.private import common
from scrygpu._compat.steps import fitted, fitting, leave_to_sklearn, on_device, run, why_sklearn
from scrygpu._dispatch.route import Route, by_sklearn, gpu_or_cpu, refusal
from scrygpu._dispatch.sparse_rows import as_csr
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import HostArray

_FORMATS = ["csr", "csc"]
_NEEDS_FLOAT64 = "the result is float64; pass float32 to use the GPU"


def fit_transform(estimator: Any, X: Any, method: str = "fit_transform") -> Any:
    """Fit and return the scores, which even a plain fit needs for their variances."""
    with fitting(estimator) as e:
        if reason := why_sklearn(common) or _unsupported(e):
            model = _plain(e)
            scores = leave_to_sklearn(e, "fit", reason, partial(model.fit_transform, X))
            vars(e).pop("feature_names_in_", None)
            state = fitted_state(model)
        else:
            # The pass that measures the variances notices NaN, which saves a pass here.
            checks = {"accept_sparse": _FORMATS, "ensure_min_features": 2}
            matrix = on_device(e, X, reset=True)
            if matrix is None or matrix.shape[1] < 2:
                matrix = validate_data(e, X, ensure_all_finite=False, **checks)
            scores, state = _decompose(e, matrix)
        for name, value in state.items():
            setattr(e, name, value)
    return scores if method == "fit_transform" else estimator


def transform(estimator: Any, X: Any) -> Any:
    e = fitted(estimator)
    if reason := why_sklearn(common):
        return leave_to_sklearn(e, "transform", reason, partial(TruncatedSVD.transform, e, X))
    X = on_device(e, X, reset=False) or validate_data(e, X, accept_sparse=_FORMATS, reset=False)
    return _multiply(e, "transform", X, e.components_.T)


def inverse_transform(estimator: Any, X: Any) -> Any:
    if why_sklearn(common) or not hasattr(estimator, "components_"):
        return TruncatedSVD.inverse_transform(estimator, X)
    e, X = fitted(estimator), on_device(BaseEstimator(), X, reset=True) or check_array(X)
    if X.shape[1] != len(e.components_):
        return TruncatedSVD.inverse_transform(e, np.asarray(X))  # which words the error
    return _multiply(e, "inverse_transform", X, e.components_)


def _unsupported(e: Any) -> str | None:
    if e.algorithm != "randomized":
        return f"algorithm={e.algorithm!r} is CPU-only; set algorithm='randomized' to use the GPU"
    return None


def _plain(e: Any) -> Any:
    return plain_model(e).set_output(transform="default")


def _decompose(e: Any, X: Any) -> tuple[HostArray, dict[str, Any]]:
    """Return the scores and the fitted attributes."""
    dtype, count, width = result_dtype(X), e.n_components, e.n_components + e.n_oversamples

    def finish(scores: HostArray, **found: Any) -> tuple[HostArray, dict[str, Any]]:
        rounded = {name: np.asarray(value, dtype) for name, value in found.items()}
        return np.ascontiguousarray(scores, dtype), rounded

    def check_finite() -> None:
        if issparse(X) or isinstance(X, np.ndarray):
            assert_all_finite(X, estimator_name=type(e).__name__, input_name="X")

    def in_float64() -> tuple[HostArray, dict[str, Any]]:
        check_finite()
        model = _plain(e)
        on_host = as_csr(X, canonical=True) if issparse(X) else np.asarray(X)
        scores = model.fit_transform(on_host.astype(np.float64, copy=False))
        return finish(scores, **{k: v for k, v in fitted_state(model).items() if np.ndim(v)})

    def solve(device: Any) -> tuple[HostArray, dict[str, Any]]:
        draws = check_random_state(e.random_state).normal(size=(min(X.shape), width))
        try:
            found = truncated_svd(device, X, draws, count, e.n_iter)
        except OutOfRange:
            check_finite()  # Bad input gets its error first, with no talk of devices.
            raise
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = found.variances / found.total_variance
        return finish(
            found.scores,
            components_=found.components,
            explained_variance_=found.variances,
            explained_variance_ratio_=shares,
            singular_values_=found.singular_values,
        )

    if count > X.shape[1]:
        return in_float64()  # scikit-learn words the error
    rows, op = X.shape[0], f"{type(e).__name__}.fit"
    check_result_fits(op, f"a {rows:,} x {count:,} result", rows * min(count, rows) * 8)
    on_gpu, on_cpu = fit_costs(X, min(width, *X.shape), e.n_iter, dtype.itemsize)
    # A GPU takes only the power iterations of a float64 fit.
    is_idle = dtype == np.float64 and not e.n_iter
    routes = [
        Route("gpu", on_gpu, solve, refusal=refusal(float64=_NEEDS_FLOAT64 if is_idle else None)),
        Route("cpu", on_cpu, solve),
        by_sklearn(in_float64),
    ]
    return run(e, "fit", routes, X, threshold="sparse" if issparse(X) else "svd")


def _multiply(e: Any, method: str, X: Any, weights: HostArray) -> HostArray:
    dtype, (rows, outputs) = np.result_type(X.dtype, weights), (X.shape[0], weights.shape[1])
    if not issparse(X):
        return affine_map(e, method, X, np.asarray(weights, float), np.zeros(outputs), dtype)
    op = f"{type(e).__name__}.{method}"
    check_result_fits(op, f"a {rows:,} x {outputs:,} result", rows * outputs * dtype.itemsize)

    def multiply(device: Any) -> HostArray:
        if device.is_gpu:
            return GpuProducts(device, X, outputs, once=True).times(weights)
        return HostProducts(X, dtype).times(weights)

    moved = Cost(transfer_bytes=4 * (rows * outputs + weights.size), readbacks=1)
    cost = product_cost(X, outputs) + sending_cost(X, transposed=False) + moved
    refused = refusal(float64=None if dtype == np.float32 else _NEEDS_FLOAT64)
    routes = gpu_or_cpu(cost, multiply, dtype.itemsize, refusal=refused)
    return run(e, method, routes, threshold="sparse")
