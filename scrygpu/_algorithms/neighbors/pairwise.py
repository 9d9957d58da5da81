"""Whole distance matrices. An entry that the fast form may have spoilt is measured again."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.neighbors.device_rows import scale_on_gpu
from scrygpu._algorithms.neighbors.host_matrix import fill_on_host
from scrygpu._algorithms.neighbors.host_scan import MEASURING_COST
from scrygpu._algorithms.neighbors.matrix import Matrix, on_host
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import below
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows, Picked
from scrygpu._kernels.neighbors.distances import power_sums, scan_cost
from scrygpu._kernels.products.padding import padded_zeros, read_padded
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.profile import running_op
from scrygpu._runtime.program import Device, HostArray, Program

# The shares of the promised 1e-5 that casting the input and underflow may use on a GPU.
_CAST_TOLERANCE = 1e-6
_UNDERFLOW_TOLERANCE = 1e-7
# A GPU's pow errs by a few places of the logarithm, so it serves only distances this near to 1.
_POW_RANGE = 2.0**16
_MEASURE_ALL = 2**18
_GPU_BLOCK = 2**23


def distance_costs(metric: Metric, queries: int, rows: int, width: int) -> tuple[Cost, Cost]:
    """Return the cost of :func:`distance_matrix` on a GPU, and on the CPU."""
    cost = scan_cost(queries, rows, width)
    moved = Cost(transfer_bytes=4 * ((queries + rows) * width + queries * rows), readbacks=1)
    # The CPU multiplies in float64, or goes without BLAS.
    return cost + moved, cost.on_cpu(8) * (1 if metric.p == 2 else MEASURING_COST / 4)


def check_matrix_fits(queries: int, rows: int, dtype: DTypeLike) -> None:
    """Raise MemoryError, in the running call's name, if such a matrix cannot fit in memory."""
    what = f"a {queries:,} x {rows:,} matrix of {np.dtype(dtype)}"
    check_result_fits(running_op.get(), what, queries * rows * np.dtype(dtype).itemsize)


def distance_matrix(
    device: Device, metric: Metric, X: Matrix, Y: Matrix, dtype: DTypeLike
) -> HostArray:
    """Return the distances from each row of ``X`` to each of ``Y``, which are finite."""
    check_matrix_fits(len(X), len(Y), dtype)
    if not (X.size and Y.size):
        return np.zeros((len(X), len(Y)), dtype)
    out = np.empty((len(X), len(Y)), dtype)
    if device.is_gpu:
        queries, rows = metric.embed(X, as_queries=True), metric.embed(Y, as_queries=False)
        gpu, most = cast(GpuDevice, device), min(_GPU_BLOCK, max(out.size, queries.size, rows.size))
        largest_that_fits(lambda size: _on_gpu(gpu, metric, queries, rows, out, size), most)
    else:
        left = on_host(X) if metric.cosine else np.asarray(X)
        right = left if X is Y else on_host(Y) if metric.cosine else np.asarray(Y)
        by_products = metric.p == 2 and out.size * X.shape[1] > _MEASURE_ALL
        # One row is measured against the others in the time that their norms would take.
        by_products &= metric.cosine or min(out.shape) > 1
        fill_on_host(metric, left, right, out, by_products=by_products)
    if X is Y:
        np.fill_diagonal(out, 0)
    return out


def _on_gpu(
    gpu: GpuDevice, metric: Metric, queries: Matrix, rows: Matrix, out: HostArray, size: int
) -> None:
    """Fill ``out``, with no buffer of more than about ``size`` numbers. ``rows`` go up once."""
    features = rows.shape[1]
    width = min(len(rows), max(1, size // max(features, min(len(queries), math.isqrt(size)))))
    height = min(len(queries), max(1, size // max(features, width)))
    result = padded_zeros(gpu, (height, width))
    # Differences of float32 numbers cancel exactly, so centring them could only add error.
    exact = all(np.can_cast(x.dtype, np.float32) for x in (queries, rows))
    centred = not (exact or isinstance(queries, DeviceMatrix) or isinstance(rows, DeviceMatrix))
    scaler = Scaler(metric, rows, np.float32, centred=centred)
    queries, left, left_least = _place(gpu, scaler, queries, height, exact)
    rows, right, right_least = _place(gpu, scaler, rows, width, exact)
    for across, b in right.blocks(width):
        for down, a in left.blocks(height):
            block, program = result[: a.shape[0]], Program(gpu)
            power_sums(program, metric.p, a, b, block[:, : b.shape[0]])
            program.run()
            sums = read_padded(gpu, block)[0][:, : b.shape[0]]
            doubtful = below(sums, left_least[down], right_least[across])
            # A scale other than one may take the distances out of float32's range on the way back.
            sums = sums.astype(out.dtype if scaler.scale == 1 else np.float64, copy=False)
            with np.errstate(over="ignore"):
                out[down, across] = _finish(scaler, sums, doubtful, queries, rows, (down, across))


def _place(
    gpu: GpuDevice, scaler: Scaler, X: Matrix, window: int, exact: bool
) -> tuple[Matrix, DeviceRows, HostArray]:
    """Return ``X`` to measure from, its scaled rows, and their ``_least``, filled as they load."""
    if scaled := scale_on_gpu(gpu, scaler, X):
        return X, DeviceRows(gpu, scaled[0]), _least(scaler, X.shape[1], exact, scaled[1], False)
    values, least = on_host(X), np.empty(len(X))

    def load(rows: Picked) -> list[HostArray]:
        coordinates, sizes, far = scaler.coordinates(values[rows])
        least[rows] = _least(scaler, X.shape[1], exact, sizes, far)
        return [coordinates]

    return values, DeviceRows(gpu, values, window, load), least


def _least(scaler: Scaler, width: int, exact: bool, sizes: HostArray, far: Any) -> HostArray:
    """Return, for each row, the least power sum that it leaves trustworthy."""
    p = scaler.metric.p
    lengths = np.sqrt(sizes) if p == 2 else sizes
    # The cast moves a row by 2**-24 of its length, and the pair's other row by no more than twice.
    least = ((not exact) * 2**-23 * lengths / _CAST_TOLERANCE) ** (1 if p == math.inf else p)
    underflow = width * float(np.finfo(np.float32).tiny) / _UNDERFLOW_TOLERANCE
    if p not in (1, 2, math.inf):
        least, far = least + _POW_RANGE**-p, far | (lengths > _POW_RANGE / 2)
    return np.where(far, np.inf, least + underflow)


def _finish(
    scaler: Scaler, sums: HostArray, doubtful: Any, X: Matrix, Y: Matrix, block: tuple[slice, slice]
) -> HostArray:
    """Turn a block's sums into distances, and measure the doubtful ones again."""
    (i, j), (down, across) = doubtful, block
    sums[i, j] = 0
    distances = scaler.metric.from_power_sums(sums, scaler.scale)
    distances[i, j] = scaler.metric.between_pairs(X, i + down.start, Y, j + across.start)
    return distances
