"""Ridge on sparse input on a GPU, against the exact solution and scikit-learn's solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import scrygpu
from scrygpu import Ridge

pytestmark = [
    pytest.mark.usefixtures("gpu"),
    pytest.mark.filterwarnings("error::scrygpu.FallbackWarning"),
]
slow = pytest.mark.slow


def problem(rows=120, width=30, targets=()):
    rng = np.random.default_rng(0)
    X = rng.random((rows, width)) * (rng.random((rows, width)) < 0.2)
    y = X @ rng.standard_normal((width, *targets)) + 5 + rng.standard_normal((rows, *targets))
    return X, y, rng.integers(4, size=rows).astype(float)


def on_gpu(X, y, weights=None, **params):
    with scrygpu.profile() as p:
        model = Ridge(device="gpu", **params).fit(X, y, weights)
    assert model.device_ == "gpu"
    assert p.dispatches
    return model


def assert_same(got, want, tolerance):
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(got, name)) == np.shape(getattr(want, name))
        assert_allclose(getattr(got, name), getattr(want, name), tolerance, tolerance)


def test_float64_decides():
    X, y, _ = problem()
    got = on_gpu(sparse.csr_array(X), y, tol=1e-11)
    assert_same(got, linear_model.Ridge().fit(X, y), 1e-9)
    assert (got.solver_, got.n_iter_) == ("sparse_cg", None)
    assert_array_equal(on_gpu(sparse.csr_array(X), y, tol=1e-11).coef_, got.coef_)


@slow
@pytest.mark.parametrize("shape", [(120, 30), (30, 120)])
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("targets", "alpha"), [((), 0.5), ((1,), 2), ((3,), [0.1, 1, 100])])
def test_weights_targets_and_an_alpha_for_each(shape, centred, targets, alpha):
    X, y, weights = problem(*shape, targets)
    params = {"alpha": np.array(alpha) if targets == (3,) else alpha, "fit_intercept": centred}
    got = on_gpu(sparse.csc_matrix(X), y, weights, tol=1e-10, **params)
    assert_same(got, linear_model.Ridge(**params).fit(X, y, weights), 1e-7)


@slow
@pytest.mark.parametrize("max_iter", [None, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, bool])
def test_the_steps_and_dtypes_are_scikit_learns(dtype, max_iter):
    X, y, _ = problem()
    X = sparse.coo_array((4 * X).astype(dtype))
    got = on_gpu(X, y, max_iter=max_iter)
    assert_same(got, linear_model.Ridge(max_iter=max_iter).fit(X.astype(float), y), 1e-3)
    assert got.coef_.dtype == got.intercept_.dtype == linear_model.Ridge().fit(X, y).coef_.dtype


@slow
def test_targets_of_any_size_and_a_constant_one():
    X, y, _ = problem(targets=(3,))
    got = on_gpu(sparse.csr_array(X * 1e9), y * [1e-40, 1e40, 0] + [0, 0, 2], alpha=1e18, tol=1e-9)
    want = linear_model.Ridge().fit(X, y)
    assert_allclose(got.coef_[:2] * [[1e49], [1e-31]], want.coef_[:2], 1e-6)
    assert_allclose(got.coef_[2], 0, atol=1e-20)


@slow
def test_a_column_far_from_the_origin_is_left_to_float64():
    X, y, _ = problem()
    X[:, 0] = 1e7 + np.arange(len(X)) % 2
    X = sparse.csr_array(X, dtype=np.float32)
    with pytest.warns(scrygpu.FallbackWarning, match="float32 cannot reach tol"):
        got = Ridge(device="gpu", tol=1e-7).fit(X, y)
    assert got.coef_.dtype == np.float32
    assert_same(got, linear_model.Ridge().fit(X.toarray().astype(float), y), 1e-4)


@slow
@pytest.mark.parametrize("shape", [(900, 60), (60, 900)])
def test_it_streams_within_the_memory_limit(gpu, shape):
    X, y, _ = problem(*shape)
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 100_000), scrygpu.profile() as p:
        got = on_gpu(sparse.csr_array(X), y, alpha=30)
    assert_same(got, linear_model.Ridge(30).fit(X, y), 1e-3)
    assert p.bytes_uploaded > 4 * 8 * np.count_nonzero(X)


@slow
@pytest.mark.parametrize("encoder", [OneHotEncoder, TfidfVectorizer])
def test_a_default_encoder_reaches_the_gpu(encoder):
    rng = np.random.default_rng(0)
    table, y = rng.integers(10, 25, size=(200, 4)), rng.standard_normal(200)
    X = table if encoder is OneHotEncoder else [" ".join(map(str, row)) for row in table]
    got = make_pipeline(encoder(), Ridge(device="gpu")).fit(X, y)[-1]
    assert got.device_ == "gpu"
    assert_same(got, make_pipeline(encoder(), linear_model.Ridge()).fit(X, y)[-1], 1e-3)


def test_bad_input_gets_scikit_learns_error():
    X, y, weights = problem()
    spoilt = sparse.csr_array(np.where(X > 0.99, np.nan, X))
    X = sparse.csr_array(X)
    for alpha, *data in [
        (1, spoilt, y),
        (1, X, y[1:]),
        (1, X, y * np.inf),
        (1, X, None),
        (1, X, y, weights[1:]),
        (1, X[:0], y[:0]),
        (np.ones(2), X, y),
    ]:
        errors = []
        for model in (linear_model.Ridge(alpha), Ridge(alpha, device="gpu")):
            with pytest.raises(ValueError) as caught:  # noqa: PT011 (compared below)
                model.fit(*data)
            errors.append(str(caught.value))
        assert errors[0] == errors[1]
