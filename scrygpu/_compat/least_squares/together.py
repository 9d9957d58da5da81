"""Ridge fits that share one Gram matrix for each fold."""

from collections.abc import Hashable, Sequence
from typing import Any

from scrygpu._algorithms.least_squares.design import Design
from scrygpu._compat.shared_fit import Family, Fit, grouped, value_key


def _fit_together(fits: Sequence[Fit]) -> None:
    for group in grouped(fits, lambda fit: id(fit.train)):
        designs: dict[bool, Design] = {}
        for fit in group:
            with fit.alone():
                if fit.params.keys() <= {"sample_weight"}:
                    fit.estimator._fit_sharing(designs, fit.train.X, fit.y, **fit.params)
                else:
                    fit.estimator.fit(fit.train.X, fit.y, **fit.params)  # which words the error
        mean = sum(fit.seconds["fit"] for fit in group) / len(group)
        for fit in group:
            fit.seconds["fit"] = mean


def _key(estimator: Any) -> Hashable | None:
    # Without a copy, scikit-learn's solvers work in X itself, which the other fits still need.
    return value_key(estimator.fit_intercept) if estimator.copy_X is True else None


RIDGES = Family(_key, _fit_together, joins_folds=False)
