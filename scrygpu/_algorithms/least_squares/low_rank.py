"""Minimum-norm least squares where the rank is plain to see in a float64 Gram matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import linalg
from scipy.linalg import cho_solve

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._algorithms.least_squares.factor import (
    TOLERATED_IN_DOUBLE,
    pivoted_root,
    scipy_threads,
)
from scrygpu._runtime.program import HostArray

# By the result's itemsize, the share of the largest singular value that may be given as zero.
_ROUNDING = {4: 5e-7, 8: 1e-12}
# A column is a combination of the others if they leave this share of its sum of squares.
_COLLINEAR = 1e-11
_PROBES = 4
# The relative error that the smallest eigenvalue may have.
_TOLERATED = {4: 1e-5, 8: TOLERATED_IN_DOUBLE}


class Pseudoinverse(NamedTuple):
    solve: Callable[[HostArray], HostArray]
    error: float
    """As a ``Factor``'s."""
    singular_values: HostArray
    rank: int


def pseudoinverse(design: Design, gram: Gram, cut: float, itemsize: int) -> Pseudoinverse | None:
    """Return None unless each singular value is either far above ``cut`` or only rounding.

    With G = RᵀR, and R of full row rank, the pseudoinverse is Rᵀ(RRᵀ)⁻²R. That takes no
    singular vectors, and no pass over the data for each null direction.
    """
    least = max(DOUBLE_NOISE / _TOLERATED[itemsize], 4 * cut**2)
    if gram.noise > DOUBLE_NOISE or not gram.squares.any():
        return None
    root = pivoted_root(gram.matrix, scaled=False)
    lengths = np.einsum("ij,ij->i", root, root)
    if not len(root) or lengths.min() < least * lengths.max():
        return None
    inner = root @ root.T
    values, rank = linalg.eigvalsh(inner)[::-1], len(root)
    if values[-1] < least * values[0]:
        return None
    lower = linalg.cholesky(inner)

    def divide(right: HostArray) -> HostArray:
        with scipy_threads(rank):
            return np.asarray(cho_solve((lower, True), right, check_finite=False))

    if rank < design.width:
        left = np.abs(gram.matrix.diagonal() - np.einsum("ij,ij->j", root, root))
        if (left > _COLLINEAR * gram.squares).any():
            return None
        # The last term keeps what is dropped from mixing with the smallest that is kept.
        allowed = min(min(_ROUNDING[itemsize], cut / 2) ** 2 * values[0], 1e-8 * values[-1])
        if left.sum() + DOUBLE_NOISE * values[0] > allowed:
            # The matrix is too rough to show so little, so the data must.
            probes = np.random.default_rng(0).standard_normal((design.width, _PROBES))
            for _ in range(2):
                probes -= root.T @ divide(root @ probes)
            if 4 * design.gram_along(probes).trace() / _PROBES > allowed:
                return None
    largest = np.sqrt(values[0])
    return Pseudoinverse(
        # The factor keeps the middle of the product within range.
        lambda right: root.T @ divide(divide(root @ right) * largest) / largest,
        DOUBLE_NOISE * values[0] / values[-1],
        np.pad(np.sqrt(values), (0, design.width - rank)),
        rank,
    )
