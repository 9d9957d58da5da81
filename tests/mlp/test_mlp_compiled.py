"""The CPU's compiled steps: their results, their threads, and which jobs get them."""

import math
import sys

import numpy as np
import pytest
from mlp_support import (
    TASKS,
    UNCONVERGED,
    assert_same_fit,
    data,
    ours,
    pair,
    parameters,
    sample_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from test_mlp_cpu_path import count_denormals
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu._algorithms.mlp import compiled, schedule
from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.mlp import preparing
from support import run_python

pytestmark = UNCONVERGED
slow = pytest.mark.slow


@pytest.fixture
def compile_from(monkeypatch):
    """Set the epoch of the change, cut even tiny steps up, and check that compiled steps ran."""
    bursts, run = [], compiled.CompiledSteps.run
    monkeypatch.setattr(compiled.CompiledSteps, "run", lambda *a: bursts.append(run(*a)))
    small = {"TILE": 128, "_TILE_COLUMNS": 16, "_FEWEST_ROWS": 4, "_LEAST_WORK": 1}
    for name, value in (small | {"_MOST_BLOCKS": 4, "_FORWARD_COLUMNS": 16}).items():
        monkeypatch.setattr(schedule, name, value)
    monkeypatch.setattr(schedule, "_WIDE_LAYER", 1000)

    def choose(epoch):
        monkeypatch.setattr(preparing, "first_compiled_epoch", lambda *_: epoch)

    choose(0)
    yield choose
    assert bursts


@slow
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": (40, 35, 3)},
        {"activation": "tanh", "solver": "sgd", "learning_rate": "invscaling"},
        {"activation": "logistic", "solver": "sgd", "nesterovs_momentum": False, "batch_size": 1},
        {"activation": "identity", "early_stopping": True, "batch_size": 81},
        {"hidden_layer_sizes": (), "shuffle": False},
    ],
    ids=str,
)
def test_they_give_scikit_learns_model(compile_from, task, params):
    X, y = data(task)
    got, want = (model.fit(X, y) for model in pair(task, "cpu", **params))
    assert_same_fit(got, want, X, 1e-9)


@slow
@pytest.mark.parametrize(
    "params",
    [
        {"loss": "absolute_error"},
        {"loss": "huber", "solver": "adamw", "weight_decay": 0.3},
        {"loss": "quantile", "quantile": 0.8, "learning_rate": "cosine"},
    ],
    ids=str,
)
def test_they_take_over_from_numpy_after_any_epoch(compile_from, params):
    (X, y), weights, fits = data("multioutput"), sample_weights(), []
    weights[32:64] = 0
    for epoch in (math.inf, 0, 2):
        compile_from(epoch)
        fits.append(ours("multioutput", "cpu", shuffle=False, **params).fit(X, y, weights))
    for model in fits[1:]:
        assert_same_fit(model, fits[0], X, 1e-9)


def unsorted_csr(X):
    flipped = sparse.csr_array(X[:, ::-1])
    columns = X.shape[1] - 1 - flipped.indices
    return sparse.csr_array((flipped.data, columns, flipped.indptr), X.shape)


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


@slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        read_only,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        sparse.csc_matrix,
        unsorted_csr,
    ],
)
def test_rows_may_come_in_any_form(compile_from, form, dtype, tolerance):
    X, y = data("multiclass", features=30)
    X = (X * (X > 0.5)).astype(dtype)
    X[3] = 0
    got, want = pair("multiclass", "cpu", hidden_layer_sizes=(40,), activation="tanh")
    assert_same_fit(got.fit(form(X), y), want.fit(X, y), X, tolerance)


@slow
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
@pytest.mark.parametrize("scale", [1e-9, 1e4])
def test_activations_hold_far_from_one(compile_from, activation, scale):
    X, y = data("binary")
    got, want = pair(
        "binary", "cpu", activation=activation, solver="sgd", max_iter=1, batch_size=90
    )
    assert_allclose(parameters(got.fit(X * scale, y)), parameters(want.fit(X * scale, y)), 1e-9)
    assert_allclose(got.loss_, want.loss_, 1e-6)


@slow
def test_divergence_gets_scikit_learns_error(compile_from):
    X, y = data("regression")
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        ours("regression", "cpu", solver="sgd", learning_rate_init=1e30).fit(X, y)


@slow
def test_threads_and_searches_change_no_bit(compile_from):
    X, y = data("multiclass", rows=200, features=30)
    X, model = X.astype(np.float32), ours("multiclass", "cpu", hidden_layer_sizes=(40, 35))
    fits = []
    for threads in (1, 2, 7):
        with threadpool_limits(threads):
            fits.append(
                scrygpu.cross_validate(
                    model, X, y, cv=3, return_estimator=True, return_indices=True
                )
            )
            rows = fits[0]["indices"]["train"][0]
            alone = model.fit(X[rows], y[rows])
        for got, want in zip(fits[-1]["estimator"], fits[0]["estimator"], strict=True):
            assert_array_equal(parameters(got), parameters(want))
        assert_array_equal(parameters(alone), parameters(fits[0]["estimator"][0]))
        assert alone.loss_curve_ == fits[0]["estimator"][0].loss_curve_


@slow
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_dead_units_leave_no_denormals(compile_from, solver):
    X, y = (array.astype(np.float32) for array in data("regression", rows=200))
    params = {"batch_size": 4, "momentum": 0.6, "beta_1": 0.6, "beta_2": 0.7}
    model = ours("regression", "cpu", solver=solver, **params).partial_fit(X, y)
    model.intercepts_[0][:3] = -100
    assert not any(count_denormals(model.partial_fit(X, y)) for _ in range(6))


def first_epoch(widths, rows, epochs, fits=1, batch_size=200, **options):
    architecture = Architecture(widths, "relu", "softmax", **options)
    problem = Problem(architecture, np.empty(0), np.empty(0), None, np.dtype(np.float32))
    return compiled.first_compiled_epoch(problem, rows, batch_size, epochs, fits)


def test_only_a_job_that_repays_loading_gets_them():
    large, small = (784, 256, 128, 10), (64, 100, 10)
    assert first_epoch(large, 60_000, (5, 5)) == 0
    assert first_epoch(large, 60_000, (5, 5), dropout=(0.1, 0.1)) == math.inf
    assert first_epoch(small, 1797, (12, 200)) == math.inf
    assert first_epoch(small, 1797, (12, 200), fits=300) == 0
    assert 12 < first_epoch(large, 2000, (12, 200)) <= 100
    assert first_epoch((500, 512, 512, 10), 4000, (12, 200), batch_size=2000) == math.inf


def test_without_numba_numpy_goes_on_with_that_reason(monkeypatch):
    monkeypatch.setattr(preparing, "first_compiled_epoch", lambda *_: 1)
    monkeypatch.setitem(sys.modules, "numba", None)
    X, y = data("binary")
    with scrygpu.profile() as p:
        got, want = (model.fit(X, y) for model in pair("binary", "cpu"))
    assert sum("Numba cannot be imported" in own.reason for own in p.decisions) == 1
    assert_same_fit(got, want, X, 1e-9)


@pytest.mark.parametrize(
    ("seconds", "usual"),
    [({8: 9, 4: 5, 2: 2}, 2), ({8: 1, 4: 2}, 8)],
    ids=["crowded", "uneven tasks"],
)
def test_threads_give_way_only_while_that_is_faster(seconds, usual):
    throttle, used = compiled._Throttle(), []
    for _ in range(60):
        used.append(throttle.allow(8))
        throttle.record(seconds[used[-1]], is_crowded=used[-1] > 2)
    assert used.count(usual) > 45
    for _ in range(12):
        throttle.record(1 / throttle.allow(8), is_crowded=False)
    assert throttle.allow(8) == 8


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_numba_loads_late_and_survives_fork_and_ctrl_c():
    run_python("""
        import os, signal, sys, threading, warnings, numpy as np, scrygpu
        from threadpoolctl import threadpool_info, threadpool_limits
        from scrygpu._runtime import jit
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).random((1000, 100), np.float32)
        model = scrygpu.MLPRegressor(max_iter=3, random_state=0, device="cpu")
        model.fit(X, X[:, 0])
        assert "numba" not in sys.modules
        jit.LOAD_SECONDS = 0
        threadpool_limits(2)
        loss = model.fit(X, X[:, 0]).loss_
        assert "numba" in sys.modules
        if not (child := os.fork()):
            os._exit(int(model.fit(X, X[:, 0]).loss_ != loss))
        assert os.waitpid(child, 0)[1] == 0
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        model.set_params(max_iter=10**9, n_iter_no_change=10**9).fit(X, X[:, 0])
        assert model._optimizer.t >= 5 * model.n_iter_ and threading.active_count() <= 2
        assert {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"} <= {2}
    """)
