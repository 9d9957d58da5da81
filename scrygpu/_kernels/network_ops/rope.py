"""Rotary position embedding of (batch, position, head, element) arrays, with half-split pairs."""

import numpy as np

from scrygpu._kernels.arrays.copy import copy, copy_cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_PAIRS_PER_DISPATCH = 128


def _frequencies(half: int, base: float) -> HostArray:
    return base ** -(np.arange(half) / half)


def rope(program: Program, x: Tensor, out: Tensor, half: int, base: float, first: int) -> None:
    """Record turning the first ``2 * half`` elements. ``first`` is the first position's number."""
    turns = np.ldexp(_frequencies(half, base) / (2 * np.pi) % 1, 64).astype("<u8")
    for part in spans(half, _PAIRS_PER_DISPATCH):
        words = turns[part].view("<u4").tolist()
        size = x.size // x.shape[3] * (part.stop - part.start)
        program.dispatch(
            shader("rope"),
            {"source": x, "out": out},
            ceil_div(size, 256),
            copy_cost(2 * size),
            frequencies=words + [0] * (2 * _PAIRS_PER_DISPATCH - len(words)),
            source_strides=(*x.strides, 0, 0, 0, 0),
            out_strides=(*out.strides, 0, 0, 0, 0),
            size=size,
            length=x.shape[1],
            heads=x.shape[2],
            half=half,
            pairs=part.stop - part.start,
            first_pair=part.start,
            first_position=first,
        )
    if 2 * half < x.shape[3]:
        copy(program, x[..., 2 * half :], out[..., 2 * half :])


def rope_numpy(x: HostArray, half: int, base: float) -> HostArray:
    angles = np.arange(x.shape[-3])[:, None, None] * _frequencies(half, base)
    cosine, sine = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first, second = x[..., :half], x[..., half : 2 * half]
    parts = [first * cosine - second * sine, first * sine + second * cosine, x[..., 2 * half :]]
    return np.concatenate(parts, axis=-1)
