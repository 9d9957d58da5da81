"""The steps of HDBSCAN."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.cluster import HDBSCAN
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import KDTree
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.density import hdbscan_costs
from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._compat.private import PrivateNames, common
from scrygpu._compat.sklearn_warnings import warn_as_sklearn
from scrygpu._compat.steps import (
    copy_with,
    fitting,
    leave_to_sklearn,
    note_download,
    on_host,
    plain_class,
    run,
    why_sklearn,
)
from scrygpu._dispatch.route import SPARSE, Route, by_sklearn, refusal
from scrygpu._runtime import jit
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.host import check_result_fits, result_fits
from scrygpu._runtime.program import Device, HostArray

NAMES = PrivateNames(
    edge_dtype="cluster._hdbscan._linkage:MST_edge_dtype",
    single_linkage="cluster._hdbscan.hdbscan:_process_mst",
    outliers="cluster._hdbscan.hdbscan:_OUTLIER_ENCODING",
    tree_metrics="cluster._hdbscan.hdbscan:FAST_METRICS",
)
_TOO_LITTLE_WORK = "scikit-learn, which is as quick here"
_MEDOID_MIB = 16
# Up to here scikit-learn may store its matrix of distances, which then takes 32 MiB.
_MOST_PAIRED_ROWS = 2048
_SPARSE_METRICS = ("euclidean", "l2", "cosine", "manhattan", "cityblock", "l1")
# A dense copy of sparse rows serves if they are this narrow, or this full.
_NARROW, _VALUES_PER_ENTRY = 512, 6

Estimator = TypeVar("Estimator")


class _Result(NamedTuple):
    linkage: HostArray
    labels: HostArray
    probabilities: HostArray


def fit(estimator: Estimator, X: Any) -> Estimator:
    with fitting(estimator) as e:
        note_download(X, "float64 measures every row's neighbours")
        X = on_host(X)
        metric = (why_sklearn(NAMES) if _suits_dense(e, X) else SPARSE) or _metric_of(e)
        if isinstance(metric, str):
            leave_to_sklearn(e, "fit", metric, lambda: _fit_unchecked(e, X))
        else:
            _fit_dense(e, X, metric)
    return estimator


def _suits_dense(e: Any, X: Any) -> bool:
    """Whether ``X`` is dense, or a dense copy is a better choice than the matrix of distances."""
    if not issparse(X):
        return True
    if X.ndim != 2 or e.metric not in _SPARSE_METRICS or e.algorithm not in ("auto", "brute"):
        return False
    rows, width = map(int, X.shape)
    is_cheap = width <= _NARROW or rows * width <= _VALUES_PER_ENTRY * X.nnz
    return (is_cheap or not result_fits(8 * rows**2)) and result_fits(16 * rows * width)


def _metric_of(e: Any) -> Metric | str:
    """Return the metric, or the reason why scikit-learn must measure it or refuse it."""
    params = e.metric_params or {}
    metric = Metric.parse(e.metric, params)
    if _stores_pairs(e):
        is_valid = e.metric != "infinity" and e.algorithm in ("auto", "brute")
    else:
        is_valid = e.metric in KDTree.valid_metrics and (e.metric != "minkowski" or "p" in params)
    # To the neighbours an argument of None is no argument, but here scikit-learn may refuse it.
    if metric and metric.p >= 1 and is_valid and all(x is not None for x in params.values()):
        return metric
    extra = " with these settings" if params or metric else ""
    return f"metric={e.metric!r}{extra} is CPU-only; metric='euclidean' can use the GPU"


def _stores_pairs(e: Any) -> bool:
    """Whether scikit-learn would make the matrix of all distances of dense rows."""
    return e.algorithm == "brute" or e.metric not in NAMES.tree_metrics


def _fit_unchecked(e: Any, X: Any) -> None:
    if not NAMES.missing and e.metric != "precomputed" and (issparse(X) or _stores_pairs(e)):
        rows = common.count_rows(X) if hasattr(X, "__len__") else 0
        check_result_fits("HDBSCAN.fit", "scikit-learn's matrix of distances", 8 * rows**2)
    plain_class(type(e)).fit(e, X)


def _fit_dense(e: Any, given: Any, metric: Metric) -> None:
    if e.copy == "warn":
        message = "The default value of `copy` will change from False to True in 1.10."
        warn_as_sklearn(HDBSCAN, f"{message} Set `copy` to silence this warning.", FutureWarning)
    floats = [np.float64, np.float32]
    X = validate_data(e, given, accept_sparse=["csr", "lil"], ensure_all_finite=False, dtype=floats)
    e._raw_data, e._metric_params = X, e.metric_params or {}
    # scikit-learn takes sparse rows by brute force, where alpha has another meaning.
    settings = {"algorithm": "brute"} if issparse(X) else {}
    X = X.toarray() if issparse(X) else X
    e._min_samples = e.min_cluster_size if e.min_samples is None else e.min_samples
    sums = None
    if not np.isfinite(X).all():
        with np.errstate(over="ignore", invalid="ignore"):
            sums = X.sum(axis=1, dtype=np.float64)
        X = X[np.isfinite(sums)]
    if len(X) == 1:
        raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
    if e._min_samples > len(X):
        raise ValueError(
            f"min_samples ({e._min_samples}) must be at most the number of samples in X ({len(X)})"
        )
    effective_n_jobs(e.n_jobs)  # which refuses zero
    result = run(e, "fit", _routes(copy_with(e, **settings), X, metric))
    if e.store_centers:
        _store_centres(e, X, metric, result)
    whole = result if sums is None else _with_outliers(result, sums)
    e._single_linkage_tree_, e.labels_, e.probabilities_ = whole


def _routes(e: Any, X: HostArray, metric: Metric) -> list[Route[_Result]]:
    (rows, width), stores_pairs = X.shape, _stores_pairs(e)
    by_tree = hdbscan_costs.tree_pays(X, metric, e._min_samples)
    length = hdbscan_costs.list_length(rows, e._min_samples, by_tree=False)
    check_result_fits("HDBSCAN.fit", f"{length:,} neighbours of each row", 16 * rows * length)

    def ours(device: Device) -> _Result:
        return _cluster(e, device, X, metric, by_tree=by_tree and not device.is_gpu)

    def plainly() -> _Result:
        other = copy_with(e, store_centers=None, copy=False, _single_linkage_tree_=None)
        try:
            _fit_unchecked(other, X)
        except TypeError:
            # From NumPy 2.4, its merging by epsilon fails, once it has stored the tree.
            if other._single_linkage_tree_ is None or jit.why_unavailable():
                raise
            return _labelled(e, other._single_linkage_tree_)
        return _Result(other._single_linkage_tree_, other.labels_, other.probabilities_)

    on_gpu, on_cpu = hdbscan_costs.costs(X, metric, e._min_samples, by_tree=by_tree)
    is_narrow = by_tree and width <= hdbscan_costs.TREE_DIMENSIONS
    slower = f"a tree is faster in {width} dimensions; nothing to change" if is_narrow else None
    problem = Index(X, metric).gpu_problem(length)
    problem = problem and problem.replace(f"n_neighbors={length}", f"a list of {length} neighbours")
    gpu = Route("gpu", on_gpu, ours, refusal=refusal(problem, slower=slower))
    plain = Cost(host_seconds=hdbscan_costs.seconds_for_all_pairs(X, stored=stores_pairs))
    is_small = plain.host_seconds < CPU_RATES.seconds(on_cpu) + on_cpu.host_seconds
    is_small = is_small and (not stores_pairs or rows <= _MOST_PAIRED_ROWS)
    if is_small and _suits_sklearn(X, metric, stores_pairs):
        return [gpu, by_sklearn(plainly, plain, _TOO_LITTLE_WORK)]
    cpu = Route("cpu", on_cpu, ours, "a k-d tree" if by_tree else "")
    return [gpu, cpu, by_sklearn(plainly, plain)]


def _suits_sklearn(X: HostArray, metric: Metric, stores_pairs: bool) -> bool:
    """Whether its powers stay in range, and any products that it uses keep half their digits."""
    if not hdbscan_costs.has_moderate_range(X, metric):
        return False
    if not (stores_pairs and metric.p == 2):
        return True
    sample = X[:: 1 + len(X) // 64].astype(np.float64)
    gaps = np.abs(sample[:, None, :256] - sample[:, :256]).max(axis=2)
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    return bool(np.median(nearest) >= 1e-4 * np.median(np.abs(sample).max(axis=1)))


def _cluster(e: Any, device: Device, X: HostArray, metric: Metric, *, by_tree: bool) -> _Result:
    if reason := jit.why_unavailable():
        raise Unsupported(reason)
    from scrygpu._algorithms.density.spanning_tree import spanning_tree

    # With its matrix, scikit-learn divides the core distances by alpha too, and notes the row
    # before as each edge's source.
    stores_pairs, alpha = _stores_pairs(e), float(e.alpha)
    inner, outer = (1.0, alpha) if stores_pairs else (alpha, 1.0)
    tree = spanning_tree(device, X, metric, e._min_samples, inner, by_tree=by_tree)
    sources = np.r_[0, tree.b[:-1]] if stores_pairs else tree.a
    edges = np.rec.fromarrays([sources, tree.b, tree.weights / outer], dtype=NAMES.edge_dtype)
    return _labelled(e, NAMES.single_linkage(np.asarray(edges)))


def _labelled(e: Any, linkage: HostArray) -> _Result:
    from scrygpu._algorithms.density.selection import Selection, label_rows

    rule = Selection(
        e.min_cluster_size,
        e.max_cluster_size,
        e.cluster_selection_method == "leaf",
        bool(e.allow_single_cluster),
        float(e.cluster_selection_epsilon),
    )
    children = np.column_stack([linkage["left_node"], linkage["right_node"]])
    return _Result(linkage, *label_rows(children, linkage["value"], linkage["cluster_size"], rule))


def _with_outliers(result: _Result, sums: HostArray) -> _Result:
    """Put back the rows whose sums are not finite. They join the tree last, at infinity."""
    finite, others = np.flatnonzero(np.isfinite(sums)), np.flatnonzero(~np.isfinite(sums))
    labels, probabilities = np.empty(len(sums), np.int32), np.empty(len(sums))
    labels[finite], probabilities[finite] = result.labels, result.probabilities
    for kind, rows in (("infinite", np.isinf(sums)), ("missing", np.isnan(sums))):
        labels[rows], probabilities[rows] = (NAMES.outliers[kind][key] for key in ("label", "prob"))
    numbers = np.r_[finite, len(sums) + np.arange(len(finite) - 1)]
    steps, linkage = np.arange(len(others)), result.linkage
    columns = [
        np.r_[numbers[linkage["left_node"]], others],
        np.r_[numbers[linkage["right_node"]], numbers[-1] + steps],
        np.r_[linkage["value"], np.full(len(others), np.inf)],
        np.r_[linkage["cluster_size"], len(finite) + 1 + steps],
    ]
    whole = np.empty(len(sums) - 1, linkage.dtype)
    for name, column in zip(
        ("left_node", "right_node", "value", "cluster_size"), columns, strict=True
    ):
        whole[name] = column
    return _Result(whole, labels, probabilities)


def _store_centres(e: Any, X: HostArray, metric: Metric, result: _Result) -> None:
    order = np.argsort(result.labels, kind="stable")
    starts = np.searchsorted(result.labels[order], np.arange(result.labels.max() + 1))
    centroids, medoids = np.empty((2, len(starts), X.shape[1]))
    for label, members in enumerate(np.split(order, starts)[1:]):
        rows, weights = X[members].astype(np.float64), result.probabilities[members]
        if e.store_centers != "medoid":
            centroids[label] = np.average(rows, axis=0, weights=weights)
        if e.store_centers != "centroid":
            medoids[label] = rows[_medoid(rows, weights, metric)]
    if e.store_centers != "medoid":
        e.centroids_ = centroids
    if e.store_centers != "centroid":
        e.medoids_ = medoids


def _medoid(rows: HostArray, weights: HostArray, metric: Metric) -> int:
    """Return the row with the least weighted sum of distances, a few rows' distances at a time."""
    # Products of centred rows do not cancel, and a power of two keeps them in range.
    rows = metric.embed(rows, as_queries=False)
    rows = rows - rows[weights.argmax()]
    rows = np.ldexp(rows, -math.frexp(np.abs(rows).max())[1])
    if metric.squared:
        return int(np.square(rows - np.average(rows, axis=0, weights=weights)).sum(axis=1).argmin())
    name = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}.get(metric.p)
    sums = pairwise_distances_chunked(
        rows,
        reduce_func=lambda distances, _: (distances * weights).sum(axis=1),
        working_memory=max(_MEDOID_MIB, len(rows) / 2**12),
        **({"metric": name} if name else {"metric": "minkowski", "p": metric.p}),
    )
    return int(np.concatenate(list(sums)).argmin())
