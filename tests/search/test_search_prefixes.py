"""Whatever ends a pipeline, a search shares its earlier steps and gets scikit-learn's results."""

import pickle
import re
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from search_parity import (
    FAILING_FITS,
    UNCONVERGED,
    assert_same_results,
    classifier,
    count_calls,
    problem,
    weights,
)
from sklearn import model_selection as plain
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import scrygpu
from scrygpu._compat.search import batching

pytestmark = UNCONVERGED
X, y, z = problem()
X, target = 3 * X + 2, z[:, 0]
TEXTS = [" ".join(f"w{abs(int(value))}" for value in row) for row in X]
ALPHAS = {"last__alpha": [0.01, 0.3]}


def chain(*steps, kind=Pipeline, **options):
    return kind([*zip("abc", steps[:-1], strict=False), ("last", steps[-1])], **options)


def search(library, model, grid, X=X, y=target, fit=None, **options):
    np.random.seed(0)  # noqa: NPY002
    options = {"cv": 2, "refit": False, "return_train_score": True} | options
    return library.GridSearchCV(model, grid, **options).fit(X, y, **fit or {})


def assert_exact(*args, **options):
    got, want = (search(library, *args, **options) for library in (scrygpu, plain))
    assert_same_results(got, want, 0)


@pytest.mark.parametrize(
    ("last", "name"),
    [(LogisticRegression(), "C"), (scrygpu.LogisticRegression(), "C"), (scrygpu.Ridge(), "alpha")],
)
def test_each_distinct_prefix_is_fitted_and_applied_once_for_each_fold(monkeypatch, last, name):
    model = chain(chain(TfidfVectorizer(), TruncatedSVD(random_state=0)), "passthrough", last)
    grid = {f"last__{name}": [0.1, 9], "a__last__n_components": [2, 3]}
    assert_exact(model, grid, TEXTS, y, return_train_score=False)
    calls = [
        count_calls(monkeypatch, kind, method)
        for kind in (TfidfVectorizer, TruncatedSVD)
        for method in ("fit_transform", "transform")
    ]
    search(scrygpu, model, grid, TEXTS, y, return_train_score=False)
    assert [len(own) for own in calls] == [2, 2, 4, 4]


def test_networks_share_a_prefix_too(monkeypatch):
    fits = count_calls(monkeypatch, StandardScaler, "partial_fit")
    model = chain(StandardScaler(), PCA(), classifier("cpu"))
    search(scrygpu, model, ALPHAS | {"b__n_components": [2, 3]}, X, y)
    assert len(fits) == 2


def test_a_batched_last_step_reports_its_epochs():
    class Tasks(list):
        max_propagation_depth = 1
        setup = teardown = on_fit_task_begin = lambda self, estimator, context: None

        def on_fit_task_end(self, estimator, context):
            self.append(context.task_name)

    model, heard = chain(StandardScaler(), classifier("cpu")), Tasks()
    with scrygpu.profile() as p:
        scrygpu.GridSearchCV(model, ALPHAS, cv=2, refit=False).set_callbacks(heard).fit(X, y)
    assert "batch of 4" in p.decisions[0].op
    assert heard.count("epoch") == 4 * 3


class Noise(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.generator_ = np.random.RandomState(0)
        return self

    def transform(self, X):
        return X + self.generator_.randn(*X.shape)


class Counting(BaseEstimator):
    """Has no fit_transform, and a transform that changes it."""

    def fit(self, X, y=None):
        self.calls_ = 0
        return self

    def transform(self, X):
        self.calls_ += 1
        return X * self.calls_


class Scribbler(Ridge):
    def fit(self, X, y):
        X += self.alpha
        return super().fit(X, y)

    def predict(self, X):
        X *= 1 + self.alpha
        return super().predict(X)


class Doubling(Pipeline):
    def fit(self, X, y):
        return super().fit(X * self[-1].alpha, y)


MODELS = {
    "last writes": chain(StandardScaler(), Scribbler()),
    "last writes through a view": chain(FunctionTransformer(), Scribbler()),
    "first writes": chain(StandardScaler(copy=False), PCA(3), Ridge()),
    "second writes": chain(PCA(3), StandardScaler(copy=False), Ridge()),
    "unseeded step": chain(StandardScaler(), GaussianRandomProjection(2), PCA(), Ridge()),
    "unseeded last": chain(StandardScaler(), SGDRegressor(max_iter=2)),
    "generator": chain(GaussianRandomProjection(2, random_state=np.random.RandomState(1)), Ridge()),
    "draws to transform": chain(Noise(), StandardScaler(), Ridge()),
    "changes to transform": chain(Counting(), StandardScaler(), Ridge()),
    "frozen": chain(FrozenEstimator(PCA(3).fit(X)), StandardScaler(), Ridge()),
    "subclass": chain(StandardScaler(), Ridge(), kind=Doubling),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_steps_with_side_effects(model):
    assert_exact(model, ALPHAS)


class Unrepeatable(TransformerMixin, BaseEstimator):
    """Works in place, so it is not shared, and differently in each fit."""

    def fit(self, X, y=None):
        self.shift_ = np.random.default_rng().uniform(100, 1e4)
        return self

    def transform(self, X):
        X += self.shift_
        return X


def test_a_step_is_not_replayed_after_one_that_gave_other_rows():
    model = chain(Unrepeatable(), StandardScaler(), Ridge())
    got, want = (search(own, model, ALPHAS, return_train_score=False) for own in (scrygpu, plain))
    assert_same_results(got, want, 1e-9)


def test_a_scorer_may_read_copy_and_refit_the_pipeline():
    def scorer(model, X, y):
        stored, first = pickle.dumps(model), model.score(X, y)
        assert b"scrygpu" not in stored
        X[:, 0] = 0
        changed, copied = model.score(X, y), pickle.loads(stored).score(X, y)
        return first + changed + copied + model[0].mean_[0] + model.fit(X, y).score(X, y)

    assert_exact(chain(StandardScaler(), Ridge()), ALPHAS, scoring=scorer, error_score="raise")


@FAILING_FITS
def test_failing_and_swapped_steps():
    grid = {"a": [PCA(99), PCA(2), None], "last": [Ridge(-1), Ridge(), chain(PCA(1), Ridge())]}
    assert_exact(chain("passthrough", Ridge()), grid, error_score=-7)


def test_frames_and_weights(monkeypatch):
    model = chain(StandardScaler().set_output(transform="pandas"), Ridge())
    frame = pd.DataFrame(X, columns=list("vwxyz"))
    assert_exact(model, ALPHAS, frame, fit={"a__sample_weight": weights()})
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        last = Ridge().set_fit_request(sample_weight=False).set_score_request(sample_weight=True)
        model = chain(make_column_transformer((scaler, ["v", "z"])), last)
        fits = count_calls(monkeypatch, StandardScaler, "partial_fit")
        assert_exact(model, ALPHAS, frame, fit={"sample_weight": weights()})
    assert len(fits) == 2 + 4


def test_a_pipeline_with_a_cache(monkeypatch, tmp_path):
    calls = count_calls(monkeypatch, TfidfVectorizer, "transform")
    model = chain(TfidfVectorizer(), Ridge(), memory=str(tmp_path))
    assert_exact(model, ALPHAS, TEXTS, return_train_score=False)
    assert len(calls) == 2 + 4


@pytest.mark.slow
def test_imbalanced_learns_samplers(monkeypatch):
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import Pipeline as Resampling

    model = chain(StandardScaler(), SMOTE(random_state=0), LogisticRegression(), kind=Resampling)
    calls = count_calls(monkeypatch, SMOTE, "_fit_resample")
    assert_exact(model, {"last__C": [0.1, 9]}, X, y, scoring="neg_log_loss")
    assert len(calls) == 2 + 4


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_workers(backend):
    with joblib.parallel_config(backend):
        assert_exact(chain(TfidfVectorizer(), Ridge()), ALPHAS, TEXTS, n_jobs=2, cv=3)


def test_lines_come_in_scikit_learns_order(capsys):
    def lines(library):
        search(library, chain(StandardScaler(), Ridge()), ALPHAS, verbose=10)
        return re.sub(r"time=.{7}", "", capsys.readouterr().out)

    assert lines(scrygpu) == lines(plain)


def test_shared_time_is_divided(monkeypatch):
    clock = [0.0]

    def slow(X):
        clock[0] += 6
        return X + 1

    for name in ("time", "perf_counter"):
        monkeypatch.setattr(f"time.{name}", lambda: clock[0])
    results = search(scrygpu, chain(FunctionTransformer(slow), Ridge()), ALPHAS).cv_results_
    assert [*results["mean_fit_time"], *results["mean_score_time"]] == [3] * 4


def test_with_no_room_steps_are_fitted_again(monkeypatch):
    monkeypatch.setattr(batching, "memory_bytes", lambda: 8)
    assert_exact(chain(StandardScaler(), PCA(3), SGDRegressor(max_iter=2)), ALPHAS)


@pytest.mark.slow
@pytest.mark.parametrize("last", [Ridge(), scrygpu.Ridge(device="cpu")])
def test_memory_does_not_grow_with_the_candidates(last):
    X, _, z = problem(8000, 20)

    def peak(count):
        model = chain(StandardScaler(), PCA(random_state=0), last)
        tracemalloc.start()
        search(scrygpu, model, ALPHAS | {"b__tol": np.linspace(0, 1, count)}, X, z)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8) < 1.2 * peak(3)
