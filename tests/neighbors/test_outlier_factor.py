"""LocalOutlierFactor gives the factors that scikit-learn finds in float64."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu import LocalOutlierFactor

pytestmark = pytest.mark.filterwarnings("error::scrygpu.FallbackWarning")
RNG = np.random.default_rng(0)
X, QUERIES = RNG.standard_t(3, (300, 20)), 2 * RNG.standard_normal((40, 20))


def both(device, X, **params):
    ours = LocalOutlierFactor(**params, device=device)
    return ours.fit(X), neighbors.LocalOutlierFactor(**params).fit(X)


@pytest.mark.parametrize(
    ("params", "convert"),
    [
        ({}, np.asarray),
        ({"metric": "manhattan", "contamination": 0.1}, np.asarray),
        ({"algorithm": "kd_tree", "n_neighbors": 3}, np.asarray),
        ({"metric": "cosine"}, sparse.csr_array),
        ({}, np.float32),
    ],
)
def test_factors_and_labels_are_scikit_learns(device, params, convert):
    rows, queries = convert(X), convert(QUERIES)
    got, want = both(device, rows, **params)
    tolerance = 1e-5 if rows.dtype == np.float32 else 1e-10
    assert got.device_ == device
    assert_allclose(
        got.negative_outlier_factor_, want.negative_outlier_factor_, tolerance, strict=True
    )
    assert_array_equal(got.fit_predict(rows), want.fit_predict(rows))
    assert not hasattr(got, "score_samples")
    got.novelty = want.novelty = True
    assert_allclose(got.score_samples(queries), want.score_samples(queries), tolerance, strict=True)
    assert_array_equal(got.predict(queries), want.predict(queries))
    assert_allclose(got.to_sklearn().score_samples(queries), got.score_samples(queries), tolerance)


@pytest.mark.parametrize("change", [lambda X: X + 1e9, lambda X: X * 1e100])
def test_far_offsets_and_huge_scales(device, change):
    rows = change(X)
    want = neighbors.LocalOutlierFactor(metric="precomputed").fit(cdist(rows, rows))
    got = LocalOutlierFactor(device=device).fit(rows)
    assert_allclose(got.negative_outlier_factor_, want.negative_outlier_factor_, 1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1, 5e36])
def test_float32_rows_near_the_end_of_their_range(device, scale):
    rows, queries = np.float32(scale * X), np.float32(2e37 * QUERIES)
    got = LocalOutlierFactor(novelty=True, device=device).fit(rows)
    want = neighbors.LocalOutlierFactor(novelty=True).fit(np.float64(rows))
    assert_allclose(got.negative_outlier_factor_, want.negative_outlier_factor_, 1e-5)
    if scale > 1:  # or float64 finds all the rows equally far
        assert_allclose(got.score_samples(queries), want.score_samples(np.float64(queries)), 1e-5)
    assert np.isfinite(got.score_samples(queries)).all()


def test_duplicates_get_scikit_learns_warning(device):
    rows = np.vstack([np.zeros((30, 20)), X[:9]])
    with pytest.warns(UserWarning, match="Duplicate values"):
        factors = LocalOutlierFactor(device=device).fit(rows).negative_outlier_factor_
    assert_array_equal(factors[:30], -1)


def test_more_neighbours_than_rows(device):
    with pytest.warns(UserWarning, match="n_neighbors"):
        got, want = both(device, X[:11], novelty=True)
    assert (got.n_neighbors, got.n_neighbors_) == (20, 10)
    assert_allclose(got.decision_function(QUERIES), want.decision_function(QUERIES), 1e-10)


def test_a_fit_is_one_search_and_other_metrics_are_scikit_learns():
    with scrygpu.profile() as p:
        got, want = both("auto", X, metric="canberra")
    assert [(d.op, d.route) for d in p.decisions] == [("LocalOutlierFactor.fit", "sklearn")]
    assert_array_equal(got.negative_outlier_factor_, want.negative_outlier_factor_)


def test_memory_grows_with_the_rows():
    def peak(rows):
        data = np.random.default_rng(0).standard_normal((rows, 20))
        tracemalloc.start()
        try:
            with threadpool_limits(1):
                LocalOutlierFactor(device="cpu").fit(data)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8000) < min(11 * peak(800), 8000**2)
