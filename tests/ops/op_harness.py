"""A case of an op, and the ways in which every case is run."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu import ops, to_device
from scrygpu.ops import _run

SENTINEL, MARGIN = -77, 9


@dataclass
class Case:
    """``reference`` gets the arguments with floats widened to float64, and uses no scrygpu."""

    op: str
    label: str
    args: tuple
    reference: Callable
    kwargs: dict = field(default_factory=dict)
    rtol: float = 1e-5
    atol: float = 1e-6
    call: Callable | None = None
    """Stands in for an op that is not called plainly, such as ``fuse`` or an optimiser."""

    def __str__(self):
        return f"{self.op}-{self.label}"

    def run(self, convert, **extra):
        function = self.call or getattr(ops, self.op)
        return function(*mapped(convert, self.args), **mapped(convert, self.kwargs), **extra)

    def check(self, got):
        with np.errstate(all="ignore"):
            want = self.reference(*mapped(widened, self.args), **mapped(widened, self.kwargs))
        pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
        for own, right in pairs:
            assert np.shape(own) == np.shape(right)
            assert kind_of(own) == kind_of(right)
            if kind_of(right) == "f":
                with np.errstate(over="ignore"):
                    in_range = np.asarray(right, np.float32)
                assert_allclose(np.asarray(own), in_range, self.rtol, self.atol)
            else:
                assert_array_equal(np.asarray(own), right)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(high, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(high, size=shape)


def kind_of(x):
    return np.asarray(x).dtype.kind.replace("u", "i")


def widened(x):
    return x.astype(np.float64) if x.dtype.kind == "f" else x.copy()


def mapped(convert, value):
    if isinstance(value, dict):
        return {name: mapped(convert, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(mapped(convert, item) for item in value)
    return convert(value) if isinstance(value, np.ndarray) else value


def as_read_only_view(x):
    """The same values, backwards in memory, with gaps, and locked against writing."""
    block = np.zeros((*x.shape, 2), x.dtype)
    view = block[(*[slice(None, None, -1)] * x.ndim, 0, ...)]
    view[...] = x
    view.flags.writeable = False
    return view


def as_strided_view(x, device):
    """A resident view off any vector's boundary, among values that poison a stray read."""
    filler = np.nan if x.dtype.kind == "f" else x.flat[0] if x.size else 0
    block = np.full([n + 3 for n in x.shape], filler, x.dtype)
    inside = (*(slice(1, 1 + n) for n in x.shape), ...)
    block[inside] = x
    return to_device(block, device)[inside]


@contextlib.contextmanager
def sentinels_around_outputs():
    blocks = []

    def guarded(device, shape, dtype):
        size, stored = math.prod(shape), np.int32 if np.dtype(dtype) == bool else dtype
        values = np.pad(np.zeros(size, stored), MARGIN, constant_values=SENTINEL)
        blocks.append(to_device(values, device.name))
        return scrygpu.Array._wrap(device, blocks[-1][MARGIN:-MARGIN].reshape(shape)._data, dtype)

    with mock.patch.object(_run, "empty", guarded):
        yield
    for block in blocks:
        assert_array_equal(block.numpy()[np.r_[:MARGIN, -MARGIN:0]], SENTINEL, "a stray write")


def check_numpy_operands(case, device, *, convert=np.copy):
    with scrygpu.profile() as p, scrygpu.config_context(strict=True), np.errstate(all="ignore"):
        got = case.run(convert, device=device.name)
    case.check(got)
    assert {decision.device for decision in p.decisions} == {device.kind}
    results = got if isinstance(got, tuple) else [got]
    inputs = [x for x in case.args if isinstance(x, np.ndarray)]
    if all(np.size(x) for x in (*results, *inputs)):
        assert (p.dispatches > 0) == device.is_gpu


def check_resident_operands(case, device, *, strided=True):
    place = as_strided_view if strided else to_device
    with sentinels_around_outputs(), np.errstate(all="ignore"):
        got = case.run(lambda x: place(x, device.name))
    for result in got if isinstance(got, tuple) else [got]:
        assert result.device == device.name
    case.check(got)
