"""MLPs that train as one batch score as they do alone."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from search_parity import (
    FAILING_FITS,
    NETWORK,
    UNCONVERGED,
    classifier,
    compare,
    problem,
    profiled,
    record,
    regressor,
    weights,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier

import scrygpu
from scrygpu._algorithms.mlp.trainer import Trainer

pytestmark = UNCONVERGED
slow = pytest.mark.slow
X, y, z = problem()
ALPHAS = {"alpha": [0.01, 3.0]}
LOSS = {"scoring": "neg_log_loss"}


def test_scores_are_those_of_scikit_learns_mlp(device):
    grid = [ALPHAS, {"hidden_layer_sizes": [(4, 3)], "solver": ["sgd"]}]
    metrics = ["neg_log_loss", "accuracy", "roc_auc_ovr"]
    reference = MLPClassifier(**NETWORK)
    compare(device, classifier(device), grid, X, y, reference=reference, scoring=metrics, cv=2)


@pytest.mark.parametrize(
    "grid",
    [
        pytest.param({"random_state": [1, 2], "shuffle": [True, False]}, marks=slow),
        pytest.param({"class_weight": [None, "balanced", {0: 5.0}]}, marks=slow),
        {"early_stopping": [False, True], "validation_fraction": [0.2, 0.4]},
        {"max_iter": [1, 2, 3, 4, 9]},
        pytest.param({"dropout": [0.0, 0.1, 0.5], "random_state": [1, 2]}, marks=slow),
        pytest.param({"batch_size": [20, 60, "auto"]}, marks=slow),
        pytest.param({"beta_1": [0.5, 0.9], "beta_2": [0.9], "epsilon": [1e-8, 1.0]}, marks=slow),
        pytest.param(
            {
                "solver": ["sgd"],
                "learning_rate": ["invscaling", "adaptive", "cosine"],
                "momentum": [0.0, 0.9],
                "nesterovs_momentum": [False, True],
            },
            marks=slow,
        ),
        pytest.param({"solver": ["adamw"], "weight_decay": [0.0, 3.0]}, marks=slow),
        pytest.param(
            {
                "early_stopping": [False, True],
                "scoring": ["loss", "neg_log_loss"],
                "tol": [0.03, 1.0],
                "n_iter_no_change": [1],
                "max_iter": [8],
            },
            marks=slow,
        ),
    ],
    ids="-".join,
)
def test_each_model_keeps_its_own_settings(device, grid):
    compare(device, classifier(device), grid, X, y, scoring=record, return_train_score=False)


@pytest.mark.parametrize("batch_size", [16, pytest.param("auto", marks=slow)])
def test_ragged_folds(device, batch_size):
    groups = np.repeat([0, 1, 2], [55, 28, 8])
    model = classifier(device, batch_size=batch_size)
    compare(device, model, ALPHAS, X, y, {"groups": groups}, cv=GroupKFold(3), scoring=record)


@slow
def test_splits_may_be_masks_or_repeat_rows(device):
    mask, drawn = np.arange(91) % 3 > 0, np.random.RandomState(0).randint(91, size=70)
    cv = [(mask, ~mask), (drawn, drawn[:20]), (list(range(-60, 0)), list(range(31)))]
    compare(device, classifier(device), ALPHAS, X, y, cv=cv, **LOSS)


@slow
@pytest.mark.parametrize("classes", [3, 4])
def test_a_fold_that_lacks_a_class(device, classes):
    labels = np.array(list("abcd"))[np.r_[[0] * 5, 1 + y[5:] % (classes - 1)]]
    rows = np.arange(91)
    cv = [(rows[:60], rows[60:]), (rows[30:], rows[:30])]
    compare(device, classifier(device), ALPHAS, X, labels, cv=cv)


@slow
@pytest.mark.parametrize(
    "convert",
    [sparse.csr_array, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist, np.int64],
    ids=lambda convert: convert.__name__,
)
def test_kinds_of_input(device, convert):
    grid = {"early_stopping": [False, True]}
    compare(device, classifier(device), grid, convert(3 * X), y.tolist(), **LOSS)


@slow
def test_several_outputs(device):
    compare(device, regressor(device), ALPHAS | {"loss": ["squared_error", "huber"]}, X, z)
    compare(device, classifier(device), ALPHAS, X, (z > 0).astype(int), scoring="roc_auc")


@pytest.mark.parametrize("routing", [pytest.param(False, marks=slow), True])
def test_sample_weight(device, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model, scorer = classifier(device), get_scorer("neg_log_loss")
        if routing:
            model.set_fit_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        grid = {"early_stopping": [False, True]}
        compare(device, model, grid, X, y, {"sample_weight": weights()}, scoring=scorer)


@FAILING_FITS
@pytest.mark.parametrize("convert", [np.float64, sparse.csr_array])
@slow
def test_a_given_validation_set(device, convert):
    given = {"X_val": convert(-X[:20]), "y_val": y[:20], "sample_weight_val": weights(20)}
    model, grid = classifier(device, scoring="loss"), {"early_stopping": [False, True]} | ALPHAS
    compare(device, model, grid, X, y, given, scoring=record)


@FAILING_FITS
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "bad",
    [
        {"learning_rate_init": [1e30]},
        {"alpha": [-1.0]},
        pytest.param({"dropout": [[0.1, 0.2]]}, marks=slow),
        pytest.param({"hidden_layer_sizes": [(0,), "wide"]}, marks=slow),
        pytest.param({"early_stopping": [True], "validation_fraction": [0.001]}, marks=slow),
    ],
    ids="-".join,
)
@pytest.mark.parametrize("place", [0, pytest.param(1, marks=slow)])
def test_a_failing_candidate_harms_no_other(device, bad, place):
    grid = [{"alpha": [0.1]}]
    grid.insert(place, bad)
    model = regressor(device, solver="sgd")
    got, _ = compare(device, model, grid, X, z[:, 0], error_score=-77, cv=2)
    scores = got.cv_results_["mean_test_score"]
    assert (scores != -77).sum() == 1
    assert scores[-1 + place] != -77


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_error_score_raise_gives_the_fits_own_error(device):
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        profiled(regressor(device, solver="sgd"), {"learning_rate_init": [0.01, 1e30]}, X, z[:, 0])


@FAILING_FITS
@slow
def test_a_warning_that_is_an_error_fails_its_own_candidate(device):
    model = classifier(device, n_iter_no_change=1, max_iter=4)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        got, _ = compare(device, model, {"tol": [0.0, 9.0]}, X, y)
    assert_array_equal(np.isnan(got.cv_results_["mean_test_score"]), [True, False])


@pytest.mark.parametrize("alphas", [[0.1], [0.1, 1.0]], ids=["alone", "together"])
def test_ctrl_c_ends_the_search(device, alphas, monkeypatch):
    epoch = Trainer.epoch

    def interrupted(trainer):
        epoch(trainer)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "epoch", interrupted)
    cv = [(np.arange(60), np.arange(60, 91))]
    with pytest.raises(KeyboardInterrupt):
        profiled(classifier(device), {"alpha": alphas}, X, y, cv=cv, error_score=0)


def test_ctrl_c_in_the_refit_keeps_its_model(monkeypatch):
    epoch = Trainer.epoch

    def interrupted(trainer):
        if len(trainer.runs[0].order) == len(X) == trainer.runs[0].rows_seen:
            raise KeyboardInterrupt
        return epoch(trainer)

    monkeypatch.setattr(Trainer, "epoch", interrupted)
    with pytest.warns(UserWarning, match="interrupted by user"):
        search = scrygpu.GridSearchCV(classifier("cpu"), ALPHAS, cv=2).fit(X, y)
    assert search.best_estimator_.n_iter_ == 1


@slow
def test_unseeded_models_differ_and_follow_the_global_seed(device, monkeypatch):
    def report(model, X, y):
        assert model.random_state is None
        return model.loss_

    def losses():
        monkeypatch.setattr(np.random.mtrand, "_rand", np.random.RandomState(0))
        model, grid = classifier(device, random_state=None), {"alpha": [0.1, 0.1]}
        search = scrygpu.GridSearchCV(model, grid, scoring=report, refit=False, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    first = losses()
    assert first[0] != first[1]
    assert_array_equal(losses(), first)
