"""X @ weights + bias for a fitted model, without letting float32 cancel the answer away."""

from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._dispatch.rows import DeviceRows
from scrygpu._kernels.least_squares.centring import centre_and_measure
from scrygpu._kernels.products.matmul import Epilogue, matmul, matmul_cost
from scrygpu._kernels.products.padding import padded_zeros, write_padded
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import Device, HostArray, Program

# Float32 serves if a sum's terms are at most this many times as large as the sum.
_MOST_CANCELLATION = 16
_WORTH_CHECKING = 2**18
_HOST_BLOCK = 2**17
_GPU_CHUNK = 2**22
_CANCELS = "the terms cancel or overflow in float32; centre and scale X to use the GPU"


def affine_cost(rows: int, width: int, outputs: int) -> Cost:
    moved = Cost(transfer_bytes=4 * (rows * (width + outputs) + width * outputs), readbacks=1)
    return matmul_cost(1, rows, width, outputs) + moved


def affine(
    device: Device, X: Any, weights: HostArray, bias: HostArray, dtype: np.dtype[Any]
) -> HostArray:
    """Compute the map. ``weights`` and ``bias`` are float64, and the result is of ``dtype``."""
    if device.is_gpu:
        return _on_gpu(device, X, weights, bias)
    X = np.asarray(X)
    if dtype != np.float32 and X.dtype == np.float64:
        out: HostArray = X @ weights
        out += bias
        return out
    out = np.empty((len(X), len(bias)), dtype)
    is_large = X.dtype == dtype and X.size > _WORTH_CHECKING
    if is_large and _suits_float32(sample_rows(X), weights, bias, every=True):
        with np.errstate(all="ignore"):
            np.matmul(X, weights.astype(dtype), out)
            out += bias.astype(dtype)
        if np.isfinite(out).all():
            return out

    def fill(part: slice) -> None:
        out[part] = X[part].astype(np.float64) @ weights + bias

    parallel_map(fill, spans(len(X), max(256, _HOST_BLOCK // max(1, X.shape[1]))))
    return out


def _suits_float32(sample: HostArray, weights: HostArray, bias: HostArray, *, every: bool) -> bool:
    """Whether the terms of ``every`` sampled row, or of the median one, cancel little."""
    with np.errstate(all="ignore"):
        terms = np.square(sample) @ np.square(weights) + np.square(bias)
        sums = np.square(sample @ weights + bias)
        if every:
            cancels = terms > _MOST_CANCELLATION**2 * np.maximum(sums, middle(sums))
        else:
            cancels = middle(terms) > _MOST_CANCELLATION**2 * middle(sums)
    return not cancels.any() and not beyond_float32(weights=weights, bias=bias)


def _reach(sample: HostArray, weights: HostArray, bias: HostArray) -> HostArray:
    """Return a factor per feature that takes a row past length 1 if float32 cannot serve it."""
    with np.errstate(all="ignore"):
        usual = middle(np.abs(sample @ weights + bias))
        effect = np.nan_to_num(np.abs(weights) / usual).max(axis=1, initial=0)
        length = max(1.0, float(middle(np.linalg.norm(sample * effect, axis=1))))
        reach: HostArray = (effect / (_MOST_CANCELLATION * length)).astype(np.float32)
    return reach


def _on_gpu(gpu: Any, X: Any, weights: HostArray, bias: HostArray) -> HostArray:
    """Multiply centred rows. The host takes outliers again, since no sample speaks for them."""
    sample = sample_rows(X)
    centre = middle(sample)
    shifted = bias + centre @ weights
    if not _suits_float32(sample - centre, weights, shifted, every=False):
        raise PrecisionLost(_CANCELS, by_design=True)
    reach, centre = _reach(sample - centre, weights, shifted), centre.astype(np.float32)
    out, lengths = np.empty((len(X), len(bias)), np.float32), np.empty(len(X), np.float32)

    def load(part: Any) -> list[HostArray]:
        block = X[part] - centre
        scaled = block * reach
        lengths[part] = np.einsum("ij,ij->i", scaled, scaled)
        return [block]

    def stream(chunk: int) -> None:
        rows, w = DeviceRows(gpu, X, chunk, load), padded_zeros(gpu, weights.shape)
        b, result = gpu.put(shifted), gpu.empty((chunk, len(bias)))
        write_padded(gpu, w, weights)
        factors = gpu.put(np.array([centre, reach])) if rows.in_place else None

        def multiply(part: slice, x: Any) -> None:
            program, own = Program(gpu), result[: x.shape[0]]
            if factors:
                x, measured = centre_and_measure(program, x, factors[0], factors[1])
            matmul(program, x[None], w[None], own[None], Epilogue(b[None]))
            program.run()
            if factors:
                out[part], lengths[part] = gpu.read(own, measured)
            else:
                (out[part],) = gpu.read(own)

        for part, x in rows.blocks(chunk):
            multiply(part, x)
            if len(far := part.start + np.flatnonzero(~(lengths[part] <= 1))):
                out[far] = X[far].astype(np.float64) @ weights + bias

    with np.errstate(all="ignore"):
        largest_that_fits(stream, min(len(X), max(1, _GPU_CHUNK // max(1, *weights.shape))))
    if not np.isfinite(out).all():
        raise PrecisionLost(_CANCELS, by_design=True)
    return out
