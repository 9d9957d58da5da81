"""The one list of what scrygpu replaces in scikit-learn. It imports neither of them.

A row gives its name an export, a patch, a ``thresholds`` key and a place in the shared tests.
"""

import functools
import importlib
from typing import Any, NamedTuple

from scrygpu._runtime.config import THRESHOLD_NAMES


class Entry(NamedTuple):
    name: str
    module: str
    """The public module, which has this name in both packages."""
    threshold: str
    """Its fit's key in the ``thresholds`` setting. Empty if it places no work itself."""
    submodule: str = ""
    """Where in that module scikit-learn documents it, and may alone have it."""

    @property
    def home(self) -> str:
        """The name of scikit-learn's module that has it."""
        return f"sklearn.{self.module}.{self.submodule}".removesuffix(".")

    @property
    def plain(self) -> Any:
        return getattr(importlib.import_module(self.home), self.name)

    @property
    def ours(self) -> Any:
        return getattr(_our_module(self.module), self.name)


@functools.cache
def _our_module(name: str) -> Any:
    """Each of accel's predictions asks for it, and an import takes a lock."""
    return importlib.import_module(f"scrygpu.{name}")


REGISTRY = {
    entry.name: entry
    for entry in (
        Entry("DBSCAN", "cluster", "neighbors"),
        Entry("HDBSCAN", "cluster", "hdbscan"),
        Entry("KMeans", "cluster", "kmeans"),
        Entry("PCA", "decomposition", "gram"),
        Entry("TruncatedSVD", "decomposition", "svd"),
        Entry("ExtraTreesClassifier", "ensemble", "forest"),
        Entry("ExtraTreesRegressor", "ensemble", "forest"),
        Entry("HistGradientBoostingClassifier", "ensemble", "boosting"),
        Entry("HistGradientBoostingRegressor", "ensemble", "boosting"),
        Entry("RandomForestClassifier", "ensemble", "forest"),
        Entry("RandomForestRegressor", "ensemble", "forest"),
        Entry("KNNImputer", "impute", "impute"),
        Entry("KernelRidge", "kernel_ridge", "kernel_ridge"),
        Entry("ElasticNet", "linear_model", "gram"),
        Entry("ElasticNetCV", "linear_model", "gram"),
        Entry("Lasso", "linear_model", "gram"),
        Entry("LassoCV", "linear_model", "gram"),
        Entry("LinearRegression", "linear_model", "gram"),
        Entry("LogisticRegression", "linear_model", "logistic"),
        Entry("Ridge", "linear_model", "gram"),
        Entry("RidgeCV", "linear_model", "gram"),
        Entry("TSNE", "manifold", "tsne"),
        Entry("pairwise_distances", "metrics", "distances"),
        Entry("pairwise_kernels", "metrics", "kernels", "pairwise"),
        Entry("rbf_kernel", "metrics", "kernels", "pairwise"),
        Entry("silhouette_samples", "metrics", "silhouette"),
        Entry("silhouette_score", "metrics", "silhouette"),
        Entry("GaussianMixture", "mixture", "mixture"),
        Entry("GridSearchCV", "model_selection", ""),
        Entry("RandomizedSearchCV", "model_selection", ""),
        Entry("cross_val_predict", "model_selection", ""),
        Entry("cross_val_score", "model_selection", ""),
        Entry("cross_validate", "model_selection", ""),
        Entry("KNeighborsClassifier", "neighbors", "neighbors"),
        Entry("KNeighborsRegressor", "neighbors", "neighbors"),
        Entry("LocalOutlierFactor", "neighbors", "neighbors"),
        Entry("NearestNeighbors", "neighbors", "neighbors"),
        Entry("MLPClassifier", "neural_network", "mlp"),
        Entry("MLPRegressor", "neural_network", "mlp"),
        Entry("SVC", "svm", "svm"),
        Entry("SVR", "svm", "svm"),
    )
}

ADDED = {
    name: Entry(name, "tabular", "tabular")
    for name in ("TabularMLPClassifier", "TabularMLPRegressor")
}
"""The estimators that replace nothing. They get an export and a ``thresholds`` key."""

THRESHOLD_NAMES.update(entry.threshold for entry in (REGISTRY | ADDED).values() if entry.threshold)
