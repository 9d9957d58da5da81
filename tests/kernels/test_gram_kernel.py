"""The Gram kernel against float64, as NumPy and on each GPU backend."""

import numpy as np
import pytest
from kernel_cases import assert_product
from kernel_harness import Bench
from numpy.testing import assert_array_equal

from scrygpu._kernels.least_squares.gram import gram


def check(bench, rows, width, targets, spans, *, strided=False):
    x = bench.normal(rows, width)
    y = bench.normal(rows, targets) if targets else x
    put = bench.put_inside_nans if strided else bench.put
    (out,) = bench.outputs((spans, width, y.shape[1]))
    gram(bench.program, put(x), put(y) if targets else None, out)
    (partials,) = bench.run(out)
    assert_product(partials.sum(axis=0, dtype=float), x.T, y)
    if not targets:
        assert_array_equal(partials, partials.mT)


@pytest.mark.parametrize("targets", [0, 1, 35])
@pytest.mark.parametrize(
    ("rows", "width", "spans"),
    [(1, 1, 1), (0, 3, 1), (17, 63, 1), (5, 64, 4), (700, 65, 3), (37, 261, 2), (5000, 5, 7)],
)
def test_ragged_shapes(backend, rows, width, targets, spans):
    check(Bench(backend), rows, width, targets, spans)


@pytest.mark.parametrize("targets", [0, 3])
def test_nothing_outside_a_view_is_read(backend, targets):
    check(Bench(backend), 45, 70, targets, 2, strided=True)


@pytest.mark.parametrize("targets", [0, 1])
def test_spans_of_a_transposed_matrix_start_on_vectors(backend, targets):
    bench = Bench(backend)
    x, y = bench.normal(100, 8), bench.normal(100, 1)
    (out,) = bench.outputs((3, 8, targets or 8))
    gram(bench.program, bench.put(x.T.copy()).mT, bench.put(y) if targets else None, out)
    assert_product(bench.run(out)[0].sum(axis=0, dtype=float), x.T, y if targets else x)


def test_a_long_product_is_cut_into_short_dispatches(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "rates", gpu.rates._replace(flops=1e7))
    monkeypatch.setitem(gpu.adapter.limits, "max-compute-workgroups-per-dimension", 3)
    bench = Bench(gpu)
    check(bench, 90, 261, 0, 3)
    assert len(bench.program.steps) > 3


def test_nan_reaches_only_its_own_row_and_column(backend):
    bench = Bench(backend)
    x = bench.normal(20, 70)
    x[7, 66] = np.nan
    (out,) = bench.outputs((1, 70, 70))
    gram(bench.program, bench.put(x), None, out)
    assert_array_equal(np.isnan(bench.run(out)[0][0]), np.isnan(x.T @ x))
