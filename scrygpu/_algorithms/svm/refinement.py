"""Checks in float64 what a GPU proposes for a dual problem, and poses what is left to solve."""

from collections.abc import Callable

import numpy as np

from scrygpu._algorithms.svm.dual import Dual, slopes
from scrygpu._kernels.svm.matrix import ROUNDING
from scrygpu._runtime.program import HostArray

_UNBOUNDED = 1e30
# Of the largest change: a coefficient that is this near a bound was meant to be on it.
_SNAP = 16 * ROUNDING
# Of the largest coefficient: a sum this small is zero to float64.
_BALANCED = 1e-14
# A row that takes no part has its residual recomputed only if it may be this far off.
_ROUGH_OUTPUT = 0.1
_MOST_POLISHED = 32


class Refinement:
    """A problem's float64 coefficients, with residuals that are each within ``errors`` of theirs.

    ``entries`` bound the error and the magnitude of the float32 kernel in each variable's row.
    ``products(rows, columns, weights)`` returns ``K[rows, columns] @ weights.T`` in float64.
    """

    def __init__(
        self,
        dual: Dual,
        entries: tuple[HostArray, HostArray],
        products: Callable[[HostArray, HostArray, HostArray], HostArray],
    ) -> None:
        self.dual, self._products = dual, products
        self._entry_errors, self.magnitudes = entries
        self.coef, self.errors = np.zeros((2, len(dual.target)))
        self.residual, self.iterations = dual.target.copy(), 0
        self._measure()

    @property
    def is_solved(self) -> bool:
        return self.gap < self.dual.tol

    def bounds(self) -> HostArray:
        """Return the GPU's ``Bounds``: each change's limits, its kink and its residual's offset."""
        moved = np.column_stack([self.dual.low, self.dual.high, np.zeros(len(self.coef))])
        moved = np.column_stack([moved - self.coef[:, None], self._offsets])
        return np.array(np.clip(moved, -_UNBOUNDED, _UNBOUNDED), np.float32)

    def variables(self) -> HostArray:
        """Return the GPU's starting state, whose residuals are less the intercept and offsets."""
        state = np.zeros((len(self.coef), 3), np.float32)
        state[:, 1] = self.residual - self._middle - self._offsets
        return state

    def accept(self, bounds: HostArray, variables: HostArray, iterations: int) -> None:
        """Take a GPU's changes, and find the gap that they leave."""
        change, residual, errors = variables.T.astype(np.float64)
        proposed, self.iterations = self.coef + change, self.iterations + iterations
        coef, dual = np.clip(proposed, self.dual.low, self.dual.high), self.dual
        reach = np.where(change == 0, -1, _SNAP * np.abs(change).max())
        distances = np.abs(change[:, None] - bounds[:, :3])
        nearest = np.choose(distances.argmin(axis=1), [dual.low, dual.high, 0.0])
        coef = np.where(distances.min(axis=1) <= reach, nearest, coef)

        self.errors += errors + ROUNDING * np.abs(self.residual - self._middle)
        self.coef, self.residual = coef, residual + self._middle + self._offsets
        self._balance()
        self.errors += self._entry_errors * np.abs(change).sum()
        # An RBF's rows were less one, which leaves out the changes' sum.
        adjusted = np.abs(self.coef - proposed).sum()
        self.errors += self.magnitudes * adjusted

        self._check()
        self._polish()

    def _check(self) -> None:
        unsure, support = self._unsure(), np.flatnonzero(self.coef)
        products = self._products(unsure, support, self.coef[None, support])[:, 0]
        self.residual[unsure], self.errors[unsure] = self.dual.target[unsure] - products, 0
        self._measure()

    def _polish(self) -> None:
        """With few free variables, one Newton step gives float64's optimum. Keep it if it does."""
        up, down = slopes(self.dual, self.coef, self.residual)
        free = np.flatnonzero((up == down) & (self.coef != 0))
        if not 1 < len(free) <= _MOST_POLISHED:
            return
        system = np.pad(self._products(free, free, np.eye(len(free))), (0, 1), constant_values=1)
        system[-1, -1] = 0
        step = np.linalg.lstsq(system, np.r_[up[free] - self._middle, 0])[0][:-1]
        coef, before = self.coef.copy(), dict(vars(self))
        coef[free] += step - step.mean()
        is_inside = (self.dual.low <= coef) & (coef <= self.dual.high)
        if is_inside.all() and (np.sign(coef) == np.sign(self.coef)).all():
            self.errors = self.errors + self.magnitudes * np.abs(coef - self.coef).sum()
            self.coef, self.residual = coef, self.residual.copy()
            self._check()
            if not self.gap < before["gap"]:
                vars(self).update(before)

    def _measure(self) -> None:
        up, down = slopes(self.dual, self.coef, self.residual)
        self.gap, self._middle = float(up.max() - down.min()), (up.max() + down.min()) / 2
        self._offsets = self.dual.epsilon * np.sign(self.residual - self._middle)

    def _balance(self) -> None:
        """Make the coefficients sum to zero again, through free ones if they have room."""
        excess, coef = self.coef.sum(), self.coef
        if abs(excess) <= _BALANCED * np.abs(coef).max():
            return
        up, down = slopes(self.dual, coef, self.residual)
        if excess > 0:
            room, losses = coef - np.where(coef > 0, 0, self.dual.low), down
        else:
            room, losses = np.where(coef < 0, 0, self.dual.high) - coef, -up
        room = np.minimum(room, 2 * abs(excess))
        is_free = (up == down) & (coef != 0) & (room > abs(excess))
        order = np.flatnonzero(is_free)[:1] if is_free.any() else np.argsort(losses, kind="stable")
        taken = np.clip(abs(excess) - (room[order].cumsum() - room[order]), 0, room[order])
        coef[order] -= np.sign(excess) * taken
        np.clip(coef, self.dual.low, self.dual.high, out=coef)

    def _unsure(self) -> HostArray:
        """Return the variables that may break a condition, or have the steepest slope."""
        up, down = slopes(self.dual, self.coef, self.residual)
        up_most, down_least = up + self.errors, down - self.errors
        may_rise = up_most >= min(down_least.min(), (up - self.errors).max())
        may_fall = down_least <= max(up_most.max(), (down + self.errors).min())
        is_rough = (self.dual.low == self.dual.high) & (self.errors > _ROUGH_OUTPUT)
        return np.flatnonzero(may_rise | may_fall | is_rough)
