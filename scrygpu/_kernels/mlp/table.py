"""A data set on a device: whole if it fits, and otherwise a window at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from scrygpu._kernels.arrays.copy import gather_rows
from scrygpu._kernels.mlp.sparse import DeviceCsr, densify_rows
from scrygpu._kernels.products.matmul import SparseRows
from scrygpu._kernels.products.padding import padded_zeros, row_pitch, with_padding, write_padded
from scrygpu._kernels.products.tiles import Gathered
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program

_UPLOAD_ELEMENTS = 2**21
# A usual minibatch.
_DENSIFIED_ROWS = 256


class Table:
    """The rows of ``X``, with a target and perhaps a weight for each.

    ``window`` rows are on the device at once. If that is all of them, the table is resident: it
    goes up once, in as many shards as the binding limit demands. If not, :meth:`stage` brings in
    the rows that are needed next.

    With ``sources``, the targets and weights belong to samples, and sample i has the row
    ``sources[i]``. So models that label or weigh a row differently share it. Such a table must be
    resident.
    """

    def __init__(
        self,
        device: Device,
        X: Any,
        targets: HostArray,
        weights: HostArray | None,
        dtype: DTypeLike,
        window: int,
        sources: HostArray | None = None,
    ) -> None:
        rows, self.width = X.shape
        self.device, self.dtype = device, dtype
        self.resident = window >= rows
        self.window = min(window, rows)
        self.most_picked = rows
        """How many rows a forward pass should pick at once."""
        assert self.resident or sources is None
        self._host = (X, targets, weights)
        self.sources = None if sources is None else device.put(sources)
        self._uploaded = not device.is_gpu
        if not device.is_gpu:
            assert self.resident
            self.shards, self.targets, self.weights = [X], targets, weights
            return
        if issparse(X):
            self.shards = [DeviceCsr(device, X, self.window)]
            self.most_picked = min(self.window, _DENSIFIED_ROWS)
        else:
            most = max(1, device.max_elements // row_pitch(self.width))
            shard_rows = most if self.resident else self.window
            sizes = (part.stop - part.start for part in spans(self.window, shard_rows))
            self.shards = [padded_zeros(device, (size, self.width)) for size in sizes]
        samples = self.window if sources is None else len(sources)
        self.targets = device.empty((samples, *targets.shape[1:]), targets.dtype)
        self.weights = None if weights is None else device.empty((samples,))

    def stage(self, rows: HostArray) -> HostArray:
        """Put these rows on the device, and return the numbers that they have there."""
        if not self.resident:
            self._upload([None if x is None else x[rows.ravel()] for x in self._host])
            return np.arange(rows.size).reshape(rows.shape)
        if not self._uploaded:
            self._upload(self._host)
            self._uploaded = True
        return rows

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
        if program.on_gpu and len(self.shards) == 1 and not compressed:
            return Gathered(self.shards[0], rows)
        shape = (models, count, row_pitch(self.width) if program.on_gpu else self.width)
        if "picked" not in spare:
            spare["picked"] = self.device.empty((math.prod(shape),), self.dtype)
        out = spare["picked"][: math.prod(shape)].reshape(shape)
        if compressed:
            densify_rows(program, self.shards[0], rows, out)
        else:
            shards = [with_padding(x) for x in self.shards] if program.on_gpu else self.shards
            gather_rows(program, shards, rows, out)
        return out[..., : self.width]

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

    def _upload(self, columns: Any) -> None:
        X, targets, weights = columns
        count = len(targets)
        if issparse(X):
            self.shards[0].write(X)
        else:
            self._upload_dense(X)
        self.device.write(self.targets[:count], targets)
        if self.weights is not None:
            self.device.write(self.weights[:count], weights)

    def _upload_dense(self, X: Any) -> None:
        count = len(X)
        for shard, part in zip(self.shards, spans(count, self.shards[0].shape[0]), strict=True):
            # In pieces, because X may be a view that converts whatever it is asked for.
            for piece in spans(part.stop - part.start, max(1, _UPLOAD_ELEMENTS // self.width)):
                write_padded(
                    self.device, shard[piece], X[part.start + piece.start : part.start + piece.stop]
                )


def _pick_sparse(X: Any, rows: HostArray, picked: SparseRows) -> None:
    picked.matrices[:] = [X[own] for own in rows]
