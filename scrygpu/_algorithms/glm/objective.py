"""The mean log loss and its gradient: in float32 on a GPU, or in float64 on the host."""

from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

from scrygpu._algorithms.glm.scaling import Standardised
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._dispatch.rows import Column, DeviceRows
from scrygpu._kernels.glm.linear import dense_linear, empty_scores
from scrygpu._kernels.mlp.losses import Loss, loss_and_gradient, loss_slots
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program

# A block's features and its scores. The first keeps a dispatch far from any watchdog's limit.
_MOST_FEATURES, _MOST_SCORES = 2**27, 2**25


class GpuObjective:
    """Maps parameters for the standardised rows to the loss and gradient, with one readback.

    Rows that are streamed need no other, so the host prepares a window while the last one runs.
    """

    def __init__(
        self,
        gpu: Any,
        data: Standardised,
        labels: HostArray,
        weights: HostArray | None,
        outputs: int,
        window: int,
    ) -> None:
        self._gpu, (count, width) = gpu, data.shape
        columns: list[Column] = [((1,), np.float32) if outputs == 1 else ((), np.int32)]
        values, self._total = [labels[:, None] if outputs == 1 else labels], float(count)
        if weights is not None:
            columns.append(((), np.float32))
            values.append(weights / np.abs(weights).max())
            self._total = float(values[1].sum())
        self.rows: DeviceRows = data.allocate(gpu, window, values, columns)
        window, shards = self.rows.window, len(self.rows.shards)
        most = min(_MOST_FEATURES // width, min(_MOST_SCORES, gpu.max_elements) // (outputs + 3))
        self._height = height = ceil_div(window, ceil_div(window, max(1, most)))
        self._model = dense_linear(gpu, width, outputs, height)
        self._scores, self._slopes = (empty_scores(gpu, height, outputs) for _ in range(2))
        blocks = ceil_div(count, window) * (window // height + shards)
        self._losses = gpu.zeros((1, loss_slots(gpu, count, outputs) + blocks))
        self._numbers = gpu.put(np.arange(window, dtype=np.int32)[None])
        self._settings = gpu.put(np.full((1, len(SETTING)), 1 / self._total))
        self._finish = Program(gpu)
        self._model.finish(self._finish, min(height, self.rows.shards[0].shape[0]))
        self._programs: dict[int, Program] = {}
        self._slots_used = 0

    def __call__(self, parameters: HostArray) -> tuple[float, HostArray]:
        self._model.write(self._gpu, parameters)
        for part, x, *_ in self.rows.blocks(self._height):
            if part.start not in self._programs:
                self._programs[part.start] = self._record(part, x)
            self._programs[part.start].run()
        self._finish.run()
        losses, gradient = self._gpu.read(self._losses, self._model.gradient)
        loss = float(losses.sum(dtype=np.float64)) / self._total
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            raise PrecisionLost("the scores overflow float32; scale X")
        return loss, self._model.unpack(gradient)

    def _record(self, part: slice, x: Any) -> Program:
        program, count = Program(self._gpu), part.stop - part.start
        scores, slopes = self._scores[:count], self._slopes[:count]
        (targets, *weights), outputs = self.rows.columns, scores.shape[1]
        loss = Loss("softmax" if outputs > 1 else "logistic", targets, next(iter(weights), None), 0)
        numbers = self._numbers[:, part.start % self.rows.window :][:, :count]
        sums = self._losses[:, self._slots_used :][:, : loss_slots(self._gpu, count, outputs)]
        self._slots_used += sums.size
        self._model.scores(program, x, scores)
        loss_and_gradient(program, loss, scores[None], numbers, self._settings, slopes[None], sums)
        self._model.add_gradient(program, x, slopes, first=part.start == 0)
        return program


def in_float64(
    X: Any, labels: HostArray, weights: HostArray | None, parameters: HostArray
) -> tuple[float, HostArray]:
    """Return the mean loss and its gradient, in blocks so that X is never widened whole."""

    def terms(part: slice) -> list[HostArray]:
        block = np.asarray(X[part], np.float64)
        losses, slopes = _log_loss(block @ parameters[:-1] + parameters[-1], labels[part])
        if weights is not None:
            losses, slopes = losses * weights[part], slopes * weights[part, None]
        return [losses.sum(), (slopes.T @ block).T, slopes.sum(axis=0)]

    loss, *gradient = sum_over_blocks(terms, *X.shape, heavy=False)
    total = len(labels) if weights is None else weights.sum()
    return float(loss / total), np.vstack(gradient) / total


def _log_loss(scores: HostArray, labels: HostArray) -> tuple[HostArray, HostArray]:
    """Return each row's loss, and its slopes by the scores."""
    if scores.shape[1] == 1:
        signs = 1 - 2 * labels[:, None]
        return np.logaddexp(0, signs * scores)[:, 0], signs * expit(signs * scores)
    logs, own = log_softmax(scores, axis=1), (np.arange(len(labels)), labels)
    slopes = np.exp(logs)
    slopes[own] -= 1
    return -logs[own], slopes
