"""One search for neighbours, at the largest k, serves every candidate of its fold and metric."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from search_parity import FAILING_FITS, compare, count_calls, problem, profiled
from sklearn import neighbors as plain
from sklearn.metrics import pairwise_distances

from scrygpu import KNeighborsClassifier, KNeighborsRegressor
from scrygpu._algorithms.neighbors.index import Index

slow = pytest.mark.slow
X, y, z = problem()
GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}


def test_scores_are_those_of_scikit_learns_classifier(device):
    model, reference = KNeighborsClassifier(device=device), plain.KNeighborsClassifier()
    grid, metrics = GRID | {"p": [1, 2]}, ["accuracy", "neg_brier_score"]
    compare(device, model, grid, X, y, reference=reference, scoring=metrics, cv=2)


@pytest.mark.parametrize("algorithm", ["auto", "brute", pytest.param("ball_tree", marks=slow)])
def test_ties_fall_as_they_do_alone(device, algorithm):
    model = KNeighborsRegressor(algorithm=algorithm, leaf_size=3, device=device)
    compare(device, model, {"n_neighbors": [1, 3, 8, 40]}, X[:, :2].round(), z, cv=2)


def test_a_grid_of_narrow_integers_scores_as_pythons_do(device):
    model, grid = KNeighborsRegressor(device=device), {"n_neighbors": np.int16([1, 5, 15])}
    compare(
        device, model, grid, X, z, reference=plain.KNeighborsRegressor(), cv=2, error_score="raise"
    )


@slow
@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
@pytest.mark.parametrize(
    ("params", "data"),
    [
        ({"metric": "canberra", "algorithm": "ball_tree"}, X.round()),
        ({"metric": "hamming", "algorithm": "brute"}, X.round()),
        ({}, sparse.csr_array(X.round())),
        ({"metric": "precomputed"}, pairwise_distances(X.round())),
    ],
    ids=["tree", "brute", "sparse", "precomputed"],
)
def test_ties_in_searches_that_are_left_to_scikit_learn(params, data):
    model = KNeighborsClassifier(**params, device="cpu")
    compare("cpu", model, GRID, data, y, scoring=["accuracy", "neg_brier_score"])


@slow
@pytest.mark.parametrize("convert", [pd.DataFrame, np.ndarray.tolist, np.float32])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_kinds_of_input(device, convert, scoring):
    model, labels = KNeighborsClassifier(device=device), (z > 0).astype(int)
    compare(device, model, {"n_neighbors": [1, 4]}, convert(X), labels, scoring=scoring, cv=2)


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_one_search_for_each_fold_and_metric(device, monkeypatch, scoring):
    searches = count_calls(monkeypatch, Index, "nearest")
    model = KNeighborsClassifier(algorithm="brute", device=device)
    many = profiled(model, GRID | {"p": [1, 2]}, X, y, scoring=scoring)
    assert [call[3] for call in searches] == [9] * 6
    largest = profiled(model, {"n_neighbors": [9], "p": [1, 2]}, X, y)
    assert (many.dispatches, many.bytes_uploaded) == (largest.dispatches, largest.bytes_uploaded)


@FAILING_FITS
@slow
def test_a_failing_candidate_harms_no_other(device):
    grid = [{"n_neighbors": [0, 3, 500, None, "few"]}, {"metric": ["none"]}, {"weights": ["odd"]}]
    got, _ = compare(device, KNeighborsClassifier(device=device), grid, X, y)
    assert np.flatnonzero(np.isfinite(got.cv_results_["mean_test_score"])).tolist() == [1]


@FAILING_FITS
def test_a_metric_that_raises_fails_its_own_scores():
    model, grid = KNeighborsClassifier(algorithm="brute"), {"metric": [lambda *_: 1 / 0, "l1"]}
    got, _ = compare("cpu", model, grid, X, y, cv=2)
    assert np.isnan(got.cv_results_["mean_test_score"]).tolist() == [True, False]


@FAILING_FITS
@slow
def test_sparse_targets_get_error_score():
    compare("cpu", KNeighborsClassifier(), GRID, X, sparse.csr_array(z > 0), error_score=-7)


@slow
def test_a_scorer_may_ask_other_questions_and_keep_the_model(device):
    def inquisitive(model, X, y):
        model.kneighbors(X)[0].fill(0)
        assert b"scrygpu" not in pickle.dumps(model.to_sklearn())
        before = model.score(X, y) + model.kneighbors(X, 2)[0].sum() + model.kneighbors()[0].sum()
        X += 1
        return before + model.score(X, y) + model.fit(X, y).score(X - 1, y)

    model, options = KNeighborsRegressor(device=device), {"error_score": "raise", "cv": 2}
    compare(device, model, GRID, X, z, scoring=inquisitive, return_train_score=False, **options)
