"""Rows on a GPU, in a frame: uploaded once if they fit, and otherwise on every pass."""

from collections.abc import Iterator

from scrygpu._algorithms.neighbors.frame import Frame
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray

_UPLOAD_ELEMENTS = 2**22
# Allocated with the rows and then let go, so that they never take all the room to work in.
_WORKING_SHARE = 0.25


class ResidentRows:
    """``rows``, or ``rows[order]``, in as many shards as the binding limit demands."""

    def __init__(
        self, gpu: Device, frame: Frame, rows: HostArray, order: HostArray | None = None
    ) -> None:
        self._gpu, self._frame, self._rows, self._order = gpu, frame, rows, order
        self._shard_rows = max(1, gpu.max_elements // row_pitch(rows.shape[1]))
        self._shards = largest_that_fits(self._allocate, len(rows))
        self._window = sum(map(len, self._shards))
        self.is_resident = self._window == len(rows)
        if self.is_resident:
            for first, shard in self._placed():
                self._upload(first, shard)
        else:
            # Each pass gets a window of its own, so that threads may share this object.
            self._shards = []

    def shards(self) -> Iterator[tuple[int, DevicePoints]]:
        """Yield each shard with the number of its first row. Run its work before the next."""
        if self.is_resident:
            yield from self._placed()
            return
        width = self._rows.shape[1]
        most = min(self._window, self._shard_rows)
        window = largest_that_fits(lambda size: DevicePoints.empty(self._gpu, size, width), most)
        for part in spans(len(self._rows), len(window)):
            shard = window[: part.stop - part.start]
            self._upload(part.start, shard)
            yield part.start, shard

    def _allocate(self, count: int) -> list[DevicePoints]:
        gpu, width = self._gpu, self._rows.shape[1]
        sizes = [part.stop - part.start for part in spans(count, self._shard_rows)]
        shards = [DevicePoints.empty(gpu, size, width) for size in sizes]
        DevicePoints.empty(gpu, max(1, int(sizes[0] * _WORKING_SHARE)), width)
        return shards

    def _placed(self) -> Iterator[tuple[int, DevicePoints]]:
        first = 0
        for shard in self._shards:
            yield first, shard
            first += len(shard)

    def _upload(self, first: int, shard: DevicePoints) -> None:
        for part in spans(len(shard), max(1, _UPLOAD_ELEMENTS // self._rows.shape[1])):
            picked = slice(first + part.start, first + part.stop)
            points = self._frame.points(
                self._rows[picked if self._order is None else self._order[picked]]
            )
            shard[part].write(self._gpu, points.coordinates, points.terms)
