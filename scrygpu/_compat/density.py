"""The DBSCAN estimator."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import cluster as plain
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.density.close_pairs import close_pairs, label_pairs, scouts_of
from scrygpu._algorithms.density.labelling import label_by_density
from scrygpu._algorithms.neighbors.index import Pairs
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error
from scrygpu._compat.legacy import check_sample_weight, count_rows, validate_parameters
from scrygpu._compat.neighbors.result_size import check_sklearns_radius_result_fits
from scrygpu._compat.neighbors.search import PlacedSearch, index_of, search_job
from scrygpu._compat.neighbors.trees import CheckedTree
from scrygpu._dispatch.legacy import build_on, leave_to_sklearn, place
from scrygpu._runtime.host import result_fits
from scrygpu._runtime.program import Device, HostArray

_OP = "DBSCAN.fit"
_TREE_PAIRS_AT_ONCE = 2**20
_MOST_TREE_QUERIES = 2**13


class DBSCAN(DropIn, plain.DBSCAN):
    """Density-based clustering with exact neighbourhoods, on any GPU.

    It has the parameters, attributes and labels of :class:`sklearn.cluster.DBSCAN`. A pair whose
    float64 distance is exactly ``eps`` counts as neighbours. Memory does not grow with ``eps``.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to search for neighbours.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import DBSCAN
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [9], [10]])
    array([ 0,  0, -1,  1,  1])
    """

    __module__ = "scrygpu.cluster"
    _parameter_constraints = plain.DBSCAN._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            eps,
            min_samples=min_samples,
            metric=metric,
            metric_params=metric_params,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            n_jobs=n_jobs,
        )
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``. An error keeps the earlier fit."""
        with unchanged_on_error(self):
            validate_parameters(self)
            if issparse(X) or callable(self.metric) or self.metric == "precomputed":
                what = "sparse input" if issparse(X) else f"metric={self.metric!r}"
                leave_to_sklearn(_OP, self.device, f"{what} has no GPU kernel")
                self._refuse_too_many_pairs(X)
                self._fit_by_sklearn(X, sample_weight)
            else:
                self._fit_dense(X, sample_weight)
        return self

    def _search(self, **changes: Any) -> Any:
        names = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")
        params = {name: getattr(self, name) for name in names}
        return NearestNeighbors(radius=self.eps, **params | changes)

    def _refuse_too_many_pairs(self, X: Any) -> None:
        """scikit-learn's fit holds all the neighbourhoods at once."""
        with contextlib.suppress(TypeError, ValueError):  # that fit words the error
            if self.metric != "precomputed" and not result_fits(8 * count_rows(X) ** 2):
                search = self._search(algorithm="brute").fit(X)
                check_sklearns_radius_result_fits(_OP, search, X, self.eps, False)

    def _fit_by_sklearn(self, X: Any, sample_weight: Any) -> None:
        super().fit(X, sample_weight=sample_weight)
        self.device_ = "cpu"

    def _fit_dense(self, given: Any, sample_weight: Any) -> None:
        X = validate_data(self, given)
        weights = None if sample_weight is None else check_sample_weight(sample_weight, X)
        search = self._search().fit(X)
        index = index_of(search)
        chosen = place(search_job(_OP, search, index, len(X)), self.device)
        if index is None:
            check_sklearns_radius_result_fits(_OP, search, X, self.eps, False)
            self._fit_by_sklearn(given, sample_weight)
            return

        # Under the cosine, a zero vector is at distance 1 even from itself.
        unpaired = np.zeros(len(X), bool)
        if index.metric.cosine and self.eps < 1:
            unpaired = ~X.any(axis=1)

        def cluster(device: Device) -> tuple[HostArray, HostArray]:
            tree = CheckedTree(search._tree, PlacedSearch(_OP, index, device))
            self.device_ = device.kind
            if search._tree is not None and not device.is_gpu and tree.serves(self.eps):
                pairs = None
                if weights is None:
                    pairs = close_pairs(X, index.metric, self.eps, _TREE_PAIRS_AT_ONCE)
                if pairs is not None:
                    return label_pairs(pairs, len(X), self.min_samples)
                search._tree = tree
                found = _pairs_from_tree(search, tree.tree, X)
            else:
                found = index.within(device, X, self.eps, distances=False)
            return label_by_density(found, weights, self.min_samples, unpaired)

        self.labels_, is_core = build_on(chosen, _OP, cluster)
        self.core_sample_indices_ = np.flatnonzero(is_core)
        self.components_ = X[is_core] if is_core.any() else np.empty((0, X.shape[1]))


def _pairs_from_tree(search: Any, tree: Any, X: HostArray) -> Iterator[Pairs]:
    """Query a few rows at a time, so that a large radius cannot fill the memory."""
    scouts, lengths = scouts_of(X)
    seen = tree.query_radius(scouts, search.radius, count_only=True)
    expected = np.cumsum(np.r_[0, np.repeat(seen, lengths)])
    start = 0
    while start < len(X):
        stop = int(np.searchsorted(expected, expected[start] + _TREE_PAIRS_AT_ONCE, "right")) - 1
        part = slice(start, min(max(stop, start + 1), start + _MOST_TREE_QUERIES))
        rows = search.radius_neighbors(X[part], return_distance=False)
        counts = np.fromiter(map(len, rows), np.intp, len(rows))
        i = np.repeat(np.arange(len(rows)), counts)
        yield Pairs(part, i, np.concatenate(rows), None)
        start = part.stop
