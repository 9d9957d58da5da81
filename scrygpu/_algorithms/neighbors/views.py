"""Matrices whose rows are made as they are asked for, so that no second copy is held."""

from typing import Any

import numpy as np

from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**16
_TASK = 2**21


class RowView:
    """What a search needs of a matrix: its shape, its type, and rows by a slice or by numbers."""

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        self.shape, self.dtype, self.size = shape, np.dtype(dtype), shape[0] * shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | HostArray) -> HostArray:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self[:], dtype)


class Subset(RowView):
    """The rows of ``values`` that have these numbers."""

    def __init__(self, values: Any, numbers: HostArray) -> None:
        super().__init__((len(numbers), values.shape[1]), values.dtype)
        self.values, self.numbers = values, numbers

    def __getitem__(self, rows: slice | HostArray) -> HostArray:
        return np.asarray(self.values[self.numbers[rows]])


class UnitRows(RowView):
    """Float64 unit vectors. A zero vector is at right angles to all, so it gets an axis of its own.

    Rows are first divided by their largest entries, so that no square leaves float64's range, and
    multiples of a row get the same bits wherever their quotients are equal.
    """

    def __init__(self, values: HostArray, as_queries: bool) -> None:
        super().__init__((len(values), values.shape[1] + 2), np.float64)
        self.values, self._spare_axis = values, values.shape[1] + as_queries

    def __getitem__(self, rows: slice | HostArray) -> HostArray:
        values, width = self.values[rows], self.values.shape[1]
        units = np.empty((len(values), width + 2))
        units[:, width:] = 0

        def normalise(task: slice) -> None:
            source, target = values[task], units[task]
            for part in spans(len(source), max(1, _PIECE // width)):
                block = np.array(source[part], np.float64, order="C")
                largest = np.maximum(block.max(axis=1), -block.min(axis=1))
                block /= np.where(largest == 0, 1, largest)[:, None]
                lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
                np.divide(block, np.maximum(lengths, 1)[:, None], out=target[part, :width])
                target[part, self._spare_axis] = largest == 0

        parallel_map(normalise, spans(len(values), max(1, _TASK // width)))
        return units

    def roughly(self, rows: slice | HostArray, dtype: Any) -> HostArray:
        """Return these rows in two passes, each too long or short by (width + 8) eps / 4 at most.

        A bound on products that the host takes, about the origin, has room for that.
        """
        values, width = self.values[rows], self.values.shape[1]
        units, limits = np.empty((len(values), width + 2), dtype), np.finfo(dtype)
        units[:, width:] = 0

        def normalise(task: slice) -> HostArray:
            source, target, usual = values[task], units[task], []
            with np.errstate(all="ignore"):
                for part in spans(len(source), max(1, _PIECE // width)):
                    block = source[part].astype(np.result_type(values, dtype), copy=False)
                    squares = np.vecdot(block, block)
                    usual.append((squares > np.sqrt(limits.tiny)) & (squares < limits.max))
                    np.multiply(block, 1 / np.sqrt(squares)[:, None], out=target[part, :width])
            return np.concatenate(usual)

        usual = np.concatenate(parallel_map(normalise, spans(len(values), max(1, _TASK // width))))
        if len(others := np.flatnonzero(~usual)):
            units[others] = UnitRows(values[others], self._spare_axis > width)[:]
        return units
