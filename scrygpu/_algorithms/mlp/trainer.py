"""Trains one or more models by SGD or Adam, an epoch to a readback."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp import compiled
from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.forward import ForwardPass, padded_rows
from scrygpu._algorithms.mlp.network import TrainableNetwork
from scrygpu._algorithms.mlp.optimizer import plan_steps
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Epoch, Run
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._kernels.arrays.copy import copy_chosen_rows
from scrygpu._kernels.mlp import optimizers
from scrygpu._kernels.mlp.embedding import step_levels
from scrygpu._kernels.mlp.minibatch import StepPlan, set_dropout_keys
from scrygpu._kernels.products.activations import slope_dtype
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS
from scrygpu._runtime.host import single_threaded_blas, until_abandoned
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.memory import spans
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray, Program

_STEPS_BETWEEN_FLUSHES = 32


def step_cost(architecture: Architecture, batch_size: int, kernel: str, models: int) -> Cost:
    one = architecture.gradient_cost(batch_size)
    one += optimizers.optimizer_cost(architecture.size, kernel)
    return replace(one * models, dispatches=one.dispatches)


class Trainer:
    """Holds the weights and optimiser state beside a table, with the recorded training step.

    The runs share an architecture, a solver and the ``batch_size`` parameter. If they differ in
    their numbers of rows, the shorter ones are padded with their fillers. On the CPU they
    agree in those numbers and in ``numpy_epochs``, so that no run changes another's rounding.
    """

    def __init__(self, problem: Problem, runs: Sequence[Run], table: Table) -> None:
        self.device = device = table.device
        self.problem, self.runs, self.table = problem, runs, table
        self.loss = problem.loss(table.targets, table.weights)
        architecture, dtype, models = problem.architecture, problem.dtype, len(runs)
        if architecture.dropout:
            rates = zip(*(run.dropout for run in runs), strict=True)
            architecture = replace(architecture, dropout=tuple(rates))
        lengths = np.array([[len(run.order)] for run in runs])
        rows, batch_size = int(lengths.max()), max(run.batch_size for run in runs)
        self.network = TrainableNetwork(device, architecture, models, batch_size, dtype)
        shape = self.network.parameters.shape
        self.moments = [
            device.zeros(shape, dtype) for _ in range(optimizers.MOMENTS[runs[0].optimizer.kernel])
        ]

        self._firsts = np.arange(0, rows, batch_size)
        self._counts = np.clip(lengths - self._firsts, 0, batch_size)
        """Each model's own rows in each of an epoch's steps."""
        self._batches = self._counts.max(axis=0)
        self._order = np.repeat([[run.samples.filler] for run in runs], rows, axis=1)
        steps = len(self._firsts)
        if not table.resident:
            steps = min(steps, table.window // (models * batch_size))
        dense = self.network.layout.dense
        slots = self.network.loss_slots, optimizers.square_slots(device, dense, dtype.itemsize)
        sources = None if problem.sources is None else (problem.sources, table.sources)
        self.plan = StepPlan(device, (models, steps, batch_size), slots, dtype, sources)
        self.validation = self._validation()
        best = None
        if self.validation is not None:
            best = device.zeros(shape, dtype)
            self._chosen, self._keep = device.zeros((1, models), np.intp), Program(device)
            copy_chosen_rows(self._keep, self.network.parameters, self._chosen, best)
        self.state = TrainingState(
            problem, runs, device, self.network.parameters, self.moments, best
        )
        self._compiled: compiled.CompiledSteps | None = None
        self._record(batch_size)

    def _validation(self) -> ForwardPass | None:
        table, first = self.table, self.runs[0]
        if first.validation and first.samples.held_rows is None:
            count = first.validation.X.shape[0]
            own = first.validation.table(self.device, count if table.resident else table.window)
            return ForwardPass(own, self.network, np.arange(count)[None])
        held = padded_rows([run.samples.held_rows for run in self.runs])
        return ForwardPass(table, self.network, held) if held.size else None

    def _record(self, batch_size: int) -> None:
        device, network, plan = self.device, self.network, self.plan
        update, first, architecture = Program(device), self.runs[0], self.problem.architecture
        if not device.is_gpu:
            # Scratch only grows, and keeps what it outgrew, so start with the widest layer's.
            widest = max(architecture.widths[1:-1], default=0)
            dtype = slope_dtype(architecture.activation, self.problem.dtype)
            update.scratch((len(self.runs), batch_size, widest), dtype)
        kernel, layout = first.optimizer.kernel, network.layout
        state = network.parameters, *self.moments
        parameters, *moments, gradients = (
            x[:, : layout.dense] for x in (*state, network.gradients)
        )
        optimizers.optimizer_step(
            update, kernel, parameters, gradients, moments, layout.penalised, plan
        )
        spare: dict[str, Any] = {}
        is_alone = len(self.runs) == 1 and self.problem.sources is None
        in_order = is_alone and first.shuffler is None and (np.diff(first.order) == 1).all()
        pick = self.table.pick_in_order if in_order else self.table.pick
        self._steps = {}
        for count in sorted({batch_size, int(self._batches[-1])}, reverse=True):
            step = self._steps[count] = Program(device, beside=update)
            x, samples = pick(step, plan.rows[:, :count], spare), plan.samples[:, :count]
            network.loss_and_gradients(step, x, self.loss, samples, plan.settings, plan.losses)
            if architecture.embedding and architecture.embedding.categories:
                levels = [layout.views(buffer)[-1] for buffer in state]
                step_levels(step, network.level_gradients.first(count), levels, plan.settings)
            step.steps += update.steps
        self._flush = Program(device, beside=update)
        optimizers.flush_tiny_values(self._flush, network.parameters, self.moments)
        # Counted over the model's life, so that many short partial fits flush as one long fit does.
        self._unflushed = first.rows_seen // batch_size % _STEPS_BETWEEN_FLUSHES
        cost = step_cost(architecture, first.batch_size, kernel, len(self.runs))
        self._burst = max(1, int(SUBMIT_SECONDS / device.rates.seconds(cost)))

    def _change_to_compiled_steps(self) -> None:
        if reason := compiled.why_unavailable():
            note_decision("MLP (no compiled steps)", "cpu", reason, "unsupported")
            for run in self.runs:
                run.numpy_epochs = math.inf
            return
        state, solver = [self.network.parameters, *self.moments], self.runs[0].optimizer.kernel
        self._compiled = compiled.CompiledSteps(
            self.problem, self.table.shards[0], self.loss, solver, state, self.plan
        )

    def epochs(self, least: float = 0) -> Iterator[Epoch]:
        """Yield each active run's result after each epoch, while more than ``least`` are active."""
        while sum(run.active for run in self.runs) > least:
            yield from self.epoch()

    def epoch(self) -> list[Epoch]:
        """Train the active runs for one epoch."""
        self._keep_bests()
        if not (self.device.is_gpu or self._compiled) and self.runs[0].numpy_epochs <= 0:
            self._change_to_compiled_steps()
        active = {model: run for model, run in enumerate(self.runs) if run.active}
        for model, run in active.items():
            if run.shuffler is not None:
                run.shuffler.shuffle(run.order)
            np.add(run.order, run.samples.first, self._order[model, : len(run.order)])
        totals = self._batch_weights()
        batch_size, room = self.plan.order.shape[2], self.plan.order.shape[1]
        sums = np.empty((*totals.shape, 2))
        raw = None
        for part in spans(len(self._batches), room):
            samples = self._order[:, part.start * batch_size : part.stop * batch_size]
            self._run_steps(samples, totals[:, part], part)
            steps = part.stop - part.start
            if self.validation is not None and part.stop == len(self._batches):
                # BLAS's threads would go on spinning on the cores that the compiled steps need.
                with single_threaded_blas() if self._compiled else contextlib.nullcontext():
                    raw, *logs = self.validation.outputs(*self.plan.logs(steps))
            else:
                logs = self.device.read(*self.plan.logs(steps))
            sums[:, part] = self.plan.sums(steps, *logs)
        losses, weighed = self._mean_losses(sums, totals), np.asarray(totals.any(axis=1))
        for run in self.runs:
            run.numpy_epochs -= 1
        for run in active.values():
            run.rows_seen += len(run.order)
        return [
            Epoch(
                run,
                losses[model] if weighed[model] else None,
                None if raw is None else raw[model],
                partial(self.state.current_weights, model),
            )
            for model, run in active.items()
        ]

    def _batch_weights(self) -> HostArray:
        """Each model's total sample weight in each step; zero for a model that has stopped."""
        totals: HostArray = self._counts * np.array([[float(run.active)] for run in self.runs])
        if self.problem.weights is not None:
            weights = self.problem.weights[self._order]
            totals = np.add.reduceat(weights, self._firsts, axis=1, dtype=np.float64) * (totals > 0)
        return totals

    def _run_steps(self, samples: HostArray, totals: HostArray, part: slice) -> None:
        batches, firsts = self._batches[part], self._firsts[part]
        settings = plan_steps([run.optimizer for run in self.runs], totals)
        if self.problem.architecture.dropout:
            for run, own in zip(self.runs, settings, strict=True):
                # Counting rows over the model's life gives each partial_fit masks of its own.
                set_dropout_keys(own, run.dropout_seed, run.rows_seen + firsts)
        self.plan.load(self.table.stage(samples), settings)
        full = len(batches) - int(batches[-1] != batches[0])
        flushes = not (self.device.is_gpu or self._compiled)
        longest = min(self._burst, _STEPS_BETWEEN_FLUSHES) if flushes else self._burst
        bursts = [*spans(full, longest), *([slice(full, full + 1)] * (len(batches) - full))]
        live_steps = np.add.reduceat(totals != 0, [burst.start for burst in bursts], axis=1)
        for burst, taken in zip(until_abandoned(bursts), live_steps.T.tolist(), strict=True):
            count = burst.stop - burst.start
            # Ctrl-C then always finds whole steps done, and counted.
            with hold_interrupts():
                if self._compiled:
                    self._compiled.run(burst, int(batches[burst.start]))
                else:
                    self._steps[batches[burst.start]].run(count)
                for run, own in zip(self.runs, taken, strict=True):
                    run.optimizer.steps_taken += own
            self._unflushed += count
            if flushes and self._unflushed >= _STEPS_BETWEEN_FLUSHES:
                self._flush.run()
                self._unflushed = 0

    def _mean_losses(self, sums: HostArray, totals: HostArray) -> HostArray:
        """Each model's penalised loss, averaged over the steps that had any weight."""
        live, alphas = totals != 0, np.array([[run.optimizer.alpha] for run in self.runs], float)
        with np.errstate(all="ignore"):
            steps = np.where(live, (sums[..., 0] + 0.5 * alphas * sums[..., 1]) / totals, 0)
            counts = self._counts * live
            losses: HostArray = np.vecdot(steps, counts) / counts.sum(axis=1)
        return losses

    def _keep_bests(self) -> None:
        """Copy the weights of all the models that have just improved, in one dispatch."""
        chosen = [model if run.is_best else -1 for model, run in enumerate(self.runs)]
        if max(chosen) >= 0:
            with hold_interrupts():
                self.device.write(self._chosen, np.array([chosen]))
                self._keep.run()
                for run in self.runs:
                    run.is_best = False
