"""DBSCAN's list of close pairs and the neighbours' vote, against scikit-learn on hard data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, neighbors

import scrygpu as sg
from scrygpu._algorithms.density import dbscan as _dbscan


def hard_data(kind, rng, rows, width):
    grid, cloud = rng.integers(12, size=(rows, width)), rng.standard_normal((rows, width))
    if kind == "sentinels":
        cloud[rng.random(cloud.shape) < 0.05] = rng.choice([-999, 1e6, 1e12, 1e38])
    return {
        "grid": grid,
        "tenths": grid * 0.1,
        "float32": (grid * 0.1).astype(np.float32),
        "far": grid * 0.1 + 1e9,
        "tiny": cloud * 1e-20,
        "duplicates": cloud[rng.integers(rows // 4 + 1, size=rows)],
        "chain": rng.permutation(rows)[:, None] * np.full(width, 0.3),
        "sentinels": cloud,
    }[kind]


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 10, np.inf])
def test_dbscan_in_few_dimensions(p, monkeypatch):
    served, label_pairs = [], _dbscan.label_pairs
    monkeypatch.setattr(_dbscan, "label_pairs", lambda *a: served.append(1) or label_pairs(*a))
    metric = {"metric": "chebyshev"} if p == np.inf else {"metric": "minkowski", "p": p}
    rng = np.random.default_rng(0)
    kinds = ["grid", "tenths", "float32", "far", "tiny", "duplicates", "chain", "sentinels"]
    for kind in kinds * 4:
        X = hard_data(kind, rng, rng.choice([12, 33, 150]), rng.integers(1, 5))
        exact = cdist(X, X, "minkowski", p=p)
        apart = np.sort(exact[(exact > 0) & np.isfinite(exact)])
        eps, least = apart[rng.integers(min(len(apart), 4 * len(X)))], rng.integers(1, 7)
        want = cluster.DBSCAN(1, min_samples=least, metric="precomputed").fit(2.0 * (exact > eps))
        got = sg.DBSCAN(eps, min_samples=least, device="cpu", **metric).fit(X)
        assert_array_equal(got.labels_, want.labels_, kind)
        assert_array_equal(got.core_sample_indices_, want.core_sample_indices_, kind)
        assert got.labels_.dtype == want.labels_.dtype
    assert served


@pytest.mark.parametrize("k", [1, 2, 3, 4, 6, 15, 60])
@pytest.mark.parametrize("classes", [[7], [True, False], ["c", "a", "b"], np.arange(25.0) - 9])
def test_a_tied_vote_goes_to_the_first_class(k, classes):
    rng = np.random.default_rng(k)
    X, queries, y = rng.random((60, 3)), rng.random((200, 3)), rng.choice(classes, 60)
    got = sg.KNeighborsClassifier(k, device="cpu").fit(X, y)
    want = neighbors.KNeighborsClassifier(k).fit(X, y)
    assert_array_equal(got.predict(queries), want.predict(queries), strict=True)
    if k < len(X):
        assert_array_equal(got.predict(None), want.predict(None), strict=True)


def test_the_vote_among_duplicates_agrees_with_the_shares():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(300, 2)), rng.integers(4, size=300)
    model = sg.KNeighborsClassifier(6, device="cpu").fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
