"""KernelRidge gives float64's answer, and the kernel functions scikit-learn's matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge
from sklearn.metrics import pairwise
from svm_support import STRICT, curve, served_by_us

import scrygpu

pytestmark = STRICT


def both(device, X, y, weights=None, **params):
    with scrygpu.profile() as p:
        got = scrygpu.KernelRidge(**params, device=device).fit(X, y, weights)
    assert served_by_us(p)
    assert got.device_ == device
    return got, kernel_ridge.KernelRidge(**params).fit(X, y, weights)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "precomputed"])
def test_each_target_has_its_alpha(device, kernel):
    X, y = curve(150)
    X, Y = (
        X @ X.T + np.tri(150, k=-1) / 99 if kernel == "precomputed" else X,
        np.column_stack([y, 1e9 * y, 0 * y]),
    )
    weights, gamma = np.arange(150) % 4 * 0.7, 0.002 if kernel == "sigmoid" else None
    got, want = both(device, X, Y, weights, kernel=kernel, gamma=gamma, alpha=[0.5, 3, 0.5])
    scale = [1, 1e9, 1]
    assert_allclose(got.dual_coef_ / scale, want.dual_coef_ / scale, atol=1e-10)
    assert_allclose(
        got.predict(X) / scale, want.predict(X) / scale, atol=1e-3 if device == "gpu" else 1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1, 1e-3])
def test_a_float32_factor_is_refined_to_float64s_answer(device, alpha):
    X, y = curve(1601 if device == "cpu" else 1100)
    got, want = both(device, X, y, kernel="rbf", alpha=alpha)
    assert_allclose(got.dual_coef_, want.dual_coef_, 0, 1e-12 / alpha**2)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_too_small_an_alpha_goes_to_the_cpu_with_that_reason():
    X, y = curve(200, 3)
    with pytest.warns(scrygpu.FallbackWarning, match="alpha is too small"):
        got = scrygpu.KernelRidge(1e-9, kernel="rbf", gamma=0.01, device="gpu").fit(X, y)
    want = kernel_ridge.KernelRidge(1e-9, kernel="rbf", gamma=0.01).fit(X, y)
    assert_allclose(got.predict(X), want.predict(X), atol=1e-3)


@pytest.mark.parametrize("alpha", [1, [1, 2]])
@pytest.mark.parametrize("x_type", ["f4", "f8", "i8"])
@pytest.mark.parametrize("y_type", ["f4", "f8", "i8"])
def test_dtypes_are_scikit_learns(x_type, y_type, alpha):
    X, y = curve(30)
    X, Y = X.astype(x_type), np.column_stack([y, y]).astype(y_type)
    got, want = both("cpu", X, Y, kernel="rbf", alpha=alpha)
    assert got.dual_coef_.dtype == want.dual_coef_.dtype
    assert_allclose(got.predict(X), want.predict(X), atol=1e-4, strict=True)


def test_a_singular_matrix_gets_scikit_learns_least_squares():
    X, y = curve(30)
    with pytest.warns(UserWarning, match="Singular matrix"):
        got, want = (m(alpha=0).fit(X, y) for m in (scrygpu.KernelRidge, kernel_ridge.KernelRidge))
    assert_allclose(got.predict(X), want.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_matrix_that_cannot_fit_is_refused_at_once(kernel):
    X = np.broadcast_to(0.0, (3_000_000, 2))
    with pytest.raises(MemoryError, match=r"3,000,000 rows.*SVR"):
        scrygpu.KernelRidge(kernel=kernel).fit(X, X[:, 0])
    with pytest.raises(MemoryError, match="3,000,000 x 3,000,000"):
        scrygpu.pairwise_kernels(X, metric=kernel)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["rbf", "linear", "polynomial", "sigmoid"])
def test_matrices_are_scikit_learns(device, metric, dtype):
    X, Y = curve(730, 7)[0].astype(dtype), curve(67, 7, 1)[0].astype(dtype)
    options = {"metric": metric, "filter_params": True, "gamma": 0.3, "degree": 5, "coef0": -1}
    close = 1e-12 if (device, dtype) == ("cpu", "f8") else 2e-6
    for other in (None, Y):
        want = pairwise.pairwise_kernels(X, other, **options)
        got = scrygpu.pairwise_kernels(X, other, **options, device=device)
        assert_allclose(got, want, 0, close * np.abs(want).max(), strict=True)


def test_an_rbf_far_from_the_origin_keeps_its_digits(device):
    X = curve(730)[0] + 1e8
    got = scrygpu.rbf_kernel(X, gamma=0.5, device=device)
    assert_allclose(
        got, np.exp(-0.5 * cdist(X, X, "sqeuclidean")), 0, 1e-6 if device == "gpu" else 1e-13
    )
    assert_array_equal(got, got.T)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.ones((70, 2)), {"metric": "rbf", "n_jobs": "two"}),
        (np.ones((70, 2)), {"metric": "rbf", "degree": 2}),
        (np.ones((70, 2)), {"metric": "none"}),
        (np.full((70, 2), np.nan), {"metric": "rbf"}),
        (np.ones(70), {"metric": "rbf"}),
        ("text", {}),
    ],
)
def test_bad_input_gets_scikit_learns_error(X, options):
    with pytest.raises((TypeError, ValueError)) as theirs:
        pairwise.pairwise_kernels(X, **options)
    with pytest.raises(theirs.type) as ours:
        scrygpu.pairwise_kernels(X, **options)
    assert str(ours.value)[:40] == str(theirs.value)[:40]


def test_sparse_rows_and_other_metrics_go_to_scikit_learn():
    X = np.abs(curve(70)[0])
    for rows, metric in ((csr_array(X), "rbf"), (X, "chi2"), (X, np.dot)):
        want = pairwise.pairwise_kernels(rows, metric=metric)
        assert_array_equal(scrygpu.pairwise_kernels(rows, metric=metric), want)
