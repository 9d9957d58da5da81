"""Small problems, and comparisons with scikit-learn, for the MLP's tests."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as plain
from sklearn.datasets import load_digits

import scrygpu

UNCONVERGED = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SOLVERS = ["adam", "sgd", "lbfgs"]
CLASSIFICATION = ["binary", "multiclass", "multilabel"]
TASKS = [*CLASSIFICATION, "regression", "multioutput", "poisson"]
SMALL = {
    "hidden_layer_sizes": (7,),
    "batch_size": 32,
    "learning_rate_init": 0.01,
    "alpha": 0.05,
    "max_iter": 4,
    "random_state": 0,
}
LAYERS = {
    "hidden_layer_sizes": (6, 6),
    "activation": "gelu",
    "normalization": "layer",
    "residual": True,
}
EVERYTHING = LAYERS | {
    "dropout": 0.2,
    "solver": "adamw",
    "weight_decay": 0.3,
    "learning_rate": "cosine",
}
"""One set for most tests of the options, since each other one has shaders of its own to compile."""
TOLERANCE = {"cpu": 1e-9, "gpu": 1e-4}
"""Against scikit-learn in float64, after the few steps that these tests take."""


def data(task, rows=90, features=5):
    rng = np.random.RandomState(1)
    X = rng.randn(rows, features)
    z = X @ rng.randn(features, 3) / np.sqrt(features) + 0.2 * rng.randn(rows, 3)
    return X, {
        "binary": (z[:, 0] > 0).astype(int),
        "multiclass": z.argmax(axis=1),
        "multilabel": (z > 0).astype(int),
        "regression": z[:, 0],
        "multioutput": z,
        "poisson": rng.poisson(np.exp(z[:, 0] / 2)).astype(float),
    }[task]


@functools.cache
def digits():
    X, y = load_digits(return_X_y=True)
    return X / 16, y


def sample_weights(rows=90):
    weights = np.random.RandomState(2).uniform(0.2, 3, rows)
    weights[::7] = 0
    return weights


def _build(library, task, params):
    if task in CLASSIFICATION:
        return library.MLPClassifier(**SMALL | params)
    loss = "poisson" if task == "poisson" else "squared_error"
    return library.MLPRegressor(**{"loss": loss} | SMALL | params)


def ours(task, device, **params):
    return _build(scrygpu, task, params | {"device": device})


def theirs(task, **params):
    return _build(plain, task, params)


def pair(task, device, **params):
    return ours(task, device, **params), theirs(task, **params)


def partial_fit(model, X, y, **kwargs):
    if hasattr(model, "predict_proba"):
        kwargs["classes"] = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
    return model.partial_fit(X, y, **kwargs)


def parameters(model):
    arrays = model.coefs_ + model.intercepts_ + getattr(model, "normalization_weights_", [])
    return np.concatenate([array.ravel() for array in arrays])


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_same_fit(got, want, X, tolerance):
    """Compare the outputs and every public fitted attribute."""
    names = {name for name in vars(want) if name.endswith("_")} - {"device_"}
    assert {name for name in vars(got) if name.endswith("_")} - {"device_"} == names
    for name in sorted(names - {"coefs_", "intercepts_"}):
        mine, right = getattr(got, name), getattr(want, name)
        if np.asarray(right).dtype.kind == "f":
            assert_allclose(mine, right, tolerance, tolerance, err_msg=name)
        else:
            assert_array_equal(mine, right, err_msg=name)
    close = functools.partial(assert_allclose, rtol=tolerance, atol=tolerance, strict=True)
    for mine, right in zip(
        got.coefs_ + got.intercepts_, want.coefs_ + want.intercepts_, strict=True
    ):
        close(mine, right)
    close(outputs(got, X), outputs(want, X))
