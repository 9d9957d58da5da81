"""The KMeans estimator."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import cluster as plain
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from scrygpu._algorithms.kmeans.conditioning import (
    LONG_SUM,
    dtype_for_fit,
    products_can_assign,
    without_far_offsets,
)
from scrygpu._algorithms.kmeans.lloyd import Clustering, lloyd
from scrygpu._algorithms.kmeans.passes import GpuPasses, HostPasses, Passes, nearest_centres
from scrygpu._algorithms.kmeans.seeding import choose_seeds
from scrygpu._algorithms.kmeans.sums import inertia, mean_variance
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import (
    check_matrix_fits,
    distance_costs,
    distance_matrix,
)
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error
from scrygpu._compat.legacy import (
    check_sample_weight,
    count_rows,
    is_same_clustering,
    labels_by_sklearn,
    openmp_threads,
    validate_parameters,
)
from scrygpu._dispatch.legacy import SPARSE, Job, leave_to_sklearn, place_and_build
from scrygpu._kernels.kmeans.passes import assign_cost, can_assign, trial_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceFaultError, warn
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device, HostArray

_FIT = "KMeans.fit"
_SKLEARN = "scikit-learn's KMeans"
# Placement cannot know how many it will take, so it counts on few.
_LIKELY_ITERATIONS = 20
# With fewer rows for each centre, vetting the centres takes about as long as an exact search.
_WORTH_VETTING = 16


class KMeans(DropIn, plain.KMeans):
    """K-means clustering with float64's answers, on any GPU.

    It has the parameters and attributes of :class:`sklearn.cluster.KMeans`. On a GPU, one
    ``random_state`` gives the seeds, labels and centres that scikit-learn finds in float64.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import KMeans
    >>> model = KMeans(2, init=[[0], [9]]).fit([[0], [1], [8], [10]])
    >>> model.cluster_centers_.ravel()
    array([0.5, 9. ])
    >>> model.predict([[2], [7]])
    array([0, 1], dtype=int32)
    """

    __module__ = "scrygpu.cluster"
    _parameter_constraints = plain.KMeans._parameter_constraints | DEVICE_CONSTRAINT

    cluster_centers_: HostArray
    labels_: HostArray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_clusters,
            init=init,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            verbose=verbose,
            random_state=random_state,
            copy_x=copy_x,
            algorithm=algorithm,
        )
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``, which is never changed. An error keeps the earlier fit."""
        with unchanged_on_error(self):
            validate_parameters(self)
            X = validate_data(
                self,
                X,
                accept_sparse="csr",
                accept_large_sparse=False,
                dtype=[np.float64, np.float32],
                order="C",
            )
            if issparse(X):
                leave_to_sklearn(_FIT, self.device, SPARSE)
                self._fit_by_sklearn(X, sample_weight, X.dtype)
            else:
                self._fit_dense(X, sample_weight)
        return self

    def predict(self, X: Any) -> HostArray:
        """Return the number of the centre nearest to each row."""
        check_is_fitted(self)
        labels: HostArray = self._nearest("KMeans.predict", X, self._check_test_data(X))
        return labels

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' squared distances to their centres."""
        check_is_fitted(self)
        if issparse(X):
            leave_to_sklearn("KMeans.score", self.device, SPARSE, fitted=True)
            return float(self._inherited().score(X, sample_weight=sample_weight))
        rows = self._check_test_data(X)
        weights = check_sample_weight(sample_weight, rows, dtype=np.float64)
        labels = self._nearest("KMeans.score", X, rows)
        return -inertia(rows, weights, self.cluster_centers_, labels)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distance from each row to each centre."""
        validate_parameters(self)
        if len(getattr(X, "shape", ())) == 2:
            dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
            check_matrix_fits("KMeans.fit_transform", count_rows(X), self.n_clusters, dtype)
        return self.fit(X, sample_weight=sample_weight)._transform(self._check_test_data(X))

    def _transform(self, X: Any) -> Any:
        op, centres = "KMeans.transform", self.cluster_centers_
        dtype = np.result_type(X.dtype, centres.dtype)
        if issparse(X):
            check_matrix_fits(X.shape[0], len(centres), dtype)
            leave_to_sklearn(op, self.device, SPARSE, fitted=True)
            return super()._transform(X)
        job = Job(op, "distances", distance_costs(Metric(), len(X), *centres.shape)[0], 8)
        job.fitted = True
        return place_and_build(
            job, self.device, lambda device: distance_matrix(device, Metric(), X, centres, dtype)
        )

    def _threads_now(self) -> int:
        """A forked child has fewer threads than the fit had."""
        return int(min(self._n_threads, openmp_threads()))

    def _inherited(self) -> Any:
        return super(KMeans, self._twin(_n_threads=self._threads_now()))

    def _nearest(self, op: str, given: Any, X: Any) -> Any:
        centres = self.cluster_centers_
        if issparse(X):
            leave_to_sklearn(op, self.device, SPARSE, fitted=True)
            return self._inherited().predict(given)

        def search(device: Device) -> Any:
            if device.is_gpu:
                passes = GpuPasses(op, device, X, len(centres), seeding=False)
                passes.assign(centres)
                return passes.labels
            plenty = len(X) >= _WORTH_VETTING * len(centres)
            if plenty and X.dtype == centres.dtype and products_can_assign(centres):
                return labels_by_sklearn(X, centres, self._threads_now())
            return nearest_centres(op, X, centres)

        job = _job(op, X, len(centres), assign_cost(len(X), *centres.shape) + Cost(readbacks=1))
        job.fitted = True
        return place_and_build(job, self.device, search)

    def _fit_dense(self, X: HostArray, sample_weight: Any) -> None:
        seeding = isinstance(self.init, str) and self.init == "k-means++"
        if len(X) < self.n_clusters:
            self._check_params_vs_input(X)  # raises, before any device is opened
        weights = check_sample_weight(sample_weight, X, dtype=np.float64)
        shifted = functools.cache(lambda: without_far_offsets(X))

        def fit_on_gpu(device: Device) -> bool:
            if not device.is_gpu:
                return False
            passes = GpuPasses(_FIT, device, shifted()[0], self.n_clusters, seeding=seeding)
            # The GPU may give up part of the way through, and then the CPU starts afresh.
            with _draws_undone_on_a_fault(self.random_state):
                self._fit_exactly(passes, *shifted(), weights)
            return True

        if place_and_build(self._fit_job(X, seeding), self.device, fit_on_gpu):
            self.device_ = "gpu"
        elif (dtype := dtype_for_fit(X, self.n_clusters)) is not None:
            if dtype != X.dtype:
                reason = "float32 would lose the detail in X, so scikit-learn gets it as float64"
                note_decision(f"{_FIT} (float64)", "cpu", reason)
            self._fit_by_sklearn(X, sample_weight, dtype)
        else:
            reason = "scikit-learn's products would lose the detail in X, so an exact search serves"
            note_decision(f"{_FIT} (float64)", "cpu", reason)
            self._fit_exactly(HostPasses(_FIT, shifted()[0]), *shifted(), weights)
            self.device_ = "cpu"

    def _fit_job(self, X: HostArray, seeding: bool) -> Job:
        (rows, width), count = X.shape, self.n_clusters
        step = assign_cost(rows, count, width) + Cost(transfer_bytes=rows, readbacks=1)
        cost = step * min(self.max_iter + 1, _LIKELY_ITERATIONS)
        if seeding:
            # The host measures about log(count) distances for each row, as slowly as a transfer.
            cost += (trial_cost(rows, width) + Cost(dispatches=1, readbacks=2)) * (count - 1)
            cost += Cost(transfer_bytes=4 * X.size * math.log(count) / 2)
        repeated = callable(self.init) or isinstance(self.init, str)
        usual = 10 if repeated and not seeding else 1
        starts = self.n_init if repeated and self.n_init != "auto" else usual
        job = _job(_FIT, X, count, cost * starts)
        job.cpu_method = _SKLEARN
        return job

    def _fit_by_sklearn(self, X: Any, sample_weight: Any, dtype: np.dtype[Any]) -> None:
        names = getattr(self, "feature_names_in_", None)
        # Without copy_x it centres X in place, and undoes that only up to rounding.
        own = X.astype(dtype, copy=not (self.copy_x or issparse(X)))
        super().fit(own, sample_weight=sample_weight)
        if names is not None:
            self.feature_names_in_ = names
        self.cluster_centers_ = self.cluster_centers_.astype(X.dtype, copy=False)
        if dtype == np.float32 and not issparse(X) and len(X) > LONG_SUM:
            weights = check_sample_weight(sample_weight, X, dtype=np.float64)
            self.inertia_ = inertia(X, weights, self.cluster_centers_, self.labels_)
        self.device_ = "cpu"

    def _fit_exactly(
        self, passes: Passes, X: HostArray, origin: HostArray, weights: HostArray
    ) -> None:
        """``X``, and so each centre until it is stored, is measured from ``origin``."""
        count = self.n_clusters
        # A stand-in with enough rows, because it would take the variance of X in X's dtype.
        self._check_params_vs_input(np.zeros((count, 1)))
        self._tol = self.tol and self.tol * mean_variance(X)
        self._n_threads = openmp_threads()
        random = check_random_state(self.random_state)
        say = _say if self.verbose else None

        def start() -> Clustering:
            centres = self._first_centres(passes, X, origin, weights, random)
            if say:
                say("Initialization complete")
            return lloyd(passes, X, weights, centres, self.max_iter, self._tol, say)

        best = start()
        for _ in range(self._n_init - 1):
            run = start()
            # The same clusters under other numbers can be better only by rounding.
            if run.inertia < best.inertia and not is_same_clustering(
                run.labels, best.labels, count
            ):
                best = run
        if (distinct := np.count_nonzero(np.bincount(best.labels))) < count:
            warn(
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({count}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )
        self.cluster_centers_, self._n_features_out = (best.centres + origin).astype(X.dtype), count
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia, best.iterations

    def _first_centres(
        self,
        passes: Passes,
        X: HostArray,
        origin: HostArray,
        weights: HostArray,
        random: np.random.RandomState,
    ) -> HostArray:
        centres: HostArray
        if callable(self.init):
            # scikit-learn shows it centred data, and takes its answer to be centred too.
            mean = X.mean(axis=0, dtype=np.float64)
            centres = mean + self._init_centroids(X - mean, None, self.init, random, weights)
        elif not isinstance(self.init, str):
            centres = check_array(self.init, dtype=np.float64, order="C")
            self._validate_center_shape(X, centres)
            centres = centres - origin
        elif self.init == "random":
            centres = self._init_centroids(X, None, self.init, random, weights)
        else:
            centres = X[choose_seeds(passes, X, weights, self.n_clusters, random)]
        return centres.astype(np.float64)


def _job(op: str, X: HostArray, centres: int, cost: Cost) -> Job:
    moved = Cost(transfer_bytes=4 * X.size + 20 * len(X))
    job = Job(op, "kmeans", cost + moved, X.itemsize, unsupported=Metric().gpu_problem(X.shape[1]))
    if not can_assign(centres, X.shape[1]):
        job.unsupported = f"{centres:,} centres of {X.shape[1]:,} features are too many for a GPU"
    return job


def _say(line: str) -> None:
    sys.stdout.write(f"{line}\n")


@contextlib.contextmanager
def _draws_undone_on_a_fault(random_state: Any) -> Iterator[None]:
    """NumPy's global generator is left alone, since other threads draw from it too."""
    is_generator = isinstance(random_state, np.random.RandomState)
    state = random_state.get_state(legacy=False) if is_generator else None
    try:
        yield
    except DeviceFaultError:
        if is_generator:
            random_state.set_state(state)
        raise
