"""Puts scaled rows on a GPU, or scales them there if they lie on it already."""

import math

import numpy as np

from scrygpu._algorithms.neighbors.matrix import Matrix, on_host
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows, Picked
from scrygpu._kernels.arrays.copy import gather_rows
from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import single, typed
from scrygpu._kernels.neighbors.distances import DevicePoints, power_sums
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import HostArray, Program

# Allocated with the rows and then let go, so that they never take all the room to work in.
_WORKING_SHARE = 0.25
# A GPU may round a norm twice as badly as the host does.
_GPU_NORM_ERROR = 1.5


def scaled_rows(gpu: GpuDevice, scaler: Scaler, X: Matrix) -> DeviceRows:
    """Return ``X``, scaled, with as many rows at a time as fit.

    Its blocks are (rows, coordinates, terms). The last two make a ``DevicePoints``.
    """
    columns = [((2,), np.float32)]
    if scaled := scale_on_gpu(gpu, scaler, X):
        terms = np.column_stack(scaler.error_terms(scaled[1], False, _GPU_NORM_ERROR))
        return DeviceRows(gpu, scaled[0], None, lambda rows: (None, terms[rows]), columns)
    values = on_host(X)

    def load(rows: Picked) -> tuple[HostArray, HostArray]:
        points = scaler.points(values[rows])
        return points.coordinates, points.terms

    def allocate(window: int) -> DeviceRows:
        rows = DeviceRows(gpu, values, window, load, columns)
        gpu.empty((max(1, int(rows.shards[0].shape[0] * _WORKING_SHARE)), rows.width + 2))
        return rows

    return largest_that_fits(allocate, len(X))


def scaled_batch(
    gpu: GpuDevice, scaler: Scaler, X: Matrix, part: slice
) -> tuple[DevicePoints, HostArray]:
    """Return ``X[part]``, which must fit in one binding, scaled, and those points' ``low``."""
    if scaled := scale_on_gpu(gpu, scaler, X, np.arange(part.start, part.stop)):
        values: Matrix = scaled[0]
        terms = scaler.error_terms(scaled[1], False, _GPU_NORM_ERROR)
    else:
        points = scaler.points(X[part])
        values, terms = points.coordinates, [points.low, points.slack]
    ((_, coordinates),) = DeviceRows(gpu, values).blocks()
    return DevicePoints(coordinates, gpu.put(np.column_stack(terms))), terms[0]


def scale_on_gpu(
    gpu: GpuDevice, scaler: Scaler, X: Matrix, order: HostArray | None = None
) -> tuple[DeviceMatrix, HostArray] | None:
    """Return the coordinates and norms of rows that lie on ``gpu``, as ``Scaler.coordinates`` does.

    None means that they are elsewhere, or that only the host can scale them.
    """
    centre, p = scaler.centre, scaler.metric.p
    if not (isinstance(X, DeviceMatrix) and X.gpu is gpu) or scaler.scale != 1:
        return None
    if p not in (1, 2, math.inf) or (centre is not None and (centre != np.float32(centre)).any()):
        return None
    if order is None and centre is not None:
        order = np.arange(len(X))  # the caller's rows are not ours to change
    program, shards = Program(gpu), DeviceRows(gpu, X).shards
    try:
        if order is not None:
            X = DeviceMatrix(gpu, gpu.large_zeros((len(order), X.shape[1]), np.float32))
        sums, origin = gpu.empty((len(X), 1)), gpu.zeros((1, X.shape[1]))
    except DeviceMemoryError:
        return None
    for rows, block in DeviceRows(gpu, X).blocks():
        if order is not None:
            gather_rows(program, shards, gpu.put(order[None, rows]), block[None])
        if centre is not None:
            formula = single("subtract", 2)
            steps = typed(formula, ("float32", "float32"))
            elementwise(program, formula, steps, [block, gpu.put(centre)], [block])
        power_sums(program, p, block, origin, sums[rows])
    program.run()
    sizes = gpu.read(sums)[0][:, 0].astype(np.float64)
    return None if scaler.is_far(sizes).any() else (X, sizes)
