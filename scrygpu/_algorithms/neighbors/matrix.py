"""Brings the rows that float64 needs to the host, when they lie on a GPU."""

from typing import Any, TypeAlias

import numpy as np

from scrygpu._algorithms.neighbors.views import RowView
from scrygpu._dispatch.rows import DeviceMatrix, Picked
from scrygpu._runtime.profile import note_float64_step, running_op
from scrygpu._runtime.program import HostArray

Matrix: TypeAlias = HostArray | DeviceMatrix


class CachedMatrix(DeviceMatrix):
    """A matrix on a GPU that is downloaded whole, and kept, once half of it has been asked for."""

    host: HostArray | None = None
    _fetched = 0

    def __getitem__(self, rows: Picked) -> HostArray:
        if self.host is None:
            self._fetched += len(range(len(self))[rows] if isinstance(rows, slice) else rows)
            if 2 * self._fetched <= len(self):
                return super().__getitem__(rows)
            self.host = on_host(DeviceMatrix(self.gpu, self.tensor))
        return self.host[rows]


def on_host(X: Matrix) -> HostArray:
    """Return all the rows, and record it if a call has to download them."""
    if type(X) is DeviceMatrix and running_op.get():
        note_float64_step(f"all {len(X):,} rows of the Array are downloaded; nothing to change")
    return np.asarray(X)


def fetched(X: Matrix | RowView, rows: HostArray) -> tuple[Any, HostArray]:
    """Return a host matrix that includes these rows, and their numbers in it."""
    if isinstance(X, RowView):
        return X, rows
    if not isinstance(X, DeviceMatrix) or getattr(X, "host", None) is not None:
        return np.asarray(X), rows
    distinct, places = np.unique(rows, return_inverse=True)
    return X[distinct if len(rows) else slice(0, 0)], places
