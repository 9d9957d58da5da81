# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import mixture as plain
from sklearn.mixture import BayesianGaussianMixture as BayesianGaussianMixture

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class GaussianMixture(DropIn, plain.GaussianMixture):
    device_: str
    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: Any = "full",
        tol: Any = 0.001,
        reg_covar: Any = 1e-06,
        max_iter: Any = 100,
        n_init: Any = 1,
        init_params: Any = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: Any = False,
        verbose: Any = 0,
        verbose_interval: Any = 10,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def fit_predict(self, X: Any, y: Any = None) -> Any: ...
    def predict(self, X: Any) -> Any: ...
    def predict_proba(self, X: Any) -> Any: ...
    def score_samples(self, X: Any) -> Any: ...
