# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import svm as plain
from sklearn.svm import LinearSVC as LinearSVC
from sklearn.svm import LinearSVR as LinearSVR
from sklearn.svm import NuSVC as NuSVC
from sklearn.svm import NuSVR as NuSVR
from sklearn.svm import OneClassSVM as OneClassSVM
from sklearn.svm import l1_min_c as l1_min_c

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class SVC(DropIn, plain.SVC):
    device_: str
    def __init__(
        self,
        *,
        C: Any = 1.0,
        kernel: Any = "rbf",
        degree: Any = 3,
        gamma: Any = "scale",
        coef0: Any = 0.0,
        shrinking: Any = True,
        probability: Any = "deprecated",
        tol: Any = 0.001,
        cache_size: Any = 200,
        class_weight: Any = None,
        verbose: Any = False,
        max_iter: Any = -1,
        decision_function_shape: Any = "ovr",
        break_ties: Any = False,
        random_state: Any = None,
        device: str = "auto",
    ) -> None: ...
    def decision_function(self, X: Any) -> Any: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
    def predict(self, X: Any) -> Any: ...
    def predict_proba(self, X: Any) -> Any: ...

class SVR(DropIn, plain.SVR):
    device_: str
    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: Any = 3,
        gamma: Any = "scale",
        coef0: Any = 0.0,
        tol: Any = 0.001,
        C: Any = 1.0,
        epsilon: Any = 0.1,
        shrinking: Any = True,
        cache_size: Any = 200,
        verbose: Any = False,
        max_iter: Any = -1,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
    def predict(self, X: Any) -> Any: ...
