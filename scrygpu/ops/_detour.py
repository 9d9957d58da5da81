"""Takes an op on GPU Arrays through the host, when that GPU cannot run the op's kernels.

Nothing here runs a shader, since any of them may be the one that failed.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from scrygpu._dispatch.legacy import effective_device, give_up_on_gpu
from scrygpu._dispatch.vetting import objection, verdict, warn_of
from scrygpu._kernels.families import needs_of
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import ShaderError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array

Result = TypeVar("Result")


def on_gpu_or_host(
    op: str,
    requested: str,
    gpu: GpuDevice,
    on_gpu: Callable[[], Result],
    on_host: Callable[[], Result],
) -> Result:
    """Call ``on_gpu``, or with a warning ``on_host`` if a kernel is barred or rejected."""
    # Arrays are on the GPU already, so nothing is lost by trying another variant of a rejected one.
    reason = verdict(gpu.adapter) and objection(gpu.adapter, needs_of(op), to_rejected=False)
    if reason and effective_device(requested) != "auto":
        warn_of(reason, "so its results may be wrong")
        reason = None
    if not reason:
        try:
            return on_gpu()
        except ShaderError as error:
            reason = str(error)
    give_up_on_gpu(op, reason)
    return on_host()


def fetched(x: Any) -> Any:
    """A copy of a GPU's Array as an Array on the CPU. Other operands are returned as they are."""
    if not isinstance(x, Array):
        return x
    _, _, view = _stretch_under(x)
    return Array._wrap(CPU, view.astype(x.dtype, order="C"), x.dtype)


def store(target: Array, values: HostArray) -> None:
    """Overwrite a GPU's Array, and keep whatever lies between its elements."""
    gpu = cast(GpuDevice, target._device)
    # Another thread may be writing in between.
    with gpu.driver.exclusive():
        stretch, words, view = _stretch_under(target)
        view[...] = values
        gpu.write(stretch, words)


def _stretch_under(x: Array) -> tuple[Tensor, HostArray, HostArray]:
    """Return the words that an Array spans, a copy of them, and the Array as a view of the copy."""
    data: Tensor = x._data
    size, extent = data.dtype.itemsize, data.extent if data.size else range(0)
    first, end = extent.start * size // 4, -(-extent.stop * size // 4)
    stretch = Tensor(data.buffer, np.dtype(np.int32), (end - first,), (1,), first)
    if not data.size:
        return stretch, np.empty(0, np.int32), np.empty(data.shape, data.dtype)
    (words,) = x._device.read(stretch)
    offset, strides = data.offset * size - 4 * first, [step * size for step in data.steps]
    return stretch, words, np.ndarray(data.shape, data.dtype, words, offset, strides)
