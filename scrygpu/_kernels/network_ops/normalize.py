"""Softmax and the normalisations, along the middle axis of an (outer, length, inner) array."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.lanes import Lanes, is_aligned
from scrygpu._kernels.products.tiles import BUSY_GROUPS
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.precision import FLOAT32_MAX
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_WHOLE, _GATHER, _APPLY = range(3)
_PER_LANE, _MOST_PER_LANE = 32, 512
_LONGEST_RUN = 256


def softmax(
    program: Program, x: Tensor, out: Tensor, factor: float = 1, causal: tuple[int, int] = (0, 0)
) -> None:
    """Record the softmax of ``factor * x``. ``causal`` is (a matrix's rows, the first row)."""
    params = {"factor": min(factor, FLOAT32_MAX), "rows": causal[0], "first_row": causal[1]}
    _dispatch(program, "softmax", x, out, {}, params)


def norm(
    program: Program, kind: str, x: Tensor, out: Tensor, extras: dict[str, Tensor], epsilon: float
) -> None:
    """Record "layer" or "rms". ``extras`` may have a "weight", a "bias" and a "residual"."""
    _dispatch(program, kind, x, out, extras, {"epsilon": epsilon})


def _dispatch(
    program: Program,
    kind: str,
    x: Tensor,
    out: Tensor,
    extras: dict[str, Tensor],
    params: dict[str, Any],
) -> None:
    lanes = Lanes.of(x, _MOST_PER_LANE)
    if lanes.groups < BUSY_GROUPS:
        lanes = Lanes.of(x, _PER_LANE)
    # Every span merges the statistics of all, which must not outweigh its own elements.
    lanes = lanes._replace(span=max(lanes.span, math.isqrt(lanes.length) // 4 * 4))
    # A weight or a bias is one line, which serves for all.
    extras = {
        k: v if k == "residual" else v[None, :, None].broadcast_to(x.shape)
        for k, v in extras.items()
    }
    vectors = all(is_aligned(v, 1) for v in (x, out, *extras.values()))
    code = shader(
        "normalize",
        kind=kind,
        extras=tuple(extras),
        vectors=vectors,
        outputs=(("out", "f32", False),),
    )
    partials = program.gpu.empty((lanes.lines * lanes.spans if lanes.spans > 1 else 1, 4))
    for phase in (_GATHER, _APPLY) if lanes.spans > 1 else (_WHOLE,):
        program.dispatch(
            code,
            {"source": x, "out": out, "partials": partials} | extras,
            lanes.groups,
            Cost(20 * x.size, 8 * x.size, dispatches=1),
            phase=phase,
            **params,
            **lanes.params,
        )


def softmax_numpy(x: HostArray, axis: int, *, causal: bool = False) -> HostArray:
    if causal:
        x = np.where(np.tri(*x.shape[-2:], dtype=np.bool_), x, -np.inf)
    # A line that is masked throughout becomes NaN, quietly, as in PyTorch.
    with np.errstate(invalid="ignore", over="ignore"):
        shares: HostArray = x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
        np.exp(shares, shares)
        # NumPy sums in pairs only along memory, and float16 cannot count far.
        exact = shares.strides[axis] == shares.itemsize >= 4 or x.shape[axis] <= _LONGEST_RUN
        sums = np.add.reduce(shares, axis, None if exact else np.float64, keepdims=True)
        shares /= sums.astype(np.result_type(shares, np.float32), copy=False)
    return shares


def norm_numpy(kind: str, x: HostArray, extras: dict[str, HostArray], epsilon: float) -> HostArray:
    dtype, length = np.result_type(x, *extras.values()), max(1, x.shape[-1])
    # Squares overflow float16 early.
    y = x.astype(np.result_type(dtype, np.float32), order="C")
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        if "residual" in extras:
            y += extras["residual"]
        if kind == "layer":
            y -= y[..., :1].copy()
            y -= np.add.reduce(y, -1, keepdims=True) / length
        # BLAS is faster, but NumPy's pairwise sum stays exact over a long row.
        squares = np.vecdot(y, y) if length <= 2**14 else np.add.reduce(y * y, -1)
        y *= 1 / np.sqrt(squares[..., None] / length + epsilon)
    if "weight" in extras:
        y *= extras["weight"]
    if "bias" in extras:
        y += extras["bias"]
    return y.astype(dtype, copy=False)
