"""The histograms from which gradient-boosted trees find their splits."""

import math
import operator
from typing import Any, cast

import numpy as np

from scrygpu._kernels.histogram import (
    REQUEST,
    SUMS,
    PackedBins,
    add_histograms,
    histogram_cost,
    histogram_numpy,
    shift_for,
    words_of,
)
from scrygpu._placement import Job, place_and_build
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray, Program

Histograms = tuple[HostArray, HostArray, HostArray]


def histogram(
    binned: Any,
    gradients: Any,
    hessians: Any,
    rows: Any = None,
    n_bins: int = 256,
    *,
    device: str = "auto",
) -> Any:
    """Sum gradients and hessians, and count rows, for each feature and bin.

    A GPU rounds each value to float32, then to a step of at most 2**-59 times the largest one
    times the number of rows, and adds them exactly. So its sums do not depend on the rows' order.

    Parameters
    ----------
    binned : integer array of shape (n_rows, n_features)
        Bin numbers, below ``n_bins``.
    gradients, hessians : arrays of shape (n_rows,)
    rows : integer array, optional
        The rows to add up, which may repeat. By default, all.
    n_bins : int, from 1 to 256
    device : {"auto", "cpu", "gpu", "gpu:N"}

    Returns
    -------
    gradient_sums, hessian_sums, counts : arrays of shape (n_features, n_bins)
        The sums are float64 and the counts int64.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.histogram([[0], [1], [1]], [1.0, 2.0, 4.0], [1.0, 1.0, 0.5], n_bins=2)
    (array([[1., 6.]]), array([[1. , 1.5]]), array([[1, 2]]))
    """
    bins = operator.index(n_bins)
    table, *pair = _checked(
        np.asarray(binned), np.asarray(gradients), np.asarray(hessians), rows, bins
    )
    cost = histogram_cost(*table.shape)
    cost += Cost(transfer_bytes=table.size + 8 * len(table), readbacks=1)
    job = Job("histogram", "histogram", cost, cpu_slowness=3, host_seconds=table.size * 1e-9)
    if any(values.dtype.itemsize > 4 for values in pair):
        job.prefers_cpu = "float64 stays float64, which a GPU does not have"

    def compute(on: Device) -> Histograms:
        if not on.is_gpu or table.size == 0:
            return histogram_numpy(table, pair[0], pair[1], bins)
        return _on_gpu(cast(GpuDevice, on), table, pair, bins)

    return place_and_build(job, device, compute)


def _checked(
    binned: HostArray, gradients: HostArray, hessians: HostArray, rows: Any, bins: int
) -> list[HostArray]:
    """Return the three operands for the chosen rows."""
    if not 1 <= bins <= 256:
        raise ValueError(f"histogram: n_bins must be from 1 to 256, got {bins}.")
    if binned.dtype.kind not in "iub":
        raise TypeError(f"histogram: binned must hold integers, got {binned.dtype}.")
    if binned.ndim != 2 or not gradients.shape == hessians.shape == binned.shape[:1]:
        raise ValueError(
            "histogram: binned must be (rows, features), and gradients and hessians (rows,), got "
            f"{binned.shape}, {gradients.shape} and {hessians.shape}."
        )
    if rows is not None:
        rows = np.asarray(rows)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise TypeError(
                f"histogram: rows must list integers, got {rows.dtype} of shape {rows.shape}."
            )
        if rows.size and not -len(binned) <= int(rows.min()) <= int(rows.max()) < len(binned):
            raise IndexError(
                f"histogram: rows span {rows.min()} to {rows.max()}, but binned has {len(binned)}."
            )
        binned, gradients, hessians = (
            x[rows.astype(np.intp)] for x in (binned, gradients, hessians)
        )
    if binned.size and not 0 <= int(binned.min()) <= int(binned.max()) < bins:
        raise ValueError(
            f"histogram: binned goes from {binned.min()} to {binned.max()}, but n_bins is {bins}."
        )
    for name, values in (("gradients", gradients), ("hessians", hessians)):
        if values.dtype.kind not in "fiub":
            raise TypeError(f"histogram: {name} must be real numbers, got {values.dtype}.")
        if not np.isfinite(values).all():
            raise ValueError(
                f"histogram: {name} has NaN or infinity, which fixed point cannot hold."
            )
    return [binned, gradients, hessians]


def _on_gpu(gpu: GpuDevice, binned: HostArray, pair: list[HostArray], bins: int) -> Histograms:
    # Scaling by a power of two brings any finite values into float32's range, and rounds nothing.
    derivatives, exponents, shifts = np.empty((len(binned), 2), np.float32), [], []
    for column, given in enumerate(pair):
        values = given.astype(np.float64)
        exponents.append(math.frexp(np.abs(values).max())[1])
        derivatives[:, column] = np.ldexp(values, -exponents[-1])
        # From the largest value and the count, which no order of the rows can change.
        shifts.append(shift_for(len(values)))

    def some_features(count: int) -> HostArray:
        parts = (binned[:, part] for part in spans(binned.shape[1], count))
        return np.concatenate([_sums(gpu, part, derivatives, shifts, bins) for part in parts])

    sums = largest_that_fits(some_features, binned.shape[1])
    gradient, hessian = (
        np.ldexp(sums[name], exponent - shift)
        for name, exponent, shift in zip(("gradient", "hessian"), exponents, shifts, strict=True)
    )
    return gradient, hessian, sums["count"].astype(np.int64)


def _sums(
    gpu: GpuDevice, binned: HostArray, derivatives: HostArray, shifts: list[int], bins: int
) -> HostArray:
    count, features = binned.shape

    def add_up(window: int) -> HostArray:
        totals = gpu.zeros((1, features, bins, words_of(SUMS)), np.int32)
        table, pairs = PackedBins(gpu, window, features), gpu.empty((window, 2))
        request, program = gpu.empty((words_of(REQUEST),), np.int32), Program(gpu)
        add_histograms(program, table, pairs, request, request, totals, usual_rows=window)
        for part in spans(count, window):
            size = part.stop - part.start
            table.write(binned[part])
            gpu.write(pairs[:size], derivatives[part])
            gpu.write(request, np.array([(shifts, 1, 0, (size, 0))], REQUEST).view("<i4"))
            program.run()
        return gpu.read(totals)[0].view(SUMS)[0, ..., 0]

    rows_per_submit = int(SUBMIT_SECONDS * 1e6 / gpu.rates.seconds(histogram_cost(1e6, features)))
    return largest_that_fits(add_up, min(count, max(1, rows_per_submit)), min(count, 256))
