"""Coordinate descent on a Gram matrix, which float64 finishes if that came from float32."""

from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.lasso.problem import NEEDS_NO_DOWNLOAD, Problem
from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import until_abandoned
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

# A float32 Gram matrix is trusted to shrink the steps by this much before the data is read again.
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

    A ``seed`` of zero takes the coordinates in order, and any other draws them. If the steps fall
    below ``pause`` before they reach ``tol``, it stops there for a more exact ``gradient``.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        target: int,
        alpha: float,
        l1_ratio: float,
        pause: float,
        seed: int,
        w: HostArray,
        gradient: HostArray,
    ) -> None:
        self._problem, self._settings, self.target = problem, settings, target
        self._cross: HostArray = problem.cross[target]
        self._b_squares = float(problem.b_squares[target])
        strength = alpha * problem.total_weight
        self._penalty = strength * l1_ratio, strength * (1 - l1_ratio), settings.positive
        self._state = np.array([seed], np.int64)
        self.w, self.gradient = np.array(w, np.float64), np.array(gradient)
        self.sweeps, self.tolerance = 0, settings.tol * self._b_squares
        self._active, self._step = np.arange(len(w), dtype=np.int64), 0.0
        # The share of w that may be the Gram matrix's rounding, which each advance shrinks.
        self._drift = 0.0
        self._pause = pause if problem.is_rough else 0.0
        if not (settings.screens and self._sweep(0)):
            self.advance()

    def advance(self) -> None:
        """Sweep until convergence, the next pause or ``max_iter``."""
        if self._pause <= self._settings.tol:
            self._pause = 0.0
        most = max(1, _WORK_OF_A_CALL // (len(self.w) + 32) ** 2)
        for call in until_abandoned(spans(self._settings.max_iter - self.sweeps, most)):
            if self._sweep(call.stop - call.start) or self._step < self._pause:
                break
        self._pause *= _GAIN_OF_A_PASS
        self._drift = (self._drift or 1) * _GAIN_OF_A_PASS

    def _sweep(self, most: int) -> bool:
        from scrygpu._algorithms.lasso import loops

        problem, settings = self._problem, self._settings
        system = problem.gram, problem.diagonal, self._cross, self._b_squares
        state = self.w, self.gradient, self._active, self._state
        rule: tuple[Any, ...] = *self._penalty, settings.tol, settings.screens, self._pause, most
        done, kept, self._step, converged = loops.descend(*system, *state, *rule)
        self.sweeps += done
        # Should the data refute the gap, then it has also refuted what was screened by it.
        self._active = np.arange(len(self.w), dtype=np.int64) if converged else self._active[:kept]
        return converged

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
        return not self.is_finished or self._rounding(self._problem.noise) > self.tolerance

    @property
    def is_finished(self) -> bool:
        """Whether it has converged as far as float64 can tell, or has no sweeps left."""
        has_settled = max(self._step, self._drift) <= max(self._settings.tol, DOUBLE_NOISE)
        reachable = max(self.tolerance, self._rounding(DOUBLE_NOISE))
        return self.sweeps == self._settings.max_iter or (has_settled and self.gap <= reachable)

    @property
    def is_certain(self) -> bool:
        """Whether rounding can neither take the gap past the tolerance nor move ``w`` visibly."""
        from scrygpu._algorithms.lasso import loops

        problem, sizes = self._problem, np.sqrt(self._problem.diagonal)
        point = self._cross, self._b_squares, self.w, self.gradient
        gap, factor = loops.duality_gap(*point, *self._penalty)
        # An error in any one slope changes the factor that scales the whole dual point.
        slope = problem.noise * sizes.max() * (sizes @ np.abs(self.w) + np.sqrt(self._b_squares))
        change = min(slope / self._penalty[0], 1)
        along = self.w @ (self.gradient - self._penalty[1] * self.w)
        squares = abs(self._b_squares - self._cross @ self.w - along)
        gap += change * (abs(along) + (1 - factor + change / 2) * squares)
        size = np.linalg.norm(sizes * self.w) or np.sqrt(self._b_squares)
        is_close = self.is_finished and self.error <= NEEDS_NO_DOWNLOAD * size
        return bool(is_close and gap + self._rounding(problem.noise) <= self.tolerance)

    @property
    def error(self) -> float:
        """How far rounding can move ``w``, with the columns scaled to one."""
        size = np.sqrt(self._problem.diagonal @ np.square(self.w))
        return float(self._problem.error * (size + np.sqrt(self._b_squares)))

    def _rounding(self, noise: float) -> float:
        reach = np.sqrt(self._problem.diagonal) @ np.abs(self.w)
        return float(noise * reach * (reach + np.sqrt(self._b_squares)))


def solve(
    problem: Problem,
    settings: Settings,
    alpha: float,
    l1_ratio: float,
    seeds: HostArray,
    start: HostArray,
) -> list[Descent]:
    """Fit each target from its row of ``start``. Rows on a GPU come down only if they must."""

    def descend(pause: float) -> list[Descent]:
        gradients = problem.cross - start @ problem.gram
        return [
            Descent(problem, settings, target, alpha, l1_ratio, pause, *point)
            for target, point in enumerate(zip(seeds, start, gradients, strict=True))
        ]

    if problem.is_on_device:
        fits = descend(0.0) if problem.error <= NEEDS_NO_DOWNLOAD else []
        if fits and all(fit.is_certain for fit in fits):
            return fits
        problem.fetch()
    # With an exact gradient from half-way on, the remaining sweeps wear down the rounding so far.
    fits = descend(max(settings.tol**0.5, _GAIN_OF_A_PASS))
    if problem.is_rough:
        _finish(problem, fits)
    return fits


def solve_path(
    problem: Problem, settings: Settings, alphas: HostArray, l1_ratio: float, seeds: HostArray
) -> list[Descent]:
    """Fit the first target for each alpha, starting from the answer for the one before."""
    fits, point = [], (np.zeros(len(problem.gram)), problem.cross[0])
    for alpha, seed in zip(alphas.tolist(), seeds, strict=True):
        fits.append(Descent(problem, settings, 0, alpha, l1_ratio, _GAIN_OF_A_PASS, seed, *point))
        point = fits[-1].w, fits[-1].gradient
        if problem.is_on_device and (fits[-1].is_doubtful or problem.error > NEEDS_NO_DOWNLOAD):
            raise PrecisionLost("these alphas need float64; nothing to change")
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
    raise PrecisionLost("X is too ill-conditioned to reach tol; raise tol or alpha")
