"""The added options among scikit-learn's tools, and what is refused."""

import pickle

import numpy as np
import pytest
from mlp_support import (
    EVERYTHING,
    LAYERS,
    TOLERANCE,
    UNCONVERGED,
    data,
    ours,
    outputs,
    parameters,
    partial_fit,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

pytestmark = UNCONVERGED
OPTIONS = {
    "multiclass": EVERYTHING | {"class_weight": "balanced", "dropout": [0.2, 0.1]},
    "regression": EVERYTHING | {"loss": "huber", "delta": 0.5},
}
each_task = pytest.mark.parametrize("task", OPTIONS)


@each_task
def test_fit_partial_fit_and_warm_start_take_the_same_steps(device, task):
    (X, y), params = data(task), OPTIONS[task] | {"shuffle": False}
    want, got = ours(task, device, **params).fit(X, y), ours(task, device, **params)
    for _ in range(4):
        got = pickle.loads(pickle.dumps(partial_fit(got, X, y)))
    assert_allclose(parameters(got), parameters(want), atol=TOLERANCE[device])
    for model in (got, want):
        model.set_params(warm_start=True).fit(X, y)
    assert len(got.loss_curve_) == 8
    assert_allclose(got.loss_curve_, want.loss_curve_, TOLERANCE[device])


@each_task
def test_a_clone_and_a_refit_repeat_the_fit(device, task):
    X, y = data(task)
    model = ours(task, device, **OPTIONS[task], early_stopping=True, scoring="loss").fit(X, y)
    want = parameters(model)
    assert_array_equal(parameters(clone(model).fit(X, y)), want)
    assert_array_equal(parameters(model.fit(X, y)), want)
    model.set_params(**ours(task, device).get_params()).fit(X, y)
    assert vars(model).keys() == vars(ours(task, device).fit(X, y)).keys()


def test_a_warm_start_moves_the_best_gains_along():
    X, y = data("regression")
    model = ours("regression", "cpu", **LAYERS, early_stopping=True, warm_start=True).fit(X, y)
    before = parameters(model)
    assert (parameters(model.fit(X, y)) != before).any()
    assert_array_equal(model.normalization_weights_, model._best_normalization_weights)


def test_partial_fit_takes_up_adamw_after_sgd():
    X, y = data("regression")
    model = ours("regression", "cpu", solver="sgd").fit(X, y)
    before = np.abs(model.coefs_[0]).sum()
    model.set_params(solver="adamw", weight_decay=50).partial_fit(X, y)
    assert np.abs(model.coefs_[0]).sum() < before / 4


def test_a_refit_forgets_the_moments_of_another_network():
    X, y = data("regression")
    got, want = ours("regression", "cpu").fit(X, y), ours("regression", "cpu")
    for model in (got, want):
        model.set_params(normalization="rms", solver="lbfgs").fit(X, y)
        model.set_params(solver="adam").partial_fit(X, y)
    assert_array_equal(parameters(got), parameters(want))


@each_task
def test_a_grid_search(device, task):
    grid = {"dropout": [0.1, (0.5, 0.2)], "weight_decay": [0.1, 20]}
    got, want = (
        GridSearchCV(ours(task, d, **OPTIONS[task], max_iter=2), grid, cv=2, error_score="raise")
        .set_params(scoring="r2" if task == "regression" else "neg_log_loss")
        .fit(*data(task))
        .cv_results_["mean_test_score"]
        for d in (device, "cpu")
    )
    assert len(set(got)) == 4
    assert_allclose(got, want, 5e-3)


BAD_ANYWHERE = [
    *({"dropout": v} for v in (-0.1, 1, np.nan, None, "a", [0.1] * 3, [0, 1], np.array(0.1))),
    {"activation": "swish"},
    {"normalization": "batch"},
    {"normalization": None},
    {"residual": "yes"},
    *({"weight_decay": v} for v in (-1, np.inf, np.nan, 100, "a")),
    {"solver": "adam"},
    {"learning_rate": "linear"},
    {"scoring": "best"},
]
BAD = [
    *(("multiclass", params) for params in BAD_ANYWHERE),
    *(
        ("multiclass", {"class_weight": v})
        for v in ("even", [1, 2], {0: -1}, {0: np.nan}, {7: 2}, {0: "a"}, {0: 0, 1: 0, 2: 0})
    ),
    *(("regression", {"quantile": v}) for v in (0, 1, np.nan)),
    *(("regression", {"delta": v}) for v in (0, -1, np.inf)),
    ("regression", {"loss": "pinball"}),
]


def assert_refused(model, name, call):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=name):
        call()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("task", "params"), BAD, ids=str)
def test_a_bad_value_is_named_and_leaves_the_model(task, params, method):
    X, y = data(task)
    model = ours(task, "cpu", **OPTIONS[task], max_iter=1, warm_start=True).fit(X, y)
    model.set_params(**params)
    assert_refused(model, next(iter(params)), lambda: getattr(model, method)(X, y))


@pytest.mark.parametrize(
    "params",
    [
        {"dropout": 0.1, "solver": "lbfgs"},
        {"learning_rate": "cosine", "solver": "lbfgs"},
        {"weight_decay": 0.1, "solver": "sgd"},
        {"residual": True, "hidden_layer_sizes": (4, 5, 4)},
        {"dropout": 0.1, "hidden_layer_sizes": ()},
        {"normalization": "rms", "hidden_layer_sizes": ()},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_a_bad_combination_is_named_and_leaves_the_model(params):
    X, y = data("multilabel")
    model = ours("multilabel", "cpu").fit(X, y).set_params(**params)
    assert_refused(model, next(iter(params)), lambda: model.fit(X, y))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("X_val", v)
            for v in (None, np.ones((90, 4)), np.full((90, 5), np.nan), np.ones((9, 5)))
        ),
        *(("y_val", v) for v in (None, [0, 1], [7] * 90, [0.5] * 90, np.ones((90, 3), int))),
        *(("sample_weight_val", v) for v in ([1, 2], np.zeros(90), np.full(90, np.inf))),
        ("early_stopping", False),
        ("solver", "lbfgs"),
    ],
)
def test_a_bad_validation_set_is_named_and_leaves_the_model(name, value):
    X, y = data("multiclass")
    model, extra = (
        ours("multiclass", "cpu", early_stopping=True).fit(X, y),
        {"X_val": X, "y_val": y},
    )
    (extra if name.endswith("_val") else vars(model))[name] = value
    assert_refused(model, name, lambda: model.fit(X, y, **extra))


def test_a_poisson_loss_cannot_score_negative_targets():
    X, y = data("poisson")
    model = ours("poisson", "cpu", early_stopping=True, scoring="loss")
    assert_refused(model, "y_val", lambda: model.fit(X, y, X_val=X, y_val=-y))


@each_task
def test_to_sklearn_is_equal_where_only_training_differs(task):
    (X, y), plain = data(task), {"activation": "relu", "normalization": None, "residual": False}
    model = ours(task, "cpu", **OPTIONS[task] | plain).fit(X, y)
    converted = model.to_sklearn()
    assert b"scrygpu" not in pickle.dumps(converted)
    assert_allclose(outputs(converted, X), outputs(model, X), 1e-9)
    clone(converted.partial_fit(X, y)).fit(X, y)


@pytest.mark.parametrize("name", ["activation", "normalization", "residual"])
def test_to_sklearn_names_what_it_cannot_express(name):
    model = ours("binary", "cpu", hidden_layer_sizes=(3, 3), **{name: LAYERS[name]})
    with pytest.raises(ValueError, match=name):
        model.fit(*data("binary")).to_sklearn()


@pytest.mark.slow
@each_task
def test_scikit_learns_common_checks_with_the_options_on(task):
    params = {"dropout": 0, "batch_size": "auto", "learning_rate_init": 0.05, "max_iter": 40}
    model = ours(task, "cpu", **OPTIONS[task] | params)
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
