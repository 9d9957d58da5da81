"""The loss and gradient over a whole data set, for an optimiser that runs on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from scrygpu._algorithms.mlp.network import TrainableNetwork, chunk_rows
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, HostArray, Program


class Objective:
    """Maps the packed parameters to the penalised mean loss and its gradient.

    With the data resident, a call is one upload of the parameters and one readback.
    """

    def __init__(self, device: Device, problem: Problem, alpha: float, window: int) -> None:
        self.device, self._architecture, self._alpha = device, problem.architecture, alpha
        self._check_range = problem.check_range
        self._count = problem.X.shape[0]
        weights = problem.weights
        self._total_weight = self._count if weights is None else float(weights.sum(dtype=float))
        if self._total_weight == 0:
            raise ValueError("sample_weight adds up to zero.")
        self.best: tuple[float, HostArray] | None = None
        """The lowest loss so far, with its parameters."""

        self._table = problem.table(device, window)
        loss = problem.loss(self._table.targets, self._table.weights)
        chunk = min(chunk_rows(device, self._architecture, window), self._table.most_picked)
        window = self._table.window
        self._network = TrainableNetwork(device, self._architecture, 1, chunk, problem.dtype)
        slots = self._network.loss_slots
        rows = device.empty((1, window), np.intp)
        settings = device.empty((1, len(SETTING)), problem.dtype)

        # A pass over one window, for each way in which windows differ: in length, and being first.
        self._passes: dict[tuple[int, bool], tuple[Program, Any]] = {}
        for key in {
            (part.stop - part.start, part.start == 0) for part in spans(self._count, window)
        }:
            blocks = self._table.blocks(key[0], chunk)
            program, sums = Program(device), device.zeros((len(blocks), slots), problem.dtype)
            spare: dict[str, Any] = {}
            for i, (part, block) in enumerate(blocks):
                x = self._table.pick(program, rows[:, part], spare) if block is None else block
                adding = i > 0 or not key[1]
                self._network.loss_and_gradients(
                    program, x, loss, rows[:, part], settings, sums[i : i + 1], accumulate=adding
                )
            self._passes[key] = program, sums
        device.write(rows, np.arange(window)[None])
        device.write(settings, np.full(settings.shape, 1 / self._total_weight))

    def __call__(self, packed: HostArray, *_: object) -> tuple[float, HostArray]:
        architecture, network = self._architecture, self._network
        arrays = architecture.unravel(packed)
        network.layout.store(network.parameters[0], arrays)
        total = 0.0
        for part in spans(self._count, self._table.window):
            program, sums = self._passes[part.stop - part.start, part.start == 0]
            self._table.stage(np.arange(part.start, part.stop))
            program.run()
            wanted = [sums, network.gradients] if part.stop == self._count else [sums]
            results = self.device.read(*wanted)
            self._check_range(self.device, *results)
            total += float(results[0].sum(dtype=float))

        views = network.layout.views(results[1][0])
        gradient = np.concatenate([view.ravel() for view in views], dtype=float)
        weights = np.asarray(packed[: sum(w.size for w in arrays[: architecture.depth])], float)
        gradient[: len(weights)] += self._alpha / self._total_weight * weights
        # Not a BLAS dot, whose threads would then compete with SciPy's own BLAS.
        loss = (total + 0.5 * self._alpha * float(np.square(weights).sum())) / self._total_weight
        if self.best is None or loss < self.best[0]:
            self.best = loss, packed.copy()
        return loss, gradient

    def minimize(
        self,
        start: HostArray,
        options: dict[str, Any],
        before: Callable[[HostArray], None],
        after: Callable[[HostArray], bool],
    ) -> OptimizeResult:
        """Run SciPy's L-BFGS, which cannot yield, and so calls back with the current parameters.

        ``before`` precedes each evaluation. ``after`` follows each iteration, and says whether to
        stop. If it does, the result has ``stopped``.
        """
        state = OptimizeResult(x=start, stopped=False)

        def evaluate(packed: HostArray) -> tuple[float, HostArray]:
            before(state.x)
            return self(packed)

        def accept(packed: HostArray) -> None:
            state.x, state.stopped = packed, after(packed)
            if state.stopped:
                raise StopIteration

        result = minimize(
            evaluate, start, method="L-BFGS-B", jac=True, callback=accept, options=options
        )
        result.stopped = state.stopped
        return result
