"""Awkward data gets float64's answers, from a GPU or from the next route."""

import numpy as np
import pytest
from mixture_support import KINDS, TOLERANCE, assert_same_fit, blobs, ours, theirs
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu._algorithms.mixture.host_densities import HostDensities

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error::scrygpu.FallbackWarning"
)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("width", "far", "offset"), [(2, 8e3, 0), (6, 1e6, 1e10)])
def test_tight_components_far_from_zero(device, kind, width, far, offset):
    rng, member = np.random.default_rng(7), np.arange(2400) % 2
    centres = offset + far * np.array([np.zeros(width), (-0.75) ** np.arange(width)])
    X = centres[member] + 0.05 * rng.standard_normal((2400, width))
    model = ours(device, 2, covariance_type=kind).fit(X)
    parts = [np.cov((X[i::2] - centres[i]).T, bias=True) + 1e-6 * np.eye(width) for i in (0, 1)]
    for k, full in zip(model.means_[:, 0].argsort(), parts, strict=True):
        variances = np.diag(full)
        want = {"full": full, "tied": np.mean(parts, axis=0), "diag": variances}
        got = model.covariances_ if kind == "tied" else model.covariances_[k]
        assert_allclose(got, want.get(kind, variances.mean()), atol=1e-8)
    assert_array_equal(model.means_[:, 0].argsort().argsort()[model.predict(X)], member)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("width", [4, 9])
def test_the_smallest_variances_of_ill_conditioned_components(device, kind, width):
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))[0]
    X = blobs(900, width) * np.geomspace(1, 1e-3, width) @ rotation
    params = {"covariance_type": kind, "reg_covar": 1e-12, "max_iter": 4, "tol": 0}
    got, want = ours(device, **params).fit(X), theirs(**params).fit(X)
    assert np.linalg.cond(want.covariances_).min() > 1e5
    white = want.precisions_cholesky_.mT @ got.covariances_ @ want.precisions_cholesky_
    assert abs(white - np.eye(width)).max() < {"cpu": 1e-7, "gpu": 2e-4}[device]


@pytest.mark.parametrize("kind", KINDS)
def test_a_start_far_from_the_data_and_a_component_that_empties(device, kind):
    X, precisions = blobs(300, 5) / 100, {"full": np.array([np.eye(5)] * 2), "tied": np.eye(5)}
    precisions |= {"diag": np.ones((2, 5)), "spherical": np.ones(2)}
    params = {"means_init": np.outer([1e3, 2e3], np.ones(5)), "weights_init": [0.5, 0.5]}
    params |= {"covariance_type": kind, "precisions_init": precisions[kind], "max_iter": 1}
    got, want = ours(device, 2, **params).fit(X), theirs(2, **params).fit(X)
    assert want.weights_[1] < 1e-15
    assert_same_fit(got, want, TOLERANCE[device])


def test_a_spherical_component_over_one_dominant_column(device):
    X = blobs(300, 99) * np.r_[1e3, np.ones(98)]
    params = {"covariance_type": "spherical", "max_iter": 2}
    assert_same_fit(ours(device, **params).fit(X), theirs(**params).fit(X), TOLERANCE[device])


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_duplicates_a_constant_column_and_an_outlier(device, kind):
    X = np.c_[np.vstack([blobs(200, 5), np.full((50, 5), 30.0), [[1e5] * 5]]), np.ones(251)]
    params = {"covariance_type": kind, "max_iter": 3}
    got, want = ours(device, 4, **params).fit(X), theirs(4, **params).fit(X)
    assert_allclose(got.weights_, want.weights_, TOLERANCE[device])
    assert_allclose(got.means_, want.means_, 1e-5, 1e-5)
    assert np.isclose(got.covariances_.min(where=got.covariances_ > 1e-7, initial=1), 1e-6, 1e-6, 0)


@pytest.mark.parametrize("kind", ["tied", "diag"])
def test_near_ties_and_far_rows_get_float64s_answers(device, kind):
    want = theirs(2, covariance_type=kind).fit(blobs(300, 5, 2))
    low, high = want.means_
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if want.predict([middle])[0] else (middle, high)
    near = low + np.outer([-1e-9, 1e-9, -1e-7, 1e-7], want.means_[1] - want.means_[0])
    got = ours(device, 2, covariance_type=kind)
    vars(got).update({name: x for name, x in vars(want).items() if name.endswith("_")})
    assert got.predict(near).tolist() == [0, 1, 0, 1]
    far = 1e9 * blobs(40, 5)
    assert_array_equal(got.predict(far), want.predict(far))
    assert_allclose(got.score_samples(far), want.score_samples(far), 1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda X: X * 1e60, "beyond float32's range"),
        (lambda X: X * [1, 1, 1, 1, 1e-60], "beyond float32's range"),
        (lambda X: 100 * np.c_[X, X.sum(axis=1)], "too ill-conditioned"),
        (lambda X: X + 1e11 * (X[:, :1] > 0), "too tight"),
    ],
)
def test_what_float32_cannot_hold_goes_to_the_cpu(change, reason):
    X = change(blobs(300, 5))
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        got = ours("gpu", 2, random_state=np.random.RandomState(0)).fit(X)
    assert got.device_ == "cpu"
    assert_same_fit(got, ours("cpu", 2).fit(X), 0)


@pytest.mark.parametrize(("scale", "ridge"), [(1e25, 1e-6), (1e-25, 0)])
def test_variances_that_float32_cannot_hold_stay_in_float64(scale, ridge):
    X = np.float32(scale * blobs(300, 5))
    got = ours("cpu", reg_covar=ridge).fit(X)
    assert_same_fit(got, theirs(reg_covar=ridge).fit(np.float64(X)), TOLERANCE["cpu"])
    assert np.isfinite(got.sample(9)[0]).all()


def test_pruning_skips_most_pairs_and_changes_nothing(monkeypatch):
    X, measured, measure = blobs(2100, 12, 6, gap=5), [], HostDensities.squares_from

    def counting(self, k, rows):
        measured.append(len(rows))
        return measure(self, k, rows)

    monkeypatch.setattr(HostDensities, "squares_from", counting)
    params = {"init_params": "random_from_data", "n_init": 2, "max_iter": 12, "tol": 0}
    assert_same_fit(ours("cpu", 8, **params).fit(X), theirs(8, **params).fit(X), 1e-10)
    assert 0 < np.mean(measured) < len(X) / 2
