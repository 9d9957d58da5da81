"""The steps of LocalOutlierFactor: we search, and scikit-learn compares the densities."""

from typing import Any, TypeVar

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from scrygpu._compat.neighbor_search import index_of
from scrygpu._compat.neighbors import steps
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import copy_with, fitted, fitting, leave_to_sklearn, on_host
from scrygpu.ops._array import Array

Estimator = TypeVar("Estimator")

private = PrivateNames(store="neighbors:LocalOutlierFactor._fit")
_INDEXED = ("_distances_fit_X_", "_lrd")


def fit(estimator: Estimator, X: Any) -> Estimator:
    with fitting(estimator) as e:
        if reason := private.missing:
            e._index = None
            leave_to_sklearn(e, "fit", reason, lambda: LocalOutlierFactor.fit(e, on_host(X)))
            return estimator
        earlier, _ = steps.store_rows(e, X, None, type(e)._fit)
        index = index_of(e)
        e._index, e.device_ = None if isinstance(index, str) else index, "cpu"

        def search(n_neighbors: int) -> Any:
            if earlier:
                earlier.leave_gpu()  # so that the new rows have its room
            if steps.overrides_search(e):
                return e.kneighbors(n_neighbors=n_neighbors)
            return steps.nearest(e, index, None, n_neighbors, True, method="fit")

        # The rows are stored, so scikit-learn's fit has only the densities left to do.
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

    # A model that came back from JSON holds lists.
    arrays = {k: np.asarray(v) for k, v in vars(e).items() if k in _INDEXED}
    return LocalOutlierFactor.score_samples(copy_with(e, kneighbors=kneighbors, **arrays), checked)
