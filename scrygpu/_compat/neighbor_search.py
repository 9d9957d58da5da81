"""Searches the rows of a fitted ``NeighborsBase``, for the neighbour estimators and for DBSCAN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.neighbors import VALID_METRICS, NearestNeighbors

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.matrix import CachedMatrix
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.sparse_index import SparseIndex, SparseQueryIndex
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._compat.private import common
from scrygpu._compat.quick_checks import seems_finite
from scrygpu._compat.steps import on_device, plain_class
from scrygpu._dispatch.placement import effective_device
from scrygpu._dispatch.route import Route, by_sklearn, refusal
from scrygpu._dispatch.sparse_rows import without_repeats
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import check_result_fits, result_fits
from scrygpu._runtime.program import Device
from scrygpu.ops._array import Array

# Up to here a tree visits so few rows that no scan of them all can compete.
_TREE_DIMENSIONS = 8
_TRIAL_QUERIES = 32
_SPARSE_METRICS = ("euclidean", "l2", "cosine")


def resident_rows(e: Any, X: Any, *, reset: bool) -> CachedMatrix | None:
    """Check an ``Array`` and return its rows, if a scan can search them where they lie."""
    if not isinstance(X, Array) or effective_device(e.device) == "cpu":
        return None
    scans = Metric.parse(e.metric, e.metric_params or {}) and e.metric in VALID_METRICS["brute"]
    if reset and not (scans and e.algorithm in ("auto", "brute")):
        return None
    matrix = on_device(e, X, reset=reset)
    return CachedMatrix(matrix.gpu, matrix.tensor) if matrix else None


def fit_rows(e: Any, X: Any, y: Any = None, plain_fit: Any = None) -> None:
    """Run scikit-learn's fit, or ``plain_fit``. Rows on a GPU stay there, and so get no tree."""
    fit, algorithm = plain_fit or plain_class(type(e)).fit, e.algorithm
    if isinstance(X, CachedMatrix):
        e.algorithm = "brute"
        fit(e, np.zeros((len(X), 1)), y)
        e.algorithm, e._fit_X, e.n_features_in_ = algorithm, X, X.shape[1]
    else:
        with config_context(assume_finite=_are_finite(X, y)):
            fit(e, X, y)
        if issparse(getattr(e, "_fit_X", None)) and e.effective_metric_ != "precomputed":
            e._fit_X = without_repeats(e._fit_X)


def _are_finite(X: Any, y: Any) -> bool:
    """Check plain arrays in about half of scikit-learn's time, which is all of a scan's fit."""
    is_plain = type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.flags.forc
    has_plain_y = y is None or (type(y) is np.ndarray and y.dtype.kind in "biuU")
    return get_config()["assume_finite"] or (
        is_plain and has_plain_y and seems_finite(X, threaded=False)
    )


def index_of(e: Any) -> Index | SparseIndex | str:
    """Return an index of the fitted rows, or the reason why only scikit-learn can search them."""
    for name in ("_fit_X", "_fit_method", "_tree", *["_y"] * is_classifier(e)):
        if not hasattr(e, name):
            return f"this scikit-learn keeps no {name}, which scrygpu relies on; upgrade scrygpu"
    if reason := common.missing:
        return reason
    if getattr(e, "_borrows_tree", False):
        return "a tree that was passed to fit is CPU-only; pass the rows to use the GPU"
    if metric := Metric.parse(e.effective_metric_, e.effective_metric_params_):
        if not issparse(e._fit_X):
            return Index(e._fit_X, metric)
        return _sparse_problem(e) or SparseIndex(e._fit_X, metric)
    extra = " with these metric_params" if e.metric_params else ""
    return f"metric={e.metric!r}{extra} is CPU-only; metric='euclidean' can use the GPU"


def for_sparse_queries(e: Any, index: Index) -> SparseQueryIndex | str:
    """Return a dense index as sparse queries can use it, or the reason why they cannot."""
    if e._tree is not None:
        return "sparse input cannot be looked up in a tree; set algorithm='brute'"
    return _sparse_problem(e) or SparseQueryIndex(index)


def _sparse_problem(e: Any) -> str | None:
    if e.effective_metric_ in _SPARSE_METRICS:
        return None
    return f"sparse input with metric={e.effective_metric_!r} is CPU-only; 'cosine' can use the GPU"


def sparse_routes(
    index: SparseIndex | SparseQueryIndex,
    search: Callable[[Device], Any],
    plain: Callable[[], Any],
    queries: int,
    k: int = 1,
    slower: str | None = None,
) -> list[Route[Any]]:
    """Return the routes of a search on a GPU, and of ``plain``, which is scikit-learn's."""
    on_gpu, on_cpu = index.costs(queries, k)
    refused = refusal(index.gpu_problem(k), slower=slower)
    return [Route("gpu", on_gpu, search, refusal=refused), by_sklearn(plain, on_cpu)]


def search_routes(
    e: Any,
    index: Index,
    search: Callable[[Device, TreeSearch | None], Any],
    queries: int,
    k: int = 1,
    slower: str | None = None,
) -> list[Route[Any]]:
    """Return the routes of ``search``. On the CPU it is given the fitted tree, if there is one."""
    (on_gpu, on_cpu), (rows, width), tree, method = index.costs(queries, k), index.shape, None, ""
    if e._tree is not None:
        tree = TreeSearch(e._tree, index, effective_n_jobs(e.n_jobs))
        method = f"scikit-learn's {e._fit_method}"
        if e.algorithm != "auto":
            slower = f"algorithm={e.algorithm!r} was asked for; set 'auto' to allow the GPU"
        elif width <= _TREE_DIMENSIONS:
            slower = f"a tree is faster in {width} dimensions; nothing to change"
        # A tree's best case, on data that fills few of its dimensions.
        visited = min(rows, 60 * 1.5 ** min(width, 64) + 4 * k)
        on_cpu = Cost(host_seconds=queries * visited * width * 1e-9)
    refused = refusal(index.gpu_problem(k), slower=slower)
    return [
        Route("gpu", on_gpu, lambda gpu: search(gpu, None), refusal=refused),
        Route("cpu", on_cpu, lambda cpu: search(cpu, tree), method),
    ]


def check_radius_result_fits(op: str, e: Any, X: Any, radius: Any, *, distances: bool) -> None:
    """Try scikit-learn's search on a few queries, and refuse it if its result would not fit."""
    each, plain = 16 if distances else 8, NearestNeighbors()
    vars(plain).update(vars(e), n_jobs=None)
    vars(plain).pop("feature_names_in_", None)
    try:
        X = e._fit_X if X is None else X
        queries = common.count_rows(X)
        # Precomputed distances are in memory already, and no fewer than the neighbours.
        if result_fits(each * queries * e.n_samples_fit_) or e.metric == "precomputed":
            return
        picked = np.random.default_rng(0).integers(queries, size=_TRIAL_QUERIES)
        sample = X.tocsr()[picked] if issparse(X) else np.asarray(common.pick_rows(X, picked))
        counts = [
            len(plain.radius_neighbors(sample[i : i + 1], own, return_distance=False)[0])
            for i, own in enumerate(np.broadcast_to(radius, queries)[picked])
        ]
    except (TypeError, ValueError, AttributeError, ImportError):
        return  # the search words an error in the input, and needs none of these private names
    # One or two crowded queries may be all that there are.
    total = float(np.minimum(counts, sorted(counts)[-3]).mean()) * queries
    check_result_fits(op, f"about {total:.2g} neighbours", each * total)
