# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import linear_model as plain

from scrygpu._compat.base import DropIn

class ElasticNet(DropIn, plain.ElasticNet):
    device_: str
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        l1_ratio: Any = 0.5,
        fit_intercept: Any = True,
        precompute: Any = False,
        max_iter: Any = 1000,
        copy_X: Any = True,
        tol: Any = 0.0001,
        warm_start: Any = False,
        positive: Any = False,
        random_state: Any = None,
        selection: Any = "cyclic",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: Any = True) -> Self: ...

class ElasticNetCV(DropIn, plain.ElasticNetCV):
    device_: str
    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: Any = 0.001,
        alphas: Any = 100,
        fit_intercept: Any = True,
        precompute: Any = "auto",
        max_iter: Any = 1000,
        tol: Any = 0.0001,
        cv: Any = None,
        copy_X: Any = True,
        verbose: Any = 0,
        n_jobs: Any = None,
        positive: Any = False,
        random_state: Any = None,
        selection: Any = "cyclic",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self: ...

class Lasso(DropIn, plain.Lasso):
    device_: str
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: Any = True,
        precompute: Any = False,
        copy_X: Any = True,
        max_iter: Any = 1000,
        tol: Any = 0.0001,
        warm_start: Any = False,
        positive: Any = False,
        random_state: Any = None,
        selection: Any = "cyclic",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: Any = True) -> Self: ...

class LassoCV(DropIn, plain.LassoCV):
    device_: str
    def __init__(
        self,
        *,
        eps: Any = 0.001,
        alphas: Any = 100,
        fit_intercept: Any = True,
        precompute: Any = "auto",
        max_iter: Any = 1000,
        tol: Any = 0.0001,
        copy_X: Any = True,
        cv: Any = None,
        verbose: Any = False,
        n_jobs: Any = None,
        positive: Any = False,
        random_state: Any = None,
        selection: Any = "cyclic",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self: ...

class LinearRegression(DropIn, plain.LinearRegression):
    device_: str
    def __init__(
        self,
        *,
        fit_intercept: Any = True,
        copy_X: Any = True,
        tol: Any = 1e-06,
        n_jobs: Any = None,
        positive: Any = False,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

class LogisticRegression(DropIn, plain.LogisticRegression):
    device_: str
    def __init__(
        self,
        penalty: Any = "deprecated",
        *,
        C: Any = 1.0,
        l1_ratio: Any = 0.0,
        dual: Any = False,
        tol: Any = 0.0001,
        fit_intercept: Any = True,
        intercept_scaling: Any = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: Any = "lbfgs",
        max_iter: Any = 100,
        verbose: Any = 0,
        warm_start: Any = False,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def decision_function(self, X: Any) -> Any: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self: ...
    def predict(self, X: Any) -> Any: ...
    def predict_proba(self, X: Any) -> Any: ...

class Ridge(DropIn, plain.Ridge):
    device_: str
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: Any = True,
        copy_X: Any = True,
        max_iter: Any = None,
        tol: Any = 0.0001,
        solver: Any = "auto",
        positive: Any = False,
        random_state: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

class RidgeCV(DropIn, plain.RidgeCV):
    device_: str
    def __init__(
        self,
        alphas: Any = ...,
        *,
        fit_intercept: Any = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: Any = None,
        store_cv_results: Any = False,
        alpha_per_target: Any = False,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self: ...
