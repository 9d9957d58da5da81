"""Trains an ensemble in cycles of the learning rate, and stops each member on its own rows."""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run
from scrygpu._algorithms.mlp.trainer import Trainer, step_cost
from scrygpu._kernels.mlp.losses import Loss, mean_loss
from scrygpu._runtime import jit
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.memory import ceil_div, first_that_fits
from scrygpu._runtime.program import Device, HostArray

FIRST_CYCLE = 8
_USUAL_EPOCHS = 56
_NUMPY_STEP_SECONDS = 1e-3


def cycles(max_iter: int) -> list[int]:
    """Return the cycles' lengths in epochs. Each is twice the last, and the last takes the rest."""
    lengths, length = [], FIRST_CYCLE
    while max_iter - length >= length:
        lengths.append(length)
        max_iter, length = max_iter - length, 2 * length
    return [*lengths, max_iter]


def fit_cost(problem: Problem, runs: Sequence[Run], max_iter: int) -> Cost:
    a, first, epochs = problem.architecture, runs[0], min(max_iter, _USUAL_EPOCHS)
    steps = ceil_div(len(first.order), first.batch_size)
    epoch = step_cost(a, first.batch_size, "adamw", len(runs)) * steps
    epoch += Cost(transfer_bytes=4 * len(runs) * len(first.order), readbacks=1)
    return epoch * epochs + Cost(transfer_bytes=4 * (problem.X.size + 2 * len(runs) * a.size))


def repays_compiling(cost: Cost, runs: Sequence[Run], max_iter: int) -> bool:
    """Whether the CPU's steps should be the compiled ones, which are about twice as fast."""
    steps = min(max_iter, _USUAL_EPOCHS) * ceil_div(len(runs[0].order), runs[0].batch_size)
    return CPU_RATES.seconds(cost.on_cpu()) + steps * _NUMPY_STEP_SECONDS > jit.LOAD_SECONDS


class Training:
    """The members on one device. All train as one batch, unless memory makes them take turns."""

    def __init__(
        self, device: Device, problem: Problem, runs: Sequence[Run], rate: float, max_iter: int
    ) -> None:
        self._device, self._problem, self._runs = device, problem, runs
        self._rate, self._cycles = rate, cycles(max_iter)
        self._trainer: Trainer | None = None
        self._done: list[list[HostArray]] = []
        self._stop_requested = False
        self.losses: dict[Run, list[float]] = {run: [] for run in runs}
        self.held_losses: dict[Run, list[float]] = {run: [] for run in runs}

    def epochs(self) -> Generator[tuple[Sequence[Run], bool], None, None]:
        """Train. After each epoch, yield the members that took part, and whether it is the last."""
        while len(self._done) < len(self._runs) and not self._stop_requested:
            self._trainer = trainer = self._next_trainer(self._runs[len(self._done) :])
            trainer.state.load()
            for active in self._cycle(trainer):
                is_over = not any(run.active for run in self._runs)
                yield active, is_over
                if self._stop_requested:
                    break
            self._done, self._trainer = self.parameters(), None
            del trainer

    def stop(self) -> None:
        """End after the epoch that was last yielded. Members that have not begun are left out."""
        self._stop_requested = True

    def parameters(self) -> list[list[HostArray]]:
        """Return the best parameters so far of each member that has begun."""
        if self._trainer is None:
            return self._done
        return self._done + self._trainer.state.final_parameters()

    def _next_trainer(self, waiting: Sequence[Run]) -> Trainer:
        def build(choice: tuple[int, int]) -> Trainer:
            window, members = choice
            return Trainer(
                self._problem, waiting[:members], self._problem.table(self._device, window)
            )

        rows, batch = len(self._problem.X), waiting[0].batch_size
        choices = [(rows, members) for members in _halvings(len(waiting), 1)]
        choices += [(window, 1) for window in _halvings(rows, batch)][1:]
        return first_that_fits(build, choices)

    def _cycle(self, trainer: Trainer) -> Iterator[Sequence[Run]]:
        problem = self._problem
        loss = Loss(problem.architecture.loss, problem.targets, problem.weights, 1e-15)
        for cycle, length in enumerate(self._cycles, 1):
            improved = set()
            for epoch in range(length):
                for run in trainer.runs:
                    run.optimizer.rate = (
                        self._rate * math.sin(math.pi * (epoch + 0.5) / length) ** 2
                    )
                results = trainer.epoch()
                for run, value, outputs, _ in results:
                    self.losses[run].append(math.nan if value is None else float(value))
                    if outputs is None or (rows := run.samples.held_rows) is None:
                        improved.add(run)
                    elif self._is_best(run, mean_loss(loss, outputs[: len(rows)], rows)):
                        run.is_best = run.improved = True
                        improved.add(run)
                for run in trainer.runs if epoch == length - 1 else ():
                    run.active = run in improved and cycle < len(self._cycles)
                yield [result.run for result in results]
            if not improved:
                return

    def _is_best(self, run: Run, loss: float) -> bool:
        earlier = self.held_losses[run]
        is_best = loss < min(earlier, default=math.inf)
        earlier.append(math.inf if math.isnan(loss) else loss)
        return is_best


def _halvings(most: int, least: int) -> Iterator[int]:
    while most > least:
        yield most
        most = ceil_div(most, 2)
    yield least


def padded(curves: Sequence[Sequence[float]]) -> HostArray:
    """Stack the members' curves, with NaN after each has stopped."""
    out = np.full((len(curves), max(map(len, curves))), np.nan)
    for row, curve in zip(out, curves, strict=True):
        row[: len(curve)] = curve
    return out
