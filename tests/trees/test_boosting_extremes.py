"""Scales and fits at which float32 or fixed point could lose what scikit-learn keeps."""

import numpy as np
import pytest
from boosting_support import bits, check_parity, fit_both, model, table, trees, weights
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import scrygpu

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.slow]
RECORDS_LOSS = {"early_stopping": True, "validation_fraction": None}


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e30, 0), (1e-30, 0), (1e6, -1e14)])
def test_offset_and_scale_of_y(scale, offset):
    X, y = table()
    check_parity("squared", X, y * scale + offset, **RECORDS_LOSS)


@pytest.mark.parametrize("loss", ["squared", "binary"])
@pytest.mark.parametrize("scale", [1e-30, 1e-7, 3e-5, 1e25])
def test_scale_of_weights(loss, scale):
    check_parity(loss, *table(loss), weights() * scale, max_features=0.8, **RECORDS_LOSS)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("sentinel", [1e15, 1e37])
def test_a_target_without_weight_counts_for_nothing(loss, sentinel):
    X, y = table(loss)
    y = np.where(weights() > 0, y * 1e-6, sentinel)
    check_parity(loss, X, y, weights() * 1e3, **RECORDS_LOSS)


def test_an_outlier_leaves_the_other_rows_their_precision():
    X, y = table()
    X[0, 4], y[0] = 99, 1e9
    options = {"learning_rate": 1.0, "min_samples_leaf": 1, "max_iter": 6, "max_leaf_nodes": 2}
    ours, theirs = fit_both("squared", X, y, **options)
    errors = [np.mean((own.predict(X) - y)[1:] ** 2) for own in (ours, theirs)]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)


def test_an_outlier_that_would_drown_the_other_rows_falls_back():
    X, y = table()
    X[0, 4], y[0] = 99, 1e18
    options = {"learning_rate": 1.0, "min_samples_leaf": 1, "max_iter": 6}
    with pytest.warns(scrygpu.FallbackWarning, match="outlier"):
        ours = model(**options).fit(X, y)
    assert bits(ours) == bits(model(device=None, **options).fit(X, y))


def test_targets_that_are_mostly_next_to_nothing_have_no_outlier():
    X, signal = table()
    check_parity("squared", X, np.exp(-50 * signal**2))


@pytest.mark.parametrize("kind", ["rare", "huge", "narrow", "tiny", "skewed"])
def test_poisson_counts(kind):
    X, signal = table()
    rng = np.random.default_rng(0)
    y = {
        "rare": rng.poisson(0.05 * np.exp(signal / 2)),
        "huge": rng.poisson(1e14 * np.exp(signal / 2)) * (signal > -1),
        "narrow": rng.poisson(1e9 + 1e5 * signal),
        "tiny": 1e-4 * np.exp(signal / 2),
        "skewed": rng.poisson(np.exp(2 * signal)),
    }[kind]
    check_parity("poisson", X, y, max_leaf_nodes=4, max_iter=2, **RECORDS_LOSS)


@pytest.mark.parametrize("loss", ["squared", "poisson", "binary"])
@pytest.mark.parametrize("rows", [1, 2, 100])
def test_one_target_value(loss, rows):
    X, y = table(rows=rows)[0], np.full(rows, 3)
    ours, theirs = fit_both(loss, X, y, min_samples_leaf=1)
    assert_allclose(ours._raw_predict(X), theirs._raw_predict(X), rtol=1e-12)
    assert_allclose(ours.predict(X), y)


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_separable_classes(loss):
    X = np.c_[np.arange(300) // 10]
    y = X[:, 0] // (15 if loss == "binary" else 10)
    ours, theirs = fit_both(loss, X, y, max_iter=60, learning_rate=0.5, max_leaf_nodes=3)
    assert_array_equal(ours.predict(X), y)
    losses = [log_loss(y, own.predict_proba(X)) for own in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert len(trees(ours)[-1].nodes) == len(trees(theirs)[-1].nodes) == 1


@pytest.mark.parametrize("loss", ["squared", "poisson", "binary", "multiclass"])
@pytest.mark.parametrize("rate", [1e9, 1e300])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverging_fit_starts_again_in_scikit_learn(loss, rate):
    X, y = table(loss)
    options = {"learning_rate": rate, "max_features": 0.5, **RECORDS_LOSS}
    with pytest.warns(scrygpu.FallbackWarning, match="grew beyond"):
        ours = model(loss, **options).fit(X, y)
    theirs = model(loss, None, **options).fit(X, y)
    assert ours.device_ == "cpu"
    assert_array_equal(ours._raw_predict(X), theirs._raw_predict(X))
    assert_array_equal(ours.train_score_, theirs.train_score_)


@pytest.mark.parametrize("iterations", [1, 2])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_rate_past_float32_is_not_recorded_as_an_infinite_loss(iterations):
    X, y = table("poisson")
    options = {"learning_rate": 40.0, "max_iter": iterations, **RECORDS_LOSS}
    with pytest.warns(scrygpu.FallbackWarning, match="grew beyond"):
        ours = model("poisson", **options).fit(X, y)
    theirs = model("poisson", None, **options).fit(X, y)
    assert np.isfinite(theirs.train_score_[1])
    assert_array_equal(ours.train_score_, theirs.train_score_)


@pytest.mark.parametrize("loss", ["poisson", "binary", "multiclass"])
def test_overshooting_steps(loss):
    X, y = table(loss)
    pair = fit_both(loss, X, y, learning_rate=3.0, max_leaf_nodes=3, **RECORDS_LOSS)
    assert_allclose(*(own.train_score_ for own in pair), rtol=1e-3)


@pytest.mark.parametrize("params", [{"learning_rate": 1e-12}, {"l2_regularization": 1e14}], ids=str)
def test_leaves_below_one_step_still_tell_the_classes_apart(params):
    X, signal = table()
    pair = fit_both("binary", X, signal > np.median(signal), max_iter=1, **params)
    assert_allclose(*(own.decision_function(X) for own in pair), rtol=1e-5)


def test_a_fit_that_diverges_slowly_stays_on_the_gpu():
    check_parity("squared", *table(), learning_rate=2.5, max_iter=4, max_leaf_nodes=3)
