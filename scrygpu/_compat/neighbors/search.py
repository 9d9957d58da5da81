"""Decides between scikit-learn's search and ours, and lets ours stand in for its tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.neighbors.index import Index, Pairs
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._dispatch.legacy import SPARSE, Job, build_on, sklearn_job
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import Device, HostArray

# Up to here a tree visits so few rows that no scan of them all can compete.
_TREE_DIMENSIONS = 8


def index_of(fitted: Any) -> Index | None:
    """Index a fitted estimator's rows, or return None if only scikit-learn can search them."""
    metric = Metric.parse(fitted.effective_metric_, fitted.effective_metric_params_)
    if metric is None or issparse(fitted._fit_X) or _borrows_tree(fitted):
        return None
    return Index(np.asarray(fitted._fit_X), metric)


def search_job(op: str, fitted: Any, index: Index | None, queries: int, k: int = 1) -> Job:
    """Describe a search by a fitted estimator. On the CPU its tree, if it has one, will serve."""
    if index is None:
        if issparse(fitted._fit_X):
            return sklearn_job(op, SPARSE)
        if _borrows_tree(fitted):
            return sklearn_job(op, "a tree that was passed to fit has no GPU kernel")
        extra = " with these metric_params" if fitted.metric_params else ""
        return sklearn_job(op, f"metric={fitted.metric!r}{extra} has no GPU kernel")
    job = index.job(op, queries, k)
    if fitted._tree is not None:
        rows, width = index.shape
        job.cpu_method = f"scikit-learn's {fitted._fit_method}"
        if fitted.algorithm != "auto":
            job.prefers_cpu = f"algorithm={fitted.algorithm!r} was asked for"
        elif width <= _TREE_DIMENSIONS:
            job.prefers_cpu = f"a tree is faster in {width} dimensions"
        # A tree's best case, on data that fills few of its dimensions.
        visited = min(rows, 60 * 1.5 ** min(width, 64) + 4 * k)
        job.cpu_seconds = queries * visited * width * 1e-9
    return job


def _borrows_tree(fitted: Any) -> bool:
    return getattr(fitted, "_borrows_tree", False)


@dataclass(frozen=True)
class PlacedSearch:
    """An index on a chosen device, with the interface of scikit-learn's trees."""

    op: str
    index: Index
    device: Device

    def query(self, X: HostArray, k: int, return_distance: bool) -> Any:
        found = build_on(self.device, self.op, lambda on: self.index.nearest(on, X, k))
        if not return_distance:
            return found.rows
        return found.distances.astype(self._dtype(X), copy=False), found.rows

    def query_radius(
        self, X: HostArray, radius: float, return_distance: bool, sort_results: bool
    ) -> Any:
        def collect(device: Device) -> Any:
            found = self.index.within(device, X, radius, distances=return_distance)
            return self._as_object_arrays(found, X, sort_results)

        rows, distances = build_on(self.device, self.op, collect)
        return (rows, distances) if return_distance else rows

    def _dtype(self, X: HostArray) -> type:
        """Of scikit-learn's distances, by the route that it takes for each metric."""
        single = self.index.metric.cosine and X.dtype == self.index.dtype == np.float32
        return np.float32 if single else np.float64

    def _as_object_arrays(
        self, found: Iterator[Pairs], X: HostArray, sort: bool
    ) -> tuple[HostArray, HostArray]:
        rows, distances, nbytes = np.empty(len(X), object), np.empty(len(X), object), 0
        for pairs in found:
            columns = [pairs.j] if pairs.distances is None else [pairs.j, pairs.distances]
            nbytes += 8 * len(columns) * len(pairs.j)
            check_result_fits(self.op, f"the neighbours of {pairs.queries.stop:,} queries", nbytes)
            if sort:
                order = np.lexsort((columns[1], pairs.i))
                columns = [column[order] for column in columns]
            columns[1:] = [column.astype(self._dtype(X), copy=False) for column in columns[1:]]
            first, count = pairs.queries.start, pairs.queries.stop - pairs.queries.start
            ends = np.searchsorted(pairs.i, np.arange(count + 1)).tolist()
            for target, column in zip((rows, distances), columns, strict=False):
                for i in range(count):
                    target[first + i] = column[ends[i] : ends[i + 1]]
        return rows, distances
