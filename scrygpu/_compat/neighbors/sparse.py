"""The neighbour queries whose rows or queries are sparse. On the CPU, scikit-learn serves them."""

from collections.abc import Callable
from typing import Any, cast

from sklearn.utils.validation import validate_data

from scrygpu._algorithms.neighbors.radius_lists import radius_lists
from scrygpu._algorithms.neighbors.sparse_index import Queries, SparseIndex, SparseQueryIndex
from scrygpu._compat.neighbor_search import sparse_routes
from scrygpu._compat.private import common
from scrygpu._compat.steps import run
from scrygpu._runtime.program import Device

Searcher = SparseIndex | SparseQueryIndex


def kneighbors(
    e: Any, method: str, index: Searcher, X: Any, k: int, distances: bool, plain: Callable[[], Any]
) -> Any:
    """Return what ``plain``, scikit-learn's search, would."""

    def search(gpu: Device) -> Any:
        queries = _queries(e, X)
        found = index.nearest(gpu, queries, k + (X is None))
        found = found.without_self() if X is None else found
        if not distances:
            return found.rows
        return found.distances.astype(index.dtype(queries), copy=False), found.rows

    return _run(e, method, index, X, k + (X is None), search, plain)


def radius_neighbors(
    e: Any,
    index: Searcher,
    X: Any,
    radius: float,
    finish: Callable[..., Any],
    plain: Callable[[], Any],
    **options: bool,
) -> Any:
    """Return what ``plain`` would. ``finish`` makes that of the distances and the rows."""

    def search(gpu: Device) -> Any:
        queries: Any = _queries(e, X)
        return finish(*radius_lists(gpu, cast(Any, index), None, queries, radius, **options))

    return _run(e, "radius_neighbors", index, X, 1, search, plain)


def _queries(e: Any, X: Any) -> Queries:
    """Only the GPU's route checks them, since scikit-learn's search does so itself."""
    if X is None:
        return Queries(e._fit_X)
    return Queries(validate_data(e, X, accept_sparse="csr", reset=False))


def _run(
    e: Any, method: str, index: Searcher, X: Any, k: int, search: Any, plain: Callable[[], Any]
) -> Any:
    try:
        count = e.n_samples_fit_ if X is None else common.count_rows(X)
    except TypeError:
        count = 0  # either route words the error
    return run(e, method, sparse_routes(index, search, plain, count, k), index.given)
