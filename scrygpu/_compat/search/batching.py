"""Turns scikit-learn's tasks, one for each candidate and fold, into a few batches for joblib."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn.utils.parallel import Parallel, delayed

from scrygpu._compat.search import global_seed
from scrygpu._compat.search.backend import Task
from scrygpu._compat.search.candidates import Sharing, sharing_of
from scrygpu._compat.search.fold import Batch, evaluate
from scrygpu._compat.search.queue import Queued, by_prefix, cut_into_queues, run_queue
from scrygpu._compat.search.trial import Trial, request_of, why_unreadable
from scrygpu._compat.shared_fit import grouped
from scrygpu._dispatch.execute import execute, heeding_faults
from scrygpu._dispatch.route import Op, by_sklearn, no_gpu
from scrygpu._runtime.config import setting
from scrygpu._runtime.memory import memory_bytes
from scrygpu._runtime.profile import note_decision

# For each of a wave's folds, its models and the outputs of earlier steps, among all the workers.
_SHARE_OF_MEMORY = 1 / 8


def run_in_batches(op: Op, options: dict[str, Any], tasks: list[Task]) -> Any:
    """Return the results of scikit-learn's tasks, in their order. ``options`` are joblib's."""
    tasks = [(_bare(call), args, request) for call, args, request in tasks]
    run = partial(_run, Parallel(**options))
    if reason := why_unreadable(tasks[0]):
        return execute(op, [no_gpu(reason), by_sklearn(partial(run, tasks))], "auto")[0]
    if sklearn.get_config()["array_api_dispatch"]:
        return run(tasks)
    trials, others = _sorted_out(tasks)
    workers = joblib.effective_n_jobs(options.get("n_jobs"))
    # Several workers would not repeat their draws in scikit-learn either.
    if workers == 1 and global_seed.is_seeded() and any(t.sharing.may_draw for t in trials):
        note_decision(f"{op.name} (no batch)", "cpu", global_seed.REASON, "global-seed")
        others += [
            Queued(t.number, tasks[t.number], t.fold, t.prefixes)
            for t in trials
            if t.sharing.may_draw
        ]
        others.sort(key=lambda one: one.number)
        trials = [t for t in trials if not t.sharing.may_draw]
    most_bytes = memory_bytes() * _SHARE_OF_MEMORY / workers
    queues = cut_into_queues(others, workers, most_bytes)
    if not (trials or queues):
        return run(tasks)

    _, X, y, *_ = tasks[0][1]
    calls: list[Task] = [
        (evaluate, (Batch(X, y, batch, most_bytes, len(trials)),), {})
        for batch in _cut(trials, workers)
    ]
    calls += [(run_queue, (queue,), {}) for queue in queues]
    single = [] if queues else others
    answers = run(calls + [one.task for one in single])
    results = {one.number: x for one, x in zip(single, answers[len(calls) :], strict=True)}
    for answer in answers[: len(calls)]:
        results |= answer
    return [results[number] for number in range(len(tasks))]


def _sorted_out(tasks: list[Task]) -> tuple[list[Trial], list[Queued]]:
    """Part the tasks whose last steps fit together from those that scikit-learn will run."""
    sharings: dict[int, tuple[Sharing | None, tuple[Any, ...]]] = {}
    trials, others = [], []
    for number, task in enumerate(tasks):
        estimator, request = task[1][0], request_of(task)
        candidate = request.get("candidate_progress", [0])[0]
        fold = request.get("split_progress", [number])[0]
        if candidate not in sharings:
            sharings[candidate] = sharing_of(estimator, request["parameters"])
        sharing, keys = sharings[candidate]
        prefixes = tuple((fold, key) for key in keys)
        if sharing:
            trials.append(Trial(number, estimator, sharing, request, fold, prefixes))
        else:
            others.append(Queued(number, task, fold, prefixes))
    return trials, others


def _run(parallel: Any, tasks: list[Task]) -> Any:
    if setting("strict"):
        # As a failed fit's error_score, a device's fault would change which candidate wins.
        tasks = [(heeding_faults, (call, *args), kwargs) for call, args, kwargs in tasks]
    return parallel(delayed(call)(*args, **kwargs) for call, args, kwargs in tasks)


def _bare(call: Any) -> Any:
    """Take off the wrappers that carry settings to workers, since ``_run`` adds them again."""
    return _bare(call.function) if hasattr(call, "function") else call


def _cut(trials: Sequence[Trial], workers: int) -> list[list[Trial]]:
    """Return as few batches as keep the workers busy."""
    units = grouped(trials, _unit_key)
    joined = [unit for unit in units if any(trial.sharing.joins_folds for trial in unit)]
    apart = [unit for unit in units if not any(trial.sharing.joins_folds for trial in unit)]
    batches = []
    # Units that begin with the same step stay together, as far as the workers stay busy.
    groups = grouped(apart, lambda unit: unit[0].prefixes[:1] or _shared_key(unit[0]))
    for group in groups:
        ordered = by_prefix(group, lambda unit: unit[0].prefixes)
        count = min(len(ordered), math.ceil(workers / len(groups)))
        for part in np.array_split(np.arange(len(ordered)), count):
            batches.append([trial for i in part for trial in ordered[i]])
    by_fold = sorted(joined, key=lambda unit: unit[0].fold if unit[0].prefixes else 0)
    # Neighbours in this order share an architecture, so few are parted by the cuts.
    ordered = [unit for same in grouped(by_fold, lambda u: u[0].sharing.work) for unit in same]
    for part in (
        np.array_split(np.arange(len(ordered)), min(len(ordered), workers)) if ordered else ()
    ):
        batches.append([trial for i in part for trial in ordered[i]])
    return batches


def _unit_key(trial: Trial) -> Any:
    """Is equal for trials that must stay together, or their shared work would be done twice."""
    return _shared_key(trial), trial.sharing.model


def _shared_key(trial: Trial) -> Any:
    """Is equal for trials that gain from staying together."""
    if trial.sharing.has_earlier_steps:
        return trial.data_key
    return trial.number if trial.sharing.joins_folds else (trial.data_key, trial.sharing.work)
