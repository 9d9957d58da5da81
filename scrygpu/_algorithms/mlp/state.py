"""What training changes, on its device: some runs' weights and their optimisers' moments."""

from collections.abc import Sequence

import numpy as np

from scrygpu._algorithms.mlp.architecture import parameters_of
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run, for_each
from scrygpu._kernels.arrays.copy import copy, gather_rows
from scrygpu._runtime.program import Device, DeviceArray, Program


class TrainingState:
    """Each buffer has a row for each run. It can outlive its trainer's working memory.

    ``best`` holds the weights that early stopping has kept, if any run uses it.
    """

    def __init__(
        self,
        problem: Problem,
        runs: Sequence[Run],
        device: Device,
        parameters: DeviceArray,
        moments: Sequence[DeviceArray],
        best: DeviceArray | None,
    ) -> None:
        self.problem, self.runs, self.device = problem, runs, device
        self.layout = Layout(problem.architecture, device)
        self._buffers = [parameters, *moments, *([] if best is None else [best])]
        self._moment_count = len(moments)

    @property
    def moments(self) -> list[DeviceArray]:
        return self._buffers[1 : 1 + self._moment_count]

    def load(self) -> None:
        """Take the estimators' state. A new optimiser has no moments, and the buffers are zero."""
        for model, run in enumerate(self.runs):
            starts = (parameters_of(run.estimator), *run.optimizer.moments)
            for buffer, arrays in zip(self._buffers, starts, strict=False):
                if arrays:
                    self.layout.store(buffer[model], arrays)

    def copy_from(self, other: "TrainingState") -> None:
        """Take the state of the same runs, without leaving the device."""
        program = Program(self.device)
        for source, target in zip(other._buffers, self._buffers, strict=False):
            copy(program, source, target)
        program.run()

    def keep(self, models: Sequence[int]) -> None:
        """Drop all other models, a buffer at a time, so that little more memory is needed."""
        self.runs = [self.runs[model] for model in models]
        for i in range(len(self._buffers)):
            self._buffers[i] = self._gather([self._buffers[i]], models)

    def trained_weights(self, models: Sequence[int]) -> DeviceArray:
        """Return the weights that these models end with, in a new array on the GPU."""
        rows = [model + len(self.runs) * self.runs[model].improved for model in models]
        return self._gather([self._buffers[0], self._buffers[-1]], rows)

    def store(self, models: Sequence[int]) -> None:
        """Bring these models' weights and moments back into their estimators, in one readback."""
        architecture = self.problem.architecture
        models = [model for model in models if not self.runs[model].error]
        wanted = [
            buffer[model]
            for model in models
            for buffer in (self._buffers[-1 if self.runs[model].improved else 0], *self.moments)
        ]
        values, each = self.device.read(*wanted), 1 + self._moment_count
        state_of = {model: values[i * each : (i + 1) * each] for i, model in enumerate(models)}
        # The CPU reads views, which would keep the other models' rows alive.
        are_views = not self.device.is_gpu and len(self.runs) > 1

        def store(model: int) -> None:
            run, e = self.runs[model], self.runs[model].estimator
            self.problem.check_range(self.device, *state_of[model])
            arrays, *moments = (
                self.layout.arrays(flat, e.coefs_[0].dtype, copy=are_views)
                for flat in state_of[model]
            )
            run.finish(architecture.attributes(arrays), moments)
            e.device_ = self.device.kind

        for_each(self.runs, store, models)

    def _gather(self, buffers: Sequence[DeviceArray], rows: Sequence[int]) -> DeviceArray:
        device, program = self.device, Program(self.device)
        out = device.empty((len(rows), self.layout.size), self.problem.dtype)
        gather_rows(program, buffers, device.put(np.array([rows])), out[None])
        program.run()
        return out
