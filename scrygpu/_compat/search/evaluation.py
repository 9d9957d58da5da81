"""What a worker does with a batch: prepare each fold, fit each family together, and score."""

import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any

from scrygpu._compat.search.candidates import family_of
from scrygpu._compat.search.fold import Fold
from scrygpu._compat.search.trial import Trial
from scrygpu._compat.shared_fit import grouped


@dataclass(slots=True)
class Batch:
    """All that a task needs, so that it can run again if its worker is lost.

    Dask would keep a bare X on one worker alone. It leaves an object with slots in the task.
    """

    X: Any
    y: Any
    trials: list[Trial]


def evaluate(batch: Batch) -> dict[int, dict[str, Any]]:
    """Return each trial's record, by its number."""
    trials = batch.trials
    for trial in trials:
        trial.configure()
    folds = [Fold(batch.X, batch.y, same) for same in grouped(trials, lambda trial: trial.data_key)]
    with contextlib.ExitStack() as callbacks:
        begun = [fold.begin(callbacks) for fold in folds]
        ready = (fit for fits in begun for fit in fits if not fit.error)
        for same in grouped(ready, lambda fit: type(fit.estimator)):
            family = family_of(same[0].estimator)
            assert family is not None
            family.fit(same)
    return {
        trial.number: trial.record(fit, partial(fold.scoring, trial))
        for fold, fits in zip(folds, begun, strict=True)
        for trial, fit in zip(fold.trials, fits, strict=True)
    }
