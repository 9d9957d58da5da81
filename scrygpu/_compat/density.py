"""The steps of DBSCAN."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.density.cores import Cores
from scrygpu._algorithms.density.dbscan import dbscan
from scrygpu._algorithms.density.labelling import label_by_density
from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.sparse_index import Queries, SparseIndex
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._compat.neighbor_search import (
    check_radius_result_fits,
    fit_rows,
    index_of,
    resident_rows,
    search_routes,
    sparse_routes,
)
from scrygpu._compat.private import common
from scrygpu._compat.steps import fitting, leave_to_sklearn, plain_class, run
from scrygpu._dispatch.sparse_rows import without_repeats
from scrygpu._runtime.host import result_fits
from scrygpu._runtime.program import Device

_OF_THE_SEARCH = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")

Estimator = TypeVar("Estimator")


def fit(estimator: Estimator, X: Any, sample_weight: Any) -> Estimator:
    with fitting(estimator) as e:
        search = NearestNeighbors(**{name: getattr(e, name) for name in _OF_THE_SEARCH})
        reason = common.missing
        if callable(e.metric) or e.metric == "precomputed":
            reason = (
                reason or f"metric={e.metric!r} is CPU-only; metric='euclidean' can use the GPU"
            )
        if reason or issparse(X):
            search.algorithm = "brute"  # no tree serves these, or repays a few trial queries

        def plain() -> None:
            rows = X if e.metric == "precomputed" else without_repeats(X)
            _check_pairs_fit(e, search, rows)
            plain_class(type(e)).fit(e, rows, sample_weight=sample_weight)

        if not reason and issparse(X):
            reason = _fit_sparse(e, search, X, sample_weight, plain)
        elif not reason:
            reason = _fit_dense(e, search, X, sample_weight)
        if reason:
            leave_to_sklearn(e, "fit", reason, plain)
    return estimator


def _fit_dense(e: Any, search: Any, given: Any, sample_weight: Any) -> str | None:
    """Fit, or return the reason why only scikit-learn can."""
    X: Any = resident_rows(e, given, reset=True) or validate_data(e, given)
    like_X = np.empty((len(X), 0), X.dtype)
    weights = None if sample_weight is None else common.check_sample_weight(sample_weight, like_X)
    fit_rows(search, X)
    if isinstance(index := index_of(search), str):
        return index
    assert isinstance(index, Index)

    def cluster(device: Device, tree: TreeSearch | None) -> tuple[Any, ...]:
        labels, cores = dbscan(device, index, tree, float(e.eps), e.min_samples, weights)
        return labels, cores, X[cores] if len(cores) else np.empty((0, X.shape[1]))

    routes = search_routes(search, index, cluster, len(X))
    e.labels_, e.core_sample_indices_, e.components_ = run(e, "fit", routes, X)
    return None


def _fit_sparse(
    e: Any, search: Any, given: Any, sample_weight: Any, plain: Callable[[], None]
) -> str | None:
    """Fit on a GPU or by ``plain``, or return the reason why only scikit-learn can."""
    X = without_repeats(validate_data(e, given, accept_sparse="csr"))
    weights = None if sample_weight is None else common.check_sample_weight(sample_weight, X)
    fit_rows(search, X)
    if isinstance(index := index_of(search), str):
        return index
    assert isinstance(index, SparseIndex)

    def cluster(gpu: Device) -> None:
        pairs = index.within(gpu, Queries(index.given), float(e.eps), distances=False)
        # Under the cosine, a zero vector is at distance 1 even from itself.
        unpaired = index.are_zero() & bool(index.metric.cosine and e.eps < 1)
        e.labels_, cores = label_by_density(pairs, Cores(weights, e.min_samples, unpaired))
        e.core_sample_indices_ = cores
        e.components_ = X[cores] if len(cores) else np.empty((0, X.shape[1]))

    run(e, "fit", sparse_routes(index, cluster, plain, X.shape[0]))
    return None


def _check_pairs_fit(e: Any, search: Any, X: Any) -> None:
    """Refuse what would fill the memory, since scikit-learn holds all neighbourhoods at once."""
    if e.metric != "precomputed" and not common.missing:
        with contextlib.suppress(TypeError, ValueError):  # its fit words the error
            if not result_fits(8 * common.count_rows(X) ** 2):
                search = search if hasattr(search, "n_samples_fit_") else search.fit(X)
                check_radius_result_fits("DBSCAN.fit", search, X, e.eps, distances=False)
