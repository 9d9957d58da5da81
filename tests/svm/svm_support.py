"""Data for the kernel machines' tests, and the optimality conditions from their definition."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

from scrygpu._algorithms.svm import costs

STRICT = pytest.mark.filterwarnings("error::scrygpu.FallbackWarning", "ignore::FutureWarning")


@pytest.fixture
def never_libsvm(monkeypatch):
    """Have the CPU use our own routes, however small the problem."""
    monkeypatch.setattr(costs, "libsvm_seconds", lambda *_: 1e9)
    monkeypatch.setattr(costs, "libsvm_predict_seconds", lambda *_: 1e9)


def groups(rows=400, classes=3, width=6, seed=0):
    options = {"n_informative": 4, "n_redundant": 0, "flip_y": 0.05, "random_state": seed}
    return make_classification(rows, width, n_classes=classes, **options)


def curve(rows=400, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * rng.standard_normal(rows)


def served_by_us(profile):
    return not any("scikit-learn" in decision.reason for decision in profile.decisions)


def gram(model, X):
    """The kernel, but for a constant, in a form that keeps its digits."""
    if model.kernel == "rbf":
        return np.expm1(-model._gamma * cdist(X, X, "sqeuclidean"))
    if model.kernel == "linear":
        return (X - X.mean(axis=0)) @ (X - X.mean(axis=0)).T
    if model.kernel == "precomputed":
        return X
    inner = model._gamma * X @ X.T + model.coef0
    return np.tanh(inner) if model.kernel == "sigmoid" else inner**model.degree


def assert_optimal(model, X, y, weights=1.0):
    """Check each dual problem's bounds, its equality, and that no pair of rows can gain tol."""
    K, limits = gram(model, X), np.broadcast_to(model.C * np.asarray(weights), len(X))
    coef = np.zeros((len(model._dual_coef_), len(X)))
    coef[:, model.support_] = model._dual_coef_
    if not hasattr(model, "classes_"):
        _assert_optimal(K, coef[0], y, -limits, limits, model.epsilon, model.tol)
        return
    labels = np.searchsorted(model.classes_, y)
    limits = limits * model.class_weight_[labels]
    for a, b in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero((labels == a) | (labels == b))
        is_first = labels[rows] == a
        own = np.where(is_first, coef[b - 1, rows], coef[a, rows])
        low, high = np.where(is_first, 0, -limits[rows]), np.where(is_first, limits[rows], 0)
        _assert_optimal(K[np.ix_(rows, rows)], own, 2.0 * is_first - 1, low, high, 0, model.tol)


def _assert_optimal(K, coef, target, low, high, epsilon, tol):
    assert ((low * (1 + 1e-15) <= coef) & (coef <= high * (1 + 1e-15))).all()
    assert abs(coef.sum()) <= 1e-12 * np.abs(coef).sum()
    residual, near = target - K @ coef, 1 - 1e-15
    rising = (residual - epsilon * np.where(coef >= 0, 1, -1))[coef < high * near]
    falling = (residual + epsilon * np.where(coef <= 0, 1, -1))[coef > low * near]
    rounding = 1e-14 * (np.abs(K) @ np.abs(coef) + np.abs(target)).max()
    assert rising.max() - falling.min() < tol + rounding
