"""What single and cross-validated fits share: their checks, their routes and their results."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.utils import assert_all_finite, check_random_state

from scrygpu._algorithms.lasso.descent import Descent, Settings
from scrygpu._algorithms.lasso.problem import Problem
from scrygpu._algorithms.least_squares.design import is_near_origin, sample_rows
from scrygpu._compat.fitted_floats import fitted_state, result_dtype, set_floats
from scrygpu._compat.gram_routes import GramOf, checked_regression, gram_routes
from scrygpu._compat.lasso.costs import Costs
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames
from scrygpu._compat.sklearn_warnings import warn_as_sklearn
from scrygpu._compat.steps import copy_with, leave_to_sklearn, plain_class, run, why_sklearn
from scrygpu._dispatch.route import by_sklearn, no_gpu
from scrygpu._runtime import jit
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.program import HostArray

_FLOATS = ("coef_", "intercept_", "dual_gap_")
NAMES = PrivateNames(
    raise_for_params="utils._metadata_requests:_raise_for_params",
    get_estimator="linear_model._coordinate_descent:LinearModelCV._get_estimator",
)
NO_L1 = "the GPU needs an L1 penalty; without one, use Ridge"

_TOO_LITTLE_WORK = "scikit-learn, which is as quick here"
# Up to this size, a float64 copy of wide data costs too little to notice.
_SMALL = 2**20


class Result(NamedTuple):
    attributes: dict[str, Any]
    unconverged: Iterable[tuple[float, float]] = ()
    """The gap and the tolerance of each fit that ran out of iterations."""


def why_not_ours(e: Any, X: Any, y: Any) -> str | None:
    """Give the reason why only scikit-learn can fit this, as far as both kinds of fit go."""
    if reason := why_sklearn(NAMES, X, y):
        return reason
    kind = type(e)
    for name in ("path", "_get_estimator"):
        if getattr(kind, name, None) is not getattr(plain_class(kind), name, None):
            return (
                f"{kind.__name__} has its own {name}, which is CPU-only; remove it to use the GPU"
            )
    if not isinstance(e.precompute, str | bool | np.bool_):
        return "a precomputed Gram matrix is CPU-only; leave precompute out to use the GPU"
    return None


def checked(e: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, HostArray, HostArray | None]:
    """Return X, y in float64, and the weights, of which a single number means none."""
    weights = None if isinstance(sample_weight, int | float | np.number) else sample_weight
    X, y, weights = checked_regression(e, X, y, weights)
    return X, np.asarray(y, np.float64), weights


def why_no_gram(X: Any, weights: HostArray | None) -> str | None:
    """Give the reason why checked data has no use for a Gram matrix."""
    if X.shape[1] > len(X):
        return "more features than rows is CPU-only; nothing to change"
    if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        return "weights that are negative or all zero are CPU-only; check sample_weight"
    return None


def settings_of(e: Any) -> Settings:
    return Settings(float(e.tol), e.max_iter, bool(e.positive), SKLEARN_VERSION >= (1, 8))


def draw_seeds(e: Any, paths: int, alphas: int) -> HostArray:
    """Return a seed for each fit of each path, as scikit-learn draws them, or zeros if cyclic."""
    if e.selection == "cyclic":
        return np.zeros((paths, alphas), np.int64)
    drawn = [
        check_random_state(e.random_state).randint(2**31 - 1, size=alphas) for _ in range(paths)
    ]
    return np.maximum(drawn, 1)


def result_of(problem: Problem, fits: list[Descent], ndim: int) -> Result:
    """Lay out the fits of all targets as scikit-learn does for a ``y`` of these dimensions."""
    coef, one = np.array([fit.w for fit in fits]), 0 if len(fits) == 1 else slice(None)
    intercept = problem.y_mean - coef @ problem.mean
    attributes = {
        "coef_": coef[one],
        "intercept_": intercept[0] if ndim == 1 else intercept,
        "dual_gap_": np.array([fit.gap / problem.total_weight for fit in fits])[one],
        "n_iter_": [fit.sweeps for fit in fits][one],
    }
    return Result(attributes, [(fit.gap, fit.tolerance) for fit in fits if fit.ran_out])


def fit_checked(
    e: Any,
    X: Any,
    plan: str | Costs,
    solve: Callable[[GramOf], Result],
    fit_by_sklearn: Callable[[HostArray], Result],
) -> None:
    """Execute a fit of checked data, and store it. ``plan`` may be why scikit-learn must fit."""

    def with_numba(gram_of: GramOf) -> Result:
        if reason := jit.why_unavailable():
            raise Unsupported(reason)
        return solve(gram_of)

    def plainly() -> Result:
        rows = np.asarray(X)
        is_large_and_wide = X.shape[1] > len(X) and X.size > _SMALL
        # Far from the origin, centring in float32 would lose the data's detail.
        stays_single = (
            X.dtype == np.float32 and is_large_and_wide and is_near_origin(sample_rows(rows))
        )
        assert_all_finite(rows, estimator_name=type(e).__name__, input_name="X")
        with config_context(assume_finite=True):
            return fit_by_sklearn(rows if stays_single else rows.astype(np.float64, copy=False))

    if isinstance(plan, str):
        routes = [no_gpu(plan), by_sklearn(plainly)]
    else:
        gpu, cpu = gram_routes(e, X, with_numba, plan.gpu, single_on_cpu=False)
        routes = [gpu, cpu._replace(cost=plan.cpu), by_sklearn(plainly, plan.sklearn)]
        if not plan.gram_pays:
            routes[1:] = [by_sklearn(plainly, plan.sklearn, _TOO_LITTLE_WORK)]
    attributes, unconverged = run(e, "fit", routes, X)

    floats = {name: attributes.pop(name) for name in _FLOATS}
    vars(e).update(attributes)
    set_floats(e, result_dtype(X), **floats)
    if not e.fit_intercept:
        e.intercept_ = 0.0
    if "mse_path_" in attributes:
        e.mse_path_ = e.mse_path_.astype(result_dtype(X))
    for gap, tolerance in unconverged:
        message = (
            "Objective did not converge. Raise max_iter or alpha, or scale the features. "
            f"Duality gap: {gap:.6e}, tolerance: {tolerance:.3e}"
        )
        warn_as_sklearn(ElasticNet, message, ConvergenceWarning)


def fit_unchecked(
    e: Any, reason: str, changes: dict[str, Any], /, *args: Any, **kwargs: Any
) -> None:
    """Leave a whole fit to scikit-learn, with its checks, and store it."""
    result = leave_to_sklearn(e, "fit", reason, lambda: sklearn_fit(e, changes, *args, **kwargs))
    vars(e).pop("feature_names_in_", None)
    for name, value in result.attributes.items():
        setattr(e, name, value)
    e._float64 = {}


def sklearn_fit(e: Any, changes: dict[str, Any], /, *args: Any, **kwargs: Any) -> Result:
    """Run scikit-learn's own fit on a copy with these attributes changed."""
    other = copy_with(e, **changes)
    if hasattr(e, "cv"):
        # Its cross-validation hands get_params() on to `path`, which rejects a device.
        params = {name: value for name, value in other.get_params().items() if name != "device"}
        other.get_params = lambda deep=True: dict(params)
    elif e.warm_start and hasattr(other, "coef_"):
        other.coef_ = np.array(other.coef_)  # which it changes in place
    with config_context(skip_parameter_validation=True):
        plain_class(type(e)).fit(other, *args, **kwargs)
    vars(other).pop("device_", None)
    return Result(fitted_state(other) | {name: getattr(other, name) for name in _FLOATS})
