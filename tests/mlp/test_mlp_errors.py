"""Bad input gets scikit-learn's errors, and a fit that fails changes nothing."""

import pickle
import re
import warnings

import numpy as np
import pytest
from mlp_support import SOLVERS, UNCONVERGED, data, ours, pair
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils._param_validation import InvalidParameterError

pytestmark = [UNCONVERGED, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def spoilt(array, value):
    array = array.astype(float)
    array.flat[3] = value
    return array


BAD_CALLS = {
    "NaN in X": lambda m, X, y: m.fit(spoilt(X, np.nan), y),
    "infinity in X": lambda m, X, y: m.fit(spoilt(X, np.inf), y),
    "NaN in y": lambda m, X, y: m.fit(X, spoilt(y, np.nan)),
    "infinity in y": lambda m, X, y: m.partial_fit(X, spoilt(y, -np.inf)),
    "no y": lambda m, X, y: m.fit(X, None),
    "no rows": lambda m, X, y: m.fit(X[:0], y[:0]),
    "no columns": lambda m, X, y: m.fit(X[:, :0], y),
    "one axis": lambda m, X, y: m.fit(X[:, 0], y),
    "three axes": lambda m, X, y: m.fit(X[:, None], y),
    "complex": lambda m, X, y: m.fit(X * 1j, y),
    "text": lambda m, X, y: m.fit(np.full(X.shape, "a"), y),
    "short y": lambda m, X, y: m.fit(X, y[1:]),
    "short weights": lambda m, X, y: m.fit(X[:, :2], y, np.ones(3)),
    "NaN in weights": lambda m, X, y: m.fit(X, y, spoilt(y, np.nan)),
    "zero weights": lambda m, X, y: m.fit(X, y, np.zeros(len(y))),
    "resuming with fewer columns": lambda m, X, y: m.partial_fit(X[:, 1:], y),
    "predicting with fewer columns": lambda m, X, y: m.predict(X[:, 1:]),
    "predicting NaN": lambda m, X, y: m.predict(spoilt(X, np.nan)),
    "predicting no rows": lambda m, X, y: m.predict(X[:0]),
}


def check_refusal(task, device, call, **params):
    X, y = data(task)
    got, want = (m.fit(X, y).set_params(**params) for m in pair(task, device, max_iter=1))
    before = pickle.dumps(got)
    with pytest.raises((ValueError, TypeError)) as right:
        call(want, X, y)
    with pytest.raises(right.type) as mine:
        call(got, X, y)
    assert str(mine.value) == str(right.value)
    assert pickle.dumps(got) == before


@pytest.mark.parametrize("case", BAD_CALLS)
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_bad_data(device, task, case):
    check_refusal(task, device, BAD_CALLS[case])


@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": (4, 0)},
        {"alpha": -1},
        {"batch_size": 0},
        {"max_iter": 0},
        {"early_stopping": True, "validation_fraction": 0.001},
        {"early_stopping": True, "validation_fraction": 0.0},
    ],
    ids=str,
)
def test_bad_parameters(device, params):
    check_refusal("regression", device, lambda m, X, y: m.fit(X[:, :3], y), **params)


@pytest.mark.parametrize(
    ("name", "added"), [("activation", "gelu"), ("solver", "adamw"), ("loss", "huber")]
)
def test_a_bad_choice_lists_our_own_choices_too(device, name, added):
    X, y = data("regression")
    model = pair("regression", device, max_iter=1)[0].fit(X, y).set_params(**{name: "other"})
    before = pickle.dumps(model)
    message = f"The '{name}' parameter of MLPRegressor must be a str among .*'{added}'.*Got 'other'"
    with pytest.raises(InvalidParameterError, match=message):
        model.fit(X[:, :3], y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("call", "params"),
    [
        (lambda m, X, y: m.fit(X, X[:, 0]), {}),
        (lambda m, X, y: m.partial_fit(X, y + 1), {}),
        (lambda m, X, y: m.partial_fit(X, y, classes=[0, 1]), {}),
        (lambda m, X, y: m.fit(X, y % 2), {"warm_start": True}),
        (lambda m, X, y: m.partial_fit(X, y), {"early_stopping": True}),
    ],
    ids=["continuous", "new class", "other classes", "warm start", "early stopping"],
)
def test_bad_classes_and_resumptions(device, call, params):
    check_refusal("multiclass", device, call, **params)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_warm_start_with_other_outputs(device, solver):
    X, y = data("multioutput")
    model = ours("multioutput", device, solver=solver, warm_start=True).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="y has 1 outputs, but MLPRegressor was fitted with 3"):
        model.fit(X, y[:, 0])
    assert pickle.dumps(model) == before


def test_unknown_parameters():
    with pytest.raises(TypeError, match="layers"):
        ours("binary", "cpu", layers=3)
    with pytest.raises(ValueError, match="Invalid parameter 'layers'"):
        ours("binary", "cpu").set_params(layers=3)


@pytest.mark.parametrize("name", ["cuda", "gpu:", "GPU", None, 0])
def test_unknown_devices(name):
    X, y = data("binary")
    with pytest.raises(ValueError, match="'device' parameter of MLPClassifier must be one of"):
        ours("binary", name).fit(X, y)
    with pytest.raises(ValueError, match=re.escape(repr(name))):
        ours("binary", "cpu").fit(X, y).set_params(device=name).predict(X)


def test_a_failed_first_fit_leaves_the_model_unfitted():
    X, y = data("multiclass")
    model = ours("multiclass", "cpu")
    with pytest.raises(ValueError, match="classes not in"):
        model.partial_fit(X, y, classes=[0, 1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert list(model.partial_fit(X, y, classes=[0, 1, 2]).classes_) == [0, 1, 2]


@pytest.mark.parametrize("method", ["fit", "warm fit", "partial_fit"])
@pytest.mark.parametrize("activation", ["identity", "relu"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divergence_raises_and_keeps_the_old_model(device, dtype, activation, method):
    X, y = (array.astype(dtype) for array in data("regression"))
    params = {"solver": "sgd", "activation": activation, "warm_start": method == "warm fit"}
    model = ours("regression", device, **params).fit(X, y).set_params(alpha=1e12, batch_size=2)
    before, curve = pickle.dumps(model), model.loss_curve_
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        getattr(model, method.removeprefix("warm "))(X, y)
    assert pickle.dumps(model) == before
    assert len(curve) == 4


def test_relu_does_not_hide_an_overflow(device):
    # Infinities of both signs meet in the second layer. A max() that drops the NaN would go on
    # with a loss that looks fine, and zero gradients would leave every weight finite.
    X, y = (array.astype(np.float32) for array in data("regression"))
    for model in pair("regression", device, hidden_layer_sizes=(2, 3)):
        model.partial_fit(X, y)
        model.coefs_[0][:] = 3e38
        model.coefs_[1][:] = [[1], [-1]]
        assert np.isnan(model.predict(np.abs(X) + 1)).all()
        with pytest.raises(ValueError, match="non-finite parameter weights"):
            model.partial_fit(np.abs(X) + 1, y)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_warning_turned_into_an_error_keeps_the_old_model(device, solver):
    X, y = data("regression")
    model = ours("regression", device, solver=solver, warm_start=True).fit(X, y)
    before = pickle.dumps(model)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        with pytest.raises(ConvergenceWarning):
            model.fit(X, y)
    assert pickle.dumps(model) == before
