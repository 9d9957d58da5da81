"""Overflow in mid-fit, hand-edited models and subclasses."""

import tracemalloc
import warnings

import numpy as np
import pytest
from mlp_support import UNCONVERGED, data, digits, pair
from numpy.testing import assert_allclose
from sklearn import neural_network as plain
from sklearn.base import BaseEstimator
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

import scrygpu


@UNCONVERGED
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("solver", "shrink"), [("adam", 1), ("adam", 2), ("lbfgs", 1)])
@pytest.mark.slow
def test_a_fit_that_outgrows_float32_is_done_again_on_the_cpu(gpu, solver, shrink):
    wine, _ = load_wine(return_X_y=True)
    X, y = wine[:, 1:] / shrink, wine[:, 0]
    params = {"loss": "poisson", "solver": solver, "random_state": 0, "max_iter": 5}
    want = scrygpu.MLPRegressor(device="cpu", **params).fit(X, y)
    with scrygpu.profile() as p, pytest.warns(scrygpu.FallbackWarning, match="float32's range"):
        got = scrygpu.MLPRegressor(device="gpu", **params).fit(X, y)
    assert p.dispatches > 0
    assert (got.device_, got.n_iter_) == ("cpu", want.n_iter_)
    assert got.loss_ == want.loss_


@UNCONVERGED
def test_an_epsilon_below_float32s_range_still_trains(device):
    X, y = data("regression")
    got, want = pair("regression", device, epsilon=1e-50, activation="tanh")
    got.fit(X.astype(np.float32), y)
    assert_allclose(got.loss_curve_, want.fit(X, y).loss_curve_, rtol=1e-4)
    assert isinstance(got.loss_, np.floating)


@UNCONVERGED
@pytest.mark.parametrize("out_activation", ["relu", "tanh"])
def test_a_hand_edited_model_predicts(device, out_activation):
    X, y = data("regression")
    got, want = (model.fit(X, y) for model in pair("regression", device))
    for model in (got, want):
        model.out_activation_ = out_activation
        model.coefs_ = tuple(model.coefs_)
        model.intercepts_ = [bias.tolist() for bias in model.intercepts_]
    assert_allclose(got.predict(X), want.predict(X), atol=1e-4)


def test_a_filter_on_scikit_learns_modules_still_applies():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
        assert scrygpu.MLPRegressor(max_iter=1).fit(*data("regression")).n_iter_ == 1


def test_subclasses_convert_only_if_they_answer_alike():
    class Mixin(BaseEstimator):
        pass

    class Mixed(Mixin, scrygpu.MLPRegressor):
        pass

    class Shifted(scrygpu.MLPRegressor):
        def predict(self, X):
            return super().predict(X) + 2

    assert type(Mixed().to_sklearn()) is plain.MLPRegressor
    with pytest.raises(TypeError, match="Shifted overrides predict"):
        Shifted().to_sklearn()


@UNCONVERGED
def test_a_deep_network_predicts_in_less_memory_than_scikit_learns():
    X, y = digits()
    peaks = []
    for model in pair("multiclass", "cpu", hidden_layer_sizes=(200,) * 8, max_iter=1):
        model.fit(X[:100], y[:100])
        tracemalloc.start()
        model.predict(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < peaks[1]
