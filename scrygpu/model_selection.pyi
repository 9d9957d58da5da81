# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import model_selection as plain
from sklearn.model_selection import BaseCrossValidator as BaseCrossValidator
from sklearn.model_selection import BaseShuffleSplit as BaseShuffleSplit
from sklearn.model_selection import FixedThresholdClassifier as FixedThresholdClassifier
from sklearn.model_selection import GroupKFold as GroupKFold
from sklearn.model_selection import GroupShuffleSplit as GroupShuffleSplit
from sklearn.model_selection import HalvingGridSearchCV as HalvingGridSearchCV
from sklearn.model_selection import HalvingRandomSearchCV as HalvingRandomSearchCV
from sklearn.model_selection import KFold as KFold
from sklearn.model_selection import LearningCurveDisplay as LearningCurveDisplay
from sklearn.model_selection import LeaveOneGroupOut as LeaveOneGroupOut
from sklearn.model_selection import LeaveOneOut as LeaveOneOut
from sklearn.model_selection import LeavePGroupsOut as LeavePGroupsOut
from sklearn.model_selection import LeavePOut as LeavePOut
from sklearn.model_selection import ParameterGrid as ParameterGrid
from sklearn.model_selection import ParameterSampler as ParameterSampler
from sklearn.model_selection import PredefinedSplit as PredefinedSplit
from sklearn.model_selection import RepeatedKFold as RepeatedKFold
from sklearn.model_selection import RepeatedStratifiedKFold as RepeatedStratifiedKFold
from sklearn.model_selection import ShuffleSplit as ShuffleSplit
from sklearn.model_selection import StratifiedGroupKFold as StratifiedGroupKFold
from sklearn.model_selection import StratifiedKFold as StratifiedKFold
from sklearn.model_selection import StratifiedShuffleSplit as StratifiedShuffleSplit
from sklearn.model_selection import TimeSeriesSplit as TimeSeriesSplit
from sklearn.model_selection import TunedThresholdClassifierCV as TunedThresholdClassifierCV
from sklearn.model_selection import ValidationCurveDisplay as ValidationCurveDisplay
from sklearn.model_selection import check_cv as check_cv
from sklearn.model_selection import learning_curve as learning_curve
from sklearn.model_selection import permutation_test_score as permutation_test_score
from sklearn.model_selection import train_test_split as train_test_split
from sklearn.model_selection import validation_curve as validation_curve

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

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

def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: Any = None,
    verbose: Any = 0,
    params: Any = None,
    pre_dispatch: Any = "2*n_jobs",
    method: Any = "predict",
) -> Any: ...
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: Any = None,
    verbose: Any = 0,
    params: Any = None,
    pre_dispatch: Any = "2*n_jobs",
    error_score: Any = ...,
) -> Any: ...
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: Any = None,
    verbose: Any = 0,
    params: Any = None,
    pre_dispatch: Any = "2*n_jobs",
    return_train_score: Any = False,
    return_estimator: Any = False,
    return_indices: Any = False,
    error_score: Any = ...,
) -> Any: ...
