"""How a call moves from route to route."""

import pickle
import time
import warnings

import numpy as np
import pytest

import scrygpu
from scrygpu._dispatch.execute import execute, heeding_faults
from scrygpu._dispatch.route import Op, Route, by_sklearn, no_gpu
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceLostError, DeviceMemoryError, PrecisionLost, Unsupported

LARGE = Cost(1e15)


@pytest.fixture(autouse=True)
def card(machine):
    return machine("discrete", is_open=True)


def raising(error, backend="gpu"):
    def run(_):
        raise error

    return Route(backend, LARGE, run)


def serve(*routes, requested="auto", **details):
    """Return the result, the decisions' devices and codes, and the warnings."""
    with scrygpu.profile() as p, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result, last = execute(Op("matmul", "matmul", **details), routes, requested)
    assert last is p.decisions[-1]
    return result, [(d.device, d.code) for d in p.decisions], [str(w.message) for w in caught]


@pytest.mark.parametrize("requested", ["auto", "gpu"])
@pytest.mark.parametrize(
    ("error", "code", "warns_under"),
    [
        (DeviceLostError("why"), "fault", ("auto", "gpu")),
        (DeviceMemoryError("why"), "fault", ("auto", "gpu")),
        (Unsupported("why"), "unsupported", ("gpu",)),
        (PrecisionLost("why"), "precision", ("gpu",)),
        (PrecisionLost("why", by_design=True), "float64", ()),
    ],
)
def test_a_gpu_that_gives_up_passes_the_call_on(requested, error, code, warns_under):
    routes = raising(error), by_sklearn(lambda: 7, LARGE)
    result, decisions, said = serve(*routes, requested=requested)
    assert result == 7
    assert decisions == [("gpu", "large" if requested == "auto" else "requested"), ("cpu", code)]
    assert ["why" in line for line in said] == [True] * (requested in warns_under)
    if requested in warns_under:
        with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match="why"):
            serve(*routes, requested=requested)


def test_cpu_routes_follow_one_another_in_silence_and_the_last_raises():
    first = raising(PrecisionLost("why"), "cpu")
    found = serve(no_gpu(float64="by design"), first, by_sklearn(lambda: 7), requested="gpu")
    assert found == (7, [("cpu", "float64"), ("cpu", "precision")], [])
    with pytest.raises(PrecisionLost):
        serve(no_gpu("none"), first)


def test_a_routes_own_error_is_the_callers():
    with pytest.raises(ValueError, match="bad input"):
        serve(raising(ValueError("bad input")), by_sklearn(lambda: 7, LARGE))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_the_next_route_gets_the_same_draws(make):
    def draw_and_fail(_):
        generator.random()
        raise DeviceLostError("gone")

    generator = make(0)
    routes = Route("gpu", LARGE, draw_and_fail), by_sklearn(generator.random, LARGE)
    assert serve(*routes, random_state=generator)[0] == make(0).random()


def test_a_strict_fault_outlasts_code_that_swallows_errors():
    def swallow():
        with pytest.raises(scrygpu.DeviceError):
            serve(raising(DeviceLostError("gone")), by_sklearn(lambda: 7, LARGE))

    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match="gone"):
        heeding_faults(swallow)


def test_a_decision_is_still_three_values_and_has_its_seconds(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", iter([1.0, 3.5]).__next__)
    _, decision = execute(Op("fit"), [no_gpu("why"), by_sklearn(lambda: 7)], "auto")
    monkeypatch.undo()
    for own in (decision, pickle.loads(pickle.dumps(decision))):
        assert own == ("fit", "cpu", "why; using scikit-learn")
        assert (own.code, own.seconds) == ("unsupported", 2.5)
