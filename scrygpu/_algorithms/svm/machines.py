"""Poses a classifier or a regressor as dual problems, and lays the model out as libsvm does."""

import functools
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.svm import calibration
from scrygpu._algorithms.svm.dual import Dual, Solution
from scrygpu._runtime.program import HostArray


class Task(NamedTuple):
    """One model to fit, on some of the rows that it may share with others."""

    rows: HostArray
    """Where its own rows are among those."""
    y: HostArray
    """The targets, or the classes' numbers."""
    limits: HostArray
    """C times each row's weights."""
    epsilon: float | None
    """None for a classifier."""
    tol: float
    max_iter: float
    seed: int | None
    """For the folds that calibrate probabilities, if they are wanted."""


class Machine(NamedTuple):
    support: HostArray
    counts: HostArray
    dual_coef: HostArray
    intercept: HostArray
    iterations: HostArray
    sigmoids: HostArray
    """(2, pairs), or with no pairs if there are no probabilities."""


class Posed:
    """A task's dual problems. ``members`` are the shared rows of each class."""

    def __init__(self, task: Task, members: Sequence[HostArray], shared_rows: int) -> None:
        self._task, self.duals = task, list[Dual]()
        own = np.full(shared_rows, -1)
        own[task.rows] = np.where(task.limits > 0, np.arange(len(task.rows)), -1)
        self._own = [own[rows] for rows in members]
        """For each shared row of a class, its number in the task, or -1 if it takes no part."""
        self._limits = [np.where(rows >= 0, task.limits[rows], 0.0) for rows in self._own]
        self._folds_of = functools.cache(calibration.folds_of)
        if task.epsilon is not None:
            rows, limits = self._own[0], self._limits[0]
            target = np.where(rows >= 0, task.y[rows], task.y[0])
            settings = task.epsilon, task.tol, task.max_iter
            self.duals.append(Dual((0,), target, -limits, limits, *settings))
            return
        for pair in combinations(range(len(members)), 2):
            limits = np.concatenate([self._limits[own] for own in pair])
            signs = np.repeat([1.0, -1.0], [len(members[own]) for own in pair])
            self.duals.append(self._two_classes(pair, signs, limits))
            for is_held in self._held_out(pair):
                if not self._sole_sign(signs, np.where(is_held, 0, limits)):
                    self.duals.append(self._two_classes(pair, signs, np.where(is_held, 0, limits)))

    def machine(self, solutions: Iterator[Solution]) -> Machine:
        """Take one solution for each of :attr:`duals`."""
        classes, count = len(self._own), len(self._task.rows)
        dual_coef = np.zeros((max(1, classes - 1), count + 1))  # the last is for the other rows
        intercepts, iterations, sigmoids, duals = [], [], [], iter(self.duals)
        for pair in combinations(range(classes), min(2, classes)):
            dual, found = next(duals), next(solutions)
            first = self._own[pair[0]]
            dual_coef[max(0, pair[-1] - 1), first] = found.coef[: len(first)]
            if len(pair) == 2:
                dual_coef[pair[0], self._own[pair[1]]] = found.coef[len(first) :]
            intercepts.append(found.intercept)
            iterations.append(found.iterations)
            if self._task.seed is not None:
                sigmoids.append(self._calibrate(dual, duals, solutions))
        is_support = np.asarray(dual_coef.any(axis=0))
        support = [np.sort(rows[is_support[rows] & (rows >= 0)]) for rows in self._own]
        joined = np.concatenate(support)
        return Machine(
            joined,
            np.array(list(map(len, support))),
            np.ascontiguousarray(dual_coef[:, joined]),
            np.array(intercepts),
            np.array(iterations),
            np.reshape(sigmoids, (-1, 2)).T,
        )

    def _two_classes(self, pair: tuple[int, ...], signs: HostArray, limits: HostArray) -> Dual:
        low, high = np.where(signs < 0, -limits, 0.0), np.where(signs > 0, limits, 0.0)
        return Dual(pair, signs, low, high, 0.0, self._task.tol, self._task.max_iter)

    def _held_out(self, pair: tuple[int, ...]) -> Iterator[HostArray]:
        """Yield a mask over the pair's variables for each fold that calibrates it."""
        if self._task.seed is None:
            return
        rows = np.concatenate([self._own[own] for own in pair])
        # libsvm shuffles the first class's rows, in the task's order, followed by the second's.
        is_second = np.arange(len(rows)) >= len(self._own[pair[0]])
        order = np.lexsort((rows, is_second))
        order = order[rows[order] >= 0]
        folds = np.full(len(rows), -1)
        folds[order] = self._folds_of(len(order), self._task.seed)
        for fold in range(calibration.FOLDS):
            yield folds == fold

    @staticmethod
    def _sole_sign(signs: HostArray, limits: HostArray) -> float:
        """Return the sign of the only class that has rows, or 0 if both have."""
        present = signs[limits > 0]
        return float(present[0]) if present[0] == present[-1] else 0.0

    def _calibrate(
        self, whole: Dual, duals: Iterator[Dual], solutions: Iterator[Solution]
    ) -> tuple[float, float]:
        signs, limits = whole.target, whole.high - whole.low
        decisions = np.zeros(len(signs))
        for is_held in self._held_out(whole.classes):
            if sign := self._sole_sign(signs, np.where(is_held, 0, limits)):
                decisions[is_held] = sign
            else:
                next(duals)
                decisions[is_held] = next(solutions).outputs[is_held]
        return calibration.fit_sigmoid(decisions[limits > 0], signs[limits > 0] > 0)
