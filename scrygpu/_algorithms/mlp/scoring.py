"""Predicts a search's scoring rows on the GPU, from the weights that training has left there."""

import contextlib
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.mlp.forward import ForwardPass, padded_rows
from scrygpu._algorithms.mlp.network import Network
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import DeviceArray, HostArray, Program


class Query(NamedTuple):
    """The rows of its table that a model will be scored on."""

    rows: HostArray
    only_labels: bool
    """Whether the number of the likeliest class will do."""


def answer_queries(
    state: TrainingState, table: Table, queries: dict[int, Query]
) -> dict[int, HostArray]:
    """Return these stopped models' raw outputs, or their labels, found many models at a time.

    A model is left out if its weights, moments or outputs are not all finite, or there is no room.
    """
    waiting, answers = list(queries.items()), dict[int, HostArray]()

    def answer(count: int) -> None:
        answers.update(_answer(state, table, dict(waiting[:count])))
        del waiting[:count]

    with contextlib.suppress(DeviceMemoryError):
        while waiting:
            largest_that_fits(answer, len(waiting))
    return answers


def _answer(state: TrainingState, table: Table, queries: dict[int, Query]) -> dict[int, HostArray]:
    device, architecture = state.device, state.problem.architecture
    weights = state.trained_weights(list(queries))
    network = Network(device, architecture, state.layout.views(weights), 1, np.float32)
    rows = padded_rows([query.rows for query in queries.values()])
    raw = ForwardPass(table, network, rows).outputs_on_device()

    program, classes = Program(device), architecture.widths[-1]
    peaks = [_peaks(program, values) for values in (weights, raw, *state.moments)]
    as_labels = architecture.loss == "softmax" and all(q.only_labels for q in queries.values())
    answers = raw
    if as_labels:
        answers = device.empty(rows.shape, np.intp)
        lines = raw.reshape((rows.size, classes, 1))
        reduce(program, "argmax", lines, answers.reshape((rows.size, 1, 1)))
    program.run()
    answers, weight_peaks, output_peaks, *moment_peaks = device.read(answers, *peaks)

    return {
        model: answers[i, : len(query.rows)]
        for i, (model, query) in enumerate(queries.items())
        if np.isfinite([weight_peaks[i], output_peaks[i], *(x[model] for x in moment_peaks)]).all()
    }


def _peaks(program: Program, values: DeviceArray) -> DeviceArray:
    """Record each model's largest magnitude, which is NaN if any of its values is."""
    models = values.shape[0]
    out = program.device.empty((models, 1, 1))
    reduce(program, "magnitude", values.reshape((models, values.size // models, 1)), out)
    return out
