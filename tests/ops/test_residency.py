"""What Arrays spare (transfers, submits, compiles, memory), and how they change in place."""

import copy
import gc
import mmap
import operator
import pickle
import sys
from pathlib import Path

import array_cases
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from op_harness import integers, normal

import scrygpu
from scrygpu import ops, to_device
from scrygpu._dispatch import vetting

VALUES = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
DTYPES = ("bool", "int8", "int32", "float32")
ONE_CASE_OF_EACH_OP = list({case.op: case for case in array_cases.CASES[::-1]}.values())
slow = pytest.mark.slow
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def where(request, gpu):
    return request.param


def resident_bytes():
    """All that the process holds, the driver's own memory included."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def chain(x, rows, number):
    """Ops of every general family, with indices that were uploaded and indices that were found."""
    y = ops.fuse(lambda a, slope: ops.where(a > 0, a, slope * a))(x, number) * number
    y = ops.cumulative_sum(ops.concat([y, ops.take(y, rows, 0)]), axis=1)
    values, places = ops.topk(y.T.reshape(-1), 3)
    ops.sgd_step(values, ops.take(y, places), None, lr=number)
    return ops.sum(values) + ops.take(y, ops.argmax(y)) + ops.scatter_add(x, rows, len(x))


def test_a_chain_moves_no_bytes_and_is_submitted_when_read(gpu):
    x, rows = normal(6, 5), integers(6, 6)
    resident = to_device(x, "gpu"), to_device(rows, "gpu")
    resident[0].numpy()
    with scrygpu.profile() as p:
        results = [chain(*resident, 0.5) for _ in range(3)]
        assert (p.bytes_uploaded, p.bytes_downloaded, p.submits) == (0, 0, 0)
        got = results[-1].numpy()
    assert (p.submits, p.readbacks, p.bytes_downloaded) == (1, 1, got.nbytes)
    assert_allclose(got, chain(x.astype(np.float64), rows, 0.5), rtol=1e-5)


def test_new_shapes_and_numbers_compile_nothing(gpu):
    def run(rows, columns, number):
        x, picks = to_device(normal(rows, columns), "gpu"), to_device(integers(rows, rows), "gpu")
        chain(x, picks, number).numpy()
        return len(gpu.driver._pipelines)

    compiled = run(6, 5, 0.5)
    for sizes_and_number in [(1, 3, 0.0), (9, 1, 2), (3, 9000, 1e30), (700, 33, 2**40)]:
        assert run(*sizes_and_number) == compiled


def test_a_fused_function_is_one_dispatch_with_out(gpu):
    x = to_device(VALUES, "gpu")
    inner = ops.fuse(lambda a: a * a)
    with scrygpu.profile() as p:
        assert ops.fuse(lambda a, shift: inner(a) + shift)(x, shift=np.float32(1), out=x) is x
    assert p.dispatches == 1
    assert_array_equal(x.numpy(), VALUES**2 + 1)


def test_fused_inputs_of_one_name_stay_apart(where):
    first, second, x = (to_device(normal(5, seed=seed), where) for seed in range(3))
    fused = ops.fuse(
        lambda a: (
            ops.activation_backward(first, a, "relu") - ops.activation_backward(second, a, None)
        )
    )
    assert_array_equal(fused(x).numpy(), first.numpy() * (x.numpy() > 0) - second.numpy())


def test_a_fused_function_may_take_more_arrays_than_a_dispatch_binds(gpu):
    count = gpu.adapter.limits["max-storage-buffers-per-shader-stage"]
    arrays = [to_device(VALUES + i, "gpu") for i in range(min(count, 100))]
    ops.fuse(lambda *terms: sum(terms))(*arrays, out=arrays[0])
    assert_array_equal(arrays[0].numpy(), sum(VALUES + i for i in range(len(arrays))))


@linux_only
@pytest.mark.parametrize("count", [1500, pytest.param(10_000, marks=slow)])
@pytest.mark.slow
def test_a_long_loop_leaves_memory_flat(gpu, count):
    def counted_up(steps):
        x = zeros
        for _ in range(steps):
            x = x + 1
        assert_array_equal(x.numpy(), steps)

    def held():
        gc.collect()
        return gpu.held_bytes, len(gpu.driver.registry.objects), sys.getallocatedblocks()

    zeros = to_device(np.zeros(256), "gpu")
    counted_up(10)
    device_bytes, driver_objects, host_blocks = held()
    process_bytes = resident_bytes()
    with scrygpu.profile() as p:
        counted_up(count)
    p.decisions.clear()
    assert held()[:2] == (device_bytes, driver_objects)
    assert held()[2] - host_blocks < 1000
    assert resident_bytes() - process_bytes < 100_000_000
    # Only the steps that wait for one submit keep their results alive.
    assert p.peak_device_bytes - device_bytes < 1100 * 1024


@slow
@linux_only
@pytest.mark.parametrize("case", ONE_CASE_OF_EACH_OP, ids=str)
def test_the_driver_keeps_nothing_for_each_dispatch(gpu, case):
    def growth_over(calls):
        before = resident_bytes()
        for _ in range(calls):
            results = case.run(lambda x: to_device(x, "gpu"))
            np.asarray(results[0] if isinstance(results, tuple) else results)
        return resident_bytes() - before

    # A leak shows in every round, and the allocator's own growth in only some.
    assert min(growth_over(10) for _ in range(4)) < 300_000


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x, x),
        lambda x: (x, x.T, x),
        lambda x: (x, x[0], x),
        lambda x: (x[:-1], x[1:], x[1:]),
        lambda x: (x[1:], x[::-1][1:], x[:-1]),
        lambda x: (x[0], x[1], x[:, 2]),
    ],
)
def test_out_may_overlap_the_inputs(where, views):
    def changed(x, subtract, **kwargs):
        a, b, out = views(x)
        assert subtract(a, b, out=out, **kwargs) is out
        return np.asarray(x)

    want = changed(VALUES**2, np.subtract)
    assert_array_equal(changed(to_device(VALUES**2, where), ops.subtract), want)
    assert_array_equal(changed(VALUES**2, ops.subtract, device=where), want)


def test_an_optimiser_takes_views_of_one_array(where):
    state = to_device(VALUES, where)
    ops.sgd_step(state[0], state[1], state[2], lr=2, momentum=0.5)
    velocity = VALUES[2] / 2 + VALUES[1]
    assert_array_equal(state.numpy(), [VALUES[0] - 2 * velocity, VALUES[1], velocity, VALUES[3]])


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "matmul"])
def test_arithmetic_operators(where, name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}")
    a, b = VALUES, VALUES.T / 4
    x, y = to_device(a, where), to_device(b, where)
    for got in plain(x, y), plain(x, b), plain(a, y), plain(a.tolist(), y):
        assert_allclose(got.numpy(), plain(a, b), rtol=1e-5)
    view = x[0]
    assert in_place(x, y) is x
    assert_allclose(view.numpy(), plain(a, b)[0], rtol=1e-5)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparison_operators(where, name):
    compare, x = getattr(operator, name), to_device(VALUES, where)
    for got in compare(x, VALUES.T), compare(VALUES, x.T):
        assert_array_equal(got.numpy(), compare(VALUES, VALUES.T), strict=True)


def test_unary_operators_and_numbers_on_the_left(where):
    x = to_device(VALUES, where)
    assert_array_equal(abs(-(3 - x)).numpy(), abs(VALUES - 3))
    assert_array_equal((np.float64(3) - x).numpy(), 3 - VALUES, strict=True)
    assert [float(row[0]) for row in x] == VALUES[:, 0].tolist()
    with pytest.raises(TypeError, match="0-d"):
        list(x[0, 0])


@pytest.mark.parametrize("dtype", ["float32", "int8", pytest.param("bool", marks=slow)])
def test_setitem(where, dtype):
    def filled(x):
        x[1, ::-2] = 0
        x[:, 0] = x[1]
        x[2:] = x[1:3]
        x[0, 1:] = np.array([[[5, 0, 7]]]).astype(dtype)
        x[-1, -1] = 1
        x[:0] = 1
        return np.asarray(x)

    assert_array_equal(
        filled(to_device(VALUES.astype(dtype), where)), filled(VALUES.astype(dtype)), strict=True
    )


def test_a_broadcast_is_read_only_just_where_it_repeats(where):
    x = to_device(VALUES[0], where)
    spread = ops.broadcast_to(x, (3, 4))
    with pytest.raises(ValueError, match="out is read-only"):
        spread += 1
    spread[0] += 1
    assert_array_equal(x.numpy(), VALUES[0] + 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_keeps_its_values_when_the_original_changes(where, duplicate, dtype):
    x = to_device(VALUES.astype(dtype), where)
    twin = duplicate(x[1:, ::-1])
    x[...] = 0
    assert_array_equal(twin.numpy(), VALUES.astype(dtype)[1:, ::-1], strict=True)


def test_int8_takes_a_byte_an_element(gpu):
    to_device([0.0], "gpu").numpy()
    values, before = integers(100, 4000).astype(np.int8), gpu.held_bytes
    with scrygpu.profile() as p:
        x = to_device(values, "gpu")
        assert_array_equal(x.numpy(), values)
    assert gpu.held_bytes - before == p.bytes_uploaded == p.bytes_downloaded == 4000
    assert_array_equal(x[1:7].numpy(), values[1:7])


def promotions():
    for op in ("add", "divide", "pow", "maximum", "less"):
        for i, left in enumerate(DTYPES):
            for right in (*DTYPES[i:], 3, 0.5):
                quick = op == "add" and left == "int8"
                yield pytest.param(op, left, right, marks=() if quick else slow)


@pytest.mark.parametrize(("op", "left", "right"), list(promotions()))
def test_promotion_is_numpys_within_32_bits(where, op, left, right):
    a = np.array([0, 1, 100, -3, 7]).astype(left)
    b = np.array([1, 0, 2, 3, 4]).astype(right) if right in DTYPES else right
    with np.errstate(all="ignore"):
        want = getattr(np, op)(a, b)
        got = getattr(ops, op)(to_device(a, where), to_device(b, where) if right in DTYPES else b)
    assert got.dtype == to_device(want, "cpu").dtype
    assert_allclose(got.numpy(), want, rtol=1e-6)


def test_a_negative_integer_power_rounds_toward_zero(where):
    x, exponent = to_device([2, 1, -1, -1, 0], where), to_device([-1, -2, -3, -2, -1], where)
    assert_array_equal((x**exponent).numpy(), [0, 1, -1, 1, 0])


def test_numpy_out_follows_numpys_casting_rule(where):
    x = np.uint8([200, 3])
    assert_array_equal(ops.add(x, x // 4, out=x, device=where), [250, 3])


def test_a_memory_fault_is_raised_and_does_not_move_an_array_s_work(gpu):
    x = to_device(np.zeros(2**16, np.float32), "gpu")
    with (
        scrygpu.config_context(memory_limit=gpu.held_bytes + 1000),
        scrygpu.profile() as p,
        pytest.raises(scrygpu.DeviceError, match="memory_limit"),
    ):
        x + 1
    assert [(d.op, d.device, d.code) for d in p.decisions] == [("add", "gpu", "resident")]


def test_arrays_stay_at_home_whatever_is_set(device):
    x = to_device([1.0, 2.0], device)
    other = "cpu" if device == "gpu" else "gpu"
    with scrygpu.config_context(device=other), scrygpu.profile() as p:
        assert (x + 1).numpy().tolist() == [2, 3]
    assert p.decisions == [("add", device, f"x1 is on {device!r}")]


def test_copies_do_not_need_the_elementwise_functions(gpu, monkeypatch):
    x = to_device(np.arange(6.0).reshape(2, 3), "gpu")
    monkeypatch.setitem(vetting._verdicts, gpu.adapter, {"elementwise": ("exp is wrong", False)})
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        assert x.T.numpy().tolist() == [[0, 3], [1, 4], [2, 5]]
        assert ops.concat([x, x]).shape == (4, 3)
        assert p.dispatches == 3
        with pytest.raises(scrygpu.DeviceError, match="exp is wrong"):
            ops.exp(x)
