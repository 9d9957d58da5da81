"""X @ weights + bias for a fitted model, without letting float32 cancel the answer away."""

from typing import Any

import numpy as np

from scrygpu._host import check_result_fits, parallel_map
from scrygpu._kernels.matmul import Epilogue, matmul, matmul_cost
from scrygpu._linalg.design import middle, sample_rows
from scrygpu._placement import Job, place_and_build
from scrygpu._precision import beyond_float32
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device, HostArray, Program

# Float32 serves if a sum's terms are at most this many times as large as the sum.
_MOST_CANCELLATION = 16
_WORTH_CHECKING = 2**18
_HOST_BLOCK = 2**17
_GPU_CHUNK = 2**22


def affine(
    op: str, requested: str, X: HostArray, weights: HostArray, bias: HostArray, dtype: np.dtype[Any]
) -> HostArray:
    """Place and compute the map. ``weights`` and ``bias`` are float64, and the result ``dtype``."""
    (rows, width), outputs = X.shape, weights.shape[1]
    check_result_fits(op, f"a {rows:,} x {outputs:,} result", rows * outputs * dtype.itemsize)
    moved = Cost(transfer_bytes=4 * (X.size + rows * outputs + weights.size), readbacks=1)
    job = Job(op, "linear", matmul_cost(1, rows, width, outputs) + moved, fitted=True)
    if dtype != np.float32:
        job.needs_float64 = "the result is float64, which one product in float32 cannot give"

    def compute(device: Device) -> HostArray:
        if dtype != np.float32:
            result: HostArray = X @ weights
            result += bias
            return result
        out = np.empty((rows, outputs), dtype)
        if device.is_gpu and _on_gpu(device, X, weights, bias, out):
            return out
        if device.is_gpu:
            note_decision(
                op, "cpu", "the terms cancel or overflow in float32, so float64 adds them"
            )
        elif X.size > _WORTH_CHECKING and _suits_float32(sample_rows(X), weights, bias):
            np.matmul(X, weights.astype(dtype), out)
            out += bias.astype(dtype)
            return out

        def fill(part: slice) -> None:
            out[part] = X[part].astype(np.float64) @ weights + bias

        parallel_map(fill, spans(rows, max(256, _HOST_BLOCK // max(1, width))))
        return out

    return place_and_build(job, requested, compute)


def _suits_float32(sample: HostArray, weights: HostArray, bias: HostArray) -> bool:
    with np.errstate(all="ignore"):
        terms = np.square(sample).mean(axis=0) @ np.square(weights) + np.square(bias)
        sums = np.square(sample @ weights + bias).mean(axis=0)
    cancels = (terms > _MOST_CANCELLATION**2 * sums).any()
    return not cancels and not beyond_float32(weights=weights, bias=bias)


def _on_gpu(gpu: Device, X: HostArray, weights: HostArray, bias: HostArray, out: HostArray) -> bool:
    """Fill ``out`` from centred rows, and say whether float32 was equal to it."""
    sample = sample_rows(X)
    centre = middle(sample)
    bias = bias + centre @ weights
    if not _suits_float32(sample - centre, weights, bias):
        return False

    def stream(chunk: int) -> None:
        shapes = (chunk, X.shape[1]), weights.shape, bias.shape, (chunk, len(bias))
        x, w, b, result = (gpu.empty(shape) for shape in shapes)
        gpu.write(w, weights)
        gpu.write(b, bias)
        for part in spans(len(X), chunk):
            count, program = part.stop - part.start, Program(gpu)
            matmul(program, x[None, :count], w[None], result[None, :count], Epilogue(b[None]))
            with np.errstate(over="ignore"):
                gpu.write(x[:count], X[part] - centre.astype(np.float32))
            program.run()
            (out[part],) = gpu.read(result[:count])

    largest_that_fits(stream, min(len(X), _GPU_CHUNK // max(1, *weights.shape)))
    return bool(np.isfinite(out).all())
