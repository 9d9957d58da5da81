"""With one seed, a fit follows scikit-learn's on every device."""

import warnings

import numpy as np
import pytest
from mlp_support import (
    SOLVERS,
    TASKS,
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    digits,
    ours,
    pair,
    parameters,
    sample_weights,
    theirs,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as plain

import scrygpu

pytestmark = UNCONVERGED


def check_fit(task, device, sample_weight=None, **params):
    X, y = data(task)
    got, want = (m.fit(X, y, sample_weight) for m in pair(task, device, **params))
    assert got.device_ == device
    assert_same_fit(got, want, X, TOLERANCE[device])
    return got


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_ten_epochs_of_digits(device, solver):
    X, y = digits()
    params = {"solver": solver, "max_iter": 10, "random_state": 0}
    got = scrygpu.MLPClassifier(**params, device=device).fit(X, y)
    want = plain.MLPClassifier(**params).fit(X, y)
    assert len(got.loss_curve_) == 10
    assert_allclose(got.loss_curve_, want.loss_curve_, {"cpu": 1e-9, "gpu": 2e-3}[device])


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", TASKS)
def test_tasks_and_solvers(device, task, solver, weighted):
    check_fit(task, device, sample_weights() if weighted else None, solver=solver)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_activations(device, activation, solver):
    check_fit("multiclass", device, activation=activation, solver=solver, hidden_layer_sizes=(7, 5))


@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": (), "solver": "lbfgs"},
        {"hidden_layer_sizes": 3},
        {"hidden_layer_sizes": np.array([6, 1, 5])},
        {"shuffle": False},
        {"batch_size": 1, "max_iter": 1},
        {"batch_size": 30},
        {"batch_size": 89},
        {"batch_size": "auto"},
        {"alpha": 0},
        {"beta_1": 0.5, "beta_2": 0.8, "epsilon": 1e-3},
        {"beta_1": 0, "beta_2": 0, "epsilon": 1e-2},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "momentum": 1},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"learning_rate": "invscaling"},
        {"tol": 10, "n_iter_no_change": np.inf},
        {"solver": "lbfgs", "max_fun": 3, "max_iter": 50},
    ],
    ids=str,
)
def test_parameters(device, params):
    check_fit("regression", device, **params)


def test_a_stalled_loss_stops_training(device):
    assert check_fit("binary", device, tol=10, n_iter_no_change=2, max_iter=50).n_iter_ == 4


def test_the_adaptive_schedule_lowers_the_rate_until_it_is_too_small(device):
    params = {"learning_rate": "adaptive", "tol": 10, "n_iter_no_change": 1, "max_iter": 50}
    model = check_fit("regression", device, solver="sgd", **params)
    assert model.n_iter_ == 15


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("task", TASKS)
def test_early_stopping(device, task, weighted):
    params = {"validation_fraction": 0.3, "n_iter_no_change": 2, "tol": 0.2, "max_iter": 30}
    weights = sample_weights() if weighted else None
    assert check_fit(task, device, weights, early_stopping=True, **params).n_iter_ < 30


def test_early_stopping_returns_the_best_epoch_and_not_the_last(device):
    params = {"learning_rate_init": 0.2, "n_iter_no_change": 1, "max_iter": 30}
    model = check_fit("regression", device, early_stopping=True, **params)
    assert model.validation_scores_[-1] < model.best_validation_score_


@pytest.mark.parametrize(
    "params",
    [{}, {"shuffle": False}, {"early_stopping": True}, {"solver": "lbfgs"}, {"tol": 10}],
    ids=str,
)
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_draws_the_same_random_numbers(device, task, params):
    X, y = data(task)
    mine, right = np.random.RandomState(4), np.random.RandomState(4)
    ours(task, device, random_state=mine, n_iter_no_change=1, **params).fit(X, y)
    theirs(task, random_state=right, n_iter_no_change=1, **params).fit(X, y)
    np.testing.assert_equal(mine.get_state(), right.get_state())


@pytest.mark.parametrize(
    "params",
    [{}, {"early_stopping": True}, {"solver": "sgd", "learning_rate": "adaptive"}],
    ids=str,
)
def test_verbose_output(device, params, capsys):
    X, y = data("multiclass")
    printed = []
    params = params | {"verbose": True, "tol": 10, "n_iter_no_change": 1, "max_iter": 30}
    for model in pair("multiclass", device, **params):
        model.fit(X, y)
        printed.append(capsys.readouterr().out.splitlines())
    assert printed[1][-1].endswith("Stopping.")
    for mine, right in zip(*printed, strict=True):
        if device == "gpu" and "loss = " in right:  # it has more digits than float32 does
            assert (mine[:-10], len(mine)) == (right[:-10], len(right))
            assert float(mine[-10:]) == pytest.approx(float(right[-10:]), TOLERANCE["gpu"])
        else:
            assert mine == right


@pytest.mark.parametrize("params", [{}, {"batch_size": 1000}, {"solver": "lbfgs"}], ids=str)
def test_warnings(device, params):
    X, y = data("regression")
    seen = []
    for model in pair("regression", device, **params):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y[:, None])
        seen.append([(w.category, str(w.message)) for w in caught])
    assert len(seen[1]) >= 2
    assert seen[0] == seen[1]


@pytest.mark.parametrize("solver", SOLVERS)
def test_same_seed_same_bits(device, solver):
    # Batches this long are summed in several pieces.
    X, y = data("multiclass", rows=1500)
    first, second, other = (
        ours("multiclass", device, solver=solver, batch_size=700, random_state=seed).fit(X, y)
        for seed in (0, 0, 1)
    )
    assert_array_equal(parameters(first), parameters(second))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.loss_ == second.loss_ != other.loss_


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_whole_weights_act_as_repeated_rows(device, task):
    (X, y), counts = data(task), np.arange(90) % 3
    weighted = ours(task, device, batch_size="auto").fit(X, y, counts)
    repeated = ours(task, device, batch_size="auto").fit(X.repeat(counts, 0), y.repeat(counts))
    assert_same_fit(weighted, repeated, X, {"cpu": 1e-12, "gpu": 2e-6}[device])


def test_a_minibatch_without_weight_is_skipped(device):
    # scikit-learn divides by zero here, so the reference leaves those rows out.
    X, y = data("regression", rows=96)
    weights = np.repeat([1.0, 0.0, 1.0], 32)
    got, want = pair("regression", device, shuffle=False)
    got.fit(X, y, weights)
    want.fit(X[weights > 0], y[weights > 0])
    assert_allclose(got.loss_curve_, want.loss_curve_, TOLERANCE[device])
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE[device])
