"""PCA gives the answers of scikit-learn's full SVD in float64."""

import numpy as np
import pandas as pd
import pytest
from least_squares_support import DISTORTIONS, assert_near, conditioned, fit, reference
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu

each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(device, X, *, svd_solver="auto", may_fall_back=False, **params):
    got = fit("PCA", device, X, svd_solver=svd_solver, may_fall_back=may_fall_back, **params)
    want = reference("PCA", X, svd_solver="full", **params)
    share = 1e-4 if X.dtype == np.float32 else 1e-6
    assert (got.n_components_, got.n_samples_) == (want.n_components_, want.n_samples_)
    assert got.components_.dtype == got.mean_.dtype == got.singular_values_.dtype == X.dtype
    assert_near(got.mean_, want.mean_, 1e-7, np.abs(X).max())
    assert_near(got.explained_variance_ratio_, want.explained_variance_ratio_, share)
    assert_near(got.singular_values_, want.singular_values_, share)
    # Only axes that stand clear of zero are defined.
    clear = want.singular_values_ > 1e-3 * want.singular_values_[0]
    assert_allclose(got.singular_values_[clear], want.singular_values_[clear], rtol=share)
    assert_near(got.components_[clear], want.components_[clear], 10 * share)
    scores = want.transform(X.astype(np.float64))
    assert_near(got.transform(X)[:, clear], scores[:, clear], 10 * share)
    return got, want


@each_dtype
@pytest.mark.parametrize("power", range(1, 13))
@pytest.mark.parametrize("count", [None, 3])
def test_condition_numbers(device, rng, dtype, power, count):
    X = (conditioned(rng, 400, 12, 10.0**power) + 3).astype(dtype)
    check(device, X, n_components=count)


@pytest.mark.parametrize("power", range(1, 13))
def test_the_full_solver_resolves_every_singular_value(device, rng, power):
    got, want = check(device, conditioned(rng, 400, 12, 10.0**power), svd_solver="full")
    smallest = 1e-14 * want.singular_values_[0]
    assert_allclose(got.singular_values_, want.singular_values_, rtol=1e-6, atol=smallest)


@each_dtype
@pytest.mark.parametrize("kind", DISTORTIONS)
@pytest.mark.parametrize("rows", [400, 40])
def test_awkward_columns(device, rng, dtype, kind, rows):
    X = DISTORTIONS[kind](conditioned(rng, rows, 12, 30)).astype(dtype)
    check(device, X, n_components=2 if kind == "one_hot" else None)


@each_dtype
@pytest.mark.parametrize("rows", [400, 20])
@pytest.mark.parametrize("span", [3e7, 3e10])
@pytest.mark.parametrize("columns", [[15], [3, 29]], ids=["one", "start_and_end"])
def test_small_features_beside_timestamps(device, rng, dtype, rows, span, columns):
    X = rng.standard_normal((rows, 30)) * np.linspace(1, 3, 30)
    X[:, columns] = 1.7e9 + rng.uniform(0, span, (rows, 1)) + 1e3 * X[:, columns]
    X = X.astype(dtype)
    got = scrygpu.PCA(5, whiten=True, device=device)
    want = reference("PCA", X, n_components=5, whiten=True, svd_solver="full")
    for scores in got.fit_transform(X), got.transform(X):
        assert scores.dtype == got.components_.dtype == got.noise_variance_.dtype == dtype
        assert_near(scores, want.transform(X.astype(float)), 1e-4)
    assert_allclose(got.explained_variance_, want.explained_variance_, rtol=1e-5)
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=1e-5)


@each_dtype
@pytest.mark.parametrize("count", [1, 5, 0.3, 0.9, 0.9999, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_options(device, rng, dtype, count, whiten):
    X = rng.standard_normal((300, 6)) @ conditioned(rng, 6, 12, 10) + 100
    X = (X + 0.01 * rng.standard_normal(X.shape)).astype(dtype)
    got, want = check(device, X, n_components=count, whiten=whiten)
    share = 1e-4 if dtype == np.float32 else 1e-6
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=10 * share)
    assert_allclose(got.score(X), want.score(X.astype(float)), rtol=100 * share)
    before, scores = got.components_.copy(), want.transform(X.astype(float))
    for own in got.fit_transform(X), got.transform(X), got.transform(X):
        assert own.dtype == dtype
        assert_near(own, scores, 10 * share)
    assert_near(got.inverse_transform(own), want.inverse_transform(scores), share, X.std())
    assert_array_equal(got.components_, before)


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-4, 1e-5])
def test_the_noise_variance_of_nearly_flat_data(device, rng, noise):
    X = rng.standard_normal((300, 3)) @ conditioned(rng, 3, 12, 3)
    got, want = check(device, X + noise * rng.standard_normal(X.shape), n_components=3)
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=1e-4)


@each_dtype
@pytest.mark.parametrize("shape", [(600, 4), (1500, 260), (20, 50)])
def test_a_large_mean(device, rng, dtype, shape):
    X = (conditioned(rng, *shape, 1e3 if shape[1] > 4 else 6) * 100 + 2e4).astype(dtype)
    got, _ = check(device, X, n_components=4)
    assert_near(got.fit_transform(X), got.transform(X), 1e-4)


@pytest.mark.parametrize("solver", ["randomized", "arpack"])
def test_scikit_learns_solvers_get_centred_float32(rng, solver):
    X = (conditioned(rng, 5000, 12, 100) + 2e4).astype(np.float32)
    check("cpu", X, n_components=3, svd_solver=solver, random_state=0)


@pytest.mark.parametrize("scale", [1e-120, 1e-90, 1e90, 1e140])
def test_scales_beyond_float32(device, rng, scale):
    X = conditioned(rng, 400, 12, 30)
    got = fit("PCA", device, X * scale, may_fall_back=scale < 1e-100)
    want = reference("PCA", X, svd_solver="full")
    assert_near(got.components_, want.components_, 1e-6)
    assert_near(got.singular_values_ / scale, want.singular_values_, 1e-6)


def test_constant_data_and_no_components(device):
    X = np.full((50, 4), 0.1)
    model = fit("PCA", device, X, whiten=True)
    assert_array_equal(model.explained_variance_, 0)
    assert np.isfinite(model.transform(X)).all()
    for dtype in np.float32, np.float64:
        X = np.eye(50, 4, dtype=dtype)
        model = fit("PCA", device, X, n_components=0)
        assert model.transform(X).shape == (50, 0)
        assert_allclose(model.noise_variance_, X.var(axis=0, ddof=1).mean(), rtol=1e-6)


def test_integers_in_fortran_order(device, rng):
    X = np.asfortranarray(rng.integers(256, size=(300, 7), dtype=np.uint8))
    assert_near(fit("PCA", device, X).transform(X), reference("PCA", X).transform(X), 1e-9)


@pytest.mark.parametrize("rows", [100, 3])
def test_data_frames(device, rng, rows):
    X = pd.DataFrame(rng.standard_normal((rows, 4)), 5 + np.arange(rows), list("abcd"))
    model = scrygpu.PCA(2, device=device).set_output(transform="pandas")
    want = model.to_sklearn().fit_transform(X)
    for got in model.fit_transform(X), model.transform(X):
        pd.testing.assert_frame_equal(got, want)
    assert list(model.feature_names_in_) == list("abcd")
    assert_allclose(model.inverse_transform(got), model.to_sklearn().inverse_transform(want))
