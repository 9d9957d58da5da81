"""Forward passes: over some rows of a table, and over all of a matrix for a prediction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._algorithms.mlp.network import Network, chunk_rows
from scrygpu._algorithms.mlp.table import Table
from scrygpu._dispatch.rows import DeviceRows
from scrygpu._kernels.products.activations import logistic, softmax
from scrygpu._kernels.products.matmul import SparseRows
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program

_SPARSE_WINDOW = 2**14
_UFUNCS: dict[str, Callable[..., HostArray]] = {"exp": np.exp, "tanh": np.tanh}


def finish_outputs(raw: HostArray, out_activation: str) -> HostArray:
    """Apply the output activation in place.

    The host does this, in the result's dtype, since float32 rounds confident chances to 0 or 1.
    """
    if out_activation == "softmax":
        return softmax(raw)
    if out_activation == "logistic":
        return logistic(raw, raw)
    if out_activation == "relu":
        return np.maximum(raw, 0, out=raw)
    return raw if out_activation == "identity" else _UFUNCS[out_activation](raw, raw)


def predict(
    device: Device, architecture: Architecture, arrays: list[HostArray], X: Any, raw: HostArray
) -> None:
    """Fill ``raw`` with the last layer's sums for ``X``, given the network's parameters."""
    copies_input = device.is_gpu or not (
        issparse(X) or (isinstance(X, np.ndarray) and X.dtype == raw.dtype)
    )
    chunk = chunk_rows(device, architecture, len(raw), copies_input=copies_input)
    if device.is_gpu:
        most = min(len(raw), _SPARSE_WINDOW) if issparse(X) else chunk
        largest_that_fits(partial(_predict_on_gpu, device, architecture, arrays, X, raw), most)
        return
    parameters = [np.asarray(array, raw.dtype)[None] for array in arrays]
    network = Network(device, architecture, parameters, chunk, raw.dtype)
    X = X.tocsr() if issparse(X) and chunk < len(raw) else X
    for part in spans(len(raw), chunk):
        block = X if chunk == len(raw) else X[part]
        x = SparseRows([block]) if issparse(X) else np.asarray(block, raw.dtype)[None]
        program = Program(device)
        network.forward(program, x, raw[None, part])
        program.run()


def _predict_on_gpu(
    gpu: Any, architecture: Architecture, arrays: list[HostArray], X: Any, raw: HostArray, size: int
) -> None:
    layout = Layout(architecture, gpu)
    parameters = gpu.empty((1, layout.size))
    capacity = 1 if issparse(X) else size
    network = Network(gpu, architecture, layout.views(parameters), capacity, np.float32)
    if issparse(X):
        table = Table(gpu, X.tocsr(), None, None, np.float32, size)
        forward = ForwardPass(table, network, np.arange(len(raw))[None])
        layout.store(parameters[0], arrays)
        raw[...] = forward.outputs()[0][0]
        return
    rows, out = DeviceRows(gpu, X, size), gpu.empty((1, size, raw.shape[1]))
    layout.store(parameters[0], arrays)
    for part, x in rows.blocks(size):
        program, own = Program(gpu), out[:, : x.shape[0]]
        network.forward(program, x[None], own)
        program.run()
        (raw[part],) = gpu.read(own[0])


def padded_rows(rows: Sequence[HostArray | None]) -> HostArray:
    """Stack each model's row numbers, filling the shorter lists up with row zero."""
    lists = [np.zeros(0, np.intp) if own is None else own for own in rows]
    stacked = np.zeros((len(lists), max(map(len, lists))), np.intp)
    for model, own in enumerate(lists):
        stacked[model, : len(own)] = own
    return stacked


class ForwardPass:
    """Finds each model's outputs on its rows of a table, so that held-out rows go up only once."""

    def __init__(self, table: Table, source: Network, rows: HostArray) -> None:
        """``source`` lends its parameters, and its working memory if that is large enough."""
        architecture = source.architecture
        device, (models, count) = table.device, rows.shape
        self._table, self._held = table, rows
        self._piece = count if table.resident else min(count, table.window // models)
        self._rows = device.zeros((models, self._piece), np.intp)
        self._raw = device.empty((models, self._piece, architecture.widths[-1]), table.dtype)
        self._rows_are_stored = False

        chunk = max(1, chunk_rows(device, architecture, models * self._piece) // models)
        chunk = min(chunk, table.most_picked)
        network = source if chunk <= source.capacity else source.with_capacity(chunk)
        self._forward = Program(device)
        spare: dict[str, Any] = {}
        for part in spans(self._piece, chunk):
            x = table.pick(self._forward, self._rows[:, part], spare)
            network.forward(self._forward, x, self._raw[:, part])

    def outputs(self, *along_with: DeviceArray) -> list[HostArray]:
        """Return the raw outputs, then any other arrays, which share their readback."""
        pieces = []
        for part in spans(self._held.shape[1], self._piece):
            self._run(part)
            raw, *others = self._table.device.read(self._raw, *along_with)
            pieces.append(raw[:, : part.stop - part.start])
        return [np.concatenate(pieces, axis=1), *others]

    def outputs_on_device(self) -> DeviceArray:
        """Return the raw outputs where they are. The table must be resident."""
        assert self._table.resident
        self._run(slice(0, self._piece))
        return self._raw

    def _run(self, part: slice) -> None:
        if not self._rows_are_stored:
            rows = np.zeros(self._rows.shape, np.intp)
            rows[:, : part.stop - part.start] = self._table.stage(self._held[:, part])
            self._table.device.write(self._rows, rows)
            self._rows_are_stored = self._table.resident
        self._forward.run()
