"""Small problems, and the comparison with scikit-learn's search, which fits one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as plain

import scrygpu

UNCONVERGED = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FAILING_FITS = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.FitFailedWarning",
    "ignore:One or more of the:UserWarning",
    "ignore:Scoring failed:UserWarning",
)
TOLERANCE = {"cpu": 1e-9, "gpu": 1e-4}
NETWORK = {
    "hidden_layer_sizes": (7,),
    "batch_size": 32,
    "learning_rate_init": 0.01,
    "max_iter": 3,
    "random_state": 0,
}


def problem(rows=91, features=5):
    """X, three classes, and three continuous targets."""
    rng = np.random.RandomState(1)
    X = rng.randn(rows, features)
    z = X @ rng.randn(features, 3) / np.sqrt(features) + 0.2 * rng.randn(rows, 3)
    return X, z.argmax(axis=1), z


def weights(rows=91):
    return np.random.RandomState(2).uniform(0.2, 3, rows) * (np.arange(rows) % 7 > 0)


def classifier(device, **params):
    return scrygpu.MLPClassifier(**NETWORK | params, device=device)


def regressor(device, **params):
    return scrygpu.MLPRegressor(**NETWORK | params, device=device)


def record(model, X, y):
    """A scorer that sees all of a fit's course."""
    return {
        "epochs": model.n_iter_,
        "samples": model.t_,
        "losses": sum(model.loss_curve_),
        "validation": sum(model.validation_scores_ or ()),
        "weights": sum(np.abs(w).mean() for w in model.coefs_ + model.intercepts_),
        "score": model.score(X, y),
    }


def assert_same_results(got, want, tolerance):
    assert list(got.cv_results_) == list(want.cv_results_)
    for key, right in want.cv_results_.items():
        mine = got.cv_results_[key]
        assert np.shape(mine) == np.shape(right), key
        if key.endswith("_time"):
            assert (mine >= 0).all(), key
        elif key.startswith("param"):
            assert repr(mine) == repr(right), key
        elif key.startswith("rank_"):
            # Rounding may part candidates that tie.
            means = want.cv_results_[key.replace("rank_", "mean_")]
            clear = (np.abs(means - means[:, None]) < 10 * tolerance).sum(axis=1) <= 1
            assert_array_equal(mine[clear], right[clear], err_msg=key)
        else:
            assert_allclose(mine, right, tolerance, tolerance, err_msg=key)


def compare(device, estimator, grid, X, y, fit=None, reference=None, **options):
    """Check our search against scikit-learn's, over ``reference`` if given. Return both."""
    options = {"cv": 3, "return_train_score": True, "refit": False} | options
    reference = estimator if reference is None else reference
    with scrygpu.profile() as p:
        got = scrygpu.GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    assert (p.dispatches > 0) == (device == "gpu"), p
    want = plain.GridSearchCV(reference, grid, **options).fit(X, y, **fit or {})
    assert_same_results(got, want, TOLERANCE[device])
    return got, want


def profiled(estimator, grid, X, y, **options):
    options = {"cv": 3, "refit": False, "error_score": "raise"} | options
    with scrygpu.profile() as p:
        scrygpu.GridSearchCV(estimator, grid, **options).fit(X, y)
    return p


def count_calls(monkeypatch, owner, name):
    """Return a list that gets the arguments of each call."""
    calls, real = [], getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(args)
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)
    return calls
