"""``warm_start`` and ``partial_fit`` go on from where scikit-learn would."""

import copy
import pickle

import numpy as np
import pytest
from mlp_support import (
    SOLVERS,
    TASKS,
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    pair,
    partial_fit,
    sample_weights,
)

pytestmark = UNCONVERGED


def round_trip(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("solver", SOLVERS)
def test_warm_start(device, solver):
    X, y = data("multiclass")
    got, want = pair("multiclass", device, solver=solver, warm_start=True, max_iter=2)
    for rows in (90, 50, 70):
        assert_same_fit(
            got.fit(X[:rows], y[:rows]), want.fit(X[:rows], y[:rows]), X, TOLERANCE[device]
        )


@pytest.mark.parametrize("between", [lambda model: model, round_trip], ids=["kept", "pickled"])
def test_warm_starts_move_on_while_the_validation_score_does_not_improve(device, between):
    X, y = data("binary")
    got, want = pair("binary", device, warm_start=True, early_stopping=True, max_iter=1)
    for _ in range(6):
        got = between(got).fit(X, y)
        assert_same_fit(got, want.fit(X, y), X, TOLERANCE[device])
    assert (np.diff(want.validation_scores_) <= 0).any()


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_early_stopping_does_not_undo_the_training_since_its_last_use(device, solver):
    X, y = data("binary")
    got, want = pair("binary", device, warm_start=True, early_stopping=True)
    for model in (got, want):
        model.fit(X, y)
        model.best_loss_ = np.inf  # scikit-learn cannot switch early stopping off without this
        model.set_params(early_stopping=False, solver=solver).fit(X, y)
        model.set_params(early_stopping=True, solver="adam", max_iter=1).fit(X, 1 - y)
    assert want.validation_scores_[-1] < want.best_validation_score_
    assert_same_fit(got, want, X, TOLERANCE[device])


def test_a_warm_start_may_change_the_solver_and_early_stopping(device):
    X, y = data("regression")
    model = ours("regression", device, solver="lbfgs", warm_start=True).fit(X, y)
    model.set_params(solver="adam", early_stopping=True).fit(X, y)
    model.set_params(solver="sgd", early_stopping=False).fit(X, y)
    assert (len(model.loss_curve_), len(model.validation_scores_)) == (8, 4)
    assert model.best_loss_ == min(model.loss_curve_[4:])


def test_a_plain_refit_starts_afresh(device):
    X, y = data("multiclass")
    got, want = pair("multiclass", device)
    got.fit(*data("binary", rows=40, features=3))
    assert_same_fit(got.fit(X, y), want.fit(X, y), X, TOLERANCE[device])


@pytest.mark.parametrize("task", TASKS)
def test_partial_fit(device, task):
    (X, y), weights = data(task), sample_weights()
    got, want = pair(task, device, batch_size="auto")
    for part in (slice(0, 50), slice(50, 90), slice(10, 90)):
        for model in (got, want):
            partial_fit(model, X[part], y[part], sample_weight=weights[part])
        assert_same_fit(got, want, X, TOLERANCE[device])


def test_partial_fit_takes_single_rows_and_classes_that_come_later(device):
    X, y = data("multiclass")
    got, want = pair("multiclass", device, batch_size="auto")
    for model in (got, want):
        for row in range(5):
            model.partial_fit(X[[row]], y[[row]], classes=[0, 1, 2, 3])
    assert_same_fit(got, want, X, TOLERANCE[device])


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy], ids=["pickle", "deepcopy"])
@pytest.mark.parametrize(
    "params", [{}, {"solver": "sgd"}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=str
)
def test_the_optimiser_survives_a_copy(device, params, duplicate):
    X, y = data("regression")
    got, want = (model.fit(X, y) for model in pair("regression", device, **params))
    for _ in range(2):
        got = duplicate(got).partial_fit(X, y)
        want.partial_fit(X, y)
    assert_same_fit(got, want, X, TOLERANCE[device])


def test_training_goes_on_across_devices(gpu):
    X, y = data("regression")
    got, want = pair("regression", "cpu")
    for device in ("cpu", "gpu", "cpu", "gpu"):
        assert got.set_params(device=device).partial_fit(X, y).device_ == device
        want.partial_fit(X, y)
    assert_same_fit(got, want, X, TOLERANCE["gpu"])


def test_weights_that_the_user_edits_are_used(device):
    X, y = data("regression")
    got, want = pair("regression", device)
    for model in (got, want):
        model.fit(X, y).predict(X)
        model.coefs_[0][:2] = 0
        model.intercepts_[1] = np.array([3.0])
    assert_same_fit(got, want, X, TOLERANCE[device])
    assert_same_fit(got.partial_fit(X, y), want.partial_fit(X, y), X, TOLERANCE[device])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_partial_fit_exists_and_works_wherever_scikit_learn_has_it(device, task, solver):
    X, y = data(task)
    got, want = (model.fit(X, y) for model in pair(task, device, solver=solver))
    assert hasattr(got, "partial_fit") == hasattr(want, "partial_fit")
    if hasattr(want, "partial_fit"):
        assert_same_fit(got.partial_fit(X, y), want.partial_fit(X, y), X, TOLERANCE[device])
