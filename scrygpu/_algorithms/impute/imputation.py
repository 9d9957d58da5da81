"""Fills each missing value with a weighted mean of the nearest rows that have that feature."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from scrygpu._algorithms.impute.gaps import Gaps, Nearest
from scrygpu._algorithms.impute.gpu_scan import GpuScan, gpu_cost
from scrygpu._algorithms.impute.host_scan import HostScan, host_cost
from scrygpu._algorithms.neighbors.copies import originals_of
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, HostArray

Weights = str | Callable[[HostArray], HostArray | None] | None

_ENTRIES = 2**22
# Fewer queries do not repay a search for equal rows.
_WORTH_GROUPING = 64
# Differences of larger values could overflow.
_LARGEST = 2.0**1000


def costs(queries: int, gaps: int, rows: int, width: int, k: int) -> tuple[Cost, Cost]:
    """Return the cost of :func:`impute` on a GPU, and on the CPU."""
    shared = Cost(host_seconds=gaps * k * (1e-7 + 2e-9 * width) + 1e-8 * (queries + rows) * width)
    on_gpu, on_cpu = gpu_cost(queries, gaps, rows, width, k), host_cost(queries, gaps, rows, width)
    return on_gpu + shared, on_cpu + shared


def impute(
    device: Device, table: HostArray, queries: HostArray, k: int, weights: Weights, features: int
) -> HostArray:
    """Return ``queries`` with their NaNs filled from ``table``, which has a value in each column.

    A distance is the root of ``features`` times the mean squared difference over shared features.
    Ties go to the earlier row, and a gap whose donors share no feature gets the column's mean.
    """
    largest = max(max(np.nanmax(x, initial=0), -np.nanmin(x, initial=0)) for x in (table, queries))
    if float(largest) > _LARGEST:
        table, queries = (np.ldexp(x, -24, dtype=np.float64) for x in (table, queries))
        return np.ldexp(impute(device, table, queries, k, weights, features), 24)
    donors, copies = table, slice(None)
    if len(queries) >= _WORTH_GROUPING:
        donors = _without_spare_copies(table, k)
        firsts, copies = np.unique(_originals(queries), return_inverse=True)  # type: ignore[assignment]
        queries = queries[firsts]
    k = min(k, len(donors))
    scan = GpuScan(cast(GpuDevice, device), donors, k) if device.is_gpu else HostScan(donors, k)
    filled = queries.astype(np.float64)
    widest = int(np.isnan(queries).sum(axis=1).max())
    for part in spans(len(queries), max(1, _ENTRIES // (widest * k))):
        gaps = Gaps.of(queries[part])
        nearest = scan.nearest(gaps)
        nearest.distances[...] *= math.sqrt(features)
        values = _averages(donors, gaps.columns, nearest, weights)
        if (lonely := np.isnan(nearest.distances[:, 0])).any():
            columns, places = np.unique(gaps.columns[lonely], return_inverse=True)
            values[lonely] = np.nanmean(table.T[columns].astype(np.float64), axis=1)[places]
        filled[part][gaps.rows, gaps.columns] = values
    return filled[copies]


def _originals(rows: HostArray) -> HostArray:
    """Return for each row the first that has its values and its gaps."""
    missing = np.isnan(rows)
    return originals_of(np.hstack([np.where(missing, 0, rows), missing]))


def _without_spare_copies(table: HostArray, k: int) -> HostArray:
    """Keep only the first k of equal rows, since the others lose every tie."""
    originals = _originals(table)
    order = np.argsort(originals, kind="stable")
    spare = order[k:][originals[order[k:]] == originals[order[:-k]]]
    return np.delete(table, spare, axis=0) if len(spare) else table


def _averages(
    table: HostArray, columns: HostArray, nearest: Nearest, weights: Weights
) -> HostArray:
    donors, distances = nearest
    if callable(weights):
        donors, shares = _called(weights, table, columns, nearest)
    elif weights == "distance":
        # Relative to the nearest, so that none overflows. Rows at no distance share all the weight.
        with np.errstate(invalid="ignore", under="ignore"):
            shares = np.where(distances == 0, 1, distances[:, :1] / distances)
    else:
        shares = np.where(donors < 0, 0.0, 1.0)
    shares[np.isnan(shares)] = 0
    values = np.where(donors < 0, 0, table[donors, columns[:, None]])
    sums, totals = np.einsum("ij,ij->i", shares, values), shares.sum(axis=1)
    return np.asarray(np.divide(sums, totals, out=sums, where=totals != 0))


def _called(
    weights: Callable[[HostArray], HostArray | None],
    table: HostArray,
    columns: HostArray,
    nearest: Nearest,
) -> tuple[HostArray, HostArray]:
    """Return donors and their weights, from one call for each column.

    The function sees as many donors as the column has, up to k. Those that share no feature with
    the query come last, at a distance of NaN, and it may give them a weight too.
    """
    donors, shares = nearest.donors.copy(), np.zeros(nearest.donors.shape)
    found = np.flatnonzero(donors[:, 0] >= 0)
    found = found[np.argsort(columns[found], kind="stable")]
    for gaps in np.split(found, np.flatnonzero(np.diff(columns[found])) + 1) if len(found) else ():
        first = np.flatnonzero(~np.isnan(table[:, columns[gaps[0]]]))[: donors.shape[1]]
        for gap in gaps[donors[gaps, len(first) - 1] < 0]:
            own = donors[gap, : len(first)]
            own[own < 0] = np.setdiff1d(first, own)[: np.count_nonzero(own < 0)]
        distances = nearest.distances[gaps, : len(first)]
        given = weights(distances)
        shares[gaps, : len(first)] = ~np.isnan(distances) if given is None else given
    return donors, shares
