"""KMeans and DBSCAN fits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sklearn import cluster

import scrygpu
from benchmarks.data import Blobs
from benchmarks.job import Contender, Job, Settings, Trial


def jobs(settings: Settings) -> Iterator[Job]:
    # Without a GPU both contenders run scikit-learn's code, and a tenth of the size shows that.
    rows = 2_000 if settings.quick else 1_000_000 if settings.gpu else 100_000
    k = 8 if settings.quick else 256
    params = {"n_clusters": k, "max_iter": 20, "tol": 0, "random_state": 0}
    data = Blobs(rows, 64, k, "float32")
    # scikit-learn draws its seeds from float32 sums here, so the starts, and the optima, differ.
    yield _job("kmeans", f"k-means++ and 20 iterations, k = {k}", settings, data, params, 0.1)

    data = Blobs(500 if settings.quick else 30_000, 32, 10, "float32")
    yield _job("dbscan", "eps = 5.5", settings, data, {"eps": 5.5}, 0)


def _job(
    name: str, what: str, settings: Settings, data: Blobs, params: dict[str, Any], tolerance: float
) -> Job:
    fit = partial(_fit, {"kmeans": "KMeans", "dbscan": "DBSCAN"}[name], data, params)
    return Job(
        name,
        f"{what}, on {data}",
        [
            Contender("scikit-learn", partial(fit, None), tolerance),
            *settings.scrygpu(fit, cpu_tolerance=tolerance, gpu_tolerance=tolerance),
        ],
        repeats=1 if name == "kmeans" else 2,
    )


def _fit(name: str, data: Blobs, params: dict[str, Any], device: str | None) -> Trial:
    X, _ = data.load()
    make: Callable[..., Any] = getattr(scrygpu if device else cluster, name)
    params = params | ({"device": device} if device else {})
    return Trial(
        lambda: make(**params).fit(X),
        lambda model: [model.inertia_] if name == "KMeans" else model.labels_ + 2,
    )
