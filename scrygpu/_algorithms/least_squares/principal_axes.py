"""Principal axes from a Gram matrix, measured again in float64 where that is too rough."""

from collections.abc import Callable

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._runtime.program import HostArray

# An axis is rough unless its eigenvalue is this many times the noise along it.
_CLEARANCE = {4: 3e3, 8: 1e6}
_PENALISED_CLEARANCE = {4: 1e5, 8: 1e7}
# Axes this close to a wanted one, in units of noise, would mix with it and are measured too.
_GUARD = 1e4
# Below this share of the largest eigenvalue, an eigensolver is rougher than an SVD.
_GRADED = 1e-6


def principal_axes(
    design: Design, gram: Gram, wanted: Callable[[HostArray], int], itemsize: int, *, thorough: bool
) -> tuple[HostArray, HostArray]:
    """Return AᵀA's eigenvalues, largest first, and its eigenvectors as rows.

    The first ``wanted(eigenvalues)`` are good to the precision of ``itemsize``. Unless
    ``thorough``, a float64 Gram matrix is taken at its word, down to 1e-15 of its largest value,
    provided that every column that varies stands clear of that.
    """
    values, axes = _eigen(gram.matrix)
    count = min(wanted(values), len(values))
    drowned = (gram.squares > 0) & (gram.squares < _CLEARANCE[8] * DOUBLE_NOISE * values[0])
    trusted = gram.noise == DOUBLE_NOISE and not thorough and not drowned.any()
    if count == 0 or values[0] == 0 or trusted:
        return values, axes
    noise = _noise(gram, values, axes)
    if gram.noise > DOUBLE_NOISE and itemsize == 8:
        rough = values >= values[count - 1] - _GUARD * gram.noise * values[0]
    else:
        rough = values < _CLEARANCE[itemsize] * noise
    if not rough[:count].any():
        return values, axes
    values, axes = _measure(design, np.maximum(values, noise), axes, rough, values[count - 1])
    # One round resolves singular values down to about 1e-11 of the largest, and two do the rest.
    tiny = values < _GRADED**2 * values[0]
    if itemsize == 8 and gram.noise > DOUBLE_NOISE and tiny[:count].any():
        values, axes = _measure(design, values, axes, tiny, values[count - 1])
    return values, axes


def penalised_axes(
    design: Design, gram: Gram, alpha: float, itemsize: int
) -> tuple[HostArray, HostArray]:
    """Return eigenvalues and eigenvectors that give the inverse of AᵀA + αI, from this α up."""
    values, axes = _eigen(gram.matrix)
    noise = _noise(gram, values, axes)
    rough = values + alpha < _PENALISED_CLEARANCE[itemsize] * noise
    rough |= gram.noise > DOUBLE_NOISE and itemsize == 8
    if values[0] == 0 or not rough.any():
        return values, axes
    return _measure(design, np.maximum(values, noise), axes, rough, values[-1] + alpha)


def _noise(gram: Gram, values: HostArray, axes: HostArray) -> HostArray:
    noise: HostArray = gram.noise * (np.square(axes) @ gram.squares) + DOUBLE_NOISE * values[0]
    return noise


def _measure(
    design: Design, values: HostArray, axes: HostArray, rough: HostArray, least: float
) -> tuple[HostArray, HostArray]:
    """Replace the rough axes' rows and columns of the rotated Gram matrix with float64's.

    Return its eigenvalues, which matter down to ``least``, and the axes.
    """
    if rough.all():
        rotated = design.gram_along(axes.T)
    else:
        back, own = design.products(axes[rough].T)
        rotated = np.diag(values)
        rotated[:, rough] = axes @ back
        rotated[rough] = rotated[:, rough].T
        rotated[np.ix_(rough, rough)] = own
    if least > _GRADED * values[0]:
        values, turn = _eigen(rotated)
        return values, turn @ axes
    # With its diagonal scaled to one the matrix is well conditioned, and so is its square root.
    sizes = np.sqrt(np.maximum(rotated.diagonal(), 1e-40 * values[0]))
    scaled_values, scaled_axes = _eigen(rotated / sizes / sizes[:, None])
    root = np.sqrt(scaled_values)[:, None] * scaled_axes * sizes
    _, singular, turn = linalg.svd(root)
    return np.square(singular), turn @ axes


def _eigen(matrix: HostArray) -> tuple[HostArray, HostArray]:
    values, vectors = linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])
