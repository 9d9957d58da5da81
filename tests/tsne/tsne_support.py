"""Small data for t-SNE, and its definitions in float64."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.neighbors import NearestNeighbors

BRIEF = {"learning_rate": 0.05, "min_grad_norm": 1.0, "random_state": 0}
"""Two stages of 50 short steps, after which maps can still be compared."""


def groups(rows, width=6, seed=0, gap=6.0):
    labels = np.arange(rows) % 3
    noise = np.random.default_rng(seed).standard_normal((rows, width))
    return noise + gap * (np.eye(3, width) * [[1], [1.3], [1.7]])[labels], labels


def sklearn_affinities(X, perplexity, **search):
    k = min(X.shape[0] - 1, int(3 * perplexity + 1))
    graph = NearestNeighbors(n_neighbors=k, **search).fit(X).kneighbors_graph(mode="distance")
    graph.data **= 2
    return _joint_probabilities_nn(graph, perplexity, 0)


def similarities(Y):
    freedom = max(Y.shape[1] - 1, 1)
    q = (1 + cdist(Y, Y, "sqeuclidean") / freedom) ** (-(freedom + 1) / 2)
    np.fill_diagonal(q, 0)
    return q


def divergence(joint, Y):
    p, q = joint.toarray(), similarities(Y)
    return float((p[p > 0] * np.log(p[p > 0] * q.sum() / q[p > 0])).sum())


def assert_same_map(got, want, tolerance=2e-3):
    assert np.abs(got - want).max() <= tolerance * np.abs(want).max()
