"""The rows that a GPU searches. It shuffles, centres and sizes them itself, as they arrive."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.neighbors.matrix import Matrix, on_host
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._kernels.neighbors.placing import place_points
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_PIECE = 2**22
# Allocated with the rows and then let go, so that they never take all the room to work in.
_WORKING_SHARE = 0.25
# No float32 overflows when this much is taken off it.
_FARTHEST_CENTRE = 2.0**100


class Shard(NamedTuple):
    """Consecutive rows in a shuffled order, so that every stretch is a fair sample of them."""

    rows: slice
    points: DevicePoints
    numbers: Tensor
    """The row that lies in each place."""


def places_for(count: int) -> HostArray:
    """Return the place of each row in a shard of this length."""
    return np.random.default_rng(0).permutation(count)


class ShuffledRows:
    """``X``, scaled, on a GPU. If ``window`` is less than all the rows, they stream through it.

    Everything is allocated here and uploaded later, so that ``largest_that_fits`` can choose.
    """

    def __init__(self, gpu: GpuDevice, scaler: Scaler, X: Matrix, window: int) -> None:
        self.gpu, self._scaler, (count, width) = gpu, scaler, X.shape
        self.is_resident, centre = window >= count, scaler.centre
        with np.errstate(over="ignore"):
            is_single = centre is None or bool(
                (centre == centre.astype(np.float32)).all() and abs(centre).max() < _FARTHEST_CENTRE
            )
        # Float64 must be centred before it is cast.
        self._as_is = scaler.scale == 1 and is_single and (centre is None or X.dtype == np.float32)
        self._in_place = self._as_is and isinstance(X, DeviceMatrix) and X.gpu is gpu
        self._X = X
        # A binding that starts within a buffer loses up to 64 elements to its alignment.
        length = max(1, min(window, (gpu.max_elements - 64) // row_pitch(width)))
        self._parts = list(spans(count, length))
        held = self._parts if self.is_resident else self._parts[:1]
        self._held = [
            (DevicePoints.empty(gpu, size, width), gpu.empty((size,), np.intp))
            for size in (part.stop - part.start for part in held)
        ]
        self._places, self._centre = gpu.empty((length,), np.intp), gpu.zeros((width,))
        working = ceil_div(length, round(1 / _WORKING_SHARE))
        if self._in_place:
            pitch = max(width, abs(X.tensor.strides[0]))  # type: ignore[union-attr]
            self._piece, self._staging = max(1, (gpu.max_elements - 64) // pitch), None
        else:
            # A small matrix goes up at once, and a large one leaves the room to its rows.
            most = max(working, _PIECE // 16 // width * self.is_resident)
            self._piece = max(1, min(_PIECE // width, length, most))
            self._staging = gpu.empty((self._piece, width))
        gpu.empty((working, min(width + 2, gpu.max_elements // working)))

    def shards(self) -> Iterator[Shard]:
        """Upload and yield each shard. A streamed one is overwritten by the next."""
        gpu, scaler, placed = self.gpu, self._scaler, 0
        is_elsewhere = isinstance(self._X, DeviceMatrix) and not self._in_place
        X = on_host(self._X) if is_elsewhere else self._X
        if self._as_is and scaler.centre is not None:
            gpu.write(self._centre, scaler.centre)
        for number, part in enumerate(self._parts):
            (points, numbers), count = self._held[number * self.is_resident], part.stop - part.start
            if count != placed:
                gpu.write(self._places[: (placed := count)], places_for(count))
            for piece in spans(count, self._piece):
                first, program = part.start + piece.start, Program(gpu)
                source = self._staged(X, slice(first, part.start + piece.stop))
                moves = source, self._centre, self._places[piece], first
                place_points(program, scaler.metric.p, scaler, *moves, points, numbers)
                program.run()
            yield Shard(part, points[:count], numbers[:count])

    def _staged(self, X: Matrix, rows: slice) -> Tensor:
        if isinstance(X, DeviceMatrix):
            return X.tensor[rows]
        assert self._staging is not None
        values, source = X[rows], self._staging[: rows.stop - rows.start]
        with np.errstate(over="ignore", under="ignore"):  # the kernel clips what overflows
            self.gpu.write(source, values if self._as_is else self._scaler.coordinates(values)[0])
        return source
