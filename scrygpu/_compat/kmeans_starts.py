"""Follows the starts of a k-means fit: logs and reports their iterations, and keeps the best."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, check_random_state
from sklearn.utils.extmath import row_norms

from scrygpu._algorithms.kmeans.lloyd import Clustering
from scrygpu._compat.private import PrivateNames, common
from scrygpu._compat.progress import Reporter
from scrygpu._runtime.host import single_threaded_blas
from scrygpu._runtime.program import HostArray

private = PrivateNames(
    check_against_input="cluster:KMeans._check_params_vs_input",
    check_centres="cluster:KMeans._validate_center_shape",
    draw_centres="cluster:KMeans._init_centroids",
    is_same_clustering="cluster._k_means_common:_is_same_clustering",
    labels="cluster._kmeans:_labels_inertia_threadpool_limit",
    dense_step="cluster._k_means_lloyd:lloyd_iter_chunked_dense",
    sparse_step="cluster._k_means_lloyd:lloyd_iter_chunked_sparse",
    dense_inertia="cluster._k_means_common:_inertia_dense",
    sparse_inertia="cluster._k_means_common:_inertia_sparse",
)


class Solver(NamedTuple):
    start: Callable[[], Iterator[tuple[HostArray, str]]]
    """Draws centres, and yields as :func:`~scrygpu._algorithms.kmeans.lloyd.lloyd` does."""
    labels: Callable[[], HostArray]
    """Returns the labels for the centres that were yielded last."""
    inertia: Callable[[HostArray, HostArray], float]
    origin: HostArray
    """From where the centres are measured."""


def count_starts(e: Any) -> int:
    if not (callable(e.init) or isinstance(e.init, str)):
        return 1
    return int(e.n_init) if e.n_init != "auto" else 1 if e.init == "k-means++" else 10


def attributes(clustering: Clustering, dtype: Any) -> dict[str, Any]:
    return {
        "cluster_centers_": clustering.centres.astype(dtype),
        "_n_features_out": len(clustering.centres),
        "labels_": clustering.labels,
        "inertia_": clustering.inertia,
        "n_iter_": clustering.iterations,
    }


def best_of_starts(e: Any, solver: Solver, dtype: Any, reporter: Reporter) -> Clustering:
    """Run the starts. A callback stops one at an iteration's end, and the rest at a start's."""
    reporter.restart(e)
    found: list[Clustering] = []
    for number in range(e._n_init):
        reporter.begin("start", subtasks=e.max_iter)
        new = _one_start(e, solver, dtype, reporter, number)
        # The same clusters under other numbers can be better only by rounding.
        if not found or (
            new.inertia < found[0].inertia
            and not private.is_same_clustering(new.labels, found[0].labels, e.n_clusters)
        ):
            found = [new]
        if reporter.end("start", partial(attributes, found[0], dtype)):
            break
    return found[0]


def _one_start(e: Any, solver: Solver, dtype: Any, reporter: Reporter, number: int) -> Clustering:
    def so_far() -> Clustering:
        labels = solver.labels().copy()
        return Clustering(centres + solver.origin, labels, solver.inertia(centres, labels), step)

    def snapshot() -> dict[str, Any]:
        return attributes(so_far(), dtype)

    def log(place: str | int, line: str) -> None:
        if e.verbose and reporter.logs(number, place):
            print(line)  # noqa: T201

    for step, (centres, why) in enumerate(solver.start()):
        if not step:
            log("seeded", "Initialization complete")
        if why:
            log("converged", f"Converged at iteration {step - 1}: {why}.")
        if reporter.end("iteration", snapshot) or why or step == e.max_iter:
            break
        reporter.begin("iteration", snapshot)
        if e.verbose:
            stop = "" if e._algorithm == "elkan" else "."
            inertia = solver.inertia(centres, solver.labels())
            log(step, f"Iteration {step}, inertia {inertia}{stop}")
    return so_far()


def sklearn_solver(e: Any, X: Any, sample_weight: Any) -> Solver:
    """Take scikit-learn's compiled iterations one at a time, since its own fit cannot pause."""
    X = check_array(X, accept_sparse="csr", order="C", estimator=e, input_name="X")
    e._check_params_vs_input(X)
    e._n_threads = threads = common.openmp_threads()
    weights = common.check_sample_weight(sample_weight, X, dtype=X.dtype)
    kind, random = "sparse" if issparse(X) else "dense", check_random_state(e.random_state)
    origin = np.zeros(X.shape[1], X.dtype) if issparse(X) else X.mean(axis=0)
    X, init = X if issparse(X) else X - origin, e.init
    if not (callable(init) or isinstance(init, str)):
        e._validate_center_shape(X, init := check_array(init, dtype=X.dtype, order="C"))
        init = init - origin
    step = partial(getattr(private, f"{kind}_step"), X, weights)
    labels, norms = np.empty(X.shape[0], np.int32), row_norms(X, squared=True)
    sizes, shifts = np.zeros((2, e.n_clusters), X.dtype)

    def start() -> Iterator[tuple[HostArray, str]]:
        centres, why = e._init_centroids(X, norms, init, random, weights), ""
        labels.fill(-1)
        for _ in range(e.max_iter):
            before, moved = labels.copy(), np.zeros_like(centres)
            with single_threaded_blas():
                step(centres, moved, sizes, labels, shifts, threads)
            yield centres, ""
            centres = moved
            if np.array_equal(before, labels):
                yield centres, "strict convergence"
                return
            if (shift := np.square(shifts).sum()) <= e._tol:
                why = f"center shift {shift} within tolerance {e._tol}"
                break
        labels[:] = private.labels(X, weights, centres, threads, return_inertia=False)
        yield centres, why

    inertia = partial(getattr(private, f"{kind}_inertia"), X, weights, n_threads=threads)
    return Solver(start, lambda: labels, inertia, origin)
