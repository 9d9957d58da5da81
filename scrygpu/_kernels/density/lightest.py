"""Bounds each query's lightest edges to other components, on the tiled core.

The CPU's form is ``keep_two_lowest``, in ``_algorithms/density/loops.py``.
"""

import numpy as np

from scrygpu._kernels.neighbors.distances import DevicePoints, filter_form, form_cost
from scrygpu._kernels.products.tiles import BUSY_GROUPS, dispatch_tiles, load_operands
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# A workgroup's rounds of the product. It keeps well under Mesa's limit on loops, and a watchdog's.
_MOST_ROUNDS = 8192


def lightest_edges(
    program: Program,
    p: float,
    queries: DevicePoints,
    components: Tensor,
    rows: DevicePoints,
    marks: Tensor,
) -> Tensor:
    """Record the search, and return its (spans, 3, queries) int32 result.

    ``marks`` has the bits of each row's scaled core distance, and its component. For each span
    of the rows, a query gets the bits of its two lowest bounds, and the row of the first or -1.
    """
    gpu, m, n, k = program.gpu, len(queries), len(rows), rows.width
    form, tile = filter_form(gpu, p, m, n)
    down, across = ceil_div(m, tile.rows), ceil_div(n, tile.cols)
    longest = max(1, _MOST_ROUNDS // (ceil_div(k, tile.depth) + 8))
    tiles = min(longest, ceil_div(across, ceil_div(8 * BUSY_GROUPS, down)))
    out: Tensor = gpu.empty((ceil_div(across, tiles), 3, m), np.intp)
    a, b = queries.coordinates[None], rows.coordinates.mT[None]
    loaders, operands = load_operands(program, tile, a, b, b_along_depth=True)
    terms = {"query_terms": queries.terms, "row_terms": rows.terms}
    dispatch_tiles(
        program,
        shader("lightest_edges", tile=tile, operands=loaders, form=form),
        operands | terms | {"components": components, "marks": marks, "out": out},
        down * out.shape[0],
        form_cost(form, m, n, k),
        m=m,
        n=n,
        k=k,
        span=tiles * tile.cols,
        power=p if form == "minkowski" else 0,
    )
    return out
