# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import ensemble as plain
from sklearn.ensemble import AdaBoostClassifier as AdaBoostClassifier
from sklearn.ensemble import AdaBoostRegressor as AdaBoostRegressor
from sklearn.ensemble import BaggingClassifier as BaggingClassifier
from sklearn.ensemble import BaggingRegressor as BaggingRegressor
from sklearn.ensemble import BaseEnsemble as BaseEnsemble
from sklearn.ensemble import GradientBoostingClassifier as GradientBoostingClassifier
from sklearn.ensemble import GradientBoostingRegressor as GradientBoostingRegressor
from sklearn.ensemble import IsolationForest as IsolationForest
from sklearn.ensemble import RandomTreesEmbedding as RandomTreesEmbedding
from sklearn.ensemble import StackingClassifier as StackingClassifier
from sklearn.ensemble import StackingRegressor as StackingRegressor
from sklearn.ensemble import VotingClassifier as VotingClassifier
from sklearn.ensemble import VotingRegressor as VotingRegressor

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class ExtraTreesClassifier(DropIn, plain.ExtraTreesClassifier):
    device_: str
    def __init__(
        self,
        n_estimators: Any = 100,
        *,
        criterion: Any = "gini",
        max_depth: Any = None,
        min_samples_split: Any = 2,
        min_samples_leaf: Any = 1,
        min_weight_fraction_leaf: Any = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: Any = None,
        min_impurity_decrease: Any = 0.0,
        bootstrap: Any = False,
        oob_score: Any = False,
        n_jobs: Any = None,
        random_state: Any = None,
        verbose: Any = 0,
        warm_start: Any = False,
        class_weight: Any = None,
        ccp_alpha: Any = 0.0,
        max_samples: Any = None,
        monotonic_cst: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

class ExtraTreesRegressor(DropIn, plain.ExtraTreesRegressor):
    device_: str
    def __init__(
        self,
        n_estimators: Any = 100,
        *,
        criterion: Any = "squared_error",
        max_depth: Any = None,
        min_samples_split: Any = 2,
        min_samples_leaf: Any = 1,
        min_weight_fraction_leaf: Any = 0.0,
        max_features: Any = 1.0,
        max_leaf_nodes: Any = None,
        min_impurity_decrease: Any = 0.0,
        bootstrap: Any = False,
        oob_score: Any = False,
        n_jobs: Any = None,
        random_state: Any = None,
        verbose: Any = 0,
        warm_start: Any = False,
        ccp_alpha: Any = 0.0,
        max_samples: Any = None,
        monotonic_cst: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

class HistGradientBoostingClassifier(DropIn, plain.HistGradientBoostingClassifier):
    device_: str
    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: Any = 0.1,
        max_iter: Any = 100,
        max_leaf_nodes: Any = 31,
        max_depth: Any = None,
        min_samples_leaf: Any = 20,
        l2_regularization: Any = 0.0,
        max_features: Any = 1.0,
        max_bins: Any = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: Any = False,
        early_stopping: Any = "auto",
        scoring: Any = "loss",
        validation_fraction: Any = 0.1,
        n_iter_no_change: Any = 10,
        tol: Any = 1e-07,
        verbose: Any = 0,
        random_state: Any = None,
        class_weight: Any = None,
        device: str = "auto",
    ) -> None: ...
    def decision_function(self, X: Any) -> Any: ...
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self: ...
    def predict(self, X: Any) -> Any: ...
    def predict_proba(self, X: Any) -> Any: ...
    def staged_predict(self, X: Any) -> Any: ...

class HistGradientBoostingRegressor(DropIn, plain.HistGradientBoostingRegressor):
    device_: str
    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: Any = None,
        learning_rate: Any = 0.1,
        max_iter: Any = 100,
        max_leaf_nodes: Any = 31,
        max_depth: Any = None,
        min_samples_leaf: Any = 20,
        l2_regularization: Any = 0.0,
        max_features: Any = 1.0,
        max_bins: Any = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: Any = False,
        early_stopping: Any = "auto",
        scoring: Any = "loss",
        validation_fraction: Any = 0.1,
        n_iter_no_change: Any = 10,
        tol: Any = 1e-07,
        verbose: Any = 0,
        random_state: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self: ...
    def predict(self, X: Any) -> Any: ...

class RandomForestClassifier(DropIn, plain.RandomForestClassifier):
    device_: str
    def __init__(
        self,
        n_estimators: Any = 100,
        *,
        criterion: Any = "gini",
        max_depth: Any = None,
        min_samples_split: Any = 2,
        min_samples_leaf: Any = 1,
        min_weight_fraction_leaf: Any = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: Any = None,
        min_impurity_decrease: Any = 0.0,
        bootstrap: Any = True,
        oob_score: Any = False,
        n_jobs: Any = None,
        random_state: Any = None,
        verbose: Any = 0,
        warm_start: Any = False,
        class_weight: Any = None,
        ccp_alpha: Any = 0.0,
        max_samples: Any = None,
        monotonic_cst: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...

class RandomForestRegressor(DropIn, plain.RandomForestRegressor):
    device_: str
    def __init__(
        self,
        n_estimators: Any = 100,
        *,
        criterion: Any = "squared_error",
        max_depth: Any = None,
        min_samples_split: Any = 2,
        min_samples_leaf: Any = 1,
        min_weight_fraction_leaf: Any = 0.0,
        max_features: Any = 1.0,
        max_leaf_nodes: Any = None,
        min_impurity_decrease: Any = 0.0,
        bootstrap: Any = True,
        oob_score: Any = False,
        n_jobs: Any = None,
        random_state: Any = None,
        verbose: Any = 0,
        warm_start: Any = False,
        ccp_alpha: Any = 0.0,
        max_samples: Any = None,
        monotonic_cst: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
