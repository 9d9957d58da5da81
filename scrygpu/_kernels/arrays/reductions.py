"""Reductions and running sums along the middle axis of an (outer, length, inner) array.

Their NumPy forms are NumPy's own functions.
"""

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._kernels.arrays.copy import as_words
from scrygpu._kernels.arrays.elementwise import convert, shader_type
from scrygpu._kernels.arrays.lanes import Lanes, is_aligned, lies_along
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# In vec4s and in elements. Short runs keep a float32 sum about as exact as a pairwise one.
_REDUCED_PER_LANE, _SCANNED_PER_LANE = 16, 16
_ALIGNED, _SHIFTED, _STRIDED = range(3)


def reduce(program: Program, kind: str, x: Tensor, out: Tensor, divisor: float = 1) -> None:
    """Record "sum", "max", "min", "magnitude" (the largest) or "argmax" into (outer, 1, inner)."""
    x, origins = as_words(program, x, x.dtype if kind == "argmax" else out.dtype), None
    if x.shape[0] > 1 and (x.shape[2] == 1 or abs(x.strides[0]) < abs(x.strides[2])):
        # The shader looks for neighbouring lines along the last axis.
        x, out = x.transpose((2, 1, 0)), out.transpose((2, 1, 0))
    while True:
        along = lies_along(x)
        axis = 1 if along else 2
        lanes = Lanes.of_vectors(x.shape, along, _REDUCED_PER_LANE)
        last, shape = lanes.spans == 1, (x.shape[0], lanes.spans, x.shape[2])
        direct = last and kind != "argmax" and out.dtype == x.dtype
        values, places = out if direct else _partials(program, shape, x.dtype, along), None
        if kind == "argmax":
            places = out if last else _partials(program, shape, np.int32, along)
        program.dispatch(
            shader("reduce", kind=kind, type=shader_type(x.dtype)),
            {"source": x, "out": values, "origins": origins or x, "places": places},
            lanes.groups,
            Cost(x.size, 4 * x.size, dispatches=1),
            has_origins=origins is not None,
            divisor=divisor if last else 1,
            reading=_reading(x, axis),
            extent=x.shape[axis],
            **lanes.params,
        )
        if last:
            break
        x, origins = values, places
    if not direct and kind != "argmax":
        convert(program, values, out)


def _partials(
    program: Program, shape: tuple[int, int, int], dtype: DTypeLike, along: bool
) -> Tensor:
    """Memory for one pass's results, which the next pass reads in the same direction."""
    outer, spans, inner = shape
    if along:
        return program.gpu.empty((outer, inner, spans), dtype).mT
    return program.gpu.empty(shape, dtype)


def _reading(x: Tensor, axis: int) -> int:
    """How shaders/arrays/lib/load_four.wgsl can load four neighbours along ``axis``."""
    if is_aligned(x, axis):
        return _ALIGNED
    return _SHIFTED if x.strides[axis] == 1 else _STRIDED


def scan(program: Program, x: Tensor, out: Tensor, *, exclusive: bool) -> None:
    """Record the running sums. An ``exclusive`` one leaves out the element in its own place."""
    x = as_words(program, x, out.dtype)
    lanes = Lanes.of(x, _SCANNED_PER_LANE)

    def dispatch(carries: Tensor, target: Tensor) -> None:
        program.dispatch(
            shader("scan", type=shader_type(x.dtype)),
            {"source": x, "carries": carries, "out": target},
            lanes.groups,
            Cost(2 * x.size, 8 * x.size, dispatches=1),
            totals_only=target is not out,
            exclusive=exclusive,
            reading=_reading(x, 1),
            **lanes.params,
        )

    carries = x
    if lanes.spans > 1:
        shape = (x.shape[0], lanes.spans, x.shape[2])
        totals, carries = program.gpu.empty(shape, x.dtype), program.gpu.empty(shape, x.dtype)
        dispatch(x, totals)
        scan(program, totals, carries, exclusive=True)
    dispatch(carries, out)
