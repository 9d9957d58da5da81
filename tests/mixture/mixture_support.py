"""Data for the mixtures' tests, and the comparison with scikit-learn."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn import mixture

import scrygpu

KINDS = ("full", "tied", "diag", "spherical")
TOLERANCE = {"cpu": 1e-9, "gpu": 2e-5}


def blobs(rows, width, count=3, gap=2.0, seed=0):
    """Overlapping groups of correlated columns."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(width) + rng.standard_normal((width, width)) / (2 * width**0.5)
    centres = gap * rng.standard_normal((count, width))
    return rng.standard_normal((rows, width)) @ mixing + centres[rng.integers(count, size=rows)]


def ours(device, count=3, **params):
    return scrygpu.GaussianMixture(count, **{"random_state": 0} | params, device=device)


def theirs(count=3, **params):
    return mixture.GaussianMixture(count, **{"random_state": 0} | params)


def assert_same_fit(got, want, tolerance):
    assert (got.n_iter_, got.converged_) == (want.n_iter_, want.converged_)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        expected = getattr(want, name)
        assert_allclose(
            getattr(got, name), expected, 0, tolerance * abs(expected).max(), True, name
        )
    assert_allclose(got.lower_bound_, want.lower_bound_, tolerance, tolerance)
    if hasattr(want, "lower_bounds_"):
        assert_allclose(got.lower_bounds_, want.lower_bounds_, tolerance, tolerance)
