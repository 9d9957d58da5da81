"""Strided copies and row gathers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.elementwise import convert
from scrygpu._kernels.arrays.iterator import TensorIterator
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_SHARDS_PER_DISPATCH = 4


def copy_cost(size: int) -> Cost:
    return Cost(memory_bytes=8 * size, dispatches=1)


def copy(program: Program, source: DeviceArray, out: DeviceArray) -> None:
    """Record ``out[...] = source``, for views of one shape in different buffers."""
    if not program.on_gpu:
        program.call(np.copyto, out, source)
    elif np.int8 in (source.dtype, out.dtype):
        convert(program, source, out)
    else:
        # As integers, so that no driver flushes a subnormal or changes a NaN.
        convert(program, *(replace(x, dtype=np.dtype(np.int32)) for x in (source, out)))


def dense_copy(program: Program, source: DeviceArray) -> DeviceArray:
    """Record a copy into new memory, in C order, and return it."""
    out = program.device.empty(source.shape, source.dtype)
    copy(program, source, out)
    return out


def as_words(program: Program, x: Tensor, dtype: np.dtype[Any] | None = None) -> Tensor:
    """Return ``x`` in ``dtype`` or its own, but as int32 for int8, recording a copy if need be."""
    wanted = np.float32 if (x.dtype if dtype is None else dtype).kind == "f" else np.int32
    if x.dtype == wanted:
        return x
    out = program.gpu.empty(x.shape, wanted)
    convert(program, x, out)
    return out


def reshaped(program: Program, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return a view with this shape, recording a copy if no view will do."""
    return x.reshaped_or_none(shape) or dense_copy(program, x).reshape(shape)


def gather_rows(
    program: Program, shards: Sequence[DeviceArray], rows: DeviceArray, out: DeviceArray
) -> None:
    """Record ``out[m, i] = concatenate(shards)[rows[m, i]]``.

    On a GPU the shards have one set of strides, and all but the last have the same number of rows.
    """
    if not program.on_gpu:
        _gather_rows_numpy(program, shards, rows, out)
        return
    iterator = TensorIterator.of([out])
    for first in range(0, len(shards), _SHARDS_PER_DISPATCH):
        bound = {
            f"shard{i}": shards[min(first + i, len(shards) - 1)]
            for i in range(_SHARDS_PER_DISPATCH)
        }
        program.dispatch(
            shader("gather_rows", outputs=(("out", "f32", False),), **iterator.variant),
            {"rows": rows, "out": out, **bound},
            iterator.groups,
            copy_cost(out.size),
            aligned=all(map(iterator.rows_line_up, bound.values())),
            count=out.shape[1],
            width=out.shape[2],
            shard_rows=shards[0].shape[0],
            first_shard=first,
            **iterator.params,
        )


def copy_chosen_rows(
    program: Program, source: DeviceArray, chosen: DeviceArray, out: DeviceArray
) -> None:
    """Record ``out[i] = source[i]`` where ``chosen[0, i]`` is i. The other entries are -1."""
    if program.on_gpu:
        # A row that lies in no shard is left alone.
        gather_rows(program, [source], chosen, out[None])
    else:
        program.call(lambda: np.copyto(out, source, where=chosen.T >= 0))


def _gather_rows_numpy(
    program: Program, shards: Sequence[HostArray], rows: HostArray, out: HostArray
) -> None:
    (table,) = shards
    if table.flags.c_contiguous and table.flags.aligned and table.dtype == out.dtype:
        # Any mode but "raise" writes straight into `out`.
        program.call(table.take, rows, 0, out, "clip")
    else:
        # take would first copy the whole table, on every call.
        program.call(lambda: np.copyto(out, table[rows]))
