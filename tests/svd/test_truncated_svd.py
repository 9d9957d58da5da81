"""TruncatedSVD against scikit-learn's on the same data as float64, with the same seed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition

import scrygpu
from scrygpu import TruncatedSVD

ATTRIBUTES = ("singular_values_", "explained_variance_", "explained_variance_ratio_")


def scattered(rows=150, width=60, density=0.2):
    rng = np.random.default_rng(0)
    return rng.random((rows, width)) * (rng.random((rows, width)) < density)


def assert_as_sklearn(X, device, tolerance=None, **params):
    params = {"n_components": 4, "random_state": 0} | params
    dense = (X.toarray() if sparse.issparse(X) else X).astype(np.float64)
    want, got = decomposition.TruncatedSVD(**params), TruncatedSVD(device=device, **params)
    expected, scores = want.fit_transform(dense), got.fit_transform(X)
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    tolerance = tolerance or (2e-5 if dtype == np.float32 else 1e-6 if device == "gpu" else 1e-10)
    assert got.components_.dtype == scores.dtype == dtype
    assert_allclose(got.components_, want.components_, atol=tolerance)
    for name in ATTRIBUTES:
        assert getattr(got, name).dtype == dtype
        assert_allclose(getattr(got, name), getattr(want, name), 5 * tolerance)
    reach = tolerance * np.linalg.norm(dense, axis=1).max()
    assert_allclose(scores, expected, atol=3 * reach)
    assert_allclose(got.transform(X), scores, atol=reach)
    assert_allclose(got.inverse_transform(scores), want.inverse_transform(expected), atol=9 * reach)
    return got


@pytest.mark.quick_gpu
def test_transform_agrees_with_fit_on_a_flat_spectrum(device):
    X = np.random.RandomState(7).rand(150, 40) + 2
    model = TruncatedSVD(4, n_iter=1, random_state=0, device=device)
    scores = model.fit_transform(X)
    values = model.singular_values_.copy()
    assert_allclose(scores, X @ model.components_.T, atol=1e-10)
    assert_allclose(model.transform(X[:20]), scores[:20], atol=1e-10)
    assert_array_equal(model.singular_values_, values)
    assert_allclose(model.explained_variance_ratio_, scores.var(axis=0) / X.var(axis=0).sum())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(150, 60), (50, 130), (40, 9)])
def test_the_same_components(device, form, dtype, shape):
    assert assert_as_sklearn(form(scattered(*shape).astype(dtype)), device).device_ == device


@pytest.mark.parametrize(
    "params",
    [
        {"n_iter": 0},
        {"n_iter": 2, "n_oversamples": 1},
        {"power_iteration_normalizer": "QR", "n_components": 20},
    ],
    ids=str,
)
def test_parameters(device, params):
    assert_as_sklearn(sparse.csr_array(scattered().astype(np.float32)), device, 1e-4, **params)


@pytest.mark.parametrize("dtype", [np.int16, bool, np.float64])
def test_repeated_and_unsorted_entries_count_as_their_sum_and_stay(device, dtype):
    rng = np.random.default_rng(0)
    parts = (
        rng.integers(4, size=900).astype(dtype),
        rng.integers(40, size=900),
        np.arange(0, 901, 10),
    )
    X = sparse.csr_array(tuple(part.copy() for part in parts), (90, 40))
    TruncatedSVD(device=device).fit(X)
    for now, before in zip((X.data, X.indices, X.indptr), parts, strict=True):
        assert_array_equal(now, before)
    assert_as_sklearn(X, device)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_dominant_direction_is_left_to_float64(device, form, dtype):
    X = scattered().astype(dtype)
    X[:, 0] += 1e5
    model = TruncatedSVD(4, random_state=0, device=device).fit(form(X))
    want = decomposition.TruncatedSVD(4, random_state=0).fit(X.astype(np.float64))
    assert model.device_ == "cpu"
    assert_allclose(model.components_, want.components_, atol=1e-6)
    for name in ATTRIBUTES:
        assert_allclose(getattr(model, name), getattr(want, name), 1e-5)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("rank", [4, 8])
def test_a_rank_below_the_number_of_draws(device, wide, rank):
    X = (scattered(150, rank, 1) @ scattered(rank, 60, 0.5)).astype(np.float32)
    assert assert_as_sklearn(X.T if wide else X, device).device_ == device


@pytest.mark.parametrize("rank", [0, 2])
def test_components_past_the_rank_are_still_orthonormal(rank):
    X = scattered(150, rank, 1) @ scattered(rank, 60, 0.5)
    with np.errstate(invalid="ignore"):
        model = TruncatedSVD(5, device="cpu").fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-12)
    assert_allclose(model.singular_values_, np.linalg.svd(X)[1][:5], atol=1e-12)


@pytest.mark.parametrize("scale", [1e-30, 1e30, 1e-120, 1e120])
def test_values_of_any_size(scale):
    assert_as_sklearn(scattered() * scale, "cpu")
    if 1e-31 < scale < 1e31:
        model = TruncatedSVD(4, random_state=0, device="cpu")
        want = model.fit(scattered()).components_
        with np.errstate(over="ignore"):
            got = model.fit((scattered() * scale).astype(np.float32)).components_
        assert_allclose(got, want, atol=1e-5)


def test_more_components_than_rows():
    assert assert_as_sklearn(scattered(3, 30), "cpu", n_components=5).components_.shape == (3, 30)


def test_a_generator_is_left_where_scikit_learn_leaves_it(device):
    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    TruncatedSVD(random_state=ours, device=device).fit(scattered())
    decomposition.TruncatedSVD(random_state=theirs).fit(scattered())
    assert ours.rand() == theirs.rand()


def test_arpack_is_scikit_learns():
    assert_as_sklearn(sparse.csr_array(scattered()), "cpu", algorithm="arpack")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("error::scrygpu.FallbackWarning")
def test_bad_input_gets_scikit_learns_error(form, name):
    def spoilt(value, dtype):
        X = scattered().astype(dtype)
        X[70, 3] = value
        return X

    bad = [spoilt(value, dtype) for value in (np.nan, np.inf) for dtype in "fd"]
    for X in (*bad, scattered(9, 1), scattered(9, 2), scattered(0, 5), scattered() * 1j):
        errors = []
        for model in (decomposition.TruncatedSVD(3), TruncatedSVD(3, device=name)):
            with pytest.raises(ValueError) as caught:  # noqa: PT011 (compared below)
                model.fit(form(X))
            errors.append(str(caught.value))
        assert errors[0] == errors[1]


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1500, 60), (60, 1500)])
def test_a_sparse_matrix_streams_within_the_memory_limit(gpu, shape):
    X = sparse.csr_array(scattered(*shape).astype(np.float32))
    limit = gpu.held_bytes + 200_000
    with scrygpu.config_context(memory_limit=limit, strict=True), scrygpu.profile() as p:
        assert assert_as_sklearn(X, "gpu", 1e-4).device_ == "gpu"
    assert p.bytes_uploaded > 6 * 8 * X.nnz
