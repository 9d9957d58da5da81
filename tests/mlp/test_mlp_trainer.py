"""Several models in one trainer end as they would have alone."""

import contextlib

import pytest
from mlp_support import UNCONVERGED, assert_same_fit, data, ours, sample_weights

from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._compat.mlp.history import History
from scrygpu._compat.mlp.preparing import prepared_fit
from scrygpu._runtime.cpu import CPU

pytestmark = UNCONVERGED

# They differ in seed, rates and penalty, and each stops at another epoch.
VARIANTS = [
    {"random_state": 1, "max_iter": 2, "momentum": 0.5, "beta_1": 0.5},
    {"random_state": 2, "max_iter": 6, "learning_rate_init": 0.03, "learning_rate": "invscaling"},
    {"random_state": 3, "max_iter": 9, "alpha": 2, "tol": 10, "n_iter_no_change": 2},
]


def check_together(task, device, window, **params):
    (X, y), weights = data(task, rows=150), sample_weights(150)
    name = "gpu" if device.is_gpu else "cpu"
    alone, together = (
        [ours(task, name, batch_size=16, **variant, **params) for variant in VARIANTS]
        for _ in range(2)
    )
    for model in alone:
        model.fit(X, y, weights)

    with contextlib.ExitStack() as stack:
        given = X, y, {"sample_weight": weights}
        prepared = [stack.enter_context(prepared_fit(model, *given)) for model in together]
        histories = {own.run: own for own in (History(each, device) for each in prepared)}
        problem = prepared[0].problem
        trainer = Trainer(problem, list(histories), problem.table(device, window))
        trainer.state.load()
        for epoch in trainer.epochs():
            histories[epoch.run].end_epoch(epoch)
        for history, result in zip(histories.values(), trainer.state.read(range(3)), strict=True):
            history.finish(*result)
            vars(history.prepared.estimator).update(vars(history.estimator))

    assert [model.n_iter_ for model in together] == [2, 6, 4]
    for got, want in zip(together, alone, strict=True):
        assert_same_fit(got, want, X, 1e-6 if device.is_gpu else 1e-12)
        # One more epoch shows that the moments stood still once the model had stopped.
        for model in (got, want):
            model.set_params(early_stopping=False).partial_fit(X, y)
        assert_same_fit(got, want, X, 1e-6 if device.is_gpu else 1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"early_stopping": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.slow
def test_models_trained_together(device, task, params, monkeypatch, request):
    target = request.getfixturevalue("gpu") if device == "gpu" else CPU
    check_together(task, target, 150, **params)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_models_streamed_together(gpu, early_stopping, monkeypatch):
    params = {"early_stopping": early_stopping, "validation_fraction": 0.3}
    check_together("multiclass", gpu, 100, **params)
