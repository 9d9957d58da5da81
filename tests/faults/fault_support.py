"""A small job for every estimator, and a way to run a scenario in a process of its own."""

import copy
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import scrygpu as sg
from scrygpu._runtime import adapters
from scrygpu._runtime.gpu import open_device
from support import run_python

FAMILIES = ("linear", "gram", "logistic", "mlp", "distances", "neighbors", "kmeans", "boosting")
_ANSWERING = ("predict_proba", "transform", "predict", "kneighbors")


def in_subprocess(scenario, *args, env=None, timeout=600):
    """Call a module's function in a new interpreter, so that an abort or a hang fails one test."""
    here = Path(__file__).parent
    path = os.pathsep.join([str(here), str(here.parent), os.environ.get("PYTHONPATH", "")])
    name = scenario.__name__
    code = f"from {scenario.__module__} import {name}; {name}(*{args!r}); print('done')"
    out = run_python(code, env={"PYTHONPATH": path} | (env or {}), timeout=timeout)
    assert out.endswith("done\n"), out


def let_auto_pick_the_gpu():
    """From here on "auto" gives every job that has a kernel to the best adapter."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    sg.set_config(thresholds=dict.fromkeys(FAMILIES, 0))
    if sg.devices() and sg.devices()[0].kind == "software":
        adapter, native = adapters._found[0]
        adapters._found[0] = replace(adapter, kind="integrated"), native


def the_gpu():
    return open_device(sg.devices()[0])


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
    target: str = "labels"
    method: str = "fit"
    answers_on_gpu: bool = True

    def fit(self, model, data):
        first_of_stream = self.method == "partial_fit" and self.target == "labels"
        extra = {"classes": [0, 1, 2]} if first_of_stream else {}
        if getattr(model, "warm_start", False) and hasattr(model, "n_trees_per_iteration_"):
            model.max_iter += 2
        return getattr(model, self.method)(data.X, getattr(data, self.target), **extra)

    def fitted(self, data):
        return self.fit(self.make(), data)


def mlp(kind=sg.MLPClassifier, **options):
    return kind(hidden_layer_sizes=(8,), **{"max_iter": 3, "random_state": 0} | options)


def boosting(kind=sg.HistGradientBoostingRegressor, **options):
    return kind(**{"max_iter": 2, "max_leaf_nodes": 4, "max_bins": 15, "random_state": 0} | options)


def generator():
    return np.random.RandomState(0)


ESTIMATORS = {
    "MLPClassifier": Case(mlp),
    "MLPRegressor": Case(lambda: mlp(sg.MLPRegressor, solver="lbfgs"), "values"),
    "KMeans": Case(lambda: sg.KMeans(3, max_iter=4, random_state=0)),
    "DBSCAN": Case(lambda: sg.DBSCAN(4.2), answers_on_gpu=False),
    "NearestNeighbors": Case(sg.NearestNeighbors),
    "KNeighborsClassifier": Case(sg.KNeighborsClassifier),
    "KNeighborsRegressor": Case(sg.KNeighborsRegressor, "values"),
    "LinearRegression": Case(sg.LinearRegression, "values"),
    "Ridge": Case(sg.Ridge, "values"),
    "LogisticRegression": Case(lambda: sg.LogisticRegression(C=0.01, tol=1e-6)),
    "PCA": Case(lambda: sg.PCA(2)),
    "HistGradientBoostingClassifier": Case(
        lambda: boosting(sg.HistGradientBoostingClassifier), answers_on_gpu=False
    ),
    "HistGradientBoostingRegressor": Case(boosting, "values", answers_on_gpu=False),
    "GridSearchCV": Case(lambda: sg.GridSearchCV(mlp(), {"alpha": [1e-4, 10]}, cv=2)),
    "RandomizedSearchCV": Case(
        lambda: sg.RandomizedSearchCV(sg.Ridge(), {"alpha": [1, 99]}, n_iter=2, cv=2), "values"
    ),
}
"""One for each public estimator."""

CARRYING_STATE = {
    "MLP warm start": Case(lambda: mlp(warm_start=True, early_stopping=True)),
    "MLP partial_fit": Case(lambda: mlp(random_state=generator()), method="partial_fit"),
    "MLP partial_fit by SGD": Case(
        lambda: mlp(sg.MLPRegressor, solver="sgd", learning_rate="invscaling"),
        "values",
        "partial_fit",
    ),
    "KMeans with a generator": Case(lambda: sg.KMeans(3, max_iter=3, random_state=generator())),
    "logistic warm start": Case(lambda: sg.LogisticRegression(C=0.01, tol=1e-6, warm_start=True)),
    "boosting warm start": Case(
        lambda: boosting(
            warm_start=True, early_stopping=True, max_features=0.5, random_state=generator()
        ),
        "values",
    ),
    "search of neighbours": Case(
        lambda: sg.GridSearchCV(sg.KNeighborsClassifier(), {"n_neighbors": [3, 9]}, cv=2)
    ),
    "search of lone fits": Case(
        lambda: sg.GridSearchCV(sg.KMeans(max_iter=2, random_state=0), {"n_clusters": [2, 3]}, cv=2)
    ),
}
"""Fits that build on an earlier one, draw from a generator, or stand among others."""


def answer(model, X):
    """What a fitted model has to say about ``X``, as one flat array."""
    method = next((name for name in _ANSWERING if hasattr(model, name)), None)
    said = model.labels_ if method is None else getattr(model, method)(X)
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
