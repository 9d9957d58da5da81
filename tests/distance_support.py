"""Inputs made to cancel, and a float64 brute force to judge the answers by."""

import contextlib
import math
import tracemalloc
from unittest import mock

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu._algorithms.neighbors import index, pairwise
from scrygpu._algorithms.neighbors.metric import Metric

METRICS = {
    "euclidean": {},
    "sqeuclidean": {},
    "cosine": {},
    "manhattan": {},
    "chebyshev": {},
    "minkowski": {"p": 3.5},
}


def _with_sentinels(rng, X):
    hit = rng.random(X.shape) < 0.1 / X.shape[1]
    X[hit] = rng.choice([-9999, 1e9, 1e20, 3e38, -1e155, 1e300, -1e300], hit.sum())
    return X


def _drawn_from(rng, X, distinct):
    return X[rng.integers(min(distinct, len(X)), size=len(X))]


KINDS = {
    "plain": lambda rng, X: X,
    "offset": lambda rng, X: X + 10.0 ** rng.integers(3, 15),
    "float32 offset": lambda rng, X: (X + 10.0 ** rng.integers(2, 7)).astype(np.float32),
    "sites": lambda rng, X: X + 10.0 ** rng.integers(3, 13) * rng.integers(-1, 2, (len(X), 1)),
    "sentinels": _with_sentinels,
    "huge": lambda rng, X: X * 10.0 ** rng.choice([18, 38, 154, 200, 305]),
    "tiny": lambda rng, X: X * 10.0 ** -rng.choice([20, 42, 155, 161, 300, 318]),
    "column scales": lambda rng, X: X * 10.0 ** rng.integers(-12, 12, X.shape[1]),
    "row scales": lambda rng, X: X * 10.0 ** rng.integers(-40, 40, (len(X), 1)),
    "near duplicates": lambda rng, X: _drawn_from(rng, X, 3) + X * 10.0 ** -rng.integers(5, 15),
    "duplicates": lambda rng, X: _drawn_from(rng, X, rng.integers(1, 5)),
    "integer ties": lambda rng, X: np.round(X).astype(np.int64),
    "timestamps": lambda rng, X: np.round(X * 50).astype(np.int64) + 1_700_000_000_000,
    "sorted": lambda rng, X: np.sort(X, axis=0)[::-1],
    "periodic": lambda rng, X: X / 100 + (np.arange(len(X)) % rng.choice([2, 61, 64]))[:, None],
    "bytes": lambda rng, X: np.clip(X * 90 + 128, 0, 255).astype(np.uint8),
    "bool": lambda rng, X: X > 0.5,
    "float16": lambda rng, X: (X * 300).astype(np.float16),
}


def make(kind, rows, queries, width, seed=0):
    """Return rows and queries of one kind. A third of the queries are among the rows."""
    rng = np.random.default_rng(seed)
    both = KINDS[kind](rng, rng.standard_normal((rows + queries, width)))
    X, Y = both[:rows].copy(), both[rows:].copy()
    Y[::3] = X[rng.integers(rows, size=len(Y[::3]))]
    return X, Y


def problems(rows=(1, 2, 63, 300, 700, 2500), widths=(1, 2, 3, 7, 16, 21)):
    sizes = (st.sampled_from(values[::-1]) for values in (rows, (1, 9, 40), widths))
    return st.tuples(st.sampled_from(list(KINDS)), *sizes, st.integers(0, 2**16))


def metric_named(name):
    return Metric.parse(name, METRICS[name])


def brute(name, Y, X):
    """Every distance in float64, by the product's own last step, so that ties are exact.

    test_distance_bound.py holds that step to an independent reference.
    """
    metric = metric_named(name)
    Y, X = (np.asarray(values, np.float64) for values in (Y, X))
    return metric.between_all(metric.embed(Y, as_queries=True), metric.embed(X, as_queries=False))


def reference(name, Y, X):
    """Every distance, by NumPy alone. Each difference is scaled so that no power overflows."""
    Y, X = (np.asarray(values, np.float64) for values in (Y, X))
    with np.errstate(all="ignore"):
        if name == "cosine":
            units = [A / np.abs(A).max(axis=1, keepdims=True) for A in (Y, X)]
            units = [A / np.linalg.norm(A, axis=1, keepdims=True) for A in units]
            return np.nan_to_num(reference("sqeuclidean", *units) / 2, nan=1)
        gaps = np.abs(Y[:, None] - X)
        if name == "sqeuclidean":
            return np.square(gaps).sum(axis=2)
        p = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf, "minkowski": 3.5}[name]
        largest = gaps.max(axis=2)
        gaps /= np.where(largest == 0, 1, largest)[..., None]
        return largest * np.linalg.norm(gaps, p, axis=2)


def assert_nearest(exact, distances, rows):
    """The rows of a stable sort, and their distances bit for bit."""
    want = np.argsort(exact, axis=1, kind="stable")[:, : rows.shape[1]]
    assert_array_equal(rows, want)
    assert_array_equal(distances, np.take_along_axis(exact, want, 1).astype(distances.dtype))


def assert_nearest_up_to_ties(exact, distances, rows):
    want = np.sort(exact, axis=1)[:, : rows.shape[1]]
    assert (np.diff(np.sort(rows, axis=1), axis=1) > 0).all(), "a repeated neighbour"
    assert_allclose(np.take_along_axis(exact, rows, 1), want, rtol=1e-13)
    assert_allclose(distances, want, rtol=1e-13)


def a_distance(exact, share):
    """One of the distances, so that some pair lies at exactly the radius."""
    usable = np.sort(exact[np.isfinite(exact) & (exact > 0)])
    return float(usable[int(share * (len(usable) - 1))]) if len(usable) else 1.0


def peaks(work):
    """Bytes on the host, on the device, and downloaded."""
    tracemalloc.start()
    try:
        with scrygpu.profile() as p:
            work()
        return np.array(
            [tracemalloc.get_traced_memory()[1], p.peak_device_bytes, p.bytes_downloaded]
        )
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def no_shortcut():
    """Make the CPU use its BLAS paths, which small inputs skip."""
    with (
        mock.patch.object(index, "_MEASURE_ALL", 0),
        mock.patch.object(pairwise, "_MEASURE_ALL", 0),
    ):
        yield
