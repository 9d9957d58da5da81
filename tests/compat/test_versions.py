"""Every estimator beside the installed scikit-learn's. scripts/versions runs this on others."""

import inspect
import pickle
import warnings

import numpy as np
import pytest

import scrygpu
from benchmarks.estimators import ESTIMATORS, find
from estimator_cases import ESTIMATORS as CASES
from estimator_cases import Data, answer, assert_close
from support import run_python

DATA = Data.of(300)
WIDENED = Data(DATA.X.astype(float), DATA.labels, DATA.values.astype(float))


def fit_and_listen(name, package):
    """Return a fitted model, and the kinds of deprecation that it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = CASES[name].fit(ESTIMATORS[name].make(package=package), WIDENED)
    kinds = {w.category for w in caught}
    return model, kinds & {FutureWarning, DeprecationWarning, scrygpu.FallbackWarning}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_is_the_installed_versions(device, name):
    theirs, their_warnings = fit_and_listen(name, "sklearn")
    with scrygpu.config_context(device=device):
        ours, our_warnings = fit_and_listen(name, "scrygpu")
        expected = answer(ours.to_sklearn() if ESTIMATORS[name].own_draws else theirs, WIDENED.X)
        for model in (ours, pickle.loads(pickle.dumps(ours)), ours.to_sklearn()):
            assert_close(answer(model, WIDENED.X), expected, name)
    assert our_warnings == their_warnings
    for attribute, value in vars(theirs).items():
        if attribute.endswith("_") and isinstance(value, np.ndarray):
            assert np.shape(getattr(ours, attribute)) == value.shape, attribute


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_parameters_are_the_installed_versions(name):
    ours, theirs = (inspect.signature(find(name, own)).parameters for own in ("scrygpu", "sklearn"))
    assert list(ours) == [*theirs, *find(name)._added_parameters]
    assert all(repr(ours[key]) == repr(parameter) for key, parameter in theirs.items())


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_logistic_regression_outlives_its_announced_removals():
    """A stand-in for a version without these parameters, where the installed one has them."""
    code = """
        import inspect, numpy as np
        from sklearn.linear_model import LogisticRegression as Plain

        old, signature = Plain.__init__, inspect.signature(Plain.__init__)
        gone = signature.parameters.keys() & {"penalty", "n_jobs", "multi_class"}
        for name in gone:
            setattr(Plain, name, signature.parameters[name].default)

        def construct(self, **params):
            Plain.__init__.__signature__.bind(self, **params)
            old(self, **params)
            for name in gone:
                delattr(self, name)

        kept = [p for p in signature.parameters.values() if p.name not in gone]
        construct.__signature__, Plain.__init__ = signature.replace(parameters=kept), construct

        import scrygpu
        X, y = np.random.default_rng(0).standard_normal((90, 3)), np.arange(90) % 3
        model = scrygpu.LogisticRegression(C=0.5, device="gpu").fit(X, y)
        assert not gone & model.get_params().keys()
        np.testing.assert_allclose(model.coef_, Plain(C=0.5).fit(X, y).coef_, atol=1e-3)
        print(model.device_)
    """
    assert run_python(code) == "gpu\n"


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesClassifier"])
def test_a_forests_trees_are_the_installed_versions(device, name, monkeypatch):
    monkeypatch.setattr("scrygpu._compat.forest.prediction.costs.predict_seconds", lambda *_: -9)
    X = np.where(np.arange(DATA.X.size).reshape(DATA.X.shape) % 7, DATA.X, np.nan)
    params = {"n_estimators": 2, "max_depth": 3, "ccp_alpha": 1e-3, "random_state": 0}
    theirs = find(name, "sklearn")(**params).fit(X, DATA.labels)
    ours = find(name)(**params, device=device).fit(X, DATA.labels)
    assert vars(ours[0]).keys() == vars(theirs[0]).keys()
    np.testing.assert_array_equal(ours.apply(X), ours.to_sklearn().apply(X))
    np.testing.assert_array_equal(answer(ours, X), answer(ours.to_sklearn(), X))


def test_a_forest_with_categories_is_scikit_learns_where_that_has_them():
    plain, params = find("RandomForestRegressor", "sklearn"), {"n_estimators": 2, "random_state": 0}
    X = np.column_stack([DATA.labels, DATA.X[:, 0]])
    if "categorical_features" not in plain().get_params():
        assert "categorical_features" not in scrygpu.RandomForestRegressor().get_params()
        return
    params["categorical_features"] = [0]
    ours = scrygpu.RandomForestRegressor(**params, device="cpu").fit(X, DATA.values)
    np.testing.assert_array_equal(ours.predict(X), plain(**params).fit(X, DATA.values).predict(X))
