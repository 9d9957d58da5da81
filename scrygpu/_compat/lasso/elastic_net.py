"""The fit of Lasso and ElasticNet, alone or sharing a Gram matrix with a search's other fits."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from scrygpu._algorithms.lasso.descent import solve
from scrygpu._algorithms.lasso.problem import Problem, part_of
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._compat.fitted_floats import get_float64
from scrygpu._compat.gram_routes import GramOf
from scrygpu._compat.lasso import routes
from scrygpu._compat.lasso.costs import Costs, Work, estimate
from scrygpu._compat.progress import Reporter
from scrygpu._compat.shared_fit import Family, Fit, grouped, value_key
from scrygpu._compat.steps import fitting
from scrygpu._runtime.program import HostArray

Estimator = TypeVar("Estimator")


@dataclass
class _Shared:
    """What fits of the same data keep for one another."""

    fits_left: int = 1
    plan: str | Costs = ""
    design: Design | None = None
    problems: dict[float, Problem] = field(default_factory=dict)
    """By the precision of the Gram matrix."""


def fit(
    estimator: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    check_input: bool = True,
    shared: _Shared | None = None,
) -> Estimator:
    """Fit a Lasso or an ElasticNet, and return it."""
    with fitting(estimator) as e, Reporter(estimator, X, y, sample_weight).reporting(e):
        if reason := routes.why_not_ours(e, X, y) or _why_not_ours(e, check_input):
            routes.fit_unchecked(e, reason, {}, X, y, sample_weight, check_input)
        else:
            _fit_checked(e, *routes.checked(e, X, y, sample_weight), shared or _Shared())
    return estimator


def _why_not_ours(e: Any, check_input: bool) -> str | None:
    if not check_input:
        return "check_input=False is CPU-only; leave it out to use the GPU"
    if e.max_iter is None:
        return "max_iter=None is CPU-only; set max_iter to use the GPU"
    return None if e.alpha * e.l1_ratio > 0 else routes.NO_L1


def _fit_checked(e: Any, X: Any, y: HostArray, weights: HostArray | None, shared: _Shared) -> None:
    targets, alpha, l1_ratio = y.reshape(len(y), -1), float(e.alpha), float(e.l1_ratio)
    start = _start(e, targets.shape[1], X.shape[1])

    def from_gram(gram_of: GramOf) -> routes.Result:
        if shared.design is None:
            own = None if weights is None else weights / weights.mean()
            shared.design = Design(X, targets, own, centred=bool(e.fit_intercept))
        noise = gram_of(shared.design).noise
        if noise not in shared.problems:
            shared.problems[noise] = Problem([part_of(shared.design, gram_of)])
        problem, seeds = shared.problems[noise], routes.draw_seeds(e, len(start), 1).ravel()
        fits = solve(problem, routes.settings_of(e), alpha, l1_ratio, seeds, start)
        return routes.result_of(problem, fits, y.ndim)

    def by_sklearn(rows: HostArray) -> routes.Result:
        # In the layout that its solver takes, so that nothing is checked or copied twice.
        is_users = isinstance(X, np.ndarray) and np.may_share_memory(rows, X)
        rows = rows.astype(rows.dtype, "F", copy=is_users and (e.copy_X or not X.flags.writeable))
        changes = {"copy_X": False, "coef_": start.astype(rows.dtype)}
        own = None if weights is None else weights.astype(rows.dtype)
        return routes.sklearn_fit(e, changes, rows, y.astype(rows.dtype, "F"), own, False)

    # Once there is a Gram matrix, the other fits follow the choice that led to it.
    if not shared.problems:
        work = Work(alpha, l1_ratio, shared.fits_left)
        shared.plan = routes.why_no_gram(X, weights) or estimate(e, X, targets, work)
    routes.fit_checked(e, X, shared.plan, from_gram, by_sklearn)


def _start(e: Any, targets: int, width: int) -> HostArray:
    if not (e.warm_start and hasattr(e, "coef_")):
        return np.zeros((targets, width))
    start = np.atleast_2d(get_float64(e, "coef_"))
    if start.shape != (targets, width) or not np.isfinite(start).all():
        raise ValueError(
            f"warm_start=True needs a finite coef_ for {targets} target(s) and {width} features, "
            f"but the last fit left one of shape {np.shape(e.coef_)}."
        )
    return start


def _fit_together(fits: Sequence[Fit]) -> None:
    for group in grouped(fits, lambda one: id(one.train)):
        shared = _Shared(len(group))
        for one in group:
            with one.alone():
                if one.params.keys() <= {"sample_weight"}:
                    fit(one.estimator, one.train.X, one.y, shared=shared, **one.params)
                else:
                    one.estimator.fit(one.train.X, one.y, **one.params)
            shared.fits_left -= 1
        mean = sum(one.seconds["fit"] for one in group) / len(group)
        for one in group:
            one.seconds["fit"] = mean


def _key(estimator: Any) -> Hashable | None:
    if estimator.copy_X is not True:
        return None  # scikit-learn's solver may then work in X, which the other fits still need
    return value_key(estimator.fit_intercept), value_key(getattr(estimator, "device", None))


ELASTIC_NETS = Family(_key, _fit_together, joins_folds=False)
