"""The histograms from which gradient-boosted trees find their splits."""

import math
from typing import Any

import numpy as np

from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import Op, Route, refusal, stays_as_it_is
from scrygpu._kernels.trees.histogram import (
    REQUEST,
    SUMS,
    PackedBins,
    add_histograms,
    histogram_cost,
    histogram_numpy,
    histogram_of_arrays,
    shift_for,
    words_of,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu.ops._array import Array
from scrygpu.ops._indexing import check_range, take
from scrygpu.ops._operands import (
    Input,
    as_integers,
    as_operand,
    as_reals,
    shape_error,
    whole_number,
)
from scrygpu.ops._run import Output, Plan, Split, is_plainly_for_cpu, run

_OP = "histogram"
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
        NumPy's are float64 and int64, and an Array's float32 and int32.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.histogram([[0], [1], [1]], [1.0, 2.0, 4.0], [1.0, 1.0, 0.5], n_bins=2)
    (array([[1., 6.]]), array([[1. , 1.5]]), array([[1, 2]]))
    """
    bins = whole_number(_OP, "n_bins", n_bins)
    operands = _checked(binned, gradients, hessians, rows, bins)
    if any(isinstance(x, Array) for x in operands.values()):
        return _resident(operands, bins, device)
    table, *pair = operands.values()
    cost = histogram_cost(*table.shape)
    if is_plainly_for_cpu(device, cost.flops, "histogram"):
        return histogram_numpy(table, pair[0], pair[1], bins)
    moved = table.size + 8 * len(table)
    trip = Cost(transfer_bytes=moved, readbacks=1, host_seconds=table.size * 1e-9)

    def compute(on: Any) -> Histograms:
        if on.is_gpu and table.size:
            return _on_gpu(on, table, pair, bins)
        return histogram_numpy(table, pair[0], pair[1], bins)

    is_wide = any(values.dtype.itemsize > 4 for values in pair)
    refused = refusal(slower=stays_as_it_is("float64") if is_wide else None)
    routes = [Route("gpu", cost + trip, compute, refusal=refused), Route("cpu", cost * 3, compute)]
    return execute(Op(_OP, "histogram"), routes, device)[0]


def _checked(
    binned: Input, gradients: Input, hessians: Input, rows: Any, bins: int
) -> dict[str, Any]:
    """Return the three operands for the chosen rows."""
    if not 1 <= bins <= 256:
        raise ValueError(f"histogram: n_bins must be from 1 to 256, got {bins}.")
    table = as_operand(_OP, "binned", binned)
    if table.dtype.kind not in "iub":
        raise TypeError(f"histogram: binned must hold integers, got {table.dtype}.")
    pair = {k: as_reals(_OP, k, x) for k, x in (("gradients", gradients), ("hessians", hessians))}
    operands: dict[str, Any] = {"binned": table} | pair
    if table.ndim != 2 or any(x.shape != table.shape[:1] for x in pair.values()):
        raise shape_error(_OP, operands, "binned must be (rows, features), and the others (rows,)")
    if rows is not None:
        rows = as_integers(_OP, "rows", rows)
        if rows.ndim != 1:
            raise TypeError(f"histogram: rows must list integers, but has shape {rows.shape}.")
        check_range(_OP, "rows", rows, range(-len(table), len(table)))
        for name, x in operands.items():
            on_host = not isinstance(x, Array) and not isinstance(rows, Array)
            operands[name] = x[rows.astype(np.intp)] if on_host else take(x, rows, 0)
    check_range(_OP, f"binned, with n_bins={bins},", operands["binned"], range(bins), ValueError)
    for name in pair:
        if isinstance(operands[name], np.ndarray) and not np.isfinite(operands[name]).all():
            raise ValueError(f"histogram: {name} has NaN or infinity, which no sum can hold.")
    return operands


def _resident(operands: dict[str, Any], bins: int, device: str) -> Any:
    rows, features = operands["binned"].shape

    def in_halves(middle: int, gpu: str) -> Any:
        first, second = (
            _resident({name: x[half] for name, x in operands.items()}, bins, gpu)
            for half in (slice(middle), slice(middle, None))
        )
        return tuple(a + b for a, b in zip(first, second, strict=True))

    def plan() -> Plan:
        return Plan(
            lambda program, _, *tensors: histogram_of_arrays(program, tensors[:3], tensors[3:]),
            list(zip(operands.values(), (".f", ".", "."), strict=True)),
            [Output((features, bins), dtype, "f.") for dtype in (np.float32, np.float32, np.int32)],
            Split(rows, in_halves, first=rows > features * bins),
        )

    return run(_OP, device, operands, lambda *xs: histogram_numpy(xs[0], xs[1], xs[2], bins), plan)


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
