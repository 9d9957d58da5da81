"""The kernels of k-means against float64, as NumPy and on each GPU backend."""

import numpy as np
import pytest
from kernel_harness import Bench
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.scaling import Scaler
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
    kmeans.bound_gains(bench.program, *on_device(bench, X, trials), *known, gains, run)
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
