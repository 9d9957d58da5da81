"""Turns a tabular network's arguments into a problem and the members that train on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run
from scrygpu._algorithms.tabular import members
from scrygpu._algorithms.tabular.members import Split
from scrygpu._compat.tabular import encoding, targets
from scrygpu._compat.tabular.columns import read_columns
from scrygpu._kernels.mlp.embedding import WIDTH
from scrygpu._runtime.program import HostArray

# With fewer rows, held-out ones would be missed more than they would tell.
_FEWEST_TO_SPLIT = 100
_EPOCHS_UNWATCHED = 56
# Of the mean weight.
_HEAVIEST = 2.0


class _Rows(NamedTuple):
    X: HostArray
    targets: HostArray
    weights: HostArray


def prepare(
    e: Any, X: Any, y: Any, sample_weight: Any, validation: Sequence[Any]
) -> tuple[Problem, list[Run], int]:
    """Learn the encodings, and return the problem, the members and the most epochs."""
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
    problem, splits = _problem(architecture, [train] if held is None else [train, held], splits)
    runs = _runs(e, problem, splits, train, rng)
    is_unwatched = is_small and e.early_stopping and held is None
    max_iter = min(e.max_iter, _EPOCHS_UNWATCHED) if is_unwatched else e.max_iter
    return problem, runs, max_iter


def _check_validation(e: Any, X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
    if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
        raise ValueError("X_val and y_val must be passed together, and with sample_weight_val.")
    if X_val is not None and not e.early_stopping:
        raise ValueError("X_val is used only for early stopping, but early_stopping is False.")


def _hidden_widths(e: Any) -> list[int]:
    widths = np.atleast_1d(e.hidden_layer_sizes)
    if widths.ndim != 1 or widths.dtype.kind not in "iu" or not len(widths) or widths.min() < 1:
        raise ValueError(
            f"hidden_layer_sizes must hold positive integers, got {e.hidden_layer_sizes}."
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


def _problem(
    architecture: Architecture, parts: Sequence[_Rows], splits: list[Split]
) -> tuple[Problem, list[Split]]:
    """Join the training and validation rows, and spread a heavy row's weight over several visits.

    In one visit it could outweigh only its own minibatch, and Adam would damp its step.
    """
    relative = [part.weights / part.weights.max() for part in parts]
    weights = np.concatenate([own / own.mean() for own in relative])
    X, y = (np.concatenate([*own, own[0][:1]]) for own in list(zip(*parts, strict=True))[:2])
    if (weights == 1).all():
        return Problem(architecture, X, y, None, np.dtype(np.float32)), splits
    copies = np.ceil(weights / _HEAVIEST).clip(1).astype(np.intp)
    # The floor leaves a minibatch's total a reciprocal in float32. The last row is the filler.
    shares = np.r_[np.maximum(weights / copies, 1e-20), 0].astype(np.float32)
    problem = Problem(architecture, X, y, shares, np.dtype(np.float32))
    return problem, members.with_repeats(splits, copies, len(weights))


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
