"""Predicts a search's scoring rows on the GPU, from the weights that training has left there."""

import contextlib
import time
from collections.abc import Sequence

import numpy as np

from scrygpu._algorithms.mlp.network import Network
from scrygpu._algorithms.mlp.run import Query
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._algorithms.mlp.validation import Validation, padded_rows
from scrygpu._compat.mlp.predict import finish_outputs
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import DeviceArray, HostArray, Program


def answer_queries(state: TrainingState, table: Table, models: Sequence[int]) -> None:
    """Give these stopped models' queries their outputs, many models at a time.

    A query stays unanswered if its model's weights, moments or outputs are not all finite, or if
    there is no room. That model is then read back, and fails or predicts as after a plain fit.
    """
    queries = {
        model: run.query
        for model in models
        if (run := state.runs[model]).query and run.keeps_trained_weights and not run.error
    }
    waiting, start = list(queries.items()), time.perf_counter()
    with contextlib.suppress(DeviceMemoryError):
        while waiting:
            count = largest_that_fits(
                lambda n: _answer(state, table, dict(waiting[:n])), len(waiting)
            )
            del waiting[:count]
    seconds = time.perf_counter() - start
    for query in queries.values():
        query.seconds = seconds / len(queries)


def _answer(state: TrainingState, table: Table, queries: dict[int, Query]) -> int:
    device, architecture = state.device, state.problem.architecture
    weights = state.trained_weights(list(queries))
    network = Network(device, architecture, state.layout.views(weights), 1, np.float32)
    rows = padded_rows([query.rows for query in queries.values()])
    raw = Validation(table, network, rows).outputs_on_device()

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

    for place, (model, query) in enumerate(queries.items()):
        largest = [weight_peaks[place], output_peaks[place], *(own[model] for own in moment_peaks)]
        if np.isfinite(largest).all():
            e, own = state.runs[model].estimator, answers[place, : len(query.rows)]
            if as_labels:
                query.outputs = _one_hot(own, classes)
            else:
                query.outputs = finish_outputs(own.astype(e.coefs_[0].dtype), e.out_activation_)
    return len(queries)


def _peaks(program: Program, values: DeviceArray) -> DeviceArray:
    """Record each model's largest magnitude, which is NaN if any of its values is."""
    models = values.shape[0]
    out = program.device.empty((models, 1, 1))
    reduce(program, "magnitude", values.reshape((models, values.size // models, 1)), out)
    return out


def _one_hot(labels: HostArray, classes: int) -> HostArray:
    return np.asarray(labels[:, None] == np.arange(classes), np.int8)
