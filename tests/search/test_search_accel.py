"""Under accel, scikit-learn's own searches and folds batch, and show only plain models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from search_parity import FAILING_FITS, NETWORK, TOLERANCE, UNCONVERGED, count_calls, problem
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu import accel
from scrygpu._compat.search.fold import Fold

pytestmark = UNCONVERGED
X, y, _ = problem()


@pytest.fixture(autouse=True)
def _uninstalled():
    yield
    accel.uninstall()


def plain_score(model, X, y):
    assert type(model[-1]).__module__.startswith("sklearn.")
    assert b"scrygpu" not in pickle.dumps(model)
    return model.score(X, y)


@pytest.mark.parametrize("scoring", [None, plain_score])
@pytest.mark.parametrize(
    ("last", "name"),
    [
        (MLPClassifier(**NETWORK), "alpha"),
        (KNeighborsClassifier(), "n_neighbors"),
        (Ridge(), "alpha"),
        (Lasso(), "alpha"),
        (LogisticRegression(), "C"),
    ],
)
def test_searches(monkeypatch, last, name, scoring):
    model = make_pipeline(StandardScaler(), PCA(4), last)
    grid = {f"{model.steps[-1][0]}__{name}": [1, 3]}
    search = GridSearchCV(model, grid, cv=2, scoring=scoring, error_score="raise")
    want = search.fit(X, y).cv_results_["mean_test_score"]
    accel.install()
    folds = count_calls(monkeypatch, Fold, "begin")
    scalings = count_calls(monkeypatch, StandardScaler, "partial_fit")
    assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], want, 1e-6)
    assert (len(folds), len(scalings)) == (2 * (name != "C"), 3)
    assert b"scrygpu" not in pickle.dumps(search)


@pytest.mark.parametrize("n_jobs", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_cross_validation(device, n_jobs):
    def results():
        model, options = MLPClassifier(**NETWORK), {"cv": 4, "n_jobs": n_jobs}
        return (
            cross_val_score(model, X, y, scoring="neg_log_loss", **options),
            cross_val_predict(model, X, y, method="predict_proba", **options),
            cross_validate(model, X, y, return_estimator=True, **options)["estimator"],
        )

    want = results()
    accel.install()
    with scrygpu.config_context(device=device), scrygpu.profile() as p:
        got = results()
    assert sum("fit (batch of" in decision.op for decision in p.decisions) == 3 * (n_jobs or 1)
    assert not any("upgrade" in decision.reason for decision in p.decisions)
    assert (p.dispatches > 0) == (device == "gpu")
    assert_allclose(got[0], want[0], TOLERANCE[device])
    assert_allclose(got[1], want[1], TOLERANCE[device])
    assert b"scrygpu" not in pickle.dumps(got[2])
    for mine, right in zip(got[2], want[2], strict=True):
        assert type(mine) is MLPClassifier
        assert vars(mine).keys() == vars(right).keys()


@FAILING_FITS
def test_values_that_only_our_class_takes_are_refused():
    accel.install()
    search = GridSearchCV(MLPClassifier(**NETWORK), {"activation": ["gelu", "relu"]}, cv=2)
    assert list(np.isnan(search.fit(X, y).cv_results_["mean_test_score"])) == [True, False]
