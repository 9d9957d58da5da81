"""The steps of ``silhouette_samples`` and ``silhouette_score``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config, metrics
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_random_state, check_X_y
from sklearn.utils._param_validation import validate_parameter_constraints

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.silhouette.clusters import Clusters
from scrygpu._algorithms.silhouette.gpu_sums import gpu_cost, means_on_gpu, why_float64
from scrygpu._algorithms.silhouette.host_sums import host_cost, means_on_host
from scrygpu._algorithms.silhouette.moments import has_closed_form, means_from_moments, moments_cost
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import note_download, on_host, why_sklearn
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import SPARSE, Op, Route, by_sklearn, no_gpu, refusal
from scrygpu._runtime.program import HostArray

_names = PrivateNames(check_label_count="metrics.cluster._unsupervised:check_number_of_labels")
# For these scikit-learn's silhouettes of float32 rows are float32. SciPy computes the rest.
_KEEP_FLOAT32 = ("euclidean", "l2", "cosine")
# The metrics that take sparse rows, and up to how many features a dense copy is quicker anyway.
_NARROW = dict.fromkeys(_KEEP_FLOAT32, 512) | dict.fromkeys(("manhattan", "cityblock", "l1"), 16)
_SMALL, _VALUES_PER_ENTRY = 2**22, 6
# They say how scikit-learn works, and not what it computes.
_RESOURCES = ("n_jobs", "working_memory")


def samples(X: Any, labels: Any, metric: Any, device: str, kwds: dict[str, Any]) -> Any:
    """Return each row's silhouette. ``kwds`` are the metric's arguments."""

    def plain(X: Any, labels: Any) -> Any:
        return metrics.silhouette_samples(X, labels, metric=metric, **kwds)

    def finish(values: HostArray, dtype: Any) -> HostArray:
        return values.astype(dtype) if dtype == np.float32 and metric in _KEEP_FLOAT32 else values

    return _serve("silhouette_samples", X, labels, metric, device, kwds, plain, finish)


def score(X: Any, labels: Any, metric: Any, device: str, kwds: dict[str, Any], **draws: Any) -> Any:
    """Return the mean silhouette. ``draws`` are ``sample_size`` and ``random_state``."""

    def plain(X: Any, labels: Any) -> Any:
        return metrics.silhouette_score(X, labels, metric=metric, **draws, **kwds)

    def finish(values: HostArray, _: Any) -> float:
        return float(values.mean())

    return _serve("silhouette_score", X, labels, metric, device, kwds, plain, finish, **draws)


def _serve(
    name: str,
    X: Any,
    labels: Any,
    metric: Any,
    device: str,
    kwds: dict[str, Any],
    plain: Callable[[Any, Any], Any],
    finish: Callable[[HostArray, Any], Any],
    sample_size: Any = None,
    random_state: Any = None,
) -> Any:
    op, given = Op(name, "silhouette"), X
    X, labels = on_host(X), on_host(labels)
    arguments = {key: value for key, value in kwds.items() if key not in _RESOURCES}
    own = Metric.parse(metric, arguments)
    reason = why_sklearn(_names) if _suits_dense(X, metric) else SPARSE
    # To the neighbours an argument of None is no argument, but SciPy may refuse it.
    if own is None or any(value is None for value in arguments.values()):
        extra = f" with {sorted(arguments)}" if arguments else ""
        reason = f"metric={metric!r}{extra} is CPU-only; metric='euclidean' can use the GPU"
    if reason:
        return execute(op, [no_gpu(reason), by_sklearn(lambda: plain(X, labels))], device)[0]
    assert own is not None

    draws = {"sample_size": sample_size, "random_state": random_state}
    _check_arguments(name, kwds, X=X, labels=labels, metric=metric, **draws)
    X, labels = check_X_y(X, labels, accept_sparse="csr")
    if sample_size is not None:
        drawn = check_random_state(random_state).permutation(X.shape[0])[: int(sample_size)]
        X, labels = X[drawn], labels[drawn]
    X = X.toarray() if issparse(X) else X
    codes = LabelEncoder().fit_transform(labels)
    (rows, width), count = X.shape, int(codes.max()) + 1
    _names.check_label_count(count, rows)
    if has_closed_form(own, rows, count):
        on_cpu, cpu_cost = means_from_moments, moments_cost(rows, width, count)
    else:
        on_cpu, cpu_cost = means_on_host, host_cost(own, rows, width)

    def compute(chosen: Any) -> HostArray:
        note_download(given, "float64 checks the rows' range")
        clusters = Clusters(own, X, codes)
        means = means_on_gpu(chosen, clusters) if chosen.is_gpu else on_cpu(clusters)
        return clusters.silhouettes(*means)

    refused = refusal(float64=why_float64(own)) or refusal(own.gpu_problem(width))
    routes = [
        Route("gpu", gpu_cost(own, X), compute, refusal=refused),
        Route("cpu", cpu_cost, compute),
    ]
    return finish(execute(op, routes, device)[0], X.dtype)


def _suits_dense(X: Any, metric: Any) -> bool:
    """Whether ``X`` is dense, or a dense copy costs little memory and no time."""
    if not issparse(X):
        return True
    if X.ndim != 2 or not isinstance(metric, str) or metric not in _NARROW:
        return False
    size = X.shape[0] * X.shape[1]
    is_small = size <= _SMALL and X.shape[1] <= _NARROW[metric]
    return bool(is_small or size <= _VALUES_PER_ENTRY * X.nnz)


def _check_arguments(name: str, kwds: dict[str, Any], **given: Any) -> None:
    """Raise scikit-learn's errors for arguments of the wrong type or range."""
    if not get_config()["skip_parameter_validation"]:
        constraints = getattr(getattr(metrics, name), "_skl_parameter_constraints", {})
        validate_parameter_constraints(constraints, given, name)
    if resources := {key: kwds[key] for key in _RESOURCES if key in kwds}:
        next(metrics.pairwise_distances_chunked([[0.0]], **resources))
