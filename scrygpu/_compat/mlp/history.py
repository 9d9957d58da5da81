"""Follows a stochastic fit's epochs: records and reports them, and decides when to stop."""

import contextlib
import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from scrygpu._algorithms.mlp.run import Epoch, Run, Samples
from scrygpu._compat.mlp import optimizers
from scrygpu._compat.mlp.model import BEST_LISTS, attributes, is_best, mark_as_best, parameters_of
from scrygpu._compat.mlp.options import dropout_rates
from scrygpu._compat.mlp.preparing import Prepared
from scrygpu._compat.mlp.private import warn_as_sklearn
from scrygpu._compat.steps import copy_with
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.program import Device, HostArray


class History:
    """One route's attempt at a fit. It fills ``estimator``, which is a copy of its own."""

    def __init__(self, prepared: Prepared, device: Device, samples: Samples | None = None) -> None:
        """``samples`` places the run in a table that it shares with others."""
        self.prepared, self._device, self._is_alone = prepared, device, samples is None
        start, held_out, problem = prepared.estimator, prepared.held_out, prepared.problem
        self.estimator = e = copy_with(start, device_=device.kind, **_copied_record(start))
        self._optimizer = copy.copy(optimizers.optimizer_for(e, prepared.incremental))
        is_split = held_out and held_out.problem is problem
        self.run = Run(
            parameters_of(e),
            optimizers.describe(e, self._optimizer),
            prepared.order.copy(),
            e._random_state if e.shuffle else None,
            prepared.batch_size,
            int(e.t_),
            dropout_rates(e, problem.architecture.depth - 1),
            getattr(e, "_dropout_seed", 0),
            samples or Samples(held_rows=held_out.rows if held_out and is_split else None),
            held_out.problem if held_out and not is_split else None,
            prepared.numpy_epochs,
        )

    @property
    def keeps_trained_weights(self) -> bool:
        """False if early stopping has found nothing better than the weights from before the fit."""
        return self.run.improved or is_best(self.estimator) or not self.estimator.early_stopping

    def begin(self) -> None:
        self.prepared.reporter.restart(self.estimator)
        self.prepared.reporter.begin("epoch", partial(self._snapshot, self.run.parameters.copy))

    def end_epoch(self, epoch: Epoch) -> None:
        """Take an epoch's result, and leave the run active if there is to be another."""
        p, run, loss, score = self.prepared, self.run, epoch.loss, None
        run.active = False
        if loss is None:
            if p.incremental:
                return  # a stream may well bring a call whose rows all weigh nothing
            raise ValueError(
                "sample_weight adds up to zero in every minibatch of the training set."
            )
        snapshot = partial(self._snapshot, epoch.weights)
        p.problem.check_range(self._device, np.asarray(loss))
        if p.held_out and epoch.outputs is not None:
            raw = epoch.outputs[: len(p.held_out.rows)]
            p.problem.check_range(self._device, raw)
            score = p.held_out.score(self.estimator, raw, snapshot)
        # Only a lone model outlives Ctrl-C, and so needs its record whole.
        with hold_interrupts() if self._is_alone else contextlib.nullcontext():
            self._record(loss, score)
            goes_on = not (self._has_converged() or p.incremental or self._is_spent())
            run.optimizer.rate = optimizers.learning_rate(self.estimator, self._optimizer)
        # NaN weights never recover, so spare the user the remaining epochs.
        if math.isnan(loss) and score is None and not _are_finite(epoch.weights()):
            return
        if not p.reporter.end("epoch", snapshot) and goes_on:
            p.reporter.begin("epoch", snapshot)
            run.active = True

    def finish(self, parameters: list[HostArray], *moments: list[HostArray]) -> None:
        """Take the trained parameters, or under early stopping the best so far, and the moments."""
        e, problem, state = self.estimator, self.prepared.problem, vars(self.estimator)
        problem.check_range(self._device, *parameters, *(x for own in moments for x in own))
        if self.keeps_trained_weights:
            state.update(attributes(problem.architecture, parameters))
            mark_as_best(e)
        else:
            state.update({name: state[best] for name, best in BEST_LISTS.items() if name in state})
        optimizers.count_steps(self._optimizer, self.run.optimizer)
        optimizers.store_moments(self._optimizer, list(moments))
        e._optimizer = self._optimizer

    def _snapshot(self, weights: Callable[[], list[HostArray]]) -> dict[str, Any]:
        fitted = attributes(self.prepared.problem.architecture, weights())
        return fitted | _copied_record(self.estimator)

    def _record(self, loss: float, score: float | None) -> None:
        e, run = self.estimator, self.run
        e.n_iter_, e.t_, e.loss_ = e.n_iter_ + 1, run.rows_seen, loss
        e.loss_curve_.append(loss)
        logs = e.verbose and self.prepared.reporter.logs("epoch", e.n_iter_)
        if logs:
            print(f"Iteration {e.n_iter_}, loss = {loss:.8f}")  # noqa: T201
        if score is None:
            stalled = loss > e.best_loss_ - e.tol
            e.best_loss_ = min(e.best_loss_, loss)
        else:
            e.validation_scores_.append(score)
            if logs:
                print(f"Validation score: {score:f}")  # noqa: T201
            stalled = score < e.best_validation_score_ + e.tol
            if score > e.best_validation_score_:
                e.best_validation_score_, run.is_best, run.improved = score, True, True
        e._no_improvement_count = e._no_improvement_count + 1 if stalled else 0
        optimizers.count_steps(self._optimizer, run.optimizer)
        self._optimizer.iteration_ends(e.t_)
        if e.learning_rate == "cosine":
            self._optimizer.annealed_epochs = getattr(self._optimizer, "annealed_epochs", 0) + 1

    def _has_converged(self) -> bool:
        e = self.estimator
        if e._no_improvement_count <= e.n_iter_no_change:
            return False
        watched = "Validation score" if e.early_stopping else "Training loss"
        message = (
            f"{watched} did not improve more than tol={e.tol:f} for {e.n_iter_no_change} "
            "consecutive epochs."
        )
        logs = e.verbose and self.prepared.reporter.logs("stalled", e.n_iter_)
        # An adaptive schedule lowers the learning rate here, instead of stopping.
        if self._optimizer.trigger_stopping(message, logs):
            return True
        e._no_improvement_count = 0
        return False

    def _is_spent(self) -> bool:
        limit = self.estimator.max_iter
        if self.estimator.n_iter_ < limit:
            return False
        # Word for word as users' warning filters expect it.
        warn_as_sklearn(
            f"Stochastic Optimizer: Maximum iterations ({limit}) reached and the optimization "
            "hasn't converged yet.",
            ConvergenceWarning,
        )
        return True


def _copied_record(e: Any) -> dict[str, list[float]]:
    lists = ("loss_curve_", "validation_scores_")
    return {name: list(getattr(e, name)) for name in lists if getattr(e, name) is not None}


def _are_finite(arrays: list[HostArray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
