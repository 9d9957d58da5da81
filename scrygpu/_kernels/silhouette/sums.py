"""Sums distances by cluster inside the tiled core. The CPU has a method of its own."""

import math
from typing import NamedTuple

from scrygpu._kernels.products.tiles import (
    BUSY_GROUPS,
    LONGEST_SPAN,
    MEDIUM,
    dispatch_tiles,
    load_operands,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

FORMS = {1.0: "manhattan", 2.0: "squares", math.inf: "chebyshev"}
"""By the power. A GPU's ``pow`` is too rough for any other."""
LOW_SCALE = 2.0**-24
"""Times the second part of a split coordinate, is what the first leaves over."""


class Clustered(NamedTuple):
    """Consecutive rows of a matrix that is sorted by cluster."""

    rows: slice
    coordinates: Tensor
    clusters: Tensor
    """For each row, where its cluster ends in the whole matrix, and its size."""


def sums_cost(queries: int, rows: int, depth: int) -> Cost:
    return Cost(4 * queries * rows * (depth + 16), queries * rows / 8, dispatches=2)


def lane_length(rows: int, depth: int) -> int:
    """How many rows a thread sums: few enough to fill a GPU, and to keep a workgroup short."""
    lanes = MEDIUM.across * ceil_div(4 * BUSY_GROUPS, ceil_div(rows, MEDIUM.rows))
    return 4 * max(1, min(64, ceil_div(rows, 4 * lanes), 4 * LONGEST_SPAN // depth))


def add_cluster_sums(
    program: Program,
    queries: Clustered,
    rows: Clustered,
    summaries: Tensor,
    states: Tensor,
    *,
    p: float,
    takes_root: bool,
    split: bool,
    lane: int,
) -> None:
    """Record bringing the queries' ``states`` up to date with these rows, which come in order.

    After the last rows, columns 2 and 3 of a state hold the least mean distance to another
    cluster, and the sum of those to its own. ``summaries`` is scratch: four numbers for each query
    and lane. With ``split``, each coordinate is two adjacent numbers.
    """
    (m, k), n = queries.coordinates.shape, rows.coordinates.shape[0]
    a, b = queries.coordinates[None], rows.coordinates.mT[None]
    loaders, operands = load_operands(program, MEDIUM, a, b, b_along_depth=True)
    tensors = {"query_clusters": queries.clusters, "row_clusters": rows.clusters}
    tensors["summaries"] = summaries
    params = {"m": m, "n": n, "lane": lane, "first_row": rows.rows.start, "zero": 0}
    dispatch_tiles(
        program,
        shader("silhouette_sums", tile=MEDIUM, operands=loaders, form=FORMS[p], split=split),
        operands | tensors,
        ceil_div(m, MEDIUM.rows) * ceil_div(n, MEDIUM.across * lane),
        sums_cost(m, n, k),
        k=k,
        takes_root=int(takes_root),
        low_scale=LOW_SCALE,
        **params,
    )
    folding = Cost(memory_bytes=16 * m * ceil_div(n, lane), dispatches=1)
    program.dispatch(
        shader("silhouette_fold"), tensors | {"states": states}, ceil_div(m, 256), folding, **params
    )
