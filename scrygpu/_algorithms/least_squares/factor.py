"""A triangular factor of AᵀA + αI that is accurate in every direction, weak ones included."""

import contextlib
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy import linalg
from scipy.linalg import blas, lapack

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, SINGLE_NOISE, Design, Gram
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import single_threaded_blas
from scrygpu._runtime.program import HostArray

# The largest relative error to put up with in any one direction. Refinement shrinks the solution's
# error by that much on each pass. In float64, weak directions are rare enough to ask for more.
_TOLERATED_IN_SINGLE, TOLERATED_IN_DOUBLE = 3e-2, 1e-7
# With a penalty there is no rank to decide.
_TOLERATED_WITH_PENALTY = 1e-4
_MOST_PASSES = 4
_FEW_TARGETS = 16
_WORTH_THREADS = 1024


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
            with scipy_threads(len(lower)):
                return np.asarray(lapack.dpotrs(lower, right, lower=True)[0])
        return np.column_stack([_solve_one(lower, column) for column in right.T])


def factorise(design: Design, gram: Gram, alpha: float) -> Factor:
    """Use the Gram matrix where it is trustworthy, and go back to the data where it is not."""
    sizes = np.sqrt(gram.squares + alpha)
    sizes[sizes == 0] = sizes.max() or 1
    tolerated = _TOLERATED_WITH_PENALTY if alpha else TOLERATED_IN_DOUBLE
    tolerated = tolerated if gram.noise == DOUBLE_NOISE else _TOLERATED_IN_SINGLE
    # Cholesky's rounding does not depend on the columns' scales, so they can stay.
    matrix = gram.matrix.copy()
    matrix.flat[:: len(sizes) + 1] += alpha
    with scipy_threads(len(sizes)):
        lower, failed = lapack.dpotrf(matrix.T, lower=True)
    if not failed:
        condition = _condition(matrix, lower, sizes)
        # The second is the rounding of the rows themselves, which no deflation removes.
        error = max(gram.noise * condition, gram.is_provisional * SINGLE_NOISE * condition**0.5)
        if error <= tolerated:
            return Factor(lower.T, error)

    check_worth_measuring(design, gram, 1)
    scaled = matrix / sizes / sizes[:, None]
    values, vectors = linalg.eigh(scaled)
    noise = gram.noise * max(values[-1], 1)
    is_weak = values * tolerated < noise
    strong, roots, weak = vectors[:, ~is_weak], np.sqrt(values[~is_weak]), vectors[:, is_weak]
    error = noise / values[~is_weak].min(initial=np.inf)
    square_root, floor, nullity = (strong * roots).T, 0.0, 0
    if is_weak.any():
        check_worth_measuring(design, gram, weak.shape[1])
        overlap, rest, floor = _measure_weak(design, alpha, sizes, strong / roots, weak, error)
        rest_values, rest_vectors = linalg.eigh(rest)
        nullity = int(np.count_nonzero(rest_values < 1e3 * floor))
        rest_root = (weak @ rest_vectors * np.sqrt(np.maximum(rest_values, 0))).T
        square_root = np.vstack([square_root + overlap @ weak.T, rest_root])
    upper = np.asarray(linalg.qr(square_root, mode="r"))
    return Factor(upper * sizes, max(error, 1e-3 * is_weak.any() * tolerated), floor, nullity)


def check_worth_measuring(design: Design, gram: Gram, directions: int) -> None:
    """Give a provisional Gram matrix up if it is deflated, or dearer to mend than to replace."""
    rows, width = design.shape
    # Two products with the directions, and an eigensolver, against the symmetric product.
    is_dear = 4 * rows * directions + 12 * width**2 > rows * width
    if gram.is_provisional and (is_dear or gram.noise != SINGLE_NOISE):
        raise PrecisionLost("X is ill-conditioned; nothing to change")


def pivoted_root(matrix: HostArray, *, scaled: bool = True) -> HostArray:
    """Return R with RᵀR = ``matrix``, and a row for each direction that is more than rounding.

    That is the rounding of each column's own size if ``scaled``, and else of the largest.
    """
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1)) if scaled else None
    with scipy_threads(len(matrix)):
        given = matrix if sizes is None else matrix / sizes / sizes[:, None]
        lower, pivots, rank, _ = lapack.dpstrf(given.T, lower=True)
    root: HostArray = np.triu(lower.T[:rank]).take(np.argsort(pivots), axis=1)
    return root if sizes is None else root * sizes


def scipy_threads(size: int) -> AbstractContextManager[None]:
    """SciPy has a BLAS of its own, whose threads fight NumPy's. Wake them only for long work."""
    return single_threaded_blas() if 64 <= size < _WORTH_THREADS else contextlib.nullcontext()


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
    """Solve with a routine that wakes none of SciPy's threads."""
    half = blas.dtrsv(lower, right, lower=True)
    return np.asarray(blas.dtrsv(lower, half, lower=True, trans=1))


def _condition(matrix: HostArray, lower: HostArray, sizes: HostArray) -> float:
    """Estimate the condition number with a unit diagonal, by a few rounds of power iteration."""
    high = low = np.cos(np.square(np.arange(len(matrix)) + 0.5))
    with np.errstate(all="ignore"):
        for _ in range(4):
            high = matrix @ (high / np.abs(high).max() / sizes) / sizes
            low = _solve_one(lower, low / np.abs(low).max() * sizes) * sizes
        return float(np.abs(high).max() * np.abs(low).max())
