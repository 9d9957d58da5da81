"""Adds up a forest's leaves for each row on a GPU, to the bits that the CPU gives."""

from typing import Any

import numpy as np

from scrygpu._dispatch.rows import DeviceRows
from scrygpu._kernels.trees.walk import DeviceForest, Forest
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

# A block has about this many words of rows and sums, and enough threads to fill any GPU.
_BLOCK_WORDS, _FILLING_THREADS = 2**24, 2**16


def sum_leaves(gpu: GpuDevice, forest: Forest, X: Any, start: HostArray | None = None) -> HostArray:
    """Return (rows, series * width) in Fortran order. Each sum takes its trees in order.

    ``X`` is a float32 or float64 array, or a ``DeviceMatrix``, and may hold NaN and infinities.
    The sums go on from ``start``, which is what earlier trees gave.
    """
    if not np.abs(forest.values[forest.is_leaf]).max() < 1e300 / len(forest.sizes):
        reason = "the trees' values are NaN or could overflow; nothing to change"
        raise PrecisionLost(reason, by_design=True)
    trees, outputs = DeviceForest(gpu, forest, X.dtype), forest.series * forest.values.shape[1]
    count, words = len(X), X.shape[1] * X.itemsize // 4

    def allocate(size: int) -> tuple[int, DeviceRows, Tensor]:
        if X.dtype == np.float32:
            rows = DeviceRows(gpu, X, size, used_once=True)
        else:
            shaped = np.broadcast_to(np.float32(0), (count, words))
            rows = DeviceRows(gpu, shaped, size, lambda own: [_words(X[own])], used_once=True)
        return size, rows, gpu.empty((2 * outputs * size,), np.int32)

    most = max(_BLOCK_WORDS // (words + 2 * outputs), _FILLING_THREADS // forest.series)
    size, rows, sums = largest_that_fits(allocate, min(count, most))
    result = np.empty((outputs, count))
    for part, block in rows.blocks(size):
        program, own = Program(gpu), sums[: 2 * outputs * block.shape[0]]
        if start is not None:
            gpu.write(own, start[part].T.ravel().view("<i4"))
        trees.walk(program, block, own, from_zero=start is None)
        program.run()
        result[:, part] = gpu.read(own)[0].view("<f8").reshape(outputs, -1)
    return result.T


def _words(rows: HostArray) -> HostArray:
    return np.ascontiguousarray(rows).view(np.float32)
