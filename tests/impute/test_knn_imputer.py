"""KNNImputer against scikit-learn, and against float64 differences where its products round."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_array
from sklearn import impute
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu import KNNImputer, accel
from scrygpu._algorithms.impute import gpu_scan, host_scan, imputation

pytestmark = pytest.mark.filterwarnings("error")


def gapped(rows=300, width=9, share=0.2, seed=0, change=lambda X: X):
    rng = np.random.default_rng(seed)
    X = change(rng.standard_normal((rows, width)))
    return np.where(rng.random(X.shape) < share, np.nan, X)


def exact(X, k=5):
    """Uniform weights, with ties to the earlier row."""
    X, filled = X.astype(float), X.astype(float)
    for row, own in zip(filled, X, strict=True):
        differences = X - own
        shared = (~np.isnan(differences)).sum(axis=1)
        differences[np.isnan(differences)] = 0
        squares = np.einsum("ij,ij->i", differences, differences)
        order = np.argsort(np.sqrt(squares / np.maximum(shared, 1)), kind="stable")
        for column in np.flatnonzero(np.isnan(own)):
            donors = order[(shared[order] > 0) & ~np.isnan(X[order, column])][:k]
            row[column] = X[donors, column].mean() if len(donors) else np.nanmean(X[:, column])
    return filled


def check(X, device, queries=None, **params):
    queries = X if queries is None else queries
    got = KNNImputer(device=device, **params).fit(X).transform(queries)
    want = impute.KNNImputer(**params).fit(X).transform(queries)
    assert got.dtype == want.dtype
    assert_allclose(got, want, 1e-8, 1e-10, equal_nan=False)


@pytest.mark.quick_gpu
def test_rows_with_several_gaps(device):
    X = gapped(60, 6, 0.45) + 5
    X[:, :2] = gapped(60, 2, 0, seed=1)
    check(X, device, n_neighbors=3)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d), lambda _: None])
@pytest.mark.parametrize("k", [1, 7, 100])
def test_weights_and_counts(device, weights, k):
    X = gapped(1100 if k == 1 else 260)
    X[:, 4], X[3:, 5], X[40:, 6] = np.nan, np.nan, np.nan
    check(X, device, gapped(70, seed=1), weights=weights, n_neighbors=k)


@pytest.mark.parametrize("weights", ["uniform", "distance", np.ones_like])
def test_rows_that_share_no_feature(device, weights):
    X = gapped(100, 4, 0)
    X[:50, 2:], X[50:, :2], X[7], X[8:10, 2] = np.nan, np.nan, np.nan, [1, 3]
    check(X, device, weights=weights, n_neighbors=60)


def test_donors_at_no_distance_take_all_the_weight(device):
    X = np.array([[0.1, 1e6, 2], [0.1, 1e6, 4], [0.2, 1e6, 50], [0.1, 1e6, np.nan]])
    assert KNNImputer(n_neighbors=3, weights="distance", device=device).fit_transform(X)[3, 2] == 3


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("placeholder", [np.nan, -1, 0])
def test_placeholders_indicators_and_empty_features(device, placeholder, keep):
    X, queries = gapped(90), gapped(30, seed=1)
    X[:, 2] = np.nan
    X, queries = (np.nan_to_num(x, nan=placeholder) for x in (X, queries))
    params = {"missing_values": placeholder, "add_indicator": True, "keep_empty_features": keep}
    check(X, device, queries, **params)
    check(X, device, gapped(5, share=0), **params)


def sentinels(X):
    X[::17, 1], X[5] = 1e35, X[5] * 1e25
    return X


AWKWARD = {
    "far offset": lambda X: X + 1e11,
    "float32": lambda X: (X + 1e4).astype("f4"),
    "two far places": lambda X: X + 1e5 * (X[:, :1] > 0),
    "two very far places": lambda X: X + 1e10 * (X[:, :1] > 0),
    "unlike scales": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "sentinels": sentinels,
    "copies": lambda X: X[np.arange(len(X)) % 6],
    "binary": lambda X: 1.0 * (X > 0),
    "few levels": lambda X: np.round(X[:, :3]),
    "one-hot": lambda X: np.eye(len(X))[:, :40],
    "constant": np.ones_like,
    "one column": lambda X: X[:, :1],
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_rows_get_float64s_donors_and_ties_go_to_the_earlier(device, case):
    X = gapped(change=AWKWARD[case])
    got = KNNImputer(device=device).fit_transform(X)
    assert got.dtype == X.dtype
    assert_allclose(got, exact(X), 4 * np.finfo(X.dtype).eps, 1e-9, equal_nan=False)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_the_scale_is_no_matter(device, weights):
    X, model = gapped(150), KNNImputer(weights=weights, device=device)
    want = model.fit_transform(X)
    for scale in (2.0**-1000, 2.0**-140, 2.0**140, 2.0**600, 2.0**1021):
        assert_allclose(model.fit_transform(X * scale) / scale, want, 1e-12, 1e-14)


def test_a_row_gets_the_same_values_alone_as_in_any_batch(device, monkeypatch):
    X = gapped(change=np.round, width=5)
    model = KNNImputer(device=device).fit(X)
    want = model.transform(X)
    for rows in (slice(0, 1), slice(1, 3), slice(0, 40)):
        assert_array_equal(model.transform(X[rows]), want[rows])
    monkeypatch.setattr(imputation, "_ENTRIES", 2000)
    monkeypatch.setattr(host_scan, "_CANDIDATES", 200)
    monkeypatch.setattr(gpu_scan, "_ENTRIES", 1500)
    monkeypatch.setattr(gpu_scan, "_MOST_ROWS", 130)
    monkeypatch.setattr(gpu_scan, "_SCORES", 3000)
    with threadpool_limits(3):
        assert_array_equal(model.transform(X), want)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_lists_that_overflow_twice_go_to_the_host():
    X = gapped(1000, 4, 0.01)
    X[0] = 1e30, 1, 1, np.nan
    with scrygpu.profile() as p:
        got = KNNImputer(device="gpu").fit_transform(X)
    assert_allclose(got, exact(X), 1e-14, 1e-14)
    assert "float64" in [d.code for d in p.decisions]


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_donors_stream_through_a_small_gpu():
    X = gapped(1500, 16)
    gc.collect()
    with scrygpu.config_context(memory_limit=X.nbytes // 3), scrygpu.profile() as p:
        check(X, "gpu", X[:80])
    assert 0 < p.peak_device_bytes <= X.nbytes // 3


def test_copy_says_whether_the_input_is_filled():
    X = gapped()
    given, want = X.copy(), KNNImputer().fit_transform(X)
    assert_array_equal(KNNImputer().fit_transform(given), want)
    assert_array_equal(given, X)
    assert_array_equal(KNNImputer(copy=False).fit_transform(given), want)
    assert_array_equal(given, want)
    X.flags.writeable = False
    assert_array_equal(KNNImputer(copy=False).fit_transform(X), want)


@pytest.mark.parametrize("under_accel", [False, True])
@pytest.mark.parametrize("metric", ["nan_euclidean", lambda a, b, **_: abs(a[0] - b[0])])
def test_frames_come_back_as_frames(metric, under_accel):
    frame = pd.DataFrame(gapped(30, 4), range(100, 130), list("abcd")).assign(
        a=np.arange(30) ** 2.0, c=np.nan
    )
    frame = frame.astype({"b": "Float64"})

    def filled(kind):
        model = kind(metric=metric, add_indicator=True).set_output(transform="pandas")
        return model.fit_transform(frame)

    want = filled(impute.KNNImputer)
    if under_accel:
        accel.install()
    try:
        with scrygpu.profile() as p:
            assert_frame_equal(filled(impute.KNNImputer if under_accel else KNNImputer), want)
    finally:
        accel.uninstall()
    assert "KNNImputer.transform" in [d.op for d in p.decisions]


def test_when_most_rows_are_neighbours_scikit_learn_serves():
    with scrygpu.profile() as p:
        check(gapped(), "auto", n_neighbors=10**9)
    assert "most rows are neighbours" in p.decisions[-1].reason


@pytest.mark.parametrize(
    ("params", "queries"),
    [
        ({"n_neighbors": 0}, [[1, 2]]),
        ({"weights": "near"}, [[1, 2]]),
        ({"missing_values": -1}, [[np.nan, 2]]),
        ({}, [[np.inf, np.nan]]),
        ({}, [[1, 2, 3]]),
        ({}, [1, 2]),
        ({}, [["a", "b"]]),
        ({}, np.empty((0, 2))),
        ({}, csr_array([[1.0, 2]])),
    ],
)
def test_bad_input_gets_scikit_learns_error(params, queries):
    with pytest.raises((TypeError, ValueError)) as theirs:
        impute.KNNImputer(**params).fit([[1, 2], [3, 4]]).transform(queries)
    with pytest.raises(theirs.type) as ours:
        KNNImputer(**params).fit([[1, 2], [3, 4]]).transform(queries)
    assert str(ours.value) == str(theirs.value)


def test_memory_grows_with_the_rows():
    def peak(rows):
        X = gapped(rows, share=0.1)
        tracemalloc.start()
        try:
            with threadpool_limits(1):
                KNNImputer(device="cpu").fit_transform(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6000) < min(12 * peak(600), 6000**2)
