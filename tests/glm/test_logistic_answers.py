"""LogisticRegression finds scikit-learn's model, or on awkward features a better one."""

import numpy as np
import pandas as pd
import pytest
from logistic_support import labelled, objective
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression as Plain

import scrygpu
from scrygpu import LogisticRegression
from scrygpu._compat.fitted_floats import get_float64

each_kind = pytest.mark.parametrize("classes", [2, 3])
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_same_model(got, want, tolerance=1e-5):
    assert_array_equal(got.classes_, want.classes_, strict=True)
    assert_array_equal(got.n_iter_, want.n_iter_, strict=True)
    assert_allclose(got.coef_, want.coef_, atol=tolerance, strict=True)
    assert_allclose(got.intercept_, want.intercept_, atol=tolerance, strict=True)


@each_kind
@unconverged
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"C": np.inf},
        {"C": 0.01},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 5, 1: 0.5}},
        {"max_iter": 0},
        {"max_iter": 1},
        {"tol": 10},
    ],
    ids=str,
)
def test_takes_scikit_learns_steps(device, classes, params, weighted):
    X, y = labelled(classes)
    X += 0.5
    weights = np.arange(len(X)) % 4 * 0.7 if weighted else None
    got = LogisticRegression(**params, device=device).fit(X, y, weights)
    assert got.device_ == device
    want = Plain(**params).fit(X, y, weights)
    if device == "gpu" and abs(got.n_iter_ - want.n_iter_) == 1 and "max_iter" not in params:
        # Float32's rounding of the loss sways a line search, which can move the stop by one step.
        again = Plain(**params, warm_start=True).fit(X, y, weights)
        again.coef_, again.intercept_ = got.coef_, got.intercept_
        assert again.fit(X, y, weights).n_iter_ == 0
    else:
        assert_same_model(got, want)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Setting penalty=None")
def test_the_deprecated_penalty_overrides_c(device):
    X, y = labelled()
    got = LogisticRegression(None, C=0.01, device=device).fit(X, y)
    assert_same_model(got, Plain(C=np.inf).fit(X, y))


@pytest.mark.parametrize("size", [1e-60, 1e60])
def test_weights_beyond_float32(device, size):
    X, y = labelled()
    weights = (1 + np.arange(len(X)) % 3) * size
    got = LogisticRegression(C=1 / size, device=device).fit(X, y, weights)
    assert_same_model(got, Plain(C=1 / size).fit(X, y, weights))


@each_kind
@unconverged
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_warm_start_goes_on_from_the_last_fit(device, classes, fit_intercept):
    X, y = labelled(classes)
    params = {"warm_start": True, "max_iter": 2, "fit_intercept": fit_intercept}
    got, want = LogisticRegression(**params, device=device), Plain(**params)
    for _ in range(3):
        assert_same_model(got.fit(X, y), want.fit(X, y))


@pytest.mark.parametrize("C", [1, np.inf])
def test_multinomial_coefficients_sum_to_zero(device, C):
    X, y = labelled()
    got = LogisticRegression(C=C, device=device).fit(X + 1, y)
    assert_allclose(np.c_[got.coef_, got.intercept_].sum(axis=0), 0, atol=1e-12)


@each_kind
def test_float64_finishes_a_tight_tolerance(gpu, classes):
    X, y = labelled(classes)
    with scrygpu.profile() as p:
        got = LogisticRegression(tol=1e-10, device="gpu").fit(X, y)
    assert p.dispatches
    assert [decision.device for decision in p.decisions] == ["gpu", "cpu"]
    assert "float32 cannot reach tol=1e-10" in p.decisions[1].reason
    best = Plain(solver="newton-cg", tol=1e-13).fit(X, y)
    assert_allclose(got.predict_proba(X), best.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("kind", [object, "category", "string"])
def test_string_labels_and_frames(device, kind):
    X, code = labelled()
    frame = pd.DataFrame(X, columns=list("abcd"))
    y = pd.Series(np.array(["oak", "ash", "elm"])[code], dtype=kind)
    got = LogisticRegression(class_weight={"oak": 2}, device=device).fit(frame, y)
    want = Plain(class_weight={"oak": 2}).fit(frame, y)
    assert_same_model(got, want)
    assert_array_equal(got.predict(frame), want.predict(frame))
    assert list(got.feature_names_in_) == list("abcd")
    assert not hasattr(got.fit(X.tolist(), y), "feature_names_in_")


def with_cell(X, value):
    X = X.copy()
    X[7, 1] = value
    return X


AWKWARD = {
    "unscaled": lambda X: X * [150, 8, 1, 0.1] + [600, 40, 0, 0.3],
    "offset": lambda X: X + 1e4,
    "timestamps": lambda X: X * [1e6, 1, 1, 1] + [1.7e9, 0, 0, 0],
    "huge": lambda X: X * 1e18,
    "tiny": lambda X: X * 1e-20,
    "tiny beside large": lambda X: X * [1e-6, 1e-3, 1, 1e3],
    "constant": lambda X: np.c_[X * 50, np.full((len(X), 3), [0.1, 1234.567, 0])],
    "collinear": lambda X: np.c_[X, X[:, 0]] * 100,
    "outlier": lambda X: with_cell(X, 1e4),
    "sentinel": lambda X: with_cell(X, -1e9),
}


@each_kind
@each_dtype
@unconverged
@pytest.mark.parametrize("params", [{}, {"C": np.inf}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.slow
def test_reaches_scikit_learns_objective(device, kind, params, dtype, classes):
    X, y = labelled(classes)
    X = AWKWARD[kind](X).astype(dtype)
    got = LogisticRegression(**params, device=device).fit(X, y)
    assert got.coef_.dtype == got.intercept_.dtype == dtype
    want = Plain(**params).fit(X.astype(float), y)
    assert objective(got, X, y) <= objective(want, X, y) + 1e-5


@each_kind
@each_dtype
@pytest.mark.slow
def test_sentinels_in_every_feature(device, classes, dtype):
    # scikit-learn needs about a thousand steps here, and where it stands before then is chance.
    X, y = labelled(classes)
    X = X.astype(dtype)
    X.flat[::97] = -99999
    got = LogisticRegression(max_iter=5000, device=device).fit(X, y)
    want = Plain(max_iter=5000).fit(X.astype(float), y)
    assert objective(got, X, y) <= objective(want, X, y) + 1e-5


@each_kind
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["unscaled", "offset", "timestamps", "constant"])
def test_a_gpu_converges_whatever_the_units(gpu, kind, classes):
    plain, y = labelled(classes)
    X = AWKWARD[kind](plain)
    with scrygpu.profile() as p:
        got = LogisticRegression(C=np.inf, device="gpu").fit(X, y)
    assert p.dispatches
    assert objective(got, X, y) <= objective(Plain(C=np.inf).fit(plain, y), plain, y) + 1e-5


@each_kind
def test_unscaled_features_reach_the_optimum(device, classes):
    X, y = labelled(classes, rows=400)
    X = AWKWARD["unscaled"](X)
    best = Plain(solver="newton-cholesky", tol=1e-10).fit(X, y)
    got = LogisticRegression(max_iter=2000, device=device).fit(X, y)
    assert objective(got, X, y) <= objective(best, X, y) * 1.002


@unconverged
def test_a_frame_that_becomes_float32_is_fitted_as_carefully(device):
    X, y = labelled()
    frame = pd.DataFrame(X + 1e3, columns=list("abcd"), dtype=np.float32).assign(flag=np.int8(1))
    got = LogisticRegression(device=device).fit(frame, y)
    assert got.coef_.dtype == np.float32
    # As it predicts: rounding them would move the penalty up or down by chance.
    got.coef_, got.intercept_ = get_float64(got, "coef_"), get_float64(got, "intercept_")
    assert objective(got, frame, y) <= objective(Plain().fit(frame.astype(float), y), frame, y)
