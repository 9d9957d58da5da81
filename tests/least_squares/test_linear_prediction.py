"""Float32 predictions of the linear models and PCA are as careful as their fits."""

import pickle
import sys

import numpy as np
import pytest
from least_squares_support import labelled
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from support import NO_DRIVER, run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

METHODS = {
    "LinearRegression": "predict",
    "Ridge": "predict",
    "LogisticRegression": "decision_function",
    "PCA": "transform",
}
# Enough rows that the CPU considers float32 too.
MANY = 70_000


def assert_careful(method, X):
    """Each result is right to 1e-5 of itself or of a typical one."""
    got, want = method(X), method(X.astype(float))
    assert got.dtype == np.float32
    assert (np.abs(got - want) <= 1e-5 * (np.abs(want) + np.median(np.abs(want), axis=0))).all()


def with_coefficients(device, coef):
    X, y = labelled(2, width=len(coef))
    model = scrygpu.LogisticRegression(device=device).fit(X.astype(np.float32), y)
    model.coef_, model.intercept_ = np.float32([coef]), np.float32([0])
    return model


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize("rows", [1, 300, MANY])
def test_far_from_the_origin(device, name, offset, rows):
    X, y = labelled(rows=MANY)
    X = (X + offset).astype(np.float32)
    method = getattr(getattr(scrygpu, name)(device=device).fit(X[:300], y[:300]), METHODS[name])
    with scrygpu.profile() as p:
        assert_careful(method, X[:rows])
    assert (p.dispatches > 0) == (device == "gpu")


@pytest.mark.parametrize("name", METHODS)
def test_a_float32_fit_predicts_as_a_float64_fit(device, name):
    X, y = labelled()
    X = (X + 1e5).astype(np.float32)
    single, double = (
        getattr(getattr(scrygpu, name)(device=device).fit(data, y), METHODS[name])(data)
        for data in (X, X.astype(float))
    )
    assert_allclose(single, double, atol=1e-4)


@pytest.mark.parametrize("outlier", [0, 1e12])
def test_cancelling_terms(device, outlier):
    X, _ = labelled(rows=MANY)
    X[:, :2] += 1e5 * X[:, 2:3]
    X[0, 3] += outlier  # in a sampled row, where it could hide the others' cancellation
    model = with_coefficients(device, [0.7, -0.7, 0, 1])
    assert_careful(model.decision_function, X.astype(np.float32))


def one_far_row(device, row, size, units):
    X, _ = labelled(rows=MANY)
    X[row, :2] = size, size * (1 + 2e-7)
    X[:, :2] *= units
    model = with_coefficients(device, [1.7 / units, -1.7 / units, 1, 1])
    assert_careful(model.decision_function, X.astype(np.float32))


@pytest.mark.parametrize("units", [1, 1e-9])
@pytest.mark.parametrize(("row", "size"), [(0, 1e6), (7, 3e38)], ids=["sampled", "overflowing"])
def test_terms_that_cancel_in_one_row(device, row, size, units):
    one_far_row(device, row, size, units)


@pytest.mark.parametrize("units", [1, 1e-9])
def test_a_gpu_checks_rows_outside_the_sample(gpu, units):
    with scrygpu.profile() as p:
        one_far_row("gpu", 7, 1e6, units)
    assert p.dispatches


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_extreme_units(device, size):
    X, _ = labelled(rows=MANY)
    model = with_coefficients(device, np.array([1, -2, 3, 0]) / size)
    assert_careful(model.decision_function, (X * size).astype(np.float32))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("intercept", [0.5, np.float32([0.5]), np.float64([0.5])], ids=repr)
def test_dtypes_are_scikit_learns(device, dtype, intercept):
    X = np.abs(labelled()[0] * 3).astype(int).astype(dtype)
    model = with_coefficients(device, [1, -2, 3, 0.5])
    model.intercept_ = intercept
    want = model.to_sklearn().decision_function(X)
    assert_allclose(model.decision_function(X), want, atol=1e-5, strict=True)


def test_coefficients_edited_in_place_take_effect(device):
    X, y = labelled()
    X = X.astype(np.float32)
    model = scrygpu.LogisticRegression(device=device).fit(X, y)
    model.coef_[1, 2] = 5
    model.intercept_ += 1
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-5)


def test_no_components(device):
    X = labelled()[0].astype(np.float32)
    model = scrygpu.PCA(0, device=device).fit(X)
    assert model.transform(X).shape == (len(X), 0)


def test_streams_under_a_memory_limit(gpu):
    X = labelled(rows=5001)[0].astype(np.float32)
    model = with_coefficients("gpu", [1, -2, 3, 0.5])
    want = model.decision_function(X)
    with scrygpu.config_context(memory_limit=X.nbytes // 2), scrygpu.profile() as p:
        assert_array_equal(model.decision_function(X), want)
    assert p.dispatches > 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the driver cannot be hidden")
@pytest.mark.slow
def test_models_predict_where_there_is_no_driver(gpu, tmp_path):
    X, y = labelled()
    X = (X + 1e5).astype(np.float32)
    models = [getattr(scrygpu, name)(device="gpu").fit(X, y) for name in METHODS]
    assert {model.device_ for model in models} == {"gpu"}
    calls = [
        (m, name, getattr(m, name)(X)) for m, name in zip(models, METHODS.values(), strict=True)
    ]
    (tmp_path / "calls.pkl").write_bytes(pickle.dumps((X, calls)))
    code = """
        import pathlib, pickle, warnings, numpy, scrygpu
        X, calls = pickle.loads(pathlib.Path("calls.pkl").read_bytes())
        for model, name, want in calls:
            with warnings.catch_warnings(record=True) as caught:
                numpy.testing.assert_allclose(getattr(model, name)(X), want, atol=1e-5)
            assert [warning.category for warning in caught] == [scrygpu.FallbackWarning]
    """
    run_python(code, env=NO_DRIVER, cwd=tmp_path)
