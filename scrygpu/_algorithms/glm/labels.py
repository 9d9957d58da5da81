"""The class with the highest score in float64, found in float32 wherever a bound proves it.

A float32 sum of n terms errs by at most n × 2⁻²⁴ times the sum of the terms' sizes. A row whose
best score leads by less than twice that is scored again in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.glm.sparse import float64_blocks
from scrygpu._algorithms.least_squares.affine import block_rows
from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._algorithms.least_squares.scores import stream_scores
from scrygpu._kernels.glm.linear import pick_labels
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

# Below this many terms, float64 is done before a bound would be.
_WORTH_FLOAT32 = 2**20
_TRIED_ROWS, _SHORT_ROW = 64, 64
# The bound grows with the width, and past this one it leaves too many rows in doubt.
_WIDEST = 4096
# With more rows than this in doubt, float32 saves nothing.
_MOST_DOUBT = 0.25
# Each factor and sum is at most this, or else rounding is not all that can go wrong.
_LARGEST = 1e15


def labels_on_gpu(gpu: Any, X: Any, weights: HostArray, bias: HostArray) -> HostArray:
    """Return each row's class number, and read back nothing else. One output means two classes."""
    if issparse(X):
        centre, shifted, terms = None, bias, int(np.diff(X.indptr).max())
    else:
        centre, terms = middle(sample_rows(X)), X.shape[1]
        with np.errstate(all="ignore"):
            shifted = bias + centre @ weights
    # By Cauchy and Schwarz, in units that give each feature's largest weight the size 1.
    reach = np.maximum(np.abs(weights).max(axis=1), 1 / _LARGEST**2)
    if not max(reach.max(), np.abs(shifted).max()) < _LARGEST**2:
        raise PrecisionLost("the scores overflow float32; scale X", by_design=True)
    ratios = weights / reach[:, None]
    length = terms**0.5 if centre is None else max(1, np.linalg.norm(ratios, axis=0).max())
    factor, least = _margin(terms, length, shifted, float(reach.sum()))

    def finish(program: Program, scores: Tensor, squares: Tensor) -> list[Tensor]:
        out = gpu.empty(squares.shape, np.int32)
        pick_labels(program, scores, squares, factor, least, out)
        return [out]

    labels = np.empty(X.shape[0], np.intp)
    stream_scores(gpu, X, centre, reach, np.vstack([weights, shifted]), finish, [labels])
    doubted = np.flatnonzero(labels < 0)
    for part in spans(len(doubted), 16 * block_rows(terms, len(bias))):
        labels[doubted[part]] = _in_float64(X[doubted[part]], weights, bias)
    return labels


def labels_on_cpu(
    X: Any, weights: HostArray, bias: HostArray, check_finite: Callable[[], None]
) -> HostArray:
    """Return each row's class number. ``check_finite`` is called if a score is not finite."""
    X = X if issparse(X) else np.asarray(X)
    if X.dtype == np.float32 and X.size * len(bias) >= _WORTH_FLOAT32 and X.shape[0] > _TRIED_ROWS:
        if issparse(X):
            labels = _sparse_in_float32(X, weights, bias)
        else:
            labels = _dense_in_float32(X, weights, bias, check_finite)
        if labels is not None:
            return labels
    return _in_float64(X, weights, bias, check_finite)


def _dense_in_float32(
    X: HostArray, weights: HostArray, bias: HostArray, check_finite: Callable[[], None]
) -> HostArray | None:
    if X.shape[1] > _WIDEST:
        return None
    length = float(np.sqrt(np.einsum("ij,ij->j", weights, weights).max()))
    if not (1 / _LARGEST < length < _LARGEST and np.abs(bias).max() < _LARGEST):
        return None
    factor, least = _margin(X.shape[1], length, bias, X.shape[1] * length)
    single, labels = weights.astype(np.float32), np.empty(len(X), np.intp)

    @np.errstate(all="ignore")
    def attempt(part: slice) -> None:
        block = X[part]
        if X.shape[1] <= _SHORT_ROW:
            squares = X.shape[1] * np.square(np.maximum(block.max(), -block.min()))
        else:
            squares = np.einsum("ij,ij->i", block, block)
        _leaders(block @ single, bias, factor * np.sqrt(squares) + least, labels[part])

    attempt(slice(0, _TRIED_ROWS))
    if np.mean(labels[:_TRIED_ROWS] < 0) > _MOST_DOUBT:
        return None
    height = block_rows(*weights.shape)
    parallel_map(attempt, (slice(i, i + height) for i in range(_TRIED_ROWS, len(X), height)))
    doubted = np.flatnonzero(labels < 0)
    for part in spans(len(doubted), height):
        labels[doubted[part]] = _in_float64(X[doubted[part]], weights, bias, check_finite)
    return labels


def _sparse_in_float32(X: Any, weights: HostArray, bias: HostArray) -> HostArray | None:
    peak, largest = (float(np.maximum(a.max(), -a.min())) for a in (X.data, weights))
    if not all(1 / _LARGEST < size < _LARGEST for size in (peak, largest, 1 + np.abs(bias).max())):
        return None
    scores, counts = X @ weights.astype(np.float32, order="C"), np.diff(X.indptr)
    labels = np.empty(len(scores), np.intp)
    for part in spans(len(scores), block_rows(1, len(bias))):
        terms = counts[part].astype(np.float32)
        margins = _rounding(terms) * (terms * (peak * largest) + float(np.abs(bias).max()))
        _leaders(scores[part], bias, margins, labels[part])
    doubted = np.flatnonzero(labels < 0)
    if len(doubted) > _MOST_DOUBT * len(labels):
        return None
    if len(doubted):
        labels[doubted] = _in_float64(X[doubted], weights, bias)
    return labels


def _rounding(terms: Any) -> Any:
    """The most that rounding moves a lead, as a share of the terms' sizes.

    The 8 covers the operands, the bias and the lead. The square covers the bound's own rounding.
    """
    share = (terms + 8) * 2.0**-24
    return 2 * share * (1 + 4 * share) ** 2


def _margin(terms: int, length: float, bias: HostArray, total: float) -> tuple[float, float]:
    """Return a and b, where a row of length r is settled by a lead above a × r + b.

    ``length`` and ``total`` bound the weights' 2-norm and 1-norm. The last terms cover underflow.
    """
    factor = _rounding(terms) * length
    lost = factor * terms**0.5 * 1e-18 + (terms + total) * 1e-37
    return factor, _rounding(terms) * float(np.abs(bias).max()) + lost


def _leaders(scores: HostArray, bias: HostArray, margins: Any, out: HostArray) -> None:
    """Add the bias, and store each row's best class, or -1 unless it leads by its margin."""
    bias = bias.astype(np.float32)
    if len(bias) == 1:
        scores += bias
        np.greater(scores[:, 0], 0, out=out)
        leads = np.abs(scores[:, 0])
    elif len(bias) <= _SHORT_ROW:
        # NumPy is slow along short rows, so these are laid out class by class.
        scores = np.add(scores.T, bias[:, None], order="C")
        np.greater_equal(scores, scores.max(axis=0) - margins, out=scores)
        count, out[:] = np.array([np.ones(len(bias)), np.arange(len(bias))], np.float32) @ scores
        out[count != 1] = -1
        return
    else:
        scores += bias
        best = np.arange(len(out)), scores.argmax(axis=1, out=out)
        leads, scores[best] = scores[best], -np.inf
        leads -= scores.max(axis=1)
    out[~(leads > margins)] = -1


def _in_float64(
    X: Any, weights: HostArray, bias: HostArray, check_finite: Callable[[], None] = lambda: None
) -> HostArray:
    labels, suspects = np.empty(X.shape[0], np.intp), []

    @np.errstate(invalid="ignore")
    def fill(part: slice, block: Any) -> None:
        scores = block @ weights
        if not np.isfinite(scores.sum()):
            suspects.append(part)
        scores += bias
        labels[part] = scores[:, 0] > 0 if len(bias) == 1 else scores.argmax(axis=1)

    if issparse(X):
        weights = np.ascontiguousarray(weights)
        for part, block in float64_blocks(X, len(bias)):
            fill(part, block)
    elif X.dtype == np.float64:
        fill(slice(None), X)
    else:
        parts = spans(len(X), block_rows(*weights.shape))
        parallel_map(lambda part: fill(part, X[part].astype(np.float64)), parts)
    if suspects:
        check_finite()
    return labels
