"""The neighbour estimators. scikit-learn validates, votes and builds graphs; we search."""

import contextlib
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import neighbors as plain
from sklearn.utils.validation import check_is_fitted

from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error
from scrygpu._compat.legacy import count_rows
from scrygpu._compat.neighbors.result_size import (
    check_radius_result_fits,
    check_sklearns_radius_result_fits,
)
from scrygpu._compat.neighbors.search import PlacedSearch, index_of, search_job
from scrygpu._compat.neighbors.together import NEIGHBORS, recall
from scrygpu._compat.neighbors.trees import CheckedTree
from scrygpu._dispatch.legacy import SPARSE, build_on, place, sklearn_job
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import Device, HostArray


class _DeviceNeighbors(DropIn):
    def _fit(self, X: Any, y: Any = None) -> Self:
        with unchanged_on_error(self):
            self.__dict__.pop("_known_neighbors", None)
            earlier = getattr(self, "_index", None)
            super()._fit(X, y)
            # A tree that was built elsewhere has a metric of its own, whatever ours is.
            self._borrows_tree = self._tree is not None and self._tree is getattr(X, "_tree", X)
            self._index = index_of(self)
            job = search_job(f"{type(self).__name__}.fit", self, self._index, 0)
            job.prefers_cpu = job.prefers_cpu or "a fit only stores X; each query is placed apart"
            chosen = place(job, self.device)
            if earlier:
                earlier.leave_gpu()  # so that the new rows have its room
            self.device_ = build_on(chosen, job.op, self._store)
        return self

    def _store(self, device: Device) -> str:
        if device.is_gpu and self._index:
            self._index.upload(device)
        return device.kind

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest rows of the training set, as scikit-learn's method does."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if known := recall(self, X, k):
            return (
                (known.distances.copy(), known.rows.copy())
                if return_distance
                else known.rows.copy()
            )
        routed = self._routed("kneighbors", X, k)
        return super(_DeviceNeighbors, routed).kneighbors(X, n_neighbors, return_distance)

    def _routed(self, method: str, X: Any, k: Any, unsupported: str | None = None) -> Self:
        """Place a query, and return the estimator whose inherited methods should answer it.

        That is a shallow twin. Unless scikit-learn's search serves, the twin has ours for a tree,
        so that scikit-learn's checks and errors apply either way.
        """
        check_is_fitted(self, "_fit_method")
        if "_placed" in vars(self):
            return self
        if known := recall(self, X, k):
            # With a tree, scikit-learn votes on whatever kneighbors returns.
            known_for_X = [known._replace(X=X)]
            return self._twin(_placed=True, _fit_method="kd_tree", _known_neighbors=known_for_X)
        op, queries = f"{type(self).__name__}.{method}", self.n_samples_fit_
        with contextlib.suppress(TypeError):
            queries = queries if X is None else count_rows(X)
        k = int(k) if isinstance(k, Integral) and 0 < int(k) <= self.n_samples_fit_ else 1
        check_result_fits(op, f"{queries:,} x {k:,} neighbours", 16 * queries * k)

        if issparse(X):
            unsupported = SPARSE
        job = (
            sklearn_job(op, unsupported)
            if unsupported
            else search_job(op, self, self._index, queries, k)
        )
        job.fitted = True
        chosen = place(job, self.device)
        if unsupported or self._index is None:
            return self._twin(_placed=True)
        search = PlacedSearch(op, self._index, chosen)
        if self._tree is not None and not chosen.is_gpu:
            return self._twin(_placed=True, _tree=CheckedTree(self._tree, search))
        # With one job the search stays in this process, whichever backend joblib is set to.
        return self._twin(_placed=True, _tree=search, _fit_method="kd_tree", n_jobs=1)

    def _sklearn_state(self) -> dict[str, Any]:
        state = self._stored(super()._sklearn_state())
        state.pop("_borrows_tree", None)
        return state

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        state.pop("_index", None)
        state.pop("_known_neighbors", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit_X" in state:
            self._index = index_of(self)


def _commonest(votes: HostArray) -> Any:
    """The lowest of each row's commonest values. SciPy's ``mode`` takes a millisecond to start."""
    votes, places = np.sort(votes, axis=1), np.arange(votes.shape[1])
    starts = np.maximum.accumulate(places * (votes != np.roll(votes, 1, axis=1)), axis=1)
    return votes[np.arange(len(votes)), (places - starts).argmax(axis=1)]


class NearestNeighbors(_DeviceNeighbors, plain.NearestNeighbors):
    """Exact neighbour searches on any GPU.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.NearestNeighbors`.
    Its neighbours are those of a float64 brute-force search on every device.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to search. The training set stays on a GPU between queries.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit put the training set. Under "auto", each query is placed on its own.

    Examples
    --------
    >>> from scrygpu import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=1).fit([[1e9], [1e9 + 1], [1e9 + 5]])
    >>> search.kneighbors([[1e9 + 4]])
    (array([[1.]]), array([[2]]))
    """

    __module__ = "scrygpu.neighbors"
    _parameter_constraints = plain.NearestNeighbors._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            radius=radius,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.device = device

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within ``radius``, inclusive, as scikit-learn does."""
        reach = self.radius if radius is None else radius
        usual = isinstance(reach, Real) and float(reach) >= 0
        unsupported = None if usual else "only one radius, of zero or more, has a GPU kernel"
        routed = self._routed("radius_neighbors", X, 1, unsupported)
        op, queries = f"{type(self).__name__}.radius_neighbors", self._fit_X if X is None else X
        if usual and self._index and not issparse(X):
            check_radius_result_fits(op, self._index, queries, reach, return_distance)
        else:
            check_sklearns_radius_result_fits(op, self, queries, reach, return_distance)
        inherited = super(NearestNeighbors, routed).radius_neighbors
        return inherited(X, radius, return_distance, sort_results)


class KNeighborsClassifier(_DeviceNeighbors, plain.KNeighborsClassifier):
    """Classification by a vote of the exact nearest neighbours, on any GPU.

    It has the interface of :class:`sklearn.neighbors.KNeighborsClassifier`. Its neighbours are
    those of a float64 brute-force search on every device.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to search. The training set stays on a GPU between queries.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit put the training set. Under "auto", each query is placed on its own.

    Examples
    --------
    >>> from scrygpu import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['a', 'b']
    """

    __module__ = "scrygpu.neighbors"
    _shared_fits = NEIGHBORS
    _parameter_constraints = plain.KNeighborsClassifier._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.device = device

    def predict(self, X: Any) -> Any:
        """Return the class that each row's neighbours vote for."""
        routed = self._routed("predict", X, self.n_neighbors)
        if self._index is None or issparse(X) or self.outputs_2d_ or self.weights != "uniform":
            return super(KNeighborsClassifier, routed).predict(X)
        return self.classes_.take(_commonest(self._y[routed.kneighbors(X, return_distance=False)]))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote."""
        routed = self._routed("predict_proba", X, self.n_neighbors)
        return super(KNeighborsClassifier, routed).predict_proba(X)


class KNeighborsRegressor(_DeviceNeighbors, plain.KNeighborsRegressor):
    """Regression on the exact nearest neighbours, on any GPU.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.KNeighborsRegressor`.
    Its neighbours are those of a float64 brute-force search on every device.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to search. The training set stays on a GPU between queries.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit put the training set. Under "auto", each query is placed on its own.

    Examples
    --------
    >>> from scrygpu import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [2.0, 4.0, 50.0]).predict([[0.4]])
    array([3.])
    """

    __module__ = "scrygpu.neighbors"
    _shared_fits = NEIGHBORS
    _parameter_constraints = plain.KNeighborsRegressor._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.device = device

    def predict(self, X: Any) -> Any:
        """Return the weighted mean of each row's neighbours' targets."""
        return super(KNeighborsRegressor, self._routed("predict", X, self.n_neighbors)).predict(X)
