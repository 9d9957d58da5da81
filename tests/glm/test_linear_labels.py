"""Linear models predict float64's labels and careful scores, however the rows are held."""

import numpy as np
import pytest
from logistic_support import labelled, sparse_labelled
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as plain

import scrygpu


@pytest.fixture(autouse=True)
def float32_at_any_size(monkeypatch):
    monkeypatch.setattr("scrygpu._algorithms.glm.labels._WORTH_FLOAT32", 0)
    monkeypatch.setattr("scrygpu._algorithms.glm.sparse_scores._WORTH_CHECKING", 0)


def model_with(coef, intercept, device):
    model = scrygpu.LogisticRegression(device=device)
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
    model.classes_ = np.arange(max(2, len(coef)))
    return model


def near_ties(classes, width=21):
    """Float32 rows, a tenth of which lie within rounding of the first two classes' boundary."""
    rng = np.random.RandomState(0)
    X, coef = rng.randn(1001, width), rng.randn(classes if classes > 2 else 1, width)
    bias = np.r_[50.0, 50.5, np.zeros(classes - 2)] if classes > 2 else np.array([0.5])
    normal = coef[1] - coef[0] if classes > 2 else coef[0]
    X[::10] -= np.outer(X[::10] @ normal + 0.5, normal) / (normal @ normal)
    return X.astype(np.float32), coef, bias - 46 * (bias > 1)


FORMS = {
    "float32": lambda X: X,
    "float64": lambda X: X.astype(float),
    "columns": np.asfortranarray,
    "csr": sparse.csr_array,
    "csc": lambda X: sparse.csc_matrix(X, dtype=float),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [2, 3, 13, 140])
def test_near_ties_are_decided_in_float64(device, classes, form):
    X, coef, bias = near_ties(classes)
    model = model_with(coef, bias, device)
    with scrygpu.profile() as p:
        got = model.predict(FORMS[form](X))
    assert (p.dispatches > 0) == (device == "gpu")
    assert p.bytes_downloaded <= 4 * len(X)
    assert_array_equal(got, model.to_sklearn().predict(X.astype(float)), strict=True)


@pytest.mark.quick_gpu
def test_only_labels_and_doubted_rows_of_an_array_come_down(gpu):
    X, coef, bias = near_ties(3)
    model, there = model_with(coef, bias, "auto"), scrygpu.to_device(X, "gpu")
    with scrygpu.profile() as p:
        got = model.predict(there)
    assert max(p.bytes_downloaded, p.bytes_uploaded) < X.nbytes / 3
    assert_array_equal(got, model.to_sklearn().predict(X.astype(float)))
    single = X @ np.float32(coef.T) + np.float32(bias)
    assert (got != single.argmax(axis=1)).any()


@pytest.mark.parametrize("form", ["float32", "csr"])
@pytest.mark.parametrize(("size", "offset"), [(1, 1e5), (1e-29, 0), (1e-20, 0), (1e36, 0)])
def test_labels_in_any_units(device, form, size, offset):
    X, coef, bias = near_ties(3)
    X = (X.astype(float) * size + offset).astype(np.float32)
    X[5] = 3e38
    model = model_with(coef / size, bias - offset * coef.sum(axis=1), device)
    assert_array_equal(model.predict(FORMS[form](X)), model.to_sklearn().predict(X.astype(float)))


def test_equal_classes_go_to_the_first(device):
    X, coef, _ = near_ties(3)
    model = model_with(coef[[0, 1, 1]], np.zeros(3), device)
    assert set(model.predict(X)) == {0, 1}


@pytest.mark.parametrize("form", ["float32", "csr"])
def test_labels_stream_under_a_memory_limit(gpu, form):
    X, coef, bias = near_ties(3)
    model = model_with(coef, bias, "gpu")
    with scrygpu.config_context(memory_limit=X.nbytes // 2, strict=True):
        got = model.predict(FORMS[form](X))
    assert_array_equal(got, model.to_sklearn().predict(X.astype(float)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_errors_are_scikit_learns(device, form, method):
    X, coef, bias = near_ties(3)
    model, nan, inf = model_with(coef, bias, device), X.copy(), X.copy()
    model.predict(X)
    nan[900, 3], nan[70, 0], inf[500, 2] = np.nan, np.inf, -np.inf
    for bad in map(FORMS[form], (nan, inf, X[:, 1:], X[:0])):
        with pytest.raises(ValueError, match=r"X|sample") as want:
            getattr(model.to_sklearn(), method)(bad)
        with pytest.raises(ValueError, match=r"X|sample") as got:
            getattr(model, method)(bad)
        assert str(got.value) == str(want.value)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize("width", [80, 5000])
@pytest.mark.parametrize("weight", [0, 1])
def test_wide_rows_and_a_nan_in_them(method, width, weight):
    X = labelled(rows=70, width=width)[0].astype(np.float32).repeat(1 + 400 // width, axis=0)
    model = model_with(np.float32([np.r_[weight, X[0, 1:]]]), np.float32([0.5]), "cpu")
    want = getattr(model.to_sklearn(), method)(X.astype(float))
    assert_allclose(getattr(model, method)(X), want, rtol=1e-5, atol=1e-4)
    X[69, 0] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        getattr(model, method)(X)


def test_a_subclass_predicts_from_its_own_scores():
    class Flipped(scrygpu.LogisticRegression):
        def decision_function(self, X):
            return -super().decision_function(X)

    X, y = labelled(2)
    assert_array_equal(
        Flipped().fit(X, y).predict(X), 1 - plain.LogisticRegression().fit(X, y).predict(X)
    )


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_scores(device, name, targets, form):
    X = sparse_labelled()[0].astype(np.float32)
    y = (X @ np.random.RandomState(0).randn(X.shape[1], *targets)).astype(np.float32)
    model = getattr(scrygpu, name)(0.01, device="cpu").fit(X.toarray(), y).set_params(device=device)
    with scrygpu.profile() as p:
        got = model.predict(form(X))
    assert (p.dispatches > 0) == (device == "gpu")
    assert_allclose(got, model.to_sklearn().predict(X), atol=2e-6, strict=True)


@pytest.mark.parametrize(
    ("where", "rows"), [("cpu", slice(None)), ("gpu", slice(None)), ("gpu", 7)]
)
def test_sparse_terms_that_cancel(gpu, where, rows):
    X = labelled(rows=1000)[0]
    X[rows, :2] += 1e5
    X = X.astype(np.float32)
    model = model_with(np.float32([[0.7, -0.7, 0, 1]]), np.float32([0]), where)
    with scrygpu.profile() as p:
        got = model.decision_function(sparse.csr_array(X))
    assert (p.dispatches > 0) == (rows == 7)
    assert_allclose(got, X.astype(float) @ model.coef_[0], atol=1e-5)


def test_a_few_sparse_rows_read_only_their_own_coefficients(monkeypatch):
    monkeypatch.setattr("scrygpu._compat.linear_prediction._WORTH_PICKING", 0)
    X, y = sparse_labelled(width=900)
    X = X.astype(np.float32)
    model = scrygpu.LogisticRegression(device="cpu").fit(X, y)
    model.coef_[1, X.indices[0]] = 5
    want = model.to_sklearn()
    assert_allclose(
        model.decision_function(X[:9]), want.decision_function(X[:9]), atol=1e-6, strict=True
    )
    assert_array_equal(model.predict(X[:9]), want.predict(X[:9]))
