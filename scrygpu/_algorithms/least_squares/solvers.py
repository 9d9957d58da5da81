"""Least squares and ridge: solve with the factor, then refine against float64 residuals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram
from scrygpu._algorithms.least_squares.factor import TOLERATED_IN_DOUBLE, Factor, factorise
from scrygpu._algorithms.least_squares.low_rank import pseudoinverse
from scrygpu._algorithms.least_squares.transposed import TransposedDesign
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

Solve = Callable[[HostArray], HostArray]


class _Solver(NamedTuple):
    solve: Solve
    error: float
    has_weak_directions: bool = False


# What refinement aims for, by the size of the result's dtype, and where it may stall.
_GOAL = {4: 1e-6, 8: 1e-13}
_GOOD_ENOUGH = 1e-8
_NEEDS_NO_REFINING = {4: 1e-6, 8: 1e-10}
# A factor this good gives a float32 result, and refining would take a download of X.
_NEEDS_NO_DOWNLOAD = 3e-5
_MOST_PASSES = 12
_EPSILON = 2.0**-53
# The share of a target by which the last step's rounding may, at worst, move the predictions.
_MOST_CANCELLED = 1e-6
# From this width on, mending the factor of a nearly square X takes longer than an SVD of X.
_WORTH_AN_SVD = 100
_FACTOR_ELEMENTS = 2**24
# Where ridge with no penalty counts a singular value as zero.
_UNPENALISED_CUT = 1e-7


def minimum_norm(
    design: Design, gram: Gram, cut: float, itemsize: int
) -> tuple[HostArray, HostArray, int]:
    """Solve least squares, counting singular values up to ``cut`` times the largest as zero.

    Return the (features, targets) coefficients, the singular values and the rank.
    """
    if plain := pseudoinverse(design, gram, cut, itemsize):
        solver, values, rank = _Solver(plain.solve, plain.error), plain.singular_values, plain.rank
    elif gram.noise == DOUBLE_NOISE and _WORTH_AN_SVD <= design.width > design.length / 3:
        raise PrecisionLost("X is ill-conditioned, and too short to gain; nothing to change")
    else:
        factor = factorise(design, gram, 0.0)
        solve, values, rank = _truncated(factor, cut)
        solver = _Solver(solve, factor.error, bool(factor.floor))
    solvers, count = {0.0: solver}, design.b.shape[1]
    return _refine(design, gram, solvers, np.zeros(count), np.arange(count), itemsize), values, rank


def ridge(design: Design, gram: Gram, alphas: HostArray, itemsize: int) -> HostArray:
    """Return a column of coefficients for each alpha. They take the targets in turn, repeatedly.

    As many alphas as there is room for share each pass over X.
    """
    coefficients, distinct = (
        np.empty((design.X.shape[1], len(alphas))),
        sorted(set(alphas.tolist())),
    )
    for some in spans(len(distinct), max(1, _FACTOR_ELEMENTS // design.width**2)):
        solvers = {alpha: _ridge_solver(design, gram, alpha) for alpha in distinct[some]}
        own = np.flatnonzero((alphas >= min(solvers)) & (alphas <= max(solvers)))
        targets = own % design.b.shape[1]
        coefficients[:, own] = _refine(design, gram, solvers, alphas[own], targets, itemsize)
    return coefficients


def _ridge_solver(design: Design, gram: Gram, alpha: float) -> _Solver:
    factor, rank = factorise(design, gram, alpha), design.width
    solve: Solve = factor.solve
    if factor.nullity and not alpha:
        solve, _, rank = _truncated(factor, _UNPENALISED_CUT)
    # Ridge has no cut-off of its own, so it may not drop a direction that is merely small.
    if rank != design.width - factor.nullity:
        raise PrecisionLost(f"X is too ill-conditioned for alpha={alpha:g}; raise alpha")
    is_weak = bool(factor.floor) or (
        gram.noise == DOUBLE_NOISE and factor.error > TOLERATED_IN_DOUBLE
    )
    return _Solver(solve, factor.error, is_weak)


def _truncated(factor: Factor, cut: float) -> tuple[Solve, HostArray, int]:
    """Return a solver for the directions above the cut, the singular values and the rank."""
    values = linalg.svdvals(factor.upper)
    if values[0] == 0:
        return np.zeros_like, values, 0
    squares = np.square(values / values[0])
    rank = int(np.count_nonzero(squares > cut**2))
    doubt = 2 * factor.error * squares + factor.floor + 1e-30
    # A rough factor mixes the last kept vector with the first dropped one, if that has any size.
    mixing = 0.0
    if 0 < rank < len(values):
        mixing = factor.error * squares[rank] / (squares[rank - 1] - squares[rank])
    if (np.abs(squares - cut**2) <= doubt).any() or mixing > _GOOD_ENOUGH or rank == 0:
        raise PrecisionLost(
            f"X is ill-conditioned, with singular values near the cut-off, {cut:g}; "
            "drop collinear features"
        )
    if rank == len(values):
        return factor.solve, values, rank
    kept = linalg.svd(factor.upper)[2][:rank] / values[:rank, None]
    return lambda right: kept.T @ (kept @ right), values, rank


def _refine(
    design: Design,
    gram: Gram,
    solvers: dict[float, _Solver],
    alphas: HostArray,
    targets: HostArray,
    itemsize: int,
) -> HostArray:
    """Solve (G + αI) u = right. The unknown u is the coefficients, or if X is wide their duals."""

    def solve(right: HostArray) -> HostArray:
        out = np.empty_like(right)
        for alpha, solver in solvers.items():
            out[:, alphas == alpha] = solver.solve(right[:, alphas == alpha])
        return out

    right, error = gram.cross[:, targets], max(own.error for own in solvers.values())
    unknown = step = solve(right)
    # If X explains none of a target, the first correction is as large as the first step.
    first, last = _energy(step, right), np.full(len(targets), np.inf)
    wide = isinstance(design, TransposedDesign)
    # Corrections add up here, since forming Aᵀu afresh would round all of it afresh.
    coefficients = np.zeros((design.length, len(targets))) if wide else unknown
    whole = design.b_norms[targets]
    if wide:
        # Targets that X cannot fit at all have a first step that is only rounding.
        whole = np.maximum(
            first, whole / np.where(size := np.sqrt(gram.squares.sum() + alphas), size, 1)
        )
    stalled_at = _GOOD_ENOUGH * whole
    enough = _NEEDS_NO_DOWNLOAD if design.is_on_device else _NEEDS_NO_REFINING[itemsize]
    has_weak_directions = any(own.has_weak_directions for own in solvers.values())
    converged = error <= enough and not has_weak_directions
    # The energy norm barely sees a weak direction, so float32's goal would leave it unrefined.
    goal = _GOAL[8 if has_weak_directions else itemsize]
    for _ in range(_MOST_PASSES):
        if isinstance(design, TransposedDesign):
            residual = right - design.advance(coefficients, step, is_last=converged)
        elif not converged:
            residual = design.gradient(unknown, targets)
        if converged:
            return (coefficients if wide else unknown) / design.b_scale[targets]
        residual -= alphas * unknown
        step = solve(residual)
        unknown = unknown + step
        size = _energy(step, residual)
        done = size * error <= goal * first
        stalled = ~done & (size > last / 2)
        if not np.isfinite(size).all() or (size > stalled_at)[stalled].any():
            break
        converged, last = bool((done | stalled).all()), size
        if wide:
            # Beside a huge feature Aᵀ @ step cancels, which the energy norm does not see.
            rounding = _EPSILON * gram.squares.sum() * np.hypot.reduce(step, axis=0)
            if (rounding > _MOST_CANCELLED * design.b_norms[targets]).any():
                converged, last = False, np.full(len(targets), np.inf)
    raise PrecisionLost("X is too ill-conditioned; drop collinear features")


def _energy(step: HostArray, residual: HostArray) -> HostArray:
    """Return each target's size of step, in the norm that the system itself defines."""
    energy: HostArray = np.sqrt(np.abs((step * residual).sum(axis=0)))
    return energy
