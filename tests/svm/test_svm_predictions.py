"""Predictions against the support vectors, and which problems are left to libsvm."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from svm_support import STRICT, curve, groups, never_libsvm, served_by_us  # noqa: F401

import scrygpu
import scrygpu.accel

pytestmark = STRICT
TOLERANCE = {"cpu": 1e-10, "gpu": 1e-4}


def as_ours(plain, device):
    ours = getattr(scrygpu, type(plain).__name__)(device=device)
    vars(ours).update(vars(plain))
    return ours


@pytest.mark.usefixtures("never_libsvm")
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize(
    ("classes", "params"),
    [(2, {}), (5, {"break_ties": True}), (4, {"decision_function_shape": "ovo"})],
)
def test_a_model_of_scikit_learns_gives_its_answers(device, kernel, classes, params):
    X, y = groups(1500, classes)
    want = svm.SVC(kernel=kernel, **params).fit(X[:200], np.array(list("edcba"))[y[:200]])
    got = as_ours(want, device)
    with scrygpu.profile() as p:
        assert_array_equal(got.predict(X), want.predict(X))
        expected = want.decision_function(X)
        assert_allclose(got.decision_function(X), expected, 0, TOLERANCE[device] * 10)
    assert served_by_us(p)


@pytest.mark.usefixtures("never_libsvm")
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_labels_beside_the_boundary_are_float64s(device, kernel):
    X, y = groups(200, 3)
    want = svm.SVC(kernel=kernel, C=30).fit(X, y)
    a, b = X[:100].copy(), X[100:].copy()
    for _ in range(30):
        middle = (a + b) / 2
        is_a = (want.predict(middle) == want.predict(a))[:, None]
        a, b = np.where(is_a, middle, a), np.where(is_a, b, middle)
    queries = np.vstack([groups(1000, seed=1)[0], a, b])
    assert (want.predict(a) != want.predict(b)).sum() > 30
    assert_array_equal(as_ours(want, device).predict(queries), want.predict(queries))


@pytest.mark.usefixtures("never_libsvm")
def test_a_steep_kernel_between_far_clusters_keeps_its_digits():
    X, y = curve(200)
    X += 1e7 * (np.arange(200)[:, None] % 2)
    want = svm.SVR(gamma=1).fit(X - X.round(-7), y)
    want.support_vectors_ = X[want.support_]
    assert_allclose(as_ours(want, "cpu").predict(X), want.predict(X), atol=1e-7)


@pytest.mark.usefixtures("never_libsvm")
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_kernels_that_read_the_rows_once_stay_on_the_cpu(kernel):
    X, y = groups(200)
    want = svm.SVC(kernel=kernel).fit(K := (X @ X.T) ** 2 / 99, y)
    assert_allclose(as_ours(want, "gpu").decision_function(K), want.decision_function(K))


@pytest.mark.slow
def test_vectors_that_do_not_fit_are_streamed(gpu):
    X, y = curve(1000, 40)
    want = svm.SVR().fit(X, y)
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 50_000), scrygpu.profile() as p:
        assert_allclose(as_ours(want, "gpu").predict(X[:200]), want.predict(X[:200]), atol=1e-4)
    assert p.bytes_uploaded > 2 * want.support_vectors_.size * 4


def test_accel_predicts_a_block_at_a_time():
    X, y = curve(20_000)
    model = svm.SVR().fit(X[:1000], y[:1000])
    scrygpu.accel.install()
    tracemalloc.start()
    try:
        with scrygpu.profile() as p:
            got = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        scrygpu.accel.uninstall()
    assert [decision.op for decision in p.decisions] == ["SVR.predict"]
    assert served_by_us(p)
    assert peak < 8 * len(X) * len(model.support_) / 4
    assert_allclose(got[:500], model.predict(X[:500]), atol=1e-10)


@pytest.mark.parametrize(
    ("rows", "gap", "is_ours"), [(300, 0, False), (20_000, 50, False), (9000, 0, True)]
)
def test_libsvm_keeps_what_it_solves_before_our_loops_could_load(rows, gap, is_ours):
    X, y = groups(rows, 2)
    y = y if gap else np.arange(rows) % 2
    with scrygpu.profile() as p:
        scrygpu.SVC(device="cpu").fit(X + gap * y[:, None], y)
    assert served_by_us(p) == is_ours
