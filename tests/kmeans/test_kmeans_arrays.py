"""KMeans on an Array, against scikit-learn in float64, and how much of it comes down."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as plain

import scrygpu
from scrygpu import KMeans
from scrygpu._algorithms.kmeans import fixed_point

pytestmark = pytest.mark.usefixtures("gpu")


def blobs(rows=1500, width=24):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, width))[np.arange(rows) % 6] + rng.normal(size=(rows, width))
    return X.astype(np.float32)


def assert_as_sklearn(whole, weights=None, view=np.s_[:], downloads=0, **params):
    X, there = whole[view].astype(float), scrygpu.to_device(whole, device="gpu")[view]
    params = {"n_clusters": 6, "random_state": 0} | params
    with scrygpu.profile() as fit:
        got = KMeans(**params).fit(there, sample_weight=weights)
    want = plain.KMeans(**params).fit(X, sample_weight=weights)
    assert [decision.code for decision in fit.decisions].count("float64") == downloads
    assert (got.device_, got.n_iter_) == ("gpu", want.n_iter_)
    assert_array_equal(got.labels_, want.labels_, strict=True)
    assert_allclose(got.cluster_centers_, want.cluster_centers_, 1e-7, 1e-13 * X.std())
    assert got.inertia_ == pytest.approx(want.inertia_, rel=1e-11, abs=0)
    with scrygpu.profile() as score:
        found = got.score(there, sample_weight=weights)
    squares = np.square(X[:, None] - got.cluster_centers_).sum(axis=2).min(axis=1)
    assert -found == pytest.approx(np.sum(squares * (1 if weights is None else weights)), 1e-13, 0)
    return fit, score


def test_most_of_an_array_stays_on_the_gpu():
    X = blobs(6000, 64)
    fit, score = assert_as_sklearn(X)
    assert fit.dispatches
    assert fit.bytes_downloaded < 0.5 * X.nbytes
    assert score.dispatches
    assert score.bytes_downloaded < 0.12 * X.nbytes


FAR = np.vstack([blobs()[:4], np.full((2, 24), [[50], [-60]])])
CASES = {
    "offset": {"whole": blobs() + 10_000},
    "weights": {"weights": np.random.default_rng(1).lognormal(0, 2, 1500) * (np.arange(1500) % 5)},
    "empty clusters": {"init": FAR},
    "restarts": {"n_init": 3},
    "random starts": {"init": "random", "n_init": 2},
    "strided": {"view": np.s_[::-2, 1::2]},
    "wide": {"whole": blobs(400, 600), "n_clusters": 2},
    "a few tiny values": {"whole": np.where(np.eye(1500, 24, -700), 1e-20 * blobs(), blobs())},
    "a tiny column": {"whole": blobs() * np.float32([1e-15] + [1] * 23), "downloads": 1},
    "a tiny scale": {"whole": blobs() * np.float32(1e-20), "downloads": 1},
    "callable": {"init": lambda X, count, random_state: X[:count] / 2, "downloads": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_an_array_is_clustered_as_in_float64(case):
    assert_as_sklearn(**{"whole": blobs()} | CASES[case])


def test_an_array_is_summed_in_blocks(monkeypatch):
    monkeypatch.setattr(fixed_point, "_BLOCK", 400 * 24)
    assert_as_sklearn(blobs(), init=FAR)
