"""Coordinate descent on a Gram matrix, which float64 finishes if that came from float32."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.lasso.problem import Problem
from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import until_abandoned
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

# A float32 Gram matrix is trusted to shrink the gap by this much before the data is read again.
_GAIN_OF_A_PASS = 1e-6
_MOST_PASSES = 12
# Compiled code cannot be interrupted, so it returns after about this many multiplications.
_WORK_OF_A_CALL = 2**28


class Settings(NamedTuple):
    tol: float
    max_iter: int
    positive: bool
    screens: bool
    """Whether to check the gap before the first sweep, and drop features that it proves zero."""


class Descent:
    """The coefficients ``w`` of one target under one penalty, on their way to the optimum.

    A ``seed`` of zero takes the coordinates in order, and any other draws them.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        target: int,
        alpha: float,
        l1_ratio: float,
        seed: int,
        w: HostArray,
        gradient: HostArray,
    ) -> None:
        self._problem, self._settings, self.target = problem, settings, target
        self._cross, self._b_squares = problem.cross[target], problem.b_squares[target]
        strength = alpha * problem.total_weight
        self._penalty = strength * l1_ratio, strength * (1 - l1_ratio), settings.positive
        self._state = np.array([seed], np.int64)
        self.w, self.gradient = np.array(w, np.float64), np.array(gradient)
        self.sweeps, self.tolerance = 0, settings.tol * self._b_squares
        self._tol_so_far = 1.0 if problem.is_rough else 0.0
        self.advance(checks_first=settings.screens)

    def advance(self, *, checks_first: bool = False) -> None:
        """Sweep as far as the Gram matrix can be trusted, or until ``max_iter``."""
        from scrygpu._algorithms.lasso import loops

        problem, settings, width = self._problem, self._settings, len(self.w)
        self._tol_so_far = max(settings.tol, self._tol_so_far * _GAIN_OF_A_PASS)
        system = problem.gram, problem.diagonal, self._cross, self._b_squares, self.w, self.gradient
        active, rule = np.arange(width, dtype=np.int64), (self._tol_so_far, settings.screens)
        calls = spans(settings.max_iter - self.sweeps, max(1, _WORK_OF_A_CALL // (width + 32) ** 2))
        for call in until_abandoned(calls):
            first, most = checks_first and not call.start, call.stop - call.start
            done, kept, converged = loops.descend(
                *system, active, self._state, *self._penalty, *rule, first, most
            )
            self.sweeps, active = self.sweeps + done, active[:kept]
            if converged:
                return

    @property
    def gap(self) -> float:
        """The duality gap, which bounds how far the objective lies above its least value."""
        from scrygpu._algorithms.lasso import loops

        point = self._cross, self._b_squares, self.w, self.gradient
        return max(loops.duality_gap(*point, *self._penalty)[0], 0.0)

    @property
    def ran_out(self) -> bool:
        """Whether ``max_iter`` came before convergence."""
        return self.sweeps == self._settings.max_iter and not self.gap <= self.tolerance

    @property
    def is_doubtful(self) -> bool:
        """Whether the Gram matrix's rounding could move the objective by the tolerance."""
        return self._stopped_early or self._rounding(self._problem.noise) > self.tolerance

    @property
    def is_finished(self) -> bool:
        if self.sweeps == self._settings.max_iter:
            return True
        reachable = max(self.tolerance, self._rounding(DOUBLE_NOISE))
        return self.gap <= reachable and not (self.sweeps and self._stopped_early)

    @property
    def _stopped_early(self) -> bool:
        return self._tol_so_far > max(self._settings.tol, DOUBLE_NOISE)

    def _rounding(self, noise: float) -> float:
        reach = np.sqrt(self._problem.diagonal) @ np.abs(self.w)
        return float(noise * reach * (reach + np.sqrt(self._b_squares)))


def solve(
    problem: Problem,
    settings: Settings,
    alpha: float,
    l1_ratio: float,
    seeds: Sequence[int],
    start: HostArray,
) -> list[Descent]:
    """Fit each target from its row of ``start``. The gaps are those of the data in float64."""
    gradients = problem.cross - start @ problem.gram
    fits = [
        Descent(problem, settings, target, alpha, l1_ratio, *point)
        for target, point in enumerate(zip(seeds, start, gradients, strict=True))
    ]
    if problem.is_rough:
        _finish(problem, fits)
    return fits


def solve_path(
    problem: Problem, settings: Settings, alphas: HostArray, l1_ratio: float, seeds: Sequence[int]
) -> list[Descent]:
    """Fit the first target for each alpha, starting from the answer for the one before."""
    fits, point = [], (np.zeros(len(problem.gram)), problem.cross[0])
    for alpha, seed in zip(alphas.tolist(), seeds, strict=True):
        fits.append(Descent(problem, settings, 0, alpha, l1_ratio, seed, *point))
        point = fits[-1].w, fits[-1].gradient
    if problem.is_rough:
        # Reading the data for every alpha would cost more than the Gram matrix in float64.
        _finish(problem, [fit for fit in fits if fit.is_doubtful])
    return fits


def _finish(problem: Problem, fits: list[Descent]) -> None:
    """Take the gradients afresh from the data, and go on from there until they confirm the gap."""
    for _ in range(_MOST_PASSES):
        if not fits:
            return
        coefficients = np.column_stack([fit.w for fit in fits])
        gradients = problem.gradients(coefficients, np.array([fit.target for fit in fits]))
        if not np.isfinite(gradients).all():
            break
        for fit, gradient in zip(fits, gradients.T, strict=True):
            fit.gradient[:] = gradient
        fits = [fit for fit in fits if not fit.is_finished]
        for fit in fits:
            fit.advance()
    raise PrecisionLost("X is too ill-conditioned for coordinate descent to reach tol")
