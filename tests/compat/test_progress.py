"""Fits report to scikit-learn's callbacks, and log as scikit-learn's do, on every route."""

import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.callback import CallbackSupportMixin, ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu._compat import kmeans
from scrygpu._compat.lasso import costs, cross_validation
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import plain_class
from scrygpu._compat.trees import boosting
from scrygpu._runtime.errors import PrecisionLost
from scrygpu.cluster import KMeans
from scrygpu.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from scrygpu.linear_model import ElasticNetCV, Lasso, LassoCV, LogisticRegression
from scrygpu.model_selection import GridSearchCV as OurSearch
from scrygpu.neural_network import MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(200, 4))
y = (X[:, 0] + X[:, 1] ** 2 > 1).astype(int)
ITERATIONS = ["iteration"] * 3
MODELS = {
    "kmeans": KMeans(4, n_init=2, max_iter=3, tol=0, random_state=0),
    "boosting": HistGradientBoostingRegressor(max_iter=3, early_stopping=True, random_state=0),
    "scored": HistGradientBoostingClassifier(
        max_iter=3, early_stopping=True, scoring="accuracy", random_state=0
    ),
    "lasso": Lasso(0.01),
    "lasso_cv": LassoCV(alphas=[0.05, 0.01, 0.001], cv=2),
    "net_cv": ElasticNetCV(l1_ratio=[0.5, 1], alphas=3, cv=2),
    "mlp": MLPRegressor(hidden_layer_sizes=4, max_iter=3, early_stopping=True, random_state=0),
    "logistic": LogisticRegression(),
}
TASKS = {
    "kmeans": [*ITERATIONS, "start"] * 2,
    "boosting": ITERATIONS,
    "scored": ITERATIONS,
    "lasso": [],
    "lasso_cv": ["path", "path", "refit"],
    "net_cv": [*["path"] * 4, "refit"],
}


def make(name, device="cpu", **params):
    return clone(MODELS[name]).set_params(device=device, **params)


def plain(model):
    params = {k: v for k, v in model.get_params().items() if k not in model._added_parameters}
    return plain_class(type(model))(**params)


def log_of(model, capsys, *, digits=True):
    """Return both streams, without times, and with three digits of each float or none."""
    model.fit(X, y)
    timeless = (re.sub(r" *[\d.]+ ?s\b", " T", text) for text in capsys.readouterr())
    # NumPy pads an array's shorter numbers with spaces.
    number = r"\d+\.\d+(e[-+]\d+)? *"
    return [re.sub(number, lambda m: f"{float(m[0]):.3g}" * digits, text) for text in timeless]


class Listener:
    def __init__(self, stops=lambda context: False):
        self.running, self.ended, self.models, self.stops = [], [], [], stops

    def setup(self, estimator, context):
        self.running.append(estimator)

    def teardown(self, estimator, context):
        assert self.running.pop() is estimator

    def on_fit_task_begin(self, estimator, context):
        self.running.append(context)

    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        assert self.running.pop() is context
        self.ended.append(context.task_name)
        self.models.append(fitted_estimator)
        return self.stops(context)


@pytest.mark.parametrize("name", TASKS)
def test_callbacks_hear_of_each_task_and_change_nothing(device, name):
    model = make(name, device).set_callbacks(listener := Listener()).fit(X, y)
    alone = make(name, device).fit(X, y)
    assert (listener.ended, listener.running) == ([*TASKS[name], "fit"], [])
    assert vars(model).keys() ^ vars(alone).keys() == {"_skl_callbacks"}
    for same in (model, listener.models[-1], pickle.loads(pickle.dumps(model.to_sklearn()))):
        assert_array_equal(same.predict(X), alone.predict(X))
    assert not [key for key in vars(model.to_sklearn()) if "callback" in key]


@pytest.mark.parametrize("name", ["kmeans", "boosting", "scored"])
@pytest.mark.parametrize("verbose", [0, 2])
def test_a_stopped_fit_is_the_shorter_fit(device, name, verbose, capsys):
    listener = Listener(lambda context: context.task_name == "start" or context.task_id == 1)
    model = make(name, device, verbose=verbose).set_callbacks(listener).fit(X, y)
    assert "[3/3]" not in capsys.readouterr().out
    assert model.n_iter_ == 2
    for count, kept in [(1, listener.models[0]), (2, model)]:
        shorter = make(name, device, max_iter=count, **{"n_init": 1} if name == "kmeans" else {})
        assert_allclose(kept.score(X, y), shorter.fit(X, y).score(X, y), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asfortranarray, csr_array, np.float32])
@pytest.mark.parametrize("params", [{}, {"algorithm": "elkan", "tol": 0.01}, {"init": X[:4]}])
def test_kmeans_one_iteration_at_a_time_is_scikit_learns(form, params):
    model = make("kmeans", max_iter=50, n_init=1, **params).set_callbacks(Listener())
    got, want = (m.fit(form(X), sample_weight=1 + y) for m in (model, plain(model)))
    assert got.n_iter_ == want.n_iter_
    assert_array_equal(got.labels_, want.labels_)
    assert_allclose(got.cluster_centers_, want.cluster_centers_, atol=1e-6)


@pytest.mark.parametrize("name", ["kmeans", "boosting", "lasso_cv"])
def test_bad_input_tears_the_callbacks_down_and_keeps_the_fit(name):
    model = make(name).set_callbacks(listener := Listener()).fit(X, y)
    before, torn = dict(vars(model)), []
    listener.teardown = lambda estimator, context: torn.append(estimator)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y * np.nan)
    # LassoCV checks its input before it sets the callbacks up.
    assert torn == listener.running[:1] == ([] if name == "lasso_cv" else [model])
    assert vars(model).keys() == before.keys()
    assert all(value is before[key] for key, value in vars(model).items())


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("kmeans", lambda model: kmeans.fit(model, X, None)),
        ("boosting", lambda model: boosting.fit(model, X=X, y=y, sample_weight=None)),
        ("lasso_cv", lambda model: cross_validation.fit_cv(model, X, y, None, {})),
    ],
)
def test_the_steps_report_for_scikit_learns_own_classes(name, fit):
    model = CallbackSupportMixin.set_callbacks(plain(MODELS[name]), listener := Listener())
    fit(model)
    assert listener.ended == [*TASKS[name], "fit"]
    assert [key for key in vars(model) if "callback" in key] == ["_skl_callbacks"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kmeans", "boosting", "lasso", "lasso_cv"])
@pytest.mark.parametrize("search", [GridSearchCV, OurSearch])
def test_a_bar_and_a_monitor_inside_a_pipeline_and_a_search(name, search, capsys):
    monitor = ScoringMonitor(scoring="neg_mean_squared_error")
    pipeline = make_pipeline(StandardScaler(), make(name).set_callbacks(monitor))
    grid = {f"{pipeline.steps[-1][0]}__max_iter": [2, 3]}
    search(pipeline, grid, cv=2).set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, y)
    assert type(MODELS[name]).__name__ in capsys.readouterr().out
    logs = monitor.get_logs(select="all")
    assert sum(row["task_name"] == "fit" for log in logs for row in log.data) == 5


@pytest.mark.parametrize(
    ("name", "verbose"),
    [
        ("kmeans", 1),
        ("scored", 1),
        ("scored", 2),
        ("mlp", 1),
        ("logistic", 2),
        ("lasso_cv", 1),
        ("net_cv", 2),
        ("lasso_cv", 3),
    ],
)
def test_verbose_prints_scikit_learns_lines(device, name, verbose, capsys):
    # A converged gap is rounding noise.
    model, digits = make(name, device, verbose=verbose), verbose < 3
    want = log_of(plain(model), capsys, digits=digits)
    assert any(want) or name == "logistic"
    assert log_of(model, capsys, digits=digits) == want
    assert log_of(model.set_callbacks(Listener()), capsys, digits=digits) == want


@pytest.mark.slow
def test_logistic_regression_prints_joblibs_line_before_scikit_learn_1_8(gpu, capsys, monkeypatch):
    monkeypatch.setattr("scrygpu._compat.glm.logistic.SKLEARN_VERSION", (1, 7))
    model = make("logistic", "gpu", verbose=1)
    line = "[Parallel(n_jobs=1)]: Done   1 out of   1 | elapsed: T finished\n"
    assert (log_of(model, capsys), model.device_) == (["", line], "gpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kmeans", "scored", "mlp"])
@pytest.mark.parametrize("count", [0, 1], ids=["alone", "with a callback"])
def test_a_second_route_goes_on_with_the_log_and_the_tasks(gpu, name, count, capsys, monkeypatch):
    first, second = Listener(), Listener()
    want = log_of(make(name, verbose=2).set_callbacks(*[first] * count), capsys)
    logs, calls = Reporter.logs, iter(range(1000))

    def failing(*args):
        if next(calls) == (2 if name == "mlp" else 4):
            raise PrecisionLost("overflow")
        return logs(*args)

    model = make(name, "gpu", verbose=2).set_callbacks(*[second] * count)
    monkeypatch.setattr(Reporter, "logs", failing)
    with pytest.warns(scrygpu.FallbackWarning):
        got = log_of(model, capsys)
    assert (got, second.ended, model.verbose, model.device_) == (want, first.ended, 2, "cpu")


def test_lassos_trial_fit_is_silent_and_leaves_the_warnings_alone(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(4000, 4)) + 9 * np.tile(X[:, :1], (20, 1))
    work = costs.Work(**dict.fromkeys(costs.Work._fields, 1) | {"alpha": 1e-6})
    warnings.simplefilter("error")
    before = list(warnings.filters)
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        assert costs._sweeps_on_a_sample(Lasso(tol=1e-12), rows, rows[:, 1], work, 5) == 5
    assert warnings.filters == before
