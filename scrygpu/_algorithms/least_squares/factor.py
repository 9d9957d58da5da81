"""A triangular factor of AᵀA + αI that is accurate in every direction, weak ones included."""

import contextlib
from dataclasses import dataclass

import numpy as np
from numpy import linalg
from scipy.linalg import blas, lapack

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._runtime.program import HostArray

# The largest relative error to put up with in any one direction. Refinement shrinks the solution's
# error by that much on each pass. In float64, weak directions are rare enough to ask for more.
_TOLERATED_IN_SINGLE, _TOLERATED_IN_DOUBLE = 3e-2, 1e-7
_MOST_PASSES = 4
_FEW_TARGETS = 16


@dataclass(frozen=True)
class Factor:
    upper: HostArray
    error: float
    """Of ``upper.T @ upper`` in any direction, relative to its size in that direction."""
    floor: float = 0.0
    """A further error, relative to the largest eigenvalue."""
    nullity: int = 0
    """How many directions cannot be told from zero, whatever the scales of the columns."""

    def solve(self, right: HostArray) -> HostArray:
        lower = np.asfortranarray(self.upper.T)
        if right.shape[1] > _FEW_TARGETS:
            return np.asarray(lapack.dpotrs(lower, right, lower=True)[0])
        return np.column_stack([_solve_one(lower, column) for column in right.T])


def factorise(design: Design, gram: Gram, alpha: float) -> Factor:
    """Use the Gram matrix where it is trustworthy, and go back to the data where it is not."""
    sizes = np.sqrt(gram.squares + alpha)
    sizes[sizes == 0] = sizes.max() or 1
    scaled = gram.matrix / sizes / sizes[:, None]
    scaled.flat[:: len(sizes) + 1] += alpha / sizes / sizes
    tolerated = _TOLERATED_IN_DOUBLE if gram.noise == DOUBLE_NOISE else _TOLERATED_IN_SINGLE

    with contextlib.suppress(linalg.LinAlgError):
        upper = linalg.cholesky(scaled, upper=True)
        if (error := gram.noise * _condition(scaled, upper)) <= tolerated:
            return Factor(upper * sizes, error)

    values, vectors = linalg.eigh(scaled)
    noise = gram.noise * max(values[-1], 1)
    is_weak = values * tolerated < noise
    strong, roots, weak = vectors[:, ~is_weak], np.sqrt(values[~is_weak]), vectors[:, is_weak]
    error = noise / values[~is_weak].min(initial=np.inf)
    square_root, floor, nullity = (strong * roots).T, 0.0, 0
    if is_weak.any():
        overlap, rest, floor = _measure_weak(design, alpha, sizes, strong / roots, weak, error)
        rest_values, rest_vectors = linalg.eigh(rest)
        nullity = int(np.count_nonzero(rest_values < 1e3 * floor))
        rest_root = (weak @ rest_vectors * np.sqrt(np.maximum(rest_values, 0))).T
        square_root = np.vstack([square_root + overlap @ weak.T, rest_root])
    upper = np.asarray(linalg.qr(square_root, mode="r"))
    return Factor(upper * sizes, max(error, 1e-3 * is_weak.any() * tolerated), floor, nullity)


def _measure_weak(
    design: Design,
    alpha: float,
    sizes: HostArray,
    whitened: HostArray,
    weak: HostArray,
    error: float,
) -> tuple[HostArray, HostArray, float]:
    """Multiply the data by the weak directions in float64.

    Return their overlap with the strong ones, the Gram matrix of the rest, and that one's error.
    """
    overlap = np.zeros((whitened.shape[1], weak.shape[1]))
    for _ in range(_MOST_PASSES):
        directions = (weak - whitened @ overlap) / sizes[:, None]
        back, own = design.products(directions)
        leak = whitened.T @ ((back + alpha * directions) / sizes[:, None])
        own = own + alpha * directions.T @ directions
        overlap += leak
        rest = own - leak.T @ leak
        # The strong directions are only approximate, and so is what we take off for them.
        doubt = error * float(np.square(leak).sum())
        rounding = DOUBLE_NOISE * float(own.trace()) + len(sizes) * DOUBLE_NOISE**2
        if doubt <= max(rounding, 1e-20, 1e-6 * linalg.eigvalsh(rest)[0]):
            break
    return overlap, rest, doubt + rounding


def _solve_one(lower: HostArray, right: HostArray) -> HostArray:
    """SciPy has a BLAS of its own, whose threads would fight NumPy's. This routine wakes none."""
    half = blas.dtrsv(lower, right, lower=True)
    return np.asarray(blas.dtrsv(lower, half, lower=True, trans=1))


def _condition(matrix: HostArray, upper: HostArray) -> float:
    """Estimate the largest eigenvalue over the smallest, by a few rounds of power iteration."""
    high = low = np.cos(np.square(np.arange(len(matrix)) + 0.5))
    with np.errstate(all="ignore"):
        for _ in range(4):
            high = matrix @ (high / np.abs(high).max())
            low = _solve_one(upper.T, low / np.abs(low).max())
        return float(np.abs(high).max() * np.abs(low).max())
