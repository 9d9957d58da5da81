"""Under accel, scikit-learn's own objects give our answers and hold nothing of ours."""

import copy
import functools
import gc
import inspect
import pickle

import numpy as np
import pytest
import sklearn.ensemble
from joblib import Memory, Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, RANSACRegressor, Ridge
from sklearn.manifold import Isomap
from sklearn.metrics import pairwise_distances
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate, train_test_split
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from estimator_cases import ESTIMATORS, Data, answer, assert_close
from scrygpu import accel
from scrygpu._compat import side_table
from scrygpu._compat.registry import REGISTRY
from scrygpu.accel import _routing, _uncovered

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DATA = Data.of(90, width=10)
X, y = DATA.X, DATA.labels


@pytest.fixture(autouse=True)
def installed():
    accel.install()
    yield
    accel.uninstall()


def ops(call, *, covered=True):
    with scrygpu.profile() as p:
        call()
    return [d.op for d in p.decisions if (d.code != "uncovered") == covered]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_gives_our_answers_and_stays_plain(name, device):
    case, data = ESTIMATORS[name], Data.of(120)
    with scrygpu.config_context(device=device):
        ours, model = case.fitted(data), scrygpu.to_sklearn(case.make())
        assert ops(lambda: case.fit(model, data))
        vars(getattr(ours, "best_estimator_", ours)).pop("_float64", None)
        for other in (ours, pickle.loads(pickle.dumps(model))):
            assert_array_equal(answer(model, data.X), answer(other, data.X))
    assert vars(model).keys() == vars(ours.to_sklearn()).keys()
    stored = pickle.dumps(model)
    assert b"scrygpu" not in stored
    assert b"device_" not in stored
    accel.uninstall()
    assert_close(answer(pickle.loads(stored), data.X), answer(ours, data.X), name)


def test_our_methods_work_on_any_instance():
    """super() would refuse one of scikit-learn's."""
    for entry in REGISTRY.values():
        for name, method in (
            _routing.replaced_methods(entry.ours) if entry.name[0].isupper() else ()
        ):
            assert "super" not in inspect.unwrap(method).__code__.co_names, (entry.name, name)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_no_prediction_of_boosting_is_listed_as_uncovered(kind):
    model = getattr(sklearn.ensemble, f"HistGradientBoosting{kind}")(max_iter=2).fit(X, y)
    for name in {"predict", "predict_proba", "decision_function"} & set(dir(model)):
        call = functools.partial(getattr(model, name), X)
        assert ops(call) == [f"HistGradientBoosting{kind}.predict"]
        assert not ops(call, covered=False)


def test_methods_that_only_call_ours_are_not_listed_as_uncovered():
    for call in (LocalOutlierFactor(5).fit_predict, KNNImputer().fit_transform):
        assert ops(functools.partial(call, X))
        assert not ops(functools.partial(call, X), covered=False)


def test_uninstall_restores_everything_and_signatures_never_change():
    def functions():
        return [hook.function for hook in _routing.hooks() + _uncovered.hooks()]

    accel.uninstall()
    before = [(f.__code__, dict(vars(f))) for f in functions()]
    signatures = [str(inspect.signature(f)) for f in functions()]
    accel.install()
    accel.install()
    with scrygpu.profile():
        assert [str(inspect.signature(f)) for f in functions()] == signatures
    assert all(h.function.__code__ is h.original.__code__ for h in _uncovered.hooks())
    accel.uninstall()
    assert [(f.__code__, vars(f)) for f in functions()] == before
    assert not ops(lambda: Ridge().fit(X, y))


@pytest.mark.parametrize("first", [True, False])
def test_another_tools_wrapper_runs_whoever_came_first(monkeypatch, first):
    calls, fit = [], Ridge.fit
    if first:
        accel.uninstall()
    monkeypatch.setattr(Ridge, "fit", functools.wraps(fit)(lambda *a: calls.append(1) or fit(*a)))
    accel.install()
    assert ops(lambda: Ridge().fit(X, y)) == ["Ridge.fit"]
    assert calls == [1]


def test_functions_and_our_own_classes_beside_patch_sklearn():
    scrygpu.patch_sklearn()
    try:
        assert ops(lambda: pairwise_distances(X)) == ["pairwise_distances"]
        assert ops(lambda: scrygpu.Ridge(solver="lsqr").fit(X, y)) == ["Ridge.fit"]
    finally:
        scrygpu.unpatch_sklearn()


def test_a_subclass_keeps_its_hooks():
    class Flipped(LogisticRegression):
        def decision_function(self, X):
            return -super().decision_function(X)

    class Seeded(KMeans):
        def _init_centroids(self, X, *args, **kwargs):
            self.was_asked = True
            return X[:8].copy()

    class Tagged(Ridge):
        def fit(self, X, y):
            self.device = "mine"
            return super().fit(X, y)

    model = Flipped().fit(X, y)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert Seeded().fit(X).was_asked
    model = Tagged()
    assert ops(lambda: model.fit(X, y)) == ["Tagged.fit"]
    assert model.device == "mine"
    assert ops(lambda: BayesianRidge().fit(X, y).predict(X)) == []


def test_a_finalizer_runs_only_for_the_users_own_object():
    closed = []

    class Closing(Ridge):
        def __del__(self):
            closed.append(1)

    model = Closing().fit(X, y)
    model.predict(X)
    assert not closed


def test_a_device_keyword_means_what_it_does_to_scikit_learn():
    assert pairwise_distances(X[:2], metric=lambda a, b, device: device, device=3.0)[0, 1] == 3
    with pytest.raises(TypeError, match="device"):
        pairwise_distances(X, device="cpu")


def test_joblibs_cache_and_inspect_find_the_same_source(tmp_path):
    source = inspect.getsourcefile(Ridge.predict)
    Memory(tmp_path, verbose=0).cache(pairwise_distances)(X)
    accel.uninstall()
    assert Memory(tmp_path, verbose=0).cache(pairwise_distances).check_call_in_cache(X)
    assert inspect.getsourcefile(Ridge.predict) == source


def test_the_side_table_is_never_stale_and_goes_with_its_model():
    model = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(X)  # a tree has its own rows
    twin = copy.copy(model)
    model.fit(X[::-1].copy())
    assert_array_equal(twin.kneighbors(X)[1][:, 0], np.arange(90))
    assert_array_equal(model.kneighbors(X)[1][:, 0], np.arange(90)[::-1])
    model._fit_X = X
    assert_array_equal(model.kneighbors(X)[1][:, 0], np.arange(90))
    linear = Ridge().fit(X, y)
    linear.coef_[:] = 0
    assert_allclose(linear.predict(X), linear.intercept_)
    del model, twin, linear
    gc.collect()
    assert not side_table._entries


def test_scikit_learns_rules_hold():
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")
    with pytest.raises(ValueError, match="'solver' parameter"):
        MLPClassifier(solver="adamw").fit(X, y)
    frame = KMeans(2).set_output(transform="pandas").fit_transform(X)
    assert list(frame.columns) == ["kmeans0", "kmeans1"]


def test_scikit_learn_continues_a_partial_fit():
    model = MLPClassifier((4,), random_state=0)
    alone = clone(model)
    model = pickle.loads(pickle.dumps(model.partial_fit(X, y, classes=[0, 1, 2])))
    assert ops(lambda: model.score(X, y)) == ["MLPClassifier.predict"]
    accel.uninstall()
    alone.partial_fit(X, y, classes=[0, 1, 2]).partial_fit(X, y)
    assert_allclose(model.partial_fit(X, y).coefs_[0], alone.coefs_[0], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (KNeighborsClassifier(), {"n_neighbors": [1, 3]}),
        (Ridge(), {"alpha": [1, 30]}),
        (MLPClassifier((4,), max_iter=2, random_state=0), {"alpha": [0.1, 30]}),
    ],
)
def test_searches_and_folds_give_plain_models(model, grid):
    search = GridSearchCV(model, grid, cv=2)
    ours = scrygpu.GridSearchCV(
        REGISTRY[type(model).__name__].ours(**model.get_params()), grid, cv=2
    )
    assert ops(lambda: search.fit(X, y)) == ops(lambda: ours.fit(X, y))
    folds = cross_validate(model, X, y, cv=2, return_estimator=True)
    stored = pickle.dumps([search, folds])
    assert b"scrygpu" not in stored
    assert b"device_" not in stored
    accel.uninstall()
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-4)


def test_cross_validation_is_batched_once():
    def decisions(score, kind):
        with scrygpu.profile() as p:
            score(kind((4,), max_iter=2, random_state=0), X, y, cv=2)
        return [(d.op, d.route) for d in p.decisions if d.code != "uncovered"]

    found = decisions(cross_val_score, MLPClassifier)
    assert found == decisions(scrygpu.cross_val_score, scrygpu.MLPClassifier)
    accel.uninstall()
    assert found == decisions(scrygpu.cross_val_score, scrygpu.MLPClassifier)


@pytest.mark.parametrize(
    ("model", "op"),
    [
        (GaussianMixture(2, random_state=0), "KMeans.fit"),
        (
            RANSACRegressor(max_trials=3, residual_threshold=9, random_state=0),
            "LinearRegression.fit",
        ),
        (Isomap(n_neighbors=9, eigen_solver="dense"), "NearestNeighbors.kneighbors"),
    ],
)
def test_scikit_learns_inner_estimators_are_ours(model, op):
    wide, model = X.astype(float), clone(model)
    assert op in ops(lambda: model.fit(wide, y))
    found = answer(model, wide)
    accel.uninstall()
    assert_allclose(found, answer(clone(model).fit(wide, y), wide), atol=1e-6)


def test_a_profile_lists_the_calls_that_we_do_not_cover():
    def program():
        train_test_split(X)
        make_pipeline(StandardScaler(), IsolationForest(n_estimators=2, n_jobs=2)).fit(X, y)

    assert ops(program, covered=False) == [
        *("train_test_split", "Pipeline.fit"),
        *("StandardScaler.fit_transform", "IsolationForest.fit"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_workers_follow_install_and_uninstall(backend):
    def run(function, *args):
        return Parallel(2, backend=backend)(delayed(function)(*args) for _ in range(2))

    accel.uninstall()
    assert run(accel.is_installed) == [False, False]
    accel.install()
    models = []
    assert ops(lambda: models.extend(run(Ridge().fit, X, y))) == ["Ridge.fit"] * 2
    assert [type(model) for model in models] == [Ridge, Ridge]
    accel.uninstall()
    assert run(accel.is_installed) == [False, False]
