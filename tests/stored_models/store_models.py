"""Stores each model below in the current pickle format, unless it is stored already.

    python tests/stored_models/store_models.py

The files stand for users' saved models, so they are never rewritten: if one stops loading, the
fault is in the loader. Each .pkl has a .npz with its data and the outputs that it must give.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import scrygpu
from scrygpu._compat.base import FORMAT_VERSION

FOLDER = Path(__file__).parent
NETWORK = {"hidden_layer_sizes": (4,), "batch_size": 16, "max_iter": 5, "random_state": 0}
MODELS = {
    "kmeans": scrygpu.KMeans(3, random_state=0, device="gpu"),
    "mlp_classifier_adam": scrygpu.MLPClassifier(**NETWORK, device="gpu"),
    "mlp_classifier_lbfgs": scrygpu.MLPClassifier(**NETWORK, solver="lbfgs", device="cpu"),
    "mlp_regressor_sgd": scrygpu.MLPRegressor(
        **NETWORK, solver="sgd", learning_rate="invscaling", power_t=0.1, device="cpu"
    ),
    "mlp_regressor_early_stopping": scrygpu.MLPRegressor(
        **NETWORK, loss="poisson", early_stopping=True, device="gpu"
    ),
    "mlp_classifier_options": scrygpu.MLPClassifier(
        **NETWORK | {"hidden_layer_sizes": (4, 4)},
        activation="gelu",
        normalization="layer",
        residual=True,
        dropout=0.2,
        solver="adamw",
        weight_decay=0.3,
        learning_rate="cosine",
        class_weight="balanced",
        early_stopping=True,
        scoring="loss",
        device="gpu",
    ),
    # Without trees, whose pickles belong to one release of scikit-learn.
    "nearest_neighbors": scrygpu.NearestNeighbors(metric="cosine", device="gpu"),
    "kneighbors_classifier": scrygpu.KNeighborsClassifier(algorithm="brute", device="gpu"),
    "kneighbors_regressor": scrygpu.KNeighborsRegressor(algorithm="brute", p=1, device="cpu"),
    "dbscan": scrygpu.DBSCAN(eps=0.9, min_samples=3, device="gpu"),
}
MODELS |= {
    "grid_search": scrygpu.GridSearchCV(
        scrygpu.MLPClassifier(**NETWORK, device="gpu"), {"alpha": [0.01, 1.0]}, cv=2
    ),
    "randomized_search": scrygpu.RandomizedSearchCV(
        scrygpu.KNeighborsRegressor(algorithm="brute", device="cpu"),
        {"n_neighbors": [2, 3, 5]},
        n_iter=2,
        scoring=["r2", "neg_mean_absolute_error"],
        refit="r2",
        random_state=0,
    ),
}
TREES = {"max_iter": 3, "max_leaf_nodes": 4, "min_samples_leaf": 3, "random_state": 0}
BOOSTED = {
    "boosting_classifier": scrygpu.HistGradientBoostingClassifier(**TREES, device="gpu"),
    "boosting_regressor": scrygpu.HistGradientBoostingRegressor(
        **TREES, loss="poisson", max_features=0.6, early_stopping=True, device="gpu"
    ),
}
MODELS |= BOOSTED
LINEAR = {
    "linear_regression": scrygpu.LinearRegression(device="gpu"),
    "ridge": scrygpu.Ridge(0.5, device="cpu"),
    "logistic_regression": scrygpu.LogisticRegression(device="gpu"),
    "pca": scrygpu.PCA(2, whiten=True, device="gpu"),
}
# Fitted on float32, these keep their unrounded coefficients too.
MODELS |= LINEAR | {f"{name}_float32": clone(model) for name, model in LINEAR.items()}


def moved_to(device, model):
    getattr(model, "best_estimator_", model).set_params(device=device)
    return model


def output(model, X):
    for method in ("predict_proba", "transform", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    return model.kneighbors(X)[0] if hasattr(model, "kneighbors") else model.labels_


def train_on(model, X, y):
    if "early_stopping" in model.get_params():
        model.set_params(early_stopping=False)
    return model.partial_fit(X, y)


def store(model, path):
    X = np.random.RandomState(0).randn(40, 3)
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
