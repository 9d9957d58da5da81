"""An Array stays on its GPU wherever its Gram matrices are exact enough, else comes down once."""

import numpy as np
import pytest
from lasso_support import correlated, true_gap, weights_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as plain
from sklearn.model_selection import KFold

import scrygpu

X, Y = correlated(12_000, 12)
WIDER, WIDER_Y = correlated(20_000, 32)
X = X.astype(np.float32)
EXACT = X[:, :4].astype(float) @ [3, -2, 1, 0.3]
NOISE = np.random.default_rng(2).normal(size=len(X))
COLLINEAR = np.c_[X, X[:, 0] + 0.01 * NOISE].astype(np.float32)
UNRELATED = NOISE - plain.LinearRegression().fit(X.astype(float), NOISE).predict(X)
FIRST_SHIFTED = (X + 0.3 * (np.arange(len(X)) < 2000)[:, None]).astype(np.float32)


def fit_on_device(name, X, y, weights=None, **params):
    """Check the answers. Return the share of X that came down, and whether the fit said so."""
    on_gpu, size, X = scrygpu.to_device(X, "gpu"), X.nbytes, X.astype(float)
    with scrygpu.profile() as p:
        got = getattr(scrygpu, name)(**params).fit(on_gpu, y, weights)
    want = getattr(plain, name)(**params).fit(X, y, weights)
    assert got.device_ == "gpu"
    assert p.dispatches
    # The rows of shuffled folds are picked on the host, and go up again.
    assert p.bytes_uploaded < size * (1 / 3 + isinstance(params.get("cv"), KFold))
    assert_allclose(got.coef_, want.coef_, rtol=0, atol=3e-6 * np.abs(want.coef_).max())
    assert_array_equal(got.coef_ == 0, want.coef_ == 0)
    assert_allclose(got.intercept_, want.intercept_, rtol=1e-5)
    for attribute in {"alpha_", "alphas_", "mse_path_", "l1_ratio_"} & vars(want).keys():
        assert_allclose(getattr(got, attribute), getattr(want, attribute), rtol=2e-5)
    if name == "Lasso" and y.ndim == 1 and weights is None and got.tol == 1e-4:
        assert true_gap(got, X, y) <= got.tol * y.var()
    return p.bytes_downloaded / size, any(d.code == "float64" for d in p.decisions)


@pytest.mark.parametrize(
    ("name", "data", "params"),
    [
        ("Lasso", (X, Y), {"alpha": 0.1}),
        ("Lasso", (X, Y), {"alpha": 100}),
        ("Lasso", (np.c_[X + 1000, np.ones_like(X[:, 0])], Y), {"alpha": 0.1}),
        ("ElasticNet", (X, np.c_[Y, EXACT < 0], weights_for(X)), {"alpha": 0.02}),
        ("LassoCV", (X, Y), {}),
        ("LassoCV", (WIDER.astype(np.float32), WIDER_Y), {"alphas": [3, 1, 0.1, 0.01]}),
        ("LassoCV", (X, Y - 5), {"alphas": [1, 0.1, 0.01], "cv": 2, "fit_intercept": False}),
        ("LassoCV", (X, Y), {"alphas": [1, 0.1], "selection": "random", "random_state": 0}),
        ("ElasticNetCV", (FIRST_SHIFTED, Y, weights_for(X)), {"l1_ratio": [0.5, 1], "cv": 3}),
    ],
)
def test_ordinary_rows_are_not_moved(gpu, name, data, params):
    share, said_so = fit_on_device(name, *data, **params)
    assert share < 1 / 8
    assert not said_so


@pytest.mark.parametrize(
    ("name", "data", "params"),
    [
        ("Lasso", (X, Y), {"alpha": 0.1, "tol": 1e-10}),
        ("Lasso", (X, Y), {"alpha": 1e-6}),
        ("Lasso", (COLLINEAR, Y), {"alpha": 0.1}),
        ("LassoCV", (X, Y), {"alphas": [1, 0.1], "tol": 1e-10}),
        ("LassoCV", (X, EXACT), {"alphas": [1, 0.1, 0.01]}),
        ("LassoCV", (COLLINEAR, Y), {"alphas": [1, 0.1]}),
        ("LassoCV", (X, UNRELATED + 1e-4 * Y), {"eps": 0.5}),
        ("LassoCV", (X, Y), {"alphas": [1, 0.1], "cv": KFold(3, shuffle=True, random_state=0)}),
    ],
    ids=["tol", "alpha", "collinear", "cv_tol", "exact", "cv_collinear", "unrelated", "shuffled"],
)
def test_what_needs_float64_comes_down_once_and_says_so(gpu, name, data, params):
    share, said_so = fit_on_device(name, *data, **params)
    assert 1 <= share < 1.25
    assert said_so
