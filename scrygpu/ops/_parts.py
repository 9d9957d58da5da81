"""Runs an op's kernels on a GPU, in as many parts as its bindings and its memory demand."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import stored_dtype

WHOLE = "."
"""Labels an axis that may not be cut."""

Starts = Counter[str]
"""For each label, where along its axis the part begins."""


def letters(count: int) -> str:
    """Labels for this many axes, apart from the Latin letters that ops write out."""
    return "".join(chr(0x100 + axis) for axis in range(count))


class Labelled(NamedTuple):
    """An array, or None, with a letter for each of its last axes.

    Axes of one letter are cut together, except where they have length one and so broadcast.
    """

    array: Any
    labels: str

    def axes(self) -> Iterator[tuple[int, str]]:
        """The axes that can be cut."""
        for axis in range(-min(len(self.labels), np.ndim(self.array)), 0):
            if self.labels[axis] != WHOLE and self.array.shape[axis] > 1:
                yield axis, self.labels[axis]

    def cut(self, label: str, part: slice) -> "Labelled":
        for axis, own in self.axes():
            if own == label:
                return self._replace(array=self.array[(..., part, *[slice(None)] * (-1 - axis))])
        return self


def run_in_parts(
    gpu: GpuDevice,
    record: Callable[..., None],
    arrays: Sequence[Labelled],
    outputs: int,
    starts: Starts,
    *,
    may_cut: bool = True,
) -> None:
    """Call ``record(program, starts, *tensors)`` and run it, halving an axis while it does not fit.

    The last ``outputs`` arrays are written. Host arrays travel a part at a time.
    """
    try:
        _run_gathered(gpu, record, arrays, outputs, starts, may_cut)
        return
    except DeviceMemoryError:
        if not may_cut or not (choice := _axis_to_cut(gpu, arrays)):
            raise
    label, length = choice
    for half in (slice(0, length // 2), slice(length // 2, length)):
        halves = [x.cut(label, half) for x in arrays]
        run_in_parts(gpu, record, halves, outputs, starts + Counter({label: half.start}))


def _run_gathered(
    gpu: GpuDevice,
    record: Callable[..., None],
    arrays: Sequence[Labelled],
    outputs: int,
    starts: Starts,
    may_cut: bool,
) -> None:
    unbindable = [isinstance(x.array, Tensor) and not gpu.can_bind(x.array) for x in arrays]
    if not may_cut:
        # Refuse before anything is copied, if the copies would not fit either.
        for x in compress(arrays, unbindable):
            if x.array.size * x.array.dtype.itemsize > 4 * gpu.max_elements:
                gpu.window_on(x.array)
    gathered = [
        _dense(gpu, x.array) if far and not (may_cut and _cutting_helps(gpu, x)) else x.array
        for x, far in zip(arrays, unbindable, strict=True)
    ]
    _run(gpu, record, gathered, outputs, starts)
    for dense, out in zip(gathered[-outputs:], arrays[-outputs:], strict=True):
        if dense is not out.array:
            _copy_in_parts(gpu, dense, out.array)


def _cutting_helps(gpu: GpuDevice, x: Labelled) -> bool:
    """Whether cutting can make ``x`` bindable: not if its whole axes alone stride too far."""
    smallest = x
    for _, label in x.axes():
        smallest = smallest.cut(label, slice(1))
    # Near a binding's size, cutting would work, but only in slivers.
    return bool(2 * len(smallest.array.extent) * x.array.dtype.itemsize <= 4 * gpu.max_elements)


def _dense(gpu: GpuDevice, x: Tensor) -> Tensor:
    dense = gpu.empty(x.shape, x.dtype)
    _copy_in_parts(gpu, x, dense)
    return dense


def _copy_in_parts(gpu: GpuDevice, source: Tensor, out: Tensor) -> None:
    arrays = [Labelled(x, letters(out.ndim)) for x in (source, out)]
    run_in_parts(gpu, lambda program, _, *tensors: copy(program, *tensors), arrays, 1, Counter())


def _axis_to_cut(gpu: GpuDevice, arrays: Sequence[Labelled]) -> tuple[str, int] | None:
    """The label whose halving shrinks the most, with its length. Among equals, the outermost."""
    unbindable = [x for x in arrays if isinstance(x.array, Tensor) and not gpu.can_bind(x.array)]
    gains, lengths = Counter[str](), {}
    for x in unbindable or arrays:
        for axis, label in x.axes():
            lengths[label] = length = x.array.shape[axis]
            gains[label] += length * abs(x.array.strides[axis]) if unbindable else x.array.size
    return next(((label, lengths[label]) for label, gain in gains.most_common(1) if gain), None)


def _run(
    gpu: GpuDevice, record: Callable[..., None], arrays: list[Any], outputs: int, starts: Starts
) -> None:
    uploads: list[tuple[Tensor, HostArray]] = []

    def reserve(x: HostArray) -> Tensor:
        # A broadcast or transposed operand goes up as it lies in memory.
        own = x[(*(slice(None if stride else 1) for stride in x.strides), ...)]
        flip = own.ndim > 1 and not own.flags.c_contiguous and own.mT.flags.c_contiguous
        own = own.mT if flip else own
        uploads.append((tensor := gpu.empty(own.shape, stored_dtype(x.dtype)), own))
        return (tensor.mT if flip else tensor).broadcast_to(x.shape)

    tensors = [reserve(x) if isinstance(x, np.ndarray) else x for x in arrays[:-outputs]]
    on_host = [out for out in arrays[-outputs:] if isinstance(out, np.ndarray)]
    results = [gpu.empty(out.shape, stored_dtype(out.dtype)) for out in on_host]
    program = Program(gpu)
    record(program, starts, *tensors, *(results or arrays[-outputs:]))
    for tensor, values in uploads:
        gpu.write(tensor, values)
    program.run()
    for out, values in zip(on_host, gpu.read(*results), strict=True):
        out[...] = values
