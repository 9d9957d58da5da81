"""The kernels around a sparse search's product. On the CPU, scikit-learn searches sparse rows."""

from typing import NamedTuple

from scrygpu._kernels.neighbors.distances import PairList, Shortlists
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

ALL = 2**31
"""Above every rank and every number of copies."""

_TILE = 32


class RowFacts(NamedTuple):
    """What goes with each row of a product."""

    row_terms: Tensor
    numbers: Tensor
    precedence: Tensor
    """The row's rank by length, and its number of earlier copies."""


def set_entries(
    program: Program, places: Tensor, values: Tensor, out: Tensor, *, clear: bool = False
) -> None:
    """Record ``out.flat[places] = values``, or 0 to ``clear`` them. All start their buffers."""
    program.dispatch(
        shader("set_entries"),
        {"places": places, "values": values, "out": out},
        ceil_div(places.size, 256),
        Cost(memory_bytes=40 * places.size, dispatches=1),
        count=places.size,
        clears=clear,
    )


def propose_products_cost(rows: float, queries: float) -> Cost:
    return Cost(2 * rows * queries, 4 * rows * queries, dispatches=1)


def propose_products(
    program: Program,
    products: Tensor,
    rows: RowFacts,
    query_terms: Tensor,
    lists: Shortlists | PairList,
    shortest: int = ALL,
    copies: int = ALL,
) -> None:
    """Record what ``propose`` does, from the (rows, queries) ``products``.

    A row is left out if it has ``copies`` earlier copies, or if it shares no column with the query
    and is not among the ``shortest``. With negative values a product of 0 does not show that, so
    the magnitudes' products must then follow, in as many columns again.
    """
    (n, columns), m = products.shape, query_terms.shape[0]
    program.dispatch(
        shader("propose_products", per_query=isinstance(lists, Shortlists)),
        {"products": products, "query_terms": query_terms} | rows._asdict() | lists.tensors,
        ceil_div(m, _TILE) * ceil_div(n, _TILE),
        propose_products_cost(n, m),
        m=m,
        n=n,
        to_overlap=columns - m,
        most_rank=shortest - 1,
        most_copies=copies - 1,
        gap=lists.gap,
        capacity=lists.capacity,
    )
