"""The kernels of k-means against float64, as NumPy and on each GPU backend."""

import numpy as np
import pytest
from kernel_harness import Bench
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._kernels.kmeans import offsets
from scrygpu._kernels.kmeans import passes as kmeans
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._kernels.products import tiles


def on_device(bench, *arrays):
    scaler, placed = Scaler(Metric(), arrays[0], np.float32, centred=False), []
    for values in arrays:
        points = scaler.points(values)
        # One row in, so that offsets count.
        placed.append(DevicePoints.empty(bench.device, len(values) + 1, values.shape[1])[1:])
        placed[-1].write(bench.device, points.coordinates, points.terms)
    return placed


@pytest.mark.parametrize(
    ("rows", "count", "width"),
    [
        (1, 1, 1),
        (130, 19, 3),
        (70, 150, 37),
        pytest.param(16400, 250, 9, marks=pytest.mark.slow),
    ],
)
def test_assign(backend, rows, count, width):
    bench = Bench(backend)
    X, centres = bench.normal(rows, width), bench.normal(count, width)
    centres[-1] = centres[0]
    squares = cdist(X, centres, "sqeuclidean")
    want = squares.argmin(axis=1)
    gaps = np.sort(np.c_[squares, np.full(rows, np.inf)])[:, 1] - squares.min(axis=1)
    before = np.where(np.arange(rows) % 2, want, want + 1)
    (labels,), (listed,) = (bench.outputs(s, dtype=np.intp) for s in ((rows,), (rows, 2)))
    backend.write(labels, before)
    total = backend.zeros((1,), np.intp)
    kmeans.assign(bench.program, *on_device(bench, X, centres), labels, total, listed)
    labels, (total,), listed = bench.run(labels, total, listed)
    doubtful = labels == kmeans.DOUBTFUL
    assert_array_equal(labels[~doubtful], want[~doubtful])
    assert doubtful[gaps == 0].all()
    assert not doubtful[gaps > 0.01].any()
    news = np.flatnonzero(labels != before)
    assert_array_equal(listed[np.argsort(listed[:total, 0])], np.c_[news, labels[news]])


def test_the_cases_reach_every_tile():
    shapes = [(130, 19, 3), (70, 150, 37), (16400, 250, 9)]
    assert [kmeans._assign_tile(*s) for s in shapes] == [tiles.NARROW, tiles.MEDIUM, tiles.LARGE]


def test_too_many_centres_for_one_workgroup_are_refused():
    assert kmeans.can_assign(2**16, 512)
    assert not kmeans.can_assign(2**20, 64)


@pytest.mark.parametrize(
    ("rows", "count", "width", "run"), [(1, 1, 1, 64), (300, 7, 21, 128), (129, 16, 3, 64)]
)
def test_bound_gains(backend, rows, count, width, run):
    bench = Bench(backend)
    X, trials = bench.normal(rows, width), bench.normal(count, width)
    closest, weights = 2 * width * np.abs(bench.normal(rows, 1)), bench.rng.uniform(size=rows)
    (gains,) = bench.outputs((-(-rows // run), count, 2))
    known = bench.put(np.tile(closest, 2)), bench.put(weights)
    marks = backend.zeros((rows + 3,), np.int32)
    kmeans.bound_gains(bench.program, *on_device(bench, X, trials), *known, gains, run, marks)
    lower, upper = np.moveaxis(bench.run(gains)[0], 2, 0)
    saved = weights[:, None] * (closest - cdist(X, trials, "sqeuclidean")).clip(0)
    want = np.add.reduceat(saved, np.arange(0, rows, run))
    assert (lower <= want * (1 + kmeans.GAIN_ERROR)).all()
    assert (upper >= want * (1 - kmeans.GAIN_ERROR)).all()
    assert_allclose(lower, upper, 1e-3)


@pytest.mark.parametrize("adopt", [False, True])
def test_list_closer(backend, adopt):
    bench = Bench(backend)
    X, trial, before = bench.normal(201, 6), bench.normal(1, 6), 16 * np.abs(bench.normal(201, 1))
    (closest,), (listed,) = bench.outputs((201, 2)), bench.outputs((201,), dtype=np.intp)
    backend.write(closest, np.tile(before, 2))
    total = backend.zeros((1,), np.intp)
    placed = on_device(bench, X, trial)
    kmeans.list_closer(bench.program, *placed, closest, total, listed, adopt=adopt)
    closest, (total,), listed = bench.run(closest, total, listed)
    squares = cdist(X, trial, "sqeuclidean")
    assert_array_equal(np.sort(listed[:total]), np.flatnonzero(squares < before))
    want = (np.minimum(squares, before) if adopt else before)[:, 0]
    assert ((closest[:, 0] <= want) & (want <= closest[:, 1])).all()
    assert_allclose(closest[:, 0], closest[:, 1], atol=1e-3)


@pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)
@pytest.mark.parametrize(("count", "width"), [(9, 1), (700, 5), (9, 600), (40_000, 1)])
def test_sum_offsets(backend, count, width):
    bench, top = Bench(backend), 2**offsets.BITS
    X = bench.normal(count, width).clip(-4, 4)
    X[0], X[1], X[2, 0], X[3, 0] = 4, 0, 1e-15, 1e-42
    rows, labels = bench.rng.permutation(count), np.arange(count) // offsets.RUN
    centres = bench.rng.integers(-top, top, (labels[-1] + 1, width))
    weights = bench.rng.integers(-top, top, count)
    centres[0], starts = -top, np.arange(0, count, offsets.RUN)
    across = np.arange(0, width, offsets.RUN)
    shapes = (count, len(across), 2), (len(starts), width, 2)
    squares, sums = bench.outputs(*shapes, dtype=np.int32)
    known = bench.put_inside_nans(X), offsets.BITS - 2, rows, bench.put(centres.view(np.int32))
    offsets.sum_offsets(bench.program, *known, labels, squares)
    offsets.sum_offsets(
        bench.program, *known, labels[starts], sums, (weights, np.r_[starts, count])
    )
    squares, sums = map(offsets.as_floats, bench.run(squares, sums))
    scaled = X[rows] * top / 4
    exact = scaled.astype(np.int64).astype(object) - centres[labels]
    rounded = np.where(scaled % 1, np.nan, 0)
    want = np.add.reduceat(exact * weights[:, None], starts).astype(float)
    assert_array_equal(sums, want + np.add.reduceat(rounded, starts))
    terms = np.split((exact * exact).astype(float) + rounded, across[1:], axis=1)
    assert_array_equal(squares.T, [run.cumsum(axis=1)[:, -1] for run in terms])
