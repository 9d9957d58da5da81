"""PCA's fit from the centred covariance, and its two maps."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.least_squares.design import (
    READABLE_DTYPES,
    Design,
    is_near_origin,
    sample_rows,
)
from scrygpu._algorithms.least_squares.principal_axes import principal_axes
from scrygpu._compat.fitted_floats import (
    fitted_state,
    get_float64,
    plain_model,
    result_dtype,
    set_floats,
)
from scrygpu._compat.gram_routes import GramOf, gram_fit_cost, gram_routes
from scrygpu._compat.linear_prediction import affine_map
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import fitted, fitting, leave_to_sklearn, on_device, run, why_sklearn
from scrygpu._dispatch.route import Refusal, by_sklearn, refusal
from scrygpu._runtime.program import HostArray

private = PrivateNames(infer_dimension="decomposition._pca:_infer_dimension")

# Past this, with fewer rows than features, the covariance matrix costs more than the data.
_WIDEST_COVARIANCE = 2048
# Below this share of the variance, what the components leave is not found by subtraction.
_LITTLE_LEFT = 1e-3
# A float32 SVD loses the usual features beside one with this many times their variance.
_MOST_DOMINANT = 1e6
_FLOATS = [np.float64, np.float32]


def fit(estimator: Any, X: Any, method: str = "fit") -> Any:
    """Serve "fit" or "fit_transform"."""
    with fitting(estimator) as e:
        e._float64 = {}
        if reason := why_sklearn(private, X):
            result = leave_to_sklearn(e, "fit", reason, partial(getattr(PCA, method), e, X))
        else:
            # The pass that forms the covariance notices NaN, which saves a pass here.
            matrix = on_device(e, X, reset=True)
            X = matrix or validate_data(e, X, dtype=READABLE_DTYPES, ensure_all_finite=False)
            found = _decompose(e, X, partial(_by_sklearn, e, X, method))
            result = found.pop("scores", None)
            set_floats(e, result_dtype(X), **found)
    if method == "fit":
        return estimator
    return _project(e, X) if result is None else result


def transform(estimator: Any, X: Any) -> Any:
    e = fitted(estimator)
    if reason := why_sklearn(private, X):
        return leave_to_sklearn(e, "transform", reason, partial(PCA.transform, e, X))
    return _project(
        e, on_device(e, X, reset=False) or validate_data(e, X, dtype=_FLOATS, reset=False)
    )


def inverse_transform(estimator: Any, X: Any) -> Any:
    e = fitted(estimator)
    if why_sklearn(private, X):
        return PCA.inverse_transform(e, X)
    X = on_device(BaseEstimator(), X, reset=True) or check_array(X, input_name="X", dtype=_FLOATS)
    weights = get_float64(e, "components_")
    if X.shape[1] != len(weights):
        raise ValueError(f"X has {X.shape[1]} columns, but PCA has {len(weights)} components.")
    if e.whiten:
        weights = weights * np.sqrt(get_float64(e, "explained_variance_"))[:, None]
    dtype = np.result_type(X.dtype, e.components_)
    return affine_map(e, "inverse_transform", X, weights, get_float64(e, "mean_"), dtype)


def _project(e: Any, X: Any) -> HostArray:
    weights = get_float64(e, "components_").T
    if e.whiten:
        least = np.finfo(np.result_type(e.explained_variance_, np.float32)).eps
        weights = weights / np.maximum(np.sqrt(get_float64(e, "explained_variance_")), least)
    dtype = np.result_type(result_dtype(X), e.components_)
    return affine_map(e, "transform", X, weights, -get_float64(e, "mean_") @ weights, dtype)


def _decompose(e: Any, X: Any, solver: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the fitted attributes, from the covariance or else from scikit-learn's ``solver``."""
    (rows, width), asked, most = X.shape, e.n_components, min(X.shape)
    count = int(asked) if isinstance(asked, Integral) else most
    if count > most or (asked == "mle" and rows < width):
        return solver()  # which words the error
    itemsize, design = result_dtype(X).itemsize, Design(X, None, None, centred=True)
    # Where scikit-learn would take a float64 covariance at its word, so may we.
    is_tall = e.svd_solver == "auto" and width <= 1000 and rows >= 10 * width
    thorough = not (is_tall or e.svd_solver == "covariance_eigh")

    def solve(gram_of: GramOf) -> dict[str, Any]:
        total = float((gram := gram_of(design)).squares.sum())

        def wanted(values: HostArray) -> int:
            kept = count
            if not isinstance(asked, Integral | str | None):
                kept = int(np.count_nonzero(np.cumsum(values) <= asked * total)) + 2
            # The noise variance will be the sum of the others, so they must be right too.
            return most if total - values[:kept].sum() < 2 * _LITTLE_LEFT * total else kept

        values, axes = principal_axes(design, gram, wanted, itemsize, thorough=thorough)
        return _attributes(e, rows, values[:most], axes, total) | {"mean_": design.mean}

    cost = gram_fit_cost(rows, width, itemsize, count if itemsize == 8 else 0)
    gpu, cpu = gram_routes(e, X, solve, cost, _refusal(e.svd_solver, rows, width, count, is_tall))
    last = by_sklearn(solver, cpu.cost, "scikit-learn's solver")
    return run(e, "fit", [gpu, last] if gpu.refusal else [gpu, cpu, last], X)


def _refusal(solver: str, rows: int, width: int, count: int, is_tall: bool) -> Refusal | None:
    if solver in ("arpack", "randomized"):
        return refusal(f"svd_solver={solver!r} is CPU-only; set svd_solver='auto' to use the GPU")
    if rows == 1 or width > max(rows, _WIDEST_COVARIANCE):
        return refusal(
            f"the GPU does not suit {rows:,} rows of {width:,} features; nothing to change"
        )
    if rows < width and solver != "covariance_eigh":
        return refusal(slower="the CPU is quicker with fewer rows than features; nothing to change")
    # About sixteen thin products with X, against one square one and an eigensolver.
    sketch, exact = 32 * rows * width * (count + 10), (rows + 30 * width) * width**2
    if solver == "auto" and width > 500 and not is_tall and sketch < exact:
        return refusal(
            slower="the CPU is quicker for a few components of wide data; nothing to change"
        )
    return None


def _attributes(
    e: Any, rows: int, values: HostArray, axes: HostArray, total: float
) -> dict[str, Any]:
    """Choose the number of components, and return what describes them."""
    count = len(values) if e.n_components is None else e.n_components
    with np.errstate(invalid="ignore"):
        variances, shares = values / (rows - 1), values / total
    if count == "mle":
        count = private.infer_dimension(variances, rows)
    elif not isinstance(count, Integral):
        count = min(len(values), int(np.count_nonzero(np.cumsum(shares) <= count)) + 1)
    # The total is exact, but where next to nothing is left its rounding would be all of it.
    rest = total - values[:count].sum()
    rest = rest if rest > _LITTLE_LEFT * total and count < len(values) else values[count:].sum()
    return {
        "components_": svd_flip(None, axes[:count].copy(), u_based_decision=False)[1],
        "explained_variance_": variances[:count],
        "explained_variance_ratio_": shares[:count],
        "singular_values_": np.sqrt(values[:count]),
        "noise_variance_": rest / max(1, len(values) - int(count)) / (rows - 1),
        "n_samples_": rows,
        "n_components_": count,
        "_fit_svd_solver": "covariance_eigh" if e.svd_solver == "auto" else e.svd_solver,
    }


def _by_sklearn(e: Any, X: Any, method: str) -> dict[str, Any]:
    """Return the attributes that scikit-learn fits, and for "fit_transform" also its "scores"."""
    X, dtype, mean = np.asarray(X), result_dtype(X), np.zeros(X.shape[1])
    widen = centre_first = False
    if dtype == np.float32:
        with np.errstate(all="ignore"):
            variances = (sample := sample_rows(X)).var(axis=0)
        varying = variances[variances > 0]
        widen = bool(len(varying) and varying.max() > _MOST_DOMINANT * np.median(varying))
        # scikit-learn's float32 mean is too rough for data far from the origin.
        centre_first = widen or not is_near_origin(sample)
    if centre_first:
        assert_all_finite(X, estimator_name="PCA", input_name="X")
        mean = X.mean(axis=0, dtype=np.float64)
        X = np.subtract(X, mean, out=np.empty_like(X, np.float64 if widen else dtype))
    model = plain_model(e, copy=not centre_first).set_output(transform="default")
    scores = getattr(model, method)(X)
    found = fitted_state(model) | {
        "mean_": mean + model.mean_,
        "_fit_svd_solver": model._fit_svd_solver,
    }
    return found | {"scores": None if method == "fit" else np.asarray(scores, dtype)}
