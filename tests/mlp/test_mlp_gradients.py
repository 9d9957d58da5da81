"""The network's gradients are the slopes of its loss."""

import numpy as np
import pytest
from mlp_support import LAYERS, TASKS, UNCONVERGED, data, ours, parameters, sample_weights
from numpy.testing import assert_allclose

from scrygpu import to_device
from scrygpu._algorithms.mlp.objective import Objective
from scrygpu._compat.mlp.model import problem_of
from scrygpu._compat.mlp.options import dropout_rates
from scrygpu._runtime.cpu import CPU

pytestmark = UNCONVERGED

ROWS = 21
STEP = 1e-6


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("task", TASKS)
def test_gradients_match_finite_differences(device, task, activation):
    check_gradients(device, task, hidden_layer_sizes=(4, 3), activation=activation)


def slow(params):
    return pytest.param(params, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "params",
    [
        LAYERS,
        LAYERS | {"dropout": 0.3},
        {"activation": "silu", "normalization": "rms"},
        slow({"activation": "gelu"}),
        slow({"activation": "silu"}),
        slow({"normalization": "layer"}),
        slow({"activation": "tanh", "dropout": [0.5, 0]}),
        slow({"activation": "logistic", "dropout": [0, 0.5]}),
        slow({"activation": "identity", "normalization": "rms"}),
        slow({"activation": "tanh", "residual": True, "hidden_layer_sizes": (3, 3, 3, 3)}),
        LAYERS | {"hidden_layer_sizes": (4, 3, 3, 3, 2, 2)},
    ],
    ids=str,
)
def test_gradients_of_the_added_layers(device, params):
    check_gradients(device, "multiclass", **{"hidden_layer_sizes": (4, 3)} | params)


@pytest.mark.parametrize("task", ["regression", "multioutput"])
@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_gradients_of_the_added_losses(device, task, loss):
    check_gradients(device, task, hidden_layer_sizes=(4, 3), loss=loss, quantile=0.8, delta=0.6)


def check_gradients(device, task, **params):
    """Every setting of an objective's step is one number, so dropout's key is fixed."""
    (X, y), weights = data(task, ROWS, features=3), sample_weights(ROWS)
    params["batch_size"] = ROWS
    model = ours(task, "cpu", alpha=0.7, **params).fit(X, y).set_params(device=device)
    y = np.eye(3)[y] if task == "multiclass" else y.reshape(ROWS, -1)
    point = parameters(model)

    # Float32 has too few digits for differences, so the slopes always come from float64.
    problem = problem_of(model, X, y, weights, dropout_rates(model, len(model.coefs_) - 1))
    exact = Objective(CPU, problem, model.alpha, ROWS)
    unpenalised = Objective(CPU, problem, 0, ROWS)
    # As in scikit-learn, the squared loss is a mean over outputs but its gradient is their sum's.
    uncounted = y.shape[1] - 1 if problem.architecture.loss == "squared" else 0

    def loss_at(packed):
        return exact(packed)[0] + uncounted * unpenalised(packed)[0]

    steps = STEP * np.eye(len(point))
    slopes = [(loss_at(point + step) - loss_at(point - step)) / (2 * STEP) for step in steps]
    target = CPU if device == "cpu" else to_device(X, device)._device
    loss, gradient = Objective(target, problem, model.alpha, ROWS)(point)
    tolerance = {"cpu": 1e-8, "gpu": 2e-6}[device]
    assert np.abs(slopes).max() > 0.01
    assert_allclose(gradient, slopes, tolerance, tolerance)
    assert_allclose(loss, exact(point)[0], tolerance)
