"""Principal axes from a Gram matrix, measured again in float64 where that is too rough."""

from collections.abc import Callable

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._algorithms.least_squares.eigen import Spectrum, plain_spectrum, spectrum_of
from scrygpu._algorithms.least_squares.factor import check_worth_measuring
from scrygpu._algorithms.least_squares.streaming import Terms
from scrygpu._runtime.program import HostArray

# An axis is rough unless its eigenvalue is this many times the noise along it.
CLEARANCE = {4: 3e3, 8: 1e6}
_PENALISED_CLEARANCE = {4: 1e5, 8: 1e7}
# Axes this close to a wanted one, in units of noise, would mix with it and are measured too.
_GUARD = 1e4
# Below this share of the largest eigenvalue, an eigensolver is rougher than an SVD.
_GRADED = 1e-6
# The share of a column's sum of squares that float64's rounding may leave unexplained.
_ROUNDING = 1e-26


def principal_axes(
    design: Design,
    gram: Gram,
    count: int,
    wanted: Callable[[HostArray], int],
    itemsize: int,
    *,
    thorough: bool,
) -> tuple[HostArray, HostArray]:
    """Return AᵀA's eigenvalues, largest first, and at least ``count`` eigenvectors as rows.

    The values after those are right only in sum. The first ``wanted(eigenvalues)`` are
    good to the precision of ``itemsize``. Unless ``thorough``, a float64 Gram matrix is taken at
    its word along any axis whose noise every column that varies stands clear of.
    """
    is_too_rough = gram.noise > DOUBLE_NOISE and itemsize == 8
    spectrum = spectrum_of(gram.matrix, design.width if is_too_rough else count)
    values, axes, _ = spectrum
    checked = min(wanted(values), len(values))
    if checked == 0 or values[0] == 0:
        return values, axes
    noise = _noise(gram, spectrum)
    clearance = CLEARANCE[4 if gram.noise > DOUBLE_NOISE else 8]
    is_unclear = values < clearance * noise
    if gram.noise == DOUBLE_NOISE and not (thorough and itemsize == 8):
        is_unclear &= gram.squares[gram.squares > 0].min(initial=np.inf) < clearance * noise
    if not (is_too_rough or is_unclear[:checked].any()):
        return values, axes
    if gram.noise == DOUBLE_NOISE and count < design.width:
        clear = int(np.argmax(is_unclear | (values < _GRADED * values[0])))
        if (found := _with_measured_rest(design, spectrum, min(clear, count), count)) is not None:
            return found, axes
    # An axis that is measured again turns its neighbours, so the largest one's noise counts too.
    noise += DOUBLE_NOISE * values[0]
    rough = values < clearance * noise
    if is_too_rough:
        rough = values >= values[checked - 1] - _GUARD * gram.noise * values[0]
    check_worth_measuring(design, gram, int(rough.sum()))
    if len(axes) < design.width:
        return principal_axes(design, gram, design.width, wanted, itemsize, thorough=thorough)
    values, axes = _measure(design, np.maximum(values, noise), axes, rough, values[checked - 1])
    # One round resolves singular values down to about 1e-11 of the largest, and two do the rest.
    tiny = values < _GRADED**2 * values[0]
    if is_too_rough and tiny[:checked].any():
        values, axes = _measure(design, values, axes, tiny, values[checked - 1])
    return values, axes


def penalised_axes(
    design: Design, gram: Gram, alpha: float, itemsize: int
) -> tuple[HostArray, HostArray]:
    """Return eigenvalues and eigenvectors that give the inverse of AᵀA + αI, from this α up."""
    values, axes, _ = spectrum = spectrum_of(gram.matrix, design.width)
    noise = _noise(gram, spectrum)
    if (values + alpha < _PENALISED_CLEARANCE[itemsize] * noise).any():
        noise += DOUBLE_NOISE * values[0]
    rough = values + alpha < _PENALISED_CLEARANCE[itemsize] * noise
    rough |= gram.noise > DOUBLE_NOISE and itemsize == 8
    if values[0] == 0 or not rough.any():
        return values, axes
    return _measure(design, np.maximum(values, noise), axes, rough, values[-1] + alpha)


def _noise(gram: Gram, spectrum: Spectrum) -> HostArray:
    """Return each eigenvalue's error. Those without an axis share what the others leave."""
    shares, others = np.square(spectrum.axes), len(spectrum.values) - len(spectrum.axes)
    columns = gram.squares * (gram.noise if gram.column_noise is None else gram.column_noise)
    left = np.abs(1 - shares.sum(axis=0)) @ columns / max(1, others)
    noise: HostArray = np.concatenate([shares @ columns, np.full(others, left)]) + spectrum.errors
    return noise


def _with_measured_rest(
    design: Design, spectrum: Spectrum, clear: int, count: int
) -> HostArray | None:
    """Return the eigenvalues, with the sum of those after the first ``clear`` taken from the data.

    That serves if no more are asked for, or if the others are only rounding, as past a low rank.
    """
    values, axes = spectrum.values.copy(), spectrum.axes[:clear]
    if not clear or (clear < count and values[clear] > 100 * DOUBLE_NOISE * values[0]):
        return None

    def terms(block: HostArray, _: slice) -> Terms:
        rest = block - design.remainder
        rest -= rest @ axes.T @ axes
        return [np.einsum("ij,ij->j", rest, rest)]

    left = design.sum(terms, heavy=False)[0]
    # Column by column, so that a small feature beside a huge one is not taken for its rounding.
    is_rounding = left <= _ROUNDING * (values[:clear] @ np.square(axes))
    # The axes' own error leaves a little of the strong directions behind.
    leak = (DOUBLE_NOISE * values[0] / values[clear - 1]) * DOUBLE_NOISE * values[0]
    if not (is_rounding.all() or (clear == count and left.sum() > CLEARANCE[8] * leak)):
        return None
    values[clear:] = left.sum() / (len(values) - clear)
    return values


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
        values, turn, _ = plain_spectrum(rotated)
        return values, turn @ axes
    # With its diagonal scaled to one the matrix is well conditioned, and so is its square root.
    sizes = np.sqrt(np.maximum(rotated.diagonal(), 1e-40 * values[0]))
    scaled_values, scaled_axes, _ = plain_spectrum(rotated / sizes / sizes[:, None])
    root = np.sqrt(scaled_values)[:, None] * scaled_axes * sizes
    _, singular, turn = linalg.svd(root)
    return np.square(singular), turn @ axes
