"""Early stopping on the user's own validation set, and by the user's own score."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from mlp_support import EVERYTHING, TOLERANCE, UNCONVERGED, data, ours, parameters, sample_weights
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu

pytestmark = UNCONVERGED


def fit(task, device, weights=None, **params):
    X, y = data(task, rows=130)
    model = ours(task, device, early_stopping=True, **params)
    model.fit(X[:90], y[:90], X_val=X[90:], y_val=y[90:], sample_weight_val=weights)
    return model, X[90:], y[90:]


@pytest.mark.parametrize("weights", [None, sample_weights(40)], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("task", "params", "equal"),
    [
        ("multiclass", {}, "accuracy"),
        ("multilabel", {}, "accuracy"),
        ("multioutput", {}, "r2"),
        ("binary", {"scoring": "roc_auc"}, "roc_auc"),
        ("multilabel", {"scoring": "f1_micro"}, "f1_micro"),
        ("multiclass", {"scoring": "loss"}, "neg_log_loss"),
        ("multiclass", EVERYTHING | {"scoring": "neg_log_loss"}, "neg_log_loss"),
        ("regression", {"scoring": "loss", "loss": "absolute_error"}, "neg_mean_absolute_error"),
        (
            "regression",
            {"loss": "quantile", "quantile": 0.9},
            metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_best_score_is_the_kept_models(device, task, params, equal, weights):
    model, X, y = fit(task, device, weights, **params)
    want = metrics.get_scorer(equal)(model, X, y, sample_weight=weights)
    assert model.t_ == 4 * 90
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert_allclose(model.best_validation_score_, want, TOLERANCE[device])


def test_a_callable_stops_training_and_picks_the_weights(device):
    seen = []

    def scoring(model, X, y, sample_weight):
        seen.append(model.predict(X[:5]))  # other rows, so the weights are fetched
        assert_allclose(sample_weight, sample_weights(40))
        return -abs(len(seen) - 2)

    params = EVERYTHING | {"scoring": scoring, "max_iter": 50, "n_iter_no_change": 2}
    model, X, _ = fit("regression", device, sample_weights(40), **params)
    assert model.validation_scores_ == [-1, 0, -1, -2, -3]
    assert_allclose(model.predict(X[:5]), seen[1], TOLERANCE[device])


@pytest.mark.parametrize(
    "scoring", ["neg_max_error", lambda model, X, y: -np.abs(model.predict(X) - y).max()]
)
def test_a_scorer_that_takes_no_weights_goes_without(scoring):
    want, *_ = fit("regression", "cpu", scoring=scoring)
    with pytest.warns(UserWarning, match="scoring takes no sample_weight"):
        got, *_ = fit("regression", "cpu", sample_weights(40), scoring=scoring)
    assert got.validation_scores_ == want.validation_scores_


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("given", [False, True])
def test_a_scorer_gets_frames_and_labels(device, given):
    X, y = data("multiclass")
    X, y = pd.DataFrame(X, columns=list("vwxyz")), pd.Series(np.array(list("abc"))[y])

    def scoring(model, X_val, y_val):
        assert list(y_val) == list(y[X_val.index])
        assert list(model.predict(X_val)) == list(model.predict(X_val.copy()))
        return model.score(X_val, y_val)

    extra = {"X_val": X[60:], "y_val": y[60:]} if given else {}
    got, want = (
        ours("multiclass", device, early_stopping=True, scoring=s).fit(X, y, **extra)
        for s in (scoring, None)
    )
    assert got.validation_scores_ == want.validation_scores_


FORMS = {"f4": np.float32, "f8": np.float64, "csr": sparse.csr_array, "list": np.ndarray.tolist}


@pytest.mark.parametrize("second", FORMS)
@pytest.mark.parametrize("first", ["f4", "f8", "csr"])
def test_the_two_sets_may_differ_in_form(device, first, second):
    X, y = data("regression")
    model = ours("regression", device, early_stopping=True, max_iter=2)
    model.fit(FORMS[first](X), y, X_val=FORMS[second](X[:50]), y_val=y[:50])
    assert_allclose(model.best_validation_score_, model.score(X[:50], y[:50]), atol=1e-4)


def test_sparse_multilabel_validation_targets():
    X, y = data("multilabel")
    model = ours("multilabel", "cpu", early_stopping=True)
    model.fit(X, sparse.csr_array(y), X_val=X, y_val=sparse.csr_array(y))
    assert model.best_validation_score_ == model.score(X, y)


def test_a_pipeline_transforms_and_routes_the_validation_set(device):
    (X, y), weights = data("multiclass"), sample_weights(30)
    got, want = (ours("multiclass", device, early_stopping=True, scoring="f1_macro") for _ in "ab")
    extra = {"y_val": y[60:], "sample_weight_val": weights}
    with sklearn.config_context(enable_metadata_routing=True):
        got.set_fit_request(X_val=True, y_val=True, sample_weight_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("mlp", got)], transform_input=["X_val"])
        pipeline.fit(9 * X[:60] + 5, y[:60], X_val=9 * X[60:] + 5, **extra)
    scaled = pipeline[0].transform(9 * X + 5)
    want.fit(scaled[:60], y[:60], X_val=scaled[60:], **extra)
    assert got.validation_scores_ == want.validation_scores_
    assert_allclose(parameters(got), parameters(want))


@pytest.mark.parametrize("scoring", [None, "loss", "neg_log_loss"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_epoch_with_every_option_is_one_readback(gpu, form, scoring):
    (X, y), counts = data("multiclass"), []
    params = EVERYTHING | {"class_weight": "balanced", "early_stopping": True, "scoring": scoring}
    for epochs in (1, 4):
        model = ours("multiclass", "gpu", **params, max_iter=epochs)
        with scrygpu.profile() as p:
            model.fit(form(X), y, X_val=form(X), y_val=y)
        counts.append(p.readbacks)
    assert counts == [2, 5]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_validation_set_beyond_the_memory_limit_is_streamed(gpu, form):
    X, y = data("regression", rows=3000)
    model = ours("regression", "gpu", early_stopping=True, max_iter=2)
    gc.collect()
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 30_000, strict=True):
        model.fit(form(X[:90]), y[:90], X_val=form(X), y_val=y)
    assert model.device_ == "gpu"
    assert_allclose(model.best_validation_score_, model.score(X, y), atol=TOLERANCE["gpu"])


@pytest.mark.parametrize("scoring", [None, "loss"])
def test_a_split_that_weighs_nothing_is_refused(scoring):
    model = ours("multiclass", "cpu", early_stopping=True, scoring=scoring)
    with pytest.raises(ValueError, match="zero for every row of the validation split"):
        model.fit(*data("multiclass"), sample_weight=np.arange(90) == 3)


@pytest.mark.parametrize("change", ["scoring", "y_val", "nothing"])
def test_a_warm_start_is_held_only_to_a_comparable_score(change):
    model, X_val, y_val = fit("multiclass", "cpu", warm_start=True, max_iter=20)
    model, old = pickle.loads(pickle.dumps(model)), model.best_validation_score_
    model.set_params(scoring="loss" if change == "scoring" else None, learning_rate_init=1e-9)
    model.fit(X_val, y_val, X_val=X_val, y_val=(y_val + (change == "y_val")) % 3)
    assert model.best_validation_score_ == max(model.validation_scores_[-model.n_iter_ :])
    assert (model.best_validation_score_ == old) == (change == "nothing")
    assert (model._no_improvement_count == model.n_iter_ - 1) == (change != "nothing")


@pytest.mark.parametrize("change", [{"loss": "absolute_error"}, {"dropout": 0.5}], ids=str)
def test_a_warm_start_is_held_only_to_a_comparable_loss(change):
    X, y = data("regression")
    model = ours("regression", "cpu", warm_start=True, max_iter=30).fit(X, y)
    model.set_params(**change, max_iter=3).fit(X, y)
    assert model.best_loss_ == min(model.loss_curve_[-3:])
    assert "_criteria" not in vars(model.to_sklearn())
