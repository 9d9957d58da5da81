"""Awkward data takes the route that suits it, with a bounded number of passes and readbacks."""

import tracemalloc

import numpy as np
import pytest
from least_squares_support import assert_near, check_regression, fit, reference
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._algorithms.least_squares.eigen import spectrum_of
from scrygpu._algorithms.least_squares.streaming import gram_on_gpu


def table(kind, rows=1200, width=120):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width))
    if kind in ("few_factors", "many_factors", "low_rank"):
        rank = 3 if kind == "few_factors" else 20
        X = X[:, :rank] @ rng.standard_normal((rank, width)) + 0.01 * X[::-1] * (kind != "low_rank")
    elif kind == "duplicates":
        X[:, width // 2 :] = X[:, : width // 2]
    elif kind == "one_hot":
        X = np.eye(10)[rng.integers(10, size=(rows, width // 10))].reshape(rows, -1)
    elif kind == "timestamp":
        X[:, 7] = 1.7e9 + 3e7 * rng.random(rows)
    return X, X[:, 1] + rng.standard_normal(rows)


@pytest.fixture
def work(monkeypatch):
    """The Gram matrices that are formed, and the widths of the passes that measure directions."""
    done = []

    def record(name, describe):
        inner = getattr(Design, name)
        monkeypatch.setattr(
            Design, name, lambda *args: (done.append(describe(*args[1:])), inner(*args))[1]
        )

    record("_form_gram", lambda _, single: "single" if single else "double")
    record("_form_deflated", lambda _: "deflated")
    for name in ("products", "gram_along"):
        record(name, lambda directions: directions.shape[1])
    return done


@pytest.mark.parametrize("offset", [0, 50])
@pytest.mark.parametrize(
    ("kind", "route"),
    [("plain", "single"), ("few_factors", "deflated"), ("many_factors", "double")],
)
def test_a_sample_chooses_the_one_product(work, kind, route, offset):
    X, y = table(kind)
    X = (X + offset).astype(np.float32)
    got, want = check_regression("Ridge", "cpu", X, y, alpha=0.01)
    assert_near(got.coef_, want.coef_, 1e-6)
    got = fit("PCA", "cpu", X, n_components=24)
    want = reference("PCA", X, n_components=24, svd_solver="full")
    assert_near(got.components_, want.components_, 1e-3)
    assert_allclose(got.explained_variance_, want.explained_variance_, rtol=1e-5)
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=1e-5)
    assert_near(got.mean_, want.mean_, 1e-7, np.abs(X).max())
    assert work == [route, route]


@pytest.mark.parametrize("spoil", [1e4, 1e25, "constant", "no_intercept", "weights"])
def test_deflation_is_right_on_rows_that_the_sample_missed(spoil):
    X, y = table("few_factors")
    if isinstance(spoil, float):
        X[1, 2] = spoil
    X[:, 5] *= spoil != "constant"
    weights = 1.0 + np.arange(len(X)) % 3 if spoil == "weights" else None
    params = {"alpha": 0.01, "fit_intercept": spoil != "no_intercept"}
    got, want = check_regression("Ridge", "cpu", X.astype(np.float32), y, weights, **params)
    assert_near(got.coef_, want.coef_, 1e-5)


def test_nan_beyond_the_sample_gets_its_error():
    X, y = table("few_factors")
    X[1, 2] = np.nan
    for model in scrygpu.Ridge(alpha=0.01), scrygpu.PCA(10):
        with pytest.raises(ValueError, match="Input X contains NaN"):
            model.fit(X.astype(np.float32), y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["low_rank", "duplicates", "one_hot"])
def test_a_plain_rank_takes_no_pass_for_each_null_direction(work, kind, dtype):
    X, y = table(kind, rows=300)
    got, want = check_regression("LinearRegression", "cpu", X.astype(dtype), y)
    assert_near(got.coef_, want.coef_, 1e-6)
    assert_near(got.singular_, want.singular_, 5e-7 if dtype == np.float32 else 1e-12)
    assert work in (["double"], ["double", 4])


def test_a_small_singular_value_is_not_taken_for_zero():
    X, y = table("duplicates", rows=400, width=20)
    X[:, -1] += 1e-9 * np.random.default_rng(1).standard_normal(len(X))
    got, want = check_regression("LinearRegression", "cpu", X, y, may_fall_back=True)
    assert_allclose(got.singular_[10], want.singular_[10], rtol=1e-3)


@pytest.mark.parametrize("count", [5, None])
def test_a_timestamp_takes_no_second_pass(work, count):
    X, _ = table("timestamp")
    got = fit("PCA", "cpu", X, n_components=count)
    want = reference("PCA", X, n_components=count, svd_solver="full")
    assert_near(got.components_, want.components_, 1e-6)
    assert_allclose(got.explained_variance_, want.explained_variance_, rtol=1e-8)
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=1e-8)
    assert work == ["double"]


@pytest.mark.parametrize("count", [4, 40])
@pytest.mark.parametrize(
    "scales",
    [[1], [3e4], [1e9, 1e5], [1e6, 2e6, 0], np.geomspace(1e7, 1, 40)],
    ids=["even", "narrow_gap", "two_gaps", "pair", "no_gap"],
)
def test_small_eigenvalues_keep_their_digits(scales, count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 40)) + rng.standard_normal((200, 1))
    X[:, -len(scales) :] *= scales
    values, axes, _ = spectrum_of(X.T @ X, count)
    _, singular, wanted = np.linalg.svd(X[:, np.argsort(-X.std(axis=0))], full_matrices=False)
    clear = min(count, np.count_nonzero(X.any(axis=0)))
    assert_allclose(values[:clear], singular[:clear] ** 2, rtol=1e-7)
    assert_allclose(values[clear:].sum(), np.square(singular[clear:]).sum(), 1e-6, 1e-9)
    overlap = axes[:clear, np.argsort(-X.std(axis=0))] @ wanted[:clear].T
    assert_allclose(np.abs(overlap), np.eye(clear), atol=1e-6)


@pytest.mark.parametrize(("noise", "count"), [(0, 3), (0, 8), (1e-7, 3), (1e-9, 8)])
def test_what_a_low_rank_leaves_is_measured_without_its_axes(work, noise, count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 80))
    X += noise * rng.standard_normal(X.shape)
    got = fit("PCA", "cpu", X, n_components=count)
    want = reference("PCA", X, n_components=count, svd_solver="full")
    assert_allclose(got.explained_variance_, want.explained_variance_, 1e-5, 1e-26)
    assert_allclose(got.noise_variance_, want.noise_variance_, 1e-5, 1e-26)
    assert_near(got.components_[:3], want.components_[:3], 1e-10)
    assert_allclose(got.components_ @ got.components_.T, np.eye(count), atol=1e-12)
    assert (work == ["double"]) == (not noise or count == 3)


@pytest.mark.parametrize("step", [1e9, 1e12])
def test_wide_ridge_is_right_beside_a_timestamp_in_nanoseconds(step):
    X, y = table("duplicates", rows=40, width=150)
    X[:, 0] = step * np.arange(40)
    got = fit("Ridge", "cpu", X, y, alpha=100.0)
    # Least squares on unit columns, with the penalty as further rows, loses nothing to the scales.
    tall = np.r_[X - X.mean(axis=0), 10 * np.eye(150)]
    sizes = np.linalg.norm(tall, axis=0)
    want = np.linalg.lstsq(tall / sizes, np.r_[y - y.mean(), np.zeros(150)], rcond=None)[0]
    assert_near(got.coef_ * sizes, want, 1e-6)


def test_equal_eigenvalues_give_as_many_axes_as_were_asked_for():
    X = np.tile(np.eye(80), (10, 1))
    got = fit("PCA", "cpu", X, n_components=5)
    assert_allclose(got.components_ @ got.components_.T, np.eye(5), atol=1e-12)
    assert_allclose(got.transform(X).var(axis=0, ddof=1), 10 / 799)


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("dominant", [1, 1e4])
def test_one_row_is_mapped_without_copying_the_components(offset, dominant):
    X = np.random.default_rng(0).standard_normal((41, 2000))
    X[:, :2] = dominant * X[:, :1] + X[:, :2]
    X = (X + offset).astype(np.float32)
    model = scrygpu.PCA(40, whiten=True).fit(X)
    many = model.transform(np.tile(X, (13, 1)))[:41]
    tracemalloc.start()
    try:
        scores = model.transform(X[:1])
        back = model.inverse_transform(scores)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert scores.dtype == back.dtype == np.float32
    assert_near(scores, many[:1], 1e-5)
    assert_near(back, X[:1], 1e-4)
    assert dominant > 1 or peak < model.components_.nbytes / 2
    model.components_[-1] *= -1
    assert_allclose(model.transform(X[:1])[0, -1], -scores[0, -1], atol=1e-2)


def test_chunks_add_up_on_the_gpu_without_loss_and_come_down_once(gpu):
    # Each span's sums are exact in float32, and their total is not.
    X = np.random.default_rng(0).integers(60, size=(30_000, 20)).astype(np.float32)
    with scrygpu.profile() as p:
        matrix, cross = gram_on_gpu(gpu, X, lambda part: (X[part], X[part, :1]), 1)
    assert_array_equal(matrix, X.T.astype(float) @ X)
    assert_array_equal(cross, matrix[:, :1])
    assert p.readbacks == 1
    assert p.bytes_downloaded < 3 * matrix.size * 4
