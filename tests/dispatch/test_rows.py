"""DeviceRows gives the same rows whether they are resident, sharded, streamed or there already."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows
from scrygpu._kernels.products.padding import read_padded

X = np.random.default_rng(0).standard_normal((301, 8), np.float32)
PICKED = np.random.default_rng(1).integers(0, 100, 40)
VIEWS = {
    "whole": np.s_[:],
    "inner": np.s_[3:, 1:6],
    "aligned": np.s_[:, :5],
    "reversed": np.s_[::-1],
    "strided": np.s_[1::3, ::2],
}


@pytest.mark.parametrize(
    ("window", "binding", "shards"), [(None, None, 1), (None, 450, 6), (70, None, 1)], ids=str
)
def test_host_rows_go_up_once_a_pass(gpu, monkeypatch, window, binding, shards):
    monkeypatch.setattr(gpu, "max_elements", binding or gpu.max_elements)
    x, numbers = X[:, :7], np.arange(len(X))
    rows = DeviceRows(gpu, x, window, lambda own: [x[own], numbers[own]], [((), np.int32)])
    assert (len(rows.shards), rows.is_resident) == (shards, window is None)
    with scrygpu.profile() as p:
        for _ in range(2):
            seen = []
            for part, block, own in rows.blocks(50):
                assert_array_equal(read_padded(gpu, block)[0], x[part])
                seen.extend(gpu.read(own)[0])
            assert_array_equal(seen, numbers)
    assert p.bytes_uploaded == 4 * 9 * len(X) * (2 if window else 1)
    assert_array_equal(gpu.read(rows.gather(3 * PICKED))[0], x[3 * PICKED])


@pytest.mark.parametrize("binding", [None, 480])
@pytest.mark.parametrize("view", VIEWS)
def test_a_matrix_on_the_device_is_used_where_it_lies(gpu, monkeypatch, view, binding):
    matrix, x = DeviceMatrix(gpu, gpu.put(X)[VIEWS[view]]), X[VIEWS[view]]
    monkeypatch.setattr(gpu, "max_elements", binding or gpu.max_elements)
    picked = PICKED * (len(x) // 100)
    with scrygpu.profile() as p:
        rows = DeviceRows(gpu, matrix, window=10)
        gathered = rows.gather(picked)
    assert rows.in_place
    assert (len(rows.shards) > 4) == bool(binding)
    assert (p.bytes_uploaded, p.bytes_downloaded) == (4 * len(picked), 0)
    assert p.dispatches > 0
    assert_array_equal(gpu.read(gathered)[0], x[picked])
    assert_array_equal(np.asarray(matrix), x)
    assert matrix.largest_magnitude() == np.abs(x).max()


def test_a_matrix_is_indexed_as_an_array_is(gpu):
    matrix = DeviceMatrix(gpu, gpu.put(X))
    for key in (np.s_[5:9], np.s_[:0], X[:, 0] > 1, np.array([[-1, 0], [7, 7]]), PICKED[:0]):
        assert_array_equal(matrix[key], X[key], strict=True)
    with pytest.raises(IndexError, match="out of bounds"):
        matrix[np.array([301])]


def test_the_memory_comes_back_without_the_garbage_collector(gpu):
    gc.disable()
    try:
        before = gpu.held_bytes
        DeviceRows(gpu, X)
        assert gpu.held_bytes <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(("width", "pitch"), [(10, 10), (99, 100)])
def test_rows_that_are_used_once_are_padded_only_cheaply(gpu, width, pitch):
    x = np.resize(X, (20, width))
    with scrygpu.profile() as p:
        ((_, block),) = DeviceRows(gpu, x, used_once=True).blocks()
    assert p.bytes_uploaded == 4 * 20 * pitch
    assert_array_equal(np.asarray(DeviceMatrix(gpu, block)), x)
