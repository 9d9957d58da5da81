"""Trains one or more models by SGD or Adam, an epoch to a readback."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp.network import TrainableNetwork
from scrygpu._algorithms.mlp.optimizer import plan_steps
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run, for_each
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._algorithms.mlp.validation import Validation, padded_rows
from scrygpu._compat.mlp.options import dropout_rates
from scrygpu._dispatch.legacy import Job, place_and_build
from scrygpu._kernels.arrays.copy import copy_chosen_rows
from scrygpu._kernels.mlp import optimizers
from scrygpu._kernels.mlp.minibatch import StepPlan, set_dropout_keys
from scrygpu._kernels.products.activations import slope_dtype
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import warn
from scrygpu._runtime.gpu import SUBMIT_SECONDS
from scrygpu._runtime.host import until_abandoned
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program

# Placement cannot know when a fit will converge, so it counts on no more epochs than this.
_EPOCHS_COUNTED_ON = 30
_STEPS_BETWEEN_FLUSHES = 32


def fit_stochastic(problem: Problem, run: Run, on_cpu: bool, outlives_ctrl_c: bool = True) -> None:
    """Place, train and finish one run."""

    def build(device: Device) -> Trainer:
        return largest_that_fits(
            lambda window: Trainer(problem, [run], problem.table(device, window)),
            problem.X.shape[0],
            run.batch_size,
        )

    if on_cpu:
        trainer = build(CPU)
    else:
        trainer = place_and_build(training_job(problem, [run]), run.estimator.device, build)
    trainer.load()
    try:
        while run.active:
            trainer.epoch()
    except KeyboardInterrupt:
        if not outlives_ctrl_c:
            raise
        warn("Training interrupted by user.")
    trainer.finish()
    if run.error:
        try:
            raise run.error
        finally:
            run.error = None  # a cycle through its traceback would hold the device's memory


def training_job(problem: Problem, runs: Sequence[Run]) -> Job:
    """Describe the training of these runs in one trainer."""
    first = runs[0]
    steps = len(first.order) / first.batch_size
    epoch = _step_cost(problem, runs) * steps
    epoch += Cost(transfer_bytes=4 * len(first.order) * len(runs), readbacks=1)
    epochs = 1 if first.incremental else min(first.estimator.max_iter, _EPOCHS_COUNTED_ON)
    others = Cost(transfer_bytes=16 * problem.architecture.size * (len(runs) - 1))
    method = "partial_fit" if first.incremental else "fit"
    return problem.job(first.estimator, method, epoch * epochs + others)


def _step_cost(problem: Problem, runs: Sequence[Run]) -> Cost:
    one = problem.architecture.gradient_cost(runs[0].batch_size)
    one += optimizers.optimizer_cost(problem.architecture.size, runs[0].optimizer.kernel)
    return replace(one * len(runs), dispatches=one.dispatches)


class Trainer:
    """Holds the weights and optimiser state beside a table, with the recorded training step.

    The runs share an architecture, a solver and the ``batch_size`` parameter. If they differ in
    their numbers of rows, the shorter ones are padded with their seats' fillers.
    """

    def __init__(self, problem: Problem, runs: Sequence[Run], table: Table) -> None:
        self.device = device = table.device
        self.problem, self.runs, self.table = problem, runs, table
        self.loss = problem.loss(table.targets, table.weights)
        architecture, dtype, models = problem.architecture, problem.dtype, len(runs)
        if architecture.dropout:
            rates = (dropout_rates(run.estimator, architecture.depth - 1) for run in runs)
            architecture = replace(architecture, dropout=tuple(zip(*rates, strict=True)))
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
        self._order = np.repeat([[run.seat.filler] for run in runs], rows, axis=1)
        steps = len(self._firsts)
        if not table.resident:
            steps = min(steps, table.window // (models * batch_size))
        slots = self.network.loss_slots, optimizers.square_slots(device, shape[1], dtype.itemsize)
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
        self._record(batch_size)

    def _validation(self) -> Validation | None:
        table, first = self.table, self.runs[0]
        if first.held_out is not None and first.seat.held_rows is None:
            rows = first.held_out.rows
            own = first.held_out.problem.table(
                self.device, len(rows) if table.resident else table.window
            )
            return Validation(own, self.network, rows[None])
        held = padded_rows([run.seat.held_rows for run in self.runs])
        return Validation(table, self.network, held) if held.size else None

    def _record(self, batch_size: int) -> None:
        device, network, plan = self.device, self.network, self.plan
        update = Program(device)
        if not device.is_gpu:
            # Scratch only grows, and keeps what it outgrew, so start with the widest layer's.
            widest = max(self.problem.architecture.widths[1:-1], default=0)
            dtype = slope_dtype(self.problem.architecture.activation, self.problem.dtype)
            update.scratch((len(self.runs), batch_size, widest), dtype)
        optimizers.optimizer_step(
            update,
            self.runs[0].optimizer.kernel,
            network.parameters,
            network.gradients,
            self.moments,
            network.layout.penalised,
            plan,
        )
        spare: dict[str, Any] = {}
        self._steps = {}
        for count in sorted({batch_size, int(self._batches[-1])}, reverse=True):
            step = self._steps[count] = Program(device, beside=update)
            x, samples = self.table.pick(step, plan.rows[:, :count], spare), plan.samples[:, :count]
            network.loss_and_gradients(step, x, self.loss, samples, plan.settings, plan.losses)
            step.steps += update.steps
        self._flush = Program(device, beside=update)
        optimizers.flush_tiny_values(self._flush, network.parameters, self.moments)
        # Counted over the model's life, so that many short partial fits flush as one long fit does.
        self._unflushed = self.runs[0].estimator.t_ // batch_size % _STEPS_BETWEEN_FLUSHES
        seconds = device.rates.seconds(_step_cost(self.problem, self.runs))
        self._burst = max(1, int(SUBMIT_SECONDS / seconds))
        if not device.is_gpu:
            self._burst = min(self._burst, _STEPS_BETWEEN_FLUSHES)

    def load(self, earlier: TrainingState | None = None) -> None:
        """Start from the estimators' state, or from where an earlier trainer left these runs."""
        if earlier is None:
            self.state.load()
        else:
            self.state.copy_from(earlier)

    def finish(self) -> None:
        """Bring the weights and the optimiser's state back into the estimators."""
        self.state.store(range(len(self.runs)))

    def epoch(self) -> None:
        """Train the active runs for one epoch, after which some may have stopped."""
        for_each(self.runs, self._begin_epoch, self._active())
        totals = self._batch_weights()
        batch_size, room = self.plan.order.shape[2], self.plan.order.shape[1]
        sums = np.empty((*totals.shape, 2))
        raw = None
        for part in spans(len(self._batches), room):
            samples = self._order[:, part.start * batch_size : part.stop * batch_size]
            self._run_steps(samples, totals[:, part], part)
            steps = part.stop - part.start
            if self.validation is not None and part.stop == len(self._batches):
                raw, *logs = self.validation.outputs(*self.plan.logs(steps))
            else:
                logs = self.device.read(*self.plan.logs(steps))
            sums[:, part] = self.plan.sums(steps, *logs)
        losses, weighed = self._mean_losses(sums, totals), np.asarray(totals.any(axis=1))
        self._new_bests: list[int] = []
        try:
            for_each(self.runs, partial(self._end_epoch, losses, raw, weighed), self._active())
        finally:
            if self._new_bests:
                self._keep_bests()

    def _active(self) -> list[int]:
        return [model for model, run in enumerate(self.runs) if run.active]

    def _begin_epoch(self, model: int) -> None:
        run = self.runs[model]
        run.reporter.begin_epoch(partial(self._snapshot, model))
        np.add(run.begin_epoch(), run.seat.first, self._order[model, : len(run.order)])

    def _snapshot(self, model: int) -> dict[str, Any]:
        """Read one model's current weights back, as the attributes of a fitted estimator."""
        e, architecture = self.runs[model].estimator, self.problem.architecture
        (flat,) = self.device.read(self.network.parameters[model])
        fitted = architecture.attributes(
            self.network.layout.arrays(flat, e.coefs_[0].dtype, copy=True)
        )
        record = {
            name: list(getattr(e, name))
            for name in ("loss_curve_", "validation_scores_")
            if getattr(e, name) is not None
        }
        return fitted | record | {"device_": self.device.kind}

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
                set_dropout_keys(own, run.estimator._dropout_seed, run.estimator.t_ + firsts)
        self.plan.load(self.table.stage(samples), settings)
        full = len(batches) - int(batches[-1] != batches[0])
        bursts = [*spans(full, self._burst), *([slice(full, full + 1)] * (len(batches) - full))]
        live_steps = np.add.reduceat(totals != 0, [burst.start for burst in bursts], axis=1)
        for burst, taken in zip(until_abandoned(bursts), live_steps.T.tolist(), strict=True):
            count = burst.stop - burst.start
            # Ctrl-C then always finds whole steps done, and counted.
            with hold_interrupts():
                self._steps[batches[burst.start]].run(count)
                for run, own in zip(self.runs, taken, strict=True):
                    run.optimizer.count_steps(own)
            self._unflushed += count
            if self._unflushed >= _STEPS_BETWEEN_FLUSHES:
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

    def _end_epoch(
        self, losses: HostArray, raw: HostArray | None, weighed: HostArray, model: int
    ) -> None:
        run, weights = self.runs[model], self.network.parameters
        if not weighed[model]:
            run.active = False
            if run.incremental:
                return  # a stream may well bring a call whose rows all weigh nothing
            raise ValueError(
                "sample_weight adds up to zero in every minibatch of the training set."
            )
        snapshot, loss, score = partial(self._snapshot, model), losses[model], None
        self.problem.check_range(self.device, loss)
        if run.held_out is not None and raw is not None:
            own = raw[model, : len(run.held_out.rows)]
            self.problem.check_range(self.device, own)
            score = run.held_out.score(run.estimator, own, snapshot)
        # Only a lone model outlives Ctrl-C, and so needs its record whole.
        with hold_interrupts() if len(self.runs) == 1 else contextlib.nullcontext():
            if run.end_epoch(loss, score):
                self._new_bests.append(model)
        # NaN weights never recover, so spare the user the remaining epochs.
        diverged = math.isnan(loss) and run.held_out is None and not self._is_finite(weights[model])
        if diverged or run.reporter.end_epoch(snapshot):
            run.active = False

    def _keep_bests(self) -> None:
        """One dispatch copies the weights of all the models that have improved."""
        chosen = np.full((1, len(self.runs)), -1)
        chosen[0, self._new_bests] = self._new_bests
        with hold_interrupts():
            self.device.write(self._chosen, chosen)
            self._keep.run()

    def _is_finite(self, values: DeviceArray) -> bool:
        return bool(np.isfinite(self.device.read(values)[0]).all())
