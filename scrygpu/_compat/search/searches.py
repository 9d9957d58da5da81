"""The searches. scikit-learn splits, routes, ranks and refits; we run the fits in batches."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn import model_selection as plain
from sklearn.base import BaseEstimator

from scrygpu._compat.base import DropIn, unchanged_on_error
from scrygpu._compat.legacy import search_fit_with
from scrygpu._compat.search.batching import BatchingParallel

_batching_fit = search_fit_with(BatchingParallel)


class _BatchingSearch(DropIn):
    _added_parameters: ClassVar[dict[str, Any]] = {}

    @functools.wraps(_batching_fit)
    def fit(self, *args: Any, **kwargs: Any) -> Any:
        with unchanged_on_error(self):
            return _batching_fit(self, *args, **kwargs)

    def to_sklearn(self) -> Any:
        """Return scikit-learn's equal search, over plain scikit-learn estimators."""
        search = super().to_sklearn()
        # A masked array copies its items on its own, so the param_ columns still hold ours.
        results = getattr(search, "cv_results_", {})
        for row, parameters in enumerate(results.get("params", ())):
            for name, value in parameters.items():
                if (column := results[f"param_{name}"]).dtype == object:
                    column.data[row] = value
        return search

    def _nested(self) -> Iterator[DropIn]:
        seen, todo = {id(self)}, list(vars(self).values())
        while todo:
            value: Any = todo.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, DropIn):
                yield value
            elif isinstance(value, list | tuple):
                todo += value
            elif isinstance(value, dict):
                todo += value.values()
            elif isinstance(value, np.ndarray) and value.dtype == object:
                todo += np.asarray(value).flat
            elif isinstance(value, BaseEstimator) or type(value).__module__.startswith("sklearn."):
                todo += getattr(value, "__dict__", {}).values()


class GridSearchCV(_BatchingSearch, plain.GridSearchCV):
    """An exhaustive parameter search that fits its candidates together.

    It has the parameters, attributes and methods of :class:`sklearn.model_selection.GridSearchCV`.
    scrygpu's MLPs train as one batch, its neighbour models share a search, and its ridges a Gram
    matrix, also at the end of a pipeline. Other estimators are fitted one at a time. The
    estimator's own ``device`` says where the work runs.

    In ``cv_results_``, the time of shared work is divided equally among the fits that shared it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import GridSearchCV, KNeighborsClassifier
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 7, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 7}
    """

    __module__ = "scrygpu.model_selection"


class RandomizedSearchCV(_BatchingSearch, plain.RandomizedSearchCV):
    """A random parameter search that fits its candidates together.

    It has the interface of :class:`sklearn.model_selection.RandomizedSearchCV`, draws the same
    candidates, and shares work as :class:`GridSearchCV` does.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from scrygpu import RandomizedSearchCV, Ridge
    >>> search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1e-3, 10)}, random_state=0)
    >>> bool(search.fit(*load_diabetes(return_X_y=True)).best_score_ > 0.47)
    True
    """

    __module__ = "scrygpu.model_selection"
