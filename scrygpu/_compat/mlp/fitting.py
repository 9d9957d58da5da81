"""A fit from end to end: check the input, initialise if need be, and hand over to a solver."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from scrygpu._algorithms.mlp.architecture import parameters_of
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run, Seat
from scrygpu._algorithms.mlp.trainer import fit_stochastic
from scrygpu._compat.legacy import check_sample_weight
from scrygpu._compat.mlp.callbacks import Reporter
from scrygpu._compat.mlp.held_out import HeldOut
from scrygpu._compat.mlp.lbfgs import fit_lbfgs
from scrygpu._compat.mlp.options import (
    check_combination,
    dropout_rates,
    forget_incomparable_bests,
    weigh_classes,
)
from scrygpu._compat.mlp.overflow import fit_or_redo_on_cpu
from scrygpu._kernels.mlp.hidden import AFFINE_ROWS

_NO_VALIDATION_SET = (None, None, None)
_LEARNT_BY_CHECKS = ("n_features_in_", "feature_names_in_", "classes_", "_label_binarizer")


@dataclass
class Prepared:
    """A fit's checked input."""

    estimator: Any
    problem: Problem
    given_X: Any
    y: Any
    """Two-dimensional, and binarised for a classifier."""
    held_out: HeldOut | None
    incremental: bool

    @property
    def op(self) -> str:
        return f"{type(self.estimator).__name__}.{'partial_fit' if self.incremental else 'fit'}"

    def run(self, reporter: Reporter) -> Run:
        """Begin a stochastic fit, which draws the validation split if there is to be one."""
        e, order, held_out = self.estimator, np.arange(self.y.shape[0]), self.held_out
        seat = Seat()
        if e.early_stopping and held_out is None:
            order, held_out = HeldOut.split_off(e, self.problem, self.given_X, self.y)
            seat = Seat(held_rows=held_out.rows)
        return Run(e, order, held_out, reporter, self.incremental, seat)

    def train(self, reporter: Reporter, on_cpu: bool, outlives_ctrl_c: bool = True) -> None:
        """Train this model alone."""
        reporter.rewind()
        if self.estimator.solver == "lbfgs":
            fit_lbfgs(self.estimator, self.problem, reporter, on_cpu)
        else:
            fit_stochastic(self.problem, self.run(reporter), on_cpu, outlives_ctrl_c)


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    incremental: bool,
    validation: Any = _NO_VALIDATION_SET,
) -> None:
    """``validation`` is (X_val, y_val, sample_weight_val)."""
    e = estimator
    prepared = prepare(e, X, y, sample_weight, incremental, validation)
    one_epoch = incremental and e.solver != "lbfgs"
    reporter = Reporter(e, X, y, sample_weight, 1 if one_epoch else e.max_iter)
    fit_or_redo_on_cpu(e, prepared.op, partial(prepared.train, reporter))
    conclude(e, reporter)


def conclude(estimator: Any, reporter: Reporter) -> None:
    if not all(np.isfinite(array).all() for array in parameters_of(estimator)):
        # Word for word as scikit-learn's, which callers match on.
        raise ValueError(
            "Solver produced non-finite parameter weights. The input data may contain large "
            "values and need to be preprocessed."
        )
    reporter.end_fit()


def prepare(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    incremental: bool,
    validation: Any = _NO_VALIDATION_SET,
    like: Prepared | None = None,
) -> Prepared:
    """``like`` is a fresh estimator's preparation for the same data, whose checks carry over."""
    e, sizes = estimator, estimator.hidden_layer_sizes
    hidden = list(sizes) if np.iterable(sizes) else [sizes]
    if np.any(np.array(hidden) <= 0):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {hidden}.")
    afresh = not hasattr(e, "coefs_") or not (e.warm_start or incremental)
    hidden = hidden if afresh else [len(bias) for bias in e.intercepts_[:-1]]
    check_combination(e, hidden)
    _check_early_stopping(e, incremental, *validation)

    if like is None:
        checked_X, y = e._validate_input(X, y, incremental, reset=afresh)
    else:
        checked_X, y, learnt = like.problem.X, like.y, vars(like.estimator)
        vars(e).update({name: learnt[name] for name in _LEARNT_BY_CHECKS if name in learnt})
    y = y.reshape((-1, 1)) if y.ndim == 1 else y
    weights = (
        None
        if sample_weight is None
        else check_sample_weight(sample_weight, checked_X, dtype=float)
    )
    e.n_outputs_, e._random_state = y.shape[1], check_random_state(e.random_state)
    if afresh:
        _initialise(e, y, [checked_X.shape[1], *hidden, y.shape[1]], checked_X.dtype)
    if not incremental:
        vars(e).pop("_class_totals", None)
    rates = dropout_rates(e, len(hidden))
    if any(rates) and not hasattr(e, "_dropout_seed"):
        e._dropout_seed = int(e._random_state.randint(2**31 - 1))
    problem = Problem.of(e, checked_X, y, weigh_classes(e, y, weights), rates)
    held_out = None if validation[0] is None else HeldOut.given(e, *validation)
    if afresh or not incremental:
        forget_incomparable_bests(e, rates, None if held_out is None else held_out.digest())
    return Prepared(e, problem, X, y, held_out, incremental)


def _initialise(estimator: Any, y: Any, widths: list[int], dtype: np.dtype[Any]) -> None:
    # Under a solver that it does not know, scikit-learn would leave an earlier fit's record.
    stale = ("_dropout_seed", "_class_totals", "normalization_weights_", "_no_improvement_count")
    record = ("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_")
    for name in (*stale, *record, "_best_normalization_weights", "_optimizer"):
        vars(estimator).pop(name, None)
    estimator._initialize(y, widths, dtype)
    if rows := AFFINE_ROWS[estimator.normalization]:
        # Gains of one, and offsets of zero.
        identity = np.eye(rows, 1, dtype=dtype)
        estimator.normalization_weights_ = [
            identity.repeat(width, axis=1) for width in widths[1:-1]
        ]
        estimator._best_normalization_weights = list(estimator.normalization_weights_)


def _check_early_stopping(
    estimator: Any, incremental: bool, X_val: Any, y_val: Any, sample_weight_val: Any
) -> None:
    stochastic = estimator.solver != "lbfgs"
    if estimator.early_stopping and incremental and stochastic:
        raise ValueError("partial_fit does not support early_stopping=True")
    given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
    named = [name for name, value in given.items() if value is not None]
    if not named:
        return
    if missing := [name for name in ("X_val", "y_val") if name not in named]:
        raise ValueError(f"{named[0]} is provided, but {missing[0]} was not provided.")
    if not (estimator.early_stopping and stochastic):
        raise ValueError(
            "X_val and y_val serve early stopping, which needs early_stopping=True and a solver "
            "other than 'lbfgs'."
        )
