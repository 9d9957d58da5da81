"""X @ weights + bias for a fitted model, without letting float32 cancel the answer away."""

from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._algorithms.least_squares.scores import stream_scores
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import Device, HostArray

# Float32 serves if a sum's terms are at most this many times as large as the sum.
MOST_CANCELLATION = 16
_WORTH_CHECKING = 2**18
_HOST_BLOCK, _TALLEST_BLOCK = 2**17, 1024
_FAR_BLOCK = 2**22
CANCELS = "the terms cancel or overflow in float32; centre and scale X to use the GPU"


def affine(
    device: Device, X: Any, weights: HostArray, bias: HostArray, dtype: np.dtype[Any]
) -> HostArray:
    """Compute the map. ``weights`` and ``bias`` are float64, and the result is of ``dtype``."""
    if device.is_gpu:
        return _on_gpu(device, X, weights, bias)
    X = np.asarray(X)
    if dtype != np.float32 and X.dtype == np.float64:
        with np.errstate(invalid="ignore"):
            out: HostArray = X @ weights
        out += bias
        return out
    out = np.empty((len(X), len(bias)), dtype)
    is_large = X.dtype == dtype and X.size > _WORTH_CHECKING
    if is_large and _suits_float32(_few_rows(X, len(bias)), weights, bias, every=True):
        with np.errstate(all="ignore"):
            np.matmul(X, weights.astype(dtype), out)
            out += bias.astype(dtype)
        if np.isfinite(out).all():
            return out

    def fill(part: slice) -> None:
        with np.errstate(invalid="ignore"):  # X may be checked for infinities only afterwards
            np.add(X[part].astype(np.float64) @ weights, bias, out=out[part])

    parallel_map(fill, spans(len(X), block_rows(*weights.shape)))
    return out


def block_rows(width: int, outputs: int) -> int:
    """Return few enough rows for the cache, but enough to repay BLAS's copy of the weights."""
    repaying = min(8 * outputs, _TALLEST_BLOCK, _FAR_BLOCK // max(1, 2 * width))
    return max(1, repaying, _HOST_BLOCK // (1 + width + outputs))


def _few_rows(X: HostArray, outputs: int) -> HostArray:
    """Return a sample that is small beside X, but has a fair median for each output."""
    count = min(len(X), max(7 if outputs <= 16 else 15, len(X) // 64))
    return sample_rows(X, np.linspace(0, len(X) - 1, count).astype(np.intp))


def _suits_float32(sample: HostArray, weights: HostArray, bias: HostArray, *, every: bool) -> bool:
    """Whether the terms of ``every`` sampled row, or of the median one, cancel little."""
    with np.errstate(all="ignore"):
        terms = np.square(sample) @ np.square(weights) + np.square(bias)
        sums = np.square(sample @ weights + bias)
        if every:
            cancels = terms > MOST_CANCELLATION**2 * np.maximum(sums, middle(sums))
        else:
            cancels = middle(terms) > MOST_CANCELLATION**2 * middle(sums)
    return not cancels.any() and not beyond_float32(weights=weights, bias=bias)


def _reach(sample: HostArray, weights: HostArray, bias: HostArray) -> HostArray:
    """Return a factor per feature that takes a row past length 1 if float32 cannot serve it."""
    with np.errstate(all="ignore"):
        usual = middle(np.abs(sample @ weights + bias))
        effect = np.nan_to_num(np.abs(weights) / usual).max(axis=1, initial=0)
        length = max(1.0, float(middle(np.linalg.norm(sample * effect, axis=1))))
        reach: HostArray = (effect / (MOST_CANCELLATION * length)).astype(np.float32)
    return reach


def _on_gpu(gpu: Any, X: Any, weights: HostArray, bias: HostArray) -> HostArray:
    """Multiply centred rows. The host takes outliers again, since no sample speaks for them."""
    sample = sample_rows(X)
    centre = middle(sample)
    shifted = bias + centre @ weights
    if not _suits_float32(sample - centre, weights, shifted, every=False):
        raise PrecisionLost(CANCELS, by_design=True)
    reach, parameters = _reach(sample - centre, weights, shifted), np.vstack([weights, shifted])
    out, squares = np.empty((len(X), len(bias)), np.float32), np.empty(len(X), np.float32)
    stream_scores(gpu, X, centre, reach, parameters, lambda _, *both: both, [out, squares])
    far = np.flatnonzero(~(squares <= 1))
    with np.errstate(all="ignore"):
        for part in spans(len(far), max(1, _FAR_BLOCK // max(weights.shape))):
            out[far[part]] = X[far[part]].astype(np.float64) @ weights + bias
    if not np.isfinite(out).all():
        raise PrecisionLost(CANCELS, by_design=True)
    return out
