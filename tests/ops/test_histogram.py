"""``ops.histogram``: exact counts, and sums within the fixed-point step in any order."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops


def operands(rows=5000, features=7, bins=256):
    rng = np.random.default_rng(0)
    gradients = rng.normal(size=rows) * 10 ** rng.uniform(-12, 0, rows)
    pair = gradients.astype(np.float32), rng.random(rows, np.float32)
    return rng.integers(0, bins, (rows, features), np.uint8), *pair


def check(device, binned, gradients, hessians, bins=256):
    with scrygpu.profile() as p:
        got = ops.histogram(binned, gradients, hessians, n_bins=bins, device=device)
    assert (p.dispatches > 0) == (device != "cpu")
    members = [[column == bin for bin in range(bins)] for column in binned.T]
    counts = np.sum(members, axis=2, dtype=np.int64)
    assert_array_equal(got[2], counts, strict=True)
    for sums, values in zip(got, (gradients, hessians), strict=False):
        want = np.array([[math.fsum(values[own]) for own in feature] for feature in members])
        step = 2.0**-59 * float(np.abs(values).max()) * len(values)
        if device == "cpu":
            step *= 2**7
        assert sums.dtype == np.float64
        assert np.all(np.abs(sums - want) <= counts * step / 2 + np.abs(want) * 2.0**-52)
    return got


@pytest.mark.parametrize("shape", [(1, 1, 1), (255, 2, 2), (2049, 5, 17), (5000, 7, 256)], ids=str)
def test_sums_and_counts(backend, shape):
    check(backend.name, *operands(*shape), bins=shape[2])


@pytest.mark.parametrize("value", [3.4e38, -3.4e38, 1 - 2**-24, -1e-44, 0])
@pytest.mark.parametrize("rows", [8191, 8192])
def test_a_full_bin_does_not_overflow(backend, value, rows):
    values = np.full(rows, value, np.float32)
    sums, negated, _ = check(backend.name, np.zeros((rows, 1), int), values, -values, bins=1)
    assert sums[0, 0] == -negated[0, 0] == rows * float(values[0])


def test_carries_survive_cancellation(backend):
    binned, gradients, _ = operands(bins=3)
    both = np.r_[gradients, -gradients, np.float32(2**-30)]
    got = check(backend.name, np.r_[binned, binned, binned[:1]], both, np.abs(both), bins=3)
    if backend.is_gpu:
        assert_array_equal(got[0], 2**-30 * np.eye(3)[binned[0]])


@pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)
@pytest.mark.parametrize("change", ["order", "pairs", "shards", "folded", "memory"])
def test_the_same_bits_however_the_work_is_cut(backend, monkeypatch, change):
    data, settings = operands(7000, 19, 16), {}
    want = ops.histogram(*data, n_bins=16, device=backend.name)
    if change == "order":
        data = [own[np.random.default_rng(1).permutation(7000)] for own in data]
    elif change == "pairs":
        monkeypatch.setitem(backend.adapter.limits, "max-compute-workgroup-storage-size", 16384)
    elif change == "shards":
        monkeypatch.setattr(backend, "max_elements", 14_000)
    elif change == "folded":
        monkeypatch.setitem(backend.adapter.limits, "max-compute-workgroups-per-dimension", 3)
    else:
        settings = {"memory_limit": backend.held_bytes + 40_000}
    with scrygpu.config_context(strict=True, **settings):
        assert_array_equal(ops.histogram(*data, n_bins=16, device=backend.name), want)


def test_chosen_rows_may_repeat(device):
    data, rows = operands(50), [3, 3, -1, 0]
    got = ops.histogram(*data, rows, device=device)
    assert_array_equal(got, check(device, *(own[rows] for own in data)))
    assert not np.any(ops.histogram(*data, [], device=device))


def test_any_layout_and_scale(device):
    binned, gradients, hessians = operands(300, bins=5)
    data = np.asfortranarray(binned, np.int64)[::-1, ::2], gradients * np.float64(1e300), hessians
    want = [[np.bincount(column, own) for column in data[0].T] for own in data[1:]]
    got = ops.histogram(*data, n_bins=5, device=device)
    assert_allclose(got[0], want[0], atol=1e294)
    assert_allclose(got[1], want[1], rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"binned": [[0.0], [1.0]]}, TypeError),
        ({"binned": [0, 1]}, ValueError),
        ({"binned": [[0], [256]]}, ValueError),
        ({"binned": [[0], [-1]]}, ValueError),
        ({"gradients": [1.0]}, ValueError),
        ({"gradients": [1.0, np.nan]}, ValueError),
        ({"hessians": [1.0, np.inf]}, ValueError),
        ({"hessians": [1j, 1j]}, TypeError),
        ({"rows": [2]}, IndexError),
        ({"rows": [True, False]}, TypeError),
        ({"n_bins": 1}, ValueError),
        ({"n_bins": 257}, ValueError),
    ],
    ids=str,
)
def test_bad_input(change, error):
    good = {"binned": [[0], [1]], "gradients": [1.0, 2.0], "hessians": [1.0, 1.0]}
    with pytest.raises(error, match="histogram"):
        ops.histogram(**good | change)


@pytest.mark.parametrize("features", [3, 300])
def test_nan_and_infinity_in_an_array_spoil_only_their_bins(backend, features):
    binned, gradients, hessians = operands(40, features, 9)
    gradients[:3], hessians[3] = (np.inf, -np.inf, np.nan), np.inf
    resident = [scrygpu.to_device(x, backend.name) for x in (binned, gradients, hessians)]
    for got, weights in zip(
        ops.histogram(*resident, n_bins=9), (gradients, hessians, None), strict=True
    ):
        want = np.array([np.bincount(column, weights, 9) for column in binned.T])
        assert_allclose(got.numpy(), want, rtol=1e-6, atol=1e-12)
    assert_array_equal(resident[1].numpy(), gradients)
