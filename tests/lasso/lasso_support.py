"""Data, and comparisons with scikit-learn in float64."""

import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as plain
from sklearn.exceptions import ConvergenceWarning

import scrygpu


def correlated(rows=300, width=12, seed=0):
    rng = np.random.default_rng(seed)
    X = 0.8 * rng.normal(size=(rows, 1)) + rng.normal(size=(rows, width)) + 1
    return X, X[:, :4] @ [3, -2, 1, 0.3] + rng.normal(size=rows) + 5


def weights_for(X):
    return np.random.default_rng(1).integers(0, 4, len(X)) * 0.7


def prefer_gram(monkeypatch):
    """Make the CPU take our route even for a small job."""
    monkeypatch.setattr("scrygpu._compat.lasso.costs.Costs.gram_pays", True)


def fit_both(name, device, X, y, fit_params=None, **params):
    """Fit ours, by its Gram matrix, and scikit-learn's in float64. They must warn alike."""
    with warnings.catch_warnings(record=True) as ours, scrygpu.profile() as p:
        warnings.simplefilter("always")
        got = getattr(scrygpu, name)(device=device, **params).fit(X, y, **fit_params or {})
    assert got.device_ == device
    assert not any("scikit-learn" in decision.reason for decision in p.decisions)
    with warnings.catch_warnings(record=True) as theirs:
        warnings.simplefilter("always")
        doubles = np.asarray(X, float), np.asarray(y, float)
        want = getattr(plain, name)(**params).fit(*doubles, **fit_params or {})
    assert [w.category for w in ours] == [w.category for w in theirs]
    assert all(w.category is ConvergenceWarning for w in ours)
    return got, want


def assert_same_fit(got, want, device):
    """The CPU takes scikit-learn's very steps. A GPU's differ by the Gram matrix's rounding."""
    error = 1e-9 if device == "cpu" and got.coef_.dtype == np.float64 else 2e-5
    names = [name for name in vars(want) if name.endswith("_")]
    assert {name for name in vars(got) if name.endswith("_")} == {*names, "device_"}
    for name in names:
        ours, theirs = getattr(got, name), getattr(want, name)
        assert np.shape(ours) == np.shape(theirs), name
        if name != "dual_gap_":
            assert_allclose(ours, theirs, atol=error * np.abs(theirs).max(), rtol=0, err_msg=name)
    assert_array_equal(got.coef_ == 0, want.coef_ == 0)
    assert_allclose(got.dual_gap_, want.dual_gap_, atol=10 * error, rtol=error)


def true_gap(model, X, y):
    """The duality gap of the fitted coefficients, by its definition, from the data."""
    a, b, w = X - X.mean(axis=0), y - y.mean(), model.coef_
    l1, l2 = model.alpha * model.l1_ratio * len(X), model.alpha * (1 - model.l1_ratio) * len(X)
    residual = b - a @ w
    factor = min(1, l1 / np.abs(a.T @ residual - l2 * w).max())
    squares = residual @ residual + l2 * w @ w
    primal = squares / 2 + l1 * np.abs(w).sum()
    return (primal + factor**2 * squares / 2 - factor * residual @ b) / len(X)
