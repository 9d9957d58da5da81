"""Iterations over all pairs in NumPy, for maps too small to repay loading Numba."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from scrygpu._algorithms.tsne.descent import Sums
from scrygpu._kernels.tsne.forces import (
    GAIN_DECAY,
    GAIN_RISE,
    LEAST_GAIN,
    LEAST_NORMALISER,
    Step,
    degrees_of_freedom,
    gradient_factor,
)
from scrygpu._runtime.program import HostArray

MOST_ROWS = 512
"""So that all the pairs are one tile."""


class DenseOptimizer:
    def __init__(self, joint: Any, start: HostArray) -> None:
        self._joint, self._map = joint.toarray().astype(float), start.astype(float)
        self._similarity, self._weights = np.empty((2, *joint.shape))
        self.restart()

    def restart(self) -> None:
        self._velocity, self._gains = np.zeros_like(self._map), np.ones_like(self._map)

    def advance(self, step: Step, iterations: int) -> Sums:
        y, q, weights = self._map, self._similarity, self._weights
        freedom, factor = degrees_of_freedom(y.shape[1]), gradient_factor(y.shape[1])
        for _ in range(iterations):
            cdist(y, y, "sqeuclidean", out=q)
            q += freedom
            np.divide(freedom, q, out=q)
            if freedom > 1:
                q *= np.sqrt(q, out=weights)
            np.fill_diagonal(q, 0)
            normaliser = max(float(q.sum()), LEAST_NORMALISER)
            np.multiply(q, -1 / (normaliser * step.exaggeration), out=weights)
            weights += self._joint
            weights *= q
            # Not by BLAS, whose sums may depend on the number of threads.
            pulls = np.einsum("ij,kj->ik", weights, np.ascontiguousarray(y.T))
            gradient = (weights.sum(axis=1)[:, None] * y - pulls) * (factor * step.exaggeration)
            goes_on = self._velocity * gradient < 0
            gains = np.where(goes_on, self._gains + GAIN_RISE, self._gains * GAIN_DECAY)
            self._gains = np.maximum(gains, LEAST_GAIN)
            gradient *= self._gains
            self._velocity = step.momentum * self._velocity - step.learning_rate * gradient
            y += self._velocity
        logs = np.log(np.maximum(q, np.finfo(float).tiny))
        return Sums(float((self._joint * logs).sum()), normaliser, float((gradient**2).sum()))

    def read(self) -> HostArray:
        return self._map
