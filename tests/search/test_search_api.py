"""The searches are drop-ins for scikit-learn's, in what they return, print and report."""

import pickle
import re
from collections import Counter

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from search_parity import (
    FAILING_FITS,
    TOLERANCE,
    UNCONVERGED,
    assert_same_results,
    classifier,
    compare,
    count_calls,
    problem,
    profiled,
)
from sklearn import linear_model
from sklearn import model_selection as plain
from sklearn.base import clone
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu import KNeighborsClassifier, Ridge
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.search import steps, trial
from scrygpu._compat.search.fold import Fold

pytestmark = [UNCONVERGED, pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")]
X, y, z = problem()
ALPHAS = {"alpha": [30.0, 0.1]}
METRICS = ["r2", "neg_mean_absolute_error"]


def fitted_names(search):
    return {name for name in vars(search) if name.endswith("_")}


@pytest.mark.parametrize(
    ("scoring", "refit"),
    [(None, True), (None, False), (None, lambda _: 0), (METRICS, "r2"), (METRICS, False)],
)
def test_refit_and_the_best_candidate(device, scoring, refit):
    got, want = compare(device, Ridge(device=device), ALPHAS, X, z, scoring=scoring, refit=refit)
    assert fitted_names(got) == fitted_names(want)
    for name in fitted_names(want) & {"best_index_", "best_params_", "best_score_", "n_splits_"}:
        assert getattr(got, name) == pytest.approx(getattr(want, name))
    assert (got.cv_results_["mean_fit_time"] > 0).all()
    assert (got.cv_results_["mean_score_time"] > 0).all()
    if refit:
        assert_allclose(got.predict(X), want.predict(X))


@pytest.mark.slow
def test_a_random_search_draws_the_same_candidates(device):
    space = {"alpha": loguniform(1e-3, 10), "learning_rate_init": loguniform(1e-3, 0.1)}
    options = {"n_iter": 3, "cv": 2, "scoring": "neg_log_loss", "random_state": 0}
    got, want = (
        library.RandomizedSearchCV(classifier(device), space, **options).fit(X, y)
        for library in (scrygpu, plain)
    )
    assert_same_results(got, want, TOLERANCE[device])
    assert_allclose(got.predict_proba(X), want.predict_proba(X))


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_failures_are_reported():
    with pytest.warns(FitFailedWarning, match=r"(?s)3 fits failed out of a total of 6.*'alpha'"):
        profiled(Ridge(), {"alpha": [-1, 1]}, X, z, error_score=np.nan)
    with pytest.raises(ValueError, match="Invalid parameter 'beta'"):
        profiled(Ridge(), {"beta": [1]}, X, z, error_score=np.nan)
    with pytest.raises(ValueError, match=r"(?s)All the 6 fits failed.*unexpected keyword"):
        scrygpu.GridSearchCV(classifier("cpu"), ALPHAS, cv=3).fit(X, y, colour=1)


@FAILING_FITS
@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize(("scoring", "train"), [(None, False), (None, True), (METRICS, True)])
def test_verbose_lines_are_scikit_learns(capsys, verbose, scoring, train):
    def lines(library):
        options = {"verbose": verbose, "scoring": scoring, "return_train_score": train, "cv": 2}
        library.GridSearchCV(Ridge(), [{"alpha": [1, -1]}, {}], refit=False, **options).fit(X, z)
        return sorted(re.sub(r"time=.{7}", "", capsys.readouterr().out).splitlines())

    assert lines(scrygpu) == lines(plain)


class Recorder:
    def __init__(self, refused=None):
        self.events, self.refused = [], refused

    def setup(self, estimator, context):
        self.events.append("setup")
        self.estimator = estimator

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context, *, X=None):
        self.events.append(("begin", context.task_name, context.task_id, np.shape(X)))
        if context.task_id == self.refused and len(X) < len(y):
            raise RuntimeError("refused")

    def on_fit_task_end(self, estimator, context, *, X=None):
        self.events.append(("end", context.task_name, context.task_id, np.shape(X)))


class Propagated(Recorder):
    max_propagation_depth = None


@FAILING_FITS
@pytest.mark.parametrize("kind", [pytest.param(Recorder, marks=pytest.mark.slow), Propagated])
def test_callbacks_hear_of_the_same_tasks(device, kind):
    def events(library):
        search = library.GridSearchCV(classifier(device), {"alpha": [0.1, -1, 1]}, cv=2)
        search.set_callbacks(recorder := kind()).fit(X, y)
        assert recorder.estimator is search
        return Counter(recorder.events)

    assert events(scrygpu) == events(plain)


@FAILING_FITS
def test_a_callbacks_error_fails_its_own_fit():
    got, want = (
        library.GridSearchCV(Ridge(), ALPHAS, cv=2).set_callbacks(Recorder(refused=1)).fit(X, z)
        for library in (scrygpu, plain)
    )
    assert np.isnan(got.cv_results_["mean_test_score"]).sum() == 1
    assert_same_results(got, want, 1e-9)


@pytest.mark.slow
def test_an_estimators_own_callback_sees_each_fit(device):
    def scores(library):
        model = classifier(device).set_callbacks(
            monitor := ScoringMonitor(scoring=["neg_log_loss"])
        )
        library.GridSearchCV(model, ALPHAS, cv=2, refit=False, error_score="raise").fit(X, y)
        logs = monitor.get_logs(select="all")
        return sorted(row["neg_log_loss"] for log in logs for row in log.data)

    want = scores(plain)
    assert len(want) >= 12
    assert_allclose(scores(scrygpu), want, TOLERANCE[device])


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.slow
def test_a_progress_bar_fills(device, capsys, piped):
    model, grid = classifier(device), ALPHAS
    if piped:
        model, grid = make_pipeline(StandardScaler(), model), {"mlpclassifier__alpha": [0.1, 1]}
    search = scrygpu.GridSearchCV(model, grid, cv=2, error_score="raise")
    search.set_callbacks(ProgressBar()).fit(X, y)
    assert re.search(r"GridSearchCV - fit.*100%", capsys.readouterr().out)


class Shifted(Ridge):
    def fit(self, X, y):
        return super().fit(X, y + 1)


class Renamed(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "shares"), [(Shifted(), False), (linear_model.Ridge(), False), (Renamed(), True)]
)
def test_other_estimators_take_scikit_learns_route(monkeypatch, model, shares):
    folds = count_calls(monkeypatch, Fold, "begin")
    compare("cpu", model, ALPHAS, X, z)
    assert len(folds) == 3 * shares


@pytest.mark.parametrize("family", ["mlp", "neighbors"])
def test_pickle_clone_and_to_sklearn(device, family):
    model = classifier(device) if family == "mlp" else KNeighborsClassifier(device=device)
    model = make_pipeline(StandardScaler(), model)
    grid = {model.steps[-1][0]: [model[-1]], "standardscaler__with_std": [True, False]}
    search = scrygpu.GridSearchCV(model, grid, cv=2).fit(X, y)
    converted = search.to_sklearn()
    assert type(converted) is plain.GridSearchCV
    assert b"scrygpu" not in pickle.dumps(converted)
    for other in (pickle.loads(pickle.dumps(search)), clone(search).fit(X, y), converted):
        assert other.best_index_ == search.best_index_
        assert_allclose(other.predict_proba(X), search.predict_proba(X), TOLERANCE[device])


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint8])
@pytest.mark.parametrize(
    ("model", "name"),
    [(KNeighborsClassifier(algorithm="brute"), "n_neighbors"), (classifier("cpu"), "batch_size")],
)
def test_numpy_integers_score_as_pythons_do(model, name, dtype):
    X, y, _ = problem(400, 20)
    got, want = (
        scrygpu.GridSearchCV(model, {name: values}, cv=dtype(2), error_score="raise").fit(X, y)
        for values in (np.array([15, 120], dtype), [15, 120])
    )
    assert_array_equal(got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"])
    assert type(got.cv) is type(got.best_params_[name]) is dtype


@pytest.mark.quick_gpu
def test_arrays_are_downloaded_once(gpu):
    given = X.astype(np.float32), z.astype(np.float32)
    search = scrygpu.GridSearchCV(Ridge(), ALPHAS, cv=2)
    arrays = [scrygpu.to_device(a, "gpu") for a in given]
    with scrygpu.config_context(device="gpu", strict=True):
        with scrygpu.profile() as from_host:
            want = clone(search).fit(*given)
        with scrygpu.profile() as p:
            search.fit(*arrays)
    assert p.dispatches
    assert p.bytes_downloaded - from_host.bytes_downloaded == sum(a.nbytes for a in given)
    assert "Array is downloaded" in p.decisions[0].reason
    assert_same_results(search, want, 0)


@pytest.mark.parametrize("change", ["name", "argument"])
def test_scikit_learns_own_tasks_run_if_its_private_parts_change(monkeypatch, change):
    if change == "name":
        monkeypatch.setattr(trial, "names", PrivateNames(score="model_selection._validation:gone"))
    else:
        monkeypatch.setattr(trial, "_ARGUMENTS", trial._ARGUMENTS - {"verbose"})
    folds = count_calls(monkeypatch, Fold, "begin")
    with scrygpu.profile() as p:
        compare("cpu", Ridge(), ALPHAS, X, z)
    assert not folds
    assert p.decisions[0].op == "GridSearchCV.fit"
    assert re.search("_validation.gone|does not know the tasks", p.decisions[0].reason)


def test_the_refit_and_the_scorers_have_the_users_backend():
    seen = []

    def witness(*_):
        seen.append(type(joblib.parallel.get_active_backend()[0]).__name__)
        return 0

    with joblib.parallel_config(backend="threading", n_jobs=1):
        scrygpu.GridSearchCV(Ridge(), ALPHAS, cv=2, scoring=witness, refit=witness).fit(X, z)
        with pytest.raises(ValueError, match="inconsistent"):
            scrygpu.GridSearchCV(Ridge(), ALPHAS).fit(X, z[1:])
        witness()
    assert seen == ["ThreadingBackend"] * 6


def test_a_subclass_may_evaluate_candidates_in_turns(monkeypatch):
    class InTurns(scrygpu.GridSearchCV):
        def _run_search(self, evaluate_candidates):
            evaluate_candidates([{"alpha": 30.0}])
            evaluate_candidates([{"alpha": 0.1}])

    folds = count_calls(monkeypatch, Fold, "begin")
    got = InTurns(Ridge(), {}, cv=2, pre_dispatch=1).fit(X, z)
    assert_same_results(got, plain.GridSearchCV(Ridge(), ALPHAS, cv=2).fit(X, z), 1e-9)
    assert len(folds) == 4


def test_the_steps_serve_scikit_learns_own_search(monkeypatch):
    folds = count_calls(monkeypatch, Fold, "begin")
    got = steps.fit(plain.GridSearchCV(Ridge(), ALPHAS, cv=2), X, z)
    assert_same_results(got, clone(got).fit(X, z), 1e-9)
    assert len(folds) == 2
