"""Scores rows on the features that they share, and lists the nearest that have a given feature.

The CPU applies the same rule to scores from products, in ``_algorithms/impute/host_scan.py``.
"""

from scrygpu._kernels.products.tiles import MEDIUM, dispatch_tiles, load_operands
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

MOST_NEIGHBORS = 128
"""Half a workgroup's threads, each of which offers one score for the limit."""


def distances_cost(queries: int, rows: int, width: int) -> Cost:
    return Cost(8 * queries * rows * (width + 4), 4 * queries * rows, dispatches=1)


def listing_cost(gaps: int, rows: int) -> Cost:
    return Cost(gaps * (8 * rows + 2**15), 4 * gaps * rows, dispatches=1)


def masked_distances(program: Program, a: Tensor, b: Tensor, out: Tensor) -> None:
    """Record each pair's mean squared difference over the features that both rows have.

    A feature is its value and 1, or two zeros if it is missing. The rows of ``out`` are padded.
    """
    (m, k), n = a.shape, b.shape[0]
    loaders, operands = load_operands(program, MEDIUM, a[None], b.mT[None], b_along_depth=True)
    code = shader("masked_distances", tile=MEDIUM, operands=loaders)
    cost = distances_cost(m, n, k // 2)
    dispatch_tiles(
        program, code, operands | {"out": out}, MEDIUM.covering(m, n), cost, m=m, n=n, k=k
    )


def list_donors(
    program: Program,
    scores: Tensor,
    present: Tensor,
    gaps: Tensor,
    slacks: Tensor,
    lists: Tensor,
    *,
    first_query: int,
    k: int,
    factor: float,
    trusted: float,
) -> None:
    """Record listing, for each (query, feature) of ``gaps``, the donors within its limit.

    That is at least the k-th score times ``factor``, plus the gap's slack. From ``trusted`` up it
    admits every donor. ``present`` has a row of bits for each feature. A list opens with its count,
    which may pass its capacity.
    """
    tensors = {"scores": scores, "present": present, "gaps": gaps, "slacks": slacks, "lists": lists}
    count, rows = gaps.shape[0], scores.shape[1]
    program.dispatch(
        shader("list_donors"),
        tensors,
        count,
        listing_cost(count, rows),
        first_query=first_query,
        n=rows,
        k=k,
        bins=min(256, round_up(4 * k, 32)),
        capacity=lists.shape[1] - 1,
        factor=factor,
        trusted=trusted,
    )
