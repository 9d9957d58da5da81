"""Standardises features, so that float32 and L-BFGS both cope with any units."""

from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows
from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.program import HostArray, Program

LARGEST_USUAL = 10.0
"""Features with a root mean square above this are ill-conditioned beside the intercept."""

# Outliers rule a feature whose standard deviation is this many times its usual deviation.
_MOST_SPREAD = 100
_BLOCK = 2**22
_STANDARDISE = Formula((("subtract", (0, 1)), ("divide", (3, 2))), (4,))
_DEVIATIONS = Formula((("subtract", (0, 1)), ("multiply", (2, 2))), (2, 3))


def is_badly_scaled(X: HostArray) -> bool:
    """Whether a feature is far above unit size. Every row counts, as one outlier stalls a fit."""
    with np.errstate(all="ignore"):
        largest = np.einsum("ij,ij->j", X, X).max() / len(X)
    return bool(largest > LARGEST_USUAL**2 and (largest < np.inf or np.isfinite(X).all()))


class Standardised:
    """(X − mean) / scale in float32, made a few rows at a time as they are uploaded.

    Where outliers rule a feature, ``mean`` and ``scale`` describe the other rows. ``size`` is each
    feature's root mean square.
    """

    @np.errstate(all="ignore")
    def __init__(self, X: Any) -> None:
        self.X, self.shape, sample = X, X.shape, sample_rows(X)
        guess = middle(sample)
        sums, squares = (total / len(X) for total in _moments(X, guess))
        mean, spread = guess + sums, np.sqrt(np.maximum(squares - sums**2, 0))
        # The median of the deviations that are not zero, which suits sparse features too.
        gaps = np.sort(np.abs(sample - guess), axis=0)
        halfway = (np.count_nonzero(gaps == 0, axis=0) + len(gaps) - 1) // 2
        usual = gaps[halfway, np.arange(X.shape[1])]
        ruled = (usual > 0) & (spread > _MOST_SPREAD * usual)
        scale, self.size = np.where(ruled, usual, spread), np.hypot(mean, spread)
        self.mean, self.scale = np.where(ruled, guess, mean), np.where(scale > 1e-150, scale, 1)
        if isinstance(X, DeviceMatrix):
            # The GPU must subtract the very mean that the host adds back.
            self.mean = self.mean.astype(np.float32).astype(np.float64)
            self.scale = np.where(self.scale > 1e-30, self.scale, 1)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> HostArray:
        block = self.X[rows] - self.mean
        narrowed = np.empty(block.shape, np.float32)
        with np.errstate(over="ignore"):  # the first evaluation notices
            np.divide(block, self.scale, out=narrowed)
        return narrowed

    def in_place(self) -> DeviceMatrix:
        """Return the whole standardised matrix, made on the GPU where X lies."""
        gpu, program, (count, width) = self.X.gpu, Program(self.X.gpu), self.shape
        out = gpu.large_zeros((count, row_pitch(width)), np.float32)[:, :width]
        steps = typed(_STANDARDISE, ("float32",) * 3)
        columns = [gpu.put(values.astype(np.float32)) for values in (self.mean, self.scale)]
        for part, block in DeviceRows(gpu, self.X).blocks(
            max(1, min(_BLOCK, gpu.max_elements // 2) // width)
        ):
            elementwise(program, _STANDARDISE, steps, [block, *columns], [out[part]])
        program.run()
        return DeviceMatrix(gpu, out)


def _moments(X: Any, origin: HostArray) -> list[HostArray]:
    """Return each column's sum of deviations from ``origin``, and that of their squares."""

    def on_host(part: slice) -> list[HostArray]:
        block = X[part] - origin
        return [block.sum(axis=0), np.einsum("ij,ij->j", block, block)]

    if not isinstance(X, DeviceMatrix):
        return sum_over_blocks(on_host, *X.shape, heavy=False)
    gpu, program, (count, width) = X.gpu, Program(X.gpu), X.shape
    most = min(count, max(1, min(_BLOCK, gpu.max_elements) // width))
    shift = gpu.put(origin.astype(np.float32))
    scratch, sums = [gpu.empty((most, width)) for _ in range(2)], []
    for _, block in DeviceRows(gpu, X).blocks(most):
        powers = [room[: block.shape[0]] for room in scratch]
        steps = typed(_DEVIATIONS, ("float32",) * 2)
        elementwise(program, _DEVIATIONS, steps, [block, shift], powers)
        for power in powers:
            sums.append(gpu.empty((1, 1, width)))
            reduce(program, "sum", power[None], sums[-1])
    program.run()
    totals = np.reshape(gpu.read(*sums), (-1, 2, width)).sum(axis=0, dtype=np.float64)
    return list(totals)
