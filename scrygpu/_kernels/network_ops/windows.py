"""Convolution and pooling over one to three spatial axes, which come last."""

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.arrays.copy import copy, dense_copy, reshaped
from scrygpu._kernels.arrays.lanes import Lanes, power_of_two_from
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._kernels.products.padding import is_aligned
from scrygpu._kernels.products.tiles import HALF, LONGEST_SPAN, MEDIUM, Loader, dispatch_tiles
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_TAPS_PER_LANE = 32
# Finding a tap takes integer divisions, each worth dozens of multiplications.
_TAP_WORK = 100
_HOST_BLOCK = 2**21
# With more taps than this, NumPy reduces a view of all the windows in place of looping over taps.
_LOOPED_TAPS = 64


class Geometry(NamedTuple):
    """Where the windows lie, for each spatial axis. ``padding`` is what comes before the data."""

    out_size: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def reach(self) -> tuple[int, ...]:
        """How much of the padded input the windows cover."""
        axes = zip(self.out_size, self.kernel, self.stride, self.dilation, strict=True)
        return tuple((n - 1) * stride + (k - 1) * gap + 1 for n, k, stride, gap in axes)

    def part(self, axis: int, outputs: slice, taps: slice) -> tuple[slice, "Geometry"]:
        """Return what some of the outputs and taps along an axis cover, and their geometry."""
        own_outputs, own_taps = range(self.out_size[axis])[outputs], range(self.kernel[axis])[taps]
        first = own_outputs.start * self.stride[axis] + own_taps.start * self.dilation[axis]
        first -= self.padding[axis]

        def replaced(values: tuple[int, ...], value: int) -> tuple[int, ...]:
            return (*values[:axis], value, *values[axis + 1 :])

        own = self._replace(
            out_size=replaced(self.out_size, len(own_outputs)),
            kernel=replaced(self.kernel, len(own_taps)),
            padding=replaced(self.padding, max(0, -first)),
        )
        return slice(max(0, first), max(0, first + own.reach[axis])), own

    def params(self, x: Tensor, outer_strides: tuple[int, int, int]) -> dict[str, Any]:
        """The uniforms of shaders/network_ops/lib/window_fields.wgsl."""
        rank = len(self.kernel)
        fields = self._asdict() | {
            "source_size": x.shape[-rank:],
            "source_strides": x.strides[-rank:],
        }
        return {
            name: (*[int(name != "padding")] * (3 - rank), *values, 0, *outer_strides, 0)
            for name, values in fields.items()
        }


def conv(
    program: Program, at: Geometry, x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor
) -> None:
    """Record a convolution of (image, group, channel, ...) by (group, out, in, ...)."""
    (images, groups, n, *_), k = out.shape, math.prod(weight.shape[2:])
    m, tile = images * math.prod(at.out_size), HALF if n <= HALF.cols else MEDIUM
    weight = reshaped(program, weight, (groups, n, k))
    if weight.strides[2] != 1:
        weight = dense_copy(program, weight)
    loaders = (
        Loader("a", 1, "m", tile.rows, along_depth=False, source="windows"),
        Loader("b", 2, "n", tile.cols, along_depth=True, aligned=is_aligned(weight)),
    )
    out = out.reshape((images, groups, n, math.prod(at.out_size)))
    aligned_out = is_aligned(out) and out.shape[-1] % 4 == 0
    # Even a sum of no terms has its bias.
    for terms in spans(k, LONGEST_SPAN) if k else [slice(0, 0)]:
        dispatch_tiles(
            program,
            shader("conv", tile=tile, operands=loaders, form="product", aligned_out=aligned_out),
            {"source": x, "b": weight, "bias": bias or weight, "out": out},
            groups * tile.covering(m, n),
            matmul_cost(groups, m, terms.stop - terms.start, max(n, tile.cols)),
            out_strides=(*out.strides[::-1], 0, 0, 0, 0),
            biased=bias is not None,
            m=m,
            n=n,
            k_begin=terms.start,
            k_end=terms.stop,
            **at.params(x, (x.strides[2], x.strides[1], x.strides[0])),
        )


def pool(program: Program, kind: str, at: Geometry, x: Tensor, out: Tensor) -> None:
    """Record "max" or "avg" for (image, channel, ...) arrays."""
    taps, positions = math.prod(at.kernel), math.prod(at.out_size)
    threads = min(256, power_of_two_from(ceil_div(taps, _TAPS_PER_LANE)))
    lanes = Lanes(out.size, taps, positions, threads, along=True, span=threads * _TAPS_PER_LANE)
    shape = (*out.shape[:2], positions * lanes.spans)
    target = out.reshape(shape) if lanes.spans == 1 else program.gpu.empty(shape)
    dispatch_tiles(
        program,
        shader("pool", kind=kind),
        {"source": x, "out": target},
        lanes.groups,
        Cost(_TAP_WORK * out.size * taps, 4 * (x.size + out.size), dispatches=1),
        channels=x.shape[1],
        **lanes.params,
        **at.params(x, (x.strides[1], 0, x.strides[0])),
    )
    if lanes.spans > 1:
        partials, joined = target.reshape((out.size, lanes.spans, 1)), program.gpu.empty(out.shape)
        reduce(
            program, "max" if kind == "max" else "sum", partials, joined.reshape((out.size, 1, 1))
        )
        copy(program, joined, out)


def conv_numpy(at: Geometry, x: HostArray, weight: HostArray, bias: Any = None) -> HostArray:
    (groups, n, *_), k, rank = weight.shape, math.prod(weight.shape[2:]), len(at.kernel)
    dtype = np.result_type(x, weight, *([] if bias is None else [bias]))
    out = np.empty((len(x), groups, n, *at.out_size), dtype)
    # (image, group, channel, taps..., positions...), so that a block of it is the right operand.
    windows = _windows(at, x, 0).transpose(0, 1, 2, *range(-rank, 0), *range(3, 3 + rank))
    per_line = max(1, groups * k * math.prod(at.out_size[1:]))
    for images in spans(len(x), max(1, _HOST_BLOCK // (per_line * at.out_size[0]))):
        for lines in spans(at.out_size[0], max(1, _HOST_BLOCK // per_line)):
            target = out[images, :, :, lines]
            block = windows[(images, *[slice(None)] * (2 + rank), lines)]
            columns = block.reshape(len(block), groups, k, math.prod(target.shape[3:]))
            target[...] = (weight.reshape(groups, n, k) @ columns).reshape(target.shape)
    if bias is not None:
        out += bias.reshape(groups, n, *[1] * rank)
    return out


def pool_numpy(kind: str, at: Geometry, x: HostArray) -> HostArray:
    combine, taps = np.maximum if kind == "max" else np.add, math.prod(at.kernel)
    wide = np.asarray(x, np.result_type(x, np.float32))
    windows = _windows(at, wide, -math.inf if kind == "max" else 0)
    if taps > _LOOPED_TAPS:
        wider = None if kind == "max" else np.float64
        out = combine.reduce(windows, tuple(range(-len(at.kernel), 0)), wider)
    else:
        shifted: Iterator[HostArray] = (
            windows[(..., *tap)] for tap in itertools.product(*map(range, at.kernel))
        )
        out = next(shifted).copy()
        for values in shifted:
            combine(out, values, out=out)
    return np.asarray(out if kind == "max" else out / taps, x.dtype)


def _windows(at: Geometry, x: HostArray, fill: float) -> Any:
    """A view of (..., positions..., taps...)."""
    rank = len(at.kernel)
    outer, sizes = x.shape[:-rank], x.shape[-rank:]
    inside = [slice(before, before + n) for before, n in zip(at.padding, sizes, strict=True)]
    padded_sizes = tuple(max(own.stop, reach) for own, reach in zip(inside, at.reach, strict=True))
    if padded_sizes != sizes:
        padded: Any = np.full((*outer, *padded_sizes), fill, x.dtype)
        padded[(..., *inside)] = x
        x = padded
    between_windows = map(operator.mul, x.strides[-rank:], at.stride)
    between_taps = map(operator.mul, x.strides[-rank:], at.dilation)
    return np.lib.stride_tricks.as_strided(
        x,
        (*outer, *at.out_size, *at.kernel),
        (*x.strides[:-rank], *between_windows, *between_taps),
        writeable=False,
    )
