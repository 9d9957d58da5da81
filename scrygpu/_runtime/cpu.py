"""The CPU as a device: its arrays are NumPy's and its steps are bound calls."""

import math
import sys
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.cost import CPU_RATES
from scrygpu._runtime.program import HostArray

_CACHE_LINE = 64
_WORTH_ALIGNING = 4096
# NumPy stages broadcast and cast operands in buffers, which at this length stay in the L1 cache.
_UFUNC_BUFFER = 2048


class CpuDevice:
    is_gpu = False
    kind = name = "cpu"
    rates = CPU_RATES
    max_elements = sys.maxsize

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> HostArray:
        return _aligned(np.zeros, shape, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> HostArray:
        return _aligned(np.empty, shape, dtype)

    def put(self, values: HostArray) -> HostArray:
        return values

    def write(self, target: HostArray, values: HostArray) -> None:
        target[...] = values

    def read(self, *sources: HostArray) -> list[HostArray]:
        return list(sources)

    def run(self, steps: Sequence[Callable[[], object]], repeats: int) -> None:
        with np.errstate():  # which also restores the buffer size
            np.setbufsize(_UFUNC_BUFFER)
            for _ in range(repeats):
                for step in steps:
                    step()


def _aligned(
    create: Callable[..., HostArray], shape: tuple[int, ...], dtype: DTypeLike
) -> HostArray:
    """NumPy aligns to 16 bytes, so without this each AVX-512 access straddles two cache lines."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    if size < _WORTH_ALIGNING:
        return create(shape, dtype)
    block = create(size + _CACHE_LINE // itemsize, dtype)
    start = -block.ctypes.data % _CACHE_LINE // itemsize
    return block[start : start + size].reshape(shape)


CPU = CpuDevice()
