"""The one table of estimators, with a row for each entry of scrygpu's registry.

It drives the common checks, the faults, the stored pickles, the placement tests and the sweep. A
new row needs only its name and ``params``; the other fields say where it departs from those.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._compat.registry import REGISTRY

Params = dict[str, Any]


class Inner(NamedTuple):
    """An estimator as another's parameter, which is made from the same package."""

    name: str
    params: Params

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v}' for k, v in self.params.items())})"


@dataclass(frozen=True)
class Row:
    name: str
    params: Params = field(default_factory=dict)
    """For a quick, seeded fit on 300 rows of 20 features. Other parameters default to these."""
    answers_on_gpu: bool = True
    """Whether a fitted model runs shaders on float32 rows."""
    streams: bool = True
    """Whether it fits on a GPU that cannot hold a quarter of X."""
    shards: bool = True
    """Whether it fits on a GPU whose largest buffer holds a quarter of X."""
    own_draws: bool = False
    """Whether a seed gives another model than scikit-learn's, though one on both devices."""
    takes_labels: bool = False
    """Whether it is a function of rows and their clusters."""

    checks: Params | None = None
    """For scikit-learn's common checks, some of which demand a score."""
    failed_checks: dict[str, str] = field(default_factory=dict)
    """Each with its reason."""
    failed_checks_on_gpu: dict[str, str] = field(default_factory=dict)

    stored: dict[str, Params] | None = None
    """By the name of each pickle. One whose name ends in "float32" is fitted on float32."""

    placed: Params | None = None
    """For the two sizes below."""
    stays: tuple[int, ...] = (1000, 20)
    """Rows and features that "auto" keeps on the CPU. A third counts classes, or else queries."""
    goes: tuple[int, ...] = (16_000, 2048)
    """A size that "auto" gives to a hardware GPU."""
    needs_bandwidth: bool = False
    """Whether an integrated GPU's memory is too slow for it to gain at any size."""

    swept: Params | None = None
    """With capped iterations, so that the work is known. A function gets X and gives the value."""
    most_rows: int = 100_000
    """In a sweep without a GPU. With one, it goes ten times as far."""
    cpu_tolerance: float = 1e-6
    gpu_tolerance: float = 1e-4
    """Of the sweep's answers. Loose where float32's rounding is carried into the model."""

    @property
    def is_estimator(self) -> bool:
        return self.name[0].isupper()

    def params_for(self, use: str) -> Params:
        """Return the parameters in the field of this name, or else ``params``."""
        own = getattr(self, use)
        return self.params if own is None else own

    def make(self, use: str = "params", package: str = "scrygpu", **changes: Any) -> Any:
        return make(self.name, self.params_for(use) | changes, package)

    def call(self, X: Any, others: Any, package: str = "scrygpu") -> Callable[[], Any]:
        """Bind a function to ``X``, and to ``others`` if it takes two matrices."""
        if self.takes_labels:
            return partial(find(self.name, package), X, np.arange(X.shape[0]) % 3)
        return partial(find(self.name, package), X, others)

    @property
    def pickles(self) -> dict[str, Params]:
        stem = re.sub("(?<=[a-z])(?=[A-Z])", "_", self.name).lower()
        return self.stored or {stem: self.params | {"device": "gpu"}}


def find(name: str, package: str = "scrygpu") -> Any:
    """Return the class or function from "scrygpu" or "sklearn"."""
    return REGISTRY[name].ours if package == "scrygpu" else REGISTRY[name].plain


def make(name: str, params: Params, package: str = "scrygpu") -> Any:
    inner = {k: make(*v, package) for k, v in params.items() if isinstance(v, Inner)}
    return find(name, package)(**params | inner)


def as_queries(model: Any, X: Any) -> Any:
    """Return ``X``, or for an imputer a copy on the host with a seventh of its values missing."""
    if not (hasattr(model, "missing_values") and hasattr(X, "copy")):
        return X
    gaps = np.arange(X.shape[0])[:, None] % 7 == np.arange(X.shape[1]) % 7
    return X.mask(gaps) if hasattr(X, "mask") else np.where(gaps, np.nan, X)


def reach_of_ten(X: Any) -> float:
    """Return a radius that holds about ten rows, and has no pair at exactly that distance."""
    reach = float(1.001 * np.median(np.partition(cdist(X[:20], X), 10)[:, 10]))
    return reach or 1e-3  # among duplicates


_DENSE_WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
_WEIGHTS = (_DENSE_WEIGHTS, "check_sample_weight_equivalence_on_sparse_data")
_FLOAT32_SUMS = "Weighted and repeated rows must agree to 1e-7, which is below float32's rounding."
_OTHER_DRAWS = "Repeating rows changes the seeds that are drawn. scikit-learn's fails it too."
_OTHER_SAMPLES = "Repeating rows changes the bootstrap samples. scikit-learn's fails it too."
_SCALED_GAMMA = "Repeating rows changes gamma='scale'. scikit-learn's fails it too."
_COUNTED_ROWS = "min_samples_leaf counts rows, whatever their weights. scikit-learn's fails it too."

_SEED, _CPU, _GPU = {"random_state": 0}, {"device": "cpu"}, {"device": "gpu"}
_NETWORK = {"hidden_layer_sizes": (8,), "max_iter": 3} | _SEED
_STORED_NETWORK = {"hidden_layer_sizes": (4,), "batch_size": 16, "max_iter": 5} | _SEED
_ALL_OPTIONS = {
    "hidden_layer_sizes": (4, 4),
    "activation": "gelu",
    "normalization": "layer",
    "residual": True,
    "dropout": 0.2,
    "solver": "adamw",
    "weight_decay": 0.3,
    "learning_rate": "cosine",
    "class_weight": "balanced",
    "early_stopping": True,
    "scoring": "loss",
}
_STORED_TREES = {"max_iter": 3, "max_leaf_nodes": 4, "min_samples_leaf": 3} | _SEED | _GPU
# Without trees, whose pickles belong to one release of scikit-learn.
_BRUTE = {"algorithm": "brute"}
_RIDGE = Inner("Ridge", {})
_WIDE_NETWORK = Inner("MLPClassifier", {"hidden_layer_sizes": 512})
_FIVE_ALPHAS = {"alphas" if SKLEARN_VERSION >= (1, 7) else "n_alphas": 5, "cv": 3}
_TEN_ALPHAS = {"alpha": np.logspace(-5, -1, 10)}

# What the rows of one family have in common.
_MLP: Params = {
    "checks": {"hidden_layer_sizes": (8,), "learning_rate_init": 0.05, "max_iter": 20},
    "failed_checks_on_gpu": dict.fromkeys(_WEIGHTS, _FLOAT32_SUMS),
    "placed": {"hidden_layer_sizes": 512},
    "stays": (200, 10),
    "goes": (20_000, 784),
    "swept": {"hidden_layer_sizes": (32,), "max_iter": 2} | _SEED,
    "gpu_tolerance": 0.1,
}
_NEIGHBORS: Params = {"stays": (300, 20, 30), "goes": (50_000, 64, 50_000), "most_rows": 10_000}
# A tree needs every row at every split, so the bins, a quarter of X, must stay on the device.
_BOOSTING: Params = {
    "params": {"max_iter": 2, "max_leaf_nodes": 4, "max_bins": 15} | _SEED,
    "streams": False,
    "checks": {"max_iter": 3, "max_leaf_nodes": 4, "learning_rate": 0.8, "min_samples_leaf": 5},
    "failed_checks": {_DENSE_WEIGHTS: _COUNTED_ROWS},
    "placed": {"max_iter": 500, "early_stopping": False},
    "stays": (100, 20),
    "goes": (100_000, 50),
    "swept": {"max_iter": 3, "early_stopping": False} | _SEED,
    "most_rows": 10_000,
    "gpu_tolerance": 0.1,
}
# The ranks must stay on the device, as boosting's bins must.
_FOREST: Params = {
    "params": {"n_estimators": 2, "max_depth": 2} | _SEED,
    "streams": False,
    "own_draws": True,
    "checks": {"n_estimators": 3},
    "placed": {},
    "stays": (100, 20),
    "goes": (200_000, 1024),
    # Whatever is drawn, such trees give back the training targets.
    "swept": {"n_estimators": 5, "bootstrap": False} | _SEED,
    "most_rows": 10_000,
}
_BAGGED: Params = {"failed_checks": dict.fromkeys(_WEIGHTS, _OTHER_SAMPLES)}
# The placement tests' data takes two sweeps, so a GPU gains only where both libraries form a Gram.
_ONE_DESCENT: Params = {"placed": {"precompute": True}, "goes": (60_000, 2048)}
_ALONG_A_PATH: Params = {"failed_checks_on_gpu": {_DENSE_WEIGHTS: _FLOAT32_SUMS}}
_SILHOUETTE: Params = {
    "takes_labels": True,
    "stays": (300, 20),
    "goes": (50_000, 64),
    "most_rows": 10_000,
}
# The rows and their working sets' kernel rows must stay on the device.
_MACHINE: Params = {
    "streams": False,
    "shards": False,
    "checks": {},
    "failed_checks": dict.fromkeys(_WEIGHTS, _SCALED_GAMMA),
    "placed": {},
    "stays": (300, 20),
    "goes": (50_000, 512),
    "swept": {},
    "most_rows": 10_000,
    "cpu_tolerance": 1e-2,
    "gpu_tolerance": 1e-2,
}
_SEARCH: Params = {"stays": (100, 5), "goes": (5000, 784)}
# The checks expect a bad input's own error, and not a report that all the fits failed.
_RAISING = {"cv": 2, "error_score": "raise"}


def _in_both_precisions(stem: str, params: Params) -> dict[str, Params]:
    """Name two pickles, since a fit on float32 keeps its unrounded coefficients too."""
    return {stem: params, f"{stem}_float32": params}


_ROWS = [
    Row(
        "MLPClassifier",
        _NETWORK,
        stored={
            "mlp_classifier_adam": _STORED_NETWORK | _GPU,
            "mlp_classifier_lbfgs": _STORED_NETWORK | {"solver": "lbfgs"} | _CPU,
            "mlp_classifier_options": _STORED_NETWORK | _ALL_OPTIONS | _GPU,
        },
        **_MLP,
    ),
    Row(
        "MLPRegressor",
        _NETWORK | {"solver": "lbfgs"},
        stored={
            "mlp_regressor_sgd": _STORED_NETWORK
            | {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.1, "device": "cpu"},
            "mlp_regressor_early_stopping": _STORED_NETWORK
            | {"loss": "poisson", "early_stopping": True, "device": "gpu"},
        },
        **_MLP,
    ),
    Row(
        "NearestNeighbors", stored={"nearest_neighbors": {"metric": "cosine"} | _GPU}, **_NEIGHBORS
    ),
    Row("KNeighborsClassifier", stored={"kneighbors_classifier": _BRUTE | _GPU}, **_NEIGHBORS),
    Row(
        "KNeighborsRegressor",
        stored={"kneighbors_regressor": _BRUTE | {"p": 1} | _CPU},
        **_NEIGHBORS,
    ),
    Row(
        "LocalOutlierFactor",
        {"n_neighbors": 5, "novelty": True, "contamination": 0.3},
        checks={"n_neighbors": 5},
        stored={"local_outlier_factor": _BRUTE | {"novelty": True, "contamination": 0.3} | _GPU},
        **_NEIGHBORS,
    ),
    Row("pairwise_distances", stays=(100, 20), goes=(8000, 1024)),
    Row("pairwise_kernels", stays=(100, 20), goes=(8000, 4096)),
    Row("rbf_kernel", stays=(100, 20), goes=(8000, 1024)),
    Row("silhouette_samples", **_SILHOUETTE),
    Row("silhouette_score", **_SILHOUETTE),
    Row("KNNImputer", stays=(300, 20, 30), goes=(50_000, 64, 20_000), most_rows=1000),
    Row(
        "KMeans",
        {"n_clusters": 3, "max_iter": 4} | _SEED,
        checks={"n_clusters": 2, "n_init": 2, "max_iter": 5},
        failed_checks=dict.fromkeys(_WEIGHTS, _OTHER_DRAWS),
        stored={"kmeans": {"n_clusters": 3} | _SEED | _GPU},
        placed={"n_clusters": 256},
        stays=(300, 20),
        goes=(100_000, 128),
        swept={"n_clusters": 8, "max_iter": 5, "tol": 0} | _SEED,
    ),
    Row(
        "GaussianMixture",
        {"n_components": 2, "max_iter": 2} | _SEED,
        checks={"n_components": 2, "max_iter": 2, "init_params": "random"},
        stored=_in_both_precisions("gaussian_mixture", {"n_components": 2} | _SEED | _GPU),
        placed={"n_components": 50},
        stays=(300, 20),
        goes=(200_000, 128),
        swept={"n_components": 3, "max_iter": 5, "tol": 0} | _SEED,
    ),
    Row(
        "DBSCAN",
        {"eps": 4.2},
        answers_on_gpu=False,
        checks={},
        stored={"dbscan": {"eps": 0.9, "min_samples": 3} | _GPU},
        placed={},
        stays=(300, 20),
        goes=(50_000, 64),
        swept={"eps": reach_of_ten},
        most_rows=10_000,
    ),
    Row(
        "TSNE",
        # Two stages of 50 short steps, which end before they have magnified any rounding.
        {"perplexity": 5, "learning_rate": 0.05, "min_grad_norm": 1.0} | _SEED,
        answers_on_gpu=False,
        streams=False,
        own_draws=True,
        checks={"perplexity": 2, "min_grad_norm": 1.0},
        placed={},
        stays=(300, 20),
        goes=(150_000, 64),
        # Short, unexaggerated steps keep the two maps comparable.
        swept={"max_iter": 300, "learning_rate": 1.0, "early_exaggeration": 1.0} | _SEED,
        most_rows=1_000,
        cpu_tolerance=0.1,
        gpu_tolerance=0.1,
    ),
    Row(
        "HDBSCAN",
        {"min_cluster_size": 3, "min_samples": 2, "copy": True},
        answers_on_gpu=False,
        checks={"copy": True},
        stored={"hdbscan": {"min_cluster_size": 3, "store_centers": "both", "copy": True} | _GPU},
        placed={"copy": True},
        stays=(300, 20),
        goes=(50_000, 64),
        swept={"copy": True},
        most_rows=10_000,
    ),
    Row("LinearRegression", stored=_in_both_precisions("linear_regression", _GPU)),
    Row(
        "Ridge",
        failed_checks={
            "check_non_transformer_estimators_n_iter": "It is None, as in scikit-learn's Ridge."
        },
        failed_checks_on_gpu={_WEIGHTS[1]: _FLOAT32_SUMS},
        stored=_in_both_precisions("ridge", {"alpha": 0.5} | _CPU),
    ),
    Row("RidgeCV", placed={"cv": 3}),
    Row("Lasso", {"alpha": 0.1}, **_ONE_DESCENT),
    Row("ElasticNet", {"alpha": 0.1}, **_ONE_DESCENT),
    Row("LassoCV", _FIVE_ALPHAS, **_ALONG_A_PATH),
    Row("ElasticNetCV", _FIVE_ALPHAS | {"l1_ratio": [0.5, 1.0]}, **_ALONG_A_PATH),
    Row(
        "LogisticRegression",
        {"C": 0.01, "tol": 1e-6},
        checks={},
        failed_checks_on_gpu=dict.fromkeys(_WEIGHTS, _FLOAT32_SUMS),
        stored=_in_both_precisions("logistic_regression", _GPU),
        placed={},
        goes=(20_000, 784, 400),
        swept={"max_iter": 10},
        gpu_tolerance=0.1,
    ),
    Row(
        "PCA",
        {"n_components": 2},
        checks={},
        stored=_in_both_precisions("pca", {"n_components": 2, "whiten": True} | _GPU),
        placed={"svd_solver": "covariance_eigh"},
    ),
    Row(
        "TruncatedSVD",
        _SEED,
        stored=_in_both_precisions("truncated_svd", _SEED | _GPU),
        placed={"n_components": 400},
        stays=(100, 400),
        goes=(40_000, 2048),
    ),
    Row(
        "HistGradientBoostingClassifier", stored={"boosting_classifier": _STORED_TREES}, **_BOOSTING
    ),
    Row(
        "HistGradientBoostingRegressor",
        stored={
            "boosting_regressor": _STORED_TREES
            | {"loss": "poisson", "max_features": 0.6, "early_stopping": True}
        },
        **_BOOSTING,
    ),
    Row("RandomForestClassifier", needs_bandwidth=True, **_FOREST, **_BAGGED),
    Row("RandomForestRegressor", **_FOREST, **_BAGGED),
    Row("ExtraTreesClassifier", needs_bandwidth=True, **_FOREST),
    Row("ExtraTreesRegressor", needs_bandwidth=True, **_FOREST),
    Row("SVC", {"tol": 1e-6}, **_MACHINE),
    Row("SVR", {"tol": 1e-6}, **_MACHINE),
    Row(
        "KernelRidge",
        {"kernel": "rbf"},
        streams=False,
        shards=False,
        failed_checks_on_gpu={_DENSE_WEIGHTS: _FLOAT32_SUMS},
        stored=_in_both_precisions("kernel_ridge", {"kernel": "rbf"} | _GPU),
        stays=(300, 20),
        goes=(20_000, 20),
        most_rows=1_000,
    ),
    Row(
        "GridSearchCV",
        {
            "estimator": Inner("MLPClassifier", _NETWORK),
            "param_grid": {"alpha": [1e-4, 10]},
            "cv": 2,
        },
        checks={"estimator": _RIDGE, "param_grid": {"alpha": [0.1, 1.0]}} | _RAISING,
        failed_checks={"check_supervised_y_2d": "Ridge takes a column of y without a warning."},
        stored={
            "grid_search": {
                "estimator": Inner("MLPClassifier", _STORED_NETWORK | _GPU),
                "param_grid": {"alpha": [0.01, 1.0]},
                "cv": 2,
            }
        },
        placed={"estimator": _WIDE_NETWORK, "param_grid": _TEN_ALPHAS, "cv": 2},
        swept={"estimator": _RIDGE, "param_grid": {"alpha": [0.1, 10, 1000]}, "cv": 3},
        **_SEARCH,
    ),
    Row(
        "RandomizedSearchCV",
        {"estimator": _RIDGE, "param_distributions": {"alpha": [1, 99]}, "n_iter": 2, "cv": 2}
        | _SEED,
        checks={
            "estimator": Inner("KNeighborsClassifier", {}),
            "param_distributions": {"n_neighbors": [1, 2, 3]},
            "n_iter": 2,
        }
        | _RAISING
        | _SEED,
        stored={
            "randomized_search": {
                "estimator": Inner("KNeighborsRegressor", _BRUTE | _CPU),
                "param_distributions": {"n_neighbors": [2, 3, 5]},
                "n_iter": 2,
                "scoring": ["r2", "neg_mean_absolute_error"],
                "refit": "r2",
            }
            | _SEED
        },
        placed={"estimator": _WIDE_NETWORK, "param_distributions": _TEN_ALPHAS, "cv": 2},
        **_SEARCH,
    ),
]
TABLE = {row.name: row for row in _ROWS}
ESTIMATORS = {name: row for name, row in TABLE.items() if row.is_estimator}
