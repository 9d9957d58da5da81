"""RidgeCV gives scikit-learn's float64 errors, scores and choice, from one Gram matrix a fold."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from least_squares_support import DISTORTIONS, assert_near, conditioned, fit, reference, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_regression
from sklearn.model_selection import GroupKFold, KFold

import scrygpu
from scrygpu._algorithms.least_squares import leave_one_out, solvers
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._compat.least_squares import ridge_cv

ALPHAS = [0.01, 2.0, 300.0]
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, 60)


NO_GAIN = ridge_cv._no_gain


@pytest.fixture(autouse=True)
def our_own_method_at_any_size(monkeypatch):
    monkeypatch.setattr(ridge_cv, "_no_gain", lambda *_: None)


def problem(rows=60, width=5, targets=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width)) + 3
    return X, targets_for(rng, X, targets)


def assert_same(got, want, share=1e-9):
    assert_array_equal(got.alpha_, want.alpha_, strict=True)
    assert hasattr(got, "cv_results_") == hasattr(want, "cv_results_")
    for name in {"best_score_", "coef_", "intercept_", "cv_results_"} & vars(want).keys():
        assert_near(getattr(got, name), getattr(want, name), share)


def check(device, X, *args, share=1e-9, **params):
    got = fit("RidgeCV", device, X, *args, alphas=ALPHAS, **params)
    assert_same(got, reference("RidgeCV", X, *args, alphas=ALPHAS, **params), share)
    assert got.coef_.dtype == X.dtype


def errors_by_refitting(X, y, alphas):
    def error(row, alpha):
        rest = np.delete(X, row, 0), np.delete(y, row)
        model = reference("Ridge", *rest, alpha=alpha, solver="svd")
        return ((X[row] - rest[0].mean(axis=0)) @ model.coef_ + rest[1].mean() - y[row]) ** 2

    return np.array([[error(row, alpha) for alpha in alphas] for row in range(len(X))])


def test_integer_input_gets_the_errors_of_really_leaving_each_row_out(device):
    rng = np.random.RandomState(7)
    X, y = rng.randint(0, 5, (14, 3)), rng.randint(-9, 9, 14)
    want = errors_by_refitting(X, y, ALPHAS)
    model = fit("RidgeCV", device, X, y, alphas=ALPHAS, store_cv_results=True)
    assert_allclose(model.cv_results_, want, rtol=1e-9)
    assert model.alpha_ == ALPHAS[want.mean(axis=0).argmin()]


@pytest.mark.parametrize("width", [5, 60, 90])
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize(
    ("weights", "params"),
    [
        (None, {}),
        (WEIGHTS, {"fit_intercept": False}),
        (WEIGHTS, {"scoring": "neg_mean_absolute_error"}),
        (WEIGHTS * (np.arange(60) % 4 > 0), {"alpha_per_target": True}),
    ],
    ids=["plain", "no_intercept", "scoring", "per_target"],
)
def test_leaving_one_out(device, width, targets, weights, params):
    check(device, *problem(60, width, targets), weights, store_cv_results=True, **params)


@pytest.mark.parametrize("intercept", [True, False])
def test_nearly_square_data_is_as_accurate_as_an_svd(device, intercept):
    params = {"fit_intercept": intercept, "gcv_mode": "svd", "store_cv_results": True}
    check(device, *problem(60, 59), WEIGHTS, **params)


@pytest.mark.parametrize(
    ("name", "params"), [("Ridge", {"alpha": 1e-16}), ("RidgeCV", {"alphas": [1e-16]})]
)
def test_a_tiny_alpha_holds_the_null_direction_of_float32_input(device, name, params):
    X, y = make_regression(50, 50, bias=10, random_state=42)
    X = X.astype(np.float32)
    got = fit(name, device, X, y, may_fall_back=True, **params)
    assert_near(got.coef_, reference("LinearRegression", X, y).coef_, 1e-4)


def test_each_target_gets_its_alpha_from_a_scorer(device):
    X, y = problem(targets=3)
    y[:, 1] = np.random.default_rng(3).standard_normal(60)
    check(device, X, y, alpha_per_target=True, scoring="r2")


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("kind", ["plain", "offset", "graded", "duplicate", "rare", "constant"])
def test_float32_input_gets_float64s_answer(device, kind, cv):
    X, y = problem()
    X = DISTORTIONS[kind](X).astype(np.float32)
    check(device, X, y, share=1e-5, cv=cv, store_cv_results=cv is None)


@pytest.mark.parametrize(("rows", "width"), [(16, 6), (8, 14)])
def test_ill_conditioned_data_with_a_tiny_alpha(device, rows, width):
    rng = np.random.default_rng(0)
    X, y = conditioned(rng, rows, width, 1e6) + 10, rng.standard_normal(rows)
    model = fit("RidgeCV", device, X, y, alphas=[1e-10], store_cv_results=True, may_fall_back=True)
    assert_allclose(model.cv_results_, errors_by_refitting(X, y, [1e-10]), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "reason"),
    [((60, 5), "too little work"), ((60, 900), "too many features"), ((3000, 20), None)],
)
def test_what_has_no_gain_goes_to_scikit_learn(monkeypatch, shape, reason, dtype):
    monkeypatch.setattr(ridge_cv, "_no_gain", NO_GAIN)
    X, y = problem(*shape)
    X = (X + 1e4).astype(dtype)
    with scrygpu.profile() as p:
        got = scrygpu.RidgeCV(store_cv_results=True).fit(X, y)
    assert ("scikit-learn" in p.decisions[0].reason) == bool(reason)
    assert (reason or "") in p.decisions[0].reason
    want = reference("RidgeCV", X, y, store_cv_results=True)
    assert got.coef_.dtype == got.cv_results_.dtype == dtype
    assert_same(got, want, 1e-6)
    assert_near(got.predict(X), want.predict(X.astype(float)), 1e-6)


def test_alphas_in_batches(device, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_RESIDUAL_ELEMENTS", 120)
    monkeypatch.setattr(solvers, "_FACTOR_ELEMENTS", 50)
    check(device, *problem(), store_cv_results=True)
    check(device, *problem(targets=2), cv=2)


@pytest.mark.parametrize(("width", "targets"), [(5, None), (5, 1), (50, 3)])
@pytest.mark.parametrize(
    ("weights", "scoring"), [(None, None), (WEIGHTS, "neg_mean_squared_error")]
)
def test_folds(device, width, targets, weights, scoring):
    check(device, *problem(60, width, targets), weights, cv=3, scoring=scoring)


@pytest.mark.parametrize(("cv", "count"), [(None, 1), (3, 4)])
def test_one_gram_matrix_for_each_fold(device, monkeypatch, cv, count):
    formed, form = [], Design._form_gram
    monkeypatch.setattr(Design, "_form_gram", lambda *args: formed.append(args[1]) or form(*args))
    fit("RidgeCV", device, *problem(), cv=cv)
    assert [own.kind for own in formed] == [device] * count


def test_a_users_scorer_gets_frames_and_may_fail(device):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcde"))

    def scorer(model, rows, values):
        return 1 / int(model.alpha != 0.1) * model.score(rows[list("abcde")], values)

    got = scrygpu.RidgeCV(scoring=scorer, cv=KFold(3).split(X), device=device)
    want = sklearn.linear_model.RidgeCV(scoring=scorer, cv=3)
    for model in got, want:
        with pytest.warns(UserWarning, match="Scoring failed|non-finite"):
            model.fit(frame, y)
    assert_same(got, want)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_routed_metadata(device, cv):
    groups = {"groups": np.arange(60) % 7} if cv else {}
    with sklearn.config_context(enable_metadata_routing=True):
        got = scrygpu.RidgeCV(cv=cv, device=device)
        want = got.to_sklearn().fit(*problem(), WEIGHTS, **groups)
        assert_same(got.fit(*problem(), WEIGHTS, **groups), want)
    assert got.device_ == device


@pytest.mark.parametrize("cv", [None, 3])
def test_an_array_comes_down_once_to_be_scored_however_well_conditioned(gpu, cv):
    X, y = problem(3000, 12)
    X = X.astype(np.float32)
    on_gpu = scrygpu.to_device(X, "gpu")
    with scrygpu.profile() as p:
        got = scrygpu.RidgeCV(ALPHAS, cv=cv).fit(on_gpu, y)
    assert p.dispatches
    assert X.nbytes < p.bytes_downloaded < 1.25 * X.nbytes
    assert [d.op for d in p.decisions if d.code == "float64"] == ["RidgeCV.fit (float64)"]
    assert_same(got, reference("RidgeCV", X, y, alphas=ALPHAS, cv=cv), 1e-5)


def test_a_scorer_may_ask_for_the_decision_function(device):
    check(device, *problem(), scoring=lambda e, X, y: -np.abs(e.decision_function(X) - y).mean())
