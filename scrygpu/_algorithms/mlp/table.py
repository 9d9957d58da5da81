"""A data set on either device, from which a network picks minibatches."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows, Picked
from scrygpu._kernels.arrays.copy import gather_rows
from scrygpu._kernels.mlp.sparse import DeviceCsr, densify_rows
from scrygpu._kernels.products.matmul import SparseRows
from scrygpu._kernels.products.padding import row_pitch, with_padding
from scrygpu._kernels.products.tiles import Gathered
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program

# A usual minibatch.
_DENSIFIED_ROWS = 256


class _CsrRows(DeviceRows):
    """Sparse rows, which stay compressed on the GPU."""

    def _allocate(self, X: Any) -> list[Any]:
        return [DeviceCsr(self.gpu, X, self.window)]

    def _upload(self, rows: Picked) -> None:
        x, *values = self._load(rows)
        cast(DeviceCsr, self.shards[0]).write(x)
        for column, own in zip(self.columns, values, strict=True):
            self.gpu.write(column[: len(own)], own)


class _SlicedRows(SparseRows):
    """A CPU operand that holds one slice of a dense matrix. Steps may replace it."""

    @property
    def mT(self) -> "_SlicedRows":  # noqa: N802 (NumPy's name)
        return _SlicedRows(self.matrices, not self.transposed)

    def multiply(self, b: HostArray, out: HostArray) -> None:
        np.matmul(self.matrices[0].T if self.transposed else self.matrices[0], b, out)


class Table:
    """The rows of ``X``, with perhaps a target and a weight for each, ``window`` at a time.

    With ``sources``, the targets and weights belong to samples, and sample i has the row
    ``sources[i]``. So models that label or weigh a row differently share it. Such a table must be
    resident.
    """

    def __init__(
        self,
        device: Device,
        X: Any,
        targets: HostArray | None,
        weights: HostArray | None,
        dtype: DTypeLike,
        window: int,
        sources: HostArray | None = None,
    ) -> None:
        count, self.width = X.shape
        self.device, self.dtype, self.window = device, dtype, count
        self.sources = None if sources is None else device.put(sources)
        self._rows: DeviceRows | None = None
        given = [values for values in (targets, weights) if values is not None]
        per_row = given if device.is_gpu and sources is None else []
        if device.is_gpu:
            in_place = isinstance(X, DeviceMatrix) and X.gpu is device

            def load(rows: Picked) -> list[Any]:
                is_all = isinstance(rows, slice) and rows == slice(0, count) and issparse(X)
                return [X if in_place or is_all else X[rows], *(own[rows] for own in per_row)]

            kind = _CsrRows if issparse(X) else DeviceRows
            columns = [(own.shape[1:], own.dtype) for own in per_row]
            self._rows = kind(cast(GpuDevice, device), X, window, load, columns)
            self.shards: list[Any] = self._rows.shards
            self.window = self._rows.window
        else:
            self.shards = [X[:] if isinstance(X, DeviceMatrix) else X]
        placed = self._rows.columns if self._rows and per_row else map(device.put, given)
        self.targets, self.weights = [*placed, None, None][:2]
        self.resident = self.window == count
        compressed = isinstance(self.shards[0], DeviceCsr)
        self.most_picked = min(self.window, _DENSIFIED_ROWS) if compressed else count
        """How many rows a forward pass should pick at once."""

    def stage(self, rows: HostArray) -> HostArray:
        """Put these rows on the device, and return the numbers that they have there."""
        if self._rows:
            self._rows.stage(rows.ravel())
        return rows if self.resident else np.arange(rows.size).reshape(rows.shape)

    def pick(self, program: Program, rows: DeviceArray, spare: dict[str, Any]) -> Any:
        """Return a matmul operand for ``X[rows]``, recording a gather if one is needed.

        Calls that share ``spare`` share the memory for it, so the largest must come first.
        """
        models, count = rows.shape
        if issparse(self.shards[0]):
            X, picked = self.shards[0], SparseRows([None] * models)
            program.call(_pick_sparse, X, rows, picked)
            return picked
        compressed = isinstance(self.shards[0], DeviceCsr)
        is_whole = program.on_gpu and len(self.shards) == 1 and not compressed
        if is_whole and self.shards[0].strides[1] == 1:
            return Gathered(self.shards[0], rows)
        shape = (models, count, row_pitch(self.width) if program.on_gpu else self.width)
        if "picked" not in spare:
            spare["picked"] = self.device.empty((math.prod(shape),), self.dtype)
        out = spare["picked"][: math.prod(shape)].reshape(shape)
        if compressed:
            densify_rows(program, self.shards[0], rows, out)
        elif self._rows and not self._rows.in_place:
            gather_rows(program, [with_padding(x) for x in self.shards], rows, out)
        else:
            gather_rows(program, self.shards, rows, out[..., : self.width])
        return out[..., : self.width]

    def pick_in_order(self, program: Program, rows: DeviceArray, spare: dict[str, Any]) -> Any:
        """As :meth:`pick`, for one model's consecutive rows, which the CPU need not copy."""
        X = self.shards[0]
        if not (isinstance(X, np.ndarray) and X.flags.forc and X.dtype == self.dtype):
            return self.pick(program, rows, spare)
        picked = _SlicedRows([None])
        program.call(_pick_slice, X, rows[0], picked)
        return picked

    def blocks(self, count: int, most: int) -> list[tuple[slice, Any]]:
        """Cut the first ``count`` staged rows into one-model operands of up to ``most`` rows.

        Sparse rows on a GPU have None for an operand, and must be picked.
        """
        if isinstance(self.shards[0], DeviceCsr):
            return [(part, None) for part in spans(count, most)]
        blocks, first = [], 0
        for shard in self.shards:
            for part in spans(min(shard.shape[0], count - first), most):
                operand = SparseRows([shard[part]]) if issparse(shard) else shard[None, part]
                blocks.append((slice(first + part.start, first + part.stop), operand))
            first += shard.shape[0]
        return blocks


def _pick_slice(X: HostArray, rows: HostArray, picked: SparseRows) -> None:
    picked.matrices[0] = X[rows[0] : rows[-1] + 1]


def _pick_sparse(X: Any, rows: HostArray, picked: SparseRows) -> None:
    picked.matrices[:] = [X[own] for own in rows]
