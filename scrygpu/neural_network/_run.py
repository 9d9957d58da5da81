"""One estimator's course through a stochastic fit: its rows, its record and when it stops."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split

from scrygpu._errors import warn
from scrygpu._runtime.program import HostArray
from scrygpu.neural_network._optimizer import Optimizer
from scrygpu.neural_network._predict import finish_outputs

_AUTO_BATCH_SIZE = 200


class Run:
    """Draws random numbers in scikit-learn's order: the split, then one shuffle an epoch."""

    def __init__(
        self, estimator: Any, y: Any, weights: HostArray | None, incremental: bool
    ) -> None:
        if estimator.early_stopping and incremental:
            raise ValueError("partial_fit does not support early_stopping=True")
        self.estimator = estimator
        self.incremental = incremental
        self.optimizer = Optimizer(estimator, resume=incremental)
        self.order = np.arange(y.shape[0])
        self.validation_rows: HostArray | None = None
        if estimator.early_stopping:
            self._hold_out(y, weights)
        self.batch_size = self._batch_size()
        self.active = True
        self.improved = False
        """Whether an epoch of this fit has set a new best validation score."""
        self._reset_record()

    def begin_epoch(self) -> HostArray:
        """Return this epoch's rows, in order."""
        if self.active and self.estimator.shuffle:
            self.estimator._random_state.shuffle(self.order)
        return self.order

    def end_epoch(self, loss: float, validation_raw: HostArray | None) -> bool:
        """Record an epoch and decide whether to go on. Return whether to keep these weights."""
        e = self.estimator
        e.n_iter_ += 1
        e.t_ += len(self.order)
        e.loss_ = loss
        e.loss_curve_.append(loss)
        if e.verbose:
            print(f"Iteration {e.n_iter_}, loss = {loss:.8f}")  # noqa: T201

        is_best = False
        if validation_raw is None:
            stalled = loss > e.best_loss_ - e.tol
            e.best_loss_ = min(e.best_loss_, loss)
        else:
            score = self._score(validation_raw)
            e.validation_scores_.append(score)
            if e.verbose:
                print(f"Validation score: {score:f}")  # noqa: T201
            stalled = score < e.best_validation_score_ + e.tol
            if is_best := score > e.best_validation_score_:
                e.best_validation_score_, self.improved = score, True
        e._no_improvement_count = e._no_improvement_count + 1 if stalled else 0
        self.optimizer.state.iteration_ends(e.t_)
        self.active = not self._has_converged() and not self.incremental and not self._is_spent()
        return bool(is_best)

    def _has_converged(self) -> bool:
        e = self.estimator
        if e._no_improvement_count <= e.n_iter_no_change:
            return False
        watched = "Validation score" if e.early_stopping else "Training loss"
        message = (
            f"{watched} did not improve more than tol={e.tol:f} for {e.n_iter_no_change} "
            "consecutive epochs."
        )
        # An adaptive schedule lowers the learning rate here, instead of stopping.
        if self.optimizer.state.trigger_stopping(message, e.verbose):
            return True
        e._no_improvement_count = 0
        return False

    def _is_spent(self) -> bool:
        limit = self.estimator.max_iter
        if self.estimator.n_iter_ < limit:
            return False
        # Word for word as users' warning filters expect it.
        warn(
            f"Stochastic Optimizer: Maximum iterations ({limit}) reached and the optimization "
            "hasn't converged yet.",
            ConvergenceWarning,
        )
        return True

    def _hold_out(self, y: Any, weights: HostArray | None) -> None:
        e = self.estimator
        self.order, held = train_test_split(
            self.order,
            random_state=e._random_state,
            test_size=e.validation_fraction,
            stratify=y if is_classifier(e) and y.shape[1] == 1 else None,
        )
        if len(held) < 2:
            raise ValueError(
                "The validation set is too small. Increase 'validation_fraction' or the size of "
                "your dataset."
            )
        self.validation_rows = held
        self._truth = e._label_binarizer.inverse_transform(y[held]) if is_classifier(e) else y[held]
        self._validation_weights = None if weights is None else weights[held]

    def _score(self, raw: HostArray) -> float:
        e = self.estimator
        outputs = finish_outputs(raw.astype(e.coefs_[0].dtype), e.out_activation_)
        if is_classifier(e):
            labels = e._label_binarizer.inverse_transform(outputs)
            return float(
                accuracy_score(self._truth, labels, sample_weight=self._validation_weights)
            )
        if not np.isfinite(outputs).all():
            return math.nan
        return float(r2_score(self._truth, outputs, sample_weight=self._validation_weights))

    def _batch_size(self) -> int:
        asked, rows = self.estimator.batch_size, len(self.order)
        if asked == "auto":
            return min(_AUTO_BATCH_SIZE, rows)
        if asked > rows:
            warn(
                "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
            )
        return int(min(max(asked, 1), rows))

    def _reset_record(self) -> None:
        """Start the count of epochs, and add what a warm start under other parameters lacks."""
        e = self.estimator
        e.n_iter_ = 0
        if not e.early_stopping:  # free scikit-learn's copy of the initial weights
            e._best_coefs, e._best_intercepts = e.coefs_, e.intercepts_
        vars(e).setdefault("loss_curve_", [])
        vars(e).setdefault("_no_improvement_count", 0)
        for name in ("best_loss_", "validation_scores_", "best_validation_score_"):
            vars(e).setdefault(name, None)
        if e.early_stopping and e.validation_scores_ is None:
            e.validation_scores_, e.best_validation_score_ = [], -math.inf
        if not e.early_stopping and e.best_loss_ is None:
            e.best_loss_ = math.inf
