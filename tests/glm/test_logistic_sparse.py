"""LogisticRegression fits sparse rows on a GPU, to scikit-learn's optimum."""

import tracemalloc

import numpy as np
import pytest
from logistic_support import labelled, objective, sparse_labelled, steepest_slope
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression as Plain

import scrygpu
from scrygpu import LogisticRegression


def on_gpu(X, y, weights=None, **params):
    with scrygpu.profile() as p:
        model = LogisticRegression(**params, device="gpu").fit(X, y, weights)
    assert p.dispatches
    assert model.device_ == "gpu"
    return model, p


@pytest.mark.parametrize("classes", [pytest.param(2, marks=pytest.mark.quick_gpu), 3, 20])
def test_takes_scikit_learns_steps(gpu, classes):
    X, y = sparse_labelled(classes)
    weights = np.arange(len(y)) % 4 * 0.7
    (got, p), want = on_gpu(X, y, weights), Plain().fit(X, y, weights)
    assert [decision.device for decision in p.decisions] == ["gpu"]
    assert_array_equal(got.n_iter_, want.n_iter_)
    assert_allclose(got.coef_, want.coef_, atol=1e-4, strict=True)
    assert_allclose(got.intercept_, want.intercept_, atol=1e-4, strict=True)
    assert_array_equal(on_gpu(X, y, weights)[0].coef_, got.coef_)


def with_repeats(X):
    return sparse.csr_array(
        (np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape
    )


FORMS = {
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
    "float32": lambda X: X.astype(np.float32),
    "bool": lambda X: X > 0,
    "counts": lambda X: (X * 9).astype(np.int64),
    "repeats": with_repeats,
    "no entries": lambda X: sparse.csr_array(X.shape),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_meets_tol_and_is_left_alone(gpu, form):
    X, y = sparse_labelled()
    X = FORMS[form](X)
    count, before = X.nnz, X.toarray()
    got, _ = on_gpu(X, y)
    assert X.nnz == count
    assert_array_equal(X.toarray(), before)
    assert got.coef_.dtype == Plain().fit(X, y).coef_.dtype
    assert steepest_slope(got, before, y) <= 1.01e-4


@pytest.mark.parametrize(("has_years", "C"), [(False, 1), (False, 30), (True, 1), (True, 30)])
def test_text_meets_scikit_learns_stopping_test(gpu, has_years, C):
    X, y = sparse_labelled(width=300)
    X = TfidfTransformer().fit_transform(X)
    if has_years:
        X = sparse.hstack([X, np.random.RandomState(0).randint(1990, 2024, (len(y), 1))], "csr")
    got, best = on_gpu(X, y, C=C)[0], Plain(C=C, solver="newton-cg", tol=1e-8).fit(X, y)
    dense = X.toarray()
    assert steepest_slope(got, dense, y) <= 1.01e-4
    assert objective(got, dense, y) <= objective(best, dense, y) + 1e-4


@pytest.mark.parametrize(("offset", "tol"), [(0, 1e-8), (50, 1e-4), (1e4, 1e-4), (1e45, 1e-4)])
def test_float64_finishes_what_float32_cannot(gpu, offset, tol):
    X, y = sparse_labelled()
    column = offset + max(1, offset / 1e4) * labelled(rows=len(y))[0][:, :1]
    X = sparse.hstack([X, column], "csr")
    got, _ = on_gpu(X, y, tol=tol, max_iter=1000)
    tame = X.toarray()
    tame[:, -1] = (tame[:, -1] - offset) / max(1, offset / 1e4)
    best = Plain(solver="newton-cg", tol=1e-10).fit(tame, y)
    assert_allclose(got.predict_proba(X), best.predict_proba(tame), atol=50 * tol + 1e-6)


def test_streams_under_a_memory_limit(gpu):
    X, y = sparse_labelled(rows=3000)
    with scrygpu.config_context(memory_limit=8 * X.nnz, strict=True):
        got, p = on_gpu(X, y, C=0.01)
    assert p.bytes_uploaded > 8 * X.nnz * got.n_iter_[0]
    assert_allclose(got.coef_, Plain(C=0.01).fit(X, y).coef_, atol=1e-4)


def test_is_never_dense(gpu):
    X, y = sparse_labelled(2, rows=2000, width=20_000)
    on_gpu(X[:100], y[:100])
    tracemalloc.start()
    got, p = on_gpu(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, p.peak_device_bytes) < 2**24
    assert_allclose(got.coef_, Plain().fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_errors_are_scikit_learns(device, bad):
    X, y = sparse_labelled()
    X = X.astype(np.float32)
    model = LogisticRegression(device=device).fit(X, y)
    X.data[5] = bad
    with pytest.raises(ValueError, match="Input X contains") as want:
        Plain().fit(X, y)
    with pytest.raises(ValueError, match="Input X contains") as got:
        model.fit(X, y)
    assert str(got.value) == str(want.value)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_large_float32_matrix_far_from_the_origin_is_not_widened(monkeypatch, wrap):
    monkeypatch.setattr("scrygpu._compat.glm.logistic._MOST_WIDENED", 100)
    X, y = labelled()
    X = (X + 1e3).astype(np.float32)
    best = Plain(solver="newton-cg", tol=1e-10).fit(X.astype(float) - 1e3, y)
    monkeypatch.setattr(Plain, "fit", None)
    got = LogisticRegression(device="cpu").fit(wrap(X), y)
    assert_allclose(got.predict_proba(wrap(X)), best.predict_proba(X - 1e3), atol=1e-4)
