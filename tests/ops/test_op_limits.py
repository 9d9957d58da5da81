"""The general array ops past one binding, under ``memory_limit``, and past 65,535 workgroups."""

import operator

import numpy as np
import pytest
from array_cases import REDUCTIONS, adamw, best, optimizer_case, running_sums, scattered, small
from numpy.testing import assert_array_equal
from op_harness import Case, check_numpy_operands, check_resident_operands, integers, normal

import scrygpu
from scrygpu import ops, to_device

BINDING = 4096
SHAPES = {"vector": (9001,), "tall": (3001, 3), "wide": (3, 5001), "square": (101, 130)}


def whole(*shape, seed=0):
    """Whole numbers add up exactly, and tie often."""
    return np.rint(9 * normal(*shape, seed=seed))


def large_cases():
    ends = np.array([0, -1, 0])
    for name, shape in SHAPES.items():
        x = whole(*shape)
        yield Case("subtract", name, (x, whole(shape[-1])), operator.sub)
        yield Case("permute_dims", name, (x, range(x.ndim)[::-1]), np.transpose)
        yield Case("topk", name, (x, 2), best)
        yield Case("scatter_add", name, (x, integers(5, len(x)), 5), scattered)
        yield Case("scatter_add", f"{name} result", (x[:3], ends, len(x)), scattered)
        for axis in range(x.ndim):
            label, along = f"{name} axis {axis}", {"axis": axis}
            for op in ("mean", "argmax"):
                yield Case(op, label, (x,), REDUCTIONS[op], along)
            yield Case("cumulative_sum", label, (x, axis, True), running_sums)
            yield Case("concat", label, ([x, -x], axis), np.concatenate)
            yield Case("take", label, (x, np.array([-1, 0, 2, shape[axis] // 2]), axis), np.take)
    yield Case("take", "int8 indices", (whole(9001), small(50)), np.take)
    yield Case("take", "many indices", (whole(7), integers(7, 9001)), np.take)
    yield Case("sum", "int8", (small(40_000),), np.sum)
    yield Case("min", "two axes", (whole(50, 4, 60), (0, 2)), np.min)
    yield Case("multiply", "int8", (small(40_001), small(1)), operator.mul)
    yield Case("broadcast_to", "rows", (whole(100), (99, 100)), np.broadcast_to)
    state = [normal(9001, seed=seed) ** 2 for seed in range(4)]
    yield optimizer_case("adamw_step", "vector", tuple(state), adamw, step=3, lr=0.1)


CASES = list(large_cases())


def shrink_bindings(gpu, monkeypatch):
    # The check on an adapter's first use needs larger ones.
    to_device([0.0], "gpu")
    monkeypatch.setattr(gpu, "max_elements", BINDING)


@pytest.mark.parametrize("check", [check_numpy_operands, check_resident_operands])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_operands_past_one_binding(gpu, monkeypatch, case, check):
    shrink_bindings(gpu, monkeypatch)
    check(case, gpu)


def test_overlapping_views_past_one_binding(gpu, monkeypatch):
    shrink_bindings(gpu, monkeypatch)
    values = whole(130, 130)
    x = to_device(values, "gpu")
    x -= x.T
    x[::-1] *= 2
    assert_array_equal(x.T.numpy(), 2 * (values - values.T).T)


def room_for(gpu, nbytes):
    to_device([0.0], "gpu").numpy()
    return gpu.held_bytes + nbytes


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_numpy_operands_stream_through_memory_limit(gpu, case):
    limit = room_for(gpu, 20_000)
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as p:
        check_numpy_operands(case, gpu)
    assert p.peak_device_bytes <= limit


def test_a_chain_keeps_within_memory_limit(gpu):
    x = to_device(np.zeros(1000), "gpu")
    with scrygpu.config_context(memory_limit=room_for(gpu, 10_000)):
        y = x
        for _ in range(20):
            y = y + 1
        with pytest.raises(scrygpu.DeviceError, match="memory_limit"):
            ops.concat([x, y])
        assert_array_equal(y.numpy(), 20)


@pytest.mark.slow
def test_140_megabytes(gpu):
    values = (np.arange(35_000_000, dtype=np.int32) % 1001).astype(np.float32)
    values[-5] = 2000
    assert_array_equal(ops.negative(values, device="gpu"), -values)
    x = to_device(values, "gpu")
    x += 1
    values += 1
    assert int(ops.argmax(x)) == len(values) - 5
    assert_array_equal(ops.take(x, [3, -5]).numpy(), [4, 2001])
    assert_array_equal(ops.max(x.reshape(16, -1), 0).numpy(), values.reshape(16, -1).max(0))
    assert_array_equal(x.numpy(), values)


@pytest.mark.slow
def test_more_than_65535_workgroups(gpu):
    """A workgroup of ``take`` has 2,048 elements, and one of ``multiply`` 1,024."""
    table, rows = small(3, 2048), integers(3, 65_536)
    assert np.array_equal(ops.take(table, rows, 0, device="gpu"), table[rows])
    column, row = small(65_537, 1), small(1024)
    assert_array_equal(ops.multiply(column, row, device="gpu"), column * row)
