"""What the sweep times: each estimator's calls, and how their work grows with the rows."""

import math
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier

from benchmarks.data import Blobs
from benchmarks.job import Settings, Trial

# Neighbour searches take a tree at the first width, and a scan at the second.
NARROW, WIDE = WIDTHS = (4, 64)
FIT, ALL_ROWS, ONE_ROW = CALLS = ("fit", "all rows", "one row")
_ROWS_CHECKED = 100


@dataclass(frozen=True)
class Subject:
    module: str
    estimator: str
    method: str | None = "predict"
    params: dict[str, Any] = field(default_factory=dict)
    most_rows: int = 100_000
    """Without a GPU. With one, the sweep goes ten times as far."""
    gpu_tolerance: float = 1e-4

    @property
    def name(self) -> str:
        return f"sweep.{self.estimator}"

    @property
    def description(self) -> str:
        return f"{self.estimator}({', '.join(f'{k}={v}' for k, v in self.params.items())})"

    def sizes(self, settings: Settings) -> list[int]:
        most = 1_000 if settings.quick else self.most_rows * (10 if settings.gpu else 1)
        return [10**power for power in range(2, len(str(most)))]

    def work(self, call: str, rows: int, width: int) -> float:
        """The operations of a call, up to a constant factor."""
        if self.module != "neighbors" and self.estimator != "DBSCAN":
            return 1 if call == ONE_ROW else rows
        per_query = math.log(rows) if width == NARROW else rows
        if call == FIT and self.module == "neighbors" and width == WIDE:
            return rows  # a scan builds nothing
        return per_query if call == ONE_ROW else rows * per_query

    def trials(self, package: str, X: NDArray[Any], labels: NDArray[Any]) -> Iterator[Trial | None]:
        """One for each of `CALLS`, or None. The fit must have run before the next is asked for."""
        found = pkgutil.resolve_name(f"{package}.{self.module}:{self.estimator}")
        if self.module == "metrics":
            yield None
            method = partial(found, Y=X[:_ROWS_CHECKED] + 0.5)
        else:
            make, fitted = self._maker(package, found, X), []
            y = labels if is_classifier(make()) else labels + X[:, 0]
            yield Trial(lambda: make().fit(X, y), partial(self._keep_and_answer, fitted, X))
            if self.method is None:
                return
            method = getattr(fitted[0], self.method)
        yield Trial(partial(method, X), _thinned)
        yield Trial(partial(method, X[:1]), _thinned)

    def _maker(self, package: str, found: Any, X: NDArray[Any]) -> Callable[[], Any]:
        if self.module == "model_selection":
            ridge = pkgutil.resolve_name(f"{package}.linear_model:Ridge")
            return partial(found, ridge(), **self.params)
        if self.estimator == "DBSCAN":
            # About ten neighbours a row at every size, and no pair at exactly that distance.
            return partial(found, eps=1.001 * np.median(np.partition(cdist(X[:20], X), 10)[:, 10]))
        return partial(found, **self.params)

    def _keep_and_answer(self, fitted: list[Any], X: NDArray[Any], model: Any) -> Any:
        fitted.append(model)
        if self.method is None:
            return model.labels_ + 2
        return _thinned(getattr(model, self.method)(X[:_ROWS_CHECKED]))


def load(rows: int, width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    X, labels = Blobs(rows, width, 3, "float64").load()
    return X, labels + 1  # a label of zero has no relative error


def _thinned(result: Any) -> NDArray[Any]:
    values = result[0] if isinstance(result, tuple) else result
    return np.array(values[:: max(1, len(values) // 1000)], float)


# Iterations are capped, so that the work at each size is known. Where training on a GPU carries
# float32's rounding into the model, the tolerance is loose.
_NET = {"hidden_layer_sizes": (32,), "max_iter": 2, "random_state": 0}
_TREES = {"max_iter": 3, "early_stopping": False, "random_state": 0}
_MEANS = {"n_clusters": 8, "max_iter": 5, "tol": 0, "random_state": 0}
_GRID = {"param_grid": {"alpha": [0.1, 10, 1000]}, "cv": 3}
SUBJECTS = [
    Subject("neural_network", "MLPClassifier", params=_NET, gpu_tolerance=0.1),
    Subject("neural_network", "MLPRegressor", params=_NET, gpu_tolerance=0.1),
    Subject("neighbors", "NearestNeighbors", "kneighbors", most_rows=10_000),
    Subject("neighbors", "KNeighborsClassifier", most_rows=10_000),
    Subject("neighbors", "KNeighborsRegressor", most_rows=10_000),
    Subject("metrics", "pairwise_distances"),
    Subject("cluster", "KMeans", params=_MEANS),
    Subject("cluster", "DBSCAN", None, most_rows=10_000),
    Subject("linear_model", "LinearRegression"),
    Subject("linear_model", "Ridge"),
    Subject("linear_model", "LogisticRegression", params={"max_iter": 10}, gpu_tolerance=0.1),
    Subject("decomposition", "PCA", "transform", {"n_components": 2}),
    Subject("ensemble", "HistGradientBoostingClassifier", "predict", _TREES, 10_000, 0.1),
    Subject("ensemble", "HistGradientBoostingRegressor", "predict", _TREES, 10_000, 0.1),
    Subject("model_selection", "GridSearchCV", params=_GRID),
]
