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

from scrygpu._algorithms.least_squares.affine import affine
from scrygpu._algorithms.least_squares.conditioning import Conditioning
from scrygpu._algorithms.least_squares.design import READABLE_DTYPES, Design, sample_rows
from scrygpu._algorithms.least_squares.principal_axes import principal_axes
from scrygpu._algorithms.least_squares.projection import project
from scrygpu._algorithms.least_squares.scores import scores_costs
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
from scrygpu._dispatch.route import Refusal, by_sklearn, gpu_or_cpu, refusal
from scrygpu._runtime.program import HostArray

private = PrivateNames(infer_dimension="decomposition._pca:_infer_dimension")

# Past this, with fewer rows than features, the covariance matrix costs more than the data.
_WIDEST_COVARIANCE = 2048
# Below this share of the variance, what the components leave is not found by subtraction.
_LITTLE_LEFT = 1e-3
# A float32 SVD loses the usual features beside one with this many times their variance.
_MOST_DOMINANT = 1e6
_SAMPLE, _FEW_ROWS = 127, 512
_NEEDS_FLOAT64 = refusal(float64="the result is float64; fit and predict on float32 to use the GPU")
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
    if X.shape[1] != (count := len(e.components_)):
        raise ValueError(f"X has {X.shape[1]} columns, but PCA has {count} components.")
    dtype, mean = np.result_type(X.dtype, e.components_), get_float64(e, "mean_")
    scales = np.sqrt(get_float64(e, "explained_variance_")) if e.whiten else np.ones(count)

    def as_affine() -> tuple[HostArray, HostArray]:
        return get_float64(e, "components_") * scales[:, None], mean

    def directly() -> HostArray:
        # Scores are uncorrelated, so these sums do not cancel.
        axes = e.components_ if dtype == np.float32 else get_float64(e, "components_")
        return np.asarray((X * scales).astype(dtype) @ axes + mean, dtype)

    return _map(e, "inverse_transform", X, dtype, as_affine, directly)


def _project(e: Any, X: Any) -> HostArray:
    dtype, mean = np.result_type(result_dtype(X), e.components_), get_float64(e, "mean_")
    deviations = np.sqrt(get_float64(e, "explained_variance_"))
    least = np.finfo(np.result_type(e.explained_variance_, np.float32)).eps
    scales = np.maximum(deviations, least) if e.whiten else 1.0

    def as_affine() -> tuple[HostArray, HostArray]:
        weights = get_float64(e, "components_").T / scales
        return weights, -mean @ weights

    def directly() -> HostArray:
        exact = partial(get_float64, e, "components_")
        if dtype != np.float32:
            return np.asarray((X - mean) @ exact().T / scales)
        return np.asarray(project(X - mean, e.components_, deviations, exact) / scales, dtype)

    return _map(e, "transform", X, dtype, as_affine, directly)


def _map(
    e: Any,
    method: str,
    X: Any,
    dtype: np.dtype[Any],
    as_affine: Callable[[], tuple[HostArray, HostArray]],
    directly: Callable[[], HostArray],
) -> HostArray:
    """Execute a map. The CPU takes a few rows ``directly``, without forming its weights."""
    if not isinstance(X, np.ndarray) or len(X) > _FEW_ROWS:
        return affine_map(e, method, X, *as_affine(), dtype)
    outputs = e.components_.shape[method == "inverse_transform"]
    routes = gpu_or_cpu(
        scores_costs(X, outputs, outputs + 1)[0],
        lambda device: affine(device, X, *as_affine(), dtype) if device.is_gpu else directly(),
        refusal=None if dtype == np.float32 else _NEEDS_FLOAT64,
    )
    return run(e, method, routes, X, threshold="linear")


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

        # With fewer rows than features, the noise variance needs each value by itself.
        found = count if rows >= width else width
        values, axes = principal_axes(design, gram, found, wanted, itemsize, thorough=thorough)
        return _attributes(e, rows, values[:most], axes, total) | {"mean_": design.mean}

    cost = gram_fit_cost(rows, width, itemsize, count if itemsize == 8 else 0)
    refused = _refusal(e.svd_solver, rows, width, count, is_tall)
    # A share of the variance stops short of the small axes.
    outlook = Conditioning(X, count=1 if isinstance(asked, float) else count)
    # In a short matrix the eigensolver takes most of the time.
    pays = rows >= 4 * width or count < width // 8
    gpu, cpu = gram_routes(
        e, X, solve, cost, refused, single_on_cpu=pays, conditioning=outlook, may_deflate=True
    )
    last = by_sklearn(solver, cpu.cost, "scikit-learn's solver")
    return run(e, "fit", [gpu, last] if refused else [gpu, cpu, last], X)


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
    if is_copy := dtype == np.float32:
        sample = sample_rows(X, most=min(_SAMPLE, max(8, len(X) // 16)))
        with np.errstate(all="ignore"):
            # scikit-learn's float32 mean is too rough for data far from the origin. It finds what
            # this shift leaves, and works in our copy in place of its own.
            mean = sample.mean(axis=0)
            sample -= mean
            squares = np.einsum("ij,ij->j", sample, sample)
            if not np.isfinite(squares).all():
                assert_all_finite(X, estimator_name="PCA", input_name="X")
            varying = squares[squares > 0]
            if len(varying) and varying.max() > _MOST_DOMINANT * np.median(varying):
                X = X - mean
            else:
                X = X - (mean := mean.astype(dtype))
    model = plain_model(e, copy=not is_copy).set_output(transform="default")
    scores = getattr(model, method)(X)
    found = fitted_state(model) | {
        "mean_": np.add(mean, model.mean_, dtype=np.float64),
        "_fit_svd_solver": model._fit_svd_solver,
    }
    return found | {"scores": None if method == "fit" else np.asarray(scores, dtype)}
