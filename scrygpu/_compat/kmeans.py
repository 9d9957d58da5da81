"""The steps of KMeans."""

import functools
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.kmeans import conditioning, costs
from scrygpu._algorithms.kmeans.fixed_point import FixedPointMatrix
from scrygpu._algorithms.kmeans.lloyd import Clustering, lloyd
from scrygpu._algorithms.kmeans.nearest import narrow_distances
from scrygpu._algorithms.kmeans.passes import GpuPasses, Passes, gpu_problem
from scrygpu._algorithms.kmeans.seeding import choose_seeds
from scrygpu._algorithms.kmeans.sparse_matrix import SparseMatrix
from scrygpu._algorithms.kmeans.sparse_passes import SparsePasses, sparse_distances
from scrygpu._algorithms.kmeans.sums import inertia, mean_variance
from scrygpu._algorithms.neighbors.matrix import on_host
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import (
    check_matrix_fits,
    distance_costs,
    distance_matrix,
)
from scrygpu._compat.kmeans_host import inertia_on_host, labels_on_host
from scrygpu._compat.kmeans_starts import (
    Solver,
    attributes,
    best_of_starts,
    count_starts,
    private,
    sklearn_solver,
)
from scrygpu._compat.private import common
from scrygpu._compat.progress import Reporter
from scrygpu._compat.quick_checks import is_plain_matrix, seems_finite
from scrygpu._compat.sklearn_warnings import warn_as_sklearn
from scrygpu._compat.steps import copy_with, fitted, fitting, leave_to_sklearn, on_device, run
from scrygpu._dispatch.route import Route, by_sklearn, refusal
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._dispatch.sparse_rows import without_repeats
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

Estimator = TypeVar("Estimator")

_NARROW = 3
_INPUT = {"accept_sparse": "csr", "accept_large_sparse": False, "dtype": [np.float64, np.float32]}


def fit(estimator: Estimator, X: Any, sample_weight: Any, y: Any = None) -> Estimator:
    """Cluster the rows. ``y`` is only for callbacks, which may score by it."""
    reporter = Reporter(estimator, X, y, sample_weight)
    with fitting(estimator) as e, reporter.reporting(e, count_starts(e)):
        X = _checked(e, X, reset=True)
        if reason := private.missing:
            call = functools.partial(_fit_by_sklearn, e, X, sample_weight, reporter)
            leave_to_sklearn(e, "fit", reason, call)
        elif best := run(e, "fit", _fit_routes(e, X, sample_weight, reporter), X):
            _store(e, best, X.dtype)
    return estimator


def fit_transform(estimator: Any, X: Any, sample_weight: Any) -> Any:
    """Refuse a result that cannot fit in memory, before the fit is spent on it."""
    if len(getattr(X, "shape", ())) == 2 and isinstance(estimator.n_clusters, Integral):
        rows, count = X.shape[0], int(estimator.n_clusters)
        dtype = np.dtype(np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64)
        what = f"a {rows:,} x {count:,} matrix of {dtype}"
        check_result_fits("KMeans.fit_transform", what, rows * count * dtype.itemsize)
    return transform(estimator.fit(X, sample_weight=sample_weight), X)


def predict(estimator: Any, X: Any) -> Any:
    e, rows = _for_prediction(estimator, X)

    def plain() -> Any:
        return KMeans.predict(*_for_sklearn(e, X, rows))

    def serve(device: Device) -> Any:
        return _nearest(e, device, SparseMatrix(rows) if issparse(rows) else rows)

    return _run_on_centres(e, "predict", rows, serve, plain)


def score(estimator: Any, X: Any, sample_weight: Any) -> float:
    e, rows = _for_prediction(estimator, X)
    weights = common.check_sample_weight(sample_weight, rows, dtype=np.float64)

    def plain() -> Any:
        return KMeans.score(*_for_sklearn(e, X, without_repeats(rows)), sample_weight=sample_weight)

    def serve(device: Device) -> float:
        own, centres = _for_sums(device, rows), e.cluster_centers_
        measure = inertia if device.is_gpu else inertia_on_host
        return -measure(own, weights, centres, _nearest(e, device, own))

    return float(_run_on_centres(e, "score", rows, serve, plain))


def transform(estimator: Any, X: Any) -> Any:
    e, X = _for_prediction(estimator, X)
    centres = e.cluster_centers_
    dtype = np.result_type(X.dtype, centres.dtype)

    def measure(device: Any) -> Any:
        check_matrix_fits(X.shape[0], len(centres), dtype)
        if issparse(X) and device.is_gpu:
            return sparse_distances(device, SparseMatrix(X), centres, dtype)
        if issparse(X):
            return euclidean_distances(without_repeats(X), centres)
        if not device.is_gpu and X.shape[1] <= _NARROW:
            return narrow_distances(np.asarray(X), centres, dtype)
        return distance_matrix(device, Metric(), X, centres, dtype)

    if issparse(X):
        on_gpu, on_cpu = costs.sparse_predict_costs(X, len(centres), distances=True)
        routes = [Route("gpu", on_gpu, measure), Route("sklearn", on_cpu, measure, "scikit-learn")]
        return run(e, "transform", routes)
    on_gpu, on_cpu = distance_costs(Metric(), len(X), *centres.shape)
    refused = refusal(Metric().gpu_problem(X.shape[1]))
    routes = [Route("gpu", on_gpu, measure, refusal=refused), Route("cpu", on_cpu, measure)]
    return run(e, "transform", routes, X, threshold="distances")


def _checked(e: Any, X: Any, *, reset: bool) -> Any:
    return on_device(e, X, reset=reset) or validate_data(e, X, reset=reset, order="C", **_INPUT)


def _for_sums(device: Device, X: Any) -> Any:
    """Return X where its float64 sums are to be taken: on this GPU if it lies there."""
    if issparse(X):
        return SparseMatrix(X)
    return FixedPointMatrix(X) if isinstance(X, DeviceMatrix) and X.gpu is device else on_host(X)


def _for_prediction(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator with floats for centres, however they were assigned, and X checked."""
    e = fitted(estimator)
    is_plain = not issparse(X) and is_plain_matrix(e, X) and X.flags.c_contiguous
    if not (is_plain and (get_config()["assume_finite"] or seems_finite(X, threaded=False))):
        X = _checked(e, X, reset=False)
    centres = e.cluster_centers_
    is_array = isinstance(centres, np.ndarray) and centres.flags.c_contiguous
    if not (is_array and centres.dtype.char in "fd" and centres.shape[1:] == X.shape[1:]):
        centres = check_array(centres, dtype=_INPUT["dtype"], order="C", input_name="centres")
        if centres.shape[1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, and the centres {centres.shape[1]}.")
        e = copy_with(e, cluster_centers_=centres)
    return e, X


def _threads(e: Any) -> int:
    """Return the fit's number of threads, or fewer in a forked child."""
    now = 1 if common.missing else common.openmp_threads()
    return int(min(getattr(e, "_n_threads", now), now))


def _for_sklearn(e: Any, X: Any, rows: Any) -> tuple[Any, Any]:
    """Return a copy of the estimator and its input, in one dtype. ``rows`` is X once checked."""
    if issparse(rows):
        X = rows = rows.astype(conditioning.dtype_for_sparse(rows, e.cluster_centers_), copy=False)
    centres = e.cluster_centers_.astype(rows.dtype, copy=False)
    return copy_with(e, _n_threads=_threads(e), cluster_centers_=centres), X


def _run_on_centres(e: Any, method: str, X: Any, serve: Any, plain: Any) -> Any:
    """Execute a method that assigns rows to the fitted centres."""
    if reason := private.missing:
        return leave_to_sklearn(e, method, reason, plain)
    count = len(e.cluster_centers_)
    on_gpu, on_cpu = (costs.sparse_predict_costs if issparse(X) else costs.predict_costs)(X, count)
    other = by_sklearn(plain, on_cpu) if issparse(X) else Route("cpu", on_cpu, serve)
    return run(e, method, [_gpu_route(X, count, on_gpu, serve), other], X)


def _gpu_route(X: Any, count: int, cost: Cost, serve: Any) -> Route[Any]:
    # A sparse row's width costs a GPU no rounds.
    refused = refusal(gpu_problem(count, 1 if issparse(X) else X.shape[1]))
    return Route("gpu", cost, serve, refusal=refused)


def _gpu_passes(gpu: Device, X: Any, count: int, *, seeding: bool) -> Passes:
    kind = SparsePasses if isinstance(X, SparseMatrix) else GpuPasses
    return kind(gpu, X, count, seeding=seeding)


def _nearest(e: Any, device: Device, X: Any) -> Any:
    centres = e.cluster_centers_
    if device.is_gpu:
        passes = _gpu_passes(device, X, len(centres), seeding=False)
        passes.assign(centres)
        return passes.labels
    return labels_on_host(np.asarray(X), centres, _threads(e))


def _fit_routes(e: Any, X: Any, sample_weight: Any, reporter: Reporter) -> list[Route[Any]]:
    if X.shape[0] < e.n_clusters:
        e._check_params_vs_input(X)  # raises, before any device is opened
    weights = common.check_sample_weight(sample_weight, X, dtype=np.float64)
    seeding = isinstance(e.init, str) and e.init == "k-means++"

    def serve(device: Device) -> Clustering | None:
        if issparse(X) and not device.is_gpu:
            rows = without_repeats(X)
            _fit_by_sklearn(e, rows, sample_weight, reporter, conditioning.dtype_for_sparse(rows))
            return None
        rows, origin = _for_sums(device, X), np.zeros(1)
        if not device.is_gpu and (dtype := conditioning.dtype_for_fit(rows, e.n_clusters)):
            _fit_by_sklearn(e, rows, sample_weight, reporter, dtype)
            return None
        if not issparse(X):
            rows, origin = conditioning.without_far_offsets(rows)
        if device.is_gpu:
            passes = _gpu_passes(device, rows, e.n_clusters, seeding=seeding)
        else:
            note_float64_step(
                "X's offsets or outliers need a slower, exact search; centre and clip X"
            )
            passes = Passes(rows)
        return best_of_starts(e, _solver(e, passes, origin, weights), X.dtype, reporter)

    estimate = costs.sparse_fit_costs if issparse(X) else costs.fit_costs
    on_gpu, on_cpu = estimate(X, e.n_clusters, e.max_iter, count_starts(e), seeding)
    other = Route("cpu", on_cpu, serve, "scikit-learn's KMeans")
    return [_gpu_route(X, e.n_clusters, on_gpu, serve), other]


def _store(e: Any, best: Clustering, dtype: Any) -> None:
    if (distinct := np.count_nonzero(np.bincount(best.labels))) < e.n_clusters:
        warn_as_sklearn(
            KMeans,
            f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
            f"({e.n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
        )
    vars(e).update(attributes(best, dtype))


def _fit_by_sklearn(
    e: Any, X: Any, sample_weight: Any, reporter: Reporter, dtype: Any = None
) -> None:
    if dtype and dtype != X.dtype:
        note_float64_step("float32 would lose the detail in X, so it is widened; centre X")
    names, X = getattr(e, "feature_names_in_", None), X if issparse(X) else np.asarray(X)
    # Without copy_x it centres X in place, and undoes that only up to rounding.
    own = X.astype(dtype or X.dtype, copy=not (e.copy_x or issparse(X)))
    if (reporter.has_callbacks or reporter.has_logged) and not private.missing:
        solver = sklearn_solver(e, own, sample_weight)
        _store(e, best_of_starts(e, solver, X.dtype, reporter), X.dtype)
    else:
        # X has been checked, but centres and weights that are given have not, in its dtype.
        is_checked = (isinstance(e.init, str) and sample_weight is None) or None
        with config_context(assume_finite=is_checked, skip_parameter_validation=True):
            KMeans.fit(e, own, sample_weight=sample_weight)
    if names is not None:
        e.feature_names_in_ = names
    e.cluster_centers_ = e.cluster_centers_.astype(X.dtype, copy=False)
    if dtype == np.float32 and not issparse(X) and len(X) > conditioning.LONG_SUM:
        weights = common.check_sample_weight(sample_weight, X, dtype=np.float64)
        e.inertia_ = inertia_on_host(X, weights, e.cluster_centers_, e.labels_)


def _solver(e: Any, passes: Passes, origin: HostArray, weights: HostArray) -> Solver:
    """Return our float64 iteration, for rows that are measured from ``origin``."""
    X, count, random = passes.X, e.n_clusters, check_random_state(e.random_state)
    if isinstance(X, SparseMatrix):
        e._check_params_vs_input(X.csr)
    else:
        # A stand-in with enough rows, because it would take the variance of X in X's dtype.
        e._check_params_vs_input(np.zeros((count, 1)))
        e._tol = e.tol and e.tol * mean_variance(X)
    e._n_threads = common.openmp_threads()

    def start() -> Any:
        first = _first_centres(e, passes, origin, weights, random).astype(np.float64)
        return lloyd(passes, weights, first, e.max_iter, e._tol)

    return Solver(start, lambda: passes.labels, functools.partial(inertia, X, weights), origin)


def _first_centres(
    e: Any, passes: Passes, origin: HostArray, weights: HostArray, random: Any
) -> Any:
    X = passes.X
    if callable(e.init) and isinstance(X, SparseMatrix):
        return e._init_centroids(X.for_users(), None, e.init, random, weights)
    if callable(e.init):
        # scikit-learn shows it centred data, and takes its answer to be centred too.
        X = on_host(X)
        mean = X.mean(axis=0, dtype=np.float64)
        return mean + e._init_centroids(X - mean, None, e.init, random, weights)
    if not isinstance(e.init, str):
        centres = check_array(e.init, dtype=np.float64, order="C")
        e._validate_center_shape(X, centres)
        return centres - origin
    if e.init == "random":
        return e._init_centroids(X, None, e.init, random, weights)
    return X[np.array(choose_seeds(passes, weights, e.n_clusters, random))]
