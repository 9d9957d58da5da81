"""What keeps the CPU path fast and small: no allocation in a step, and no denormals."""

import gc
import tracemalloc

import numpy as np
import pytest
from mlp_support import UNCONVERGED, assert_same_fit, data, digits, ours, pair, partial_fit

from scrygpu._algorithms.mlp.trainer import Trainer

pytestmark = UNCONVERGED


def traced(call, *args):
    """Return the bytes that a call leaves allocated, and its peak."""
    gc.collect()
    tracemalloc.start()
    try:
        call(*args)
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("multiclass", {}),
        ("multilabel", {"activation": "logistic", "solver": "sgd"}),
        ("multioutput", {"activation": "tanh"}),
        ("poisson", {"activation": "identity"}),
    ],
    ids=str,
)
def test_a_step_allocates_no_array(task, params, dtype, monkeypatch):
    # NumPy's own casting buffers are of a fixed size. Each layer's arrays here are far larger.
    X, y = data(task, rows=2048, features=256)
    trainers = []
    epoch = Trainer.epoch
    monkeypatch.setattr(Trainer, "epoch", lambda self: trainers.append(self) or epoch(self))
    params = params | {"hidden_layer_sizes": (256,), "batch_size": 512, "learning_rate_init": 1e-4}
    ours(task, "cpu", max_iter=1, **params).fit(X.astype(dtype), y, np.ones(len(X)))
    (trainer,) = trainers
    trainer.plan.cursors[:] = 0
    kept, peak = traced(trainer._steps[512].run, 4)
    assert kept < 4096
    assert peak < 2.2 * np.getbufsize() * np.dtype(dtype).itemsize


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": (100,)},
        {"hidden_layer_sizes": (256, 128)},
        {"hidden_layer_sizes": (256, 128), "solver": "sgd"},
        {"hidden_layer_sizes": (256, 128), "early_stopping": True},
        {"hidden_layer_sizes": (100,), "solver": "lbfgs"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_peak_memory_is_no_higher_than_scikit_learns(params, dtype):
    X, y = digits()
    X = X.astype(dtype)
    got, want = pair("multiclass", "cpu", batch_size="auto", max_iter=2, **params)
    for model in (got, want):
        model.fit(X[:300], y[:300])  # the first fit fills caches and imports modules
    assert traced(got.fit, X, y)[1] <= traced(want.fit, X, y)[1]
    assert traced(got.predict, X)[1] <= traced(want.predict, X)[1]


def count_denormals(model):
    state = vars(model._optimizer)
    moments = [array for name in ("ms", "vs", "velocities") for array in state.get(name, [])]
    values = np.abs(np.concatenate([array.ravel() for array in model.coefs_ + moments]))
    return np.count_nonzero((values > 0) & (values < np.finfo(values.dtype).tiny))


@pytest.mark.parametrize("steps_per_call", [1, 50])
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_dead_units_leave_no_denormals(solver, steps_per_call):
    X, y = (array.astype(np.float32) for array in data("regression", rows=4 * steps_per_call))
    # Quick forgetting reaches in hundreds of steps what the defaults reach in many thousands.
    params = {"batch_size": 4, "momentum": 0.6, "beta_1": 0.6, "beta_2": 0.7}
    got, want = pair("regression", "cpu", solver=solver, **params)
    counts = []
    for model in (got, want):
        model.partial_fit(X, y)
        model.intercepts_[0][:3] = -100
        calls = 300 // steps_per_call
        counts.append(max(count_denormals(model.partial_fit(X, y)) for _ in range(calls)))
    assert counts[0] == 0 < counts[1]


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, np.flipud])
@pytest.mark.parametrize("params", [{}, {"batch_size": 1}, {"early_stopping": True}], ids=str)
def test_unshuffled_rows_give_scikit_learns_model(task, form, params):
    X, y = data(task, rows=70)
    X, (got, want) = form(X), pair(task, "cpu", shuffle=False, max_iter=2, **params)
    assert_same_fit(got.fit(X, y), want.fit(X, y), X, 1e-9)


def test_unshuffled_rows_are_not_copied():
    X, y = data("regression", rows=500, features=1000)
    model = ours("regression", "cpu", shuffle=False, batch_size=500, max_iter=1).fit(X, y)
    assert traced(model.fit, X, y)[1] < X.nbytes / 4


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (X * np.inf, y),
        lambda X, y: (X, y * np.nan),
        lambda X, y: (X, y[1:]),
        lambda X, y: (X[:, 1:], y),
        lambda X, y: (X[:0], y[:0]),
    ],
)
def test_a_small_partial_fit_gets_scikit_learns_errors(task, spoil):
    (X, y), messages = data(task), []
    for model in pair(task, "cpu"):
        partial_fit(model, X, y)
        with pytest.raises(ValueError) as caught, np.errstate(invalid="ignore"):  # noqa: PT011
            model.partial_fit(*spoil(X, y))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.filterwarnings("ignore:Got `batch_size`")
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_stream_of_single_rows_gives_scikit_learns_model(task, dtype):
    X, y = data(task)
    got, want = pair(task, "cpu")
    for model in (got, want):
        partial_fit(model, X, y)
        for row in range(5):
            model.partial_fit(X[row : row + 1].astype(dtype), y[row : row + 1])
    assert_same_fit(got, want, X, 1e-6 if dtype == np.float32 else 1e-9)
