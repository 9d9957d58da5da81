"""Gives k-means float64's sums over rows that lie on a GPU, without downloading them."""

import math
from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.neighbors.matrix import CachedMatrix
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows
from scrygpu._kernels.kmeans.offsets import BITS, RUN, as_floats, sum_offsets
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_BLOCK = 2**23
# Rounding a centre to whole units changes a square above this, for each column, by under 2**-40.
_LEAST_SQUARE = 2.0**80


class FixedPointMatrix(CachedMatrix):
    """A matrix on a GPU, read there as integers in units of 2**-57 of its largest magnitude."""

    def __init__(self, X: DeviceMatrix) -> None:
        super().__init__(X.gpu, X.tensor)
        self._shift = BITS - math.frexp(X.largest_magnitude())[1]
        self._words = np.empty((0, 0), np.int32)

    def squares(
        self, rows: HostArray, centres: HostArray, labels: HostArray, *, exact: bool = False
    ) -> HostArray:
        """Return the squared distances to ``centres[labels]``, or NaN where the host must measure.

        That is where a row has digits below the unit, or its centre has and lies near. With
        ``exact``, no such centre serves.
        """
        squares, errors = np.full(len(rows), np.nan), self._place(centres)
        for x, own, local in self._blocks(rows):
            shape = (len(own), ceil_div(self.shape[1], RUN))
            squares[own] = self._run(x, local, labels[own], shape).sum(axis=1)
        least = np.where(exact | (errors > 0.5), np.inf, _LEAST_SQUARE * self.shape[1])
        squares[squares < np.where(errors > 0, least, 0)[labels]] = np.nan
        return np.asarray(np.ldexp(squares, -2 * self._shift))

    def sums(
        self, rows: HostArray, centres: HostArray, labels: HostArray, weights: HostArray
    ) -> HostArray:
        """Return each centre's weighted sum of offsets, over rows that have exact ``squares``."""
        self._place(centres)
        sums = np.zeros(centres.shape)
        for x, own, local in self._blocks(rows):
            order = np.argsort(labels[own], kind="stable")
            owners, shares = labels[own][order], weights[own][order]
            starts = np.flatnonzero((np.arange(len(own)) - owners.searchsorted(owners)) % RUN == 0)
            bounds = np.append(starts, len(own))
            # Each run's weights have their own scale, so that a light cluster keeps its digits.
            shifts = BITS - np.frexp(np.maximum.reduceat(np.abs(shares), starts))[1]
            whole = np.rint(np.ldexp(shares, shifts.repeat(np.diff(bounds)))).astype(np.int64)
            shape = (len(starts), self.shape[1])
            found = self._run(x, local[order], owners[starts], shape, (whole, bounds))
            np.add.at(sums, owners[starts], np.ldexp(found, -self._shift - shifts[:, None]))
        return sums

    def _place(self, centres: HostArray) -> HostArray:
        """Upload the nearest integers in range, and return how far each centre is from them."""
        with np.errstate(over="ignore"):
            scaled = np.ldexp(centres.astype(np.float64, order="C"), self._shift)
        units = np.rint(scaled).clip(-(2.0**BITS), 2.0**BITS)
        words = units.astype(np.int64).view(np.int32)
        if words.shape != self._words.shape:
            self._centres = self.gpu.put(words)
        else:
            for row in np.flatnonzero((words != self._words).any(axis=1)).tolist():
                self.gpu.write(self._centres[row], words[row])
        self._words = words
        return np.asarray(np.abs(scaled - units).max(axis=1))

    def _blocks(self, rows: HostArray) -> Iterator[tuple[Tensor, HostArray, HostArray]]:
        """Yield each block that has some of these rows, their places in ``rows``, and in it."""
        if self.host is None:
            order = np.argsort(rows, kind="stable")
            ascending, most = rows[order], ceil_div(_BLOCK, self.shape[1])
            for part, x in DeviceRows(self.gpu, self).blocks(most):
                if len(own := order[slice(*ascending.searchsorted([part.start, part.stop]))]):
                    yield x, own, rows[own] - part.start

    def _run(
        self,
        x: Tensor,
        rows: HostArray,
        labels: HostArray,
        shape: tuple[int, int],
        runs: tuple[HostArray, HostArray] | None = None,
    ) -> HostArray:
        program, out = Program(self.gpu), self.gpu.empty((*shape, 2), np.int32)
        sum_offsets(program, x, self._shift, rows, self._centres, labels, out, runs)
        program.run()
        return as_floats(self.gpu.read(out)[0])
