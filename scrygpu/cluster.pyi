# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import cluster as plain

from scrygpu._compat.base import DropIn

class DBSCAN(DropIn, plain.DBSCAN):
    device_: str
    def __init__(
        self,
        eps: Any = 0.5,
        *,
        min_samples: Any = 5,
        metric: Any = "euclidean",
        metric_params: Any = None,
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        p: Any = None,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...

class KMeans(DropIn, plain.KMeans):
    device_: str
    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: Any = 300,
        tol: Any = 0.0001,
        verbose: Any = 0,
        random_state: Any = None,
        copy_x: Any = True,
        algorithm: Any = "lloyd",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any: ...
    def predict(self, X: Any) -> Any: ...
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any: ...
    def transform(self, X: Any) -> Any: ...
