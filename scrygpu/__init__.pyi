# Written by scripts/stubs.py.
from typing import Any

from scrygpu import ops
from scrygpu._compat.conversion import to_sklearn
from scrygpu._compat.patching import patch_sklearn, unpatch_sklearn
from scrygpu._runtime.adapters import devices
from scrygpu._runtime.config import config_context, get_config, set_config
from scrygpu._runtime.errors import DeviceError, FallbackWarning
from scrygpu._runtime.profile import profile
from scrygpu.cluster import DBSCAN, HDBSCAN, KMeans
from scrygpu.decomposition import PCA, TruncatedSVD
from scrygpu.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from scrygpu.impute import KNNImputer
from scrygpu.kernel_ridge import KernelRidge
from scrygpu.linear_model import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeCV,
)
from scrygpu.manifold import TSNE
from scrygpu.metrics import (
    pairwise_distances,
    pairwise_kernels,
    rbf_kernel,
    silhouette_samples,
    silhouette_score,
)
from scrygpu.mixture import GaussianMixture
from scrygpu.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from scrygpu.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
)
from scrygpu.neural_network import MLPClassifier, MLPRegressor
from scrygpu.ops._array import Array, to_device
from scrygpu.svm import SVC, SVR
from scrygpu.tabular import TabularMLPClassifier, TabularMLPRegressor

def __getattr__(name: str) -> Any: ...

__version__: str
__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "PCA",
    "SVC",
    "SVR",
    "TSNE",
    "Array",
    "DeviceError",
    "ElasticNet",
    "ElasticNetCV",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "FallbackWarning",
    "GaussianMixture",
    "GridSearchCV",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KMeans",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KernelRidge",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LocalOutlierFactor",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "NearestNeighbors",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomizedSearchCV",
    "Ridge",
    "RidgeCV",
    "TabularMLPClassifier",
    "TabularMLPRegressor",
    "TruncatedSVD",
    "config_context",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "devices",
    "get_config",
    "ops",
    "pairwise_distances",
    "pairwise_kernels",
    "patch_sklearn",
    "profile",
    "rbf_kernel",
    "set_config",
    "silhouette_samples",
    "silhouette_score",
    "to_device",
    "to_sklearn",
    "unpatch_sklearn",
]
