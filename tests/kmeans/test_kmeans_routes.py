"""The CPU's routes on awkward data: exact answers, and no slow step that is not needed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from scrygpu import KMeans
from scrygpu._algorithms.kmeans import conditioning, nearest
from scrygpu._compat import kmeans_host

rng = np.random.default_rng(0)
NORMAL = rng.standard_normal((3000, 12))
SETTLED_BY_PRODUCTS = {
    "map coordinates": [40.7, -74.0] + 0.05 * NORMAL[:, :2],
    "a timestamp's offset": NORMAL + np.r_[1e6, [0] * 11],
    "low rank": NORMAL[:, :2] @ NORMAL[:2],
    "repeated centres": np.tile(NORMAL[:25], (120, 1)),
    "tight, distant groups": NORMAL + 1e4 * (np.arange(3000) % 2)[:, None],
}
WITH_TIES = {
    "grid": np.round(2 * NORMAL[:, :3]) + 1e6,
    "one-hot": np.eye(150)[np.arange(300) % 150],
    "sentinel": np.vstack([np.full(12, 1e30), NORMAL]),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("count", [40, 100])
@pytest.mark.parametrize("name", SETTLED_BY_PRODUCTS | WITH_TIES)
def test_the_nearest_centre_is_exact_and_seldom_measured(name, count, dtype, monkeypatch):
    X = (SETTLED_BY_PRODUCTS | WITH_TIES)[name].astype(dtype)
    measure, measured = nearest._measured, []
    monkeypatch.setattr(nearest, "_measured", lambda x, c: measured.append(x) or measure(x, c))
    labels = nearest.nearest_centres(X, X[:count])
    assert_array_equal(labels, cdist(X, X[:count]).argmin(axis=1))
    assert name in WITH_TIES or sum(map(len, measured)) < len(X) / 50


@pytest.mark.parametrize("name", ["map coordinates", "a timestamp's offset", "repeated centres"])
def test_offsets_and_copies_still_get_sklearns_loop(name, monkeypatch):
    monkeypatch.delattr(kmeans_host, "nearest_centres")
    monkeypatch.setattr(kmeans_host, "_CENTRED", 2500)
    X, model = SETTLED_BY_PRODUCTS[name], KMeans(40, device="cpu")
    model.cluster_centers_ = X[:40]
    squares = cdist(X, X[:40], "sqeuclidean")
    assert_array_equal(model.predict(X), squares.argmin(axis=1).astype(np.int32), strict=True)
    assert model.score(X) == pytest.approx(-squares.min(axis=1).sum(), rel=1e-12)


def test_a_sample_sends_hopeless_rows_straight_to_float64(monkeypatch):
    X, label, tried = SETTLED_BY_PRODUCTS["tight, distant groups"], nearest._Products.labels, []

    def spy(self, rows):
        tried.append((self._dtype.name, len(rows)))
        return label(self, rows)

    monkeypatch.setattr(nearest._Products, "labels", spy)
    nearest.nearest_centres(X.astype("f4"), X[:40].astype("f4"))
    assert tried == [("float32", 64), ("float64", 3000)]


@pytest.mark.parametrize(
    ("dtype", "spread", "want"),
    [("f4", 1, "f4"), ("f4", 0, "f4"), ("f4", 1e-3, "f8"), ("f8", 0, "f8"), ("f8", 1e-9, None)],
)
def test_wide_rows_are_vetted_by_products(dtype, spread, want, monkeypatch):
    monkeypatch.delattr(conditioning, "cdist")
    noise = np.random.default_rng(0).standard_normal((102, 400))
    X = (noise[np.arange(100) % 2] + spread * noise[2:]).astype(dtype)
    found = conditioning.dtype_for_fit(X, 3)
    assert (None if found is None else found.str[1:]) == want


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-200), ("f8", 1e200)]
)
def test_narrow_rows_are_measured_where_their_squares_leave_the_range(dtype, scale):
    model = KMeans(1, device="cpu")
    model.cluster_centers_ = np.zeros((1, 2), dtype)
    distances = model.transform(np.array([[3 * scale, 4 * scale], [0, 0]], dtype))
    assert distances.dtype == dtype
    assert_allclose(distances, [[5 * scale], [0]], 1e-6)
