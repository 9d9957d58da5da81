"""Products of a matrix's transpose with itself, or with another of as many rows."""

import numpy as np

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import single, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.padding import is_aligned, with_padding
from scrygpu._kernels.products.tiles import (
    BUSY_GROUPS,
    MEDIUM,
    NARROW,
    dispatch_tiles,
    load_operands,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import DeviceArray, Program
from scrygpu._runtime.shaders import shader

_SHORTEST_SPAN = 256
# Keeps under Mesa's silent limit of 65,535 loop iterations.
_LONGEST_SPAN = 2**17


def gram_cost(rows: int, width: int, targets: int = 0) -> Cost:
    flops = rows * width * (width + 2 * targets)
    return Cost(flops, 4 * rows * (width + targets), dispatches=1 + bool(targets))


def span_count(rows: int, width: int) -> int:
    """Return how many partial products to cut the rows into, to keep a GPU busy."""
    across = ceil_div(width, MEDIUM.cols)
    busy = min(ceil_div(2 * BUSY_GROUPS, max(1, across * (across + 1))), rows // _SHORTEST_SPAN)
    return max(1, busy, ceil_div(rows, _LONGEST_SPAN))


def accumulate(
    program: Program, partials: DeviceArray, scratch: DeviceArray, total: DeviceArray
) -> None:
    """Record ``total += partials.sum(axis=0)`` on a GPU, for arrays with padded rows."""
    partials, scratch, total = (
        x.reshape((1, x.shape[0], x[0].size)) for x in map(with_padding, (partials, scratch, total))
    )
    reduce(program, "sum", partials, scratch)
    add = single("add", 2)
    elementwise(program, add, typed(add, ("float32",) * 2), [total, scratch], [total])


def gram(program: Program, x: DeviceArray, y: DeviceArray | None, partials: DeviceArray) -> None:
    """Record ``x.T @ y``, or ``x.T @ x`` with half the work, as ``partials`` that add up to it."""
    (count, m, n), rows = partials.shape, x.shape[0]
    # Whole vectors, for operands whose lines run along the rows.
    span = 4 * max(1, ceil_div(rows, 4 * count))
    if not program.on_gpu:
        program.call(partials.fill, 0)
        for out, part in zip(partials, spans(rows, span), strict=False):
            program.call(np.matmul, x[part].T, (x if y is None else y)[part], out)
        return
    tile = MEDIUM if y is None else NARROW
    across = ceil_div(n, tile.cols)
    tiles = across * (across + 1) // 2 if y is None else tile.covering(m, n)
    right = x if y is None else y
    is_vector = y is not None and n == 1 and y.strides[0] == 1
    loaders, operands = load_operands(
        program, tile, x.mT[None], right[None], a_along_depth=False, b_along_depth=is_vector
    )
    variant = {"symmetric": y is None, "aligned_out": loaders[0].aligned and is_aligned(partials)}
    dispatch_tiles(
        program,
        shader("gram", tile=tile, operands=loaders, form="product", **variant),
        operands | {"out": partials},
        count * tiles,
        Cost(2 * rows * tiles * tile.rows * tile.cols, 4 * rows * (m + n), dispatches=1),
        m=m,
        n=n,
        k=rows,
        span=span,
        tiles=tiles,
    )
