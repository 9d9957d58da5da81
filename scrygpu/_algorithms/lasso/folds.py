"""Cross-validation of regularisation paths, from one Gram matrix for each fold."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from scrygpu._algorithms.lasso.descent import Descent, Settings, solve_path
from scrygpu._algorithms.lasso.problem import NEEDS_NO_DOWNLOAD, Problem, part_of
from scrygpu._algorithms.least_squares.design import Design, Gram
from scrygpu._algorithms.least_squares.streaming import Terms, sum_over_blocks
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.memory import spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import HostArray

Split: TypeAlias = tuple[HostArray, HostArray]
"""The numbers of the rows to train on, and of those to test on."""

_MOST_PARTS = 100
_SMALL_GRAMS = 2**24


def can_pool(splits: Sequence[Split], rows: int, width: int) -> bool:
    """Whether each fold trains on the others' test rows, and all Gram matrices fit at once."""

    def cover(*pieces: HostArray) -> bool:
        return bool((np.bincount(np.concatenate(pieces), minlength=rows) == 1).all())

    fit = len(splits) <= min(_MOST_PARTS, max(rows * width, _SMALL_GRAMS) / width**2)
    return fit and cover(*(test for _, test in splits)) and all(cover(*s) for s in splits)


class Folds:
    """The problems of each fold's training rows, and in ``whole`` of all rows.

    If the folds can be pooled, as K-fold's can, each row enters one Gram matrix only.
    """

    def __init__(
        self,
        X: Any,
        y: HostArray,
        weights: HostArray | None,
        splits: Sequence[Split],
        gram_of: Callable[[Design], Gram],
        *,
        centred: bool,
    ) -> None:
        pools = can_pool(splits, *X.shape)
        if isinstance(X, DeviceMatrix) and not (pools and all(_run(test) for _, test in splits)):
            note_float64_step("these folds need X downloaded; cv=KFold() can spare that")
            X = np.asarray(X)
        self._data, self._splits, self._gram_of = (X, y, weights), splits, gram_of
        self._centred = centred
        self._parts = [part_of(self._design(test), gram_of) for _, test in splits if pools]
        self.whole = Problem(self._parts or [part_of(self._design(np.arange(len(X))), gram_of)])

    def fetch(self) -> None:
        """Download the rows, and keep their Gram matrices."""
        for part in self._parts:
            part.design.fetch()
        self._parts = [part_of(part.design, self._gram_of) for part in self._parts]
        self.whole = Problem(self._parts)

    def errors(
        self,
        settings: Settings,
        alphas: HostArray,
        l1_ratios: HostArray,
        seeds: HostArray,
        solved: Callable[[int, int, list[Descent]], None],
    ) -> tuple[HostArray, list[tuple[float, float]]]:
        """Return the test rows' mean squared errors, by ratio, fold and alpha, as ``seeds`` are.

        ``alphas`` has a row for each ratio. With them come the gap and the tolerance of every fit
        that did not converge. Raises PrecisionLost if rows that are on a GPU must be fetched first.
        ``solved`` gets each path's ratio, fold and fits, on the thread that found them.
        """
        errors = np.empty(seeds.shape)

        def score(task: tuple[int, tuple[int, Problem, Design]]) -> list[tuple[float, float]]:
            ratio, (fold, problem, test) = task
            fits = solve_path(
                problem, settings, alphas[ratio], float(l1_ratios[ratio]), seeds[ratio, fold]
            )
            if problem.is_on_device:
                errors[ratio, fold] = _errors_from_gram(Problem([self._parts[fold]]), problem, fits)
            else:
                errors[ratio, fold] = _mean_squared_errors(test, problem, fits)
            solved(ratio, fold, fits)
            return [(fit.gap, fit.tolerance) for fit in fits if fit.ran_out]

        unconverged = []
        # A few folds at a time, to bound the memory. Only this thread uses the device.
        for batch in spans(len(self._splits), thread_count()):
            folds = [(fold, *self._fold(fold)) for fold in range(batch.start, batch.stop)]
            for found in parallel_map(score, itertools.product(range(len(l1_ratios)), folds)):
                unconverged += found
        return errors, unconverged

    def _fold(self, fold: int) -> tuple[Problem, Design]:
        if self._parts:
            return Problem(self._parts[:fold] + self._parts[fold + 1 :]), self._parts[fold].design
        train, test = map(self._design, self._splits[fold])
        return Problem([part_of(train, self._gram_of)]), test

    def _design(self, numbers: HostArray) -> Design:
        (X, y, weights), rows = self._data, _run(numbers) or numbers
        picked = DeviceMatrix(X.gpu, X.tensor[rows]) if isinstance(X, DeviceMatrix) else X[rows]
        own = None if weights is None else weights[rows]
        return Design(picked, y[rows, None], own, centred=self._centred)


def _run(numbers: HostArray) -> slice | None:
    """Return consecutive rows as a slice, which picks them without a copy."""
    return slice(int(numbers[0]), int(numbers[-1]) + 1) if (np.diff(numbers) == 1).all() else None


def _errors_from_gram(test: Problem, trained: Problem, fits: Sequence[Descent]) -> HostArray:
    """Return the mean squared errors without reading the rows, unless too much of them cancels."""
    w, distance = np.array([fit.w for fit in fits]), test.mean - trained.mean
    offsets, gradients = w @ distance + (trained.y_mean - test.y_mean), test.cross - w @ test.gram
    squares = test.b_squares - ((test.cross + gradients) * w).sum(axis=1)
    squares += test.total_weight * np.square(offsets)
    reach = np.abs(w) @ np.sqrt(test.diagonal)
    rounding = test.noise * reach * (reach + 2 * np.sqrt(test.b_squares))
    # The coefficients' own error counts too, by the slope of these squares along it.
    gradients -= np.outer(test.total_weight * offsets, distance)
    slopes = gradients / np.sqrt(np.where(trained.diagonal, trained.diagonal, np.inf))
    rounding += 2 * np.linalg.norm(slopes, axis=1) * [fit.error for fit in fits]
    if not (rounding <= NEEDS_NO_DOWNLOAD * squares).all():
        raise PrecisionLost("the folds' scores need float64; nothing to change")
    return np.asarray(squares / test.total_weight)


def _mean_squared_errors(test: Design, trained: Problem, fits: Sequence[Descent]) -> HostArray:
    coefficients = np.column_stack([fit.w for fit in fits])
    offsets = (test.shift - trained.mean) @ coefficients + (trained.y_mean - test.y_mean)

    def terms(part: slice) -> Terms:
        residuals = test.block(part) @ coefficients
        residuals += test.roots[part, None] * offsets - test.b[part] / test.b_scale
        return [np.einsum("ij,ij->j", residuals, residuals)]

    return sum_over_blocks(terms, test.length, test.width, heavy=True)[0] / test.total_weight
