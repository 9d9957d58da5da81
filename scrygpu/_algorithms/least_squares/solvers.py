"""Least squares and ridge: solve with the factor, then refine against float64 residuals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import linalg

from scrygpu._algorithms.least_squares.design import (
    Design,
    Gram,
    TransposedDesign,
)
from scrygpu._algorithms.least_squares.factor import Factor, factorise
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import HostArray

Solver = Callable[[HostArray], HostArray]

# What refinement aims for, by the size of the result's dtype, and where it may stall.
_GOAL = {4: 1e-6, 8: 1e-13}
_GOOD_ENOUGH = 1e-8
_NEEDS_NO_REFINING = 1e-10
_MOST_PASSES = 12
# Where ridge with no penalty counts a singular value as zero.
_UNPENALISED_CUT = 1e-7


@dataclass(frozen=True)
class Solution:
    coefficients: HostArray
    """(features, targets), in float64."""
    singular_values: HostArray | None = None
    rank: int | None = None


def minimum_norm(design: Design, gram: Gram, cut: float, itemsize: int) -> Solution:
    """Solve least squares, counting singular values up to ``cut`` times the largest as zero."""
    factor = factorise(design, gram, 0.0)
    solve, values, rank = _truncated(factor, cut)
    targets = np.arange(design.b.shape[1])
    return Solution(_refine(design, gram, factor, solve, 0.0, targets, itemsize), values, rank)


def ridge(design: Design, gram: Gram, alphas: HostArray, itemsize: int) -> Solution:
    """Solve ridge regression, with a penalty for each target. One Gram matrix serves them all."""
    coefficients = np.empty((design.X.shape[1], len(alphas)))
    for alpha in np.unique(alphas).tolist():
        factor = factorise(design, gram, alpha)
        solve: Solver = factor.solve
        rank = design.width
        if factor.nullity and not alpha:
            solve, _, rank = _truncated(factor, _UNPENALISED_CUT)
        # Ridge has no cut-off of its own, so it may not drop a direction that is merely small.
        if rank != design.width - factor.nullity:
            raise PrecisionLost(f"X is too ill-conditioned to refine with alpha={alpha:g}")
        targets = np.flatnonzero(alphas == alpha)
        coefficients[:, targets] = _refine(design, gram, factor, solve, alpha, targets, itemsize)
    return Solution(coefficients)


def _truncated(factor: Factor, cut: float) -> tuple[Solver, HostArray, int]:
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
            f"X is too ill-conditioned to refine: singular values lie near the cut-off, {cut:g}"
        )
    if rank == len(values):
        return factor.solve, values, rank
    kept = linalg.svd(factor.upper)[2][:rank] / values[:rank, None]
    return lambda right: kept.T @ (kept @ right), values, rank


def _refine(
    design: Design,
    gram: Gram,
    factor: Factor,
    solve: Solver,
    alpha: float,
    targets: HostArray,
    itemsize: int,
) -> HostArray:
    """Solve (G + αI) u = right. The unknown u is the coefficients, or if X is wide their duals."""
    right = gram.cross[:, targets]
    unknown = step = solve(right)
    # If X explains none of a target, the first correction is as large as the first step.
    first, last = _energy(step, right), np.full(len(targets), np.inf)
    wide = isinstance(design, TransposedDesign)
    # Corrections add up here, since forming Aᵀu afresh would round all of it afresh.
    coefficients = np.zeros((design.length, len(targets))) if wide else unknown
    whole = design.b_norms[targets]
    if wide:
        # Targets that X cannot fit at all have a first step that is only rounding.
        whole = np.maximum(first, whole / (np.sqrt(gram.squares.sum() + alpha) or 1))
    stalled_at = _GOOD_ENOUGH * whole
    converged = factor.error <= _NEEDS_NO_REFINING and not factor.floor
    for _ in range(_MOST_PASSES):
        if isinstance(design, TransposedDesign):
            residual = right - design.advance(coefficients, step)
        elif not converged:
            residual = design.gradient(unknown, targets)
        if converged:
            return (coefficients if wide else unknown) / design.b_scale[targets]
        residual -= alpha * unknown
        step = solve(residual)
        unknown = unknown + step
        size = _energy(step, residual)
        done = size * factor.error <= _GOAL[itemsize] * first
        stalled = ~done & (size > last / 2)
        if not np.isfinite(size).all() or (size > stalled_at)[stalled].any():
            break
        converged, last = bool((done | stalled).all()), size
    raise PrecisionLost("X is too ill-conditioned for refinement to converge")


def _energy(step: HostArray, residual: HostArray) -> HostArray:
    """For each target, the size of a step in the norm that the system itself defines."""
    energy: HostArray = np.sqrt(np.abs((step * residual).sum(axis=0)))
    return energy
