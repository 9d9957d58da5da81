"""The containers, dtypes and ranges of values that the MLP accepts."""

import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlp_support import (
    SOLVERS,
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    outputs,
    pair,
    parameters,
    sample_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

import scrygpu
from scrygpu._compat.mlp.preparing import _validated

pytestmark = UNCONVERGED


@pytest.fixture(params=["cpu", "gpu"])
def asked(request):
    """Each ``device`` argument, for work that must end up on the CPU."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@contextlib.contextmanager
def on_the_cpu(asked, reason):
    warns = pytest.warns(scrygpu.FallbackWarning, match=reason)
    with scrygpu.profile() as p, warns if asked == "gpu" else contextlib.nullcontext():
        yield
    assert p.decisions[-1].device == "cpu"


@pytest.mark.parametrize(
    "labels",
    [["b", "c", "a"], np.array(["b", "c", "a"], object), [-5, 70, 3], [True, False, True], [4] * 3],
    ids=["strings", "objects", "integers", "booleans", "one class"],
)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_labels(device, labels, early_stopping):
    X, codes = data("multiclass")
    y = np.asarray(labels)[codes]
    got, want = (m.fit(X, y) for m in pair("multiclass", device, early_stopping=early_stopping))
    assert_same_fit(got, want, X, TOLERANCE[device])
    assert_array_equal(got.predict(X), want.predict(X), strict=True)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("task", ["multiclass", "multilabel", "multioutput"])
def test_frames(device, library, task):
    X, y = data(task)
    frame = library.DataFrame(dict(zip("abcde", X.T, strict=True)))
    y = library.Series(y) if y.ndim == 1 else library.DataFrame(dict(zip("xyz", y.T, strict=True)))
    weights = library.Series(sample_weights())
    got, want = (m.fit(frame, y, weights) for m in pair(task, device, early_stopping=True))
    assert list(got.feature_names_in_) == list("abcde")
    assert_same_fit(got, want, frame, TOLERANCE[device])
    with pytest.raises(ValueError, match="feature names should match"):
        got.predict(frame[list("edcba")])


def test_lists(device):
    X, y = (array.tolist() for array in data("regression"))
    got, want = (model.fit(X, y, 2.0) for model in pair("regression", device))
    assert_same_fit(got, want, X, TOLERANCE[device])


def test_sparse_multilabel_targets(device):
    X, y = data("multilabel")
    got, want = (model.fit(X, sparse.csr_array(y)) for model in pair("multilabel", device))
    assert_same_fit(got, want, X, TOLERANCE[device])


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input(device, container, params):
    X, y = data("multiclass")
    X = container(X * (X > 0))
    got, want = pair("multiclass", device, **params)
    with scrygpu.config_context(strict=True):
        assert_same_fit(got.fit(X, y), want.fit(X, y), X, TOLERANCE[device])
    assert got.device_ == device


def test_sparse_input_beyond_the_kernels_width_runs_on_the_cpu(asked, monkeypatch):
    monkeypatch.setattr("scrygpu._compat.mlp.routes.WIDEST_SPARSE", 4)
    X, y = data("binary")
    X, (got, want) = sparse.csr_array(X), pair("binary", asked)
    with on_the_cpu(asked, "sparse features"):
        assert_same_fit(got.fit(X, y), want.fit(X, y), X, TOLERANCE["cpu"])
    with scrygpu.config_context(strict=True):
        for call in (got.fit, got.partial_fit, got.score) if asked == "gpu" else ():
            with pytest.raises(scrygpu.DeviceError, match="sparse features"):
                call(X, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8, bool])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_dtypes(device, task, dtype, solver):
    X, y = data(task)
    X = np.abs(X.round())
    got, want = (m.fit(X.astype(dtype), y) for m in pair(task, device, solver=solver, max_iter=2))
    tolerance = TOLERANCE["gpu" if dtype is np.float32 else device]
    for other in (dtype, np.float32, np.float64):
        assert_same_fit(got, want, X.astype(other), tolerance)


def test_a_float32_model_goes_on_training_with_float64_data(device):
    X, y = data("regression")
    got, want = (m.fit(X.astype("f4"), y).partial_fit(X, y) for m in pair("regression", device))
    assert_same_fit(got, want, X, TOLERANCE["gpu"])


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inputs_are_only_read(device, dtype, params):
    given = [array.astype(dtype) for array in (*data("multioutput"), sample_weights())]
    before = [array.copy() for array in given]
    ours("multioutput", device, **params).fit(*given).predict(given[0])
    for array, original in zip(given, before, strict=True):
        assert_array_equal(array, original)


@pytest.mark.parametrize(
    ("x_scale", "y_scale", "weight_scale"),
    [(1e40, 1, 1), (1e-50, 1, 1), (1, 1e40, 1), (1e12, 1, 1), (1, 1e20, 1), (1, 1, 1e40)],
)
def test_values_beyond_float32_train_on_the_cpu(asked, x_scale, y_scale, weight_scale):
    X, y = data("regression")
    given = X * x_scale, y * y_scale, sample_weights() * weight_scale
    got, want = pair("regression", asked)
    with on_the_cpu(asked, "beyond float32's range"):
        got.fit(*given)
    assert_allclose(got.loss_curve_, want.fit(*given).loss_curve_, TOLERANCE["cpu"])


@pytest.mark.parametrize("scale", [1e40, 1e-50])
@pytest.mark.parametrize("solver", SOLVERS)
def test_sample_weight_beyond_float32_with_float32_data(asked, solver, scale):
    X, y = data("regression")
    X, weights = X.astype(np.float32), sample_weights() * scale
    got, want = pair("regression", asked, solver=solver, alpha=0)
    with on_the_cpu(asked, "beyond float32's range"):
        got.fit(X, y, weights)
    want.fit(X.astype(np.float64), y, weights)
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE["gpu"])


@pytest.mark.parametrize(
    ("x_scale", "weight_scale"), [(1e40, 1), (1, 1e40), (1e30, 1e30)], ids=["X", "coefs", "product"]
)
@pytest.mark.parametrize("activation", ["relu", "identity"])
def test_values_beyond_float32_predict_on_the_cpu(asked, activation, x_scale, weight_scale):
    X, y = data("regression")
    model = ours("regression", "cpu", activation=activation).fit(X, y).set_params(device=asked)
    model.coefs_[0] *= weight_scale
    with on_the_cpu(asked, "beyond float32's range"):
        got = model.predict(X * x_scale)
    assert_allclose(got, model.to_sklearn().predict(X * x_scale), TOLERANCE["cpu"])


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_confident_probabilities_keep_a_finite_logarithm(device, task):
    X, y = data(task)
    model = ours(task, device).fit(X, y)
    want = model.to_sklearn().predict_log_proba(150 * X)
    assert want.min() < np.log(np.finfo(np.float32).tiny)
    assert_allclose(model.predict_log_proba(150 * X), want, TOLERANCE[device], TOLERANCE[device])


def test_prediction_over_several_chunks(device, monkeypatch):
    for name in ("_CPU_CHUNK", "_GPU_CHUNK"):
        monkeypatch.setattr(f"scrygpu._algorithms.mlp.network.{name}", 1)
    X, y = data("multiclass", rows=600)
    model = ours("multiclass", device, max_iter=1).fit(X, y)
    want = outputs(model.to_sklearn(), X)
    assert_allclose(outputs(model, X), want, TOLERANCE[device])
    assert_allclose(outputs(model.set_params(device="cpu"), sparse.csc_array(X)), want, 1e-9)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
@pytest.mark.parametrize("classes", [[4], [7, -2], [9, -3, 0, 5]], ids=len)
def test_integer_labels_are_binarised_as_scikit_learn_does(classes, dtype):
    X, y = np.ones((30, 2)), np.resize(np.array(classes, dtype), 30)
    models = scrygpu.MLPClassifier(), neural_network.MLPClassifier()
    got = _validated(models[0], X, y, False, True)[1]
    want = models[1]._validate_input(X, y, False, reset=True)[1]
    assert_array_equal(got, want, strict=True)
    assert_array_equal(models[0].classes_, models[1].classes_, strict=True)
    assert repr(vars(models[0]._label_binarizer)) == repr(vars(models[1]._label_binarizer))
