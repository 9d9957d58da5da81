"""Trains many runs over one table, in as few trainers as suit the device."""

import contextvars
from collections.abc import Sequence

import numpy as np
import sklearn

from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run
from scrygpu._algorithms.mlp.scoring import answer_queries
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._compat.legacy import has_callbacks
from scrygpu._compat.shared_fit import drop_frames
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.memory import largest_that_fits, spans

# On the CPU, more models spread the cost of each NumPy call, and of passing the interpreter's
# lock between threads, until they outgrow the last cache.
_CPU_BYTES = 2**23
# A stopped model costs as much as an active one, so a trainer is rebuilt when this share is left.
_REBUILD_AT = {"cpu": 0.75, "gpu": 0.25}


def train_runs(problem: Problem, runs: Sequence[Run], table: Table) -> None:
    """Train until each run has stopped or failed. Raises if not even one model fits the device."""
    if table.device.is_gpu:
        _train_in_turn(problem, runs, table)
        return
    threads = 1 if any(map(_runs_user_code, runs)) else min(thread_count(), len(runs))
    widths, size = problem.architecture.widths, problem.architecture.size
    each = problem.dtype.itemsize * (runs[0].batch_size * sum(widths) + 4 * size)
    rounds = -(-len(runs) // (threads * max(1, _CPU_BYTES // each)))
    parts = [runs[part] for part in spans(len(runs), -(-len(runs) // (threads * rounds)))]
    config, settings = sklearn.get_config(), contextvars.copy_context()

    def train(part: Sequence[Run]) -> None:
        # One model's overflow must not raise in the step that it shares with the others.
        with sklearn.config_context(**config), np.errstate(all="ignore"):
            _train_in_turn(problem, part, table)

    if threads == 1:
        for part in parts:
            train(part)
    else:
        parallel_map(lambda part: settings.copy().run(train, part), parts)


def _runs_user_code(run: Run) -> bool:
    """Such code may not be safe in threads, and printed lines would mix."""
    e = run.estimator
    return bool(e.verbose or callable(e.scoring) or has_callbacks(e))


def _train_in_turn(problem: Problem, runs: Sequence[Run], table: Table) -> None:
    waiting = list(runs)
    going: TrainingState | None = None
    while going or waiting:
        if going:
            trainer = Trainer(problem, going.runs, table)
        else:
            trainer = largest_that_fits(
                lambda n: Trainer(problem, waiting[:n], table), len(waiting)
            )
            del waiting[: len(trainer.runs)]
        trainer.load(going)
        least = _REBUILD_AT[table.device.kind] * len(trainer.runs)
        going = trainer.state
        while sum(run.active for run in trainer.runs) > least:
            trainer.epoch()
        for run in trainer.runs:
            drop_frames(run.error)
        del trainer  # so that scoring, and then its successor, have its working memory
        going = _without_stopped(going, table)


def _without_stopped(state: TrainingState, table: Table) -> TrainingState | None:
    """Finish the runs that have stopped, and return the state of the rest, if there are any."""
    stopped = [model for model, run in enumerate(state.runs) if not run.active]
    if state.device.is_gpu:
        answer_queries(state, table, stopped)
    state.store([model for model in stopped if state.runs[model].needs_weights])
    for run in state.runs:
        drop_frames(run.error)
    if len(stopped) == len(state.runs):
        return None
    state.keep([model for model, run in enumerate(state.runs) if run.active])
    return state
