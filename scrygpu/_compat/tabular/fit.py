"""The fit of a tabular network."""

import contextlib
import copy
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run
from scrygpu._algorithms.tabular import members, training
from scrygpu._algorithms.tabular.members import Split
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import fitting, note_download, run
from scrygpu._compat.tabular import encoding, targets
from scrygpu._compat.tabular.columns import read_columns
from scrygpu._dispatch.route import gpu_or_cpu
from scrygpu._kernels.mlp.embedding import WIDTH
from scrygpu._runtime.program import Device, HostArray

# With fewer rows, held-out ones would be missed more than they would tell.
_FEWEST_TO_SPLIT = 100
_EPOCHS_UNWATCHED = 56


class _Rows(NamedTuple):
    X: HostArray
    targets: HostArray
    weights: HostArray


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any, validation: Sequence[Any]) -> None:
    """``validation`` is X_val, y_val and sample_weight_val."""
    reporter = Reporter(estimator, X, y, sample_weight)
    with fitting(estimator) as e, reporter.reporting(e, None):
        note_download(X, "X is encoded on the CPU")
        _check_validation(e, *validation)
        hidden = _hidden_widths(e)
        columns = read_columns(e, X, reset=True)
        y, weights = targets.checked(e, y, sample_weight, len(columns[0].values))
        targets.learn(e, y, weights)
        encoding.learn(e, columns, weights)
        train = _weighed(encoding.encode(e, columns), *targets.encode(e, y, weights))
        held = None if validation[0] is None else _validation_rows(e, *validation)
        if is_small := len(train.X) < _FEWEST_TO_SPLIT:
            train = _merged(train)

        rng = check_random_state(e.random_state)
        splits = _splits(e, train, held, rng)
        kind, outputs = encoding.embedding_of(e), len(getattr(e, "classes_", [0]))
        loss = "softmax" if is_classifier(e) else "squared"
        architecture = Architecture(
            (WIDTH * kind.slots, *hidden, outputs), "relu", loss, embedding=kind
        )
        problem = _problem(architecture, [train] if held is None else [train, held])
        runs = _runs(e, problem, splits, train, rng)
        is_unwatched = is_small and e.early_stopping and held is None
        max_iter = min(e.max_iter, _EPOCHS_UNWATCHED) if is_unwatched else e.max_iter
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
    def attributes() -> dict[str, Any]:
        return _attributes(going)

    def snapshot() -> dict[str, Any]:
        return attributes() if any(going.losses.values()) else {}

    reporter.begin("epoch", snapshot)
    with contextlib.closing(going.epochs()) as epochs:
        for number, (active, is_last) in enumerate(epochs, 1):
            if e.verbose and reporter.logs(number):
                _log(number, going, active)
            if reporter.end("epoch", snapshot):
                going.stop()
            elif not is_last:
                reporter.begin("epoch", snapshot)
    found = attributes()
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


def _check_validation(e: Any, X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
    if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
        raise ValueError("X_val and y_val must be passed together, and with sample_weight_val.")
    if X_val is not None and not e.early_stopping:
        raise ValueError("X_val is used only for early stopping, but early_stopping is False.")


def _hidden_widths(e: Any) -> list[int]:
    widths = np.atleast_1d(e.hidden_layer_sizes)
    if widths.ndim != 1 or widths.dtype.kind not in "iu" or not len(widths) or widths.min() < 1:
        raise ValueError(
            f"hidden_layer_sizes must hold one or more positive integers, got {e.hidden_layer_sizes}."
        )
    return list(widths.tolist())


def _validation_rows(e: Any, X: Any, y: Any, weights: Any) -> _Rows:
    encoded = encoding.encode(e, read_columns(e, X, reset=False))
    return _weighed(
        encoded, *targets.encode(e, *targets.checked(e, y, weights, len(encoded), "_val"))
    )


def _weighed(X: HostArray, y: HostArray, weights: HostArray) -> _Rows:
    """Drop the rows that weigh nothing."""
    used = weights > 0
    if not used.any():
        raise ValueError("Every row's weight is zero, with those of the classes.")
    return _Rows(X, y, weights) if used.all() else _Rows(X[used], y[used], weights[used])


def _merged(rows: _Rows) -> _Rows:
    """Sort the rows and join equal ones, so that a weight is exactly a repetition."""
    whole = np.column_stack([rows.X, rows.targets])
    _, firsts, places = np.unique(whole, axis=0, return_index=True, return_inverse=True)
    return _Rows(rows.X[firsts], rows.targets[firsts], np.bincount(places.ravel(), rows.weights))


def _splits(e: Any, train: _Rows, held: _Rows | None, rng: np.random.RandomState) -> list[Split]:
    count = len(train.X)
    if held is None and e.early_stopping and count >= _FEWEST_TO_SPLIT:
        strata = train.targets.ravel()
        return members.rotating_splits(strata, e.n_estimators, e.validation_fraction, rng)
    given = None if held is None else count + np.arange(len(held.X))
    return [Split(np.arange(count), given)] * int(e.n_estimators)


def _problem(architecture: Architecture, parts: Sequence[_Rows]) -> Problem:
    X, y = (
        np.concatenate(own) if parts[1:] else own[0] for own in list(zip(*parts, strict=True))[:2]
    )
    relative = [part.weights / part.weights.max() for part in parts]
    weights = np.concatenate([own / own.mean() for own in relative]).astype(np.float32)
    # So that a minibatch's total weight has a reciprocal in float32.
    own = None if (weights == 1).all() else np.maximum(weights, np.float32(1e-20))
    return Problem(architecture, X, y, own, np.dtype(np.float32))


def _runs(
    e: Any, problem: Problem, splits: Sequence[Split], train: _Rows, rng: np.random.RandomState
) -> list[Run]:
    kind = encoding.embedding_of(e)
    counts = np.zeros(kind.levels)
    for levels in train.X[:, 2 * kind.numbers :].T:
        counts += np.bincount(levels.astype(np.intp), minlength=kind.levels)
    wanted = None if e.batch_size == "auto" else int(e.batch_size)
    batch_size = members.batch_size_for(len(splits[0].train), wanted)
    seeds = rng.randint(2**31 - 1, size=len(splits))
    return [
        members.new_run(problem, split, counts, batch_size, float(e.weight_decay), seed)
        for split, seed in zip(splits, seeds, strict=True)
    ]
