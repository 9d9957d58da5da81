"""The one dual problem that classification and regression both are, and its optimality conditions.

It minimises ½ βᵀKβ − targetᵀβ + epsilon ‖β‖₁ over low ≤ β ≤ high with Σβ = 0. β is the signed dual
coefficient, and the residual is target − Kβ.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.svm.matrix import Kernel
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray

STOPPED = "it reached max_iter, where the answer depends on libsvm's own steps; raise max_iter"
# A coefficient this near a bound, for its size, was put there by rounding.
_AT_A_BOUND = 1e-12
_MOST_VARIABLES = 2**22


class Dual(NamedTuple):
    """Has a variable for each row of its classes. A row that takes no part has bounds of zero."""

    classes: tuple[int, ...]
    """Two, or for a regression the one that all rows are in."""
    target: HostArray
    low: HostArray
    high: HostArray
    epsilon: float
    tol: float
    max_iter: float


class Solution(NamedTuple):
    coef: HostArray
    intercept: float
    iterations: int
    outputs: HostArray
    """Kβ plus the intercept, for each variable."""


class Data(NamedTuple):
    """The rows that some problems share. ``X`` is the matrix of a precomputed kernel."""

    kernel: Kernel
    X: HostArray
    members: Sequence[HostArray]
    """The numbers of each class's rows."""


class Wave:
    """Problems that share a cache, whose columns are the rows of their classes, class by class."""

    def __init__(self, data: Data, duals: Sequence[Dual], numbers: list[int]) -> None:
        self.numbers = numbers
        classes = sorted({own for number in numbers for own in duals[number].classes})
        self.places = {own: place for place, own in enumerate(classes)}
        self._members = [data.members[own] for own in classes]
        self.edges = np.cumsum([0, *map(len, self._members)])
        self.columns = int(self.edges[-1])
        pairs = {duals[number].classes for number in numbers}
        self.most_partners = max(Counter(own for pair in pairs for own in pair).values())

    @property
    def rows(self) -> HostArray:
        return np.concatenate(self._members)

    def layout(self, duals: Sequence[Dual]) -> HostArray:
        """Return a row for each, with the integer fields of a GPU's ``PROBLEM`` record."""
        sizes = np.array([len(dual.target) for dual in duals])
        first, second = ([self.places[dual.classes[end]] for dual in duals] for end in (0, -1))
        starts, edges = sizes.cumsum() - sizes, self.edges
        fields = starts, sizes, np.diff(edges)[first], first, second, edges[first], edges[second]
        return np.column_stack(fields).astype(np.int64)

    def columns_of(self, dual: Dual) -> HostArray:
        places = (self.places[own] for own in dual.classes)
        return np.concatenate([np.arange(*self.edges[place : place + 2]) for place in places])

    def batches(
        self, duals: Sequence[Dual], capacity: int, working_set: int, most: int
    ) -> Iterator[list[int]]:
        """Yield the problems that run together, whose working sets fit in the cache at once."""
        in_a_class = most if capacity >= self.columns else capacity // working_set
        batch: list[int] = []
        counts, variables = Counter[int](), 0
        for number in self.numbers:
            dual = duals[number]
            is_full = any(counts[own] >= in_a_class for own in dual.classes)
            if batch and (is_full or len(batch) == most or variables > _MOST_VARIABLES):
                yield batch
                batch, counts, variables = [], Counter(), 0
            batch.append(number)
            counts.update(dual.classes)
            variables += len(dual.target)
        yield batch


def waves(
    data: Data, duals: Sequence[Dual], capacity_for: Callable[[Wave], int], working_set: int
) -> list[Wave]:
    """Group the classes as coarsely as lets all their pairs' working sets be cached at once."""
    size = len(data.members)
    while True:
        groups: dict[tuple[int, ...], list[int]] = {}
        for number, dual in enumerate(duals):
            groups.setdefault(tuple(own // size for own in dual.classes), []).append(number)
        found = [Wave(data, duals, numbers) for numbers in groups.values()]
        needs = (min(wave.columns, working_set * wave.most_partners) for wave in found)
        if size == 1 or all(map(int.__ge__, map(capacity_for, found), needs)):
            return found
        size = ceil_div(size, 2)


def slopes(
    dual: Dual, coef: HostArray, residual: HostArray, margin: float = 0.0
) -> tuple[HostArray, HostArray]:
    """Return the gain from raising each coefficient, and the loss from lowering it.

    At the optimum no gain is above any loss. Within ``margin`` of a bound counts as on it.
    """
    up = down = residual
    if dual.epsilon:
        up = residual + np.where(coef >= -margin, -dual.epsilon, dual.epsilon)
        down = residual + np.where(coef <= margin, dual.epsilon, -dual.epsilon)
    may_rise, may_fall = coef < dual.high - margin, coef > dual.low + margin
    return np.where(may_rise, up, -np.inf), np.where(may_fall, down, np.inf)


def solution(dual: Dual, coef: HostArray, residual: HostArray, iterations: int) -> Solution:
    """Add the intercept: the free variables' mean slope, or else the middle of what is optimal."""
    up, down = slopes(dual, coef, residual, _AT_A_BOUND * np.abs(coef).max())
    is_free = (up == down) & (coef != 0)
    intercept = up[is_free].mean() if is_free.any() else (up.max() + down.min()) / 2
    return Solution(coef, float(intercept), iterations, dual.target - residual + intercept)


def uncentred(found: Solution, X: HostArray, rows: HostArray, centre: HostArray) -> Solution:
    """Move a linear model's intercept back, from rows that were less ``centre``."""
    support = np.flatnonzero(found.coef)
    primal = found.coef[support] @ (X[rows[support]] - centre)
    return found._replace(intercept=found.intercept - float(primal @ centre))
