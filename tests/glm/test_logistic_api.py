"""LogisticRegression's use of the device, its fallbacks, and its errors and warnings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logistic_support import labelled, warnings_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression as Plain

import scrygpu
from scrygpu import LogisticRegression
from scrygpu._algorithms.glm.logistic import LogisticSolver
from scrygpu._compat.glm import logistic
from scrygpu._compat.private import PrivateNames
from scrygpu._runtime.errors import DeviceFaultError

X, y = labelled()


@pytest.mark.quick_gpu
def test_x_goes_up_once_and_an_evaluation_is_one_submit(gpu, monkeypatch):
    X, y = labelled(rows=2000, width=20)
    submits, evaluate = [], LogisticSolver._on_gpu

    def counted(*args):
        with scrygpu.profile() as one:
            result = evaluate(*args)
        submits.append((one.submits, one.readbacks))
        return result

    monkeypatch.setattr(LogisticSolver, "_on_gpu", counted)
    with scrygpu.profile() as p:
        model = LogisticRegression(device="gpu").fit(X, y)
    assert len(submits) > model.n_iter_[0] > 5
    assert set(submits) == {(1, 1)}
    assert 4 * X.size <= p.bytes_uploaded < 1.5 * 4 * X.size
    assert [decision.device for decision in p.decisions] == ["gpu"]


def test_streams_under_a_memory_limit(gpu):
    X, y = labelled(rows=3001, width=20)
    weights, limit = 1 + np.arange(len(X)) % 3, 2 * X.size
    with scrygpu.config_context(memory_limit=limit, strict=True), scrygpu.profile() as p:
        got = LogisticRegression(device="gpu").fit(X, y, weights)
    assert p.dispatches
    assert p.peak_device_bytes <= limit
    assert p.bytes_uploaded > 4 * X.size * got.n_iter_[0]
    assert_allclose(got.coef_, Plain().fit(X, y, weights).coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("params", "wrap", "reason"),
    [
        ({"solver": "newton-cholesky"}, np.asarray, "solver='newton-cholesky'"),
        ({"solver": "saga", "l1_ratio": 0.5, "random_state": 0}, np.asarray, "solver='saga'"),
        ({"solver": "liblinear", "l1_ratio": 1, "random_state": 0}, np.asarray, "liblinear"),
        ({"solver": "newton-cg"}, sparse.csr_array, "solver='newton-cg'"),
    ],
)
def test_falls_back_with_a_reason(gpu, params, wrap, reason):
    model = LogisticRegression(**params, device="gpu")
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        model.fit(wrap(X), y > 0)
    assert model.device_ == "cpu"
    assert_array_equal(model.coef_, Plain(**params).fit(wrap(X), y > 0).coef_)
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=reason):
        model.fit(wrap(X), y > 0)


class Listener:
    def __init__(self):
        self.events, self.scores = [], []

    def setup(self, estimator, context):
        self.events.append("setup")
        self.estimator = estimator

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name, context.task_id))

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(("end", context.task_name, context.task_id))
        if fitted_estimator is not None:
            self.scores.append(fitted_estimator.decision_function(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("target", [y, y > 0], ids=["multinomial", "binary"])
def test_callbacks_hear_what_scikit_learns_do(device, fit_intercept, target):
    got, want = Listener(), Listener()
    model = LogisticRegression(fit_intercept=fit_intercept, device=device).set_callbacks(got)
    plain = Plain(fit_intercept=fit_intercept).set_callbacks(want)
    for _ in range(2):
        model.fit(X, target)
        plain.fit(X, target)
    assert got.events == want.events
    assert got.estimator is model
    assert_allclose(got.scores, want.scores, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "limit", "reason"), [(1e200, None, "float64's range"), (1, 64, "device memory")]
)
def test_a_late_fallback_repeats_no_warning(gpu, size, limit, reason):
    model = LogisticRegression("l2", n_jobs=2, device="gpu")
    with scrygpu.config_context(memory_limit=limit):
        got = warnings_of(lambda: model.fit(X * size, y[:, None]))
    (fallback,) = (found for found in got if found[0] is scrygpu.FallbackWarning)
    assert reason in fallback[1]
    got.remove(fallback)
    plain = Plain("l2", n_jobs=2)
    assert got == warnings_of(lambda: plain.fit(X * size, y[:, None]))
    assert model.device_ == "cpu"
    assert_array_equal(model.coef_, plain.coef_)


BAD = {
    "NaN": ({}, np.where(X > 2, np.nan, X), y, None),
    "infinity in float32": ({}, np.where(X > 2, np.inf, X).astype(np.float32), y, None),
    "one dimension": ({}, X[:, 0].astype(np.float32), y, None),
    "a series": ({}, pd.Series(X[:, 0]), y, None),
    "no rows": ({}, X[:0].astype(np.float32), y[:0], None),
    "no columns": ({}, pd.DataFrame(X[:, :0]), y, None),
    "ragged": ({}, [[1, 2], [3]], [0, 1], None),
    "text": ({}, [["a"], ["b"]], [0, 1], None),
    "a number": ({}, 3.0, y, None),
    "no y": ({}, X, None, None),
    "short y": ({}, X, y[1:], None),
    "continuous y": ({}, X, X[:, 0], None),
    "one class": ({}, X, y * 0, None),
    "short weights": ({}, X, y, [1, 2]),
    "zero weights": ({}, X, y, np.zeros(len(y))),
    "unknown class": ({"class_weight": {9: 1}}, X, y, None),
    "L1": ({"l1_ratio": 1}, X, y, None),
    "dual": ({"dual": True}, X, y, None),
    "negative tol": ({"tol": -1}, X, y, None),
    "warm start of another width": ({"warm_start": True}, X[:, :2], y, None),
}


@pytest.mark.parametrize("case", BAD)
def test_errors_are_scikit_learns_and_keep_the_model(device, case):
    params, *data = BAD[case]
    with pytest.raises((ValueError, TypeError)) as want:
        Plain().fit(X, y).set_params(**params).fit(*data)
    model = LogisticRegression(device=device).fit(X, y).set_params(**params)
    before = pickle.dumps(model)
    with pytest.raises(want.type) as got:
        model.fit(*data)
    assert str(got.value) == str(want.value)
    assert pickle.dumps(model) == before


def test_an_interrupt_keeps_the_model(gpu, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = LogisticRegression(warm_start=True, device="gpu").fit(X, y)
    before = pickle.dumps(model)
    monkeypatch.setattr(LogisticSolver, "_on_gpu", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X + 1, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "params",
    [{}, {"max_iter": 0}, {"max_iter": 2}, {"n_jobs": 2}, {"penalty": None, "C": 2}],
    ids=str,
)
def test_warnings_are_scikit_learns_and_come_once(device, params):
    got = warnings_of(lambda: LogisticRegression(**params, device=device).fit(X, y[:, None]))
    assert got == warnings_of(lambda: Plain(**params).fit(X, y[:, None]))


def test_to_sklearn_is_plain_and_equal(device):
    model = LogisticRegression(tol=1e-3, device=device).fit(X.astype(np.float32), y)
    plain = model.to_sklearn()
    assert type(plain) is Plain
    assert vars(plain).keys() == vars(Plain().fit(X, y)).keys()
    assert plain.get_params() == Plain(tol=1e-3).get_params()
    assert b"scrygpu" not in pickle.dumps(plain)
    assert_allclose(plain.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
def test_sparsify_and_densify(device):
    model = LogisticRegression(device=device).fit(X.astype(np.float32), y)
    want = model.decision_function(X)
    with scrygpu.profile() as p:
        assert_allclose(model.sparsify().decision_function(X), want, atol=1e-5)
    assert device == "cpu" or "coef_" in p.decisions[0].reason
    assert_array_equal(model.densify().decision_function(X), want)


def test_a_gpu_fit_calls_no_fit_of_scikit_learns(gpu, monkeypatch):
    want = Plain(C=0.5).fit(X, y)
    monkeypatch.setattr(Plain, "fit", None)
    assert_allclose(LogisticRegression(C=0.5, device="gpu").fit(X, y).coef_, want.coef_, atol=1e-4)


def test_a_fit_that_callbacks_follow_goes_on_after_a_fault(gpu, monkeypatch):
    got, want, evaluate = Listener(), Listener(), LogisticSolver._on_gpu

    def fail_later(*args):
        if len(got.scores) == 3:
            raise DeviceFaultError("the driver was reset")
        return evaluate(*args)

    monkeypatch.setattr(LogisticSolver, "_on_gpu", fail_later)
    model = LogisticRegression(max_iter=6, device="gpu").set_callbacks(got)
    heard = warnings_of(lambda: model.fit(X, y))
    warnings_of(lambda: Plain(max_iter=6).set_callbacks(want).fit(X, y))
    assert [kind.__name__ for kind, _ in heard] == ["FallbackWarning", "ConvergenceWarning"]
    assert (got.events, model.device_) == (want.events, "cpu")
    assert_allclose(got.scores[:3], want.scores[:3], atol=1e-4)


def test_a_private_name_that_has_moved_leaves_the_fit_to_scikit_learn(gpu, monkeypatch):
    monkeypatch.setattr(logistic, "private", PrivateNames(advice="linear_model:_gone"))
    with pytest.warns(scrygpu.FallbackWarning, match="no sklearn.linear_model._gone"):
        model = LogisticRegression(device="gpu").fit(X, y)
    assert_array_equal(model.coef_, Plain().fit(X, y).coef_)


def test_the_steps_fit_scikit_learns_own_class(gpu):
    with scrygpu.config_context(device="gpu"), scrygpu.profile() as p:
        model = logistic.fit(Plain(max_iter=np.int8(127)), X, y, None, {})
    assert p.dispatches
    assert_allclose(model.coef_, Plain().fit(X, y).coef_, atol=1e-4)


def test_a_warm_start_from_lists(device):
    model = LogisticRegression(warm_start=True, device=device).fit(X, y)
    want = model.predict(X)
    model.coef_, model.intercept_ = model.coef_.tolist(), model.intercept_.tolist()
    assert_array_equal(model.predict(X), want)
    assert model.fit(X, y).n_iter_ == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[1::2, 1:-2]], ids=["whole", "strided"])
def test_an_array_is_used_where_it_lies(gpu, classes, view):
    whole, y = labelled(classes, rows=4000, width=32)
    whole = (whole + 1).astype(np.float32)
    X, there = whole[view], scrygpu.to_device(whole, device="gpu")[view]
    y = y[np.index_exp[view][0]]
    with scrygpu.profile() as p:
        got = LogisticRegression(C=0.01).fit(there, y)
        chances = got.predict_proba(there)
    assert got.device_ == "gpu"
    assert max(p.bytes_uploaded, p.bytes_downloaded) < X.nbytes / 2
    assert_array_equal(there.numpy(), X)
    assert_allclose(chances, Plain(C=0.01).fit(X.astype(float), y).predict_proba(X), atol=2e-3)


@pytest.mark.parametrize(("size", "tol"), [(1, 1e-10), (1e25, 1e-4)])
def test_an_array_is_downloaded_once_where_float32_will_not_do(gpu, size, tol):
    X, y = labelled(rows=4000, width=16)
    X = (X * size).astype(np.float32)
    there = scrygpu.to_device(X, device="gpu")
    with scrygpu.profile() as p:
        got = LogisticRegression(C=0.01, tol=tol, max_iter=500).fit(there, y)
    assert X.nbytes < p.bytes_downloaded < 1.5 * X.nbytes
    assert any("X is downloaded" in decision.reason for decision in p.decisions)
    want = LogisticRegression(C=0.01, tol=tol, max_iter=500, device="gpu").fit(X, y)
    assert_allclose(got.predict_proba(X), want.predict_proba(X), atol=1e-5)


def test_an_array_on_the_cpu_or_with_bad_labels(gpu):
    there = scrygpu.to_device(X, device="gpu")
    got = LogisticRegression(device="cpu").fit(there, y)
    assert_array_equal(got.coef_, Plain().fit(X.astype(np.float32), y).coef_)
    for labels, complaint in ((y[1:], "inconsistent numbers"), (y * 0, "only one class")):
        with pytest.raises(ValueError, match=complaint):
            LogisticRegression().fit(there, labels)
