"""A small job for every estimator in the table, and what a fitted model has to say about it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import is_regressor

from benchmarks import estimators

ANSWERING = ("predict_proba", "transform", "predict", "kneighbors")


@dataclass(frozen=True)
class Data:
    X: np.ndarray
    labels: np.ndarray
    values: np.ndarray

    @staticmethod
    def of(rows, seed=0, width=20):
        rng = np.random.default_rng(seed)
        labels = rng.integers(3, size=rows)
        X = (rng.standard_normal((rows, width)) + 0.7 * labels[:, None]).astype(np.float32)
        return Data(X, labels, X[:, 0] - 2 * X[:, 1] + rng.standard_normal(rows, np.float32))


@dataclass(frozen=True)
class Case:
    make: Callable
    method: str = "fit"
    answers_on_gpu: bool = True

    def fit(self, model, data):
        y = data.values if is_regressor(model) else data.labels
        first_of_stream = self.method == "partial_fit" and y is data.labels
        extra = {"classes": [0, 1, 2]} if first_of_stream else {}
        if getattr(model, "warm_start", False) and hasattr(model, "n_trees_per_iteration_"):
            model.max_iter += 2
        return getattr(model, self.method)(data.X, y, **extra)

    def fitted(self, data):
        return self.fit(self.make(), data)


ESTIMATORS = {
    name: Case(row.make, answers_on_gpu=row.answers_on_gpu)
    for name, row in estimators.ESTIMATORS.items()
}


def answer(model, X):
    """What a fitted model has to say about ``X``, as one flat array."""
    if hasattr(model, "embedding_"):
        return np.ravel(model.embedding_) / float(np.abs(model.embedding_).max())
    method = next((name for name in ANSWERING if hasattr(model, name)), None)
    said = (
        model.labels_ if method is None else getattr(model, method)(estimators.as_queries(model, X))
    )
    return np.ravel(said).astype(float)


def summary(model, X):
    """The model's answer on the CPU, with its record of the fit."""
    model = copy.deepcopy(model)
    for part in (model, getattr(model, "best_estimator_", model)):
        vars(part)["device"] = "cpu"
    record = [getattr(model, name, ()) for name in ("loss_curve_", "t_", "validation_score_")]
    record.append(getattr(model, "cv_results_", {}).get("mean_test_score", ()))
    return np.concatenate([answer(model, X), *map(np.ravel, record)])


def assert_close(found, expected, what):
    """As two devices agree."""
    assert np.isfinite(found).all(), what
    assert_allclose(found, expected, 1e-3, 1e-3, err_msg=str(what))
