"""Runs scikit-learn's own tasks in turn, in an order that lets pipelines share earlier steps."""

import random
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from scrygpu._compat.search.backend import Task
from scrygpu._compat.search.prefixes import Prefixes, global_draws

Item = TypeVar("Item")


class Queued(NamedTuple):
    number: int
    task: Task
    fold: int
    prefixes: tuple[Hashable, ...]
    """The keys of its earlier steps on this fold."""


@dataclass(slots=True)
class Queue:
    """One worker's tasks. It has slots for Dask's sake, as a batch has."""

    tasks: list[Queued]
    most_bytes: float


def by_prefix(items: Sequence[Item], keys: Callable[[Item], Sequence[Hashable]]) -> list[Item]:
    """Sort items so that those with a prefix in common are adjacent, and otherwise as they came."""
    ranks: dict[Hashable, int] = {}
    return sorted(items, key=lambda item: [ranks.setdefault(k, len(ranks)) for k in keys(item)])


def cut_into_queues(tasks: list[Queued], workers: int, most_bytes: float) -> list[Queue]:
    """Return a queue for each worker, or none if the tasks have no step in common."""
    if max(Counter(one.prefixes[0] for one in tasks if one.prefixes).values(), default=0) < 2:
        return []
    if workers > 1:
        # Neighbours in a grid cost alike, and one worker must not get all the slow ones.
        tasks = sorted(random.Random(0).sample(tasks, len(tasks)), key=lambda one: one.fold)
    ordered = by_prefix(tasks, lambda one: (one.fold, *one.prefixes))
    parts = np.array_split(np.arange(len(ordered)), min(workers, len(ordered)))
    return [Queue([ordered[i] for i in part], most_bytes) for part in parts]


def run_queue(queue: Queue) -> dict[int, dict[str, Any]]:
    """Return each task's record, by its number."""
    prefixes = Prefixes((one.prefixes for one in queue.tasks), queue.most_bytes)
    todo, records = deque(queue.tasks), {}
    draws, is_regrouped = global_draws(), True
    while todo:
        # Printed lines, and draws from a global generator, must come in scikit-learn's order.
        if is_regrouped and (todo[0].task[2]["verbose"] > 1 or global_draws() != draws):
            todo, is_regrouped = deque(sorted(todo, key=lambda one: one.number)), False
        number, (call, (estimator, *data), request), _, keys = todo.popleft()
        estimator = clone(estimator)  # so that the queue does not keep the model
        with prefixes.shared_with(estimator, keys, number):
            records[number] = call(estimator, *data, **request)
    for column, work in prefixes.work:
        payer = records[work.users[0]]
        seconds = min(work.seconds, payer[f"{column}_time"])
        payer[f"{column}_time"] -= seconds
        for user in work.users:
            records[user][f"{column}_time"] += seconds / len(work.users)
    return records
