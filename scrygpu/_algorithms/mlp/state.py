"""What training changes, on its device: some runs' weights and their optimisers' moments."""

from collections.abc import Sequence

import numpy as np

from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Run
from scrygpu._kernels.arrays.copy import copy, gather_rows
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program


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
        """Take the runs' starting state. A new optimiser's moments stay zero."""
        for model, run in enumerate(self.runs):
            starts = (run.parameters, *run.optimizer.moments)
            units = (1, run.optimizer.mean_unit, 1)
            for buffer, arrays, unit in zip(self._buffers, starts, units, strict=False):
                if arrays:
                    self.layout.store(buffer[model], arrays, unit)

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
        rows = [model + len(self.runs) * self._is_kept(model) for model in models]
        return self._gather([self._buffers[0], self._buffers[-1]], rows)

    def current_weights(self, model: int) -> list[HostArray]:
        """Read one model's parameters back, as the last epoch has left them."""
        (flat,) = self.device.read(self._buffers[0][model])
        return self.layout.arrays(flat, self.runs[model].parameters[0].dtype, copy=True)

    def final_parameters(self) -> list[list[HostArray]]:
        """Return copies of the parameters that each model would end with, in one readback."""
        wanted = (self._buffers[-self._is_kept(model)][model] for model in range(len(self.runs)))
        flats = self.device.read(*wanted)
        return [self.layout.arrays(flat, self.problem.dtype, copy=True) for flat in flats]

    def read(self, models: Sequence[int]) -> list[list[list[HostArray]]]:
        """Return each of these models' final parameters and then its moments, in one readback."""
        wanted = [
            buffer[model]
            for model in models
            for buffer in (self._buffers[-self._is_kept(model)], *self.moments)
        ]
        values, results = iter(self.device.read(*wanted)), []
        # The CPU reads views, which would keep the other models' rows alive.
        are_views = not self.device.is_gpu and len(self.runs) > 1
        for run in (self.runs[model] for model in models):
            own = [
                self.layout.arrays(next(values), run.parameters[0].dtype, copy=are_views)
                for _ in range(1 + self._moment_count)
            ]
            for mean in own[1] if run.optimizer.mean_unit != 1 else ():
                np.multiply(mean, run.optimizer.mean_unit, mean)
            results.append(own)
        return results

    def _is_kept(self, model: int) -> bool:
        """Whether the model's final weights lie among the best ones, and not the current ones."""
        return self.runs[model].improved and not self.runs[model].is_best

    def _gather(self, buffers: Sequence[DeviceArray], rows: Sequence[int]) -> DeviceArray:
        device, program = self.device, Program(self.device)
        out = device.empty((len(rows), self.layout.size), self.problem.dtype)
        gather_rows(program, buffers, device.put(np.array([rows])), out[None])
        program.run()
        return out
