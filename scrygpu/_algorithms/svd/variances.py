"""The means and variances of a matrix's columns, which is never centred whole."""

from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.svd.products import HostProducts
from scrygpu._dispatch.rows import DeviceRows
from scrygpu._dispatch.sparse_rows import as_csr, host_blocks
from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program

_SAMPLE = 31
_CACHED_BLOCK = 2**16
_LONGEST_SUM = 1024
_SHARE = 2**22
_GPU_BLOCK = 2**23
# The variance is a difference of two sums, unless less than this share of them is left.
_LITTLE_LEFT = 1e-4
_OFFSETS_AND_SQUARES = Formula((("subtract", (0, 1)), ("multiply", (2, 2))), (2, 3))


class Spread(NamedTuple):
    """Sums over the columns. They are not finite unless all of the matrix is."""

    variance: float
    mean_square: float


def column_moments(X: HostArray) -> tuple[HostArray, HostArray]:
    """Return the means and variances of a dense matrix's columns, in float64."""
    (count, width), dtype = X.shape, np.float32 if X.dtype == np.float32 else np.float64
    shift, height = _usual_row(X).astype(dtype), min(max(16, _CACHED_BLOCK // width), _LONGEST_SUM)

    def add_up(share: slice) -> HostArray:
        sums, rows, ones = np.zeros((2, width)), X[share], np.ones(height, dtype)
        with np.errstate(all="ignore"):
            for part in spans(len(rows), height):
                offsets = np.subtract(rows[part], shift, dtype=dtype)
                sums[0] += ones[: len(offsets)] @ offsets
                sums[1] += ones[: len(offsets)] @ np.square(offsets, offsets)
        return sums

    shares = spans(count, max(256, _SHARE // width))
    return _moments(np.sum(parallel_map(add_up, shares), axis=0) / count, shift)


def dense_spread(X: HostArray) -> Spread:
    return _spread(*column_moments(X))


def spread_on_gpu(X: Any, rows: DeviceRows) -> Spread:
    """Measure a float32 matrix where its ``rows`` lie."""
    gpu, (count, width), shift = rows.gpu, X.shape, _usual_row(X)
    steps = typed(_OFFSETS_AND_SQUARES, ("float32",) * 2)

    def add_up(height: int) -> HostArray:
        terms, sums = [gpu.empty((height, width)) for _ in range(2)], gpu.empty((2, 1, width))
        origin, total = gpu.put(shift), np.zeros((2, width))
        for _, block in rows.blocks(height):
            program, own = Program(gpu), [term[: block.shape[0]] for term in terms]
            elementwise(program, _OFFSETS_AND_SQUARES, steps, [block, origin], own)
            for power, term in enumerate(own):
                reduce(program, "sum", term[None], sums[power : power + 1])
            program.run()
            total += gpu.read(sums)[0][:, 0]
        return total

    total = largest_that_fits(add_up, min(rows.window, max(1, _GPU_BLOCK // width)))
    return _spread(*_moments(total / count, shift))


def sparse_spread(X: Any) -> Spread:
    stored, count, squares = as_csr(X.T if X.format == "csc" else X), X.shape[0], 0.0
    means = HostProducts(X, np.float64).T.times(np.ones((count, 1)))[:, 0] / count
    for _, block in host_blocks(stored, np.float64):
        # Repeated entries add up before they are squared. The product does that with no sort.
        is_canonical = X.has_canonical_format
        squares += block.data @ block.data if is_canonical else block.multiply(block).data.sum()
    variance = squares / count - means @ means
    if variance < _LITTLE_LEFT * squares / count:
        X = as_csr(X, canonical=True)
        offsets, absent = (
            X.data - means[X.indices],
            count - np.bincount(X.indices, None, len(means)),
        )
        variance = (offsets @ offsets + absent @ np.square(means)) / count
    return Spread(float(variance), float(squares / count))


def _usual_row(X: Any) -> HostArray:
    sample = np.sort(X[:: ceil_div(len(X), _SAMPLE)], axis=0)
    return np.asarray(sample[len(sample) // 2])


def _moments(averages: HostArray, shift: HostArray) -> tuple[HostArray, HostArray]:
    return shift + averages[0], np.maximum(averages[1] - np.square(averages[0]), 0)


def _spread(means: HostArray, variances: HostArray) -> Spread:
    return Spread(float(variances.sum()), float(variances.sum() + means @ means))
