"""The MLP on Arrays, on scikit-learn's own classes, and without one of its private names."""

import pickle

import numpy as np
import pytest
from mlp_support import (
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    pair,
    parameters,
    theirs,
)
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import to_device
from scrygpu._compat.mlp import fitting, predict
from scrygpu._compat.mlp.private import names

pytestmark = UNCONVERGED
slow = pytest.mark.slow
VIEWS = {
    "whole": lambda x: x,
    "part": lambda x: x[:, :197],
    "unaligned": lambda x: x[::-1, 1:],
    "strided": lambda x: x[:, ::2],
}


@pytest.mark.parametrize(
    ("params", "view", "binding"),
    [
        pytest.param({}, "whole", None, marks=pytest.mark.quick_gpu),
        pytest.param({"early_stopping": True, "scoring": "f1_macro"}, "part", None, marks=slow),
        pytest.param({"solver": "lbfgs"}, "part", 30_000, marks=slow),
        pytest.param({}, "unaligned", None, marks=slow),
        pytest.param({}, "strided", None, marks=slow),
        pytest.param({"early_stopping": True}, "unaligned", 30_000, marks=slow),
    ],
    ids=str,
)
def test_an_array_trains_and_predicts_where_it_lies(gpu, monkeypatch, params, view, binding):
    X, y = data("multiclass", rows=630, features=200)
    X, array = VIEWS[view](np.float32(X)), VIEWS[view](to_device(np.float32(X), "gpu"))
    want = ours("multiclass", "cpu", **params).fit(np.float64(X), y)
    monkeypatch.setattr(gpu, "max_elements", binding or gpu.max_elements)
    with scrygpu.profile() as p:
        got = ours("multiclass", "auto", **params).fit(array, y)
        chances = got.predict_proba(array)
    assert {decision.device for decision in p.decisions} == {got.device_} == {"gpu"}
    assert p.dispatches > 0
    assert max(p.bytes_downloaded, p.bytes_uploaded) < X.nbytes / 5
    assert_allclose(parameters(got), parameters(want), atol=10 * TOLERANCE["gpu"])
    assert_allclose(chances, got.to_sklearn().predict_proba(X), atol=TOLERANCE["gpu"])


@slow
@pytest.mark.parametrize("asked", ["cpu", "gpu"])
def test_arrays_serve_as_a_validation_set_and_on_the_cpu(gpu, asked):
    X, y = (np.float32(values) for values in data("regression"))
    got, want = (
        ours("regression", asked, early_stopping=True).fit(x, y, X_val=x[:40], y_val=y[:40])
        for x in (to_device(X, "gpu"), X)
    )
    assert got.device_ == asked
    assert_same_fit(got, want, X, 1e-6)
    assert_allclose(got.predict(to_device(X, "gpu")), want.predict(X), atol=1e-6)


def test_the_steps_work_on_scikit_learns_own_class():
    X, y = data("multiclass")
    got, want = fitting.fit(theirs("multiclass"), X, y), theirs("multiclass").fit(X, y)
    assert_same_fit(got, want, X, TOLERANCE["cpu"])
    assert_array_equal(predict.predict(got, X), want.predict(X))
    assert "dropout" not in vars(got)


def test_a_moved_private_name_leaves_the_work_to_scikit_learn(monkeypatch):
    X, y = data("multiclass")
    got, want = pair("multiclass", "auto")
    earlier = pickle.dumps(ours("multiclass", "auto").fit(X, y))
    monkeypatch.setitem(vars(names), "missing", "a name has moved")
    with scrygpu.profile() as p:
        got = pickle.loads(pickle.dumps(got.fit(X, y))).partial_fit(X, y)
        assert_same_fit(got, want.fit(X, y).partial_fit(X, y), X, 0)
        assert pickle.loads(earlier).partial_fit(X, y).t_ == want.t_
    assert {d.reason for d in p.decisions} == {"a name has moved; using scikit-learn"}
    with pytest.raises(ValueError, match=r"cannot express dropout=0\.5, and a name has moved"):
        got.set_params(dropout=0.5).fit(X, y)


def test_a_pickle_keeps_its_criteria_under_their_earlier_name():
    model = ours("regression", "cpu", loss="huber").fit(*data("regression"))
    criteria = vars(model)["_yardsticks"] = vars(model).pop("_criteria")
    assert pickle.loads(pickle.dumps(model))._criteria == criteria
