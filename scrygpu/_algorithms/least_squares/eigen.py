"""Eigenpairs of a Gram matrix: only those that are wanted, and small ones beside huge columns."""

import contextlib
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy import linalg

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE
from scrygpu._algorithms.least_squares.factor import pivoted_root, scipy_threads
from scrygpu._runtime.program import HostArray

# Up to this share of the pairs, inverse iteration is quicker than finding them all.
_FEW = 1 / 8
# Columns this far above all the rest split off, with a relative error of its inverse square.
_GAP = 1e5
# Below this share of the largest eigenvalue, an eigensolver leaves fewer than six digits.
_DROWNED = 1e-9


class Spectrum(NamedTuple):
    values: HostArray
    """Largest first. Where ``axes`` ends, the mean of the others stands for each of them."""
    axes: HostArray
    """The leading eigenvectors, as rows."""
    errors: HostArray
    """What the solver may have added to each value."""


def spectrum_of(matrix: HostArray, count: int) -> Spectrum:
    """Return at least ``count`` leading eigenpairs, whatever the scales of the columns."""
    squares = matrix.diagonal()
    least = squares.min(initial=np.inf, where=squares > 0)
    if least < _DROWNED * squares.sum() and (split := _split_at_gap(matrix, count)):
        return split
    if count < len(matrix) or least >= _DROWNED * squares.max():
        found = plain_spectrum(matrix, count)
        # The sum of the others matters too, so one more value than was asked for must be clear.
        if max(least, found.values[: count + 1][-1]) >= _DROWNED * found.values[0]:
            return found
    # The singular values of a square root have twice the range.
    _, singular, axes = linalg.svd(pivoted_root(matrix))
    singular = np.pad(singular, (0, len(matrix) - len(singular)))
    error = DOUBLE_NOISE * singular[0]
    return Spectrum(np.square(singular), axes, error * (2 * singular + error))


def plain_spectrum(matrix: HostArray, count: int | None = None) -> Spectrum:
    """Return at least ``count`` leading eigenpairs, to the precision of the largest."""
    size = len(matrix)
    values = vectors = np.empty(0)
    if count and count <= _FEW * size:
        # Among many equal eigenvalues, bisection may fail or come back short.
        with scipy_threads(size), contextlib.suppress(linalg.LinAlgError):
            leading = size - count, size - 1
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=leading, check_finite=False)
    if len(values) == count != 0:
        others = (matrix.trace() - values.sum()) / (size - len(values))
        values = np.r_[np.full(size - len(values), others), values]
    else:
        values, vectors = linalg.eigh(matrix)
    values, axes = np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])
    return Spectrum(values, axes, np.full(size, DOUBLE_NOISE * values[0]))


def _split_at_gap(matrix: HostArray, count: int) -> Spectrum | None:
    """Decompose the huge columns, such as timestamps, apart from their Schur complement."""
    order = np.argsort(-matrix.diagonal(), kind="stable")
    squares = matrix.diagonal()[order]
    below = np.cumsum(squares[::-1])[::-1][1:]
    if not len(gaps := np.flatnonzero((below > 0) & (squares[:-1] / _GAP > below))):
        return None
    large, small = np.split(order, [gaps[0] + 1])
    corner, edge = matrix[np.ix_(large, large)], matrix[np.ix_(large, small)]
    values, _, errors = spectrum_of(corner, len(large))
    if (values[-1] - errors[-1]) / _GAP < below[gaps[0]]:
        return None
    # The rows of [I, tilt] and [-tilt.T, I] span the two invariant subspaces. Taking off half
    # of the tilt's square makes them orthonormal.
    sizes = np.sqrt(corner.diagonal())[:, None]
    tilt = linalg.solve(corner / sizes / sizes.T, edge / sizes) / sizes
    basis = np.empty((len(large), len(matrix)))
    basis[:, large], basis[:, small] = np.eye(len(large)), tilt
    basis -= tilt @ tilt.T @ basis / 2
    upper = spectrum_of(basis @ matrix @ basis.T, len(large))

    rest = matrix.take(small, 0).take(small, 1)
    pull = (tilt @ rest - tilt @ edge.T @ tilt) / 2
    rest -= np.vstack([edge + pull, tilt]).T @ np.vstack([tilt, pull])
    lower = spectrum_of(rest, max(1, count - len(large)))
    own = lower.axes - lower.axes @ tilt.T @ tilt / 2
    axes = np.empty((len(own), len(matrix)))
    axes[:, large], axes[:, small] = -own @ tilt.T, own
    return Spectrum(
        np.r_[upper.values, lower.values],
        np.vstack([upper.axes @ basis, axes]),
        np.r_[upper.errors, lower.errors],
    )
