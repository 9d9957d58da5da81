"""The ensembles learn, stop early, weigh rows, and keep to their share of a GPU."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from tabular_support import TINY, table
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu import TabularMLPClassifier, TabularMLPRegressor
from scrygpu._algorithms.tabular.members import rotating_splits
from scrygpu._algorithms.tabular.training import cycles
from scrygpu._runtime.gpu import GpuDevice

pytestmark = pytest.mark.filterwarnings("error::scrygpu.FallbackWarning")


@pytest.mark.slow
def test_the_defaults_beat_boosting_on_a_smooth_mixed_table():
    (X, y), (new, truth) = table(1000), table(1000, 1)
    ours = TabularMLPRegressor(random_state=0).fit(X, y).score(new, truth)
    X, new = (frame.astype({"colour": "category"}) for frame in (X, new))
    assert ours > HistGradientBoostingRegressor().fit(X, y).score(new, truth) > 0.9


def test_both_learn_and_predict_alike_on_either_device(device):
    (X, y), (new, truth) = table(400), table(200, 1)
    params = TINY | {"max_iter": 8, "learning_rate_init": 0.05, "device": device}
    labels = np.array(["low", "middle", "high"])
    regressor = TabularMLPRegressor(**params).fit(X, y)
    classifier = TabularMLPClassifier(**params).fit(X, labels[np.digitize(y, [0, 1])])
    assert regressor.device_ == classifier.device_ == device
    assert regressor.score(new, truth) > 0.8
    assert classifier.score(new, labels[np.digitize(truth, [0, 1])]) > 0.7
    stored = [
        pickle.loads(pickle.dumps(m)).set_params(device="cpu") for m in (regressor, classifier)
    ]
    assert_allclose(stored[0].predict(new, True), regressor.predict(new, True), atol=1e-5)
    assert_allclose(stored[1].predict_proba(new), classifier.predict_proba(new), atol=1e-5)


def test_the_spread_is_that_of_the_members():
    X, y = table(200)
    model, each = TabularMLPRegressor(**TINY | {"n_estimators": 3}).fit(X, 50 * y), []
    for member in range(3):
        alone = copy.copy(model)
        for name in ("coefs_", "intercepts_", "embeddings_"):
            setattr(alone, name, [x[member : member + 1] for x in getattr(model, name)])
        each.append(alone.predict(X))
    assert_allclose(model.predict(X, return_std=True), [np.mean(each, 0), np.std(each, 0)])


def test_each_member_ends_with_its_best_epoch_on_the_given_rows(device):
    (X, y), (held, truth) = table(120), table(60, 1)
    noise = np.random.default_rng(0).standard_normal(120)
    params = TINY | {"n_estimators": 1, "max_iter": 999, "weight_decay": 0, "device": device}
    model = TabularMLPRegressor(**params).fit(X, y + 2 * noise, X_val=held, y_val=truth)
    (curve,) = model.validation_loss_curve_
    assert model.n_iter_ in (24, 56, 120)
    assert curve.argmin() < model.n_iter_ / 2
    error = (model.predict(held) - truth) / (y + 2 * noise).std()
    assert_allclose(np.mean(error**2) / 2, curve.min(), 1e-4)


def test_cycles_double_and_fill_max_iter():
    assert [cycles(n) for n in (1, 15, 24, 120)] == [[1], [15], [8, 16], [8, 16, 32, 64]]


def test_members_hold_out_different_rows_of_every_class():
    labels = np.arange(1000) % 10 == 0
    splits = rotating_splits(labels, 10, 0.1, np.random.RandomState(0))
    assert_array_equal(np.sort(np.concatenate([split.held for split in splits])), range(1000))
    assert {(labels[split.held].sum(), len(split.train)) for split in splits} == {(10, 900)}
    many = rotating_splits(np.arange(1000.0), 32, 0.2, np.random.RandomState(0))
    assert len({split.held.tobytes() for split in many}) == 32


def test_a_handful_of_heavy_rows_get_their_whole_weight():
    model = TabularMLPClassifier(
        **TINY | {"max_iter": 8}, class_weight="balanced", early_stopping=False
    )
    model.fit(np.zeros((3000, 1)), np.arange(3000) < 6)
    assert_allclose(model.predict_proba([[0.0]]), 0.5, atol=0.03)


def test_weights_move_the_probabilities_and_a_weightless_row_has_no_say():
    (X, y), params = table(400), TINY | {"max_iter": 8}
    y = np.arange(400) % 4 == 0

    def chance(*data, **more):
        return TabularMLPClassifier(**params, **more).fit(*data).predict_proba(X)[:, 1]

    assert_allclose(chance(X, y).mean(), 0.25, atol=0.05)
    assert_allclose(chance(X, y, class_weight="balanced").mean(), 0.5, atol=0.05)
    assert_allclose(chance(X, y, np.where(y, 9e307, 1e307)).mean(), 0.75, atol=0.05)
    more = pd.concat([X, X.assign(size=-1.0, colour="mauve")]), np.r_[y, ~y], np.repeat([1, 0], 400)
    assert_array_equal(chance(*more), chance(X, y))


@pytest.mark.slow
def test_100_000_levels_are_learnt_with_no_one_hot_copy():
    levels = np.arange(400_000) % 100_000
    X, y = pd.DataFrame({"user": [f"u{i}" for i in levels]}), levels % 2
    TabularMLPClassifier(**TINY | {"max_iter": 999}).fit(X[:2000], y[:2000])  # loads Numba
    tracemalloc.start()
    model = TabularMLPClassifier(**TINY).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(X)
    assert model.score(X[:5000], y[:5000]) > 0.95


@pytest.mark.slow
def test_the_number_of_threads_changes_no_bit():
    (X, y), found = table(2000), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(TabularMLPRegressor(3, max_iter=30, random_state=0).fit(X, y).predict(X))
    assert_array_equal(*found)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_32_members_take_the_dispatches_of_one_and_an_epoch_one_readback():
    (X, y), counts = table(200), set()
    for members in (1, 32):
        totals = []
        for epochs in (1, 2):
            params = {"n_estimators": members, "max_iter": epochs, "early_stopping": False}
            with scrygpu.profile() as p:
                TabularMLPRegressor(**TINY | params, device="gpu").fit(X, y)
            totals.append((p.dispatches, p.readbacks))
        counts.add(tuple(np.subtract(totals[1], totals[0])))
    ((dispatches, readbacks),) = counts
    assert dispatches > 0
    assert readbacks == 1


@pytest.mark.slow
def test_the_costly_dispatches_of_a_default_step_fill_a_gpu(gpu, monkeypatch):
    bound, bind = [], GpuDevice.bind

    def noting(self, shader, tensors, params, groups, cost):
        bound.append((shader.name, groups, cost.flops))
        return bind(self, shader, tensors, params, groups, cost)

    monkeypatch.setattr(GpuDevice, "bind", noting)
    monkeypatch.setattr(GpuDevice, "run", lambda *_: None)
    monkeypatch.setattr(gpu, "rates", scrygpu._runtime.cost.GPU_RATES["discrete"])
    X = np.random.default_rng(0).standard_normal((5000, 30))
    TabularMLPClassifier(max_iter=1, device="gpu").fit(X, X[:, 0] > 0)
    costly = [(name, groups) for name, groups, flops in bound if flops > 5e6]
    assert {"matmul", "embed", "embed_backward"} <= {name for name, _ in costly}
    assert min(groups for _, groups in costly) >= 128, costly


@pytest.mark.slow
@pytest.mark.parametrize("limit", [400_000, 100_000])
def test_under_a_memory_limit_members_take_turns_and_rows_stream(gpu, limit):
    (X, y), params = (
        table(3000),
        TINY | {"n_estimators": 5, "max_iter": 1, "learning_rate_init": 1e-3},
    )
    want = TabularMLPRegressor(**params, device="cpu").fit(X, y)
    limit += gpu.held_bytes
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as p:
        got = TabularMLPRegressor(**params, device="gpu").fit(X, y)
        assert_allclose(got.predict(X[:300]), want.predict(X[:300]), atol=0.02)
    assert p.peak_device_bytes <= limit
    assert got.loss_curve_.shape == (5, 1)


def test_a_callback_sees_each_epochs_model_and_can_stop_the_fit(capsys):
    (X, y), seen = table(200), []

    class Stopper:
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if context.task_name == "epoch":
                seen.append(fitted_estimator.predict(X))
            return len(seen) == 2

    model = TabularMLPRegressor(**TINY, verbose=True).set_callbacks(Stopper()).fit(X, y)
    assert model.n_iter_ == len(seen) == capsys.readouterr().out.count("Epoch") == 2
    assert_array_equal(model.predict(X), seen[-1])


def test_a_search_over_a_pipeline_picks_the_better_candidate():
    X, y = table(300)
    grid = {"tabularmlpregressor__learning_rate_init": [1e-6, 0.05]}
    search = scrygpu.GridSearchCV(make_pipeline(TabularMLPRegressor(**TINY)), grid, cv=2).fit(X, y)
    assert search.best_index_ == 1
    with pytest.raises(TypeError, match="no estimator that equals a TabularMLPRegressor"):
        scrygpu.to_sklearn(search)
