"""Matrices whose rows are padded to whole vectors, so that a GPU moves 128 bits at a time."""

from dataclasses import replace

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.tensor import Tensor


def row_pitch(width: int) -> int:
    """The elements from one padded row to the next."""
    return round_up(width, 4)


def is_aligned(x: Tensor) -> bool:
    """Whether each row is contiguous and starts on a vector."""
    *outer, (width, stride) = zip(x.shape, x.strides, strict=True)
    starts = (x.offset, *(stride for length, stride in outer if length > 1))
    return (width <= 1 or stride == 1) and not any(start % 4 for start in starts)


def padded_zeros(gpu: Device, shape: tuple[int, ...]) -> DeviceArray:
    """Return a view of this shape in new memory with padded rows."""
    return gpu.zeros((*shape[:-1], row_pitch(shape[-1])))[..., : shape[-1]]


def aligned(program: Program, x: Tensor) -> Tensor:
    """Return ``x`` if it is aligned, and otherwise record a copy with padded rows."""
    if is_aligned(x):
        return x
    out: Tensor = padded_zeros(program.device, x.shape)
    copy(program, x, out)
    return out


def with_padding(x: Tensor) -> Tensor:
    """Return the dense array in which a view from :func:`padded_zeros` lies."""
    return replace(x, shape=(*x.shape[:-1], row_pitch(x.shape[-1])))


def write_padded(gpu: Device, target: Tensor, values: HostArray) -> None:
    """Overwrite whole rows of a view from :func:`padded_zeros`."""
    whole = with_padding(target)
    if whole.shape != values.shape:
        given, values = values, np.zeros(whole.shape, np.float32)
        values[..., : target.shape[-1]] = given
    gpu.write(whole, values)


def read_padded(gpu: Device, *sources: Tensor) -> list[HostArray]:
    """Fetch whole rows of views from :func:`padded_zeros`, in one readback."""
    wholes = gpu.read(*map(with_padding, sources))
    return [whole[..., : x.shape[-1]] for whole, x in zip(wholes, sources, strict=True)]
