"""Stores each model of benchmarks/estimators.py that the current pickle format still lacks.

    python -m tests.stored_models.store_models

The files stand for users' saved models, so they are never rewritten: if one stops loading, the
fault is in the loader. Each .pkl has a .npz with its data and the outputs that it must give.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from benchmarks.estimators import ESTIMATORS, as_queries, make
from scrygpu import TabularMLPClassifier, TabularMLPRegressor
from scrygpu._compat.base import FORMAT_VERSION

FOLDER = Path(__file__).parent
MODELS = {
    stem: make(name, params)
    for name, row in ESTIMATORS.items()
    for stem, params in row.pickles.items()
}
_ENSEMBLE = {"n_estimators": 2, "hidden_layer_sizes": (4,), "max_iter": 3, "random_state": 0}
MODELS["tabular_classifier"] = TabularMLPClassifier(**_ENSEMBLE, device="gpu")
MODELS["tabular_regressor"] = TabularMLPRegressor(**_ENSEMBLE, categorical_features=[2])


def moved_to(device, model):
    getattr(model, "best_estimator_", model).set_params(device=device)
    return model


def output(model, X):
    if hasattr(model, "embedding_"):
        return model.embedding_
    if hasattr(model, "decision_function_shape"):
        return model.decision_function(X)
    for method in ("predict_proba", "transform", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(as_queries(model, X))
    return model.kneighbors(X)[0] if hasattr(model, "kneighbors") else model.labels_


def train_on(model, X, y):
    if "early_stopping" in model.get_params():
        model.set_params(early_stopping=False)
    return model.partial_fit(X, y)


def store(model, path):
    X = np.random.RandomState(0).randn(40, 3)
    if isinstance(model, TabularMLPRegressor):
        X[:, 2], X[::7, 1] = np.arange(40) % 11, np.nan
    y = np.array(["ash", "elm", "oak"])[X.argmax(axis=1)] if is_classifier(model) else X[:, 0] ** 2
    dtype = np.float32 if path.stem.endswith("float32") else np.float64
    pickled = pickle.dumps(model.fit(X.astype(dtype), y), protocol=5)
    # The CPU gives the expected values, so that they do not depend on this machine's adapter.
    arrays = {"X": X, "y": y, "output": output(moved_to("cpu", model), X)}
    if hasattr(model, "partial_fit"):
        arrays["resumed"] = output(train_on(model, X, y), X)
    with path.with_suffix(".npz").open("xb") as file:
        np.savez(file, **arrays)
    with path.open("xb") as file:
        file.write(pickled)


def main(root=FOLDER):
    folder = root / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model in MODELS.items():
        if not (path := folder / f"{name}.pkl").exists():
            store(model, path)
            sys.stdout.write(f"Stored {path}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main()
