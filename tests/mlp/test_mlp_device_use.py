"""What a GPU fit may dispatch, move and hold, and how it copes with data that does not fit."""

import gc

import numpy as np
import pytest
from mlp_support import (
    TOLERANCE,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    pair,
    parameters,
    sample_weights,
)
from numpy.testing import assert_allclose

import scrygpu
from scrygpu._runtime.profile_record import COUNTERS

pytestmark = [UNCONVERGED, pytest.mark.usefixtures("gpu")]
each_way_to_train = pytest.mark.parametrize(
    "params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str
)


@pytest.fixture(autouse=True)
def no_fallbacks():
    gc.collect()  # what earlier tests left on the device would count against memory_limit
    with scrygpu.config_context(strict=True):
        yield


def profiled(call, *args):
    with scrygpu.profile() as p:
        call(*args)
    return p


def one_more_epoch(X, y, **params):
    short, long = (
        profiled(ours("multiclass", "gpu", max_iter=epochs, **params).fit, X, y)
        for epochs in (2, 3)
    )
    return {name: getattr(long, name) - getattr(short, name) for name in COUNTERS}


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("hidden", [(), (7,), (7, 6, 5)], ids=str)
def test_an_epoch_is_few_dispatches_one_submit_and_one_readback(hidden, solver):
    X, y = data("multiclass", rows=630, features=40)
    epoch = one_more_epoch(X, y, hidden_layer_sizes=hidden, solver=solver)
    steps, layers = 20, len(hidden) + 1
    assert steps * layers < epoch["dispatches"] <= steps * (3 * layers + 3)
    assert epoch["submits"] == epoch["readbacks"] == 1
    assert epoch["bytes_uploaded"] < 2 * 4 * len(X)  # the order of the rows, and step settings
    assert epoch["bytes_downloaded"] <= 16 * steps


def test_early_stopping_shares_the_epochs_readback():
    X, y = data("multiclass", rows=630, features=40)
    epoch = one_more_epoch(X, y, early_stopping=True)
    assert epoch["readbacks"] == 1
    assert epoch["bytes_uploaded"] < 2 * 4 * len(X)
    assert epoch["bytes_downloaded"] < 4 * 63 * 3 + 16 * 20  # held-out outputs, and step losses


@each_way_to_train
def test_the_data_goes_up_once(params):
    X, y = data("multiclass", rows=630, features=200)
    p = profiled(ours("multiclass", "gpu", **params).fit, X, y)
    assert 4 * X.size < p.bytes_uploaded < 1.2 * 4 * X.size
    assert p.bytes_downloaded < 0.2 * 4 * X.size


def test_prediction_is_one_dispatch_a_layer_and_one_readback():
    X, y = data("multiclass", rows=630)
    model = ours("multiclass", "gpu", hidden_layer_sizes=(7, 5), max_iter=1).fit(X, y)
    p = profiled(model.predict, X)
    assert (p.dispatches, p.submits, p.readbacks) == (3, 1, 1)
    assert p.bytes_downloaded == 4 * 630 * 3


@each_way_to_train
def test_a_fitted_model_holds_no_device_memory(gpu, params):
    X, y = data("multiclass")
    before = gpu.held_bytes
    gc.disable()  # the memory must come back at once, and not at some later collection
    try:
        model = ours("multiclass", "gpu", **params).fit(X, y)
        model.predict(X)
        assert gpu.held_bytes <= before
    finally:
        gc.enable()


def check_large_fit(task, **params):
    """Fit 300 × 40 values, and compare with scikit-learn. Return the profile."""
    (X, y), weights = data(task, rows=300, features=40), sample_weights(300)
    got, want = pair(task, "gpu", max_iter=3, validation_fraction=0.4, **params)
    with scrygpu.profile() as p:
        assert_same_fit(got.fit(X, y, weights), want.fit(X, y, weights), X, TOLERANCE["gpu"])
    assert {decision.device for decision in p.decisions} == {"gpu"}
    return p


@each_way_to_train
@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
def test_data_beyond_the_memory_limit_is_streamed(gpu, task, params):
    limit = gpu.held_bytes + 30_000
    with scrygpu.config_context(memory_limit=limit):
        p = check_large_fit(task, **params)
    assert p.bytes_uploaded > 3 * 4 * 300 * 40
    assert gpu.held_bytes <= limit


def test_streaming_stays_under_the_limit_and_changes_no_bit(gpu):
    X, y = data("multiclass", rows=300, features=40)
    resident = ours("multiclass", "gpu").fit(X, y)
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 30_000), scrygpu.profile() as p:
        others = p.peak_device_bytes
        streamed = ours("multiclass", "gpu").fit(X, y)
    assert p.peak_device_bytes - others <= 30_000 < 4 * X.size
    assert streamed.loss_curve_ == resident.loss_curve_
    assert (parameters(streamed) == parameters(resident)).all()


@each_way_to_train
def test_data_beyond_one_binding_still_goes_up_once(gpu, params, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", 5000)
    p = check_large_fit("multiclass", **params)
    assert p.bytes_uploaded < 2.5 * 4 * 300 * 40  # once to fit, and once to predict


@each_way_to_train
def test_a_network_beyond_the_memory_limit_falls_back(gpu, params):
    X, y = data("multiclass")
    got, want = pair("multiclass", "gpu", **params)
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 100):
        with pytest.raises(scrygpu.DeviceError, match="does not fit in device memory"):
            got.fit(X, y)
        with (
            scrygpu.config_context(strict=False),
            pytest.warns(scrygpu.FallbackWarning, match="does not fit in device memory"),
        ):
            assert_same_fit(got.fit(X, y), want.fit(X, y), X, TOLERANCE["cpu"])
    assert got.device_ == "cpu"


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_data_beyond_a_real_binding(gpu, solver, monkeypatch):
    # 128 MiB is WebGPU's default and Mesa's limit. Larger limits would take gigabytes to pass.
    monkeypatch.setattr(gpu, "max_elements", min(gpu.max_elements, 2**25))
    X = np.random.default_rng(0).standard_normal((gpu.max_elements // 500 + 3000, 500), np.float32)
    y = X[:, 0] - X[:, -1]
    got, want = pair("regression", "gpu", solver=solver, batch_size=4000, max_iter=2)
    assert profiled(got.fit, X, y).bytes_uploaded < 1.1 * X.nbytes
    want.fit(X.astype(np.float64), y)
    assert_allclose(got.loss_, want.loss_, TOLERANCE["gpu"])
    assert_allclose(got.predict(X), got.to_sklearn().predict(X), atol=TOLERANCE["gpu"])
