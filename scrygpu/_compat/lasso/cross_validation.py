"""The fit of LassoCV and ElasticNetCV."""

import contextlib
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from joblib import parallel_config
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar, column_or_1d
from sklearn.utils.metadata_routing import process_routing

from scrygpu._algorithms.lasso.descent import Descent, solve
from scrygpu._algorithms.lasso.folds import Folds, Split, can_pool
from scrygpu._algorithms.lasso.problem import NEEDS_NO_DOWNLOAD, Problem
from scrygpu._compat.gram_routes import GramOf
from scrygpu._compat.lasso import routes
from scrygpu._compat.lasso.costs import Work, estimate
from scrygpu._compat.lasso.progress import PathProgress
from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import fitting
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import HostArray

Estimator = TypeVar("Estimator")

_SMALLEST_ALPHA = float(np.finfo(np.float64).resolution)


def fit_cv(
    estimator: Estimator, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
) -> Estimator:
    """Fit a LassoCV or an ElasticNetCV, and return it. ``params`` are for its splitter."""
    reporter = Reporter(estimator, X, y, sample_weight)
    with fitting(estimator) as e:
        alphas, ratios = _alphas_asked_for(e), np.atleast_1d(getattr(e, "l1_ratio", 1.0))
        if reason := routes.why_not_ours(e, X, y) or _why_not_ours(alphas, ratios):
            count = ratios.size * _count_folds(e, X, y, params) if reporter.has_callbacks else 0
            with _following(e, reporter, count) as (_, changes):
                routes.fit_unchecked(e, reason, changes, X, y, sample_weight, **params)
        else:
            routes.NAMES.raise_for_params(params, e, "fit")
            X, y, weights = routes.checked(e, X, y, sample_weight)
            if y.ndim > 1 and y.shape[1] > 1:
                raise ValueError(f"For multi-task outputs, use MultiTask{type(e).__name__}")
            y = column_or_1d(y, warn=True)
            splits = _splits(e, X, y, weights, params)
            with _following(e, reporter, len(ratios) * len(splits)) as (progress, changes):
                _fit_checked(e, X, y, weights, splits, alphas, ratios, progress, changes)
    return estimator


@contextlib.contextmanager
def _following(
    e: Any, reporter: Reporter, paths: int
) -> Iterator[tuple[PathProgress, dict[str, Any]]]:
    """Report the fit. Yield what follows our paths, and attributes that follow scikit-learn's."""
    with reporter.reporting(e, paths + 1), contextlib.ExitStack() as stack:
        progress, changes = PathProgress(reporter, paths, e.verbose), {}
        if reporter.has_callbacks:
            stack.enter_context(parallel_config(require="sharedmem"))
            changes = {"path": progress.following(e.path)}
        yield progress, changes


def _count_folds(e: Any, X: Any, y: Any, params: dict[str, Any]) -> int:
    """Count without splitting, which would use up a generator, or draw from ``random_state``."""
    if isinstance(e.cv, Iterator):
        return 0
    with contextlib.suppress(TypeError, ValueError):  # the fit words the error
        return int(check_cv(e.cv).get_n_splits(X, y, params.get("groups")))
    return 0


def _alphas_asked_for(e: Any) -> Any:
    """Return their number or their values, or None if they are given in a deprecated form."""
    if SKLEARN_VERSION < (1, 7):
        return e.n_alphas if e.alphas is None else e.alphas
    if getattr(e, "n_alphas", "deprecated") != "deprecated":
        return None
    return 100 if isinstance(e.alphas, str) else e.alphas


def _why_not_ours(alphas: Any, ratios: HostArray) -> str | None:
    if alphas is None:
        return "n_alphas and alphas=None are deprecated; give alphas a number"
    if not isinstance(alphas, Integral):
        for index, alpha in enumerate(alphas):
            check_scalar(alpha, f"alphas[{index}]", Real, min_val=0.0, include_boundaries="left")
        if not (len(alphas) and all(0 < alpha < np.inf for alpha in alphas)):
            return routes.NO_L1
    are_numbers = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "iuf"
    return None if are_numbers and ((ratios > 0) & (ratios <= 1)).all() else routes.NO_L1


def _splits(e: Any, X: Any, y: HostArray, weights: Any, params: dict[str, Any]) -> list[Split]:
    if get_config()["enable_metadata_routing"]:
        params = process_routing(e, "fit", sample_weight=weights, **params).splitter.split
    numbers = np.arange(len(y))
    return [(numbers[train], numbers[test]) for train, test in check_cv(e.cv).split(X, y, **params)]


def _fit_checked(
    e: Any,
    X: Any,
    y: HostArray,
    weights: HostArray | None,
    splits: list[Split],
    asked: Any,
    ratios: HostArray,
    progress: PathProgress,
    changes: dict[str, Any],
) -> None:
    given = None if isinstance(asked, Integral) else np.sort(asked)[::-1]
    count, settings = asked if given is None else len(given), routes.settings_of(e)

    def from_gram(gram_of: GramOf) -> routes.Result:
        progress.open_log()
        own = None if weights is None else weights / weights.mean()
        folds = Folds(X, y, own, splits, gram_of, centred=bool(e.fit_intercept))
        shape = len(ratios), len(splits), count
        seeds = routes.draw_seeds(e, shape[0] * shape[1], count).reshape(shape)

        def solved(ratio: int, fold: int, fits: list[Descent]) -> None:
            scale = 1.0 if own is None or not e.verbose else 1 / float(own[splits[fold][0]].mean())
            progress.solved(ratio * len(splits) + fold, fits, scale)

        def score() -> tuple[HostArray, HostArray, list[tuple[float, float]]]:
            rows = [_grid(e, folds.whole, r, count) if given is None else given for r in ratios]
            return np.array(rows), *folds.errors(settings, np.array(rows), ratios, seeds, solved)

        try:
            alphas, errors, unconverged = score()
        except PrecisionLost:
            if not folds.whole.is_on_device:
                raise
            folds.fetch()
            alphas, errors, unconverged = score()
        # Alphas that share their coefficients tie, and rounding must not choose among them.
        means = errors.mean(axis=1)
        best, step = divmod(int(np.argmax(means <= means.min() * (1 + 1e-10))), count)
        penalty, zeros = (float(alphas[best, step]), float(ratios[best])), np.zeros((1, X.shape[1]))
        fits = solve(folds.whole, settings, *penalty, routes.draw_seeds(e, 1, 1)[0], zeros)
        attributes, last = routes.result_of(folds.whole, fits, 1)
        attributes |= {
            "alpha_": alphas[best, step],
            "alphas_": alphas if given is None and len(ratios) > 1 else alphas[0],
            "mse_path_": errors.transpose(0, 2, 1).squeeze(),
        }
        if hasattr(e, "l1_ratio"):
            attributes["l1_ratio_"] = ratios[best]
        return routes.Result(attributes, [*unconverged, *last])

    def by_sklearn(rows: HostArray) -> routes.Result:
        return routes.sklearn_fit(e, changes | {"cv": splits}, rows, y, weights)

    plan: Any = routes.why_no_gram(X, weights) or _why_not_these(splits, weights)
    if not plan:
        typical = None if given is None else float(given[2 * count // 3])
        grams = 1 if can_pool(splits, *X.shape) else 1 + len(splits)
        work = Work(typical, float(ratios[-1]), 1, grams, len(ratios) * len(splits), count)
        plan = estimate(e, X, y[:, None], work)
    routes.fit_checked(e, X, plan, from_gram, by_sklearn)


def _why_not_these(splits: list[Split], weights: HostArray | None) -> str | None:
    sides = (rows for split in splits for rows in split)
    if splits and all(len(rows) if weights is None else weights[rows].any() for rows in sides):
        return None
    return "cv gives no folds, or one with no rows of any weight; check cv and sample_weight"


def _grid(e: Any, whole: Problem, l1_ratio: float, count: int) -> HostArray:
    """Return alphas that fall from the least one for which every coefficient is zero."""
    is_one_sided = e.positive and SKLEARN_VERSION >= (1, 9)
    steepest = (whole.cross if is_one_sided else np.abs(whole.cross)).max()
    rounding = whole.noise * np.sqrt(whole.diagonal.max()) * np.sqrt(whole.b_squares[0])
    if whole.is_on_device and rounding > NEEDS_NO_DOWNLOAD * abs(steepest):
        raise PrecisionLost("the largest alpha needs float64; pass alphas to skip finding it")
    largest = steepest / (whole.total_weight * float(l1_ratio))
    if largest <= _SMALLEST_ALPHA:
        return np.full(count, _SMALLEST_ALPHA)
    return np.geomspace(largest, largest * e.eps, count)
