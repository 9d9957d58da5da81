"""Fits from a Gram matrix give scikit-learn's float64 answers."""

import numpy as np
import pytest
import sklearn
from lasso_support import (
    assert_same_fit,
    correlated,
    fit_both,
    prefer_gram,
    true_gap,
    weights_for,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as plain
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu._algorithms.lasso import descent


@pytest.fixture(autouse=True)
def _by_gram_matrix(monkeypatch):
    prefer_gram(monkeypatch)


OPTIONS = [
    {},
    {"fit_intercept": False},
    {"positive": True},
    {"precompute": True},
    {"selection": "random", "random_state": 3},
    {"tol": 1e-2},
    {"max_iter": 3},
]


@pytest.mark.quick_gpu
def test_lasso_takes_scikit_learns_steps(device):
    X, y = correlated()
    got, want = fit_both("Lasso", device, X, y, alpha=0.1)
    assert_same_fit(got, want, device)
    assert_allclose(got.coef_, want.coef_, atol=1e-7, rtol=0)
    assert 0 < np.count_nonzero(got.coef_) < X.shape[1]
    assert_allclose(got.predict(X), want.predict(X), atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ElasticNet", {"alpha": 0.05, "l1_ratio": 0.7}),
        ("LassoCV", {"alphas": 8}),
        ("ElasticNetCV", {"alphas": 5, "l1_ratio": [0.2, 0.9], "cv": 3}),
    ],
)
def test_options(device, name, params, options, weighted):
    X, y = correlated()
    weights = {"sample_weight": weights_for(X)} if weighted else {}
    assert_same_fit(*fit_both(name, device, X, y, weights, **params, **options), device)


@pytest.mark.parametrize("targets", [1, 3])
def test_several_targets_of_which_one_is_constant(device, targets):
    X, y = correlated()
    Y = np.c_[y, 1e-3 * X[:, 5], np.full(len(X), 2.0)][:, :targets]
    assert_same_fit(*fit_both("Lasso", device, X, Y, alpha=1e-4), device)


def test_a_warm_start_goes_on_and_leaves_the_old_coefficients_alone(device):
    X, y = correlated()
    got, want = fit_both("Lasso", device, X, y, alpha=0.2, warm_start=True)
    old, kept = got.coef_, got.coef_.copy()
    assert_same_fit(*(m.set_params(alpha=0.1).fit(X, y) for m in (got, want)), device)
    assert_array_equal(old, kept)
    assert got.fit(X, y).n_iter_ == 0
    with pytest.raises(ValueError, match="warm_start=True needs a finite coef_"):
        got.fit(X[:, :5], y)
    assert got.n_features_in_ == X.shape[1]


@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
@pytest.mark.parametrize("kind", ["far", "constant", "duplicate", "scales", "integers", "huge"])
def test_awkward_columns(device, name, kind):
    X, y = correlated()
    X, y, alpha = {
        "far": (X + 1e5, y - 1e4, 0.1),
        "constant": (np.c_[X, np.full(len(X), 0.1), np.zeros(len(X))], y, 0.1),
        "duplicate": (np.c_[X, X[:, :2]], y, 0.1),
        "scales": (X * np.logspace(-2, 1, X.shape[1]), y, 0.01),
        "integers": ((10 * X).astype(np.int16), y.astype(int), 0.5),
        "huge": (1e40 * X, 1e40 * y, 1e79),
    }[kind]
    params = {"alpha": alpha} if name == "Lasso" else {"alphas": [alpha, 3 * alpha]}
    got, want = fit_both(name, device, X, y, **params)
    if kind == "huge":  # the gap is in the units of y squared
        got.dual_gap_, want.dual_gap_ = got.dual_gap_ / 1e80, want.dual_gap_ / 1e80
    if kind == "duplicate":  # rounding may hand the twin a crumb
        assert_allclose(got.coef_, want.coef_, atol=1e-4)
    else:
        assert_same_fit(got, want, device)


@pytest.mark.parametrize("tol", [1e-4, 1e-6, 1e-11])
@pytest.mark.parametrize(("name", "params"), [("Lasso", {}), ("ElasticNet", {"l1_ratio": 0.6})])
def test_the_gap_is_that_of_the_float64_data_and_within_tol(device, name, params, tol):
    rng = np.random.RandomState(7)
    X = rng.randn(80, 1) + 0.15 * rng.randn(80, 8)
    y = X[:, :3] @ [4.0, -3.0, 1.0] + 0.1 * rng.randn(80)
    got, want = fit_both(name, device, X, y, alpha=0.004, max_iter=10**5, tol=tol, **params)
    assert got.dual_gap_ == pytest.approx(true_gap(got, X, y), abs=1e-13)
    assert got.dual_gap_ <= tol * y.var()
    assert_allclose(got.coef_, want.coef_, atol=min(1e-3, 1e3 * tol))


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_float32_indicators_give_the_float64_grid_errors_and_choice(device, name):
    rng = np.random.RandomState(7)
    X = np.c_[rng.rand(4000, 3), rng.rand(4000, 5) < 0.015].astype(np.float32)
    y = (X @ [1, 0, -2, 0, 3, 0, 0, 1] + rng.randn(4000)).astype(np.float32)
    got, want = fit_both(name, device, X, y, alphas=6, cv=3, tol=1e-6, precompute=True)
    assert_allclose(got.alphas_, want.alphas_, rtol=1e-12)
    assert_allclose(got.mse_path_, want.mse_path_, rtol=1e-6)
    assert_allclose(got.coef_, want.coef_, atol=1e-5)
    single = getattr(plain, name)(alphas=6, cv=3, precompute=False).fit(X, y)
    for attribute in ("coef_", "intercept_", "dual_gap_", "mse_path_", "alphas_", "alpha_"):
        assert getattr(got, attribute).dtype == getattr(single, attribute).dtype, attribute


def test_a_tight_tol_holds_along_the_whole_path(device):
    X, y = correlated()
    got, want = fit_both("LassoCV", device, X, y, alphas=10, tol=1e-13)
    assert_allclose(got.mse_path_, want.mse_path_, rtol=1e-10)
    assert_allclose(got.coef_, want.coef_, atol=1e-10)


@pytest.mark.parametrize(
    "cv",
    [
        KFold(4, shuffle=True, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ShuffleSplit(3, test_size=0.3, random_state=0),
        TimeSeriesSplit(3),
        LeaveOneOut(),
        [(np.arange(40) % 3 > 0, [0, 3, 3, -1])],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter(device, cv):
    X, y = correlated(40, 4)
    assert_same_fit(*fit_both("LassoCV", device, X, y, alphas=[0.01, 1, 0.2], cv=cv), device)


def test_groups_are_routed_to_the_splitter(device):
    X, y = correlated()
    metadata = {"groups": np.arange(len(X)) % 7, "sample_weight": weights_for(X)}
    with sklearn.config_context(enable_metadata_routing=True):
        pair = fit_both("LassoCV", device, X, y, metadata, alphas=5, cv=GroupKFold(3))
    assert_same_fit(*pair, device)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        scrygpu.LassoCV(cv=GroupKFold(3), device=device).fit(X, y, **metadata)


def test_a_constant_target_gives_the_smallest_alphas_and_no_coefficients(device):
    X, _ = correlated()
    model = scrygpu.LassoCV(alphas=3, device=device).fit(X, np.full(len(X), 0.1))
    assert_array_equal(model.alphas_, [1e-15] * 3)
    assert not model.coef_.any()
    assert model.intercept_ == 0.1


def test_neither_threads_nor_the_length_of_a_compiled_call_change_a_bit(monkeypatch):
    X, y = correlated()
    model = scrygpu.ElasticNetCV(l1_ratio=[0.3, 1], alphas=6, selection="random", random_state=0)
    with threadpool_limits(1):
        errors, coef = model.fit(X, y).mse_path_, model.coef_
    monkeypatch.setattr(descent, "_WORK_OF_A_CALL", 1)
    with threadpool_limits(3):
        model.fit(X, y)
    assert_array_equal(model.mse_path_, errors)
    assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize("seed", range(4))
def test_the_first_of_tied_alphas_wins(device, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((500, 20))
    y = X[:, :4] @ [1, 2, 3, -1] + 0.01 * rng.standard_normal(500)
    model = scrygpu.LassoCV(eps=1e-5, device=device).fit(X, y)
    means = model.mse_path_.mean(axis=1)
    assert model.alpha_ == model.alphas_[np.isclose(means, means.min(), 1e-10, 0)].max()


def test_wide_float32_data_far_from_the_origin():
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((400, 2700)) + 1e6).astype(np.float32)
    y = X[:, 0] - X[:, 1]
    want = plain.Lasso(0.1).fit(X.astype(float), y.astype(float))
    assert_allclose(scrygpu.Lasso(0.1, device="cpu").fit(X, y).coef_, want.coef_, atol=1e-6)
