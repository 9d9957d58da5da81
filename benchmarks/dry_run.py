"""Times a job's GPU path as if the GPU took no time, which gives the ceiling on its speed-up.

One process runs the job on an adapter, and keeps what it reads back. Others run it again with every
dispatch emptied and those answers played back, so only the host's work is left. That is the CPU
time of the main thread and its pools, less shader compiles. It stands beside scikit-learn's, and
both get one thread.
"""

import argparse
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

import scrygpu
from benchmarks.data import (
    DEBIAN_FASHION_MNIST,
    Blobs,
    Components,
    Curves,
    Dataset,
    FashionMNIST,
    NoisyTable,
    WordCounts,
    has_fashion_mnist,
)
from benchmarks.pose import pose_as
from scrygpu._runtime.driver import Driver
from scrygpu._runtime.gpu import GpuDevice

_WARM_UP_ROWS = 400
_QUERIES = 1000
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@dataclass(frozen=True)
class Job:
    estimator: str
    """Its module and class or function, in scikit-learn and in scrygpu."""
    params: Mapping[str, Any]
    data: Dataset | Components | Curves | NoisyTable | WordCounts


def jobs(fashion_mnist: Path | None) -> dict[str, Job]:
    def fashion(rows: int) -> FashionMNIST:
        return FashionMNIST(fashion_mnist, rows, "float32")

    svd, words = {"n_components": 20, "random_state": 0}, WordCounts(60_000, 20_000, 50, "float32")
    network = {"hidden_layer_sizes": (256, 128), "batch_size": 200, "max_iter": 3}
    mixture = {"n_components": 20, "random_state": 0}
    components = Components(fashion_mnist, 20_000, 50)
    return {
        "mlp": Job("neural_network.MLPClassifier", network | {"random_state": 0}, fashion(12_000)),
        "kmeans": Job(
            "cluster.KMeans",
            {"n_clusters": 128, "random_state": 0},
            Blobs(60_000, 64, 128, "float32"),
        ),
        "boosting": Job(
            "ensemble.HistGradientBoostingClassifier",
            {"max_iter": 40, "early_stopping": False, "random_state": 0},
            NoisyTable(150_000, 40),
        ),
        "forest": Job(
            "ensemble.RandomForestClassifier", {"random_state": 0}, NoisyTable(50_000, 128)
        ),
        "svc": Job("svm.SVC", {}, FashionMNIST(fashion_mnist, 12_000, "float64")),
        "svr": Job("svm.SVR", {}, Curves(15_000, 20)),
        "ridge": Job("linear_model.Ridge", {}, fashion(60_000)),
        "pca": Job("decomposition.PCA", {"n_components": 50, "random_state": 0}, fashion(60_000)),
        "svd": Job("decomposition.TruncatedSVD", svd, fashion(30_000)),
        "svd-sparse": Job("decomposition.TruncatedSVD", svd, words),
        "ridge-sparse": Job("linear_model.Ridge", {}, words),
        "knn": Job("neighbors.NearestNeighbors", {"n_neighbors": 10}, fashion(30_000)),
        "knn-sparse": Job(
            "neighbors.NearestNeighbors", {"n_neighbors": 10, "metric": "cosine"}, words
        ),
        "tsne": Job("manifold.TSNE", {"random_state": 0}, Components(fashion_mnist, 5_000, 50)),
        "hdbscan": Job("cluster.HDBSCAN", {"copy": True}, components),
        "mixture": Job("mixture.GaussianMixture", mixture, components),
        "outliers": Job("neighbors.LocalOutlierFactor", {}, fashion(10_000)),
        "silhouette": Job("metrics.silhouette_score", {}, Components(fashion_mnist, 15_000, 50)),
        "impute": Job("impute.KNNImputer", {}, Components(fashion_mnist, 10_000, 30, 0.1)),
        "logistic": Job("linear_model.LogisticRegression", {"max_iter": 30}, fashion(20_000)),
        "logistic-sparse": Job(
            "linear_model.LogisticRegression", {}, WordCounts(100_000, 20_000, 50, "float64")
        ),
    }


@dataclass
class Run:
    """What one run of a job did. Times are in seconds of CPU time."""

    seconds: float = 0.0
    dispatching: float = 0.0
    """The part that went to queueing, encoding and submitting dispatches, less the waits."""
    workgroups: list[int] = field(default_factory=list)
    """Of each dispatch, in order."""
    steps: int = 0
    """An MLP's minibatches."""
    submits: int = 0
    readbacks: int = 0
    bytes_down: int = 0

    @property
    def step_workgroups(self) -> list[int]:
        """Of each dispatch that recurs with the steps, fewest first."""
        counts = Counter(self.workgroups)
        counts[1] -= self.submits  # Each ends with a marker.
        return sorted(Counter({k: round(n / self.steps) for k, n in counts.items()}).elements())


class Harness:
    """Records or replays a run, through hooks that last as long as the process."""

    def __init__(self, replayed: list[bytes] | None) -> None:
        from wgpu.backends import wgpu_native as native

        self.tape: list[bytes] = []
        self.run = Run()
        self._replayed = None if replayed is None else iter(replayed)
        self._left_out = 0.0
        self._pooled: list[float] = []
        self._is_dispatching = False
        self._grids: list[tuple[int, ...]] = []
        _hook(native.GPUDevice, "create_shader_module", self._untimed)
        _hook(native.GPUDevice, "create_compute_pipeline", self._untimed)
        _hook(native.GPUBuffer, "read_mapped", self._read)
        _hook(GpuDevice, "run", self._dispatching)
        _hook(Driver, "submit", self._submitting)
        _hook(Driver, "wait", self._waiting)
        _hook(ThreadPoolExecutor, "submit", self._pooling)

        # The hook's own time counts against scrygpu, so it does as little as it can.
        dispatch, note = native.GPUComputePassEncoder.dispatch_workgroups, self._grids.append

        def noted(encoder: Any, x: int, y: int = 1, z: int = 1) -> None:
            note((x, y, z))
            dispatch(encoder, x if replayed is None else 0, y, z)

        native.GPUComputePassEncoder.dispatch_workgroups = noted

    def measure(self, work: Callable[[], int]) -> Run:
        self.run = run = Run()
        self._grids.clear()
        self._pooled.clear()
        with scrygpu.profile() as counters:
            start = self._clock()
            run.steps = work()
            run.seconds = self._clock() - start + sum(self._pooled)
        run.workgroups = [groups for grid in self._grids if (groups := math.prod(grid))]
        run.readbacks, run.bytes_down = counters.readbacks, counters.bytes_downloaded
        return run

    def _clock(self) -> float:
        return time.thread_time() - self._left_out

    def _untimed(self, inner: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        start = time.thread_time()
        try:
            return inner(*args, **kwargs)
        finally:
            self._left_out += time.thread_time() - start

    def _pooling(
        self, inner: Callable[..., Any], pool: Any, task: Callable[..., Any], *args: Any
    ) -> Any:
        def timed() -> Any:
            start = time.thread_time()
            try:
                return task(*args)
            finally:
                self._pooled.append(time.thread_time() - start)

        return inner(pool, timed)

    def _dispatching(self, inner: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._is_dispatching:
            return inner(*args, **kwargs)
        self._is_dispatching, start = True, self._clock()
        try:
            return inner(*args, **kwargs)
        finally:
            self.run.dispatching += self._clock() - start
            self._is_dispatching = False

    def _submitting(self, inner: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.run.submits += 1
        return self._dispatching(inner, *args, **kwargs)

    def _waiting(self, inner: Callable[..., Any], *args: Any) -> None:
        start = self._clock()
        inner(*args)
        if self._is_dispatching:
            self.run.dispatching -= self._clock() - start

    def _read(self, inner: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        real = inner(*args, **kwargs)
        if self._replayed is None:
            self.tape.append(bytes(real))
            return real
        answer = next(self._replayed, b"")
        if len(answer) != real.nbytes:
            raise RuntimeError("The replay has left the recorded run.")
        return memoryview(answer)


def _hook(owner: type, name: str, around: Callable[..., Any]) -> None:
    inner = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: around(inner, *args, **kwargs))


def _prepare(package: str, job: Job) -> Callable[[], int]:
    """Load the data and warm up. Return the work, which returns how many MLP steps it took."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    module, _, name = job.estimator.partition(".")
    estimator = getattr(importlib.import_module(f"{package}.{module}"), name)

    def work(X: Any, y: Any) -> int:
        if not isinstance(estimator, type):
            estimator(X, y, **job.params)
            return 0
        model = estimator(**job.params).fit(X, y)
        if hasattr(model, "missing_values"):
            model.transform(X)
        if name == "NearestNeighbors":
            model.kneighbors(X[:_QUERIES] if issparse(X) else X[:_QUERIES] + np.float32(0.01))
        batch = job.params.get("batch_size")
        return model.n_iter_ * math.ceil(len(X) / batch) if batch else 0

    X, y = job.data.load()
    work(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])  # opens the device, and loads what loads lazily
    return lambda: work(X, y)


def _run_scrygpu(job: Job, kind: str | None, tape: list[bytes] | None) -> tuple[Run, list[bytes]]:
    if kind:
        pose_as(kind=kind)
    scrygpu.set_config(device="gpu", strict=True)
    harness = Harness(tape)
    return harness.measure(_prepare("scrygpu", job)), harness.tape


def _run_sklearn(job: Job) -> float:
    work = _prepare("sklearn", job)
    start = time.thread_time()
    work()
    return time.thread_time() - start


def _in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """With one thread, and an empty cache folder, so that every run takes the same path."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, _ONE_THREAD, SCRYGPU_CACHE_DIR=cache),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *args).result()


def measure(job: Job, kind: str | None = None, repeats: int = 3) -> tuple[Run, float]:
    """Return the quickest replay, on an adapter of this kind, and scikit-learn's least time."""
    _, tape = _in_new_process(_run_scrygpu, job, kind, None)
    replays = [_in_new_process(_run_scrygpu, job, kind, tape)[0] for _ in range(repeats)]
    sklearn_seconds = min(_in_new_process(_run_sklearn, job) for _ in range(repeats))
    return min(replays, key=lambda run: run.seconds), sklearn_seconds


def describe(run: Run, sklearn_seconds: float) -> list[str]:
    dispatches = len(run.workgroups)
    lines = [
        f"ceiling {sklearn_seconds / run.seconds:.1f}x: "
        f"scikit-learn takes {sklearn_seconds:.2f} s, and the host {run.seconds:.3f} s",
        f"{dispatches:,} dispatches of a median {statistics.median(run.workgroups):g} workgroups, "
        f"{1e6 * run.dispatching / dispatches:.1f} microseconds of host time each",
        f"{run.submits:,} submits, {run.readbacks:,} readbacks, {run.bytes_down / 1e6:.1f} MB down",
    ]
    if run.steps:
        step = run.step_workgroups
        lines.append(
            f"a step takes {len(step)} dispatches of a median {statistics.median(step):g} "
            f"workgroups: {', '.join(map(str, step))}"
        )
    return lines


def main() -> None:
    known = jobs(DEBIAN_FASHION_MNIST if has_fashion_mnist(DEBIAN_FASHION_MNIST) else None)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dry_run", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument(
        "--kind",
        choices=["discrete", "integrated"],
        help="let the adapter pose as this kind, with its tiles and its length of a submit",
    )
    parser.add_argument("--repeats", type=int, default=3, help="of the replay and of scikit-learn")
    options = parser.parse_args()
    names = options.names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no job {unknown[0]!r}; choose from {', '.join(known)}")
    print("The host's CPU time with every dispatch emptied. This is not a GPU's timing.")
    for name in names:
        try:
            lines = describe(*measure(known[name], options.kind, options.repeats))
        except scrygpu.DeviceError as error:
            sys.exit(str(error))
        print(f"{name}, on {known[name].data}", *lines, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
