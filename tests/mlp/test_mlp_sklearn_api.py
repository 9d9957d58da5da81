"""The MLP among scikit-learn's tools, and its conversion to scikit-learn's own class."""

import inspect
import pickle
from ast import literal_eval

import numpy as np
import pytest
import sklearn
from mlp_support import (
    SOLVERS,
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    pair,
    parameters,
    sample_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as plain
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu._compat.mlp.private import names

pytestmark = UNCONVERGED
each_class = pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])


def signature(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def keywords(**defaults):
    return [(name, inspect.Parameter.KEYWORD_ONLY, value) for name, value in defaults.items()]


@each_class
def test_signatures_are_scikit_learns_plus_our_options(name):
    mine, right = getattr(scrygpu, name), getattr(plain, name)
    assert mine is getattr(scrygpu.neural_network, name)
    assert issubclass(mine, right)
    own = {"class_weight": None} if name == "MLPClassifier" else {"quantile": 0.5, "delta": 1.0}
    added = keywords(
        dropout=0.0, normalization=None, residual=False, weight_decay=0.0, scoring=None
    ) + keywords(**own, device="auto")
    assert signature(mine) == signature(right) + added
    validation = keywords(X_val=None, y_val=None, sample_weight_val=None)
    assert signature(mine.fit) == signature(right.fit) + validation
    assert signature(mine.partial_fit) == signature(right.partial_fit)


@each_class
def test_every_argument_is_stored(name):
    given = {parameter: object() for parameter in getattr(scrygpu, name)().get_params()}
    assert getattr(scrygpu, name)(**given).get_params() == given


def test_the_private_names_that_we_rely_on_exist():
    assert names.missing is None


@each_class
def test_no_private_method_is_overridden_but_the_diagrams_link(name):
    mine, right = getattr(scrygpu, name), getattr(plain, name)
    overridden = {
        method
        for method, function in inspect.getmembers(right, inspect.isfunction)
        if method[0] == "_" != method[1] and getattr(mine, method) is not function
    }
    assert overridden == {"_get_doc_link"}


def test_a_grid_search_over_a_pipeline(device):
    X, y = data("multiclass")
    grid = {"mlpclassifier__alpha": [0.01, 30]}
    got, want = (
        GridSearchCV(make_pipeline(StandardScaler(), m), grid, cv=2, scoring="neg_log_loss")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for m in pair("multiclass", device)
    )
    assert_allclose(got, want, TOLERANCE[device])


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_metadata_routing(device, task):
    X, y = data(task)
    got, want = pair(task, device)
    with sklearn.config_context(enable_metadata_routing=True):
        mine, right = (literal_eval(str(m.get_metadata_routing())) for m in (got, want))
        right["fit"] |= dict.fromkeys(["X_val", "y_val", "sample_weight_val"])
        assert mine == right
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(got).fit(X, y, sample_weight=sample_weights())
        got.set_fit_request(sample_weight="trust").set_partial_fit_request(sample_weight=True)
        routed = clone(make_pipeline(got)).fit(X, y, trust=sample_weights())[-1]
    assert_same_fit(routed, want.fit(X, y, sample_weights()), X, TOLERANCE[device])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
def test_to_sklearn_gives_an_equal_plain_model(device, task, solver):
    X, y = data(task)
    got, want = (model.fit(X, y) for model in pair(task, device, solver=solver))
    converted = got.to_sklearn()
    assert type(converted) is type(want)
    assert vars(converted).keys() == vars(want).keys()
    assert converted.get_params() == want.get_params()
    assert b"scrygpu" not in pickle.dumps(converted)
    assert_array_equal(parameters(converted), parameters(got))
    assert_same_fit(converted, want, X, TOLERANCE[device])


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("partial_fit", {}),
        ("partial_fit", {"solver": "sgd", "learning_rate": "invscaling"}),
        ("fit", {"warm_start": True, "early_stopping": True}),
        ("fit", {"warm_start": True, "solver": "lbfgs"}),
    ],
    ids=str,
)
def test_to_sklearn_trains_on_without_touching_the_original(device, method, params):
    X, y = data("multiclass")
    got, want = (model.fit(X, y) for model in pair("multiclass", device, **params))
    before, converted = pickle.dumps(got), got.to_sklearn()
    for model in (converted, want):
        getattr(model, method)(X, y)
    assert_same_fit(converted, want, X, TOLERANCE[device])
    assert pickle.dumps(got) == before


def test_to_sklearn_keeps_metadata_requests_but_no_trace_of_scrygpu():
    got, want = pair("binary", "cpu")
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (got, want):
            model.set_fit_request(sample_weight="trust")
        got.set_fit_request(X_val=True, y_val=True)
        converted = clone(got).fit(*data("binary")).to_sklearn()
        assert str(converted.get_metadata_routing()) == str(want.get_metadata_routing())
    assert b"scrygpu" not in pickle.dumps(converted)


def test_to_sklearn_of_an_unfitted_subclass():
    class Wide(scrygpu.MLPRegressor):
        pass

    converted = Wide(alpha=3, device="gpu").to_sklearn()
    assert type(converted) is plain.MLPRegressor
    assert vars(converted) == vars(plain.MLPRegressor(alpha=3))


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.uint8, float, str])
def test_the_score_is_scikit_learns_accuracy(kind):
    X = np.random.default_rng(0).standard_normal((60, 3))
    y = (3 * X.argmax(axis=1)).astype(kind)
    model = scrygpu.MLPClassifier((4,), max_iter=20, random_state=0).fit(X, y)
    twin = model.to_sklearn()
    for labels, weights in [(y, None), (y[::-1], None), (y[:, None], None), (y, np.arange(60))]:
        found, expected = (m.score(X, labels, weights) for m in (model, twin))
        assert (found, type(found)) == (expected, type(expected))
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.score(X, y[:1])


def test_a_fit_reports_where_it_ran_and_why(device):
    X, y = data("binary")
    with scrygpu.config_context(device=device), scrygpu.profile() as p:
        model = ours("binary", "auto").fit(X, y).partial_fit(X, y)
        assert np.isin(model.predict(X), [0, 1]).all()
    assert model.device_ == device
    methods = ["fit", "partial_fit", "predict"]
    assert [d[:2] for d in p.decisions] == [(f"MLPClassifier.{m}", device) for m in methods]
    assert all(f"device={device!r} is set" in d.reason for d in p.decisions)
