"""Joins the data of several fits into one problem, in which each row of X stands once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Samples
from scrygpu._algorithms.mlp.table import Table
from scrygpu._runtime.program import Device, HostArray


class Stack:
    """Collects rows and their labellings until :meth:`close`. All agree in dtype and widths."""

    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self._count = 0
        self._row_of_number = np.zeros(0, np.intp)
        self._rows_of: dict[int, HostArray] = {}
        self._labellings: list[tuple[Problem, HostArray, Samples]] = []
        self._samples = 0
        self._tables: dict[str, Table] = {}

    def add_rows(self, owner: object, X: Any, numbers: HostArray | None = None) -> HostArray:
        """Return where the rows of ``X`` lie. They are added once for each ``owner`` and number."""
        if id(owner) in self._rows_of:
            return self._rows_of[id(owner)]
        if numbers is None:
            rows = self._append(X)
        else:
            missing = max(0, numbers.max() + 1 - len(self._row_of_number))
            self._row_of_number = np.pad(self._row_of_number, (0, missing), constant_values=-1)
            new = np.flatnonzero(self._row_of_number[numbers] < 0)
            self._row_of_number[numbers[new]] = self._append(
                X if len(new) == len(numbers) else X[new]
            )
            rows = self._row_of_number[numbers]
        self._rows_of[id(owner)] = rows
        return rows

    def close(self) -> Problem:
        problems = [problem for problem, _, _ in self._labellings]
        dense = not sparse.issparse(self._pieces[0])
        X = np.concatenate(self._pieces) if dense else sparse.vstack(self._pieces, format="csr")
        self._pieces.clear()

        def joined(parts: Sequence[HostArray]) -> HostArray:
            """Each part is followed by its filler, which copies its first entry."""
            return np.concatenate([piece for part in parts for piece in (part, part[:1])])

        dtype = problems[0].dtype
        weights = joined(
            [np.ones(len(p.targets), dtype) if p.weights is None else p.weights for p in problems]
        )
        weights[[samples.filler for _, _, samples in self._labellings]] = 0
        self.problem = replace(
            problems[0],
            X=X,
            targets=joined([problem.targets for problem in problems]),
            weights=weights,
            sources=joined([rows for _, rows, _ in self._labellings]),
        )
        return self.problem

    def table(self, device: Device) -> Table:
        """The data on ``device``, where it goes once for all the architectures."""
        if device.name not in self._tables:
            self._tables[device.name] = self.problem.table(device, self.problem.X.shape[0])
        return self._tables[device.name]

    def release(self) -> None:
        self._tables.clear()

    def _append(self, X: Any) -> HostArray:
        self._pieces.append(X)
        self._count += X.shape[0]
        return np.arange(self._count - X.shape[0], self._count)

    def add_samples(self, problem: Problem, rows: HostArray) -> Samples:
        """Label these rows as ``problem`` does. Equal labellings share their samples."""
        for other, other_rows, samples in self._labellings:
            # A fold has the same targets for every run, but class_weight may differ.
            if other_rows is rows and np.array_equal(other.weights, problem.weights):  # type: ignore[arg-type]
                return samples
        samples = Samples(first=self._samples, filler=self._samples + len(rows))
        self._labellings.append((problem, rows, samples))
        self._samples = samples.filler + 1
        return samples
