"""An Array stays on its GPU wherever float32 is accurate enough, and else comes down once."""

import numpy as np
import pytest
from least_squares_support import DISTORTIONS, assert_near, conditioned, reference, targets_for

import scrygpu
from scrygpu._compat.least_squares import pca, ridge_cv
from scrygpu._compat.private import PrivateNames

ROWS = 3000


def problem(kind="plain", condition=3):
    rng = np.random.default_rng(0)
    X = DISTORTIONS[kind](conditioned(rng, ROWS, 30, condition)).astype(np.float32)
    return X, targets_for(rng, X, 2)


def fit_on_device(name, X, *args, view=lambda x: x, **params):
    """Check the answers, and return the profile of the fit."""
    on_gpu, X = view(scrygpu.to_device(X, "gpu")), view(X)
    with scrygpu.profile() as p:
        got = getattr(scrygpu, name)(**params).fit(on_gpu, *args)
    want = reference(name, X, *args, **params | ({"svd_solver": "full"} if name == "PCA" else {}))
    method = "transform" if name == "PCA" else "predict"
    assert got.device_ == "gpu"
    answers = getattr(got, method)(on_gpu), getattr(want, method)(X.astype(float))
    assert_near(*answers, 1e-4 if name == "PCA" else 1e-5)
    return p


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "PCA"])
@pytest.mark.parametrize(
    "kind", [pytest.param("plain", marks=pytest.mark.quick_gpu), "offset", "huge", "tiny"]
)
def test_well_conditioned_rows_are_not_moved(gpu, name, kind):
    X, y = problem(kind)
    p = fit_on_device(name, X, y, **({"n_components": 3} if name == "PCA" else {}))
    assert p.dispatches
    assert max(p.bytes_downloaded, p.bytes_uploaded) < X.nbytes / 8, p


@pytest.mark.parametrize("size", [1, 1e-50, 1e50])
def test_weights_and_strided_views(gpu, size):
    X, y = problem("timestamps")
    weights = size * (np.arange(ROWS // 2) % 5)
    p = fit_on_device("LinearRegression", X[:, 1:], y[::2], weights, view=lambda x: x[::2, ::-1])
    assert p.bytes_downloaded < X.nbytes / 8, p


@pytest.mark.parametrize(
    ("name", "params"), [("LinearRegression", {}), ("RidgeCV", {}), ("RidgeCV", {"cv": 2})]
)
def test_what_needs_float64_comes_down_once_and_says_so(gpu, name, params):
    X, y = problem(condition=1e3)
    p = fit_on_device(name, X, y, **params)
    assert X.nbytes < p.bytes_downloaded < 1.5 * X.nbytes
    assert [d.op for d in p.decisions if d.code == "float64"] == [f"{name}.fit (float64)"]


def test_maps_fetch_only_the_rows_that_float32_cannot_serve(gpu):
    X, _ = problem("offset")
    model = scrygpu.PCA(2).fit(X)
    X[7, 3] = 1e12
    on_gpu, want = scrygpu.to_device(X, "gpu"), model.transform(X.astype(float))
    with scrygpu.profile() as p:
        got = model.transform(on_gpu)
    assert p.bytes_downloaded < X.nbytes / 5
    assert p.bytes_uploaded < X.nbytes / 100
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-5)
    back = model.inverse_transform(scrygpu.to_device(got[8:], "gpu"))
    assert_near(back, model.inverse_transform(want[8:]), 1e-6)


@pytest.mark.parametrize(("name", "steps"), [("PCA", pca), ("RidgeCV", ridge_cv)])
def test_a_private_name_that_has_moved_leaves_the_fit_to_scikit_learn(monkeypatch, name, steps):
    monkeypatch.setattr(steps, "private", PrivateNames(gone="utils:_gone"))
    X, y = problem()
    with scrygpu.profile() as p:
        got = getattr(scrygpu, name)().fit(X.astype(float), y)
    assert "has no sklearn.utils._gone" in p.decisions[0].reason
    assert got.score(X, y) == reference(name, X, y).score(X, y)
