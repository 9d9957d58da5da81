"""One estimator's course through a stochastic fit: its rows, its record and when it stops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from scrygpu._algorithms.mlp.optimizer import Optimizer
from scrygpu._compat.mlp.best import is_best, mark_as_best, restore_best
from scrygpu._compat.mlp.callbacks import Reporter
from scrygpu._compat.mlp.held_out import HeldOut
from scrygpu._runtime.errors import DeviceError, warn
from scrygpu._runtime.program import HostArray

_AUTO_BATCH_SIZE = 200


class Seat(NamedTuple):
    """Where a run's data lies in the table that it trains from."""

    first: int = 0
    """The number of its first sample."""
    filler: int = 0
    """A sample of no weight, which pads its minibatches to the length of the others'."""
    held_rows: HostArray | None = None
    """The rows that early stopping watches, unless they have a table of their own."""


@dataclass
class Query:
    """The rows of its table that a search will score a run on."""

    rows: HostArray
    only_labels: bool
    """Whether the scorer calls ``predict`` alone, for which one-hot outputs will do."""
    needs_weights: bool
    """Whether anything will look at the model, beyond its outputs on these rows."""
    outputs: HostArray | None = None
    seconds: float = 0.0
    """Its share of the time that the outputs took."""


class Run:
    """``order`` holds the training rows, and is shuffled once an epoch as scikit-learn does."""

    def __init__(
        self,
        estimator: Any,
        order: HostArray,
        held_out: HeldOut | None,
        reporter: Reporter,
        incremental: bool,
        seat: Seat,
    ) -> None:
        self.estimator, self.order, self.held_out = estimator, order, held_out
        self.reporter, self.incremental, self.seat = reporter, incremental, seat
        self.optimizer = Optimizer(estimator, resume=incremental)
        self.batch_size = self._batch_size()
        self.active = True
        self.error: Exception | None = None
        """What ended the run, if it failed. The runs beside it go on."""
        self.improved = False
        """Whether an epoch of this fit has set a new best validation score."""
        self.query: Query | None = None
        self._reset_record()

    @property
    def keeps_trained_weights(self) -> bool:
        """False if early stopping has found nothing better than the weights from before the fit."""
        return self.improved or is_best(self.estimator) or not self.estimator.early_stopping

    @property
    def needs_weights(self) -> bool:
        """Whether the weights must come back to the host."""
        return self.query is None or self.query.outputs is None or self.query.needs_weights

    def begin_epoch(self) -> HostArray:
        """Return this epoch's rows, in order."""
        if self.active and self.estimator.shuffle:
            self.estimator._random_state.shuffle(self.order)
        return self.order

    def end_epoch(self, loss: float, score: float | None) -> bool:
        """Record an epoch and decide whether to go on. Return whether to keep these weights."""
        e = self.estimator
        e.n_iter_ += 1
        e.t_ += len(self.order)
        e.loss_ = loss
        e.loss_curve_.append(loss)
        if e.verbose:
            print(f"Iteration {e.n_iter_}, loss = {loss:.8f}")  # noqa: T201

        keep = False
        if score is None:
            stalled = loss > e.best_loss_ - e.tol
            e.best_loss_ = min(e.best_loss_, loss)
        else:
            e.validation_scores_.append(score)
            if e.verbose:
                print(f"Validation score: {score:f}")  # noqa: T201
            stalled = score < e.best_validation_score_ + e.tol
            if keep := score > e.best_validation_score_:
                e.best_validation_score_, self.improved = score, True
        e._no_improvement_count = e._no_improvement_count + 1 if stalled else 0
        self.optimizer.end_epoch(e.t_)
        self.active = not self._has_converged() and not self.incremental and not self._is_spent()
        return bool(keep)

    def finish(self, fitted: dict[str, Any], moments: list[list[HostArray]]) -> None:
        """Take the trained parameters, or under early stopping the best so far, and the moments."""
        e = self.estimator
        if self.keeps_trained_weights:
            vars(e).update(fitted)
            mark_as_best(e)
        else:
            restore_best(e)
        self.optimizer.moments = moments
        e._optimizer = self.optimizer.state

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
            mark_as_best(e)
        vars(e).setdefault("loss_curve_", [])
        vars(e).setdefault("_no_improvement_count", 0)
        for name in ("best_loss_", "validation_scores_", "best_validation_score_"):
            vars(e).setdefault(name, None)
        if e.early_stopping and e.validation_scores_ is None:
            e.validation_scores_, e.best_validation_score_ = [], -math.inf
        if not e.early_stopping and e.best_loss_ is None:
            e.best_loss_ = math.inf


def for_each(runs: Sequence[Run], step: Callable[[int], None], models: Sequence[int]) -> None:
    """Call ``step`` with each of these places in ``runs``. A model's own error ends it alone."""
    for model in models:
        try:
            step(model)
        except DeviceError:
            raise
        except Exception as error:
            runs[model].active, runs[model].error = False, error
