"""scikit-learn's callbacks hear of each epoch, and can stop a fit."""

import pickle
import warnings

import pytest
from mlp_support import EVERYTHING, LAYERS, TOLERANCE, UNCONVERGED, data, ours, parameters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._runtime.errors import PrecisionLost

pytestmark = UNCONVERGED
each_solver = pytest.mark.parametrize(
    "params", [EVERYTHING, LAYERS | {"solver": "lbfgs"}], ids=["adamw", "lbfgs"]
)
X, y = data("multiclass")


class Listener:
    def __init__(self, stop_at=None):
        self.events, self.stop_at = [], stop_at

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.events.count("end epoch") == self.stop_at


class Keeper(Listener):
    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        if context.task_name == "epoch":
            self.events.append(fitted_estimator)

    def models(self):
        return [event for event in self.events if not isinstance(event, str)]


def story(epochs):
    return ["setup", "begin fit", *["begin epoch", "end epoch"] * epochs, "end fit", "teardown"]


@each_solver
@pytest.mark.parametrize("stop_at", [None, 2])
def test_each_epoch_is_reported_until_a_callback_stops_the_fit(device, params, stop_at):
    listener, keeper = Listener(stop_at), Keeper()
    model = ours("multiclass", device, **params).set_callbacks(listener, keeper).fit(X, y)
    assert model.n_iter_ == (stop_at or 4)
    assert listener.events == story(model.n_iter_)
    assert_array_equal(parameters(keeper.models()[-1]), parameters(model))
    assert len({parameters(kept).tobytes() for kept in keeper.models()}) == model.n_iter_


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_fit_that_converges_reports_no_further_epoch(solver):
    listener = Listener()
    model = ours("multiclass", "cpu", solver=solver, tol=0.05, max_iter=200)
    assert model.set_callbacks(listener).fit(X, y).n_iter_ < 200
    assert listener.events == story(model.n_iter_)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("stop_at", [None, 2, 5])
def test_a_fit_redone_on_the_cpu_reports_each_epoch_once(gpu, monkeypatch, solver, stop_at):
    listener, keeper = Listener(stop_at), Keeper()

    def overflow(problem, device, *results):
        if device.is_gpu and listener.events.count("end epoch") == 2:
            raise PrecisionLost("It overflowed.", by_design=True)

    monkeypatch.setattr(Problem, "check_range", overflow)
    model = ours("multiclass", "gpu", solver=solver, max_iter=6).set_callbacks(listener, keeper)
    with warnings.catch_warnings(action="ignore", category=scrygpu.FallbackWarning):
        model.fit(X, y)
    assert model.device_ == ("gpu" if (solver, stop_at) == ("lbfgs", 2) else "cpu")
    assert model.n_iter_ == (stop_at or 6)
    assert listener.events == story(model.n_iter_)
    assert_allclose(parameters(keeper.models()[-1]), parameters(model), atol=TOLERANCE["gpu"])


def test_each_partial_fit_is_one_epoch():
    listener = Listener()
    model = ours("multiclass", "cpu").set_callbacks(listener)
    model.partial_fit(X, y, classes=[0, 1, 2]).partial_fit(X, y)
    assert listener.events == 2 * story(1)


def test_weights_are_read_back_only_when_asked_for(gpu):
    readbacks = []
    for callbacks in ([], [Listener()], [Keeper(), Keeper()]):
        with scrygpu.profile() as p:
            ours("multiclass", "gpu", **EVERYTHING).set_callbacks(*callbacks).fit(X, y)
        readbacks.append(p.readbacks)
    assert readbacks == [5, 5, 9]


@each_solver
def test_a_scoring_monitor_changes_nothing_and_pickles(device, params):
    monitor = ScoringMonitor(scoring="neg_log_loss")
    model = ours("multiclass", device, **params).set_callbacks(monitor).fit(X, y)
    scores = [row["neg_log_loss"] for row in monitor.get_logs().data]
    assert len(scores) == 5
    assert_allclose(
        [scores[0], scores[-1]], -log_loss(y, model.predict_proba(X)), TOLERANCE[device]
    )
    want = ours("multiclass", device, **params).fit(X, y)
    assert_array_equal(parameters(pickle.loads(pickle.dumps(model))), parameters(want))


def test_a_model_from_the_middle_of_a_fit_converts_without_its_callbacks():
    keeper = Keeper()
    model = ours("multiclass", "cpu").set_callbacks(keeper)
    make_pipeline(model).fit(X, y)
    for converted in (keeper.models()[1].to_sklearn(), model.to_sklearn()):
        assert [name for name in vars(converted) if "callback" in name] == []


def test_a_failing_callback_is_torn_down_and_leaves_the_model():
    class Failing(Listener):
        def on_fit_task_end(self, estimator, context):
            raise RuntimeError("failing")

    model, failing = ours("multiclass", "cpu", warm_start=True).fit(X, y), Failing()
    before = parameters(model)
    with pytest.raises(RuntimeError, match="failing"):
        model.set_callbacks(failing).fit(X, y)
    assert failing.events[-1] == "teardown"
    assert_array_equal(parameters(model), before)
    assert len(model.loss_curve_) == 4


def test_a_progress_bar(device, capsys):
    model = ours("multiclass", device).set_callbacks(ProgressBar()).fit(X, y)
    shown = capsys.readouterr().out
    assert "MLPClassifier" in shown
    assert "100%" in shown
    assert_array_equal(parameters(pickle.loads(pickle.dumps(model))), parameters(model))


def test_callbacks_inside_a_pipeline_and_a_grid_search(device, capsys):
    monitor = ScoringMonitor(scoring="accuracy")
    pipeline = make_pipeline(StandardScaler(), ours("multiclass", device).set_callbacks(monitor))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [0.1, 1]}, cv=2, error_score="raise")
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, y)
    rows = [row for log in monitor.get_logs("all") for row in log.data]
    assert sum(row["task_name"] == "epoch" for row in rows) == 5 * 4
    assert "MLPClassifier" in capsys.readouterr().out


@each_solver
def test_hooks_find_the_fit_so_far_in_the_users_own_estimator(params):
    class Watcher(Listener):
        def on_fit_task_end(self, estimator, context):
            self.events.append((estimator is model, model.n_iter_, len(model.classes_)))

    model, watcher = ours("multiclass", "cpu", **params), Watcher()
    model.set_callbacks(watcher).fit(X, y)
    seen = [event for event in watcher.events if not isinstance(event, str)]
    assert seen == [(True, epoch, 3) for epoch in (1, 2, 3, 4, 4)]
    assert [name for name in vars(model) if "callback" in name] == ["_skl_callbacks"]
