"""Ridge regression's leave-one-out residuals for many alphas, from one eigendecomposition.

Leaving row i out divides its residual by 1 − hᵢ, where hᵢ is its leverage. With AᵀA = VΛVᵀ and
Z = AV, the leverages are Z² (Λ + α)⁻¹, so one product with X serves every alpha.
"""

from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._algorithms.least_squares.principal_axes import penalised_axes
from scrygpu._algorithms.least_squares.streaming import Terms
from scrygpu._algorithms.least_squares.transposed import TransposedDesign
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

# The residuals of as many alphas as fit in this share a pass over X.
_RESIDUAL_ELEMENTS = 2**25
# Dividing by less than this would magnify what float32 has left in the axes.
_LEAST_DIVISOR = 0.1


def leave_one_out(
    design: Design, gram: Gram, alphas: HostArray, itemsize: int
) -> Iterator[HostArray]:
    """Yield each alpha's (rows, targets) residuals in float64, times the roots of the weights."""
    values, axes = penalised_axes(design, gram, alphas.min(), itemsize)
    route = _from_rows if isinstance(design, TransposedDesign) else _from_features
    for some in spans(len(alphas), max(1, _RESIDUAL_ELEMENTS // design.b.size)):
        residuals, divisors = route(design, gram, axes, 1 / (values[:, None] + alphas[some]))
        is_rough = gram.noise > DOUBLE_NOISE and itemsize < 8 and route is _from_features
        if is_rough and divisors.min() < _LEAST_DIVISOR:
            yield from leave_one_out(design, gram, alphas[some.start :], 8)
            return
        for own in range(divisors.shape[1]):
            with np.errstate(all="ignore"):
                result = residuals[:, own] / divisors[:, own, None] / design.b_scale
            yield result


def _from_features(design: Design, gram: Gram, axes: HostArray, inverses: HostArray) -> Terms:
    """Return the (rows, alphas, targets) residuals and the (rows, alphas) values of 1 − h."""
    (rows, targets), cross = design.b.shape, gram.cross
    if gram.noise > DOUBLE_NOISE:
        cross = design.gradient(np.zeros_like(cross), np.arange(targets))
    solutions = _scaled(inverses, axes @ cross)
    residuals = np.empty((rows, inverses.shape[1], targets))
    divisors = np.empty(residuals.shape[:2])
    # The intercept has a leverage of its own.
    rest = 1 - design.centred * np.square(design.roots) / design.total_weight

    def fill(block: HostArray, part: slice) -> Terms:
        z = design.times(block, part, axes.T)
        residuals[part] = design.b[part, None] - (z @ solutions).reshape(len(z), -1, targets)
        divisors[part] = rest[part, None] - np.square(z, out=z) @ inverses
        return ()

    design.sum(fill, heavy=True)
    return residuals, divisors


def _from_rows(design: Design, _: Gram, axes: HostArray, inverses: HostArray) -> Terms:
    """Return the same from the axes of AAᵀ, each divided by its alpha."""
    if design.centred:
        # The intercept fits this direction, unpenalised. A subtraction later would cancel.
        unit = design.roots / np.sqrt(design.total_weight)
        axes = axes - np.outer(axes @ unit, unit)
    duals = axes.T @ _scaled(inverses, axes @ design.b)
    return duals.reshape(len(duals), -1, design.b.shape[1]), np.square(axes).T @ inverses


def _scaled(inverses: HostArray, projections: HostArray) -> HostArray:
    """Return a column for each alpha and target."""
    scaled: HostArray = inverses[:, :, None] * projections[:, None]
    return scaled.reshape(len(scaled), -1)
