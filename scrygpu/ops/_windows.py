"""Convolution and pooling, channels first."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from scrygpu._kernels.network_ops import windows as kernels
from scrygpu._kernels.network_ops.windows import Geometry
from scrygpu.ops._functions import add, maximum, multiply
from scrygpu.ops._layout import concat
from scrygpu.ops._operands import Input, Operand, as_floats, shape_error, whole_number
from scrygpu.ops._run import Output, Plan, Split, run

Sizes: TypeAlias = int | Sequence[int]

_ALL = slice(None)


def conv(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    device: str = "auto",
) -> Any:
    """PyTorch's convolution, a cross-correlation, over one to three spatial axes.

    Parameters
    ----------
    x : array of shape (batch, channels, ...), or without the batch
    weight : array of shape (out_channels, channels / groups, ...)
    bias : array of shape (out_channels,), optional
    stride, padding, dilation : int, or one for each spatial axis
        ``padding`` adds zeros on both sides. It may also be "valid", or with stride 1 "same".
    groups : int

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.conv([[[1.0, 4.0, 9.0, 16.0]]], [[[-1.0, 1.0]]]).tolist()
    [[[3.0, 5.0, 7.0]]]
    """
    op = "conv"
    given = {"x": as_floats(op, "x", x), "weight": as_floats(op, "weight", weight)}
    given |= {} if bias is None else {"bias": as_floats(op, "bias", bias)}
    shape, count = given["weight"].shape, whole_number(op, "groups", groups, 1)
    rank = len(shape) - 2
    if not 1 <= rank <= 3 or given["x"].ndim not in (rank + 1, rank + 2):
        raise shape_error(op, given, "they must have the same 1 to 3 spatial axes")
    *batch, channels = given["x"].shape[:-rank]
    if channels != shape[1] * count or shape[0] % count:
        problem = (
            f"with groups={count}, x needs {shape[1] * count} channels, and the groups must "
            f"divide the {shape[0]} outputs"
        )
        raise shape_error(op, given, problem)
    if bias is not None and given["bias"].shape != shape[:1]:
        raise shape_error(op, given, f"bias must have shape {shape[:1]}")
    at = _geometry(op, given, shape[2:], stride, padding, dilation)
    grouped = (count, shape[0] // count)
    operands = {
        "x": given["x"].reshape((math.prod(batch), count, shape[1], *given["x"].shape[-rank:])),
        "weight": given["weight"].reshape((*grouped, *shape[1:])),
    } | ({} if bias is None else {"bias": given["bias"].reshape(grouped)})
    return _conv(operands, at, device).reshape((*batch, shape[0], *at.out_size))


def _conv(operands: dict[str, Operand], at: Geometry, device: str) -> Any:
    x, weight, spatial = operands["x"], operands["weight"], "." * len(at.kernel)
    shape, terms = (len(x), *weight.shape[:2], *at.out_size), weight.shape[2:]
    term_axis = terms.index(max(terms))

    def of_outputs(axis: int, part: slice, gpu: str) -> Any:
        covered, own = _cut(x, at, axis, part, _ALL)
        return _conv(operands | {"x": covered}, own, gpu)

    def in_halves_of_terms(middle: int, gpu: str) -> Any:
        sums = []
        for part in (slice(0, middle), slice(middle, None)):
            if term_axis == 0:
                covered, own = x[:, :, part], at
            else:
                covered, own = _cut(x, at, term_axis - 1, _ALL, part)
            half = {"x": covered, "weight": weight[(*[_ALL] * (2 + term_axis), part)]}
            # Only the first half gets the bias.
            sums.append(_conv(half if part.start else operands | half, own, gpu))
        return add(*sums, device=gpu)

    def plan() -> Plan:
        split = Split(terms[term_axis], in_halves_of_terms, shortest=1)
        if math.prod(at.out_size) >= math.prod(terms):
            split = _split_outputs(at, of_outputs)
        return Plan(
            lambda program, _, *tensors: kernels.conv(program, at, *tensors),
            [(x, f"ng.{spatial}"), (weight, f"go.{spatial}"), (operands.get("bias"), "go")],
            [Output(shape, np.float32, f"ngo{spatial}")],
            split,
        )

    size = math.prod(shape)
    # NumPy copies the windows, which costs as much as 30 more output channels.
    work = 2 * size * math.prod(terms) * (1 + 30 / max(1, weight.shape[1]))
    return run(
        "conv",
        device,
        operands,
        lambda *xs: kernels.conv_numpy(at, *xs),
        plan,
        work=work,
        result_size=size,
    )


def max_pool(
    x: Input,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    device: str = "auto",
) -> Any:
    """The largest value in each window of (batch, channels, ...), over one to three spatial axes.

    ``stride`` defaults to ``kernel_size``. ``padding`` is at most half a window, and never wins.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.max_pool([[[1.0, 4.0, 3.0, 2.0]]], 2).tolist()
    [[[4.0, 3.0]]]
    """
    return _checked_pool("max", x, kernel_size, stride, padding, device)


def avg_pool(
    x: Input,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    device: str = "auto",
) -> Any:
    """The mean of each window, as :func:`max_pool` has them. Padding counts as zeros.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.avg_pool([[[1.0, 4.0, 3.0, 2.0]]], 2).tolist()
    [[[2.5, 2.5]]]
    """
    return _checked_pool("avg", x, kernel_size, stride, padding, device)


def _checked_pool(
    kind: str, given: Input, kernel_size: Any, stride: Any, padding: Any, device: str
) -> Any:
    op = f"{kind}_pool"
    x = as_floats(op, "x", given, 2)
    rank = np.size(kernel_size) if _is_listed(kernel_size) else max(1, x.ndim - 2)
    if not 1 <= rank <= 3 or x.ndim not in (rank + 1, rank + 2):
        problem = f"kernel_size={kernel_size!r} needs (batch, channels) and its own 1 to 3 axes"
        raise shape_error(op, {"x": x}, problem)
    kernel = _sizes(op, "kernel_size", kernel_size, rank, 1)
    margins = _sizes(op, "padding", padding, rank, 0)
    at = _geometry(op, {"x": x}, kernel, kernel if stride is None else stride, margins, 1)
    if any(2 * before > size for before, size in zip(at.padding, kernel, strict=True)):
        raise ValueError(f"{op}: padding={padding!r} is more than half of kernel_size={kernel}.")
    batched = x if x.ndim == rank + 2 else x[None]
    return _pool(kind, batched, at, device).reshape((*x.shape[:-rank], *at.out_size))


def _pool(kind: str, x: Operand, at: Geometry, device: str) -> Any:
    shape, labels = (*x.shape[:2], *at.out_size), "nc" + "." * len(at.kernel)

    def of_outputs(axis: int, part: slice, gpu: str) -> Any:
        return _pool(kind, *_cut(x, at, axis, part, _ALL), gpu)

    def in_halves_of_taps(middle: int, gpu: str) -> Any:
        taps = max(at.kernel)
        first, second = (
            _pool(kind, *_cut(x, at, at.kernel.index(taps), _ALL, part), gpu)
            for part in (slice(middle), slice(middle, None))
        )
        if kind == "max":
            return maximum(first, second, device=gpu)
        multiply(first, middle / taps, out=first, device=gpu)
        return add(first, multiply(second, 1 - middle / taps, device=gpu), device=gpu)

    def plan() -> Plan:
        split = Split(max(at.kernel), in_halves_of_taps, shortest=1)
        if math.prod(at.out_size) >= math.prod(at.kernel):
            split = _split_outputs(at, of_outputs)
        return Plan(
            lambda program, _, source, out: kernels.pool(program, kind, at, source, out),
            [(x, labels)],
            [Output(shape, np.float32, labels)],
            split,
        )

    size = math.prod(shape)
    work = 30 * size * math.prod(at.kernel)
    return run(
        f"{kind}_pool",
        device,
        {"x": x},
        lambda x: kernels.pool_numpy(kind, at, x),
        plan,
        work=work,
        result_size=size,
    )


def _is_listed(sizes: Any) -> bool:
    return type(sizes) is not int and np.iterable(sizes)


def _sizes(op: str, name: str, given: Any, rank: int, least: int) -> tuple[int, ...]:
    if not _is_listed(given):
        return (whole_number(op, name, given, least),) * rank
    listed = list(given)
    if len(listed) != rank:
        raise ValueError(f"{op}: {name} must be one integer or {rank}, got {given!r}.")
    return tuple(whole_number(op, name, size, least) for size in listed)


def _geometry(
    op: str,
    operands: dict[str, Any],
    kernel: tuple[int, ...],
    stride: Any,
    padding: Any,
    dilation: Any,
) -> Geometry:
    rank = len(kernel)
    strides, gaps = _sizes(op, "stride", stride, rank, 1), _sizes(op, "dilation", dilation, rank, 1)
    reaches = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps, strict=True)]
    if not isinstance(padding, str):
        added = [2 * each for each in _sizes(op, "padding", padding, rank, 0)]
    elif padding == "valid" or (padding == "same" and max(strides) == 1):
        added = [(reach - 1) * (padding == "same") for reach in reaches]
    else:
        raise ValueError(f"{op}: padding={padding!r} must be 'valid', or with stride 1 'same'.")
    axes = zip(operands["x"].shape[-rank:], added, reaches, strides, strict=True)
    out_size = tuple((n + more - reach) // step + 1 for n, more, reach, step in axes)
    if min(*out_size, *kernel) < 1:
        raise shape_error(op, operands, f"a window of {tuple(reaches)} does not fit the padded x")
    # A step that is never taken may be too large for a kernel's integers.
    strides = tuple(step if n > 1 else 1 for step, n in zip(strides, out_size, strict=True))
    gaps = tuple(gap if n > 1 else 1 for gap, n in zip(gaps, kernel, strict=True))
    return Geometry(out_size, kernel, strides, tuple(more // 2 for more in added), gaps)


def _cut(x: Any, at: Geometry, axis: int, outputs: slice, taps: slice) -> tuple[Any, Geometry]:
    """What some of the outputs and taps along a spatial axis read, and their geometry."""
    covered, own = at.part(axis, outputs, taps)
    return x[(..., covered, *[_ALL] * (len(at.kernel) - 1 - axis))], own


def _split_outputs(at: Geometry, compute: Callable[[int, slice, str], Any]) -> Split:
    """Split an image that is too large by itself. ``compute`` takes an axis and a part of it."""
    axis = at.out_size.index(max(at.out_size))

    def both(middle: int, gpu: str) -> Any:
        parts = [compute(axis, part, gpu) for part in (slice(middle), slice(middle, None))]
        return concat(parts, axis - len(at.kernel), device=gpu)

    return Split(at.out_size[axis], both, shortest=1)
