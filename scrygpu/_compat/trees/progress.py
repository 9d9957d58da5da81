"""Logs and reports boosting's iterations, also from within scikit-learn's own fit."""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import copy_with
from scrygpu._compat.trees.preparation import fit_by_sklearn

_WATCHED = ("_bin_data", "_print_iteration_stats")
_PHASES = ("computing histograms", "finding best splits", "applying splits", "predicting")


class _StopError(Exception):
    """A callback has asked for the end of the fit."""


class BoostingProgress:
    """Follows one route's fit of ``model``, and prints the lines of this level of ``verbose``."""

    def __init__(self, model: Any, reporter: Reporter, verbose: int) -> None:
        self._model, self._reporter, self._verbose = model, reporter, verbose
        self.restored: dict[str, Any] = {}
        """The true values of attributes that are replaced while the fit runs."""
        self._began, self._growing = time.time(), 0.0
        self._iteration_began: float | None = None

    def open_log(self) -> None:
        if self._verbose and self._reporter.logs("binned"):
            print("Fitting gradient boosted rounds:")  # noqa: T201

    def begin(self) -> None:
        self._report(self._reporter.begin)
        self._iteration_began, number = time.time(), len(self._model._predictors) + 1
        if self._verbose >= 2 and self._reporter.logs("begun", number):
            print(f"[{number}/{self._model.max_iter}] ", end="", flush=True)  # noqa: T201

    def end(self) -> bool:
        """End the iteration, if one has begun. Say whether a callback asks to stop."""
        began, self._iteration_began = self._iteration_began, None
        if began is None:
            return False
        self._growing += time.time() - began
        if self._verbose >= 2 and self._reporter.logs("ended", len(self._model._predictors)):
            self._model._print_iteration_stats(began)
        return self._report(self._reporter.end)

    def finish(self) -> None:
        """Leave the model as scikit-learn's fit does after its last iteration."""
        model = self._model
        if model.verbose:
            leaves = [tree.get_n_leaf_nodes() for trees in model._predictors for tree in trees]
            seconds = time.time() - self._began
            print(f"Fit {len(leaves)} trees in {seconds:.3f} s, ({sum(leaves)} total leaves)")  # noqa: T201
            # The phases alternate in a GPU's queue and cannot be timed apart, so the first has all.
            for phase, seconds in zip(_PHASES, (self._growing, 0, 0, 0), strict=True):
                print(f"Time spent {phase}:".ljust(32), f"{seconds:.3f}s")  # noqa: T201
        vars(model).update(_scores(model))
        vars(model).pop("_in_fit", None)

    def _report(self, hook: Callable[..., Any]) -> bool:
        """Call the hooks with a model that can predict from rows that are not binned."""
        if not self._reporter.has_callbacks:
            return False
        self._reporter.working_copy = shown = copy_with(self._model, **self.restored)
        for name in ("_in_fit", "_raw_predict", *_WATCHED):
            vars(shown).pop(name, None)

        def snapshot() -> dict[str, Any]:
            generator = copy.deepcopy(shown._feature_subsample_rng)
            own = {"_predictors": shown._predictors.copy(), "_feature_subsample_rng": generator}
            return own | _scores(shown)

        return bool(hook("iteration", snapshot))


def follow_sklearn(model: Any, data: dict[str, Any], reporter: Reporter) -> None:
    """Run scikit-learn's fit. It has no hooks, but each iteration opens with the loss's gradient.

    It keeps its own log, unless a GPU has begun one.
    """
    takes_over, stopped = reporter.has_logged, False
    progress = BoostingProgress(model, reporter, model.verbose if takes_over else 0)
    bin_data, print_stats = model._bin_data, model._print_iteration_stats

    def differentiate(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if progress.end():
            raise _StopError
        progress.begin()
        return method(*args, **kwargs)

    def bin_and_watch(*args: Any, **kwargs: Any) -> Any:
        loss = progress.restored.setdefault("_loss", model._loss)
        names = ("gradient", "gradient_hessian")
        watched = {name: partial(differentiate, getattr(loss, name)) for name in names}
        model._loss = copy_with(loss, **watched)
        return bin_data(*args, **kwargs)

    def print_and_end(*args: Any) -> None:
        # The next iteration's line opens before its gradient, so a stop must come sooner.
        print_stats(*args)
        if progress.end():
            raise _StopError

    model._bin_data, model._print_iteration_stats = bin_and_watch, print_and_end
    if takes_over:
        progress.restored["verbose"], model.verbose = model.verbose, 0
    try:
        fit_by_sklearn(model, data)
    except _StopError:
        stopped = True
    for name in _WATCHED:
        delattr(model, name)
    vars(model).update(progress.restored)
    progress.end()
    if stopped or takes_over:
        progress.finish()


def _scores(model: Any) -> dict[str, Any]:
    return {name: np.array(getattr(model, name)) for name in ("train_score_", "validation_score_")}
