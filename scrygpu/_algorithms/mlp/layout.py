"""Where a network's parameters lie in one flat buffer."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import Device, DeviceArray, HostArray

# Every array starts on a cache line.
_ALIGNMENT = 16


class Layout:
    """All the weight matrices, then the biases, then the normalisations' gains.

    An embedding's pieces join the weights, and its levels come last. On a GPU the weights' rows are
    padded to whole vectors. The gaps stay zero throughout training.
    """

    def __init__(self, architecture: Architecture, device: Device) -> None:
        self._device, self._shapes = device, architecture.shapes
        self._padded = list(self._shapes)
        if device.is_gpu:
            weights = self._shapes[: architecture.depth]
            self._padded[: len(weights)] = [(rows, row_pitch(cols)) for rows, cols in weights]
        order = list(range(len(self._shapes)))
        if architecture.embedding:
            order.insert(architecture.depth, order.pop(-2))
        sizes = (round_up(math.prod(self._padded[i]), _ALIGNMENT) for i in order)
        *starts, self.size = [0, *accumulate(sizes)]
        self.starts = [starts[order.index(i)] for i in range(len(order))]
        self.dense = self.starts[-1] if architecture.embedding else self.size
        """Where the parameters end that every step changes."""
        self.penalised = self.starts[architecture.depth]
        """Where the weights end and the biases begin."""

    def views(self, flat: DeviceArray) -> list[DeviceArray]:
        """Split (..., size) into arrays of the architecture's shapes."""
        views = []
        for start, padded, shape in zip(self.starts, self._padded, self._shapes, strict=True):
            whole = flat[..., start : start + math.prod(padded)]
            views.append(whole.reshape((*flat.shape[:-1], *padded))[..., : shape[-1]])
        return views

    def arrays(self, flat: HostArray, dtype: DTypeLike, *, copy: bool) -> list[HostArray]:
        """Split one model's buffer, once it is on the host, into dense arrays."""
        return [view.astype(dtype, order="C", copy=copy) for view in self.views(flat)]

    def store(self, flat: DeviceArray, arrays: Sequence[HostArray], unit: float = 1) -> None:
        """Write one model's parameters into its buffer on the device, divided by ``unit``."""
        packed = np.zeros(self.size, np.float32) if self._device.is_gpu else flat
        for view, values in zip(self.views(packed), arrays, strict=True):
            if unit == 1:
                view[...] = values
            else:
                np.divide(values, unit, view)
        if self._device.is_gpu:
            self._device.write(flat, packed)
