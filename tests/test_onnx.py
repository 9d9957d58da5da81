"""A model leaves through ``to_sklearn()`` and skl2onnx, and onnxruntime predicts as it does."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.datasets import load_diabetes, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import scrygpu
from scrygpu import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    MLPClassifier,
    MLPRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SMALL = {
    "hidden_layer_sizes": (8, 8),
    "max_iter": 5,
    "batch_size": 64,
    "learning_rate_init": 0.03,
    "random_state": 0,
}
RECIPE = {"dropout": 0.2, "solver": "adamw", "weight_decay": 0.05, "learning_rate": "cosine"}


def scaled(load):
    X, y = load(return_X_y=True)
    return scale(X).astype(np.float32), y


def run_in_onnxruntime(plain, X, **options):
    graph = to_onnx(plain, X[:1], options=options or None).SerializeToString()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    return session.run(None, {"X": X})


def assert_classifies_alike(model, plain, X):
    labels, probabilities = run_in_onnxruntime(plain, X, zipmap=False)
    assert len(set(labels)) > 1
    assert_array_equal(labels, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ([0, 1, 2], {}),
        ([0, 1, 2], RECIPE | {"class_weight": "balanced"}),
        (["a", "b", "b"], RECIPE | {"class_weight": {"a": 3.0}, "activation": "tanh"}),
        ([0, 1, 2], {"dropout": (0.1, 0.3), "early_stopping": True, "scoring": "neg_log_loss"}),
    ],
    ids=["defaults", "balanced", "binary", "early_stopping"],
)
def test_classifier_predicts_alike(device, names, options):
    X, y = scaled(load_wine)
    model = MLPClassifier(**SMALL, **options, device=device).fit(X, np.take(names, y))
    assert_classifies_alike(model, model.to_sklearn(), X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        RECIPE | {"loss": "huber", "delta": 0.5},
        RECIPE | {"loss": "quantile", "quantile": 0.9},
        RECIPE | {"loss": "absolute_error"},
    ],
    ids=lambda options: options.get("loss", "defaults"),
)
def test_regressor_predicts_alike(device, options):
    X, y = scaled(load_diabetes)
    model = MLPRegressor(**SMALL, **options, device=device).fit(X, scale(y))
    (values,) = run_in_onnxruntime(model.to_sklearn(), X)
    assert values.std() > 0.01
    assert_allclose(values.ravel(), model.predict(X), atol=1e-5)


def test_boosted_trees_predict_alike(device):
    # ONNX holds thresholds in float32, which is exact for those between whole numbers.
    X, y = scaled(load_wine)
    X, options = np.round(10 * X), {"max_iter": 4, "max_leaf_nodes": 4, "device": device}
    classifier = HistGradientBoostingClassifier(**options).fit(X, y)
    assert_classifies_alike(classifier, classifier.to_sklearn(), X)
    regressor = HistGradientBoostingRegressor(**options).fit(X, y)
    (values,) = run_in_onnxruntime(regressor.to_sklearn(), X)
    assert values.std() > 0.01
    assert_allclose(values.ravel(), regressor.predict(X), atol=1e-5)


@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
def test_forests_predict_alike(device, kind):
    X, y = scaled(load_wine)
    options = {"n_estimators": 3, "max_depth": 3, "random_state": 0, "device": device}
    classifier = getattr(scrygpu, f"{kind}Classifier")(**options).fit(X, y)
    assert_classifies_alike(classifier, classifier.to_sklearn(), X)
    regressor = getattr(scrygpu, f"{kind}Regressor")(**options).fit(X, y)
    (values,) = run_in_onnxruntime(regressor.to_sklearn(), X)
    assert values.std() > 0.01
    assert_allclose(values.ravel(), regressor.predict(X), atol=1e-5)


def test_pipeline_exports_once_its_last_step_is_converted(device):
    X, y = load_wine(return_X_y=True)
    X = X.astype(np.float32)
    model = make_pipeline(StandardScaler(), MLPClassifier(**SMALL, **RECIPE, device=device))
    model.fit(X, y)
    assert_classifies_alike(model, make_pipeline(model[0], model[-1].to_sklearn()), X)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("activation", "gelu"),
        ("activation", "silu"),
        ("normalization", "layer"),
        ("normalization", "rms"),
        ("residual", True),
    ],
)
def test_network_that_sklearn_cannot_express_names_the_parameter(kind, name, value):
    model = kind(**SMALL, **{name: value}, device="cpu").fit(*scaled(load_wine))
    with pytest.raises(ValueError, match=f"cannot express {name}={value!r}"):
        model.to_sklearn()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (MLPClassifier, "dropout", 0.2),
        (MLPClassifier, "solver", "adamw"),
        (MLPClassifier, "learning_rate", "cosine"),
        (MLPClassifier, "class_weight", "balanced"),
        (MLPRegressor, "loss", "huber"),
    ],
)
def test_unfitted_model_names_the_training_option_that_would_be_lost(kind, name, value):
    with pytest.raises(ValueError, match=f"cannot express {name}={value!r}"):
        kind(**{name: value}).to_sklearn()
