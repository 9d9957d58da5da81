"""A device that is lost, full or cut short, early, midway or late in any estimator's call."""

import contextlib
import copy
import warnings

import numpy as np
import pytest
from fault_support import CARRYING_STATE, in_subprocess, let_auto_pick_the_gpu, mlp, the_gpu
from numpy.testing import assert_array_equal

import scrygpu as sg
from estimator_cases import ESTIMATORS, Data, answer, assert_close, summary
from scrygpu import ops
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import gpu as gpus
from scrygpu._runtime.driver import Driver

pytestmark = pytest.mark.usefixtures("gpu")
CASES = ESTIMATORS | CARRYING_STATE
FAULTS = ["lost", "full", "full for a moment", "cut short"]
EARLIER, DATA = Data.of(250, seed=1), Data.of(300)


class Fault:
    """Strikes at the given one of its chances, which are calls into the driver."""

    def __init__(self, kind, moment=None):
        self.kind, self.moment, self.chances = kind, moment, 0

    def _is_due(self):
        self.chances += 1
        if self.moment is None:
            return False
        return (
            self.chances > self.moment if self.kind == "full" else self.chances == self.moment + 1
        )

    @contextlib.contextmanager
    def armed(self):
        import wgpu

        def lose(real):
            def call(driver, *args):
                if self._is_due():
                    driver._device.destroy()
                return real(driver, *args)

            return call

        def refuse(real):
            def call(device, **options):
                if self._is_due():
                    raise wgpu.GPUOutOfMemoryError("Not enough memory left.")
                return real(device, **options)

            return call

        def cut(real):
            def call(driver, encoder, launches):
                return real(
                    driver, encoder, launches[: len(launches) // 2 if self._is_due() else None]
                )

            return call

        device_class = type(the_gpu().driver._device)
        owner, names, wrap = {
            "lost": (Driver, ["create_buffer", "prepare", "write", "submit"], lose),
            "cut short": (Driver, ["_encode"], cut),
        }.get(self.kind, (device_class, ["create_buffer"], refuse))
        with pytest.MonkeyPatch.context() as patch:
            for name in names:
                patch.setattr(owner, name, wrap(getattr(owner, name)))
            yield


def faults_during(call, kind, moments):
    """Yield faults that are spread from the first to the last of a call's chances."""
    call()
    rehearsal = Fault(kind)
    with rehearsal.armed():
        call()
    for moment in np.unique(np.linspace(0, rehearsal.chances - 1, moments).astype(int)):
        if rehearsal.chances:
            yield Fault(kind, moment)


def falls_back(fault, call, *args):
    """Return the call's result, and whether it warned that it ran on the CPU."""
    with warnings.catch_warnings(record=True) as caught, fault.armed():
        warnings.simplefilter("always", sg.FallbackWarning)
        result = call(*args)
    assert fault.chances > fault.moment
    assert {w.category for w in caught} <= {sg.FallbackWarning}, [w.message for w in caught]
    return result, bool(caught)


def check_fit(name, kind, moments):
    case = CASES[name]
    with sg.config_context(device="cpu"):
        earlier = case.fitted(EARLIER)
        on_cpu = summary(case.fit(copy.deepcopy(earlier), DATA), DATA.X)
    before = summary(earlier, DATA.X)

    def refit(model=None):
        return case.fit(copy.deepcopy(earlier) if model is None else model, DATA)

    for fault in faults_during(refit, kind, moments):
        what = name, kind, fault.moment
        model, warned = falls_back(fault, refit)
        # Smaller chunks can get past a short refusal, and a search asks for scores a second time.
        # k-means does without its last buffers, which only save readbacks.
        is_spare = kind == "full" and isinstance(model, sg.KMeans) and model.device_ == "gpu"
        gets_past = kind == "full for a moment" or hasattr(model, "cv_results_") or is_spare
        assert warned or gets_past, what
        assert_close(summary(model, DATA.X), on_cpu, what)
        if warned and not hasattr(model, "cv_results_"):
            assert model.device_ == "cpu", what
            assert_array_equal(summary(model, DATA.X), on_cpu, str(what))

    # Only a named GPU gets the neighbours' training set in the fit itself.
    with sg.config_context(strict=True, device="gpu"):
        for fault in faults_during(refit, kind, moments):
            what, model = (name, kind, fault.moment, "strict"), copy.deepcopy(earlier)
            try:
                _, warned = falls_back(fault, refit, model)
            except sg.DeviceError:
                assert_array_equal(summary(model, DATA.X), before, str(what))
            else:
                assert not warned, what
                assert getattr(model, "best_estimator_", model).device_ == "gpu", what
                assert_close(summary(model, DATA.X), on_cpu, what)


def check_call(name, call, kind, moments):
    with sg.config_context(device="cpu"):
        on_cpu = call()
    tried = 0
    for fault in faults_during(call, kind, moments):
        tried, what = tried + 1, (name, kind, fault.moment)
        call()  # so that what stays on a device between calls is there, as in the rehearsal
        found, warned = falls_back(fault, call)
        assert warned or kind == "full for a moment", what
        assert_close(found, on_cpu, what)
        if warned:
            assert_array_equal(found, on_cpu, str(what))
            call()
            with sg.config_context(strict=True), pytest.raises(sg.DeviceError, match="strict"):
                falls_back(Fault(kind, fault.moment), call)
    assert tried, name
    with sg.config_context(strict=True), sg.profile() as p:
        assert_close(call(), on_cpu, name)
    assert p.dispatches


def fits_under(kind, names, moments):
    let_auto_pick_the_gpu()
    for name in names:
        check_fit(name, kind, moments)


def answers_under(kind, moments):
    let_auto_pick_the_gpu()
    X = DATA.X
    for name, case in ESTIMATORS.items():
        if case.answers_on_gpu:
            with sg.config_context(device="cpu"):
                model = case.fitted(EARLIER)
            check_call(name, lambda model=model: answer(model, X), kind, moments)
    search, centres = sg.NearestNeighbors(radius=5).fit(X), ESTIMATORS["KMeans"].fitted(DATA)
    for name, call in {
        "radius_neighbors": lambda: search.radius_neighbors_graph(X).toarray(),
        "KMeans.predict": lambda: centres.predict(X),
        "pairwise_distances": lambda: sg.pairwise_distances(X),
        "silhouettes": lambda: sg.silhouette_samples(X, DATA.labels),
    }.items():
        check_call(name, call, kind, moments)


def writes_in_place_under(kind):
    """Some parts are done when the fault comes, and the CPU must not apply them a second time."""
    start = np.abs(np.random.default_rng(0).standard_normal((4, 5000), np.float32))
    sg.set_config(device="gpu", memory_limit=start.nbytes // 4)
    for name, write in {
        "add": lambda x, *_: ops.add(x, 1, out=x),
        "sgd_step": lambda x, grad, velocity, _: ops.sgd_step(x, grad, velocity, 0.1, 0.9),
        "adamw_step": lambda *arrays: ops.adamw_step(*arrays, 1, 0.1),
    }.items():

        def written(write=write):
            write(*(arrays := start.copy()))
            return arrays

        check_call(name, written, kind, 3)


class EpochLog:
    """Notes each hook, and asks the fit to stop after its fourth epoch."""

    def __init__(self):
        self.calls = []

    def setup(self, estimator, context):
        self.calls.append("setup")

    def teardown(self, estimator, context):
        self.calls.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.calls.append(("begin", context.task_name, context.task_id))

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.calls.append(("end", context.task_name, context.task_id))
        return context.task_id == 3


def callbacks_under(kind):
    let_auto_pick_the_gpu()
    for model in (
        mlp(max_iter=9),
        mlp(max_iter=9, solver="lbfgs"),
        sg.LogisticRegression(max_iter=6),
    ):

        def logged(model=model):
            own, log = copy.deepcopy(model), EpochLog()
            own.set_callbacks(log).fit(DATA.X, DATA.labels)
            return log.calls, np.max(own.n_iter_)

        with sg.config_context(device="cpu"):
            expected = logged()
        for fault in faults_during(logged, kind, 5):
            assert falls_back(fault, logged) == (expected, True), (model, fault.moment)


def first_use_under(kind):
    """The device's opening and its check come before any of the user's own work."""
    let_auto_pick_the_gpu()
    case, adapter = ESTIMATORS["Ridge"], sg.devices()[0]
    with sg.config_context(device="cpu"):
        on_cpu = summary(case.fitted(DATA), DATA.X)

    def first_fit():
        gpus._devices.clear()
        _vetting._verdicts[adapter] = None
        return case.fitted(DATA)

    for moment in (0, 1, 2):
        model, warned = falls_back(Fault(kind, moment), first_fit)
        assert warned
        assert_array_equal(summary(model, DATA.X), on_cpu)
        assert _vetting.verdict(adapter) is None
    assert case.fitted(DATA).device_ == "gpu"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lost", "full", "cut short"])
def test_a_fault_at_first_use_is_not_held_against_the_adapter(kind):
    in_subprocess(first_use_under, kind)


@pytest.mark.slow
def test_a_fit_outlives_its_device():
    in_subprocess(fits_under, "lost", ["Ridge", "NearestNeighbors", "RandomizedSearchCV"], 3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTS)
def test_every_fit_ends_on_the_cpu_or_under_strict_is_undone(kind, request):
    # Both of these cost the device, and so every shader is compiled again. They share the cases.
    names = {"lost": list(CASES)[::2], "cut short": list(CASES)[1::2]}
    if request.config.option.sample_grids:
        names |= {"full": list(CASES)[1::2], "full for a moment": list(CASES)[::2]}
    moments = 8 if kind.startswith("full") else 3
    in_subprocess(fits_under, kind, names.get(kind, list(CASES)), moments)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTS)
def test_every_answer_comes_from_the_cpu_or_under_strict_is_an_error(kind):
    in_subprocess(answers_under, kind, 3)


@pytest.mark.slow
def test_an_op_that_writes_in_place_does_so_once():
    in_subprocess(writes_in_place_under, "lost")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lost", "full"])
def test_callbacks_hear_of_each_epoch_once(kind):
    in_subprocess(callbacks_under, kind)
