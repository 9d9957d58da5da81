"""Tells from a few rows whether a float32 Gram matrix will settle a problem.

A wrong guess costs time and no accuracy, since the solvers check the matrix that they get.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.deflation import Deflation
from scrygpu._algorithms.least_squares.design import SINGLE_NOISE, sample_rows
from scrygpu._algorithms.least_squares.principal_axes import CLEARANCE
from scrygpu._runtime.program import HostArray

# From this many flops in the product, a full sample costs under a hundredth of it.
_LARGE, _FEW_ROWS = 5e9, 48
# With a factor rougher than this, refinement takes longer than a float64 product.
_MOST_ERROR = 1e-2
# Up to this share of the directions can be measured again for less than a float64 product.
_FEW_DUPLICATES = 1 / 8
# Up to this share of the directions can be taken out for less than a float64 product,
_FEW_STRONG = 1 / 24
# provided that they leave this little of the variance.
_DEFLATED = 1e-3
# Below this, what they leave is too near the rounding of their own subtraction to have axes.
_LEAST_LEVEL = 1e-6


class _Estimate(NamedTuple):
    """Of the covariance of the columns that vary, each scaled to one."""

    largest: float
    levels: HostArray
    """At k, the mean of the eigenvalues after the first k, as far as the sample can tell."""
    duplicates: int
    variance: float
    """Of the median column, before scaling."""
    sample: HostArray
    """Less ``mean``, and times ``scale``."""
    mean: HostArray
    scale: HostArray


class Conditioning:
    """The outlook for a regression with the penalty ``alpha``, or for ``count`` principal axes."""

    def __init__(
        self, X: Any, *, centred: bool = True, alpha: float = 0.0, count: int | None = None
    ) -> None:
        self._X, self._centred, self._alpha, self._count = X, centred, alpha, count

    @cached_property
    def _found(self) -> _Estimate | None:
        return _estimate(self._X, self._centred)

    @property
    def suits_float32(self) -> bool:
        """Whether the directions that matter look clear of a plain float32 product's noise."""
        if not (found := self._found):
            return True
        if self._count is None:
            return bool(SINGLE_NOISE * found.largest <= _MOST_ERROR * self._least(found))
        return bool(self._least(found) >= CLEARANCE[4] * SINGLE_NOISE)

    def deflation(self) -> Deflation | None:
        """Return the few strong directions without which float32 would serve, if there are any."""
        if not (found := self._found) or (self._count is None and not self._alpha):
            return None
        count = int(np.count_nonzero(found.levels > _DEFLATED))
        if count == len(found.levels) or not 0 < count <= _FEW_STRONG * self._X.shape[1]:
            return None
        # A factor errs by the rounding of the rows times the root of the condition number.
        enough = found.largest * (SINGLE_NOISE / _MOST_ERROR) ** 2
        if self._least(found) < (enough if self._count is None else _LEAST_LEVEL):
            return None
        values, vectors = linalg.eigh(found.sample @ found.sample.T)
        axes = (vectors[:, -count:] / np.sqrt(values[-count:])).T @ found.sample
        back = np.divide(axes, found.scale, out=np.zeros_like(axes), where=found.scale > 0)
        with np.errstate(all="ignore"):
            parts = found.mean, (axes * found.scale).T, back
            return Deflation(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def _least(self, found: _Estimate) -> float:
        """Return the smallest eigenvalue that matters, with the penalty."""
        rows, width = self._X.shape
        if self._count is None:
            level = found.levels[-1] if found.duplicates <= _FEW_DUPLICATES * width else 0
            return float(level + self._alpha / rows / found.variance)
        is_defined = self._count <= width - found.duplicates
        return float(found.levels[: self._count + 1][-1]) if is_defined else 0.0


def _estimate(X: Any, centred: bool) -> _Estimate | None:
    """Return None if the sample shows nothing: it is constant, or not finite."""
    is_large = len(X) * X.shape[1] ** 2 >= _LARGE
    sample = sample_rows(X) if is_large else sample_rows(X, most=_FEW_ROWS)
    with np.errstate(all="ignore"):
        # Measured from one of the rows, so that a constant column centres to zero.
        sample -= (first := sample[0] * centred)
        # Sparse columns may agree in a sample by chance.
        is_dense = np.count_nonzero(sample, axis=0) > len(sample) // 4
        sample -= (rest := sample.mean(axis=0) * centred)
        squares = np.einsum("ij,ij->j", sample, sample)
    if not (np.isfinite(squares).all() and squares.any()) or len(sample) < 4:
        return None
    varies = squares > 0
    sample *= (scale := varies / np.sqrt(np.where(varies, squares, 1)))
    rows, width = len(sample), int(varies.sum())
    rank = min(rows - centred, width)
    values = np.maximum(linalg.eigvalsh(sample @ sample.T)[-rank:], 0)
    # The last quarter counts as one, so that a few repeated rows do not pass for low rank.
    levels = (np.cumsum(values) / np.arange(1, rank + 1))[rank // 4 :][::-1] * rank / width
    keys = np.sort(np.abs(np.cos(np.arange(rows) ** 2.0) @ sample)[is_dense & varies])
    duplicates = int(np.count_nonzero(np.diff(keys) < 1e-11))
    variance = float(np.sort(squares[varies])[width // 2]) / rows
    return _Estimate(float(values[-1]), levels, duplicates, variance, sample, first + rest, scale)
