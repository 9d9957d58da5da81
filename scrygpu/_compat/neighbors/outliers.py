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
# Past this, float32 can overflow in a sum of distances, or in a ratio of densities.
_FURTHEST = 2.0**64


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
                found = e.kneighbors(n_neighbors=n_neighbors)
            else:
                found = steps.nearest(e, index, None, n_neighbors, True, method="fit")
            if found[0].max() > _FURTHEST:
                # scikit-learn works in this attribute's dtype.
                scoring._fit_X = before["_fit_X"] = np.zeros((1, 1))
            return found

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
    found: list[Any] = []

    def kneighbors(rows: Any, n_neighbors: int) -> Any:
        if not found:
            found.extend(search(X if isinstance(X, Array) else rows, n_neighbors))
        return found

    # A model that came back from JSON holds lists.
    arrays = {k: np.asarray(v) for k, v in vars(e).items() if k in _INDEXED}
    scoring = copy_with(e, kneighbors=kneighbors, **arrays)
    with np.errstate(all="ignore"):
        scores = LocalOutlierFactor.score_samples(scoring, checked)
    if found[0].max() > _FURTHEST:  # Given float64 rows, it rounds no distance.
        return LocalOutlierFactor.score_samples(scoring, np.zeros((1, 1)))
    return scores
