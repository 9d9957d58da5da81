"""The error bound of docs/internals/precision.md, and the float64 measurement within it."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import scrygpu
from distance_support import KINDS, METRICS, brute, make, metric_named, problems, reference
from scrygpu._algorithms.neighbors.scaling import Scaler
from scrygpu._kernels.neighbors.distances import DevicePoints, Shortlists, propose
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.program import Program

pytestmark = pytest.mark.filterwarnings("error")
each_metric = pytest.mark.parametrize("name", METRICS)


@each_metric
def test_the_float64_measurement_is_right(name):
    for kind in KINDS:
        X, Y = make(kind, 60, 9, 5)
        # Unit vectors are rounded, and subnormal squares have few digits.
        atol = 1e-15 if name == "cosine" else 3e-323
        assert_allclose(brute(name, Y, X), reference(name, Y, X), 1e-13, atol, err_msg=kind)
    X, Y = make("plain", 60, 9, 5)
    theirs = cdist(Y, X, name.replace("manhattan", "cityblock"), **METRICS[name])
    assert_allclose(brute(name, Y, X), theirs, 0, 1e-15 * (name == "cosine"))


@each_metric
@pytest.mark.parametrize("each", [3, 1200], ids=["pair by pair", "query by query"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_listed_pairs_measure_as_the_whole_matrix_does(name, each, order):
    metric, rng = metric_named(name), np.random.default_rng(0)
    i, j = np.arange(4).repeat(each), rng.integers(30, size=4 * each)
    for X, Y in (*(make(kind, 30, 4, 120) for kind in KINDS), rng.random((2, 30, 120), np.float32)):
        queries = metric.embed(Y, as_queries=True)
        rows = np.asarray(metric.embed(X, as_queries=False), order=order)
        assert_array_equal(metric.between_pairs(queries, i, rows, j), brute(name, Y, X)[i, j])


def test_right_angles_and_opposites_have_exact_cosine_distances():
    X = np.random.default_rng(0).random((300, 12))
    left, right = X * (np.arange(12) < 5), X * (np.arange(12) >= 5)
    right[0] = 0
    assert_array_equal(brute("cosine", left, right), 1)
    assert brute("cosine", X, -X).max() == 2


def kernel_scores(device, p, queries, rows):
    own, theirs = (DevicePoints.empty(device, *x.coordinates.shape) for x in (queries, rows))
    for target, points in ((own, queries), (theirs, rows)):
        target.write(device, points.coordinates, points.terms)
    lists, program = Shortlists(device, len(queries), len(rows)), Program(device)
    device.write(lists.limits, np.full(len(queries), 3e38))
    propose(program, p, own, theirs, device.put(np.arange(len(rows))), lists)
    with scrygpu.profile() as profile:
        program.run()
    assert (profile.dispatches > 0) == device.is_gpu
    counts, places, bounds = device.read(lists.counts, lists.rows, lists.bounds)
    assert_array_equal(counts, len(rows))
    return np.take_along_axis(bounds[..., 0], np.argsort(places, axis=1), 1).astype(float)


def check_bound(device, name, dtype, X, Y):
    metric = metric_named(name)
    X_in, Y_in = metric.embed(X, as_queries=False), metric.embed(Y, as_queries=True)
    scaler = Scaler(metric, X_in, dtype)
    rows, queries = scaler.points(X_in), scaler.points(Y_in)
    if dtype == np.float32:
        scores = kernel_scores(device, metric.p, queries, rows)
    else:
        scores = rows.low - 2 * queries.coordinates @ rows.coordinates.T
    with np.errstate(over="ignore", under="ignore"):
        true = brute(name, Y, X) * scaler.scale
        if metric.p == 2:
            true *= scaler.scale * (1 + metric.cosine) if metric.squared else true
    lower = scores + queries.low[:, None]
    slack = queries.slack[:, None].astype(float) + rows.slack
    assert (lower <= true).all()
    assert ((true <= lower + slack) | (slack >= scaler.unbounded)).all()


@each_metric
@settings(max_examples=30)
@given(problems(rows=(2, 70), widths=(1, 3, 21, 300)))
def test_float32_intervals_hold_the_distance_on_a_gpu(gpu, name, problem):
    check_bound(gpu, name, np.float32, *make(*problem))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
def test_intervals_hold_the_distance_on_the_cpu(name, dtype):
    for kind in KINDS:
        for seed in range(12 if kind in ("huge", "tiny") else 3):
            check_bound(CPU, name, dtype, *make(kind, 40, 6, 1 + 9 * (seed % 3), seed))


@pytest.mark.slow
@each_metric
def test_intervals_hold_on_every_backend_for_wide_rows(backend, name):
    for kind in KINDS:
        check_bound(backend, name, np.float32, *make(kind, 33, 3, 3000))
