"""Assigns and scores dense rows on the CPU, by scikit-learn's loops wherever those are right."""

import numpy as np

from scrygpu._algorithms.kmeans import conditioning
from scrygpu._algorithms.kmeans.nearest import nearest_centres
from scrygpu._compat.kmeans_starts import private
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

_CENTRED = 2**18
_LINE = 256
_WIDENED = 2**16
_PIECES_PER_TASK = 32
# Our threads share the cores with OpenMP's, which spin for some milliseconds after assigning.
_WORTH_THREADS = 2**22


def labels_on_host(X: HostArray, centres: HostArray, threads: int) -> HostArray:
    may_vet = X.dtype == centres.dtype and conditioning.is_worth_vetting(len(X), len(centres))
    if not (may_vet and (usable := conditioning.centres_for_products(centres))):
        return nearest_centres(X, centres)
    numbers, origin = usable

    def assign(rows: HostArray, points: HostArray) -> HostArray:
        ones = np.ones(len(rows), rows.dtype)
        return np.asarray(private.labels(rows, ones, points, threads, return_inertia=False))

    if origin is None:
        labels = assign(X, centres[numbers])
    else:
        labels, most = np.empty(len(X), np.int32), min(len(X), _CENTRED // X.shape[1])
        # In long lines, because NumPy is slow to start on each short one.
        origins, points = np.tile(origin, (_LINE, 1)).reshape(-1), centres[numbers] - origin
        room = np.zeros((ceil_div(most, _LINE), len(origins)))
        for part in spans(len(X), most):
            rows = room.reshape(-1, X.shape[1])[: part.stop - part.start]
            rows[...] = X[part]
            room -= origins
            labels[part] = assign(rows, points)
    return labels if len(numbers) == len(centres) else numbers.astype(np.int32)[labels]


def inertia_on_host(
    X: HostArray, weights: HostArray, centres: HostArray, labels: HostArray
) -> float:
    """Return the inertia in float64. Pieces are added in order, whatever the number of threads."""
    wide = centres.astype(np.float64, copy=False)
    pieces = list(spans(len(X), max(1, _WIDENED // X.shape[1])))

    def add_up(task: slice) -> float:
        total = 0.0
        for part in pieces[task]:
            rows = np.ascontiguousarray(X[part], np.float64)
            total += private.dense_inertia(rows, weights[part], wide, labels[part], 1)
        return total

    threads = 1 if X.size < _WORTH_THREADS else None
    return sum(parallel_map(add_up, spans(len(pieces), _PIECES_PER_TASK), threads))
