"""The Kullback-Leibler divergence of a two-dimensional t-SNE map, over all pairs in float64."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.neighbors import kneighbors_graph

_PERPLEXITY = 30
_ROWS_AT_ONCE = 500


def divergence(X: NDArray[Any], points: ArrayLike) -> float:
    """Judge a map of ``X`` against scikit-learn's default affinities."""
    graph = kneighbors_graph(X, 3 * _PERPLEXITY + 1, mode="distance")
    graph.data **= 2
    p, Y = _joint_probabilities_nn(graph, _PERPLEXITY, 0).tocoo(), np.asarray(points, np.float64)
    blocks = np.array_split(Y, 1 + len(Y) // _ROWS_AT_ONCE)
    total = sum((1 / (1 + cdist(block, Y, "sqeuclidean"))).sum() for block in blocks) - len(Y)
    q = 1 / (1 + np.square(Y[p.row] - Y[p.col]).sum(axis=1)) / total
    return float(p.data @ np.log(np.maximum(p.data, 1e-300) / q))
