# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import decomposition as plain

from scrygpu._compat.base import DropIn

class PCA(DropIn, plain.PCA):
    device_: str
    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: Any = True,
        whiten: Any = False,
        svd_solver: Any = "auto",
        tol: Any = 0.0,
        iterated_power: Any = "auto",
        n_oversamples: Any = 10,
        power_iteration_normalizer: Any = "auto",
        random_state: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None) -> Any: ...
    def inverse_transform(self, X: Any) -> Any: ...
    def transform(self, X: Any) -> Any: ...
