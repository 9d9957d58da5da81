"""L-BFGS with the steps of SciPy's L-BFGS-B, for problems without bounds.

SciPy's update also serves bounds, and over many parameters it takes far longer than a GPU's
evaluation. This one is two matrix-vector products, in the compact form of the inverse Hessian.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg.blas import dtrsv
from scipy.optimize import minimize

from scrygpu._runtime.program import HostArray

# These four are L-BFGS-B's, as scikit-learn calls it.
_PAIRS, _MOST_TRIALS = 10, 50
_DECREASE, _CURVATURE = 1e-3, 0.9
_EPSILON = float(np.finfo(float).eps)

Function = Callable[[HostArray], tuple[float, HostArray]]


class Point(NamedTuple):
    x: HostArray
    value: float
    gradient: HostArray


class Ending(NamedTuple):
    """Why a descent ended, in SciPy's terms."""

    status: int
    message: str = ""


def descend(
    function: Function, point: Point, stalled: float, dtype: DTypeLike = float
) -> Iterator[Ending | None]:
    """Yield None after each iteration, whose point is the last that ``function`` was given.

    An ending follows a failed line search, or a gain of at most ``stalled`` of the value or of 1.
    The history is kept in ``dtype``.
    """
    history, is_first = _History(len(point.x), dtype), True
    while point.gradient.any():
        direction = history.direction(point.gradient)
        if is_first:
            direction /= np.linalg.norm(direction)
        found, is_first = _search(function, point, direction), False
        if isinstance(found, Ending):
            if not history.slots:
                yield found
                return
            history = _History(len(point.x), dtype)
            continue
        yield None
        if point.value - found.value <= stalled * max(abs(point.value), abs(found.value), 1):
            break
        history.add(point, found)
        point = found
    yield Ending(0)


@functools.cache
def out_of_iterations() -> Ending:
    """Return SciPy's words for it, which differ by version, and which scikit-learn quotes."""
    result = minimize(np.square, [3.0], method="L-BFGS-B", options={"maxiter": 1})
    return Ending(1, result.message)


def _search(function: Function, start: Point, direction: HostArray) -> Point | Ending:
    """Find a step that meets the strong Wolfe conditions, trying the whole one first."""
    fall = -float(start.gradient @ direction)
    if not 0 < fall < np.inf:
        return Ending(2, "the direction does not descend")
    latest: dict[float, Point] = {}

    def along(step: float) -> tuple[float, float]:
        if step == 0:
            return 0.0, -1.0
        if step not in latest:
            x = start.x + (direction if step == 1 else step * direction)
            latest.clear()
            latest[step] = Point(x, *function(x))
        _, value, gradient = latest[step]
        return (value - start.value) / fall, float(gradient @ direction) / fall

    change, slope = along(1.0)
    if change <= -_DECREASE and abs(slope) <= _CURVATURE:
        return latest[1.0]
    # In one dimension, the first iteration of L-BFGS-B is just its line search, from a step of 1.
    options = {"maxiter": 1, "maxls": _MOST_TRIALS, "gtol": 0, "ftol": 0}
    result = minimize(lambda t: along(t[0]), [0.0], method="L-BFGS-B", jac=True, options=options)
    return latest.popitem()[1] if result.nit else Ending(2, result.message)


class _History:
    """The latest steps s and changes of the gradient y, with their products."""

    def __init__(self, size: int, dtype: DTypeLike) -> None:
        self.slots: list[int] = []
        """Where the pairs lie, oldest first."""
        self._pairs = np.empty((_PAIRS, 2, size), dtype)
        # For each pair, the products of its s and y with the gradient, and with each later y.
        self._by_gradient, self._by_change = np.zeros((_PAIRS, 2)), np.zeros((_PAIRS, _PAIRS, 2))

    def add(self, before: Point, after: Point) -> None:
        step, change = after.x - before.x, after.gradient - before.gradient
        curvature = float(step @ change)
        if is_kept := curvature > -_EPSILON * float(step @ before.gradient):
            slot = self.slots.pop(0) if len(self.slots) == _PAIRS else len(self.slots)
            self.slots.append(slot)
            self._pairs[slot, 0], self._pairs[slot, 1] = step, change
        count = len(self.slots)
        products = self._vectors() @ after.gradient.astype(self._pairs.dtype, copy=False)
        products = products.reshape(count, 2)
        if is_kept:
            # y is the difference of two gradients, so its products need no pass of their own.
            self._by_change[:count, slot] = products - self._by_gradient[:count]
            self._by_change[slot, slot] = curvature, change @ change
        self._by_gradient[:count] = products

    def direction(self, gradient: HostArray) -> HostArray:
        """Return minus the inverse Hessian's estimate times the latest gradient."""
        if not (order := self.slots):
            return -gradient
        products, (by_s, by_y) = self._by_change[order][:, order], self._by_gradient[order].T
        sy, yy = products[..., 0], np.triu(products[..., 1])
        yy += np.triu(yy, 1).T
        scale = sy[-1, -1] / yy[-1, -1]
        first = dtrsv(sy, by_s)  # reads only the upper triangle
        second = dtrsv(sy, sy.diagonal() * first + scale * (yy @ first - by_y), trans=1)
        factors = np.empty((len(order), 2), self._pairs.dtype)
        factors[order, 0], factors[order, 1] = -second, scale * first
        direction: HostArray = -scale * gradient
        direction += factors.ravel() @ self._vectors()
        return direction

    def _vectors(self) -> HostArray:
        return self._pairs[: len(self.slots)].reshape(-1, self._pairs.shape[2])
