"""Expectation-maximisation from one start, with scikit-learn's stopping rule."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from scrygpu._algorithms.mixture.model import Mixture


class Passes(Protocol):
    rounding: float
    """The relative error to expect in a log-likelihood."""

    def step(self, mixture: Mixture, ridge: float) -> tuple[float, Mixture]: ...


class Iteration(NamedTuple):
    mixture: Mixture
    lower_bound: float
    """The mean log-likelihood under the mixture before this one."""
    change: float
    converged: bool


def iterate(
    passes: Passes, mixture: Mixture, bound: float, *, ridge: float, tol: float, max_iter: int
) -> Iterator[Iteration]:
    """Yield after each iteration. ``bound`` is the last one's, if this start continues a fit."""
    for _ in range(max_iter):
        before, (bound, mixture) = bound, passes.step(mixture, ridge)
        change = float(bound) - float(before)
        yield Iteration(mixture, float(bound), change, abs(change) < tol)
        if abs(change) < tol:
            return
