"""What a worker does with a batch: prepare each fold once, fit each family together, and score."""

import contextlib
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone

from scrygpu._compat.private import common
from scrygpu._compat.search.candidates import last_step, pipelines_in
from scrygpu._compat.search.prefixes import Prefixes
from scrygpu._compat.search.private import names, response_methods
from scrygpu._compat.search.same_data import size_in_bytes
from scrygpu._compat.search.trial import Trial
from scrygpu._compat.search.waves import Begun, Waves
from scrygpu._compat.shared_fit import Fit, Rows, grouped, shared_by, timed


@dataclass(slots=True)
class Batch:
    """All that a task needs, so that it can run again if its worker is lost.

    Dask would keep a bare X on one worker alone. It leaves an object with slots in the task.
    """

    X: Any
    y: Any
    trials: list[Trial]
    most_bytes: float
    """For the outputs of earlier steps that later trials will use, and for one wave."""
    search_fits: int
    """How many trials this and the search's other batches have."""


def evaluate(batch: Batch) -> dict[int, Any]:
    """Return each trial's result, by its number."""
    alike = grouped(batch.trials, lambda trial: trial.data_key)
    prefixes = Prefixes((same[0].prefixes for same in alike), batch.most_bytes)
    waves = Waves(batch.trials, batch.most_bytes)
    # Folds that gain nothing from each other take turns, so that one is held at a time.
    joins_folds = any(trial.sharing.joins_folds for trial in batch.trials)
    results: dict[int, Any] = {}
    for turn in [alike] if joins_folds else [[same] for same in alike]:
        results |= _evaluate_together(batch, turn, prefixes, waves)
    return results


def _evaluate_together(
    batch: Batch, alike: list[list[Trial]], prefixes: Prefixes, waves: Waves
) -> dict[int, Any]:
    # Clones, so that the batch does not keep the models once they are scored.
    alike = [[replace(t, estimator=clone(t.estimator)) for t in same] for same in alike]
    for trial in sorted(chain(*alike), key=lambda trial: trial.number):
        trial.configure()
        waves.expect(last_step(trial.estimator)[0])
    results: dict[int, Any] = {}
    begun: list[Begun] = []
    data_bytes = 0
    with contextlib.ExitStack() as unfinished:
        for same in alike:
            begun += _begin(batch, same, prefixes, unfinished)
            own_bytes = _data_bytes(begun[-1].fit)
            data_bytes += own_bytes
            if same is alike[-1] or waves.is_full(data_bytes + own_bytes, len(begun)):
                for wave in waves.fitted(begun, data_bytes):
                    results |= _score(batch, wave)
                data_bytes = 0
    return results


def _begin(
    batch: Batch, trials: list[Trial], prefixes: Prefixes, unfinished: contextlib.ExitStack
) -> list[Begun]:
    fold, leader = Fold(batch.X, batch.y, trials), trials[0]
    callbacks = [unfinished.enter_context(contextlib.ExitStack()) for _ in trials]
    with prefixes.shared_with(leader.estimator, leader.prefixes, leader.number):
        fits = fold.begin(callbacks)
    for fit in fits:
        fit.search_fits = batch.search_fits
    return list(map(Begun, trials, fits, repeat(fold), callbacks))


def _data_bytes(fit: Fit) -> int:
    held = [rows.X for rows in (fit.train, *fit.queries) if isinstance(rows.X, Sized)]
    return sum(size_in_bytes(X) for X in {id(X): X for X in held}.values())


def _score(batch: Batch, wave: list[Begun]) -> dict[int, Any]:
    """Empty a wave, and let go of each model once it is scored."""
    for one in reversed(wave):
        one.callbacks.close()
    results = {}
    for trial, fit, fold, _ in wave:
        if fold.shows_models:
            trial.make_plain()
        if "method" in trial.request:
            results[trial.number] = trial.predictions(fit, batch.X, batch.y)
        else:
            results[trial.number] = trial.record(fit, partial(fold.scoring, trial))
        trial.estimator = fit.estimator = None
    wave.clear()
    return results


class Fold:
    """One fold's data as the last step sees it, made once for trials of equal ``data_key``."""

    def __init__(self, X: Any, y: Any, trials: Sequence[Trial]) -> None:
        self._X, self._y, self.trials = X, y, trials
        self._request = trials[0].request
        self._is_pipeline = bool(pipelines_in(self._leader))
        # A model that goes back to the user must be whole, and hold no answers of ours.
        self._is_returned = self._request.get("return_estimator", False)
        self._methods = None if self._is_returned else response_methods(self._request["scorer"])
        # Any other scorer may look at the pipeline or write to X, so it gets a split of its own.
        self._scores_last_step = bool(self._methods) and not (
            self._is_pipeline and sklearn.get_config()["enable_metadata_routing"]
        )
        self._queries: dict[str, Rows] = {}

    @property
    def _leader(self) -> Any:
        """The estimator whose earlier steps serve all, until it is scored."""
        return self.trials[0].estimator

    @property
    def shows_models(self) -> bool:
        """Whether any code but scikit-learn's scorers will see the fitted models."""
        return not self._methods

    def begin(self, callbacks: Sequence[contextlib.ExitStack]) -> list[Fit]:
        """Fit the earlier steps, and return the fits of the last steps that remain to be done."""
        fits = [Fit(last_step(trial.estimator)[0], Rows(None), None, {}) for trial in self.trials]
        with timed(fits, "fit"):
            X, y = self._split(self._leader, "train")
            params = names.params_for_rows(
                self._X, self._request["fit_params"], self._request["train"]
            )
        for trial, fit, own in zip(self.trials, fits, callbacks, strict=True):
            with fit.alone():
                trial.report_fit(own, X, y, self._callback_metadata(params))
        with shared_by(fits):
            train = Rows(X, self._numbers("train"))
            if self._is_pipeline:
                X, y, params = self._fit_earlier_steps(X, y, params)
                train = Rows(X)
        if all(fit.error for fit in fits):
            return fits
        with timed(fits, "score"):
            self._prepare_queries(train)
        only_queried = self._scores_last_step and len(self._queries) == len(self.trials[0].parts)
        predicts = all(method in ("predict", "score") for method in self._methods or [None])
        cache: dict[str, Any] = {}
        for trial, fit, own in zip(self.trials, fits, callbacks, strict=True):
            with fit.alone():
                trial.make_ours()
                trial.report_last_step(own)
            fit.only_queried, fit.only_predicts = only_queried, predicts
            fit.train, fit.y, fit.params, fit.fold_cache = train, y, params, cache
            fit.queries = list(self._queries.values())
            fit.queries_are_copied = not self._scores_last_step
        return fits

    def scoring(self, trial: Trial, part: str) -> tuple[Any, Any, Any, dict[str, Any]]:
        """Return the estimator, X, y and parameters that score ``trial`` on "test" or "train"."""
        params = names.params_for_rows(self._X, self._request["score_params"], self._request[part])
        if self._scores_last_step and part in self._queries:
            y = None if self._y is None else common.pick_rows(self._y, self._numbers(part))
            return last_step(trial.estimator)[0], self._queries[part].X, y, params
        return trial.estimator, *self._split(trial.estimator, part), params

    def _callback_metadata(self, fit_params: dict[str, Any]) -> dict[str, Any]:
        """Return each hook's metadata. Before scikit-learn 1.10, that is only the weights."""
        if (routed := self._request.get("callback_params")) is not None:
            rows = self._request["train"]
            return {hook: names.params_for_rows(self._X, routed[hook], rows) for hook in routed}
        weights = fit_params.get("sample_weight")
        given = None if weights is None else {"sample_weight": weights}
        return {"on_fit_task_begin": given, "on_fit_task_end": given}

    def _split(self, estimator: Any, part: str) -> tuple[Any, Any]:
        columns = None if part == "train" else np.asarray(self._request["train"])
        X, y = names.split_rows(
            estimator, self._X, self._y, np.asarray(self._request[part]), columns
        )
        return X, y

    def _numbers(self, part: str) -> Any:
        return np.arange(common.count_rows(self._X))[np.asarray(self._request[part])]

    def _fit_earlier_steps(self, X: Any, y: Any, params: Any) -> tuple[Any, Any, dict[str, Any]]:
        """Run one pipeline's own ``fit``, and return what it would have given to its last step."""
        last, calls = last_step(self._leader)[0], []
        last.fit = lambda X, y=None, **params: calls.append((X, y, params))
        try:
            self._leader.fit(X, y, **params)
        finally:
            del last.fit
        for trial in self.trials[1:]:
            pairs = zip(pipelines_in(trial.estimator), pipelines_in(self._leader), strict=True)
            for pipeline, fitted in pairs:
                pipeline.steps = [*fitted.steps[:-1], pipeline.steps[-1]]
        return calls[0]

    def _prepare_queries(self, train: Rows) -> None:
        for part in () if self._is_returned else self.trials[0].parts:
            if not self._is_pipeline:
                own = (
                    train
                    if part == "train"
                    else Rows(self._split(self._leader, part)[0], self._numbers(part))
                )
                self._queries[part] = own
                continue
            # The scorer will meet the same error, and report it as the search was told to.
            with contextlib.suppress(Exception):
                X = self._split(self._leader, part)[0]
                for pipeline in pipelines_in(self._leader):
                    for _, step in pipeline.steps[:-1]:
                        X = X if step is None or step == "passthrough" else step.transform(X)
                self._queries[part] = Rows(X)
