"""Trains one or more models by SGD or Adam, an epoch to a readback."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from scrygpu._errors import warn
from scrygpu._kernels import optimizers
from scrygpu._kernels.activations import slope_dtype
from scrygpu._kernels.copy import copy
from scrygpu._kernels.losses import loss_slots
from scrygpu._kernels.minibatch import (
    StepPlan,
    next_minibatch,
    next_minibatch_cost,
    set_dropout_keys,
)
from scrygpu._placement import place_and_build
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.gpu import SUBMIT_SECONDS
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu.neural_network._architecture import parameters_of
from scrygpu.neural_network._network import TrainableNetwork
from scrygpu.neural_network._problem import Problem
from scrygpu.neural_network._run import Run
from scrygpu.neural_network._validation import Validation

# Placement cannot know when a fit will converge, so it counts on no more epochs than this.
_EPOCHS_COUNTED_ON = 30
_STEPS_BETWEEN_FLUSHES = 32


def fit_stochastic(problem: Problem, run: Run, on_cpu: bool) -> None:
    """Place, train and finish one run."""
    estimator, incremental = run.estimator, run.incremental
    steps = len(run.order) / run.batch_size
    epoch = step_cost(problem, run) * steps + Cost(transfer_bytes=4 * len(run.order), readbacks=1)
    epochs = 1 if incremental else min(estimator.max_iter, _EPOCHS_COUNTED_ON)
    job = problem.job(estimator, "partial_fit" if incremental else "fit", epoch * epochs)

    def build(device: Device) -> Trainer:
        return largest_that_fits(
            lambda window: Trainer(device, problem, [run], window),
            problem.X.shape[0],
            run.batch_size,
        )

    trainer = build(CPU) if on_cpu else place_and_build(job, estimator.device, build)
    trainer.train()
    trainer.finish()


def step_cost(problem: Problem, run: Run) -> Cost:
    return (
        problem.architecture.gradient_cost(run.batch_size)
        + optimizers.optimizer_cost(problem.architecture.size, run.optimizer.kernel)
        + next_minibatch_cost(run.batch_size)
    )


class Trainer:
    """Holds the data, weights and optimiser state on a device, with the recorded training step.

    The runs share an architecture, a solver, a batch size and a number of rows. ``window`` rows of
    the data are on the device at once.
    """

    def __init__(self, device: Device, problem: Problem, runs: Sequence[Run], window: int) -> None:
        self.device, self.problem, self.runs = device, problem, runs
        architecture, dtype, first = problem.architecture, problem.dtype, runs[0]
        models, rows, batch_size = len(runs), len(first.order), first.batch_size
        self.network = TrainableNetwork(device, architecture, models, batch_size, dtype)
        shape = self.network.parameters.shape
        self.moments = [
            device.zeros(shape, dtype) for _ in range(optimizers.MOMENTS[first.optimizer.kernel])
        ]
        self.table, self.loss = problem.table(device, window)

        self.batches = np.diff([*range(0, rows, batch_size), rows])
        """The number of rows in each of an epoch's steps."""
        steps = len(self.batches) if self.table.resident else window // (models * batch_size)
        slots = (
            loss_slots(device, batch_size, architecture.widths[-1]),
            optimizers.square_slots(device, architecture.size, dtype.itemsize),
        )
        self.plan = StepPlan(
            device, (models, min(steps, len(self.batches)), batch_size), slots, dtype
        )
        self.validation = None
        if first.held_out is not None:
            held = np.array([run.held_out.rows for run in runs if run.held_out])
            table = self.table
            if first.held_out.problem is not problem:
                table, _ = first.held_out.problem.table(
                    device, held.size if table.resident else window
                )
            self.validation = Validation(table, self.network, held)
            self.best = device.zeros(shape, dtype)
        self._record(batch_size)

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
            plan.settings,
            self.problem.architecture.penalised,
            plan.squares,
        )
        self._begin = Program(device)
        next_minibatch(self._begin, plan)
        spare: dict[str, Any] = {}
        self._steps = {}
        for count in sorted({batch_size, int(self.batches[-1])}, reverse=True):
            step = self._steps[count] = Program(device, beside=update)
            rows = plan.rows[:, :count]
            x = self.table.pick(step, rows, spare)
            network.loss_and_gradients(step, x, self.loss, rows, plan.settings, plan.losses)
            step.steps += update.steps + self._begin.steps
        self._flush = Program(device, beside=update)
        optimizers.flush_tiny_values(self._flush, network.parameters, self.moments)
        # Counted over the model's life, so that many short partial fits flush as one long fit does.
        self._unflushed = self.runs[0].estimator.t_ // batch_size % _STEPS_BETWEEN_FLUSHES
        seconds = device.rates.seconds(step_cost(self.problem, self.runs[0]) * len(self.runs))
        self._burst = max(1, int(SUBMIT_SECONDS / seconds))
        if not device.is_gpu:
            self._burst = min(self._burst, _STEPS_BETWEEN_FLUSHES)

    def train(self) -> None:
        """Run epochs until every model has stopped, or the user presses Ctrl-C."""
        store = self.problem.architecture.store
        for model, run in enumerate(self.runs):
            e = run.estimator
            store(self.device, self.network.parameters[model], parameters_of(e))
            for buffer, arrays in zip(self.moments, run.optimizer.moments, strict=True):
                if arrays:
                    store(self.device, buffer[model], arrays)
        try:
            while any(run.active for run in self.runs):
                self._epoch()
        except KeyboardInterrupt:
            warn("Training interrupted by user.")

    def finish(self) -> None:
        """Bring the weights and the optimiser's state back into the estimators."""
        architecture = self.problem.architecture
        weights = self.network.parameters
        for model, run in enumerate(self.runs):
            if run.improved:
                self._copy(self.best[model], weights[model])
        buffers = self.device.read(weights, *self.moments)
        self.problem.check_range(self.device, *buffers)
        for model, run in enumerate(self.runs):
            e = run.estimator
            arrays, *moments = (
                architecture.views(flat[model].astype(e.coefs_[0].dtype, copy=len(self.runs) > 1))
                for flat in buffers
            )
            run.finish(architecture.attributes(arrays), moments)
            e.device_ = self.device.kind

    def _epoch(self) -> None:
        for model, run in enumerate(self.runs):
            if run.active:
                run.reporter.begin_epoch(partial(self._snapshot, model))
        order = np.array([run.begin_epoch() for run in self.runs])
        totals = self._batch_weights(order)
        batch_size, room = self.plan.order.shape[2], self.plan.order.shape[1]
        sums = np.empty((*totals.shape, 2))
        raw = None
        for part in spans(len(self.batches), room):
            rows = order[:, part.start * batch_size : part.stop * batch_size]
            self._run_steps(rows, totals[:, part], part)
            if self.validation is not None and part.stop == len(self.batches):
                raw, history = self.validation.outputs(self.plan.history)
            else:
                (history,) = self.device.read(self.plan.history)
            sums[:, part] = history[:, 1 : 1 + part.stop - part.start]
        self.problem.check_range(self.device, sums, *([] if raw is None else [raw]))
        for model, run in enumerate(self.runs):
            if run.active and run.incremental and not totals[model].any():
                run.active = False  # a stream may well bring a call whose rows all weigh nothing
            elif run.active:
                loss = self._mean_loss(sums[model], totals[model], run.optimizer.alpha)
                self._end_epoch(model, loss, None if raw is None else raw[model])

    def _snapshot(self, model: int) -> dict[str, Any]:
        """Read one model's current weights back, as the attributes of a fitted estimator."""
        e, architecture = self.runs[model].estimator, self.problem.architecture
        (flat,) = self.device.read(self.network.parameters[model])
        fitted = architecture.attributes(architecture.views(flat.astype(e.coefs_[0].dtype)))
        record = {
            name: list(getattr(e, name))
            for name in ("loss_curve_", "validation_scores_")
            if getattr(e, name) is not None
        }
        return fitted | record | {"device_": self.device.kind}

    def _batch_weights(self, order: HostArray) -> HostArray:
        """Each model's total sample weight in each step; zero for a model that has stopped."""
        totals: HostArray = self.batches * np.array([[float(run.active)] for run in self.runs])
        if self.problem.weights is not None:
            starts = np.cumsum(self.batches) - self.batches
            weights = self.problem.weights[order]
            totals = np.add.reduceat(weights, starts, axis=1, dtype=np.float64) * (totals > 0)
        return totals

    def _run_steps(self, rows: HostArray, totals: HostArray, part: slice) -> None:
        batches, firsts = self.batches[part], np.arange(part.start, part.stop) * self.batches[0]
        settings = [run.optimizer.plan(own) for run, own in zip(self.runs, totals, strict=True)]
        if self.problem.architecture.dropout:
            for run, own in zip(self.runs, settings, strict=True):
                # Counting rows over the model's life gives each partial_fit masks of its own.
                set_dropout_keys(own, run.estimator._dropout_seed, run.estimator.t_ + firsts)
        self.plan.load(self.table.stage(rows), np.array(settings))
        self._begin.run()
        full = len(batches) - int(batches[-1] != batches[0])
        bursts = [*spans(full, self._burst), *([slice(full, full + 1)] * (len(batches) - full))]
        for burst in bursts:
            count = burst.stop - burst.start
            # Ctrl-C then always finds whole steps done, and counted.
            with hold_interrupts():
                self._steps[batches[burst.start]].run(count)
                for run, own in zip(self.runs, totals, strict=True):
                    run.optimizer.count_steps(int(np.count_nonzero(own[burst])))
            self._unflushed += count
            if self._unflushed >= _STEPS_BETWEEN_FLUSHES:
                self._flush.run()
                self._unflushed = 0

    def _mean_loss(self, sums: HostArray, totals: HostArray, alpha: float) -> float:
        live = totals != 0
        if not live.any():
            raise ValueError(
                "sample_weight adds up to zero in every minibatch of the training set."
            )
        step_losses = (sums[live, 0] + 0.5 * alpha * sums[live, 1]) / totals[live]
        return np.float64(step_losses @ self.batches[live] / self.batches[live].sum())

    def _end_epoch(self, model: int, loss: float, validation_raw: HostArray | None) -> None:
        run, weights = self.runs[model], self.network.parameters[model]
        snapshot, score = partial(self._snapshot, model), None
        if run.held_out is not None and validation_raw is not None:
            score = run.held_out.score(run.estimator, validation_raw, snapshot)
        with hold_interrupts():
            if run.end_epoch(loss, score):
                self._copy(weights, self.best[model])
        # NaN weights never recover, so spare the user the remaining epochs.
        diverged = np.isnan(loss) and self.validation is None and not self._is_finite(weights)
        if diverged or run.reporter.end_epoch(snapshot):
            run.active = False

    def _copy(self, source: DeviceArray, out: DeviceArray) -> None:
        program = Program(self.device)
        copy(program, source, out)
        program.run()

    def _is_finite(self, values: DeviceArray) -> bool:
        return bool(np.isfinite(self.device.read(values)[0]).all())
