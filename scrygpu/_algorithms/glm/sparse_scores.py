"""A fitted linear model's scores for sparse rows, without letting float32 cancel them away."""

from typing import Any

import numpy as np

from scrygpu._algorithms.glm.sparse import float64_blocks
from scrygpu._algorithms.least_squares.affine import CANCELS, MOST_CANCELLATION
from scrygpu._algorithms.least_squares.design import middle
from scrygpu._algorithms.least_squares.scores import squared_lengths, stream_scores
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import Device, HostArray

_SAMPLE = 127
# Below this many terms, float64 is done before a sample would be.
_WORTH_CHECKING = 2**20


def sparse_scores(
    device: Device, X: Any, weights: HostArray, bias: HostArray, dtype: np.dtype[Any]
) -> HostArray:
    """Return ``X @ weights + bias`` in ``dtype``, for CSR rows and float64 parameters."""
    if device.is_gpu:
        return _on_gpu(device, X, weights, bias)
    if X.dtype == dtype == np.float32 and X.nnz * len(bias) > _WORTH_CHECKING:
        _, terms, sums = _sampled(X, weights, bias)
        cancels = terms > MOST_CANCELLATION * np.maximum(sums, middle(sums))
        if not (cancels.any() or beyond_float32(weights=weights, bias=bias)):
            with np.errstate(all="ignore"):
                out = X @ weights.astype(dtype, order="C")
                out += bias.astype(dtype)
                if np.isfinite(out.sum()):
                    return np.asarray(out)
    if X.dtype == np.float64:
        out = X @ weights
        out += bias
        return np.asarray(out)
    out, weights = np.empty((X.shape[0], len(bias)), dtype), np.ascontiguousarray(weights)
    for part, block in float64_blocks(X, len(bias)):
        np.add(block @ weights, bias, out=out[part])
    return out


@np.errstate(all="ignore")
def _sampled(X: Any, weights: HostArray, bias: HostArray) -> tuple[Any, HostArray, HostArray]:
    """Return a few rows, the 2-norms of their scores' terms, and the scores' sizes."""
    sample = X[np.linspace(0, X.shape[0] - 1, min(X.shape[0], _SAMPLE)).astype(np.intp)]
    terms = sample.data[:, None] * weights[sample.indices]
    parts = np.ones(sample.nnz), np.arange(sample.nnz), sample.indptr
    by_row = type(X)(parts, (sample.shape[0], sample.nnz))
    return sample, np.sqrt(by_row @ terms**2 + bias**2), np.abs(by_row @ terms + bias)


@np.errstate(all="ignore")
def _on_gpu(gpu: Any, X: Any, weights: HostArray, bias: HostArray) -> HostArray:
    """The host takes outliers again, since no sample speaks for them."""
    sample, terms, sums = _sampled(X, weights, bias)
    usual = middle(sums)
    cancels = middle(terms) > MOST_CANCELLATION * usual
    if cancels.any() or beyond_float32(weights=weights, bias=bias):
        raise PrecisionLost(CANCELS, by_design=True)
    reach = np.nan_to_num(np.abs(weights) / usual, posinf=1e100).max(axis=1)
    farthest = MOST_CANCELLATION**2 * max(1.0, float(middle(squared_lengths(sample, reach))))
    out, squares = np.empty((X.shape[0], len(bias)), np.float32), np.empty(X.shape[0], np.float32)
    parameters = np.vstack([weights, bias])
    stream_scores(gpu, X, None, reach, parameters, lambda _, *both: both, [out, squares])
    if len(far := np.flatnonzero(~(squares <= farthest))):
        out[far] = X[far] @ weights + bias
    if not np.isfinite(out).all():
        raise PrecisionLost(CANCELS, by_design=True)
    return out
