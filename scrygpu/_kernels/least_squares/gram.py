"""Products of a matrix's transpose with itself, or with another of as many rows."""

import numpy as np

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

_SHORTEST_SPAN = 128
# Keeps under Mesa's silent limit of 65,535 loop iterations.
_LONGEST_SPAN = 2**17


def gram_cost(rows: int, width: int, targets: int = 0) -> Cost:
    flops = rows * width * (width + 2 * targets)
    return Cost(flops, 4 * rows * (width + targets), dispatches=1 + bool(targets))


def span_count(rows: int, width: int, targets: int | None = None) -> int:
    """Return how many partial products to cut the rows into, to keep a GPU busy.

    The product is of X with itself, or with that many ``targets``.
    """
    busy = min(ceil_div(BUSY_GROUPS, max(1, _tile_count(width, targets))), rows // _SHORTEST_SPAN)
    return max(1, busy, ceil_div(rows, _LONGEST_SPAN))


def _tile_count(width: int, targets: int | None) -> int:
    across = ceil_div(width, MEDIUM.cols)
    return across * (across + 1) // 2 if targets is None else NARROW.covering(width, targets)


def accumulate(
    program: Program, partials: DeviceArray, rounded: DeviceArray, dropped: DeviceArray
) -> None:
    """Record, on a GPU, the addition of ``partials`` to the total ``rounded + dropped``.

    The pair has about twice float32's digits. All three come from ``padded_zeros``.
    """
    count, size = partials.shape[0], with_padding(rounded).size
    program.dispatch(
        shader("gram_add"),
        {"partials": partials, "rounded": rounded, "dropped": dropped},
        ceil_div(size, 4 * 256),
        Cost(4 * count * size, 4 * (count + 4) * size, dispatches=1),
        size=size // 4,
        spans=count,
        zero=0,
    )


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
    tiles = _tile_count(m, None if y is None else n)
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
