# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import model_selection as plain

from scrygpu._compat.base import DropIn

class GridSearchCV(DropIn, plain.GridSearchCV):
    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: Any = None,
        refit: Any = True,
        cv: Any = None,
        verbose: Any = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = ...,
        return_train_score: Any = False,
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self: ...

class RandomizedSearchCV(DropIn, plain.RandomizedSearchCV):
    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: Any = 10,
        scoring: Any = None,
        n_jobs: Any = None,
        refit: Any = True,
        cv: Any = None,
        verbose: Any = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = ...,
        return_train_score: Any = False,
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self: ...
