"""A batch of MLPs uses the device sparingly, and keeps its results when the device gives out."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from search_parity import (
    FAILING_FITS,
    UNCONVERGED,
    assert_same_results,
    classifier,
    compare,
    problem,
    profiled,
    record,
)
from sklearn.model_selection import GridSearchCV

import scrygpu
from scrygpu._algorithms.mlp import batch as _batch
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._runtime.errors import DeviceMemoryError

pytestmark = UNCONVERGED
slow = pytest.mark.slow
X, y, _ = problem()
ALPHAS = {"alpha": [0.01, 3.0]}
LOSS = {"scoring": "neg_log_loss"}


@pytest.mark.usefixtures("gpu")
def test_x_goes_up_once():
    wide, labels, _ = problem(600, 400)
    grid = ALPHAS | {"hidden_layer_sizes": [(2,), (3,)]}
    p = profiled(classifier("gpu", max_iter=1), grid, wide, labels, return_train_score=True)
    assert 4 * wide.size < p.bytes_uploaded < 1.3 * 4 * wide.size


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("stopping", [False, pytest.param(True, marks=slow)])
def test_an_epoch_of_a_hundred_models_has_the_dispatches_of_one(stopping):
    cv = [(np.arange(64), np.arange(64, 91))]

    def one_more_epoch(models):
        # With so small a rate and a tie in the score, only the first epoch has a best to keep.
        base = classifier("gpu", early_stopping=stopping, learning_rate_init=1e-9)
        grid = {"random_state": range(models)}
        short, long = (profiled(base.set_params(max_iter=n), grid, X, y, cv=cv) for n in (1, 2))
        return long.dispatches - short.dispatches, long.readbacks - short.readbacks

    assert one_more_epoch(100) == one_more_epoch(1) > (0, 0)


@FAILING_FITS
@pytest.mark.parametrize(
    ("room", "batched"), [(110_000, True), pytest.param(30_000, False, marks=slow)]
)
def test_batches_are_cut_to_the_memory_limit(gpu, monkeypatch, room, batched):
    wide, labels, _ = problem(300, 40)
    # The first candidates fail in mid-fit, and must give their memory back all the same.
    grid = [
        {"scoring": [lambda *_: 1 / 0], "early_stopping": [True], "random_state": [0, 1]},
        {"random_state": [0, 1], "early_stopping": [False, True]},
    ]

    def search():
        model = classifier("gpu", max_iter=2)
        return scrygpu.GridSearchCV(model, grid, cv=2, refit=False, **LOSS).fit(wide, labels)

    want = search()
    sizes, load = [], TrainingState.load

    def counted(state):
        sizes.append(len(state.runs))
        load(state)

    monkeypatch.setattr(TrainingState, "load", counted)
    gc.collect()
    limit = gpu.held_bytes + room
    with scrygpu.config_context(memory_limit=limit, strict=True), scrygpu.profile() as p:
        got = search()
    assert 0 < p.peak_device_bytes <= limit
    assert {decision.device for decision in p.decisions} == {"gpu"}
    assert max(sizes) in (range(2, 12) if batched else [1])
    assert np.isnan(got.cv_results_["mean_test_score"]).sum() == 2
    assert_same_results(got, want, 1e-5)


@slow
@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
def test_room_for_the_rows_but_for_no_wide_model(gpu):
    model, grid = classifier("gpu"), ALPHAS | {"hidden_layer_sizes": [(900,), (7,)]}
    options = {"cv": 2, "scoring": record, "refit": False, "error_score": "raise"}
    want = GridSearchCV(classifier("cpu"), grid, **options).fit(X, y)
    gc.collect()
    limit = gpu.held_bytes + 60_000
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as p:
        got = scrygpu.GridSearchCV(model, grid, **options).fit(X, y)
    assert 0 < p.peak_device_bytes <= limit
    fits = [d for d in p.decisions if d.op.startswith("MLPClassifier.fit")]
    assert sum("do not fit in GPU memory together" in d.reason for d in fits) == 1
    assert sum(d.device == "cpu" and "memory" in d.reason for d in fits) == 4
    assert (fits[-1].op, fits[-1].device) == ("MLPClassifier.fit (batch of 4)", "gpu")
    assert_same_results(got, want, 1e-4)


@slow
@pytest.mark.usefixtures("gpu")
def test_a_smaller_trainer_is_refused_after_most_models_have_stopped(monkeypatch):
    sizes = []

    def crowded(problem, runs, table):
        sizes.append(len(runs))
        if len(sizes) > 1:
            raise DeviceMemoryError("There is no room.")
        return Trainer(problem, runs, table)

    monkeypatch.setattr(_batch, "Trainer", crowded)
    grid = [{"max_iter": [1, 2], "early_stopping": [False, True]}, {"max_iter": [5]}]
    model = classifier("gpu", scoring="loss")
    compare("gpu", model, grid, X, y, cv=2, scoring=record, return_train_score=False)
    assert sizes == [10, 2]


@slow
@FAILING_FITS
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.filterwarnings("error::scrygpu.FallbackWarning")
def test_a_row_that_the_gpu_refuses_fails_only_its_own_folds(strict):
    rows, huge = np.arange(91), np.r_[X[:90], np.full((1, 5), 1e39)]
    cv = [(rows[30:], rows[:30]), (rows[:60], rows[60:]), (rows[:60], rows[60:90])]
    with scrygpu.config_context(strict=strict):
        got, _ = compare("gpu", classifier("gpu"), ALPHAS, huge, y, cv=cv, **LOSS)
    failed = [np.isnan(got.cv_results_[f"split{fold}_test_score"]).sum() for fold in range(3)]
    assert_array_equal(failed, [2, 2, 0])
