"""Sparse products in both directions against float64, within their stated bound."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import scrygpu
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, as_csr, windows
from scrygpu._kernels.sparse.product import roundings, sparse_matmul
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import Program


def with_rows(lengths, width, skew=1):
    """Rows of these lengths, unsorted and with repeats. ``skew`` crowds the first columns."""
    rng, nnz = np.random.default_rng(0), sum(lengths)
    indices = (width * rng.random(nnz) ** skew).astype(np.int64)
    starts = np.cumsum([0, *lengths])
    return sparse.csr_array((rng.standard_normal(nnz), indices, starts), (len(lengths), width))


def both_products(gpu, X, w, v, window=None):
    k = w.shape[1]

    def build(size):
        rows = DeviceSparseRows(gpu, X, size, columns=[v], outputs=k, transposed=True)
        # The result has a margin, and is transposed.
        return rows, gpu.put(w), gpu.empty((rows.most_rows, k)), gpu.empty((k + 1, X.shape[1] + 1))

    rows, weights, out, total = largest_that_fits(build, *((window, 1) if window else windows(X)))
    gpu.write(total, np.full(total.shape, 7.0))
    forward = []
    with scrygpu.profile() as p:
        for part, block, own in rows.blocks():
            program = Program(gpu)
            sparse_matmul(program, block, weights, out[: block.shape[0]])
            sparse_matmul(program, block.T, own, total[1:, 1:].mT, accumulate=part.start > 0)
            program.run()
            forward += gpu.read(out[: block.shape[0]])
    assert p.dispatches
    (backward,) = gpu.read(total)
    assert (backward[0] == 7).all()
    assert (backward[:, 0] == 7).all()
    return np.vstack(forward), backward[1:, 1:].T, rows


def check(gpu, X, k, window=None):
    rng = np.random.default_rng(1)
    w, v = rng.standard_normal((X.shape[1], k)), rng.standard_normal((X.shape[0], k))
    *found, rows = both_products(gpu, X, w, v, window)
    sizes = sparse.csr_array((np.abs(X.data), X.indices, X.indptr), X.shape)
    cases = zip(found, (X, X.T), (sizes, sizes.T.tocsr()), (w, v), strict=True)
    for got, a, size, dense in cases:
        counts = np.array([roundings(n) for n in np.diff(size.indptr)]) + 2 + len(rows.parts)
        bound = counts[:, None] * 2.0**-24 * (size @ np.abs(dense))
        assert (np.abs(got - a @ dense) <= bound).all()
    return *found, rows


@pytest.mark.parametrize("k", [1, 3, 16, 17, 130])
def test_rows_of_every_length(gpu, k):
    check(gpu, with_rows([0, 256, 1, 0, 0, 255, 257, 511, 3, 1300, *[7] * 300, 0], 300, 6), k)


@pytest.mark.parametrize("width", [1, 2, 256, 257, 70_000])
def test_every_number_of_sorting_passes(gpu, width):
    check(gpu, with_rows([50] * 170, width), 2)


def test_one_row_and_one_column_hold_most_entries(gpu):
    """Whole numbers add up exactly, so that no lost entry can hide in the bound."""
    X = with_rows([5, 0, 200_000, 300, 0], 40, 60)
    X.data = np.sign(X.data) + 2
    w, v = np.arange(80.0).reshape(40, 2) % 5 + 1, np.arange(10.0).reshape(5, 2)
    forward, backward, _ = both_products(gpu, X, w, v)
    assert_array_equal(forward, X @ w)
    assert_array_equal(backward, X.T @ v)


def test_a_matrix_with_no_entries(gpu):
    check(gpu, with_rows([0] * 9, 5), 3)


def test_shards_and_streamed_blocks_agree_to_the_bit(gpu, monkeypatch):
    X = with_rows([0, 900, *[20] * 200, *[0] * 1100, 400], 90, 4)
    *streamed, rows = check(gpu, X, 2, window=1200)
    assert not rows.is_resident
    assert_array_equal(check(gpu, X, 2, window=1200)[1], streamed[1])
    monkeypatch.setattr("scrygpu._dispatch.sparse_rows.cut_rows", lambda *_: rows.parts)
    monkeypatch.setattr(gpu, "max_elements", 2400)
    *sharded, rows = check(gpu, X, 2)
    assert rows.is_resident
    for one, other in zip(streamed, sharded, strict=True):
        assert_array_equal(one, other)


def test_blocks_fit_a_binding(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", 1000)
    rows = check(gpu, with_rows([0, 900, *[20] * 100, *[0] * 1100], 90), 3)[-1]
    assert rows.is_resident
    assert rows.most_rows == 333


def test_rows_stream_within_the_memory_limit(gpu):
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 100_000):
        assert not check(gpu, with_rows([20] * 600, 90), 2)[-1].is_resident


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_format_keeps_its_values_and_is_left_alone(kind, form, dtype):
    parts = np.array([1, 0, 1, 3], dtype), np.array([2, 0, 2, 1]), np.array([0, 3, 3, 4])
    X = getattr(sparse, f"csr_{kind}")(tuple(part.copy() for part in parts), (3, 4))
    X = X if form == "csr" else X.copy().tocoo().asformat(form)
    for canonical in (False, True):
        found = as_csr(X, canonical=canonical)
        assert found.dtype.kind == "f"
        assert_array_equal(found.toarray(), X.toarray())
    assert (np.diff(found.indices[: found.indptr[1]]) > 0).all()
    if form == "csr":
        for now, before in zip((X.data, X.indices, X.indptr), parts, strict=True):
            assert_array_equal(now, before)
