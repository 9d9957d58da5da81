# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import neighbors as plain
from sklearn.neighbors import VALID_METRICS as VALID_METRICS
from sklearn.neighbors import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
from sklearn.neighbors import BallTree as BallTree
from sklearn.neighbors import KDTree as KDTree
from sklearn.neighbors import KernelDensity as KernelDensity
from sklearn.neighbors import KNeighborsTransformer as KNeighborsTransformer
from sklearn.neighbors import NearestCentroid as NearestCentroid
from sklearn.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
from sklearn.neighbors import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from sklearn.neighbors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from sklearn.neighbors import RadiusNeighborsTransformer as RadiusNeighborsTransformer
from sklearn.neighbors import kneighbors_graph as kneighbors_graph
from sklearn.neighbors import radius_neighbors_graph as radius_neighbors_graph
from sklearn.neighbors import sort_graph_by_row_values as sort_graph_by_row_values

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class KNeighborsClassifier(DropIn, plain.KNeighborsClassifier):
    device_: str
    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: Any = "uniform",
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        p: Any = 2,
        metric: Any = "minkowski",
        metric_params: Any = None,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any) -> Self: ...
    def predict(self, X: Any) -> Any: ...
    def predict_proba(self, X: Any) -> Any: ...

class KNeighborsRegressor(DropIn, plain.KNeighborsRegressor):
    device_: str
    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: Any = "uniform",
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        p: Any = 2,
        metric: Any = "minkowski",
        metric_params: Any = None,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any) -> Self: ...
    def predict(self, X: Any) -> Any: ...

class LocalOutlierFactor(DropIn, plain.LocalOutlierFactor):
    device_: str
    def __init__(
        self,
        n_neighbors: Any = 20,
        *,
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        metric: Any = "minkowski",
        p: Any = 2,
        metric_params: Any = None,
        contamination: Any = "auto",
        novelty: Any = False,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def score_samples(self, X: Any) -> Any: ...

class NearestNeighbors(DropIn, plain.NearestNeighbors):
    device_: str
    def __init__(
        self,
        *,
        n_neighbors: Any = 5,
        radius: Any = 1.0,
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        metric: Any = "minkowski",
        p: Any = 2,
        metric_params: Any = None,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: Any = True,
        sort_results: Any = False,
    ) -> Any: ...
