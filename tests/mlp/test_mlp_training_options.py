"""Dropout, AdamW, the cosine schedule, class weights and robust losses train as they should."""

import numpy as np
import pytest
from mlp_support import (
    EVERYTHING,
    TOLERANCE,
    UNCONVERGED,
    data,
    ours,
    parameters,
    partial_fit,
    sample_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

import scrygpu

pytestmark = UNCONVERGED


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("multiclass", {"class_weight": "balanced"}),
        ("multiclass", {"solver": "sgd", "weight_decay": 0, "early_stopping": True}),
        *(("regression", {"loss": loss}) for loss in ("absolute_error", "huber", "quantile")),
        pytest.param(
            "multilabel", {"activation": "silu", "normalization": "rms"}, marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
def test_both_devices_give_one_loss_curve(gpu, task, params):
    (X, y), params = data(task), EVERYTHING | params | {"max_iter": 10}
    with scrygpu.profile() as p:
        got, want = (ours(task, d, **params).fit(X, y, sample_weights()) for d in ("gpu", "cpu"))
    assert got.device_ == "gpu"
    assert p.dispatches
    assert_allclose(got.loss_curve_, want.loss_curve_, 5e-3)


def masks(device, calls, rate=0.25, width=400, rows=1, random_state=0):
    """Which units of each of two layers lived in each call: those whose bias moved."""
    X, y = np.ones((rows, 1)), np.full(rows, 50.0)
    params = {"solver": "sgd", "momentum": 0, "batch_size": 1, "learning_rate_init": 1e-5}
    model = scrygpu.MLPRegressor(
        hidden_layer_sizes=(width, width), activation="gelu", dropout=rate, **params
    )
    model.set_params(device=device, random_state=random_state).partial_fit(X, y)
    found = []
    for _ in range(calls):
        for bias in model.intercepts_:
            bias[:] = 0
        found.append([bias != 0 for bias in model.partial_fit(X, y).intercepts_[:2]])
    return np.array(found)


def test_masks_have_the_rate_and_differ_by_layer_call_step_and_seed(device):
    found = masks(device, calls=3)
    assert_array_equal(found, masks("cpu", calls=3))
    found = np.r_[found, masks(device, calls=1, random_state=1)].reshape(8, -1)
    assert_allclose(found.mean(axis=1), 0.75, atol=0.08)
    assert np.abs(np.corrcoef(found) - np.eye(8)).max() < 0.2
    assert_allclose(masks(device, calls=1, rows=2).mean(), 1 - 0.25**2, atol=0.03)


def test_each_layer_has_its_own_rate():
    assert_allclose(masks("cpu", 5, rate=[0, 0.6]).mean(axis=(0, 2)), [1, 0.4], atol=0.04)


def test_dropout_is_off_in_prediction_and_validation(device):
    X, y = data("regression")
    model = ours("regression", device, **EVERYTHING, early_stopping=True)
    predicted = model.fit(X, y, X_val=X, y_val=y).predict(X)
    assert_allclose(model.best_validation_score_, model.score(X, y), atol=TOLERANCE[device])
    assert_array_equal(model.set_params(dropout=0).predict(X), predicted)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("solver", ["adamw", "sgd"])
def test_adamw_and_the_cosine_schedule_follow_their_formulas(device, solver, method):
    (X, y), decay = data("regression"), 2.0 * (solver == "adamw")
    common = {"hidden_layer_sizes": (), "alpha": 0, "shuffle": False, "batch_size": 45}
    w = parameters(ours("regression", "cpu", **common, learning_rate_init=1e-300).fit(X, y))
    model = ours("regression", device, **common, solver=solver, weight_decay=decay, momentum=0)
    model.set_params(learning_rate="cosine")
    for _ in range(4 if method == "partial_fit" else 1):
        getattr(model, method)(X, y)

    m = v = 0
    for step in range(8):
        rate = 0.01 * (1 + np.cos(np.pi * (step // 2) / 4)) / 2
        rows = slice(45 * (step % 2), 45 * (step % 2 + 1))
        inputs = np.c_[X[rows], np.ones(45)]
        g = inputs.T @ (inputs @ w - y[rows]) / 45
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        adam = m * np.sqrt(1 - 0.999 ** (step + 1)) / (1 - 0.9 ** (step + 1)) / (np.sqrt(v) + 1e-8)
        w = w - rate * (decay * np.r_[w[:-1], 0] + (adam if solver == "adamw" else g))
    assert_allclose(parameters(model), w, atol=TOLERANCE[device] / 10)


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "b": 0.5}], ids=str)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_class_weight_is_the_matching_sample_weight(device, task, class_weight, params):
    X, y = data(task)
    y = np.array(list("bac"))[y]
    got = ours(task, device, class_weight=class_weight, **params).fit(X, y)
    want = ours(task, device, **params).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE[device])


def test_balanced_counts_sample_weights_over_all_partial_fits(device):
    (X, y), weights = data("multiclass"), sample_weights()
    got, want = ours("multiclass", device, class_weight="balanced"), ours("multiclass", device)
    totals = np.zeros(3)
    for rows in (y != 2, y != 0):
        totals += np.bincount(y[rows], weights[rows], 3)
        balance = totals.sum() / np.count_nonzero(totals) / totals[y[rows]]
        got.partial_fit(X[rows], y[rows], weights[rows], classes=[0, 1, 2])
        want.partial_fit(X[rows], y[rows], weights[rows] * balance, classes=[0, 1, 2])
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE[device])


def test_a_weightless_minibatch_is_skipped(device):
    X, y = data("multiclass")
    y[:32], y[32:] = 0, 1 + y[32:] % 2
    params = EVERYTHING | {"dropout": 0, "shuffle": False, "class_weight": {0: 0}}
    got, want = (ours("multiclass", device, **params) for _ in range(2))
    got.partial_fit(X, y, classes=[0, 1, 2])
    want.partial_fit(X[32:], y[32:], classes=[0, 1, 2])
    assert_array_equal(parameters(got), parameters(want))
    assert got.loss_curve_ == want.loss_curve_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_weightless_partial_fit_changes_nothing(device, dtype):
    X, y = data("multiclass")
    X, model = X.astype(dtype), ours("multiclass", device, **EVERYTHING, class_weight={0: 0})
    before = parameters(partial_fit(model, X, y))
    model.partial_fit(X[:40], np.zeros(40, int))
    assert model.device_ == device
    assert_allclose(parameters(model), before, 0, strict=True)


@pytest.mark.parametrize("quantile", [0.1, 0.8])
def test_a_quantile_covers_its_share(device, quantile):
    X, y = data("regression", rows=600)
    params = {"loss": "quantile", "quantile": quantile, "learning_rate": "cosine", "alpha": 0}
    model = ours("regression", device, **params, batch_size=100, learning_rate_init=0.05)
    predicted = model.set_params(max_iter=25).fit(X, y).predict(X)
    assert np.mean(y <= predicted) == pytest.approx(quantile, abs=0.03)
