"""The fits of LinearRegression and Ridge, alone or sharing one Gram matrix for each fold."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from scrygpu._algorithms.least_squares.conditioning import Conditioning
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._algorithms.least_squares.solvers import minimum_norm, ridge
from scrygpu._algorithms.least_squares.transposed import design_of
from scrygpu._compat.fitted_floats import fitted_state, plain_model, result_dtype, set_floats
from scrygpu._compat.gram_routes import (
    GramOf,
    checked_regression,
    gram_fit_cost,
    gram_routes,
    single_pays,
)
from scrygpu._compat.least_squares import sparse_ridge
from scrygpu._compat.private import SKLEARN_VERSION, common
from scrygpu._compat.shared_fit import Family, Fit, grouped, value_key
from scrygpu._compat.steps import fitting, leave_to_sklearn, plain_class, run, why_sklearn
from scrygpu._dispatch.route import by_sklearn
from scrygpu._runtime.program import HostArray

# Refinement multiplies X by each target's coefficients, about this many times.
REFINING_PASSES = 3


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    designs: dict[bool, Design] | None = None,
) -> Any:
    """Fit either. Fits of the same data that share ``designs`` share their Gram matrices."""
    with fitting(estimator) as e:
        e._float64 = {}
        if sparse_ridge.serves(e, X, y):
            sparse_ridge.fit(e, X, y, sample_weight)
        elif reason := why_sklearn(common, X, y) or _unsupported(e):
            call = partial(plain_class(type(e)).fit, e, X, y, sample_weight)
            leave_to_sklearn(e, "fit", reason, call)
        else:
            checks = {} if isinstance(e, Ridge) else {"dtype": "numeric"}
            data = checked_regression(e, X, y, sample_weight, **checks)
            set_floats(
                e, result_dtype(data[0]), **_solve(e, *data, {} if designs is None else designs)
            )
    return estimator


def linear_attributes(design: Design, coefficients: HostArray, ndim: int) -> dict[str, Any]:
    """Return ``coef_`` and ``intercept_`` in Ridge's shapes, for targets of ``ndim`` axes."""
    coef, intercept = coefficients.T, design.y_mean - design.mean @ coefficients
    return {
        "coef_": coef[0] if len(coef) == 1 else coef,
        "intercept_": (intercept[0] if ndim == 1 else intercept) if design.centred else 0.0,
    }


def _unsupported(e: Any) -> str | None:
    if isinstance(e, Ridge):
        if e.solver not in ("auto", "cholesky"):
            return f"solver={e.solver!r} is CPU-only; set solver='auto' to use the GPU"
        if not (np.isfinite(alphas := np.asarray(e.alpha, float)) & (alphas >= 0)).all():
            return "a negative or infinite alpha is CPU-only; check alpha"
    return "positive=True is CPU-only; leave it out to use the GPU" if e.positive else None


def _solve(
    e: Any, X: Any, y: HostArray, weights: HostArray | None, designs: dict[bool, Design]
) -> dict[str, Any]:
    """Return the fitted attributes, in float64."""
    itemsize, targets = result_dtype(X).itemsize, y.size // len(y)

    def in_float64() -> dict[str, Any]:
        return fitted_state(plain_model(e, copy_X=False).fit(np.array(X, np.float64), y, weights))

    alphas = np.ravel(np.asarray(e.alpha if isinstance(e, Ridge) else 0, float))
    if (weights is not None and weights.min() < 0) or len(alphas) not in (1, targets):
        return in_float64() | {"device_": "cpu"}  # scikit-learn words the error
    if e.fit_intercept not in designs:
        designs[e.fit_intercept] = design_of(X, y, weights, centred=e.fit_intercept)
    design = designs[e.fit_intercept]

    def solve(gram_of: GramOf) -> dict[str, Any]:
        if isinstance(e, Ridge):
            found = ridge(design, gram_of(design), np.broadcast_to(alphas, targets), itemsize)
            return linear_attributes(design, found, y.ndim) | {
                "n_iter_": None,
                "solver_": "cholesky",
            }
        cut = e.tol if SKLEARN_VERSION >= (1, 9) else max(X.shape) * np.finfo(float).eps
        found, singular, rank = minimum_norm(design, gram_of(design), cut, itemsize)
        coef = found[:, 0] if y.ndim == 1 else found.T
        own = {"coef_": coef, "singular_": singular, "rank_": rank}
        return linear_attributes(design, found, y.ndim) | own

    cost = gram_fit_cost(*design.shape, itemsize, REFINING_PASSES * targets)
    last = by_sklearn(in_float64, method="scikit-learn's solver")
    outlook = Conditioning(X, centred=design.centred, alpha=float(alphas.min()))
    # With no penalty, a few collinear columns that no sample shows must be measured again.
    rows, width = X.shape
    pays = single_pays(rows, width, targets) and bool(alphas.all() or rows >= 32 * width)
    routes = gram_routes(
        e, X, solve, cost, single_on_cpu=pays, conditioning=outlook, may_deflate=weights is None
    )
    return run(e, "fit", [*routes, last], X)


def _fit_together(fits: Sequence[Fit]) -> None:
    for group in grouped(fits, lambda own: id(own.train)):
        designs: dict[bool, Design] = {}
        for own in group:
            with own.alone():
                if own.params.keys() <= {"sample_weight"}:
                    fit(own.estimator, own.train.X, own.y, **own.params, designs=designs)
                else:
                    own.estimator.fit(own.train.X, own.y, **own.params)  # which words the error
        mean = sum(own.seconds["fit"] for own in group) / len(group)
        for own in group:
            own.seconds["fit"] = mean


def _key(estimator: Any) -> Hashable | None:
    # Without a copy, scikit-learn's solvers work in X itself, which the other fits still need.
    return value_key(estimator.fit_intercept) if estimator.copy_X is True else None


RIDGES = Family(_key, _fit_together, joins_folds=False)
