"""Standardises features, so that float32 and L-BFGS both cope with any units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.glm.sparse import SparseFeatures
from scrygpu._algorithms.least_squares.design import middle, sample_rows
from scrygpu._algorithms.least_squares.streaming import sum_over_blocks
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows
from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, typed
from scrygpu._kernels.glm.linear import LARGEST_BLOCK, column_moments
from scrygpu._kernels.products.padding import row_pitch, write_padded
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import HostArray, Program

LARGEST_USUAL = 10.0
"""Features with a root mean square above this are ill-conditioned beside the intercept."""

# Outliers rule a feature whose standard deviation is this many times its usual deviation.
_MOST_SPREAD = 100
_HOST_BLOCK = 2**20
# Deviations between this and its inverse have squares that float32 can add up.
_SMALLEST_DEVIATION = 1e-12
_STANDARDISE = Formula((("subtract", (0, 1)), ("divide", (3, 2))), (4,))


def is_badly_scaled(X: Any) -> bool:
    """Whether a feature is far above unit size. Every row counts, as one outlier stalls a fit."""
    if issparse(X):
        if X.format in ("csr", "csc", "coo") and largest_magnitude(X.data) <= LARGEST_USUAL:
            return False
        features = SparseFeatures(X, LARGEST_USUAL)
        features.measure()
        return bool(LARGEST_USUAL < features.size.max() < np.inf)
    with np.errstate(all="ignore"):
        largest = np.einsum("ij,ij->j", X, X).max() / len(X)
    return bool(largest > LARGEST_USUAL**2 and (largest < np.inf or np.isfinite(X).all()))


class Standardised:
    """(X − mean) / scale in float32, with each feature's ``size``: its root mean square.

    Where outliers rule a feature, ``mean`` and ``scale`` describe the other rows. Rows that stay on
    a GPU are measured and standardised there. The host does that for rows that are streamed, or
    that float32 cannot square.
    """

    mean: HostArray
    scale: HostArray
    size: HostArray

    @np.errstate(all="ignore")
    def __init__(self, X: Any) -> None:
        self.X, self.shape, sample = X, X.shape, sample_rows(X)
        self._guess = middle(sample)
        # The median of the deviations that are not zero, which suits sparse features too.
        gaps = np.sort(np.abs(sample - self._guess), axis=0)
        halfway = (np.count_nonzero(gaps == 0, axis=0) + len(gaps) - 1) // 2
        self._usual = gaps[halfway, np.arange(X.shape[1])]
        varying = gaps[-1][gaps[-1] != 0]
        self._is_in_range = bool((np.abs(np.log(varying)) < -np.log(_SMALLEST_DEVIATION)).all())
        self._is_measured = False

    def allocate(self, gpu: Any, window: int, values: Sequence[HostArray]) -> DeviceRows:
        """Return room for ``window`` rows at a time, each with its ``values``."""
        X, (count, width) = self.X, self.shape
        columns = [(own.shape[1:], own.dtype) for own in values]
        if isinstance(X, DeviceMatrix) and X.gpu is gpu and window == count:
            room = gpu.large_zeros((count, row_pitch(width)), np.float32)[:, :width]
            own = DeviceMatrix(gpu, room)
            return DeviceRows(gpu, own, None, lambda i: [None, *(v[i] for v in values)], columns)
        stand_in = np.broadcast_to(np.float32(0), self.shape)
        return DeviceRows(
            gpu, stand_in, window, lambda i: [self._load(i), *(v[i] for v in values)], columns
        )

    @np.errstate(all="ignore")
    def fill(self, rows: DeviceRows) -> None:
        """Measure the features, and make ``rows`` hold the standardised ones."""
        suits_gpu = rows.is_resident and self._is_in_range
        if suits_gpu and self._fill_on_gpu(rows):
            return
        self.measure()
        if suits_gpu or rows.in_place:  # These rows will not be asked for again.
            for part, block, *_ in rows.blocks(max(1, _HOST_BLOCK // self.shape[1])):
                write_padded(rows.gpu, block, self._load(part))

    @np.errstate(all="ignore")
    def measure(self) -> None:
        """Measure the features on the host, unless that has been done."""

        def terms(part: slice) -> list[HostArray]:
            block = X[part] - self._guess
            return [block.sum(axis=0), np.einsum("ij,ij->j", block, block)]

        if not self._is_measured:
            X = self.on_host()
            self._describe(*sum_over_blocks(terms, *X.shape, heavy=False))

    def on_host(self) -> Any:
        if isinstance(self.X, DeviceMatrix):
            note_float64_step("this fit needs float64, so X is downloaded; nothing to change")
            self.X = np.asarray(self.X)
        return self.X

    def _describe(self, sums: HostArray, squares: HostArray) -> None:
        guess, usual, shift = self._guess, self._usual, sums / self.shape[0]
        mean, spread = guess + shift, np.sqrt(np.maximum(squares / self.shape[0] - shift**2, 0))
        ruled = (usual > 0) & (spread > _MOST_SPREAD * usual)
        scale, self.size = np.where(ruled, usual, spread), np.hypot(mean, spread)
        self.mean, self.scale = np.where(ruled, guess, mean), np.where(scale > 1e-150, scale, 1)
        self._is_measured = True

    @property
    def _origin(self) -> HostArray:
        """What the host takes from rows that a GPU is to standardise, before it narrows them."""
        return self._guess * (not np.can_cast(self.X.dtype, np.float32))

    @np.errstate(over="ignore")  # the moments or the first evaluation notice
    def _load(self, picked: Any) -> HostArray:
        block = self.X[picked]
        if not self._is_measured and np.can_cast(block.dtype, np.float32):
            return np.asarray(block)
        narrowed = np.empty(block.shape, np.float32)
        if self._is_measured:
            np.divide(block - self.mean, self.scale, out=narrowed)
        else:
            np.subtract(block, self._guess, out=narrowed)
        return narrowed

    def _fill_on_gpu(self, rows: DeviceRows) -> bool:
        """Upload the rows and standardise them where they lie, unless their squares overflow."""
        gpu, origin, width = rows.gpu, self._origin, self.shape[1]
        program, guess, blocks = Program(gpu), gpu.put(self._guess - origin), []
        for part, block, *_ in rows.blocks(max(1, LARGEST_BLOCK // width)):
            blocks.append(block)
            if rows.in_place:
                for own, x in DeviceRows(gpu, DeviceMatrix(gpu, self.X.tensor[part])).blocks():
                    copy(program, x, block[own])
        sums = [column_moments(program, block, guess) for block in blocks]
        program.run()
        moments = np.array(gpu.read(*sums), np.float64)[..., :width].sum(axis=0)
        if not np.isfinite(moments).all():
            return False
        self._describe(*moments)
        # The GPU must use the very numbers that the host undoes.
        shift = (self.mean - origin).astype(np.float32)
        scale = np.where(self.scale > 1e-30, self.scale, 1).astype(np.float32)
        self.mean, self.scale = origin + shift, scale.astype(np.float64)
        program, steps = Program(gpu), typed(_STANDARDISE, ("float32",) * 3)
        columns = [gpu.put(shift), gpu.put(scale)]
        for block in blocks:
            elementwise(program, _STANDARDISE, steps, [block, *columns], [block])
        program.run()
        return True
