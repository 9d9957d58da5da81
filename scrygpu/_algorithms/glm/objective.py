"""The mean log loss and its gradient: in float32 on a GPU, or in float64 on the host."""

from dataclasses import replace
from functools import partial, reduce
from itertools import starmap
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, log_softmax

from scrygpu._algorithms.glm.scaling import Standardised
from scrygpu._algorithms.glm.sparse import SparseFeatures, float64_blocks
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._dispatch.sparse_rows import DeviceSparseRows
from scrygpu._kernels.glm.linear import (
    LARGEST_BLOCK,
    Linear,
    SparseLinear,
    dense_linear,
    empty_scores,
)
from scrygpu._kernels.mlp.losses import Loss, loss_and_gradient, loss_slots
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_MOST_SCORES = 2**25
_LARGEST_IN_CACHE = 2**15


class GpuObjective:
    """Maps parameters for the rows on a GPU to the loss and gradient, with one readback.

    Rows that are streamed need no other, so the host prepares a window while the last one runs.
    """

    def __init__(
        self,
        gpu: Any,
        data: Standardised | SparseFeatures,
        labels: HostArray,
        weights: HostArray | None,
        outputs: int,
        window: int,
    ) -> None:
        self._gpu, (count, width) = gpu, data.shape
        values = [labels[:, None].astype(np.float32) if outputs == 1 else labels.astype(np.int32)]
        values += [] if weights is None else [weights / np.abs(weights).max()]
        self._total = float(count if weights is None else values[1].sum())
        tallest = max(1, min(_MOST_SCORES, gpu.max_elements) // (outputs + 3))
        self.rows: Any
        if isinstance(data, SparseFeatures):
            self.rows = rows = DeviceSparseRows(
                gpu,
                data.X,
                window,
                columns=values,
                outputs=outputs,
                transposed=True,
                most_rows=tallest,
            )
            height, blocks, self._blocks = rows.most_rows, len(rows.parts), rows.blocks
            self._model: Linear = SparseLinear(gpu, width, outputs, height)
        else:
            self.rows = data.allocate(gpu, window, values)
            most = max(1, min(tallest, LARGEST_BLOCK // width))
            height = ceil_div(window, ceil_div(window, most))
            blocks = ceil_div(count, window) * (window // height + len(self.rows.shards))
            self._blocks = partial(self.rows.blocks, height)
            self._model = dense_linear(gpu, width, outputs, height)
        self._scores, self._slopes = (empty_scores(gpu, height, outputs) for _ in range(2))
        self._losses = gpu.zeros((1, loss_slots(gpu, count, outputs) + blocks))
        self._numbers = gpu.put(np.arange(min(count, window), dtype=np.int32)[None])
        self._settings = gpu.put(np.full((1, len(SETTING)), 1 / self._total))
        self._programs: dict[int, Program] = {}
        self._finish, self._slots_used = Program(gpu), 0

    def __call__(self, parameters: HostArray) -> tuple[float, HostArray]:
        self._model.write(self._gpu, parameters)
        for part, *block in self._blocks():
            if part.start not in self._programs:
                self._programs[part.start] = self._record(part.start == 0, *block)
            self._programs[part.start].run()
        self._finish.run()
        losses, gradient = self._gpu.read(self._losses, self._model.gradient)
        loss = float(losses.sum(dtype=np.float64)) / self._total
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            raise PrecisionLost("the scores overflow float32; scale X")
        return loss, self._model.unpack(gradient)

    def _record(self, is_first: bool, x: Any, targets: Tensor, weights: Any = None) -> Program:
        program, count, outputs = Program(self._gpu), x.shape[0], self._scores.shape[1]
        scores, slopes = self._scores[:count], self._slopes[:count]
        # The loss finds a row's target and weight by its number, from their buffers' starts.
        numbers = self._numbers[:, targets.offset :][:, :count]
        loss = Loss(
            "softmax" if outputs > 1 else "logistic", replace(targets, offset=0), weights, 0
        )
        sums = self._losses[:, self._slots_used :][:, : loss_slots(self._gpu, count, outputs)]
        self._slots_used += sums.size
        self._model.scores(program, x, scores)
        loss_and_gradient(program, loss, scores[None], numbers, self._settings, slopes[None], sums)
        self._model.add_gradient(program, x, slopes, first=is_first)
        if is_first:
            self._model.finish(self._finish, count)
        return program


def in_float64(
    X: Any, labels: HostArray, weights: HostArray | None, parameters: HostArray
) -> tuple[float, HostArray]:
    """Return the mean loss and its gradient, in blocks so that X is never widened whole."""

    def terms(part: slice, block: Any) -> list[HostArray]:
        losses, slopes = _log_loss(block @ parameters[:-1] + parameters[-1], labels[part])
        if weights is not None:
            losses, slopes = losses * weights[part], slopes * weights[part, None]
        return [losses.sum(), (slopes.T @ block).T, slopes.sum(axis=0)]

    if issparse(X):
        with np.errstate(all="ignore"):
            each = starmap(terms, float64_blocks(X, parameters.shape[1]))
            loss, *gradient = reduce(lambda a, b: list(map(np.add, a, b)), each)
    else:
        loss, *gradient = sum_over_blocks(
            lambda part: terms(part, np.asarray(X[part], np.float64)),
            len(labels),
            X.shape[1] + 4 * parameters.shape[1],
            # Each block's gradient is as large as the parameters, which takes rows to repay.
            heavy=parameters.size > _LARGEST_IN_CACHE,
        )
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
