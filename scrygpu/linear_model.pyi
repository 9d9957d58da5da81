# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import linear_model as plain
from sklearn.linear_model import ARDRegression as ARDRegression
from sklearn.linear_model import BayesianRidge as BayesianRidge
from sklearn.linear_model import GammaRegressor as GammaRegressor
from sklearn.linear_model import HuberRegressor as HuberRegressor
from sklearn.linear_model import Lars as Lars
from sklearn.linear_model import LarsCV as LarsCV
from sklearn.linear_model import LassoLars as LassoLars
from sklearn.linear_model import LassoLarsCV as LassoLarsCV
from sklearn.linear_model import LassoLarsIC as LassoLarsIC
from sklearn.linear_model import LogisticRegressionCV as LogisticRegressionCV
from sklearn.linear_model import MultiTaskElasticNet as MultiTaskElasticNet
from sklearn.linear_model import MultiTaskElasticNetCV as MultiTaskElasticNetCV
from sklearn.linear_model import MultiTaskLasso as MultiTaskLasso
from sklearn.linear_model import MultiTaskLassoCV as MultiTaskLassoCV
from sklearn.linear_model import OrthogonalMatchingPursuit as OrthogonalMatchingPursuit
from sklearn.linear_model import OrthogonalMatchingPursuitCV as OrthogonalMatchingPursuitCV
from sklearn.linear_model import PassiveAggressiveClassifier as PassiveAggressiveClassifier
from sklearn.linear_model import PassiveAggressiveRegressor as PassiveAggressiveRegressor
from sklearn.linear_model import Perceptron as Perceptron
from sklearn.linear_model import PoissonRegressor as PoissonRegressor
from sklearn.linear_model import QuantileRegressor as QuantileRegressor
from sklearn.linear_model import RANSACRegressor as RANSACRegressor
from sklearn.linear_model import RidgeClassifier as RidgeClassifier
from sklearn.linear_model import RidgeClassifierCV as RidgeClassifierCV
from sklearn.linear_model import SGDClassifier as SGDClassifier
from sklearn.linear_model import SGDOneClassSVM as SGDOneClassSVM
from sklearn.linear_model import SGDRegressor as SGDRegressor
from sklearn.linear_model import TheilSenRegressor as TheilSenRegressor
from sklearn.linear_model import TweedieRegressor as TweedieRegressor
from sklearn.linear_model import enet_path as enet_path
from sklearn.linear_model import lars_path as lars_path
from sklearn.linear_model import lars_path_gram as lars_path_gram
from sklearn.linear_model import lasso_path as lasso_path
from sklearn.linear_model import orthogonal_mp as orthogonal_mp
from sklearn.linear_model import orthogonal_mp_gram as orthogonal_mp_gram
from sklearn.linear_model import ridge_regression as ridge_regression

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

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
