"""Whole kernel matrices."""

from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.svm.points import Points, apply, centre_of
from scrygpu._kernels.products.padding import padded_zeros, read_padded
from scrygpu._kernels.svm.matrix import ROUNDING, Kernel, kernel_matrix
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import repeatable_map
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray, Program
from scrygpu._runtime.tensor import Tensor

_HOST_SIDE = 256
_GPU_SIDE = 4096
# Of the largest value that an entry in its row could have.
_GPU_TOLERANCE = 1e-4


def whole_matrix(
    device: Device, kernel: Kernel, X: HostArray, Y: HostArray, dtype: DTypeLike
) -> HostArray:
    """Return the kernel of each row of ``X`` with each of ``Y``."""
    out = np.empty((len(X), len(Y)), dtype)
    right = Points(kernel, Y, centre_of(kernel, Y), np.float32 if device.is_gpu else np.float64)
    left = right if X is Y else right.like(X)
    if device.is_gpu:
        _fill_on_gpu(cast(GpuDevice, device), left, right, out)
    else:
        _fill_on_host(left, right, out)
    if X is Y and kernel.name == "rbf":
        np.fill_diagonal(out, 1)
    return out


def _fill_on_host(left: Points, right: Points, out: HostArray) -> None:
    """A symmetric matrix has half of its blocks computed."""
    width = _HOST_SIDE * max(1, _HOST_SIDE // len(left))

    def fill(block: tuple[slice, slice]) -> None:
        rows, columns = block
        arguments = right.arguments(left.as_left(rows), columns)
        if left.kernel.name == "rbf":
            np.minimum(arguments, 0, out=arguments)
        values = apply(left.kernel, arguments.astype(out.dtype, copy=False))
        if left is right and rows == columns:
            values = np.minimum(values, values.T)  # which differ by rounding at most
        out[rows, columns] = values
        if left is right and rows != columns:
            out[columns, rows] = values.T

    height = _HOST_SIDE * max(1, _HOST_SIDE // len(right))
    blocks = [(a, b) for a in spans(len(left), height) for b in spans(len(right), width)]
    repeatable_map(fill, [(a, b) for a, b in blocks if left is not right or a.start <= b.start])


def _fill_on_gpu(gpu: GpuDevice, left: Points, right: Points, out: HostArray) -> None:
    left.check_range()
    right.check_range()
    errors, magnitudes = left.gpu_bounds(right)
    size = 1 if left.kernel.name == "rbf" else magnitudes
    if not (errors <= _GPU_TOLERANCE * size + ROUNDING**5).all():
        raise PrecisionLost("float32 cannot resolve this kernel on these rows; scale X")

    def allocate(side: int) -> list[Tensor]:
        m, n = min(side, len(left)), min(side, len(right))
        return [padded_zeros(gpu, shape) for shape in ((m, left.width), (n, left.width), (m, n))]

    a_room, b_room, block = largest_that_fits(allocate, _GPU_SIDE, 16)
    for columns in spans(len(right), block.shape[1]):
        b = right.put(gpu, columns, room=b_room)
        for rows in spans(len(left), block.shape[0]):
            a, program = left.put(gpu, rows, room=a_room), Program(gpu)
            kernel_matrix(program, left.kernel, a, b, block[: a.shape[0], : b.shape[0]])
            program.run()
            out[rows, columns] = read_padded(gpu, block[: a.shape[0]])[0][:, : b.shape[0]]
