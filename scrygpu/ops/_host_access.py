"""Reads and writes Arrays from the host, for an op whose kernels a GPU cannot run.

Nothing here runs a shader, since any of them may be the one that failed.
"""

from typing import Any, cast

import numpy as np

from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, checked_dtype


def host_data(name: str, x: Any) -> Any:
    """Return an operand as an Array on the CPU would hold it."""
    if not isinstance(x, Array):
        return x.astype(checked_dtype(x, name))
    return _words_under(x)[2].astype(x.dtype, order="C") if x._device.is_gpu else x._data


def store(target: Array, values: HostArray) -> None:
    """Overwrite an Array, and keep whatever lies between its elements."""
    if not target._device.is_gpu:
        target._data[...] = values
        return
    gpu = cast(GpuDevice, target._device)
    # Another thread may be writing in between.
    with gpu.driver.exclusive():
        span, words, view = _words_under(target)
        view[...] = values
        gpu.write(span, words)


def _words_under(x: Array) -> tuple[Tensor, HostArray, HostArray]:
    """Return the words that an Array spans, a copy of them, and the Array as a view of the copy."""
    data: Tensor = x._data
    size, extent = data.dtype.itemsize, data.extent if data.size else range(0)
    first, end = extent.start * size // 4, ceil_div(extent.stop * size, 4)
    span = Tensor(data.buffer, np.dtype(np.int32), (end - first,), (1,), first)
    if not data.size:
        return span, np.empty(0, np.int32), np.empty(data.shape, data.dtype)
    (words,) = x._device.read(span)
    offset, strides = data.offset * size - 4 * first, [stride * size for stride in data.strides]
    return span, words, np.ndarray(data.shape, data.dtype, words, offset, strides)
