"""Trains many runs over one table, in as few trainers as suit the device."""

from collections.abc import Iterator, Sequence

from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Epoch, Run
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans

# On the CPU, more models spread the cost of each NumPy call, and of passing the interpreter's
# lock between threads, until they outgrow the last cache.
_CPU_BYTES = 2**23
# A stopped model costs as much as an active one, so a trainer is rebuilt when this share is left.
_REBUILD_AT = {"cpu": 0.75, "gpu": 0.25}


def split_for_cpu(problem: Problem, runs: Sequence[Run], threads: int) -> list[Sequence[Run]]:
    """Cut the runs into parts that suit the cache, and that this many threads share evenly.

    The runs of a part have equally many rows, since padding would change how sums are rounded.
    """
    alike: dict[tuple[int, float], list[Run]] = {}
    for run in runs:
        alike.setdefault((len(run.order), run.numpy_epochs), []).append(run)
    widths, size = problem.architecture.widths, problem.architecture.size
    each = problem.dtype.itemsize * (runs[0].batch_size * sum(widths) + 4 * size)
    rounds = ceil_div(len(runs), threads * max(1, _CPU_BYTES // each))
    most = ceil_div(len(runs), threads * rounds)
    parts: list[Sequence[Run]] = [
        same[part]
        for same in alike.values()
        for part in spans(len(same), ceil_div(len(same), ceil_div(len(same), most)))
    ]
    return sorted(parts, key=lambda part: -len(part) * len(part[0].order))


def train_runs(
    problem: Problem, runs: Sequence[Run], table: Table
) -> Iterator[Epoch | TrainingState]:
    """Yield each run's epochs until all have stopped. Raises if no model fits the device.

    A state is yielded just before its stopped runs leave it, for the caller to read their results.
    """
    waiting = list(runs)
    going: TrainingState | None = None
    while going or waiting:
        if going:
            trainer = Trainer(problem, going.runs, table)
            trainer.state.copy_from(going)
        else:
            trainer = largest_that_fits(
                lambda n: Trainer(problem, waiting[:n], table), len(waiting)
            )
            del waiting[: len(trainer.runs)]
            trainer.state.load()
        going = trainer.state
        yield from trainer.epochs(_REBUILD_AT[table.device.kind] * len(trainer.runs))
        del trainer  # so that scoring, and then its successor, have its working memory
        yield going
        if active := [model for model, run in enumerate(going.runs) if run.active]:
            going.keep(active)
        else:
            going = None
