"""Whole distance matrices. An entry that the fast form may have spoilt is measured again."""

import math

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.neighbors.frame import Frame
from scrygpu._algorithms.neighbors.host_scan import MEASURING_COST
from scrygpu._algorithms.neighbors.index import gpu_problem
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._dispatch.legacy import Job, place_and_build
from scrygpu._kernels.neighbors.distances import power_sums, scan_cost
from scrygpu._kernels.products.padding import padded_zeros, read_padded, write_padded
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import check_result_fits, parallel_map
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray, Program

# The shares of the promised 1e-5 that casting the input and underflow may use on a GPU.
_CAST_TOLERANCE = 1e-6
_UNDERFLOW_TOLERANCE = 1e-7
# A GPU's pow errs by a few places of the logarithm, so it serves only distances this near to 1.
_POW_RANGE = 2.0**16
# The proven relative error on the CPU, by the size of the output's dtype.
_HOST_TOLERANCE = {4: 1e-7, 8: 1e-9}
_MEASURE_ALL = 2**17
_HOST_BLOCK = 2**18
# BLAS's own threads serve this many sooner than ours can start.
_FEW_BLOCKS = 4
_GPU_BLOCK = 2**23


def distance_job(op: str, metric: Metric, queries: int, rows: int, width: int) -> Job:
    moved = Cost(transfer_bytes=4 * ((queries + rows) * width + queries * rows), readbacks=1)
    # The CPU multiplies in float64, or goes without BLAS.
    job = Job(op, "distances", scan_cost(queries, rows, width) + moved, itemsize=8)
    job.unsupported = gpu_problem(metric, width)
    job.cpu_slowness = 1 if metric.p == 2 else MEASURING_COST / 4
    return job


def pairwise(
    op: str, requested: str, metric: Metric, X: HostArray, Y: HostArray, dtype: DTypeLike
) -> HostArray:
    """Place and compute the distances from each row of ``X`` to each of ``Y``, which are finite."""
    out = empty_matrix(op, len(X), len(Y), dtype)
    job = distance_job(op, metric, len(X), len(Y), X.shape[1])
    return place_and_build(job, requested, lambda device: fill_distances(device, metric, X, Y, out))


def check_matrix_fits(op: str, queries: int, rows: int, dtype: DTypeLike) -> None:
    what = f"a {queries:,} x {rows:,} matrix of {np.dtype(dtype)}"
    check_result_fits(op, what, queries * rows * np.dtype(dtype).itemsize)


def empty_matrix(op: str, queries: int, rows: int, dtype: DTypeLike) -> HostArray:
    check_matrix_fits(op, queries, rows, dtype)
    return np.empty((queries, rows), dtype)


def fill_distances(
    device: Device, metric: Metric, X: HostArray, Y: HostArray, out: HostArray
) -> HostArray:
    if out.size == 0 or X.shape[1] == 0:
        out[...] = 0
        return out
    queries, rows = metric.embed(X, as_queries=True), metric.embed(Y, as_queries=False)
    if device.is_gpu:
        most = min(_GPU_BLOCK, max(out.size, queries.size, rows.size))
        largest_that_fits(lambda size: _on_gpu(device, metric, queries, rows, out, size), most)
    else:
        _on_cpu(metric, queries, rows, out, symmetric=X is Y)
    if X is Y:
        np.fill_diagonal(out, 0)
    return out


def _on_cpu(
    metric: Metric, queries: HostArray, rows: HostArray, out: HostArray, *, symmetric: bool
) -> None:
    expanded = metric.p == 2 and out.size * rows.shape[1] > _MEASURE_ALL
    if expanded:
        frame = Frame(metric, rows, np.float64)
        right, right_sizes, right_far = frame.coordinates(rows)
        left, left_sizes, left_far = (
            (right, right_sizes, right_far) if queries is rows else frame.coordinates(queries)
        )
        tolerance = _HOST_TOLERANCE[min(out.itemsize, 8)]
        left_least, right_least = (
            np.where(far, np.inf, (frame.error * sizes + frame.floor) / tolerance)
            for sizes, far in ((left_sizes, left_far), (right_sizes, right_far))
        )

    def fill(block: tuple[slice, slice]) -> None:
        down, across = block
        if expanded:
            a, b = left[down], right[across]
            # Doubling rounds nothing, so the smaller operand can take it.
            a, b = (-2 * a, b) if len(a) < len(b) else (a, -2 * b)
            in_place = out.dtype == np.float64 and len(b) == len(rows)
            sums = np.matmul(a, b.T, out[down] if in_place else None)
            sums += left_sizes[down, None]
            sums += right_sizes[across]
            if symmetric and down == across:
                np.maximum(sums, sums.T, out=sums)
            doubtful = _below(sums, left_least[down], right_least[across])
            values = _finish(metric, frame, sums, doubtful, queries[down], rows[across])
        else:
            values = metric.between_all(queries[down], rows[across])
        with np.errstate(over="ignore"):
            out[down, across] = values  # NumPy skips this if they are there already
            if symmetric and down != across:
                out[across, down] = values.T

    side = math.isqrt(_HOST_BLOCK) // (1 if expanded else 2)
    height = side if symmetric else min(len(queries), side * side // min(len(rows), side))
    width = side if symmetric else side * side // height
    blocks = ((d, a) for d in spans(len(queries), height) for a in spans(len(rows), width))
    todo = [(d, a) for d, a in blocks if not symmetric or d.start <= a.start]
    if expanded and len(todo) <= _FEW_BLOCKS:
        for block in todo:
            fill(block)
    else:
        parallel_map(fill, todo)


def _on_gpu(
    gpu: Device, metric: Metric, queries: HostArray, rows: HostArray, out: HostArray, size: int
) -> None:
    """No buffer holds more than about ``size`` numbers. ``rows`` go up once."""
    features = rows.shape[1]
    width = min(len(rows), max(1, size // max(features, min(len(queries), math.isqrt(size)))))
    height = min(len(queries), max(1, size // max(features, width)))
    a, b, result = (
        padded_zeros(gpu, s) for s in ((height, features), (width, features), (height, width))
    )
    # Differences of float32 numbers cancel exactly, so centring them could only add error.
    exact = all(np.can_cast(x.dtype, np.float32) for x in (queries, rows))
    frame = Frame(metric, rows, np.float32, centred=not exact)
    for across in spans(len(rows), width):
        right, right_least = _for_gpu(frame, rows[across], exact)
        write_padded(gpu, b[: len(right)], right)
        for down in spans(len(queries), height):
            if across.start == 0 or height < len(queries):
                left, left_least = _for_gpu(frame, queries[down], exact)
                write_padded(gpu, a[: len(left)], left)
            block = result[: len(left)]
            program = Program(gpu)
            power_sums(program, metric.p, a[: len(left)], b[: len(right)], block[:, : len(right)])
            program.run()
            sums = read_padded(gpu, block)[0][:, : len(right)]
            doubtful = _below(sums, left_least, right_least)
            # A scale other than one may take the distances out of float32's range on the way back.
            sums = sums.astype(out.dtype if frame.scale == 1 else np.float64, copy=False)
            with np.errstate(over="ignore"):
                out[down, across] = _finish(
                    metric, frame, sums, doubtful, queries[down], rows[across]
                )


def _for_gpu(frame: Frame, values: HostArray, exact: bool) -> tuple[HostArray, HostArray]:
    """Return coordinates, and for each row the least power sum that it leaves trustworthy."""
    coordinates, sizes, far = frame.coordinates(values)
    p = frame.metric.p
    power = 1 if p == math.inf else p
    lengths = np.sqrt(sizes) if p == 2 else sizes
    # The cast moves a row by 2**-24 of its length, and the pair's other row by no more than twice.
    least = 0 if exact else (2**-23 * lengths / _CAST_TOLERANCE) ** power
    underflow = values.shape[1] * float(np.finfo(np.float32).tiny) / _UNDERFLOW_TOLERANCE
    if p not in (1, 2, math.inf):
        least, far = least + _POW_RANGE**-p, far | (lengths > _POW_RANGE / 2)
    return coordinates, np.where(far, np.inf, least + underflow)


def _below(sums: HostArray, left_least: HostArray, right_least: HostArray) -> tuple[HostArray, ...]:
    """Return the places of the sums that are below their row's and column's least, together."""
    # One comparison against the typical column rules out nearly all.
    usual = (
        np.partition(right_least, (len(right_least) * 9) // 10)[(len(right_least) * 9) // 10] * 4
    )
    mask = sums < (left_least + usual)[:, None]
    mask[:, right_least > usual] = True
    i, j = np.divmod(np.flatnonzero(mask), sums.shape[1])
    low = sums[i, j] < left_least[i] + right_least[j]
    return i[low], j[low]


def _finish(
    metric: Metric,
    frame: Frame,
    sums: HostArray,
    doubtful: tuple[HostArray, ...],
    queries: HostArray,
    rows: HostArray,
) -> HostArray:
    i, j = doubtful
    sums[i, j] = 0
    distances = metric.from_power_sums(sums, frame.scale)
    distances[i, j] = metric.between_pairs(queries, i, rows, j)
    return distances
