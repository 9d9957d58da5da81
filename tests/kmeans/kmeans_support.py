"""The data and the comparison that the tests of dense k-means share."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as plain

from scrygpu import KMeans


def blobs(rows=600, width=5, groups=6, seed=0):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(groups, width))[np.arange(rows) % groups] + rng.normal(
        size=(rows, width)
    )


def assert_as_sklearn(device, X, weights=None, **params):
    params = {"random_state": 0} | params
    got = KMeans(**params, device=device).fit(X, sample_weight=weights)
    want = plain.KMeans(**params).fit(X.astype(float), sample_weight=weights)
    assert (got.device_, got.n_iter_) == (device, want.n_iter_)
    assert_array_equal(got.labels_, want.labels_, strict=True)
    assert got.cluster_centers_.dtype == X.dtype
    tolerance = 1e-12 if X.dtype == np.float64 else 1e-7
    assert_allclose(got.cluster_centers_, want.cluster_centers_, tolerance, 1e-12)
    assert got.inertia_ == pytest.approx(want.inertia_, rel=1e-11)
    return got


HARDSHIPS = {
    "offset": lambda X, size: X + size,
    "far apart": lambda X, size: X + size * (np.arange(len(X)) % 2)[:, None],
    "sentinel": lambda X, size: np.vstack([X[:-1], np.full(X.shape[1], size**2)]),
    "huge": lambda X, size: X * size**2,
    "tiny": lambda X, size: X / size**2,
}
hard_input = st.builds(
    lambda name, power, width, seed, dtype: HARDSHIPS[name](
        blobs(200, width, seed=seed), 10.0 ** (power if dtype == "f8" else min(power, 5))
    ).astype(dtype),
    st.sampled_from(list(HARDSHIPS)),
    st.integers(3, 12),
    st.integers(2, 20),
    st.integers(0, 99),
    st.sampled_from(["f4", "f8"]),
)
