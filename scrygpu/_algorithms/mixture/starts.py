"""The mixtures that EM starts from."""

from collections import deque
from typing import Any

import numpy as np

from scrygpu._algorithms.kmeans.conditioning import without_far_offsets
from scrygpu._algorithms.kmeans.lloyd import lloyd
from scrygpu._algorithms.kmeans.passes import GpuPasses, Passes
from scrygpu._algorithms.kmeans.seeding import choose_seeds
from scrygpu._algorithms.kmeans.sums import mean_variance
from scrygpu._algorithms.mixture.host_passes import HostPasses
from scrygpu._algorithms.mixture.model import EXTRA_COUNT, Moments
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, HostArray

KMEANS_MAX_ITER, _KMEANS_TOL = 300, 1e-4
_ROWS_AT_ONCE = 4096


class KMeansStarts:
    """Draws as scikit-learn's k-means does in float64. A GPU gets X once for all the draws."""

    def __init__(self, device: Device, X: Any, count: int) -> None:
        rows, self._count, self._weights = without_far_offsets(X)[0], count, np.ones(len(X))
        on_gpu = device.is_gpu
        self._passes = GpuPasses(device, rows, count, seeding=True) if on_gpu else Passes(rows)

    def seeds(self, random: np.random.RandomState) -> HostArray:
        return np.array(choose_seeds(self._passes, self._weights, self._count, random))

    def labels(self, random: np.random.RandomState) -> HostArray:
        passes = self._passes
        centres = passes.X[self.seeds(random)].astype(np.float64)
        tolerance = _KMEANS_TOL * mean_variance(passes.X)
        deque(lloyd(passes, self._weights, centres, KMEANS_MAX_ITER, tolerance), maxlen=0)
        return passes.labels


def moments_of_shares(X: HostArray, kind: str, shares: HostArray, ridge: float) -> Moments:
    """Return the moments under responsibilities that have a row for each of X's."""
    return HostPasses(X, kind, shares.shape[1]).moments(np.ascontiguousarray(shares.T), ridge)


def moments_of_labels(
    X: HostArray, kind: str, labels: HostArray, count: int, ridge: float
) -> Moments:
    shares = np.zeros((count, len(X)))
    shares[labels, np.arange(len(X))] = 1
    return HostPasses(X, kind, count).moments(shares, ridge)


def moments_of_rows(X: HostArray, kind: str, rows: HostArray) -> Moments:
    """Return the moments of components that hold one row each."""
    means, (count, width) = X[rows].astype(np.float64), (len(rows), X.shape[1])
    shape = {"full": (count, width, width), "tied": (1, width, width)}.get(kind, means.shape)
    scatters = np.zeros(shape)
    if kind == "tied":
        # scikit-learn takes the means' squares from those of all rows, also the unassigned ones.
        others = np.delete(np.arange(len(X)), rows)
        for part in spans(len(others), _ROWS_AT_ONCE):
            block = X[others[part]].astype(np.float64, copy=False)
            scatters += block.T @ block
    elif kind != "full":
        # Its extra count leaves these too, which beside the ridge can turn the first E step.
        scatters = means**2 / (1 + EXTRA_COUNT) - (means / (1 + EXTRA_COUNT)) ** 2
    return Moments(np.ones(count), means, scatters)
