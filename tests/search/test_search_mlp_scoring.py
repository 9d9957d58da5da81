"""A search leaves its networks on the GPU, unless something will look at them."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from search_parity import (
    FAILING_FITS,
    UNCONVERGED,
    assert_same_results,
    classifier,
    compare,
    problem,
    profiled,
    regressor,
)
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import scrygpu
from scrygpu._algorithms.mlp import scoring as _scoring
from scrygpu._runtime.driver import Driver
from scrygpu._runtime.errors import DeviceLostError, DeviceMemoryError, ShaderError

pytestmark = [UNCONVERGED, pytest.mark.usefixtures("gpu"), pytest.mark.slow]
X, y, z = problem()
ALPHAS = {"alpha": [0.01, 3.0]}
SPLIT = [(np.arange(64), np.arange(64, 91))]
WIDE = {"hidden_layer_sizes": (400,)}
WIDE_BYTES = 4 * (400 * (5 + 1 + 4) + 3)  # rows of three outputs are padded to four
# The last model goes on in a trainer of its own.
STAGGERED = [{"max_iter": [1], "random_state": range(7)}, {"max_iter": [3]}]


@pytest.mark.parametrize(("scoring", "per_row"), [(None, 1), ("f1_macro", 1), ("neg_log_loss", 3)])
def test_weights_go_up_once_and_only_answers_come_back(scoring, per_row):
    p = profiled(classifier("gpu", **WIDE), STAGGERED, X, y, cv=SPLIT, scoring=scoring)
    answers = 8 * 27 * per_row * 4
    # Beside them come each step's loss, and the largest magnitudes.
    assert answers < p.bytes_downloaded < answers + 600
    assert 8 * WIDE_BYTES < p.bytes_uploaded < 8.9 * WIDE_BYTES


def test_a_pipeline_that_stops_early_keeps_its_weights_on_the_device():
    model = make_pipeline(StandardScaler(), classifier("gpu", early_stopping=True, **WIDE))
    grid = {"mlpclassifier__learning_rate_init": [0.001, 0.3]}
    assert profiled(model, grid, X, y, return_train_score=True).bytes_downloaded < WIDE_BYTES
    compare("gpu", model, grid, X, y, scoring="neg_log_loss")


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_rebuilt_trainer_scores_the_best_weights(scoring):
    grid = [
        {"max_iter": [1, 2], "early_stopping": [False, True], "random_state": [0, 1]},
        {"max_iter": [9], "early_stopping": [False, True]},
    ]
    model = classifier("gpu", learning_rate_init=0.2)
    compare("gpu", model, grid, X, y, cv=SPLIT, scoring=scoring)


def test_early_stopping_that_never_improves_scores_the_initial_weights():
    model = classifier("gpu", early_stopping=True)
    grid = {"scoring": [None, lambda *_: np.nan]}
    compare("gpu", model, grid, X, y, cv=SPLIT, scoring="neg_log_loss")


def test_a_callable_scorer_gets_the_whole_model():
    def resumed(model, X, y):
        model = pickle.loads(pickle.dumps(model))
        return model.partial_fit(X, y).predict_proba(-X)[0, 0]

    compare("gpu", classifier("gpu", batch_size=20), STAGGERED, X, y, cv=SPLIT, scoring=resumed)


def test_callbacks_get_the_trained_weights():
    class Weights:
        max_propagation_depth = None

        def setup(self, estimator, context):
            pass

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if isinstance(estimator, scrygpu.MLPClassifier) and context.task_name != "epoch":
                seen.append(copy.deepcopy(fitted_estimator.coefs_[0]))

    seen = []
    search = scrygpu.GridSearchCV(classifier("gpu"), ALPHAS, cv=SPLIT, refit=False)
    search.set_callbacks(Weights()).fit(X, y)
    alone = [classifier("gpu", alpha=a).fit(X[:64], y[:64]).coefs_[0] for a in ALPHAS["alpha"]]
    assert_allclose(seen, alone, atol=1e-5)


@pytest.mark.parametrize("kind", [classifier, regressor])
def test_a_model_whose_outputs_overflow_predicts_for_itself(kind):
    far = np.float32(np.r_[X[:90], np.full((1, 5), 3e38) * [1, -1, 1, -1, 1]])
    model = kind("gpu", activation="identity", learning_rate_init=1.0)
    scoring = make_scorer(lambda _, predicted: np.median(predicted[:-1]))
    with np.errstate(all="ignore"), scrygpu.profile() as p:
        scrygpu.GridSearchCV(model, ALPHAS, cv=SPLIT, scoring=scoring, refit=False).fit(far, y)
        assert any(decision.op.endswith(".predict") for decision in p.decisions)
        compare("gpu", model, ALPHAS, far, y, cv=SPLIT, scoring=scoring)


@FAILING_FITS
def test_a_diverged_float32_model_fails_alone():
    grid = {"learning_rate_init": [0.01, 1e30]}
    model, narrow = regressor("gpu", solver="sgd"), np.float32(X)
    got, _ = compare("gpu", model, grid, narrow, z[:, 0], cv=SPLIT, error_score=-77)
    assert (got.cv_results_["mean_test_score"] == -77).tolist() == [False, True]


def test_rows_that_could_not_be_prepared_are_predicted_from_the_weights():
    calls = []

    def fails_once(rows):
        calls.append(len(rows))
        if calls.count(27) == 1 and len(rows) == 27:
            raise OSError("Not this time.")
        return rows

    model = make_pipeline(FunctionTransformer(fails_once), classifier("gpu"))
    compare("gpu", model, {"mlpclassifier__alpha": [0.01, 3.0]}, X, y, cv=SPLIT)


def test_without_room_to_score_the_weights_come_back(monkeypatch):
    def crowded(*_):
        raise DeviceMemoryError("There is no room.")

    monkeypatch.setattr(_scoring, "ForwardPass", crowded)
    compare("gpu", classifier("gpu"), STAGGERED, X, y, cv=SPLIT, scoring="neg_log_loss")


def test_memory_does_not_pile_up_over_batches(gpu):
    def peak(activations):
        gc.collect()
        grid = ALPHAS | {"activation": activations}
        return profiled(classifier("gpu", **WIDE), grid, X, y, cv=SPLIT).peak_device_bytes

    gc.collect()
    before = gpu.held_bytes
    assert peak(["relu", "tanh", "logistic"]) == peak(["relu"])
    assert gpu.held_bytes == before


@FAILING_FITS
@pytest.mark.parametrize(
    ("estimator", "grid", "kernel"),
    [
        (classifier("gpu"), ALPHAS, None),
        (classifier("gpu"), ALPHAS, "reduce"),
        (classifier("gpu"), {"alpha": [0.1]}, None),
        (scrygpu.Ridge(device="gpu"), ALPHAS, None),
        (scrygpu.KNeighborsClassifier(device="gpu"), {"n_neighbors": [3, 9]}, None),
    ],
    ids=["training", "scoring", "alone", "ridge", "neighbours"],
)
@pytest.mark.parametrize(
    "fault", [ShaderError("It gave up.", "any"), DeviceLostError("It gave up.")], ids=type
)
def test_after_a_fault_the_cpu_finishes(monkeypatch, estimator, grid, kernel, fault):
    def search(model):
        return scrygpu.GridSearchCV(model, grid, cv=SPLIT, refit=False).fit(X, y)

    def failing(driver, code, *args):
        if kernel in (None, code.name):
            raise copy.copy(fault)
        return prepare(driver, code, *args)

    search(estimator)  # which also has the adapter checked
    want, prepare = search(copy.copy(estimator).set_params(device="cpu")), Driver.prepare
    monkeypatch.setattr(Driver, "prepare", failing)
    with (
        scrygpu.config_context(strict=False),
        pytest.warns(scrygpu.FallbackWarning, match="It gave up"),
    ):
        assert_same_results(search(estimator), want, 1e-9)
    with (
        scrygpu.config_context(strict=True),
        pytest.raises(scrygpu.DeviceError, match="It gave up"),
    ):
        search(estimator)


def test_a_rejected_scoring_kernel_keeps_the_training(monkeypatch):
    def failing(driver, code, *args):
        if code.name == "reduce":
            raise ShaderError("It gave up.", "any")
        return prepare(driver, code, *args)

    profiled(classifier("gpu"), ALPHAS, X, y, cv=SPLIT)  # which has the adapter checked
    prepare = Driver.prepare
    monkeypatch.setattr(Driver, "prepare", failing)
    with scrygpu.config_context(strict=False), pytest.warns(scrygpu.FallbackWarning):
        p = profiled(classifier("gpu"), ALPHAS, X, y, cv=SPLIT)
    assert [d[:2] for d in p.decisions if "batch of" in d.op] == [
        ("MLPClassifier.fit (batch of 2)", "gpu"),
        ("MLPClassifier.predict (batch of 2)", "gpu"),
        ("MLPClassifier.predict (batch of 2)", "cpu"),
    ]
