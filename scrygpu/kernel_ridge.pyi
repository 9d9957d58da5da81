# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import kernel_ridge as plain

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class KernelRidge(DropIn, plain.KernelRidge):
    device_: str
    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: Any = 3,
        coef0: Any = 1,
        kernel_params: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
    def predict(self, X: Any) -> Any: ...
