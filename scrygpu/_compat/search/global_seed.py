"""Finds the candidates that must fit in scikit-learn's order, to get its random numbers.

A fit with no ``random_state`` goes on drawing where the last one stopped. How much an MLP draws is
known only when it ends, so no batch can give the same numbers. Unless the program has seeded the
global generator, any numbers serve as well.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, Ridge

REASON = "np.random.seed needs these fits in turn; set each random_state to fit them together"


def is_seeded() -> bool:
    """Whether ``np.random.seed`` was called, which drops the generator's own seed sequence."""
    return np.random.get_bit_generator().seed_seq is None  # type: ignore[attr-defined]


def may_draw(candidate: BaseEstimator) -> bool:
    """Whether the fit of an estimator, or of any within it, may depend on the global generator."""
    return any(map(_is_unseeded, (candidate, *candidate.get_params().values())))


def _is_unseeded(estimator: Any) -> bool:
    if (
        not isinstance(estimator, BaseEstimator)
        or vars(estimator).get("random_state", 0) is not None
    ):
        return False
    # These have a random_state for the sake of solvers that are seldom chosen.
    if isinstance(estimator, PCA):
        return str(estimator.svd_solver) in ("randomized", "arpack")
    if isinstance(estimator, Ridge):
        return str(estimator.solver) in ("sag", "saga")
    if isinstance(estimator, ElasticNet):
        return str(estimator.selection) == "random"
    return True
