# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import ensemble as plain
from sklearn.ensemble import AdaBoostClassifier as AdaBoostClassifier
from sklearn.ensemble import AdaBoostRegressor as AdaBoostRegressor
from sklearn.ensemble import BaggingClassifier as BaggingClassifier
from sklearn.ensemble import BaggingRegressor as BaggingRegressor
from sklearn.ensemble import BaseEnsemble as BaseEnsemble
from sklearn.ensemble import ExtraTreesClassifier as ExtraTreesClassifier
from sklearn.ensemble import ExtraTreesRegressor as ExtraTreesRegressor
from sklearn.ensemble import GradientBoostingClassifier as GradientBoostingClassifier
from sklearn.ensemble import GradientBoostingRegressor as GradientBoostingRegressor
from sklearn.ensemble import IsolationForest as IsolationForest
from sklearn.ensemble import RandomForestClassifier as RandomForestClassifier
from sklearn.ensemble import RandomForestRegressor as RandomForestRegressor
from sklearn.ensemble import RandomTreesEmbedding as RandomTreesEmbedding
from sklearn.ensemble import StackingClassifier as StackingClassifier
from sklearn.ensemble import StackingRegressor as StackingRegressor
from sklearn.ensemble import VotingClassifier as VotingClassifier
from sklearn.ensemble import VotingRegressor as VotingRegressor

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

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
