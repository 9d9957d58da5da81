"""scikit-learn's estimators on any GPU.

Importing this package starts no device. Estimators load on first use, so that a program which
only calls :mod:`scrygpu.ops` does not wait for scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from scrygpu import ops
from scrygpu._runtime.adapters import devices
from scrygpu._runtime.config import config_context, get_config, set_config
from scrygpu._runtime.errors import DeviceError, FallbackWarning
from scrygpu._runtime.profile import profile
from scrygpu.ops._array import Array, to_device

if TYPE_CHECKING:
    from scrygpu._compat.patching import patch_sklearn, unpatch_sklearn
    from scrygpu.cluster import DBSCAN, KMeans
    from scrygpu.decomposition import PCA
    from scrygpu.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from scrygpu.linear_model import LinearRegression, LogisticRegression, Ridge
    from scrygpu.metrics import pairwise_distances
    from scrygpu.model_selection import GridSearchCV, RandomizedSearchCV
    from scrygpu.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
    from scrygpu.neural_network import MLPClassifier, MLPRegressor

__version__ = "0.1.0"

__all__ = [
    "DBSCAN",
    "PCA",
    "Array",
    "DeviceError",
    "FallbackWarning",
    "GridSearchCV",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "NearestNeighbors",
    "RandomizedSearchCV",
    "Ridge",
    "config_context",
    "devices",
    "get_config",
    "ops",
    "pairwise_distances",
    "patch_sklearn",
    "profile",
    "set_config",
    "to_device",
    "unpatch_sklearn",
]

_MODULE_OF = {
    "DBSCAN": "cluster",
    "KMeans": "cluster",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsRegressor": "neighbors",
    "NearestNeighbors": "neighbors",
    "pairwise_distances": "metrics",
    "LinearRegression": "linear_model",
    "LogisticRegression": "linear_model",
    "Ridge": "linear_model",
    "PCA": "decomposition",
    "HistGradientBoostingClassifier": "ensemble",
    "HistGradientBoostingRegressor": "ensemble",
    "MLPClassifier": "neural_network",
    "MLPRegressor": "neural_network",
    "GridSearchCV": "model_selection",
    "RandomizedSearchCV": "model_selection",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"scrygpu.{_MODULE_OF[name]}"), name)
    if name in ("patch_sklearn", "unpatch_sklearn"):
        return getattr(importlib.import_module("scrygpu._compat.patching"), name)
    if name in _MODULE_OF.values():
        return importlib.import_module(f"scrygpu.{name}")
    raise AttributeError(f"module 'scrygpu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULE_OF.values(), "__version__"})
