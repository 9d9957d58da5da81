"""The sweep's awkward data: ties, duplicates, low rank, far offsets, wide rows and large k."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.estimators import find
from benchmarks.job import Settings
from benchmarks.sweep.subjects import CALLS, SUBJECTS

Run = Callable[[], object]
Rows = NDArray[Any]
_ROWS, _WIDTH = 3000, 100


def _one_hot(rng: Generator, rows: int, width: int) -> Rows:
    return np.eye(width, dtype="f4")[rng.integers(width, size=rows)]


def _words(rng: Generator, rows: int, width: int) -> Rows:
    return (rng.random((rows, width), "f4") < 4 / width).astype("f4")


def _knots(rng: Generator, rows: int, width: int) -> Rows:
    centres = rng.standard_normal((3, width))[np.arange(rows) * 3 // rows]
    return centres + 0.01 * rng.standard_normal((rows, width))


def _duplicates(rng: Generator, rows: int, width: int) -> Rows:
    kinds = max(2, rows // 100)
    return rng.standard_normal((kinds, width))[np.arange(rows) % kinds]


def _low_rank(rng: Generator, rows: int, width: int) -> Rows:
    factors = rng.standard_normal((rows, 5)) @ rng.standard_normal((5, width))
    return (factors + 0.01 * rng.standard_normal((rows, width))).astype("f4")


def _timestamp(rng: Generator, rows: int, width: int) -> Rows:
    return np.c_[1.7e9 + 3e7 * rng.random(rows), rng.standard_normal((rows, width - 1))]


def _places(rng: Generator, rows: int, width: int) -> Rows:
    return np.resize([40.7, -74.0], width) + 0.05 * rng.standard_normal((rows, width))


def _normal(rng: Generator, rows: int, width: int, dtype: Any = "f8") -> Rows:
    return rng.standard_normal((rows, width), dtype)


_normal32 = partial(_normal, dtype="f4")


class Data(NamedTuple):
    draw: Callable[[Generator, int, int], Rows]
    rows: int = _ROWS
    width: int = _WIDTH

    def load(self, settings: Settings) -> Rows:
        rows, width = self.rows, self.width
        if settings.quick:
            rows, width = min(rows, 300), min(width, 400 if width > rows else 20)
        return self.draw(np.random.default_rng(0), rows, width)


@dataclass(frozen=True)
class EveryEstimator:
    """One kind of data, given to each estimator of the sweep."""

    label: str
    data: Data

    @property
    def name(self) -> str:
        return f"sweep.awkward-{self.label}"

    @property
    def description(self) -> str:
        return f"every estimator on {self.data.rows:,} x {self.data.width:,}"

    def runs(self, X: Rows, settings: Settings) -> Iterator[tuple[str, str, Run, Run]]:
        """Give each estimator's name and call, with scikit-learn's run and ours."""
        labels = 1 + (X[:, 0].argsort(kind="stable").argsort() * 3 // len(X))
        # The quick sweep samples the grid: each kind of data meets other estimators.
        start, step = (_KINDS.index(self), len(_KINDS)) if settings.quick else (0, 1)
        for subject in SUBJECTS[start::step]:
            both = (subject.trials(package, X, labels) for package in ("sklearn", "scrygpu"))
            for call, theirs, ours in zip(CALLS, *both, strict=False):
                if theirs and ours:
                    yield subject.row.name, call, theirs.run, ours.run
                    if call == CALLS[0]:  # which hands the fitted model to the later calls
                        theirs.answer(theirs.run()), ours.answer(ours.run())


@dataclass(frozen=True)
class OneCall:
    """A call whose parameters make it awkward."""

    label: str
    estimator: str
    data: Data
    prepare: Callable[[Any, Rows], Run]

    @property
    def name(self) -> str:
        return f"sweep.awkward-{self.label}"

    @property
    def description(self) -> str:
        return f"{self.estimator} on {self.data.rows:,} x {self.data.width:,}"

    def runs(self, X: Rows, settings: Settings) -> Iterator[tuple[str, str, Run, Run]]:
        theirs, ours = (self.prepare(find(self.estimator, p), X) for p in ("sklearn", "scrygpu"))
        yield self.estimator, "", theirs, ours


def _query(count: int, method: str = "kneighbors", **params: Any) -> Callable[[Any, Rows], Run]:
    return partial(_querying, count, method, params)


def _querying(count: int, method: str, params: dict[str, Any], kind: Any, X: Rows) -> Run:
    return partial(getattr(kind(**params).fit(X), method), X[:count])


def _fit(**params: Any) -> Callable[[Any, Rows], Run]:
    return partial(_fitting, params)


def _fitting(params: dict[str, Any], kind: Any, X: Rows) -> Run:
    return lambda: kind(**params).fit(X, X[:, 0])


def _fit_and_one_query(kind: Any, X: Rows) -> Run:
    return lambda: kind().fit(X).kneighbors(X[:1])


def _weighted_fit(kind: Any, X: Rows) -> Run:
    return lambda: kind(eps=0.3).fit(X, sample_weight=1.0 + np.arange(len(X)) % 3)


def _nearest_centre(kind: Any, X: Rows) -> Run:
    return partial(kind(200, max_iter=5, random_state=0).fit(X[:5000]).predict, X)


_KINDS = [
    EveryEstimator("one-hot", Data(_one_hot)),
    EveryEstimator("duplicates", Data(_duplicates)),
    EveryEstimator("tight-clusters", Data(_knots)),
    EveryEstimator("low-rank", Data(_low_rank)),
    EveryEstimator("timestamp", Data(_timestamp)),
    EveryEstimator("coordinates", Data(_places, width=2)),
    EveryEstimator("wide", Data(_normal, 150, 3000)),
]
_KNN, _PAIRS = "NearestNeighbors", "pairwise_distances"
_WIDE, _FACTORS = Data(_normal, 220, 30_000), Data(_low_rank, 20_000, 400)
_CALLS = [
    OneCall("ties-at-k", _KNN, Data(_one_hot, 10_000, 500), _query(200, n_neighbors=50)),
    OneCall(
        "right-angles",
        _KNN,
        Data(_words, 10_000, 2000),
        _query(60, n_neighbors=200, metric="cosine"),
    ),
    OneCall("few-cosines", _KNN, Data(_normal32, 50_000, 384), _query(10, metric="cosine")),
    OneCall("large-k", _KNN, Data(_normal, 2000, 300), _query(500, n_neighbors=100)),
    OneCall("large-radius", _KNN, Data(_normal), _query(500, "radius_neighbors", radius=14.5)),
    OneCall("one-query", _KNN, Data(_normal32, 50_000), _fit_and_one_query),
    OneCall("weighted-tree", "DBSCAN", Data(_normal, 10_000, 3), _weighted_fit),
    OneCall("many-pairs", "DBSCAN", Data(_normal, 8000, 2), _fit(eps=1.5)),
    OneCall("tight-matrix", _PAIRS, Data(_knots, 2100, 500), partial),
    OneCall("repeated-matrix", _PAIRS, Data(_duplicates, 3000, 20), partial),
    OneCall("wide-matrix", _PAIRS, _WIDE, partial),
    OneCall("correlated-ridge", "Ridge", _FACTORS, _fit()),
    OneCall("wide-least-squares", "LinearRegression", Data(_normal, 50, 5000), _fit()),
    OneCall("correlated-pca", "PCA", _FACTORS, _fit(n_components=10)),
    OneCall("timestamp-pca", "PCA", Data(_timestamp, 5000, 500), _fit(n_components=10)),
    OneCall("sketched-pca", "PCA", Data(_normal, 1000, 400), _fit(n_components=10)),
    OneCall(
        "one-row-pca",
        "PCA",
        Data(_normal32, 220, 10_000),
        _query(1, "transform", n_components=200, whiten=True),
    ),
    OneCall("nearest-centre", "KMeans", Data(_places, 200_000, 2), _nearest_centre),
    OneCall("wide-kmeans", "KMeans", _WIDE, _fit(n_clusters=3, random_state=0)),
]
Awkward = EveryEstimator | OneCall
AWKWARD: list[Awkward] = [*_KINDS, *_CALLS]
