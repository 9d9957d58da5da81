"""What a mixture moves to a GPU, and the memory and threads that it takes."""

import tracemalloc

import numpy as np
import pytest
from mixture_support import assert_same_fit, blobs, ours
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import scrygpu

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error::scrygpu.FallbackWarning"
)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_further_starts_and_iterations_upload_no_rows():
    X, uploaded = blobs(3000, 80, gap=9).astype(np.float32), []
    for starts, max_iter in ((1, 1), (3, 4)):
        with scrygpu.profile() as p:
            ours("gpu", covariance_type="diag", n_init=starts, max_iter=max_iter, tol=0).fit(X)
        uploaded.append(p.bytes_uploaded)
    assert uploaded[1] - uploaded[0] < X.nbytes / 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["full", "diag"])
def test_rows_that_do_not_fit_are_streamed(gpu, kind):
    X, params = blobs(5001, 10), {"covariance_type": kind, "max_iter": 2}
    want = ours("cpu", **params).fit(X)
    limit = gpu.held_bytes + X.nbytes // 4
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as p:
        got = ours("gpu", **params).fit(X)
        assert_allclose(got.predict_proba(X), want.predict_proba(X), atol=1e-4)
    assert p.bytes_uploaded > 3 * X.nbytes
    assert_same_fit(got, want, 2e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("columns", [slice(6), slice(1, 7)])
def test_a_view_of_an_array_is_read_where_it_lies(columns):
    wide = np.c_[blobs(300, 7), np.full(300, np.nan)].astype(np.float32)
    X, there = wide[:, columns], scrygpu.to_device(wide, "gpu")[:, columns]
    got, want = (ours("gpu", max_iter=2).fit(rows) for rows in (there, X))
    assert_same_fit(got, want, 0)
    assert_array_equal(got.score_samples(there), want.score_samples(X))


@pytest.mark.slow
def test_the_number_of_threads_changes_no_bit():
    X, fits = blobs(16_000, 30, 9), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(ours("cpu", 9, init_params="random_from_data", max_iter=4).fit(X))
    assert_same_fit(*fits, 0)


def test_memory_grows_as_the_rows_do():
    peaks = []
    for rows in (3000, 30_000):
        X = blobs(rows, 12)
        tracemalloc.start()
        ours("cpu", max_iter=2).fit_predict(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 11 * peaks[0]
