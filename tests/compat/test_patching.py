"""patch_sklearn and unpatch_sklearn."""

import importlib
import pickle
from types import ModuleType

import numpy as np
import pytest
import sklearn.cluster
import sklearn.linear_model
import sklearn.metrics
import sklearn.model_selection
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.manifold import Isomap
from sklearn.preprocessing import KBinsDiscretizer

import scrygpu
from scrygpu._compat.registry import ADDED, REGISTRY
from support import run_python

X = np.random.default_rng(0).standard_normal((60, 4))
y = (X[:, 0] > 0).astype(int)


@pytest.fixture
def patched():
    scrygpu.patch_sklearn()
    yield
    scrygpu.unpatch_sklearn()


def in_sklearn(name):
    return getattr(importlib.import_module(REGISTRY[name].home), name)


def test_every_name_is_swapped_and_restored_however_often_it_is_asked():
    originals = {name: in_sklearn(name) for name in REGISTRY}
    ours = {name: getattr(scrygpu, name) for name in REGISTRY}
    estimators = {name for name in scrygpu.__all__ if hasattr(getattr(scrygpu, name), "fit")}
    assert estimators - ADDED.keys() < set(ours)
    patch, unpatch = (scrygpu.patch_sklearn, ours), (scrygpu.unpatch_sklearn, originals)
    for call, expected in (unpatch, patch, patch, unpatch, unpatch, patch, unpatch):
        call()
        assert {name: in_sklearn(name) for name in REGISTRY} == expected
    assert type(sklearn.cluster) is ModuleType


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:The total space")
@pytest.mark.parametrize("name", sorted(name for name in REGISTRY if name[0].isupper()))
def test_fits_and_pickles(patched, name):
    search = [sklearn.linear_model.Ridge(), {"alpha": [1, 2]}] if "Search" in name else []
    few = {"max_iter": 3} if name.startswith(("MLP", "Hist")) else {}
    model = clone(in_sklearn(name)(*search, **few)).fit(X, y)
    plain = model.to_sklearn()
    assert type(plain).__module__.startswith("sklearn.")
    stored = pickle.dumps([model, plain])
    scrygpu.unpatch_sklearn()
    assert [type(own) for own in pickle.loads(stored)] == [getattr(scrygpu, name), type(plain)]


def test_what_is_left_to_sklearn_does_not_come_back(patched):
    with scrygpu.profile() as p:
        distances = sklearn.metrics.pairwise_distances(X > 0, metric="hamming")
    assert_allclose(distances, ((X[:, None] > 0) != (X > 0)).mean(axis=2))
    assert [decision.op for decision in p.decisions] == ["pairwise_distances"]


def test_a_subclass_written_for_sklearn(patched):
    class Doubled(sklearn.linear_model.Ridge):
        def __init__(self, alpha=1.0):
            super().__init__(alpha=alpha)

        def predict(self, X):
            return 2 * super().predict(X)

    model = clone(Doubled(3.0)).fit(X, y)
    assert model.device_ == "cpu"
    assert_allclose(model.predict(X), 2 * scrygpu.Ridge(3.0).fit(X, y).predict(X))


# The first imports KMeans only when it is fitted.
@pytest.mark.parametrize("model", [KBinsDiscretizer(encode="ordinal", strategy="kmeans"), Isomap()])
def test_sklearn_keeps_its_own_estimators_inside(patched, model):
    with scrygpu.profile() as p:
        found = clone(model).fit_transform(X)
    assert not p.decisions
    scrygpu.unpatch_sklearn()
    assert_allclose(np.abs(found), np.abs(clone(model).fit_transform(X)), atol=1e-9)


@pytest.mark.slow
def test_workers_and_late_imports():
    code = """
        import sys, joblib, numpy as np, scrygpu
        scrygpu.patch_sklearn()
        from sklearn import cluster, ensemble, linear_model, manifold, mixture
        from sklearn.experimental import enable_halving_search_cv
        from sklearn.model_selection import HalvingGridSearchCV, cross_validate

        X = np.random.default_rng(0).standard_normal((60, 4))
        with scrygpu.profile() as p:
            manifold.Isomap().fit(X), mixture.BayesianGaussianMixture(n_components=2).fit(X)
        assert not p.decisions

        class Mine(linear_model.Ridge):
            pass

        for model in (linear_model.Ridge(), Mine()):
            done = cross_validate(model, X, X[:, 0], n_jobs=2, return_estimator=True)
            assert {(type(own), own.device_) for own in done["estimator"]} == {(type(model), "cpu")}
        assert joblib.Parallel(2)([joblib.delayed(lambda: cluster.KMeans(3).n_clusters)()]) == [3]
        print("wgpu" in sys.modules)
    """
    assert run_python(code) == "False\n"
