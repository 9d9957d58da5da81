"""Prediction: one recorded forward pass per chunk of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.mlp.architecture import Architecture, parameters_of
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._algorithms.mlp.network import Network, chunk_rows
from scrygpu._algorithms.mlp.problem import parameter_problem, stored_values, suit_to_sparse
from scrygpu._algorithms.mlp.table import Table
from scrygpu._algorithms.mlp.validation import Validation
from scrygpu._dispatch.legacy import Job, fall_back, place_and_build
from scrygpu._kernels.products.activations import logistic, softmax
from scrygpu._kernels.products.matmul import SparseRows
from scrygpu._kernels.products.padding import padded_zeros, write_padded
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import Device, HostArray, Program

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


def predict_outputs(estimator: Any, X: Any) -> HostArray:
    """Return the output layer's values for validated ``X``."""
    architecture = Architecture.of(estimator)
    arrays = parameters_of(estimator)
    dtype = np.result_type(X.dtype, arrays[0].dtype)
    rows = X.shape[0]
    raw = np.empty((rows, architecture.widths[-1]), dtype)
    moved = Cost(transfer_bytes=4 * (X.size + raw.size + architecture.size), readbacks=1)
    job = Job(
        f"{type(estimator).__name__}.predict",
        "mlp",
        architecture.forward_cost(rows) + moved,
        dtype.itemsize,
        obstacle=lambda _: beyond_float32(X=stored_values(X)) or parameter_problem(estimator),
        fitted=True,
    )
    suit_to_sparse(job, X)

    def forward(device: Device) -> bool:
        chunk = chunk_rows(device, architecture, rows)
        if device.is_gpu and issparse(X):
            window = min(rows, _SPARSE_WINDOW)
            largest_that_fits(
                lambda size: _sparse_on_gpu(device, architecture, arrays, X, raw, size), window
            )
        elif device.is_gpu:
            largest_that_fits(
                lambda size: _on_gpu(device, architecture, arrays, X, raw, size), chunk
            )
        else:
            _on_cpu(device, architecture, arrays, X, raw, chunk)
        return device.is_gpu

    on_gpu = place_and_build(job, estimator.device, forward)
    if on_gpu and dtype != np.float32 and not np.isfinite(raw).all():
        reason = "the network's values go beyond float32's range on this input"
        forward(fall_back(job.op, estimator.device, reason))
    return finish_outputs(raw, estimator.out_activation_)


def _on_cpu(
    cpu: Device,
    architecture: Architecture,
    arrays: list[HostArray],
    X: Any,
    raw: HostArray,
    chunk: int,
) -> None:
    parameters = [np.asarray(array, raw.dtype)[None] for array in arrays]
    network = Network(cpu, architecture, parameters, chunk, raw.dtype)
    X = X.tocsr() if issparse(X) and chunk < len(raw) else X
    for part in spans(len(raw), chunk):
        block = X if chunk == len(raw) else X[part]
        x = SparseRows([block]) if issparse(X) else np.asarray(block, raw.dtype)[None]
        program = Program(cpu)
        network.forward(program, x, raw[None, part])
        program.run()


def _on_gpu(
    gpu: Device,
    architecture: Architecture,
    arrays: list[HostArray],
    X: Any,
    raw: HostArray,
    chunk: int,
) -> None:
    layout = Layout(architecture, gpu)
    parameters = gpu.empty((1, layout.size))
    network = Network(gpu, architecture, layout.views(parameters), chunk, np.float32)
    x, out = padded_zeros(gpu, (1, chunk, X.shape[1])), gpu.empty((1, chunk, raw.shape[1]))
    passes = {count: Program(gpu) for count in (chunk, len(raw) % chunk or chunk)}
    for count, program in passes.items():
        network.forward(program, x[:, :count], out[:, :count])
    layout.store(parameters[0], arrays)
    for part in spans(len(raw), chunk):
        count = part.stop - part.start
        write_padded(gpu, x[0, :count], X[part])
        passes[count].run()
        (raw[part],) = gpu.read(out[0, :count])


def _sparse_on_gpu(
    gpu: Device,
    architecture: Architecture,
    arrays: list[HostArray],
    X: Any,
    raw: HostArray,
    window: int,
) -> None:
    table = Table(gpu, X.tocsr(), None, None, np.float32, window)
    layout = Layout(architecture, gpu)
    parameters = gpu.empty((1, layout.size))
    network = Network(gpu, architecture, layout.views(parameters), 1, np.float32)
    forward = Validation(table, network, np.arange(len(raw))[None])
    layout.store(parameters[0], arrays)
    raw[...] = forward.outputs()[0][0]
