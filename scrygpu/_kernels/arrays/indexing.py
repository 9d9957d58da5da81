"""Reading and adding at indices, which the caller has checked. Negative ones count from the end."""

import numpy as np

from scrygpu._kernels.arrays.copy import as_words, copy_cost
from scrygpu._kernels.arrays.iterator import TensorIterator
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_MEASURE, _ADD, _FINISH = range(3)


def take(program: Program, x: Tensor, indices: Tensor, out: Tensor) -> None:
    """Record ``out = x[:, indices]``, for three axes. Its NumPy form is ``np.take``."""
    iterator, in_bytes = TensorIterator.of([out]), x.dtype == np.int8
    outputs, byte_outputs = (("out", "i32", in_bytes),), ("out",) * in_bytes
    program.dispatch(
        shader("take", outputs=outputs, byte_outputs=byte_outputs, **iterator.variant),
        {"source": x, "indices": as_words(program, indices), "out": out},
        iterator.groups,
        copy_cost(out.size),
        aligned=iterator.rows_line_up(x),
        count=out.shape[1],
        inner=out.shape[2],
        length=x.shape[1],
        **iterator.params,
    )


def scatter_add(
    program: Program, updates: Tensor, indices: Tensor, out: Tensor, *, first_row: int, length: int
) -> None:
    """Record ``sums[i] = updates[indices == i].sum(axis=0)``, for two axes.

    ``out`` holds the rows of ``sums`` from ``first_row`` on, of ``length`` in all.
    """
    is_float = out.dtype.kind == "f"
    tensors = {"updates": as_words(program, updates), "indices": as_words(program, indices)}
    tensors |= {"out": out, "cells": program.gpu.zeros((out.size, 4), np.int32)}
    for phase in (_MEASURE, _ADD, _FINISH) if is_float else (_ADD, _FINISH):
        size = out.size if phase == _FINISH else updates.size
        program.dispatch(
            shader("scatter_add"),
            tensors,
            ceil_div(size, 256),
            copy_cost(4 * size),
            phase=phase,
            is_float=is_float,
            size=size,
            inner=out.shape[1],
            length=length,
            first_row=first_row,
            rows=out.shape[0],
            headroom=indices.size.bit_length(),
        )


def scatter_add_numpy(updates: HostArray, indices: HostArray, size: int) -> HostArray:
    """Add rows at their indices. Floats add up in float64 and are rounded once, as on a GPU."""
    inner = updates.shape[1]
    cells = ((indices.astype(np.intp) % max(size, 1))[:, None] * inner + np.arange(inner)).ravel()
    if updates.dtype.kind == "f":
        totals = np.bincount(cells, updates.ravel(), size * inner).astype(updates.dtype)
    else:
        totals = np.zeros(size * inner, np.add.reduce(updates[:0], None).dtype)
        np.add.at(totals, cells, updates.ravel())
    return totals.reshape(size, inner)
