# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import impute as plain
from sklearn.impute import MissingIndicator as MissingIndicator
from sklearn.impute import SimpleImputer as SimpleImputer

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class KNNImputer(DropIn, plain.KNNImputer):
    device_: str
    def __init__(
        self,
        *,
        missing_values: Any = ...,
        n_neighbors: Any = 5,
        weights: Any = "uniform",
        metric: Any = "nan_euclidean",
        copy: Any = True,
        add_indicator: Any = False,
        keep_empty_features: Any = False,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def transform(self, X: Any) -> Any: ...
