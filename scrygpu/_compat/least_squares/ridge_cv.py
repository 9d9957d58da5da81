"""RidgeCV's fit, in which one Gram matrix for each fold serves every alpha."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import process_routing

from scrygpu._algorithms.least_squares.conditioning import Conditioning
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._algorithms.least_squares.leave_one_out import leave_one_out
from scrygpu._algorithms.least_squares.solvers import ridge
from scrygpu._algorithms.least_squares.transposed import TransposedDesign, design_of
from scrygpu._compat.fitted_floats import fitted_state, plain_model, result_dtype, set_floats
from scrygpu._compat.gram_routes import (
    GramOf,
    checked_regression,
    gram_fit_cost,
    gram_routes,
    single_pays,
)
from scrygpu._compat.least_squares.regression import REFINING_PASSES, linear_attributes
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames, common
from scrygpu._compat.steps import copy_with, fitting, leave_to_sklearn, run, why_sklearn
from scrygpu._dispatch.placement import effective_device
from scrygpu._dispatch.route import by_sklearn, no_gpu, refusal
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.errors import warn
from scrygpu._runtime.program import HostArray
from scrygpu.ops._array import Array

private = PrivateNames(
    params_for_rows="utils.validation:_check_method_params",
    score="model_selection._validation:_score",
    route_params="model_selection:GridSearchCV._get_routed_params_for_fit",
)

# Up to this many elements of X, counted once for each alpha, scikit-learn's own loop is quicker.
_LEAST_WORK = 2**17

Chooser: TypeAlias = Callable[[GramOf, int], dict[str, Any]]
"""Takes the result's itemsize, and returns ``alpha_`` with the attributes that justify it."""


class _Identity(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that are passed as X."""

    def predict(self, X: HostArray) -> HostArray:
        return X

    decision_function = predict


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
    with fitting(estimator) as e:
        e._float64 = {}
        plain = partial(RidgeCV.fit, e, X, y, sample_weight, **params)
        if reason := why_sklearn(private, X, y) or _unsupported(e):
            leave_to_sklearn(e, "fit", reason, plain)
        elif _is_invalid(e, params):
            plain()  # which words the error
            e.device_ = "cpu"
        elif reason := _no_gain(e, X, y):
            # Widened here as scikit-learn would widen it, to keep the unrounded coefficients.
            is_single = _leave_one_out_dtype(X) == np.float32
            rows = np.asarray(X, np.float64) if is_single else X
            call = partial(RidgeCV.fit, e, rows, y, sample_weight, **params)
            gpu = no_gpu()._replace(refusal=refusal(slower=reason))
            run(e, "fit", [gpu, by_sklearn(call)])
            if is_single:
                _store(e, np.dtype(np.float32), fitted_state(e) | {"coef_": e.coef_})
        else:
            _fit_dense(e, X, y, sample_weight, params)
    return estimator


def _unsupported(e: Any) -> str | None:
    is_set = getattr(e, "store_cv_values", "deprecated") != "deprecated"  # until 1.7
    return "store_cv_values is deprecated; set store_cv_results instead" if is_set else None


def _is_invalid(e: Any, params: dict[str, Any]) -> bool:
    if params and not get_config()["enable_metadata_routing"]:
        return True
    if not (alphas := list(np.asarray(e.alphas, object).flat)) or np.ndim(e.alphas) > 1:
        return True
    if not all(isinstance(alpha, Real) and 0 <= float(alpha) < np.inf for alpha in alphas):
        return True
    if e.cv is None:
        return 0 in alphas
    return bool(e.store_cv_results or e.alpha_per_target or np.ndim(e.alphas) == 0)


def _no_gain(e: Any, X: Any, y: Any) -> str | None:
    """Say why leaving one out is no quicker here than in scikit-learn, unless a GPU is wanted."""
    is_free = effective_device(e.device) in ("auto", "cpu") and not isinstance(X, Array)
    if e.cv is not None or not is_free or len(getattr(X, "shape", ())) != 2:
        return None
    (rows, width), targets = X.shape, math.prod(getattr(y, "shape", ())[1:])
    if rows * width * np.size(e.alphas) <= _LEAST_WORK:
        return "too little work to speed up; nothing to change"
    if width >= rows or targets > width:
        return "too many features or targets to speed up; nothing to change"
    return None


def _leave_one_out_dtype(X: Any) -> np.dtype[Any]:
    is_float = getattr(getattr(X, "dtype", None), "kind", None) == "f"
    return np.dtype(X.dtype if is_float and SKLEARN_VERSION >= (1, 8) else np.float64)


def _fit_dense(e: Any, given: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> None:
    X, y, weights = checked_regression(e, given, y, sample_weight)
    metadata = params if sample_weight is None else params | {"sample_weight": sample_weight}
    dtype, splits = result_dtype(X), None
    if e.cv is None:
        dtype = _leave_one_out_dtype(given)
    else:
        search = GridSearchCV(_ridge(e), {}, scoring=e.scoring, cv=e.cv)
        routed = private.route_params(search, metadata)
        splits = list(check_cv(e.cv).split(given, y, **routed.splitter.split))

    def in_float64() -> dict[str, Any]:
        plain = plain_model(e, cv=splits)
        return fitted_state(plain.fit(np.asarray(X, np.float64), y, sample_weight, **params))

    shares = np.ones(len(y)) if weights is None else weights
    if shares.min() < 0 or splits == [] or not all(shares[own].any() for own, _ in splits or ()):
        # scikit-learn words the error.
        found: dict[str, Any] = in_float64() | {"device_": "cpu"}
    else:
        # Where the features can fit every row, 1 - leverage would cancel to nothing.
        kind = TransposedDesign if X.shape[1] + e.fit_intercept >= len(X) else Design
        design = kind(X, y.reshape(len(y), -1), weights, centred=e.fit_intercept)
        if splits is None:
            choose = _leaving_one_out(e, design, y, metadata)
        else:
            choose = _by_folds(e, design, (given, y, weights), splits, routed.scorer.score)
        solve = partial(_solve, design, choose, 8 if dtype.itemsize > 4 else 4, y.ndim)
        least, columns = float(np.min(e.alphas)), design.b.shape[1] * np.size(e.alphas)
        routes = gram_routes(
            e,
            X,
            solve,
            _cost(e, design, splits),
            single_on_cpu=bool(splits) and single_pays(len(X), X.shape[1], columns),
            conditioning=Conditioning(X, centred=design.centred, alpha=least),
        )
        routes.append(by_sklearn(in_float64, method="scikit-learn's solver"))
        found = run(e, "fit", routes, X)
    _store(e, dtype, found)


def _store(e: Any, dtype: np.dtype[Any], found: dict[str, Any]) -> None:
    e.alpha_, e.best_score_ = found.pop("alpha_"), found.pop("best_score_")
    if "cv_results_" in found:
        e.cv_results_ = found.pop("cv_results_").astype(dtype, copy=False)
    set_floats(e, dtype, **found)


def _cost(e: Any, design: Design, splits: list[Any] | None) -> Cost:
    columns = REFINING_PASSES * design.b.shape[1] * np.size(e.alphas)
    cost = gram_fit_cost(*design.shape, result_dtype(design.X).itemsize, columns)
    if splits:
        return cost * (len(splits) + 1)
    # After a GPU the host must measure the axes, which costs more than its own Gram matrix would.
    return cost + Cost(host_seconds=CPU_RATES.seconds(Cost(6 * design.length * design.width**2)))


def _solve(
    design: Design, choose: Chooser, itemsize: int, ndim: int, gram_of: GramOf
) -> dict[str, Any]:
    gram = gram_of(design)  # first, since it finds NaN
    chosen = choose(gram_of, itemsize)
    alphas = np.broadcast_to(np.asarray(chosen["alpha_"], float), design.b.shape[1])
    return chosen | linear_attributes(design, ridge(design, gram, alphas, itemsize), ndim)


def _ridge(e: Any) -> Any:
    """Return the plain estimator that scikit-learn's own search over alphas would fit."""
    model = Ridge(fit_intercept=e.fit_intercept)
    if get_config()["enable_metadata_routing"]:
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    return model


def _leaving_one_out(e: Any, design: Design, y: HostArray, metadata: dict[str, Any]) -> Chooser:
    if get_config()["enable_metadata_routing"]:
        metadata = process_routing(e, "fit", **metadata).scorer.score
    alphas, each = np.ravel(e.alphas).astype(float), e.alpha_per_target and y.ndim == 2
    scorer = e.scoring and partial(check_scoring(e, e.scoring), _Identity(), **metadata)

    def judge(residuals: HostArray) -> tuple[Any, HostArray]:
        """Return an alpha's score, and its part of ``cv_results_``."""
        if not scorer:
            errors = np.square(residuals).reshape(y.shape)
            return -errors.mean(axis=0 if each else None), errors
        fitted = (design.b / design.b_scale - residuals) / design.roots[:, None] + design.y_mean
        fitted = fitted.reshape(y.shape)
        return np.array(list(map(scorer, fitted.T, y.T))) if each else scorer(fitted, y), fitted

    def choose(gram_of: GramOf, itemsize: int) -> dict[str, Any]:
        found = {"cv_results_": np.empty((*y.shape, len(alphas)))} if e.store_cv_results else {}
        scores = []
        for own, residuals in enumerate(leave_one_out(design, gram_of(design), alphas, itemsize)):
            score, results = judge(residuals)
            scores.append(score)
            if found:
                found["cv_results_"][..., own] = results
        best = _first_best(np.array(scores))
        if each and len(best) > 1:
            chosen = {
                "alpha_": alphas[best],
                "best_score_": np.array(scores)[best, range(len(best))],
            }
            return found | chosen
        return found | {"alpha_": alphas[best].item(), "best_score_": scores[best.item()]}

    return choose


def _by_folds(
    e: Any, design: Design, data: tuple[Any, ...], splits: list[Any], params: Any
) -> Chooser:
    """Score a plain Ridge for each fold and alpha, as scikit-learn's search does."""
    (given, y, weights), alphas, targets = data, np.ravel(e.alphas), design.b.shape[1]
    scorer = check_scoring(model := _ridge(e), e.scoring)
    # The user's own scorer may read a data frame's columns.
    is_frame = callable(e.scoring) and hasattr(e, "feature_names_in_")
    model.n_features_in_ = e.n_features_in_
    if is_frame:
        model.feature_names_in_ = e.feature_names_in_

    def scores(gram_of: GramOf, itemsize: int, train: HostArray, test: HostArray) -> list[float]:
        X, own_weights = design.fetch(), None if weights is None else weights[train]
        fold = design_of(X[train], y[train], own_weights, centred=design.centred)
        solved = ridge(fold, gram_of(fold), np.repeat(alphas.astype(float), targets), itemsize)
        rows = common.pick_rows(given, test) if is_frame else np.asarray(X[test], np.float64)
        own_params, found = private.params_for_rows(y, params, test), []
        for alpha, own in zip(alphas, np.hsplit(solved, len(alphas)), strict=True):
            fitted = copy_with(model, alpha=alpha, **linear_attributes(fold, own, y.ndim))
            found.append(private.score(fitted, rows, y[test], scorer, own_params, np.nan))
        return found

    def choose(gram_of: GramOf, itemsize: int) -> dict[str, Any]:
        means = np.mean([scores(gram_of, itemsize, *split) for split in splits], axis=0)
        if not np.isfinite(means).all():
            warn(f"One or more of the test scores are non-finite: {means}", once=False)
        best = _first_best(means)
        return {"alpha_": alphas[best], "best_score_": means[best]}

    return choose


def _first_best(scores: HostArray) -> Any:
    """Return the place of the highest score along the first axis. NaN is the lowest."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
