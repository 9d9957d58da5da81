"""Runs one kernel on one device, with sentinels around everything that it may write."""

import math

import numpy as np
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu._runtime.program import Program

SENTINEL = -7777
MARGIN = 8


class Bench:
    def __init__(self, device, seed=0):
        self.device = device
        self.program = Program(device)
        self.rng = np.random.default_rng(seed)
        self._guarded = []

    def normal(self, *shape):
        """Float64 values that float32 holds exactly, so that references see the same input."""
        return self.rng.standard_normal(shape).astype(np.float32).astype(np.float64)

    def put(self, values):
        values = np.asarray(values)
        return self.device.put(values.astype(np.float32 if values.dtype.kind == "f" else np.intp))

    def put_inside_nans(self, values, shift=1):
        """An input that starts off a vector's boundary, where any stray read poisons the result."""
        *outer, rows, cols = values.shape
        block = np.full((*outer, rows + 1, cols + shift + 2), np.nan)
        block[..., :rows, shift : shift + cols] = values
        return self.put(block)[..., :rows, shift : shift + cols]

    def put_padded(self, values, fill=np.nan):
        """An input whose rows start on vectors, with ``fill`` after each."""
        width = values.shape[-1]
        block = np.full((*values.shape[:-1], width + -width % 4), fill)
        block[..., :width] = values
        return self.put(block)[..., :width]

    def outputs(self, *shapes, dtype=np.float32):
        """Dense arrays in one buffer, with a margin of sentinels around each."""
        starts = np.cumsum([MARGIN] + [math.prod(shape) + MARGIN for shape in shapes])
        block = self.put(np.full(starts[-1], SENTINEL, dtype))
        self._guarded.append((block, (starts[:, None] - 1 - np.arange(MARGIN)).ravel()))
        return [
            block[int(start) : int(start) + math.prod(shape)].reshape(shape)
            for start, shape in zip(starts, shapes, strict=False)
        ]

    def run(self, *results, repeats=1):
        with scrygpu.profile() as p:
            self.program.run(repeats)
        assert (p.dispatches > 0) == self.device.is_gpu
        for block, margins in self._guarded:
            assert_array_equal(self.device.read(block)[0][margins], SENTINEL, "a stray write")
        return self.device.read(*results)
