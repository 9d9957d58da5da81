"""Convolution and pooling over one to three spatial axes, which come last."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.copy import dense_copy, reshaped
from scrygpu._kernels.lanes import Lanes, power_of_two_from
from scrygpu._kernels.matmul import matmul_cost
from scrygpu._kernels.tiles import MEDIUM, NARROW, Loader, dispatch_tiles
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

MOST_TERMS = 10**6
"""The longest sum of a convolution that stays within Mesa's limit on loops."""

_TAPS_PER_LANE = 32
_HOST_BLOCK = 2**21
# With more taps than this, NumPy reduces a view of all the windows in place of looping over taps.
_LOOPED_TAPS = 64


class Geometry(NamedTuple):
    """Each has a number for every spatial axis. ``padding`` is what comes before the data."""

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

    def params(self, x: Tensor, outer_steps: tuple[int, int, int]) -> dict[str, Any]:
        """For shaders/lib/window_fields.wgsl."""
        rank = len(self.kernel)
        fields = self._asdict() | {"source_size": x.shape[-rank:], "source_steps": x.steps[-rank:]}
        return {
            name: (*[int(name != "padding")] * (3 - rank), *values, 0, *outer_steps, 0)
            for name, values in fields.items()
        }


def conv(
    program: Program, at: Geometry, x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor
) -> None:
    """``x`` and ``out`` are (image, group, channel, ...), and ``weight`` (group, out, in, ...)."""
    (images, groups, n, *_), k = out.shape, math.prod(weight.shape[2:])
    m, tile = images * math.prod(at.out_size), NARROW if n <= 2 * NARROW.cols else MEDIUM
    weight = reshaped(program, weight, (groups, n, k))
    if weight.steps[2] != 1:
        weight = dense_copy(program, weight)
    loaders = (
        Loader("a", "m", tile.rows, along_depth=False, source="windows"),
        Loader("b", "n", tile.cols, along_depth=True),
    )
    out = out.reshape((images, groups, n, math.prod(at.out_size)))
    dispatch_tiles(
        program,
        shader("conv", tile=tile, operands=loaders, form="product"),
        {"source": x, "b": weight, "bias": bias or weight, "out": out},
        groups * tile.covering(m, n),
        matmul_cost(groups, m, k, max(n, tile.cols)),
        out_steps=(*out.steps[::-1], 0, 0, 0, 0),
        biased=bias is not None,
        m=m,
        n=n,
        k=k,
        **at.params(x, (x.steps[2], x.steps[1], x.steps[0])),
    )


def pool(program: Program, kind: str, at: Geometry, x: Tensor, out: Tensor) -> None:
    """Record "max" or "avg" for (image, channel, ...) arrays."""
    taps, positions = math.prod(at.kernel), math.prod(at.out_size)
    threads = min(256, power_of_two_from(-(-taps // _TAPS_PER_LANE)))
    lanes = Lanes(out.size, taps, positions, threads, along=True, span=taps)
    program.dispatch(
        shader("pool", kind=kind),
        {"source": x, "out": out.reshape((*out.shape[:2], positions))},
        lanes.groups,
        Cost(20 * out.size * taps, 4 * (x.size + out.size), dispatches=1),
        channels=x.shape[1],
        **lanes.params,
        **at.params(x, (x.steps[1], 0, x.steps[0])),
    )


def conv_numpy(at: Geometry, x: HostArray, weight: HostArray, bias: Any = None) -> HostArray:
    (groups, n, *_), k, rank = weight.shape, math.prod(weight.shape[2:]), len(at.kernel)
    dtype = np.result_type(x, weight, *([] if bias is None else [bias]))
    out = np.empty((len(x), groups, n, *at.out_size), dtype)
    # (image, group, channel, taps..., positions...), so that a block of it is the right operand.
    windows = np.moveaxis(_windows(at, x, 0), range(-rank, 0), range(3, 3 + rank))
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
            combine(out, values, out)
    return np.asarray(out if kind == "max" else out / taps, x.dtype)


def _windows(at: Geometry, x: HostArray, fill: float) -> Any:
    """A view of (..., positions..., taps...)."""
    rank = len(at.kernel)
    sizes = zip(x.shape[-rank:], at.padding, at.reach, strict=True)
    spots = [(before, max(before + n, reach), n) for n, before, reach in sizes]
    if any(total > n for _, total, n in spots):
        padded: Any = np.full((*x.shape[:-rank], *(total for _, total, _ in spots)), fill, x.dtype)
        padded[(..., *(slice(before, before + n) for before, _, n in spots))] = x
        x = padded
    strides = [*(np.multiply(x.strides[-rank:], by) for by in (at.stride, at.dilation))]
    shape = (*x.shape[:-rank], *at.out_size, *at.kernel)
    return np.lib.stride_tricks.as_strided(
        x, shape, (*x.strides[:-rank], *strides[0], *strides[1]), writeable=False
    )
