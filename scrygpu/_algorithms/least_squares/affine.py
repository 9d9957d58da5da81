"""X @ weights + bias for a fitted model, without letting float32 cancel the answer away."""

from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._dispatch.legacy import Job, place_and_build
from scrygpu._kernels.products.matmul import Epilogue, matmul, matmul_cost
from scrygpu._kernels.products.padding import padded_zeros, write_padded
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import check_result_fits, parallel_map
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.precision import beyond_float32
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
        if dtype != np.float32 and X.dtype == np.float64:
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
        elif (
            X.dtype == dtype
            and X.size > _WORTH_CHECKING
            and _suits_float32(sample_rows(X), weights, bias, every=True)
        ):
            with np.errstate(all="ignore"):
                np.matmul(X, weights.astype(dtype), out)
                out += bias.astype(dtype)
            if np.isfinite(out).all():
                return out

        def fill(part: slice) -> None:
            out[part] = X[part].astype(np.float64) @ weights + bias

        parallel_map(fill, spans(rows, max(256, _HOST_BLOCK // max(1, width))))
        return out

    return place_and_build(job, requested, compute)


def _suits_float32(sample: HostArray, weights: HostArray, bias: HostArray, *, every: bool) -> bool:
    """Judge ``every`` sampled row, or just the usual one. By medians, which no outlier sways."""
    with np.errstate(all="ignore"):
        terms = np.square(sample) @ np.square(weights) + np.square(bias)
        sums = np.square(sample @ weights + bias)
        if every:
            cancels = terms > _MOST_CANCELLATION**2 * np.maximum(sums, middle(sums))
        else:
            cancels = middle(terms) > _MOST_CANCELLATION**2 * middle(sums)
    return not cancels.any() and not beyond_float32(weights=weights, bias=bias)


def _reach(sample: HostArray, weights: HostArray, bias: HostArray) -> HostArray:
    """A factor per feature that makes a row's length 1 where it is too far out for float32."""
    with np.errstate(all="ignore"):
        usual = middle(np.abs(sample @ weights + bias))
        effect = np.nan_to_num(np.abs(weights) / usual).max(axis=1, initial=0)
        length = max(1.0, float(middle(np.linalg.norm(sample * effect, axis=1))))
        reach: HostArray = (effect / (_MOST_CANCELLATION * length)).astype(np.float32)
    return reach


def _on_gpu(gpu: Device, X: HostArray, weights: HostArray, bias: HostArray, out: HostArray) -> bool:
    """Fill ``out`` from centred rows, and say whether float32 was equal to it.

    The sample cannot speak for outliers, so the host takes those again in float64.
    """
    sample = sample_rows(X)
    centre = middle(sample)
    shifted = bias + centre @ weights
    if not _suits_float32(sample - centre, weights, shifted, every=False):
        return False
    reach = _reach(sample - centre, weights, shifted)

    def stream(chunk: int) -> None:
        x, w = (padded_zeros(gpu, shape) for shape in ((chunk, X.shape[1]), weights.shape))
        b, result = gpu.empty(bias.shape), gpu.empty((chunk, len(bias)))
        write_padded(gpu, w, weights)
        gpu.write(b, shifted)
        for part in spans(len(X), chunk):
            count, program = part.stop - part.start, Program(gpu)
            matmul(program, x[None, :count], w[None], result[None, :count], Epilogue(b[None]))
            with np.errstate(all="ignore"):
                block = X[part] - centre.astype(np.float32)
                write_padded(gpu, x[:count], block)
                program.run()
                block *= reach
                far = part.start + np.flatnonzero(~(np.einsum("ij,ij->i", block, block) <= 1))
            (out[part],) = gpu.read(result[:count])
            out[far] = X[far].astype(np.float64) @ weights + bias

    largest_that_fits(stream, min(len(X), max(1, _GPU_CHUNK // max(1, *weights.shape))))
    return bool(np.isfinite(out).all())
