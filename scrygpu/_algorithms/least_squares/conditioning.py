"""Tells from a few rows whether a float32 Gram matrix will settle a problem.

A wrong guess costs time and no accuracy, since the solvers check the matrix that they get.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.design import SINGLE_NOISE, sample_rows
from scrygpu._algorithms.least_squares.principal_axes import CLEARANCE
from scrygpu._runtime.program import HostArray

# From this many flops in the product, a full sample costs under a hundredth of it.
_LARGE, _FEW_ROWS = 5e9, 48
# With a factor rougher than this, refinement takes longer than a float64 product.
_MOST_ERROR = 1e-2
# Up to this share of the directions can be measured again for less than a float64 product.
_FEW_DUPLICATES = 1 / 8


class _Estimate(NamedTuple):
    """Of the covariance of the columns that vary, each scaled to one."""

    largest: float
    levels: HostArray
    """At k, the mean of the eigenvalues after the first k, as far as the sample can tell."""
    duplicates: int
    variance: float
    """Of the median column, before scaling."""


def single_settles_regression(X: Any, alpha: float, *, centred: bool) -> bool:
    """Whether least squares with this penalty looks well enough conditioned for float32."""
    if not (found := _estimate(X, centred)):
        return True
    least = found.levels[-1] if found.duplicates <= _FEW_DUPLICATES * X.shape[1] else 0
    penalty = alpha / len(X) / found.variance
    return bool(SINGLE_NOISE * found.largest <= _MOST_ERROR * (least + penalty))


def single_settles_axes(X: Any, count: int) -> bool:
    """Whether ``count`` principal axes, and the variance that they leave, look clear of noise."""
    if not (found := _estimate(X, centred=True)):
        return True
    if found.duplicates and count > X.shape[1] - found.duplicates:
        return False
    return bool(found.levels[: count + 1][-1] >= CLEARANCE[4] * SINGLE_NOISE)


def _estimate(X: Any, centred: bool) -> _Estimate | None:
    """Return None if the sample shows nothing: it is constant, or not finite."""
    is_large = len(X) * X.shape[1] ** 2 >= _LARGE
    sample = sample_rows(X) if is_large else sample_rows(X, most=_FEW_ROWS)
    with np.errstate(all="ignore"):
        if centred:
            sample -= sample[0].copy()
        # Sparse columns may agree in a sample by chance.
        is_dense = np.count_nonzero(sample, axis=0) > len(sample) // 4
        if centred:
            sample -= sample.mean(axis=0)
        squares = np.einsum("ij,ij->j", sample, sample)
    if not (np.isfinite(squares).all() and squares.any()) or len(sample) < 4:
        return None
    varies = squares > 0
    sample = sample[:, varies] / np.sqrt(squares[varies])
    rows, width = sample.shape
    rank = min(rows - centred, width)
    values = np.maximum(linalg.eigvalsh(sample @ sample.T)[-rank:], 0)
    # The last quarter counts as one, so that a few repeated rows do not pass for low rank.
    levels = (np.cumsum(values) / np.arange(1, rank + 1))[rank // 4 :][::-1] * rank / width
    keys = np.sort(np.abs(np.cos(np.arange(rows) ** 2.0) @ sample)[is_dense[varies]])
    duplicates = int(np.count_nonzero(np.diff(keys) < 1e-11))
    variance = float(np.sort(squares[varies])[width // 2]) / rows
    return _Estimate(float(values[-1]), levels, duplicates, variance)
