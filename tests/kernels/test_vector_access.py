"""Kernels that move vec4s, on views of every alignment, tail and stride.

Each view lies in a block that is compared whole, so a stray write fails, and so does a stray read
that reaches a result.
"""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from kernel_harness import Bench
from numpy.testing import assert_allclose, assert_array_equal

from scrygpu._kernels.arrays.copy import copy, gather_rows
from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, single, typed
from scrygpu._kernels.arrays.indexing import take
from scrygpu._kernels.arrays.iterator import TensorIterator
from scrygpu._kernels.arrays.reductions import reduce, scan
from scrygpu._kernels.network_ops.normalize import norm, softmax
from scrygpu._runtime.errors import DeviceMemoryError

slow = pytest.mark.slow
pytestmark = pytest.mark.parametrize(
    "backend", ["native", pytest.param("opengl", marks=slow)], indirect=True
)

# How many elements lie before a view, between its rows, and from one element to the next.
DENSE = [(before, 0, 1) for before in (4, 5, 6, 7)]
GAPPED = [(4, 1, 1), (4, 2, 1), (4, 3, 1), (4, 4, 1), (5, 1, 1), (7, 4, 1)]
LAYOUTS = [*DENSE, *GAPPED, (4, 0, 2), (5, 0, -1), "transposed"]
WIDTHS = (1, 2, 3, 4, 5, 7, 8, 10)
REDUCTIONS = {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "magnitude": lambda x, **axes: np.abs(x).max(**axes),
    "argmax": np.argmax,
}


class Views(Bench):
    def __init__(self, device):
        super().__init__(device)
        self._blocks, self._expected = [], []

    def whole_numbers(self, *shape, dtype=np.float32):
        """Their sums are exact in any order."""
        return self.rng.integers(-50, 50, shape).astype(dtype)

    def view(self, values, layout, becomes=None):
        """Put ``values`` among sentinels. After :meth:`check`, the view must hold ``becomes``."""
        if layout == "transposed":
            return self.view(values.mT, DENSE[0], None if becomes is None else becomes.mT).mT
        (before, gap, step), (*outer, width) = layout, values.shape
        pitch, rows = width * abs(step) + gap, int(np.prod(outer))

        def inside(block):
            padded = block[before : before + rows * pitch].reshape((*outer, pitch))
            return padded[..., : width * abs(step)][..., ::step]

        block = np.full(before + rows * pitch + 8, 99, values.dtype)
        inside(block)[...] = values
        self._blocks.append(self.device.put(block))
        inside(block)[...] = values if becomes is None else becomes
        self._expected.append((block, f"{values.shape} laid out as {layout}"))
        return inside(self._blocks[-1])

    def output(self, becomes, layout):
        return self.view(np.full_like(becomes, -99), layout, becomes)

    def check(self, tolerance=0):
        for got, (block, label) in zip(self.run(*self._blocks), self._expected, strict=True):
            assert_allclose(got, block, tolerance, tolerance / 10, err_msg=label)


def apply(views, formula, inputs, outputs):
    steps = typed(formula, tuple(x.dtype.name for x in inputs))
    elementwise(views.program, formula, steps, inputs, outputs)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.int8, marks=slow)])
def test_a_copy_into_every_layout(backend, dtype):
    views = Views(backend)
    for layout, width in itertools.product(LAYOUTS, WIDTHS):
        x = views.whole_numbers(3, width, dtype=dtype)
        copy(views.program, views.view(x, layout), views.output(x, layout))
    views.check()


@slow
@pytest.mark.parametrize("width", [3, 4, 6, 8])
def test_a_copy_between_any_two_layouts(backend, width):
    views = Views(backend)
    for source, out in itertools.product(LAYOUTS, LAYOUTS):
        x = views.whole_numbers(2, 3, width)
        copy(views.program, views.view(x, source), views.output(x, out))
    views.check()


@pytest.mark.parametrize("shape", [(2045,), (2048,), (2049,), (300, 7)])
def test_a_copy_of_about_a_workgroup(backend, shape):
    views = Views(backend)
    for layout in (*DENSE, GAPPED[0]):
        x = views.whole_numbers(*shape)
        copy(views.program, views.view(x, layout), views.output(x, layout))
    views.check()


def test_a_copy_keeps_every_bit(backend):
    bench = Bench(backend)
    bits = np.array([1, 0x7F800001, 0x7FC12345, 0x80000000, 0x807FFFFF], np.uint32)
    (out,) = bench.outputs(bits.shape)
    copy(bench.program, backend.put(bits.view(np.float32)), out)
    assert_array_equal(bench.run(out)[0].view(np.uint32), bits)


@slow
@pytest.mark.parametrize("other", ["whole", "row", "column", "one"])
def test_a_broadcast_sum_and_one_in_place(backend, other):
    views, add = Views(backend), single("add", 2)
    for layout, width in itertools.product(LAYOUTS, WIDTHS):
        shape = {"whole": (5, width), "row": (1, width), "column": (5, 1), "one": (1, 1)}[other]
        a, b = views.whole_numbers(5, width), views.whole_numbers(*shape)
        second, both = views.view(b, DENSE[0]), views.view(a, layout, a + b)
        apply(views, add, [views.view(a, layout), second], [views.output(a + b, layout)])
        apply(views, add, [both, second], [both])
    views.check()


@slow
def test_two_outputs_of_different_layouts_and_dtypes(backend):
    views, formula = Views(backend), Formula((("negative", (0,)), ("quantize", (0,))), (1, 2))
    for first, second in itertools.product(LAYOUTS, LAYOUTS):
        x = views.whole_numbers(3, 8)
        outputs = [views.output(-x, first), views.output(x.astype(np.int8), second)]
        apply(views, formula, [views.view(x, first)], outputs)
    views.check()


def test_the_usual_layouts_move_as_vectors(backend):
    def dense(*shape):
        return backend.empty(shape)

    for x in (
        dense(1),
        dense(7, 10),
        dense(70)[3:],
        dense(7, 12)[:, :10],
        dense(3, 7, 16)[..., 4:],
    ):
        assert TensorIterator.of([x]).vectors
        assert TensorIterator.of([x]).lines_up(x)
    assert TensorIterator.of([dense(7, 8)]).lines_up(dense(8).broadcast_to((7, 8)))
    assert TensorIterator.of([dense(1, 5, 8)]).rows_line_up(dense(9, 8))
    assert TensorIterator.of([dense(1, 5, 12)[..., :10]]).rows_line_up(dense(9, 12)[:, :10])


def test_no_two_threads_store_to_one_vector(backend):
    """Software drivers do not show the race that this would be on Metal."""
    block = backend.empty((5, 3, 8))
    for start, stop, rows in itertools.product(range(4), range(4, 9), (1, 2)):
        for x in (block[:, ::rows, start:stop], replace(block[..., :stop], offset=start)):
            if (iterator := TensorIterator.of([x])).vectors:
                places = x.offset + np.tensordot(x.strides, np.indices(x.shape), 1)
                runs = places.reshape(iterator.runs, iterator.run)
                assert (runs % 4 == (iterator.phase + np.arange(iterator.run)) % 4).all()
                assert np.unique(runs // 4).size == iterator.runs * iterator.per_run


@slow
@pytest.mark.parametrize("shard_rows", [11, 2])
@pytest.mark.parametrize("table_layout", [DENSE[0], DENSE[1], GAPPED[1]], ids=str)
def test_gathered_rows(backend, shard_rows, table_layout):
    views = Views(backend)
    for layout, width in itertools.product(LAYOUTS, (1, 3, 4, 6, 8)):
        table, rows = views.whole_numbers(11, width), views.rng.integers(11, size=(2, 5))
        parts = (table[start : start + shard_rows] for start in range(0, 11, shard_rows))
        shards = [views.view(part, table_layout) for part in parts]
        gather_rows(views.program, shards, views.put(rows), views.output(table[rows], layout))
    views.check()


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_take(backend, dtype):
    views = Views(backend)
    for layout, width in itertools.product(LAYOUTS, WIDTHS):
        x, picks = views.whole_numbers(2, 6, width, dtype=dtype), views.rng.integers(-6, 6, 5)
        for source, out in ((layout, layout), (layout, DENSE[0]), (DENSE[0], layout)):
            result = views.output(x[:, picks], out)
            take(views.program, views.view(x, source), views.put(picks), result)
    views.check()


def record_reduction(views, kind, x, layout):
    right = REDUCTIONS[kind](x, axis=1, keepdims=True)
    right = right.astype(np.int32 if kind == "argmax" else x.dtype)
    reduce(views.program, kind, views.view(x, layout), views.output(right, DENSE[1]))


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("kind", REDUCTIONS)
def test_reductions_along_and_across_every_layout(backend, kind, dtype):
    views = Views(backend)
    for layout, width in itertools.product(LAYOUTS, (1, 2, 3, 4, 6, 8, 37)):
        x = views.whole_numbers(2, 9, width, dtype=dtype)
        record_reduction(views, kind, x, layout)
        right = REDUCTIONS[kind](x, axis=2)[:, None].astype(np.int32 if kind == "argmax" else dtype)
        reduce(views.program, kind, views.view(x, layout).mT, views.output(right, DENSE[1]))
    views.check()


@pytest.mark.parametrize("kind", ["sum", pytest.param("argmax", marks=slow)])
def test_reductions_of_several_spans(backend, kind):
    views = Views(backend)
    for shape in [(1, 16385, 1), (3, 33001, 1), (1, 1031, 37), (2, 4099, 3), (1, 600, 32)]:
        for layout in (DENSE[0], DENSE[3], "transposed"):
            x = views.whole_numbers(*shape)
            x[:, -1, ::2] = 60
            record_reduction(views, kind, x, layout)
    views.check()


@slow
@pytest.mark.parametrize("kind", ["max", "min", "magnitude", "argmax"])
def test_extremes_of_special_values(backend, kind):
    views, limits = Views(backend), np.iinfo(np.int32)
    floats = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 3e38, -1e-37], np.float32)
    for values in (floats, np.array([limits.min, limits.max, 0, -1], np.int32)):
        x = np.array(list(itertools.product(values, repeat=3)))
        record_reduction(views, kind, x[..., None], DENSE[0])
        record_reduction(views, kind, x.T[None], DENSE[0])
    views.check()


def test_equal_rows_have_equal_sums_wherever_they_begin(backend):
    bench = Bench(backend)
    row, (out,) = bench.normal(1001), bench.outputs((4, 1, 1))
    reduce(bench.program, "sum", bench.put(np.tile(row, (4, 1))[..., None]), out)
    (sums,) = bench.run(out)
    assert np.unique(sums).size == 1
    assert_allclose(sums, row.sum(), atol=1e-5)


def lines_of_every_layout():
    """Short lines, and one of several spans."""
    return [*itertools.product(LAYOUTS, (1, 3, 4, 6, 8, 37)), (DENSE[0], 9001), (GAPPED[2], 9001)]


@slow
@pytest.mark.parametrize("exclusive", [False, True])
def test_running_sums(backend, exclusive):
    views = Views(backend)
    for layout, width in lines_of_every_layout():
        x = views.whole_numbers(3, width)
        out = views.output(x.cumsum(1) - exclusive * x, layout)
        scan(views.program, views.view(x, layout)[..., None], out[..., None], exclusive=exclusive)
    views.check()


@slow
@pytest.mark.parametrize("causal", [False, True])
def test_softmax(backend, causal):
    views = Views(backend)
    for layout, width in lines_of_every_layout():
        x = views.normal(6, width)
        shares = np.exp(x) * (np.tri(6, width) if causal else 1)
        out = views.output(np.float32(shares / shares.sum(1, keepdims=True)), layout)
        source = views.view(np.float32(x), layout)
        softmax(views.program, source[..., None], out[..., None], causal=(6 * causal, 0))
    views.check(1e-5)


@slow
@pytest.mark.parametrize("weight_layout", DENSE[:2], ids=str)
def test_layer_norm(backend, weight_layout):
    views = Views(backend)
    for layout, width in lines_of_every_layout():
        (x, residual), (weight, bias) = views.whole_numbers(2, 3, width), views.normal(2, width)
        y = np.float64(x + residual)
        y = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
        extras = {
            "weight": views.view(np.float32(weight), weight_layout),
            "bias": views.view(np.float32(bias), DENSE[0]),
            "residual": views.view(residual, layout)[..., None],
        }
        out = views.output(np.float32(y * weight + bias), layout)
        norm(views.program, "layer", views.view(x, layout)[..., None], out[..., None], extras, 1e-5)
    views.check(1e-5)


@pytest.mark.parametrize("step", [40, -40])
def test_a_reduction_binds_its_whole_view_of_a_large_buffer(backend, monkeypatch, step):
    bench, values = Bench(backend), np.arange(2000.0)
    x, (out,) = bench.put(values)[None, 1000::step, None][:, :8], bench.outputs((1, 1, 1))
    monkeypatch.setattr(backend, "max_elements", 512)
    reduce(bench.program, "sum", x, out)
    assert bench.run(out)[0].item() == values[1000::step][:8].sum()
    monkeypatch.setattr(backend, "max_elements", 256)
    with pytest.raises(DeviceMemoryError):
        reduce(bench.program, "sum", x, out)
