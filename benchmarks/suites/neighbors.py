"""Fit and query for the nearest rows, from host arrays to host arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics, neighbors

import scrygpu
from benchmarks.data import Blobs, Dataset, FashionMNIST, WordCounts
from benchmarks.job import Contender, Job, Settings, Trial

K = 10
# scikit-learn's own rounding sets this. The peers compute in float32, and promise nothing.
EXACT, ROUGH = 1e-6, 1e-2


def jobs(settings: Settings) -> Iterator[Job]:
    shrink = 100 if settings.quick else 1
    fashion = FashionMNIST(settings.fashion_mnist, 60_000 // shrink, "float32")
    yield _job("fashion", settings, fashion, 2_000 // shrink)
    if settings.gpu:
        yield _job("fashion-many", settings, fashion, 10_000 // shrink)
    # Ten times the queries and the rows: a hundred times the pairs, to show what memory follows.
    for name, size, repeats in [("blobs", 5_000 // shrink, 5), ("blobs-10x", 50_000 // shrink, 1)]:
        yield _job(name, settings, Blobs(size, 32, 10, "float32"), size, repeats)

    words = WordCounts(100_000 // shrink, 50_000 // shrink, 50, "float64")
    for metric in ("cosine", "euclidean") if settings.gpu else ():
        search = partial(_sparse, words, 2_000 // shrink, metric)
        yield Job(
            f"sparse-{metric}",
            f"fit, and the {K} nearest rows for {2_000 // shrink:,} queries, on {words}",
            [
                Contender("scikit-learn", partial(search, None), EXACT),
                *settings.scrygpu(search, cpu_tolerance=EXACT, gpu_tolerance=EXACT),
            ],
            repeats=1,
        )

    data = Blobs(6_000 // shrink, 128, 10, "float32")
    yield Job(
        "pairwise",
        f"pairwise_distances between two sets of {data}",
        [
            Contender("scikit-learn", partial(_pairwise, data, None), 1e-5),
            *settings.scrygpu(partial(_pairwise, data), cpu_tolerance=1e-5, gpu_tolerance=1e-5),
        ],
        repeats=3,
    )


def _job(name: str, settings: Settings, data: Dataset, queries: int, repeats: int = 2) -> Job:
    return Job(
        name,
        f"fit, and the {K} nearest rows for {queries:,} queries, on {data}",
        [
            Contender("scikit-learn", partial(_estimator, data, queries, None), EXACT),
            *settings.scrygpu(
                partial(_estimator, data, queries), cpu_tolerance=EXACT, gpu_tolerance=EXACT
            ),
            *settings.peer("FAISS flat", "faiss", partial(_faiss, data, queries), tolerance=ROUGH),
            *(
                contender
                for contender in settings.torch(partial(_torch, data, queries), tolerance=ROUGH)
                if name.startswith("fashion")
            ),
        ],
        repeats=repeats,
    )


def _load(data: Dataset, queries: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The queries are blends of two rows, so that none has a copy of itself to find."""
    X, _ = data.load()
    return X, 0.8 * X[:queries] + 0.2 * X[::-1][:queries]


def _estimator(data: Dataset, queries: int, device: str | None) -> Trial:
    X, wanted = _load(data, queries)
    make = (
        partial(scrygpu.NearestNeighbors, device=device) if device else neighbors.NearestNeighbors
    )
    return Trial(lambda: make(n_neighbors=K).fit(X).kneighbors(wanted)[0])


def _sparse(data: WordCounts, queries: int, metric: str, device: str | None) -> Trial:
    X, _ = data.load()
    X, wanted = X[queries:], X[:queries]
    make = (
        partial(scrygpu.NearestNeighbors, device=device) if device else neighbors.NearestNeighbors
    )
    return Trial(lambda: make(n_neighbors=K, metric=metric).fit(X).kneighbors(wanted)[0])


def _faiss(data: Dataset, queries: int) -> Trial:
    import faiss

    X, wanted = _load(data, queries)
    return Trial(lambda: faiss.knn(wanted, X, K)[0], np.sqrt)


def _torch(data: Dataset, queries: int, device: str) -> Trial:
    import torch

    torch.set_float32_matmul_precision("highest")
    X, wanted = map(torch.from_numpy, _load(data, queries))

    def run() -> Any:
        rows, blocks = X.to(device), wanted.to(device).split(2048)
        found = [torch.cdist(block, rows).topk(K, largest=False) for block in blocks]
        distances, _ = (torch.cat(column).cpu() for column in zip(*found, strict=True))
        return distances.numpy()

    return Trial(run)


def _pairwise(data: Dataset, device: str | None) -> Trial:
    X, Y = _load(data, len(data.load()[0]))
    run = (
        partial(scrygpu.pairwise_distances, device=device) if device else metrics.pairwise_distances
    )
    return Trial(lambda: run(X, Y), lambda distances: distances[::7, ::7])
