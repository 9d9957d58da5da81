"""What the sweep times: each estimator's calls, and how their work grows with the rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from benchmarks.data import Blobs
from benchmarks.estimators import TABLE, Inner, Row, as_queries, find, make
from benchmarks.job import Settings, Trial
from scrygpu._compat.registry import REGISTRY

# Neighbour searches take a tree at the first width, and a scan at the second.
NARROW, WIDE = WIDTHS = (4, 64)
FIT, ALL_ROWS, ONE_ROW = CALLS = ("fit", "all rows", "one row")
_ROWS_CHECKED = 100


@dataclass(frozen=True)
class Subject:
    row: Row

    @property
    def name(self) -> str:
        return f"sweep.{self.row.name}"

    @property
    def description(self) -> str:
        params = self.row.params_for("swept").items()
        return repr(Inner(self.row.name, {k: v for k, v in params if not callable(v)}))

    def sizes(self, settings: Settings) -> list[int]:
        most = 1_000 if settings.quick else self.row.most_rows * (10 if settings.gpu else 1)
        return [10**power for power in range(2, len(str(most)))]

    def work(self, call: str, rows: int, width: int) -> float:
        """The operations of a call, up to a constant factor."""
        entry = REGISTRY[self.row.name]
        if entry.threshold == "forest":
            return math.log(rows) * (1 if call == ONE_ROW else rows)
        if entry.threshold in ("silhouette", "impute"):
            return rows * rows if call == ALL_ROWS else rows
        if entry.threshold in ("svm", "kernel_ridge"):
            power = {FIT: 2 if entry.threshold == "svm" else 3, ALL_ROWS: 2, ONE_ROW: 1}[call]
            return rows**power
        if entry.threshold == "tsne":
            return rows * math.log(rows)
        if entry.threshold != "neighbors":
            return 1 if call == ONE_ROW else rows
        per_query = math.log(rows) if width == NARROW else rows
        only_stores = entry.module == "neighbors" and entry.name != "LocalOutlierFactor"
        if call == FIT and only_stores and width == WIDE:
            return rows  # a scan builds nothing
        return per_query if call == ONE_ROW else rows * per_query

    def trials(self, package: str, X: NDArray[Any], labels: NDArray[Any]) -> Iterator[Trial | None]:
        """One for each of `CALLS`, or None. The fit must have run before the next is asked for."""
        if self.row.is_estimator:
            given = self.row.params_for("swept").items()
            params = {name: value(X) if callable(value) else value for name, value in given}
            model, fitted = make(self.row.name, params, package), []
            new = partial(type(model), **{name: getattr(model, name) for name in params})
            y = labels if is_classifier(model) else labels + X[:, 0]
            yield Trial(lambda: new().fit(X, y), partial(_keep_and_answer, fitted, X))
            if (method := _method_of(fitted[0])) is None:
                return
            X = as_queries(model, X)
        elif self.row.takes_labels:
            yield None
            yield Trial(
                partial(find(self.row.name, package), X, labels),
                lambda s: _thinned(np.ravel(s) + 2),
            )
            return
        else:
            yield None
            method = partial(find(self.row.name, package), Y=X[:_ROWS_CHECKED] + 0.5)
        yield Trial(partial(method, X), _thinned)
        yield Trial(partial(method, X[:1]), _thinned)


SUBJECTS = [Subject(row) for row in TABLE.values()]


def _method_of(model: Any) -> Any:
    names = ("predict", "transform", "kneighbors")
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def _keep_and_answer(fitted: list[Any], X: NDArray[Any], model: Any) -> Any:
    fitted.append(model)
    if hasattr(model, "kl_divergence_"):
        return np.array([model.kl_divergence_])
    method = _method_of(model)
    return model.labels_ + 2 if method is None else _thinned(method(X[:_ROWS_CHECKED]))


def load(rows: int, width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    X, labels = Blobs(rows, width, 3, "float64").load()
    return X, labels + 1  # a label of zero has no relative error


def _thinned(result: Any) -> NDArray[Any]:
    values = result[0] if isinstance(result, tuple) else result
    return np.array(values[:: max(1, len(values) // 1000)], float)
