"""Every private name of scikit-learn that we rely on, so that an upgrade has one place to look."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.base import _fit_context as fit_context
from sklearn.callback._callback_support import callback_management_context
from sklearn.cluster._k_means_common import _is_same_clustering as is_same_clustering
from sklearn.cluster._kmeans import _labels_inertia_threadpool_limit
from sklearn.decomposition._pca import _infer_dimension as infer_dimension
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.linear_model._linear_loss import LinearModelLoss
from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG as LOGISTIC_ADVICE
from sklearn.linear_model._logistic import _LbfgsCallbackBridge
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _score as score_or_warn
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer
from sklearn.utils import _safe_indexing as pick_rows
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import Interval, InvalidParameterError, StrOptions
from sklearn.utils.metaestimators import _safe_split as split_rows
from sklearn.utils.optimize import _check_optimize_result
from sklearn.utils.validation import _check_method_params as params_for_rows
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as count_rows

from scrygpu._algorithms.least_squares.streaming import sum_over_blocks

__all__ = [
    "CALLBACK_STATE",
    "LOGISTIC_ADVICE",
    "PREDICTOR_RECORD_DTYPE",
    "PRIVATE_METHODS",
    "AdamOptimizer",
    "Interval",
    "InvalidParameterError",
    "SGDOptimizer",
    "StrOptions",
    "TreePredictor",
    "callback_context",
    "callback_management_context",
    "check_lbfgs_result",
    "check_sample_weight",
    "count_rows",
    "fit_context",
    "forget_fit_requests",
    "has_callbacks",
    "infer_dimension",
    "is_builtin_scorer",
    "is_same_clustering",
    "labels_by_sklearn",
    "logistic_callbacks",
    "logistic_objective",
    "metric_names",
    "openmp_threads",
    "params_for_rows",
    "pick_rows",
    "request_owner",
    "score_or_warn",
    "search_fit_with",
    "split_rows",
    "takes_sample_weight",
    "validate_parameters",
]

CALLBACK_STATE = ("_skl_callbacks", "_parent_callback_ctx")

_MLP = ("_check_solver", "_fit", "_forward_pass_fast", "_initialize", "_validate_input")
_BOOSTING = (
    "_bin_data",
    "_check_early_stopping_scorer",
    "_encode_y",
    "_encode_y_val",
    "_get_loss",
    "_get_small_trainset",
    "_predict_iterations",
    "_print_iteration_stats",
    "_raw_predict",
    "_should_stop",
)
PRIVATE_METHODS = {
    "HistGradientBoostingClassifier": _BOOSTING,
    "HistGradientBoostingRegressor": _BOOSTING,
    "MLPClassifier": (*_MLP, "_predict"),
    "MLPRegressor": _MLP,
    "KMeans": (
        "_check_params_vs_input",
        "_check_test_data",
        "_init_centroids",
        "_transform",
        "_validate_center_shape",
    ),
    "PCA": ("_fit", "_transform"),
    "NearestNeighbors": ("_fit",),
    "KNeighborsClassifier": ("_fit",),
    "KNeighborsRegressor": ("_fit",),
}
"""The private methods that our subclasses override or call. A test checks that they exist.

The MLP also keeps ``_optimizer``, ``_random_state``, ``_label_binarizer``, ``_best_coefs``,
``_best_intercepts`` and ``_no_improvement_count`` as scikit-learn does, so that ``to_sklearn()``
can go on training. Neighbour searches read ``_fit_X``, and stand in for ``_tree`` under
``_fit_method``. KMeans reads ``_n_init``, and sets ``_tol``, ``_n_threads`` and
``_n_features_out``. PCA sets ``_fit_svd_solver``. Boosting reads ``_bin_mapper``, ``_loss``,
``_random_seed`` and ``_feature_subsample_rng``, extends ``_predictors`` and clears ``_in_fit``.
"""


def validate_parameters(estimator: Any) -> None:
    """What scikit-learn's own ``fit`` methods begin with."""
    if not get_config()["skip_parameter_validation"]:
        estimator._validate_params()


def search_fit_with(parallel: type) -> Callable[..., Any]:
    """Return scikit-learn's ``fit`` for searches, running its tasks on this ``Parallel`` class.

    Each task is a call of ``_fit_and_score``. This is a new function object over the same code, so
    scikit-learn's own searches are untouched.
    """
    fit = inspect.unwrap(BaseSearchCV.fit)
    names = fit.__globals__ | {"Parallel": parallel}
    rebound = types.FunctionType(fit.__code__, names, None, fit.__defaults__, fit.__closure__)
    wrapped = functools.update_wrapper(rebound, fit)
    return fit_context(prefer_skip_nested_validation=False)(wrapped)  # type: ignore[no-any-return]


def is_builtin_scorer(scorer: Any) -> bool:
    """Whether the scorer only passes X to one of the estimator's methods."""
    if isinstance(scorer, _MultimetricScorer):
        return all(map(is_builtin_scorer, scorer._scorers.values()))
    ours = type(scorer).__module__.startswith("sklearn.")
    return ours and isinstance(scorer, _BaseScorer | _PassthroughScorer)


def only_predicts(scorer: Any) -> bool:
    """Whether the scorer calls no method of the estimator but ``predict`` or ``score``."""
    if isinstance(scorer, _MultimetricScorer):
        return all(map(only_predicts, scorer._scorers.values()))
    return is_builtin_scorer(scorer) and (
        isinstance(scorer, _PassthroughScorer) or scorer._response_method == "predict"
    )


def metric_names(scorer: Any) -> list[str] | None:
    """The names of a scorer's several metrics, if they are known before it is called."""
    return list(scorer._scorers) if isinstance(scorer, _MultimetricScorer) else None


def labels_by_sklearn(X: Any, centres: Any, threads: int) -> Any:
    """What ``KMeans.predict`` returns, for an ``X`` that is validated already."""
    weights = np.ones(len(X), X.dtype)
    return _labels_inertia_threadpool_limit(X, weights, centres, threads, return_inertia=False)


@contextlib.contextmanager
def logistic_callbacks(
    estimator: Any, X: Any, y: Any, sample_weight: Any, weights: Any, start: Any
) -> Iterator[Callable[[Any], None]]:
    """Call the hooks as ``LogisticRegression.fit`` does.

    Yields a function that takes each iteration's (features + 1, outputs) parameters. ``weights``
    include the classes' weights.
    """
    if not any(hasattr(estimator, name) for name in CALLBACK_STATE):
        yield lambda _: None
        return
    given, combined = (
        None if w is None else {"sample_weight": w} for w in (sample_weight, weights)
    )
    used, classes = slice(None if estimator.fit_intercept else -1), len(estimator.classes_)
    with callback_management_context(estimator):
        context = estimator._init_callback_context(max_subtasks=max(estimator.max_iter, 1) + 1)
        context.call_on_fit_task_begin(estimator=estimator, X=X, y=y, metadata=given)
        bridge = _LbfgsCallbackBridge(
            context,
            estimator,
            X,
            y,
            combined,
            start[used].ravel(),
            n_classes=classes,
            is_binary=classes == 2,
            fit_intercept=estimator.fit_intercept,
            coefs_order="K",
            xp=np,
            device_=None,
        )
        yield lambda parameters: bridge(parameters[used].ravel())
        bridge.close()
        context.call_on_fit_task_end(
            estimator=estimator, X=X, y=y, metadata=given, reconstruction_attributes={}
        )


def forget_fit_requests(estimator: Any, names: tuple[str, ...]) -> None:
    if hasattr(estimator, "_metadata_request"):
        for name in names:
            estimator._metadata_request.fit.requests.pop(name, None)


def takes_sample_weight(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    parameters = inspect.signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def callback_context(estimator: Any, subtasks: int) -> Any:
    return estimator._init_callback_context(max_subtasks=subtasks)


def has_callbacks(estimator: object) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def check_lbfgs_result(result: Any, max_iter: int, advice: str | None = None) -> int:
    """Give scikit-learn's warning if L-BFGS did not converge, and return its iterations."""
    return int(_check_optimize_result("lbfgs", result, max_iter, advice))


def logistic_objective(
    X: Any, labels: Any, weights: Any, outputs: int, strength: float
) -> Callable[[Any], tuple[float, Any]]:
    """The penalised mean loss and its gradient in float64, of (features + 1, outputs) values."""
    base = HalfBinomialLoss() if outputs == 1 else HalfMultinomialLoss(n_classes=outputs)
    loss = LinearModelLoss(base, fit_intercept=True)
    total = len(X) if weights is None else weights.sum()

    def evaluate(parameters: Any) -> tuple[float, Any]:
        def terms(part: slice) -> list[Any]:
            own = None if weights is None else weights[part]
            share = (part.stop - part.start if own is None else own.sum()) / total
            if share == 0:
                return [np.zeros(()), np.zeros(parameters.size)]
            block, targets = np.asarray(X[part], float), labels[part].astype(float)
            found = loss.loss_gradient(parameters.ravel(), block, targets, own, strength)
            return [share * term for term in found]

        # In blocks, so that X is never widened whole.
        value, gradient = sum_over_blocks(terms, *X.shape, heavy=False)
        return float(value), gradient.reshape(parameters.shape)

    return evaluate


def request_owner(estimator: object) -> object:
    """The estimator that these metadata requests refer back to. In a clone, it is the original."""
    return getattr(getattr(estimator, "_metadata_request", None), "owner", estimator)
