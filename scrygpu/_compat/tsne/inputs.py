"""What a t-SNE descent starts from: the affinities, and the first map."""

import time
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array, check_random_state

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._algorithms.neighbors.sparse_index import Queries
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._algorithms.tsne.affinities import Affinities, affinities_of
from scrygpu._algorithms.tsne.descent import Log
from scrygpu._compat.neighbor_search import fit_rows, index_of, search_routes, sparse_routes
from scrygpu._compat.registry import REGISTRY
from scrygpu._dispatch.route import Route, by_sklearn, no_gpu
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import check_result_fits, single_threaded_blas
from scrygpu._runtime.profile import note_decision, paused, running_op
from scrygpu._runtime.program import Device, HostArray

_FIRST_SPREAD = 1e-4
# As shares of that: the gap at which points count as merged, and the noise that parts them.
_MERGED, _NOISE = 2.0**-40, 1e-2
# The neighbours twice over, then the conditional and the joint probabilities.
_BYTES_PER_NEIGHBOUR = 48
# From this many products on, the start's covariance is worth a GPU.
_LARGE_COVARIANCE = 1e10
# Beyond two to this power, or its inverse, float32's squares come near their limits.
_SAFE_EXPONENT = 30


class Inputs:
    """Makes them on a route's device. A second route gets the first one's affinities."""

    def __init__(self, e: Any, X: Any, log: Log) -> None:
        self._e, self._X, self._log, rows = e, X, log, X.shape[0]
        self.k = min(rows - 1, int(3.0 * e.perplexity + 1))
        what = f"the affinities of {rows:,} x {self.k:,} neighbours"
        check_result_fits(f"{type(e).__name__}.fit", what, _BYTES_PER_NEIGHBOUR * rows * self.k)
        self._affinities: Affinities | None = None
        self._given = self._given_start() if isinstance(e.init, np.ndarray) else None
        log(1, "search", 0, f"Computing {self.k} nearest neighbors...")
        began = time.perf_counter()
        self._searches = self._search_routes()
        log(1, "index", 0, f"Indexed {rows} samples in {time.perf_counter() - began:.3f}s...")

    @property
    def search_costs(self) -> tuple[Cost, Cost]:
        """For a fit on a GPU, and on the CPU. A search that only the CPU can do decides nothing."""
        on_gpu, on_cpu = self._searches
        return (Cost(), Cost()) if on_gpu.refusal else (on_gpu.cost, on_cpu.cost)

    def affinities(self, device: Device) -> Affinities:
        if self._affinities is None:
            log, rows, began = self._log, self._X.shape[0], time.perf_counter()
            found = self._search(device)
            seconds, began = time.perf_counter() - began, time.perf_counter()
            log(1, "found", 0, f"Computed neighbors for {rows} samples in {seconds:.3f}s...")
            self._affinities = affinities_of(found, float(self._e.perplexity))
            done, seconds = "Computed conditional probabilities", time.perf_counter() - began
            log(1, "rows", 0, f"{done} for sample {rows} / {rows}")
            log(1, "sigma", 0, f"Mean sigma: {self._affinities.mean_sigma:f}")
            log(2, "joint", 0, f"{done} in {seconds:.3f}s")
        return self._affinities

    def start(self, device: Device) -> HostArray:
        if self._given is not None:
            return self._given
        e, X, random_state = self._e, self._X, check_random_state(self._e.random_state)
        if e.init == "random":
            draws = random_state.standard_normal((X.shape[0], e.n_components))
            return np.asarray(_FIRST_SPREAD * draws.astype(np.float32))
        rows, width = X.shape
        is_large = not issparse(X) and rows >= 10 * width and rows * width**2 > _LARGE_COVARIANCE
        where = device.name if is_large else "cpu"
        pca = REGISTRY["PCA"].ours(e.n_components, random_state=random_state, device=where)
        # On one thread, since the descent would magnify a last bit that depended on their number.
        # The profile would say that the user had asked for the CPU.
        unlisted = nullcontext() if is_large and device.is_gpu else paused()
        with single_threaded_blas(), np.errstate(invalid="ignore", divide="ignore"), unlisted:
            scores = pca.set_output(transform="default").fit_transform(_within_range(X))
        if not (spread := np.std(scores[:, 0], dtype=np.float64)):  # all the rows are equal
            return np.zeros(scores.shape, np.float32)
        return _parted(np.asarray(scores / spread * _FIRST_SPREAD, np.float32))

    def _given_start(self) -> HostArray:
        shaped = np.reshape(np.asarray(self._e.init), (self._X.shape[0], self._e.n_components))
        return np.asarray(check_array(shaped, dtype=[np.float64, np.float32], input_name="init"))

    def _search(self, device: Device) -> Neighbours:
        on_gpu, on_cpu = self._searches
        if device.is_gpu and not on_gpu.refusal:
            return on_gpu.run(device)
        if device.is_gpu and on_gpu.refusal:
            code, reason = on_gpu.refusal
            note_decision(f"{running_op.get()} (neighbours)", "cpu", reason, code)
        return on_cpu.run(CPU)

    def _search_routes(self) -> list[Route[Neighbours]]:
        e, X, k, rows = self._e, self._X, self.k, self._X.shape[0]
        options = {"metric": e.metric, "metric_params": e.metric_params, "n_jobs": e.n_jobs}
        search = NearestNeighbors(n_neighbors=k, **options)
        # scikit-learn's own search works in the rows' type.
        with paused():  # Under accel the profile would list it as the user's own call.
            fit_rows(search, X.astype(np.float64) if issparse(X) else X)
        index = index_of(search)

        def plainly() -> Neighbours:
            return Neighbours(*NearestNeighbors.kneighbors(search))

        if isinstance(index, str):
            return [no_gpu(index), by_sklearn(plainly)]

        def nearest(device: Device, tree: TreeSearch | None = None) -> Neighbours:
            queries: Any = index.rows if isinstance(index, Index) else Queries(index.given)
            try:
                found = (
                    tree.nearest(queries, k + 1) if tree else index.nearest(device, queries, k + 1)
                )
            finally:
                index.leave_gpu()
            return found.without_self()

        if isinstance(index, Index):
            return search_routes(search, index, nearest, rows, k + 1)
        return sparse_routes(index, nearest, plainly, rows, k + 1)


def _parted(start: HostArray) -> HostArray:
    """Add noise to each axis on which most points have merged, as they do beside a far outlier.

    No force would ever part them along that axis.
    """
    gaps = np.median(np.diff(np.sort(start, axis=0), axis=0), axis=0)
    for axis in np.flatnonzero(gaps <= _MERGED * _FIRST_SPREAD):
        start[:, axis] += np.random.default_rng(axis).normal(0, _NOISE * _FIRST_SPREAD, len(start))
    return start


def _within_range(X: Any) -> Any:
    """Scale huge or tiny rows by a power of two, which changes no direction."""
    exponent = int(np.frexp(max(abs(X.max()), abs(X.min())))[1])
    if abs(exponent) <= _SAFE_EXPONENT:
        return X
    return X.astype(np.float64) * 2.0 ** -(exponent // 2) * 2.0 ** (exponent // 2 - exponent)
