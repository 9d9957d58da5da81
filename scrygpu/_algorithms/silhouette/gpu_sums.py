"""Sums distances by cluster on a GPU. Float64 decides the rows that are beyond float32's reach."""

import math

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import sample_of
from scrygpu._algorithms.silhouette.clusters import Clusters, exponent_of
from scrygpu._algorithms.silhouette.host_sums import means_on_host
from scrygpu._dispatch.rows import DeviceRows, Picked
from scrygpu._kernels.silhouette.sums import (
    FORMS,
    LOW_SCALE,
    Clustered,
    add_cluster_sums,
    lane_length,
    sums_cost,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, largest_that_fits
from scrygpu._runtime.program import HostArray, Program

_QUERIES = 2**14
_LANES = 128
# Coordinates are scaled to below these powers of two, so that no sum of squares can overflow.
_TOP, _TOP_OF_SQUARED = 52, 38
# The share of the promised 1e-6 that splitting the coordinates and underflow may use.
_TOLERANCE = 2e-8
_TOO_WIDE_A_RANGE = "the distances span more than float32 holds; remove outliers to use the GPU"


def gpu_cost(metric: Metric, X: HostArray) -> Cost:
    rows, is_exact = len(X), np.can_cast(X.dtype, np.float32) and not metric.cosine
    depth = X.shape[1] * (1 if is_exact else 2)
    moved = Cost(transfer_bytes=4 * rows * (depth + 6), readbacks=ceil_div(rows, _QUERIES))
    return sums_cost(rows, rows, depth) + moved + Cost(host_seconds=4e-9 * rows * depth)


def why_float64(metric: Metric) -> str | None:
    if metric.p in FORMS:
        return None
    return f"p={metric.p:g} needs float64 to be within 1e-6; p=1, 2 or inf can use the GPU"


def means_on_gpu(gpu: GpuDevice, clusters: Clusters) -> tuple[HostArray, HostArray]:
    """Return each row's mean distances to its own and the nearest other cluster, on any scale."""
    points = _Points(clusters)
    states = largest_that_fits(lambda window: _scan(gpu, points, window), len(clusters))
    within, nearest = clusters.mean_within(states[:, 3]), states[:, 2]
    reach = np.maximum(within, nearest) ** (0.5 if clusters.metric.squared else 1)
    doubtful = np.flatnonzero((reach * _TOLERANCE < points.errors) & ~clusters.scores_zero)
    if 2 * len(doubtful) > len(clusters):
        raise PrecisionLost(_TOO_WIDE_A_RANGE, by_design=True)
    if len(doubtful):
        within[doubtful], nearest[doubtful] = means_on_host(clusters, doubtful)
    return within, nearest


class _Points:
    """Coordinates as a GPU takes them: float32 as it is, and float64 centred and in two parts."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters, values = clusters, clusters.values
        self.split = values.dtype == np.float64
        self.shape = len(values), values.shape[1] * (1 + self.split)
        self._centre = np.median(sample_of(values, 63), axis=0) if self.split else 0
        extremes = np.array([values.min(axis=0), values.max(axis=0)]) - self._centre
        top = _TOP_OF_SQUARED if clusters.metric.squared else _TOP
        self._shift = top - exponent_of(extremes)
        # Each square may be flushed to zero.
        self._underflow = math.sqrt(values.shape[1] * 2.0**-126)
        self.errors = np.empty(len(values))
        """How far each row's distances may be moved, beyond their relative rounding."""

    def load(self, rows: Picked) -> tuple[HostArray, HostArray]:
        clusters = self.clusters
        coordinates = np.ldexp(clusters.values[rows] - self._centre, self._shift)
        self.errors[rows] = self._underflow
        if self.split:
            self.errors[rows] += 2.0**-46 * np.linalg.norm(coordinates, clusters.metric.p, axis=1)
            parts = np.empty((*coordinates.shape, 2), np.float32)
            parts[..., 0] = coordinates
            parts[..., 1] = (coordinates - parts[..., 0]) / LOW_SCALE
            coordinates = parts.reshape(len(parts), -1)
        labels = clusters.labels[rows]
        return coordinates, np.column_stack([clusters.ends[labels], clusters.sizes[labels]])


def _scan(gpu: GpuDevice, points: _Points, window: int) -> HostArray:
    """Return every row's final state, with ``window`` rows on the GPU at a time."""
    (count, depth), metric = points.shape, points.clusters.metric

    def allocate() -> DeviceRows:
        return DeviceRows(gpu, points, window, points.load, [((2,), np.int32)])

    rows = allocate()
    queries = rows if rows.is_resident else allocate()
    lane, height = lane_length(count, depth), min(window, _QUERIES)
    lanes = min(_LANES, ceil_div(window, lane))
    summaries, states = gpu.empty((lanes, height, 4)), gpu.empty((height, 4))
    out = np.empty((count, 4))
    for own in map(Clustered._make, queries.blocks(height)):
        for other in map(Clustered._make, rows.blocks(lanes * lane)):
            program = Program(gpu)
            add_cluster_sums(
                program,
                own,
                other,
                summaries,
                states,
                p=metric.p,
                takes_root=metric.p == 2 and not metric.squared,
                split=points.split,
                lane=lane,
            )
            program.run()
        out[own.rows] = gpu.read(states[: own.coordinates.shape[0]])[0]
    return out
