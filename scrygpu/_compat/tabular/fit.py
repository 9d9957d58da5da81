"""The fit of a tabular network."""

import contextlib
import copy
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp.run import Run
from scrygpu._algorithms.tabular import training
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import fitting, note_download, run
from scrygpu._compat.tabular.preparing import prepare
from scrygpu._dispatch.route import gpu_or_cpu
from scrygpu._runtime.program import Device


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any, validation: Sequence[Any]) -> None:
    """``validation`` is X_val, y_val and sample_weight_val."""
    reporter = Reporter(estimator, X, y, sample_weight)
    with fitting(estimator) as e, reporter.reporting(e, None):
        note_download(X, "X is encoded on the CPU")
        problem, runs, max_iter = prepare(e, X, y, sample_weight, validation)
        cost = training.fit_cost(problem, runs, max_iter)
        if training.repays_compiling(cost, runs, max_iter):
            for one in runs:
                one.numpy_epochs = 0

        def train_on(device: Device) -> dict[str, Any]:
            reporter.restart(e)
            # A route that fails must leave the next one its own start.
            own = copy.deepcopy(runs, {id(x): x for one in runs for x in one.parameters})
            rate = float(e.learning_rate_init)
            return _train(e, training.Training(device, problem, own, rate, max_iter), reporter)

        vars(e).update(run(e, "fit", gpu_or_cpu(cost, train_on), threshold="tabular"))


def _train(e: Any, going: training.Training, reporter: Reporter) -> dict[str, Any]:
    def snapshot() -> dict[str, Any]:
        return _attributes(going) if any(going.losses.values()) else {}

    reporter.begin("epoch", snapshot)
    with contextlib.closing(going.epochs()) as epochs:
        for number, (active, is_last) in enumerate(epochs, 1):
            if e.verbose and reporter.logs(number):
                _log(number, going, active)
            if reporter.end("epoch", snapshot):
                going.stop()
            elif not is_last:
                reporter.begin("epoch", snapshot)
    found = _attributes(going)
    if not all(np.isfinite(x).all() for x in (*found["coefs_"], *found["embeddings_"])):
        raise ValueError("Training diverged. Lower learning_rate_init.")
    return found


def _attributes(going: training.Training) -> dict[str, Any]:
    parameters = going.parameters()
    arrays = [np.stack(same) for same in zip(*parameters, strict=True)]
    depth, count = (len(arrays) - 2) // 2, len(parameters)
    losses, held = (
        training.padded(list(curves.values())[:count])
        for curves in (going.losses, going.held_losses)
    )
    return {
        "coefs_": arrays[:depth],
        "intercepts_": arrays[depth:-2],
        "embeddings_": arrays[-2:],
        "loss_curve_": losses,
        "validation_loss_curve_": held,
        "n_iter_": losses.shape[1],
    }


def _log(number: int, going: training.Training, active: Sequence[Run]) -> None:
    line = f"Epoch {number}: {len(active)} members"
    for name, curves in (("loss", going.losses), ("validation loss", going.held_losses)):
        if curves[active[0]]:
            line += f", {name} {np.mean([curves[one][-1] for one in active]):.5f}"
    sys.stdout.write(line + "\n")
