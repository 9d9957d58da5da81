"""Rows sorted by cluster, which is the order in which both devices sum their distances."""

import math

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime.program import HostArray


class Clusters:
    """The rows of ``X``, by cluster and with the smallest clusters first.

    ``labels`` count up from zero with no gaps. Silhouettes do not change with the scale, so rows
    whose sums could leave float64's range are multiplied by a power of two.
    """

    def __init__(self, metric: Metric, X: HostArray, labels: HostArray) -> None:
        counts = np.bincount(labels)
        by_size = np.argsort(counts, kind="stable")
        ranks = np.empty_like(by_size)
        ranks[by_size] = np.arange(len(counts))
        self.metric, self.order = metric, np.argsort(ranks[labels], kind="stable")
        self.sizes = counts[by_size]
        self.ends = np.cumsum(self.sizes)
        self.labels = ranks[labels[self.order]]
        dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
        values = X[self.order].astype(dtype, copy=False)
        self.scores_zero = self.sizes[self.labels] == 1
        """Clusters of one, and under the cosine zero vectors, which are equally far from all."""
        if metric.cosine:
            self.scores_zero |= ~values.any(axis=1)
            values = metric.embed(values, as_queries=False)
        elif values.dtype == np.float64:
            exponent, highest = exponent_of(values), 480 if metric.squared else 960
            if not -200 < exponent <= highest:
                values = np.ldexp(values, (highest if exponent > 0 else 0) - exponent)
        self.values: HostArray = values

    def __len__(self) -> int:
        return len(self.labels)

    def mean_within(self, sums: HostArray, rows: slice | HostArray = slice(None)) -> HostArray:
        """Turn these rows' sums of distances to their own clusters into means."""
        return np.asarray(sums / np.maximum(1, self.sizes[self.labels[rows]] - 1))

    def silhouettes(self, within: HostArray, nearest: HostArray) -> HostArray:
        """Return them in the rows' first order, from both mean distances of each sorted row."""
        larger, out = np.maximum(within, nearest), np.empty(len(self))
        counts = ~self.scores_zero & (larger > 0)
        out[self.order] = np.divide(nearest - within, larger, np.zeros(len(self)), where=counts)
        return out


def exponent_of(values: HostArray) -> int:
    """The least power of two that is above every magnitude."""
    return math.frexp(max(float(values.max()), -float(values.min())))[1]
