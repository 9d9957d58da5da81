"""The network's gradients are the slopes of its loss."""

import numpy as np
import pytest
from mlp_support import TASKS, UNCONVERGED, data, ours, parameters, sample_weights
from numpy.testing import assert_allclose

from scrygpu._runtime.cpu import CPU
from scrygpu.neural_network._objective import Objective, placed_objective
from scrygpu.neural_network._problem import Problem

pytestmark = UNCONVERGED

ROWS = 21
STEP = 1e-6


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("task", TASKS)
def test_gradients_match_finite_differences(device, task, activation):
    (X, y), weights = data(task, ROWS, features=3), sample_weights(ROWS)
    params = {"hidden_layer_sizes": (4, 3), "activation": activation, "batch_size": ROWS}
    model = ours(task, "cpu", alpha=0.7, **params).fit(X, y).set_params(device=device)
    y = np.eye(3)[y] if task == "multiclass" else y.reshape(ROWS, -1)
    point = parameters(model)

    # Float32 has too few digits for differences, so the slopes always come from float64.
    problem = Problem.of(model, X, y, weights)
    exact = Objective(CPU, problem, model.alpha, ROWS)
    unpenalised = Objective(CPU, problem, 0, ROWS)
    # As in scikit-learn, the squared loss is a mean over outputs but its gradient is their sum's.
    uncounted = y.shape[1] - 1 if task == "multioutput" else 0

    def loss_at(packed):
        return exact(packed)[0] + uncounted * unpenalised(packed)[0]

    steps = STEP * np.eye(len(point))
    slopes = [(loss_at(point + step) - loss_at(point - step)) / (2 * STEP) for step in steps]
    loss, gradient = placed_objective(model, problem)(point)
    tolerance = {"cpu": 1e-8, "gpu": 2e-6}[device]
    assert np.abs(slopes).max() > 0.01
    assert_allclose(gradient, slopes, tolerance, tolerance)
    assert_allclose(loss, exact(point)[0], tolerance)
