"""pairwise_distances and ops.squared_distances: each entry within 1e-5 of its own value."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

import scrygpu
from distance_support import KINDS, METRICS, brute, make, no_shortcut, problems
from scrygpu import FallbackWarning, ops, pairwise_distances, to_device
from scrygpu._algorithms.neighbors.metric import WIDEST

pytestmark = [
    pytest.mark.filterwarnings("error"),
    # scikit-learn's check for infinities starts by adding everything up.
    pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning"),
]
each_metric = pytest.mark.parametrize("name", METRICS)


def check_matrix(device, name, X, Y):
    with no_shortcut():
        got = pairwise_distances(Y, X, name, device=device, **METRICS[name])
    want = brute(name, Y, Y if X is None else X)
    if X is None:
        np.fill_diagonal(want, 0)
        assert_array_equal(got, got.T)
    assert_allclose(got, want, rtol=1e-5, atol=np.finfo(got.dtype).smallest_subnormal)
    assert_array_equal(got[want == 0], 0)


@each_metric
@settings(max_examples=20)
@given(problems(rows=(40, 130)))
def test_pairwise_distances(device, name, problem):
    X, Y = make(*problem)
    check_matrix(device, name, X, Y)
    check_matrix(device, name, None, X)


@pytest.mark.slow
@each_metric
def test_every_kind_of_matrix(device, name):
    for seed, kind in enumerate(KINDS):
        X, Y = make(kind, 530, 20, 1 + seed, seed)
        check_matrix(device, name, X, Y)
        check_matrix(device, name, None, X)


@pytest.mark.parametrize("name", ["sqeuclidean", "manhattan"])
@pytest.mark.parametrize("width", [20_000, pytest.param(WIDEST, marks=pytest.mark.slow)])
def test_very_wide_rows(device, name, width):
    # Equal terms round the same way every time, which is the worst case for a long sum.
    X = np.repeat(np.random.default_rng(0).random((33, 1), np.float32), width, axis=1)
    check_matrix(device, name, X, X[:4] / 3)


@each_metric
def test_dtypes_are_scikit_learns(device, name):
    X, Y = make("bytes", 40, 5, 3)
    for left, right in ["ff", "fd", "ee", "ii", "??"]:
        args = Y.astype(left), X.astype(right), name
        got = pairwise_distances(*args, device=device, **METRICS[name])
        assert got.dtype == metrics.pairwise_distances(*args, **METRICS[name]).dtype


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": [[np.nan, 1.0]]},
        {"Y": [[np.inf, 1.0]]},
        {"Y": [[1.0]]},
        {"X": [1.0, 2.0]},
        {"X": np.empty((0, 2))},
        {"X": np.empty((2, 0))},
        {"X": np.ones((2, 2, 2))},
        {"X": np.ones((2, 2), complex)},
        {"X": [["a", "b"]]},
        {"X": None},
        {"Y": 3},
        {"metric": "nonsense"},
        {"metric": "infinity"},
        {"metric": "minkowski", "p": "two"},
        {"metric": "minkowski", "p": None},
        {"n_jobs": "many"},
        {"unknown": None},
    ],
    ids=str,
)
def test_errors_are_scikit_learns(arguments):
    arguments = {"X": np.eye(2)} | arguments
    with pytest.raises((ValueError, TypeError)) as want:
        metrics.pairwise_distances(**arguments)
    with pytest.raises(want.type) as got:
        pairwise_distances(**arguments)
    assert str(got.value) == str(want.value)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"metric": "canberra"}, "canberra"),
        ({"metric": lambda a, b: abs(a - b).sum()}, "lambda"),
        ({"metric": "minkowski", "p": 40}, "p=40"),
        ({"metric": "minkowski", "w": [1, 2, 3]}, "'w'"),
        ({"X": sparse.csr_array(np.eye(3))}, "sparse"),
        ({"X": [[np.nan], [1]], "metric": "chebyshev", "ensure_all_finite": False}, "NaN"),
    ],
)
def test_what_has_no_kernel_falls_back_with_its_reason(gpu, arguments, reason):
    arguments = {"X": np.eye(3)} | arguments
    with pytest.warns(FallbackWarning, match=reason):
        got = pairwise_distances(**arguments, device="gpu")
    assert_allclose(got, metrics.pairwise_distances(**arguments))


def test_a_matrix_is_cut_to_fit_the_memory_limit(gpu):
    X, Y = make("sites", 300, 200, 20)
    with scrygpu.config_context(memory_limit=60_000, strict=True), scrygpu.profile() as p:
        check_matrix("gpu", "euclidean", X, Y)
    assert p.readbacks > 4


@pytest.mark.parametrize("function", [pairwise_distances, ops.squared_distances])
def test_a_matrix_too_large_for_memory_is_refused_with_its_size(function):
    X = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 .* 33,527.6 GiB"):
        function(X, X)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"huge", "tiny", "sentinels", "row scales"}))
def test_squared_distances(device, kind):
    X, Y = make(kind, 70, 9, 5)
    with no_shortcut():
        got = ops.squared_distances(Y, X, device=device)
    assert got.dtype == (np.float32 if device == "gpu" else np.result_type(X, np.float32))
    assert_allclose(got, brute("sqeuclidean", Y, X), rtol=1e-5)


def test_squared_distances_of_long_doubles():
    X, Y = make("plain", 70, 9, 5)
    with no_shortcut():
        got = ops.squared_distances(Y.astype(np.longdouble), X)
    assert_allclose(got, brute("sqeuclidean", Y, X), rtol=1e-9)


def test_squared_distances_pass_nan_and_infinity_on(device):
    X, Y = (x.astype(np.float32) for x in make("plain", 70, 9, 5))
    X[3, 1], X[4, 0], Y[2, 0] = np.nan, np.inf, np.inf
    with np.errstate(invalid="ignore"):
        want = np.square(Y[:, None].astype(float) - X).sum(axis=2)
    assert_allclose(ops.squared_distances(Y, X, device=device), want, rtol=1e-5)


def test_squared_distances_of_resident_and_empty_operands(device):
    X, Y = make("float32 offset", 70, 9, 5)
    got = ops.squared_distances(to_device(Y.T, device).T[::-1], to_device(X, device))
    assert_allclose(got.numpy(), brute("sqeuclidean", Y[::-1], X), rtol=1e-5)
    for left, right in ((Y[:0], X), (Y, X[:0]), (Y[:, :0], X[:, :0])):
        for given_left in (left, to_device(left, device)):
            got = np.asarray(ops.squared_distances(given_left, right, device=device))
            assert_array_equal(got, np.zeros((len(left), len(right)), np.float32), strict=True)


@pytest.mark.slow
def test_resident_rows_too_wide_for_one_sum_stay_on_the_gpu(gpu):
    X = to_device(np.repeat(np.float32([[0], [1]]), 5 * WIDEST, axis=1), "gpu")
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        got = ops.squared_distances(X, X, device="gpu")
    assert (p.dispatches > 0, p.bytes_downloaded) == (True, 0)
    assert got.device == X.device
    assert_array_equal(got.numpy(), 5 * WIDEST * (1 - np.eye(2)))


def test_squared_distances_refuse_bad_operands():
    for left, right in (([1.0], [[1.0]]), ([[1.0, 2.0]], [[1.0]])):
        with pytest.raises(ValueError, match="same number of columns"):
            ops.squared_distances(left, right)
    with pytest.raises(TypeError, match="real"):
        ops.squared_distances([[1j]], [[1.0]])
