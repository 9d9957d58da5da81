"""A matrix's rows on a device: resident, in shards, streamed, or there already."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._kernels.arrays.copy import dense_copy, gather_rows
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.padding import padded_zeros, row_pitch, write_padded
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_UPLOAD_ELEMENTS = 2**21

Picked: TypeAlias = slice | HostArray
Column: TypeAlias = tuple[tuple[int, ...], DTypeLike]
"""The shape and dtype of what goes with each row, such as its target or its norm."""


class DeviceMatrix:
    """A float32 matrix that lies on a GPU, as the host's code sees it.

    Indexing downloads just those rows, and ``np.asarray`` all of them.
    """

    dtype, ndim, itemsize = np.dtype(np.float32), 2, 4

    def __init__(self, gpu: GpuDevice, tensor: Tensor) -> None:
        self.gpu, self.tensor, self.shape, self.size = gpu, tensor, tensor.shape, tensor.size
        self._largest: float | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Picked) -> HostArray:
        if not isinstance(rows, slice):
            numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
            if numbers.size and not -len(self) <= numbers.min() <= numbers.max() < len(self):
                raise IndexError(f"A row number is out of bounds for {len(self)} rows.")
            picked = DeviceRows(self.gpu, self).gather(numbers.ravel() % len(self))
            return self.gpu.read(picked)[0].reshape(*numbers.shape, self.shape[1])
        pieces = [np.empty((0, self.shape[1]), self.dtype)]
        for _, block in DeviceRows(self.gpu, DeviceMatrix(self.gpu, self.tensor[rows])).blocks():
            program = Program(self.gpu)
            dense = block if block.is_dense else dense_copy(program, block)
            program.run()
            pieces += self.gpu.read(dense)
        return pieces[1] if len(pieces) == 2 else np.concatenate(pieces)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self[:], dtype)

    def largest_magnitude(self) -> float:
        """The largest absolute value, which is NaN if any value is. It is measured once."""
        if self._largest is None:
            peaks, program = [], Program(self.gpu)
            for _, block in DeviceRows(self.gpu, self).blocks():
                peaks.append(self.gpu.empty((1, 1, self.shape[1])))
                reduce(program, "magnitude", block[None], peaks[-1])
            program.run()
            self._largest = float(np.max(self.gpu.read(*peaks), initial=0))
        return self._largest


class DeviceRows:
    """The rows of ``X`` on a GPU, ``window`` of them at a time.

    If that is all of them, they are resident: they go up once, in as many shards as the binding
    limit demands. If not, they stream through one buffer. A :class:`DeviceMatrix` on this GPU is
    used where it lies. Everything is allocated here and uploaded later, so that
    ``largest_that_fits`` can choose the window.

    ``load(rows)`` returns those rows as the GPU is to have them, and then their ``columns``. By
    default it is ``X[rows]``. For a matrix that is there already, its first entry is not used.
    Rows are padded to whole vectors, unless they are ``used_once`` and that would add over 4%.
    """

    def __init__(
        self,
        gpu: GpuDevice,
        X: Any,
        window: int | None = None,
        load: Callable[[Picked], Sequence[Any]] | None = None,
        columns: Sequence[Column] = (),
        *,
        used_once: bool = False,
    ) -> None:
        self.gpu, (self.count, self.width) = gpu, X.shape
        self.in_place = in_place = isinstance(X, DeviceMatrix) and X.gpu is gpu
        """Whether the rows were on the GPU already, and so are as ``X`` has them."""
        # No reference back to self, or the device's memory would wait for the garbage collector.
        self._load = load or (lambda rows: [None if in_place else X[rows]])
        self.window = self.count if self.in_place or window is None else min(window, self.count)
        self.is_resident = self.window == self.count
        self._pads = not used_once or row_pitch(self.width) <= 1.04 * self.width
        self.shards = self._allocate(X)
        self.columns = [gpu.empty((self.window, *shape), dtype) for shape, dtype in columns]
        self._is_uploaded = False

    def blocks(self, most: int | None = None) -> Iterator[tuple[Any, ...]]:
        """Yield (rows, their tensor, their columns...), with up to ``most`` rows in each.

        A streamed block is overwritten by the next, so run its work before asking for that.
        """
        for window in spans(self.count, max(1, self.window)):
            self.stage(window)
            for part, shard in zip(self._parts, self.shards, strict=True):
                filled = min(_length(part), _length(window) - part.start)
                for own in spans(filled, most or filled):
                    staged = slice(part.start + own.start, part.start + own.stop)
                    rows = slice(window.start + staged.start, window.start + staged.stop)
                    yield rows, shard[own], *(column[staged] for column in self.columns)

    def stage(self, rows: Picked) -> None:
        """Make sure that these rows are on the GPU. Streamed, they fill the window in order."""
        if not self.is_resident:
            # The GPU works on the last window while the host loads this one.
            self.gpu.flush()
            self._upload(rows)
        elif not self._is_uploaded:
            self._upload(slice(0, self.count))
            self._is_uploaded = True

    def gather(self, rows: HostArray) -> Tensor:
        """Return these rows in a new dense array."""
        out, program = self.gpu.empty((1, len(rows), self.width)), Program(self.gpu)
        if self.is_resident:
            self.stage(rows)
            gather_rows(program, self.shards, self.gpu.put(rows[None]), out)
            program.run()
        else:
            self.gpu.write(out[0], self._load(rows)[0])
        return out[0]

    def _allocate(self, X: Any) -> list[Tensor]:
        gpu = self.gpu
        pitch = max(1, abs(X.tensor.strides[0])) if self.in_place else row_pitch(self.width)
        # A binding that starts within a buffer loses up to 64 elements to its alignment.
        most = max(1, (gpu.max_elements - 64 * self.in_place) // max(1, pitch, self.width))
        self._parts = list(spans(self.window, most if self.is_resident else self.window))
        new = partial(padded_zeros, gpu) if self._pads else gpu.empty
        return [
            X.tensor[part] if self.in_place else new((_length(part), self.width))
            for part in self._parts
        ]

    def _upload(self, rows: Picked) -> None:
        if self.in_place and not self.columns:
            return
        # In pieces, because a loader's conversions make copies.
        count = _length(rows) if isinstance(rows, slice) else len(rows)
        write = partial(write_padded, self.gpu) if self._pads else self.gpu.write
        step = max(1, _UPLOAD_ELEMENTS // max(1, self.width))
        for part, shard in zip(self._parts, self.shards, strict=True):
            for piece in spans(min(_length(part), count - part.start), step):
                staged = slice(part.start + piece.start, part.start + piece.stop)
                x, *values = self._load(_within(rows, staged))
                if not self.in_place:
                    write(shard[piece], x)
                for column, own in zip(self.columns, values, strict=True):
                    self.gpu.write(column[staged], own)


def _length(part: slice) -> int:
    return int(part.stop - part.start)


def _within(rows: Picked, part: slice) -> Picked:
    if isinstance(rows, slice):
        return slice(rows.start + part.start, rows.start + part.stop)
    return rows[part]
