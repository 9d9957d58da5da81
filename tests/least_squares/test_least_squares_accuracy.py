"""LinearRegression and Ridge give float64 scikit-learn's answers on awkward data."""

import numpy as np
import pytest
from least_squares_support import (
    DISTORTIONS,
    assert_near,
    check_regression,
    conditioned,
    fit,
    reference,
    targets_for,
)
from numpy.testing import assert_allclose
from sklearn.datasets import make_regression
from threadpoolctl import threadpool_limits

each_model = pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
each_shape = pytest.mark.parametrize("shape", [(400, 12), (12, 200)], ids=["tall", "wide"])
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@each_model
@each_shape
@pytest.mark.parametrize("power", range(13))
def test_condition_numbers(device, name, shape, power):
    for seed in range(3):
        rng = np.random.default_rng([power, seed])
        X = conditioned(rng, *shape, 10.0**power) + 10 * seed
        y = targets_for(rng, X)
        got, want = check_regression(name, device, X, y, may_fall_back=power > 5)
        assert_near(got.coef_, want.coef_, 1e-6)


@pytest.mark.parametrize(
    ("name", "params"), [("Ridge", {"alpha": 1e-16}), ("RidgeCV", {"alphas": [1e-16]})]
)
def test_a_vanishing_penalty_on_singular_float32_data(device, name, params):
    X, y = (a.astype(np.float32) for a in make_regression(50, 50, bias=10, random_state=42))
    got = fit(name, device, X, y, may_fall_back=True, **params)
    assert_near(got.coef_, reference("LinearRegression", X, y.astype(float)).coef_, 1e-5)


@each_model
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 9))]
)
def test_random_problems(device, name, seed):
    for case in range(25):
        rng = np.random.default_rng([seed, case])
        rows, width = rng.integers(2, 600), rng.integers(1, 150)
        X = conditioned(rng, rows, width, 10 ** rng.uniform(0, 12))
        X = (X + rng.choice([0, 100])) * 10 ** (rng.choice([0, 2]) * rng.uniform(-1, 1, width))
        X = X.astype(rng.choice([np.float32, np.float64, np.float64]), order=rng.choice(["C", "F"]))
        y = targets_for(rng, X, rng.choice([None, 1, 3]))
        weights = rng.exponential(size=rows) ** 3 if rng.random() < 0.5 else None
        params = {"fit_intercept": rng.random() < 0.7}
        check_regression(name, device, X, y, weights, may_fall_back=True, **params)


@each_shape
@each_dtype
@pytest.mark.parametrize("kind", DISTORTIONS)
def test_least_squares_on_awkward_columns(device, rng, shape, dtype, kind):
    X = DISTORTIONS[kind](rng.standard_normal(shape)).astype(dtype)
    hard = kind in ("steeply_graded", "huge_sentinel", "nanoseconds")
    got, want = check_regression(
        "LinearRegression", device, X, targets_for(rng, X), may_fall_back=hard
    )
    assert_near(got.coef_, want.coef_, 1e-6 if dtype == np.float64 else 1e-5)


@each_dtype
@pytest.mark.parametrize("kind", DISTORTIONS)
def test_ridge_on_awkward_columns(device, rng, dtype, kind):
    X = DISTORTIONS[kind](rng.standard_normal((400, 12))).astype(dtype)
    check_regression("Ridge", device, X, targets_for(rng, X))


@pytest.mark.parametrize(
    "kind", sorted(DISTORTIONS.keys() - {"steeply_graded", "huge_sentinel", "nanoseconds", "huge"})
)
def test_wide_ridge_on_awkward_columns(device, rng, kind):
    X = DISTORTIONS[kind](rng.standard_normal((12, 200)))
    check_regression("Ridge", device, X, targets_for(rng, X))


@each_model
@each_shape
@pytest.mark.parametrize("scale", [1e-170, 1e-140, 1e-90, 1e90, 1e140])
def test_scales_beyond_float32(device, rng, name, shape, scale):
    X = rng.standard_normal(shape)
    y = targets_for(rng, X)
    extreme = not 1e-100 < scale < 1e100
    params = {"alpha": scale**2} if name == "Ridge" and scale**2 else {}
    check_regression(name, device, X * scale, y, may_fall_back=extreme, **params)


@each_model
@each_shape
@pytest.mark.parametrize("scale", [1e-200, 1e-100, 1e100, 1e200])
def test_targets_of_any_scale(device, rng, name, shape, scale):
    X = conditioned(rng, *shape, 100)
    y = targets_for(rng, X)
    got = fit(name, device, X, y * scale)
    assert_near(got.predict(X) / scale, reference(name, X, y).predict(X), 1e-6, y.std())


WEIGHTS = {
    "uneven": lambda rng, n: rng.exponential(size=n),
    "mostly_zero": lambda rng, n: (np.arange(n) % 4 == 1) * 2.0,
    "concentrated": lambda rng, n: np.where(np.arange(n) == 1, 1e8, 1.0),
    "three_rows": lambda rng, n: np.isin(np.arange(n), [1, 2, 5]) * 1.0,
    "one_row": lambda rng, n: (np.arange(n) == 1) * 3.0,
    "small": lambda rng, n: rng.uniform(1, 2, n) * 1e-40,
    "scalar": lambda rng, n: 2.5,
}


@each_model
@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights(device, rng, name, shape, fit_intercept, kind):
    X = rng.standard_normal(shape) + 3
    y, weights = targets_for(rng, X, 2), WEIGHTS[kind](rng, len(X))
    if kind == "one_row" and fit_intercept:
        # scikit-learn fits the rounding of its own centring here.
        assert_allclose(fit(name, device, X, y, weights).predict(X), y[[1] * len(X)])
        return
    check_regression(name, device, X, y, weights, fit_intercept=fit_intercept)


@each_model
@each_shape
def test_rows_of_no_weight_may_hold_sentinels(device, rng, name, shape):
    X = rng.standard_normal(shape)
    y, weights = targets_for(rng, X), 1.0 * (np.arange(len(X)) % 3 > 0)
    want = reference(name, X, y, weights)
    X[weights == 0], y[weights == 0] = 1e30, -1e30
    assert_near(fit(name, device, X, y, weights).coef_, want.coef_, 1e-6)


@each_shape
@pytest.mark.parametrize("count", [None, 1, 3, 20])
def test_many_targets_with_their_own_alphas(device, rng, shape, count):
    X = conditioned(rng, *shape, 1e3) + 1
    y = targets_for(rng, X, count)
    check_regression("LinearRegression", device, X, y)
    check_regression("Ridge", device, X, y, alpha=np.resize([1e-3, 10, 1e4], count or 1))


@each_shape
@pytest.mark.parametrize("kind", ["plain", "duplicate", "one_hot", "constant", "graded"])
def test_ridge_without_a_penalty_is_least_squares(device, rng, shape, kind):
    X = DISTORTIONS[kind](rng.standard_normal(shape))
    y = targets_for(rng, X)
    want = reference("LinearRegression", X, y)
    assert_near(fit("Ridge", device, X, y, alpha=0).coef_, want.coef_, 1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_ridge_without_a_penalty_keeps_small_columns_beside_collinear_ones(device, rng, scale):
    X = DISTORTIONS["one_hot"](rng.standard_normal((400, 12)))
    y = targets_for(rng, X)
    X[:, 5] *= scale
    want = reference("Ridge", X, y, alpha=0).predict(X)
    got = fit("Ridge", device, X, y, alpha=0, may_fall_back=True)
    assert_near(got.predict(X), want, 1e-6, y.std())


@each_model
@each_shape
def test_constant_and_exact_targets(device, rng, name, shape):
    X = conditioned(rng, *shape, 100)
    y = np.c_[np.zeros(len(X)), np.full(len(X), 0.1), X[:, 0]]
    assert_near(fit(name, device, X, y).predict(X), reference(name, X, y).predict(X), 1e-9)


@each_model
@pytest.mark.parametrize("condition", [1, 1e3])
def test_the_residuals_of_an_earlier_fit(device, rng, name, condition):
    X = conditioned(rng, 400, 12, condition) + 1
    y = targets_for(rng, X)
    check_regression(name, device, X, y - reference("LinearRegression", X, y).predict(X))


def test_targets_that_wide_data_cannot_fit_at_all(device, rng):
    X, y = np.repeat(rng.standard_normal((6, 200)), 2, axis=0), np.resize([1.0, -1.0], 12)
    assert_allclose(fit("LinearRegression", device, X, y).coef_, 0, atol=1e-12)


@each_model
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (2, 2), (5, 5), (5, 6), (6, 5)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_smallest_shapes(device, rng, name, shape, fit_intercept):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    got = fit(name, device, X, y, fit_intercept=fit_intercept)
    assert_allclose(got.coef_, reference(name, X, y, fit_intercept=fit_intercept).coef_, atol=1e-9)


@each_model
@each_shape
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool, np.float16, object])
def test_other_dtypes_in_fortran_order(device, rng, name, shape, dtype):
    X = np.asfortranarray(rng.integers(0, 2 if dtype is bool else 256, shape).astype(dtype))
    check_regression(name, device, X, rng.integers(100, size=len(X)))


@each_model
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[] if kind in ("plain", "offset", "one_hot") else pytest.mark.slow)
        for kind in DISTORTIONS
    ],
)
def test_float32_products_on_the_cpu(rng, name, kind):
    X = DISTORTIONS[kind](rng.standard_normal((1200, 260))).astype(np.float32)
    hard = kind in ("steeply_graded", "huge_sentinel", "nanoseconds")
    check_regression(name, "cpu", X, targets_for(rng, X), may_fall_back=hard)


@pytest.mark.parametrize("shape", [(4200, 60), (60, 4200)], ids=["tall", "wide"])
@pytest.mark.slow
def test_threads_and_blocks(device, rng, shape, monkeypatch):
    monkeypatch.setattr("scrygpu._algorithms.least_squares.streaming._WORTH_THREADS", 0)
    X = DISTORTIONS["duplicate"](rng.standard_normal(shape)) + 50
    y, weights = targets_for(rng, X, 2), rng.exponential(size=len(X))
    with threadpool_limits(3):
        first, _ = check_regression("LinearRegression", device, X, y, weights)
        again = fit("LinearRegression", device, X, y, weights)
    np.testing.assert_array_equal(first.coef_, again.coef_)


def test_one_quantity_in_two_units_and_a_full_one_hot_block(device, rng):
    t, day = rng.uniform(-5, 35, 500), rng.integers(3, size=500)
    X = np.c_[t, 1.8 * t + 32, np.eye(3)[day], rng.standard_normal(500)]
    y = 0.4 * t + day + X[:, -1] + 0.3 * rng.standard_normal(500)
    got, want = check_regression("LinearRegression", device, X, y)
    assert_allclose(got.coef_, want.coef_, atol=1e-9)


@pytest.mark.slow
def test_many_float32_rows_keep_a_small_column(device, rng):
    X = (rng.standard_normal((200_000, 3)) * [300.0, 1.0, 0.05]).astype(np.float32)
    y = (X @ [0.01, -2.0, 40.0] + rng.standard_normal(len(X))).astype(np.float32)
    got, want = check_regression("LinearRegression", device, X, y)
    assert_allclose(got.coef_, want.coef_, rtol=1e-6)


@pytest.mark.parametrize("alphas", [[1e-3, 1e9], [1e9, 1e-3]])
def test_a_large_alpha_leaves_the_other_targets_alone(device, rng, alphas):
    """scikit-learn adds each alpha to one matrix and takes it off again, so fit each separately."""
    X = DISTORTIONS["one_hot"](rng.standard_normal((200, 12)))
    y = targets_for(rng, X, 2)
    got = fit("Ridge", device, X, y, alpha=np.array(alphas))
    for coef, target, alpha in zip(got.coef_, y.T, alphas, strict=True):
        assert_near(coef, reference("Ridge", X, target, alpha=alpha, solver="svd").coef_, 1e-9)
