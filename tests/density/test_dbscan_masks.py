"""Where rows have many neighbours, DBSCAN labels them without listing the pairs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster

from scrygpu import DBSCAN
from scrygpu._algorithms.density import dbscan
from scrygpu._algorithms.density.cores import Forest


@pytest.mark.parametrize("weights", ["none", "whole", "tenths", "signed"])
@pytest.mark.parametrize(
    ("algorithm", "listed"),
    [("kd_tree", True), ("kd_tree", False), ("ball_tree", False), ("brute", False)],
)
def test_crowded_rows_get_scikit_learns_labels(algorithm, listed, weights, monkeypatch):
    monkeypatch.setattr(dbscan, "label_by_density", None)
    if not listed:
        monkeypatch.setattr(dbscan, "close_pairs", lambda *_: None)
    rng = np.random.default_rng(0)
    X = np.round(3 * rng.standard_normal((700, 2))) + 11 * rng.integers(3, size=(700, 2))
    given, least = {
        "none": (None, 14),
        "whole": (rng.integers(3, size=700), 14),
        "tenths": (np.full(700, 0.1), 1),
        "signed": (rng.random(700) - 0.2, 4),
    }[weights]
    options = {"eps": 2.5, "min_samples": least, "algorithm": algorithm}
    got = DBSCAN(device="cpu", **options).fit(X, sample_weight=given)
    want = cluster.DBSCAN(**options).fit(X, sample_weight=given)
    assert want.labels_.max() > 0
    assert_array_equal(got.labels_, want.labels_, strict=True)
    assert_array_equal(got.core_sample_indices_, want.core_sample_indices_)


def test_a_forest_joins_a_shuffled_chain():
    chain, forest = np.random.default_rng(0).permutation(3000), Forest(3000)
    for start in range(3):
        forest.join(chain[start:-1:3], chain[start + 1 :: 3])
    assert not forest.roots(chain).any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_scan_counts_copies_as_one_row_with_their_weight(metric, weighted):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 4)) * (rng.random((150, 1)) < 0.9)
    X, given = X[rng.integers(150, size=500)], rng.integers(3, size=500) if weighted else None
    eps = 0.06 if metric == "cosine" else 0.8
    options = {"eps": eps, "min_samples": 12, "metric": metric, "algorithm": "brute"}
    got = DBSCAN(device="cpu", **options).fit(X, sample_weight=given)
    want = cluster.DBSCAN(**options).fit(X, sample_weight=given)
    assert want.labels_.max() > 0
    assert_array_equal(got.labels_, want.labels_, strict=True)
    assert_array_equal(got.core_sample_indices_, want.core_sample_indices_)
