"""Turns a search's tasks, one for each candidate and fold, into a few batches for joblib."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import joblib
import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.utils.parallel import Parallel, delayed

from scrygpu._compat.search.backend import Task
from scrygpu._compat.search.candidates import Sharing, sharing_of
from scrygpu._compat.search.fold import Batch, evaluate
from scrygpu._compat.search.trial import Trial, why_unreadable
from scrygpu._compat.shared_fit import grouped
from scrygpu._dispatch.execute import execute, heeding_faults
from scrygpu._dispatch.route import Op, by_sklearn, no_gpu
from scrygpu._runtime.config import setting
from scrygpu._runtime.memory import memory_bytes

_Unit = list[Trial]
"""Trials that must stay together, or their shared work would be done twice."""

# A batch holds each of its folds, and the MLP a copy of them all. Leave room for the workers' own.
_SHARE_OF_MEMORY = 1 / 8


def run_in_batches(op: Op, search: Any, tasks: list[Task]) -> Any:
    """Return the results of scikit-learn's calls of ``_fit_and_score``, in their order."""
    tasks = [(_bare(call), args, request) for call, args, request in tasks]
    run = partial(_run, Parallel(n_jobs=search.n_jobs, pre_dispatch=search.pre_dispatch))
    if reason := why_unreadable(tasks[0]):
        return execute(op, [no_gpu(reason), by_sklearn(partial(run, tasks))], "auto")[0]
    if sklearn.get_config()["array_api_dispatch"]:
        return run(tasks)
    sharings: dict[int, Sharing | None] = {}
    trials, others = [], []
    for number, (_, (estimator, *_), request) in enumerate(tasks):
        candidate = request["candidate_progress"][0]
        if candidate not in sharings:
            sharings[candidate] = sharing_of(estimator, request["parameters"])
        if sharing := sharings[candidate]:
            trials.append(Trial(number, estimator, sharing, request))
        else:
            others.append(number)
    if not trials:
        return run(tasks)

    _, X, y = tasks[0][1]
    batches = _cut(trials, joblib.effective_n_jobs(search.n_jobs), _size_in_bytes(X))
    calls: list[Task] = [(evaluate, (Batch(X, y, batch),), {}) for batch in batches]
    answers = run(calls + [tasks[number] for number in others])
    results = dict(zip(others, answers[len(batches) :], strict=True))
    for answer in answers[: len(batches)]:
        results |= answer
    return [results[number] for number in range(len(tasks))]


def _run(parallel: Any, tasks: list[Task]) -> Any:
    if setting("strict"):
        # As a failed fit's error_score, a device's fault would change which candidate wins.
        tasks = [(heeding_faults, (call, *args), kwargs) for call, args, kwargs in tasks]
    return parallel(delayed(call)(*args, **kwargs) for call, args, kwargs in tasks)


def _bare(call: Any) -> Any:
    """Take off the wrappers that carry settings to workers, since ``_run`` adds them again."""
    return _bare(call.function) if hasattr(call, "function") else call


def _cut(trials: Sequence[Trial], workers: int, data_bytes: int) -> list[list[Trial]]:
    """Return as few batches as keep the workers busy and the folds within memory."""
    units = grouped(trials, _unit_key)
    joined = [unit for unit in units if any(trial.sharing.joins_folds for trial in unit)]
    batches = [unit for unit in units if not any(trial.sharing.joins_folds for trial in unit)]
    most_folds = max(1, memory_bytes() * _SHARE_OF_MEMORY / workers // max(1, data_bytes))
    for lot in _within_memory(joined, most_folds):
        # Neighbours in this order share an architecture, so few are parted by the cuts.
        ordered = [unit for same in grouped(lot, lambda u: u[0].sharing.work) for unit in same]
        count = min(len(ordered), math.ceil(workers * len(lot) / len(joined)))
        for part in np.array_split(np.arange(len(ordered)), count):
            batches.append([trial for i in part for trial in ordered[i]])
    return batches


def _unit_key(trial: Trial) -> Any:
    if trial.sharing.has_earlier_steps:
        return trial.data_key
    return trial.number if trial.sharing.joins_folds else (trial.data_key, trial.sharing.work)


def _within_memory(units: Sequence[_Unit], most_folds: float) -> list[list[_Unit]]:
    lots: list[list[_Unit]] = []
    for place, of_one_fold in enumerate(grouped(units, lambda unit: unit[0].data_key)):
        if place % most_folds == 0:
            lots.append([])
        lots[-1] += of_one_fold
    return lots


def _size_in_bytes(X: Any) -> int:
    return 12 * X.nnz if issparse(X) else 8 * math.prod(getattr(X, "shape", None) or (len(X), 100))
