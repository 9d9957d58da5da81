"""The steps of LocalOutlierFactor: we search, and scikit-learn compares the densities."""

from typing import Any, TypeVar

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from scrygpu._compat.neighbor_search import index_of
from scrygpu._compat.neighbors import steps
from scrygpu._compat.steps import copy_with, fitted, fitting
from scrygpu.ops._array import Array

Estimator = TypeVar("Estimator")

_DISTANCES = ("_distances_fit_X_", "_lrd")


def fit(estimator: Estimator, X: Any) -> Estimator:
    with fitting(estimator) as e:
        earlier, _ = steps.store_rows(e, X, None)
        index = index_of(e)
        e._index, e.device_ = None if isinstance(index, str) else index, "cpu"

        def search(n_neighbors: int) -> Any:
            if earlier:
                earlier.leave_gpu()  # so that the new rows have its room
            if steps.overrides_search(e):
                return e.kneighbors(n_neighbors=n_neighbors)
            return steps.nearest(e, index, None, n_neighbors, True, method="fit")

        scoring = copy_with(e, _fit=lambda _: None, kneighbors=search)
        before = dict(vars(scoring))
        LocalOutlierFactor.fit(scoring, X)
        vars(e).update({k: v for k, v in vars(scoring).items() if v is not before.get(k)})
    return estimator


def score_samples(estimator: Any, X: Any) -> Any:
    e, search = fitted(estimator), steps.kneighbors_of(estimator, method="score_samples")
    # scikit-learn would download an Array to check it. It needs only its dtype.
    checked = np.zeros((1, 1), X.dtype) if isinstance(X, Array) else X

    def kneighbors(rows: Any, n_neighbors: int) -> Any:
        return search(X if isinstance(X, Array) else rows, n_neighbors)

    arrays = {name: np.asarray(getattr(e, name)) for name in _DISTANCES if hasattr(e, name)}
    return LocalOutlierFactor.score_samples(copy_with(e, kneighbors=kneighbors, **arrays), checked)
