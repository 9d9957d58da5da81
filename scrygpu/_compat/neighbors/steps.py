"""The steps of the neighbour estimators: we search, and scikit-learn weighs and builds graphs."""

import contextlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.radius_lists import radius_lists
from scrygpu._algorithms.neighbors.ranking import Neighbours, commonest, shares
from scrygpu._algorithms.neighbors.sparse_index import SparseIndex
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._compat.neighbor_search import (
    check_radius_result_fits,
    fit_rows,
    for_sparse_queries,
    index_of,
    resident_rows,
    search_routes,
    sparse_routes,
)
from scrygpu._compat.neighbors import sparse
from scrygpu._compat.neighbors.together import recall
from scrygpu._compat.private import common
from scrygpu._compat.steps import (
    copy_with,
    fitted,
    fitting,
    leave_to_sklearn,
    plain_class,
    plain_integers,
    run,
)
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._dispatch.sparse_rows import without_repeats
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import Device
from scrygpu.ops._array import Array

_ONLY_STORES = "a fit only stores X, and the queries do the work; nothing to change"


def fit(estimator: Any, X: Any, y: Any) -> Any:
    """Store the rows, and upload them if a GPU is asked for."""
    with fitting(estimator, validate=isinstance(X, Array)) as e:
        earlier, rows = store_rows(e, X, y)
        index = index_of(e)

        def store(device: Device, _: object = None) -> None:
            if earlier:
                earlier.leave_gpu()  # so that the new rows have its room
            if device.is_gpu:
                e._index.upload(device)
            elif rows:
                e._fit_X = np.asarray(rows)

        if isinstance(index, str):
            e._index = None
            leave_to_sklearn(e, "fit", index, lambda: None)
        elif isinstance(index, SparseIndex):
            e._index = index
            run(e, "fit", sparse_routes(index, store, lambda: store(CPU), 0, slower=_ONLY_STORES))
        else:
            e._index = index
            run(e, "fit", search_routes(e, index, store, 0, slower=_ONLY_STORES), rows)
    return estimator


def store_rows(e: Any, X: Any, y: Any, plain_fit: Any = None) -> tuple[Any, Any]:
    """Fill a working copy. Return its earlier index, and the rows if they stay on a GPU."""
    vars(e).pop("_known_neighbors", None)
    earlier, rows = vars(e).pop("_index", None), resident_rows(e, X, reset=True)
    fit_rows(e, rows or X, y, plain_fit)
    # A tree that was built elsewhere has a metric of its own, whatever ours is.
    tree = getattr(e, "_tree", None)
    e._borrows_tree = tree is not None and tree is getattr(X, "_tree", X)
    return earlier, rows


def kneighbors(
    estimator: Any,
    X: Any,
    n_neighbors: Any,
    return_distance: bool = True,
    *,
    method: str = "kneighbors",
    ordered: bool = True,
) -> Any:
    """Search on behalf of ``method``. Unless ``ordered``, the rows may come in any order."""
    (e, index), n_neighbors = _fitted(estimator, X), plain_integers(n_neighbors)
    return nearest(e, index, X, n_neighbors, return_distance, method=method, ordered=ordered)


def nearest(
    e: Any,
    index: Index | sparse.Searcher | str,
    X: Any,
    n_neighbors: Any,
    return_distance: bool,
    *,
    method: str,
    ordered: bool = True,
) -> Any:
    """Do the search of :func:`kneighbors`, given a working copy and its index."""
    k = e.n_neighbors if n_neighbors is None else n_neighbors
    if known := recall(e, X, k):
        return (known.distances.copy(), known.rows.copy()) if return_distance else known.rows.copy()
    _check_size(e, method, X, k)

    def plain() -> Any:
        return _plain(e).kneighbors(_summed(e, X), n_neighbors, return_distance)

    if isinstance(index, str):
        return leave_to_sklearn(e, method, index, plain)
    if not (isinstance(k, Integral) and 0 < int(k) <= e.n_samples_fit_ - (X is None)):
        return plain_class(type(e)).kneighbors(e, X, n_neighbors)  # which words the error
    if not isinstance(index, Index):
        return sparse.kneighbors(e, method, index, X, int(k), return_distance, plain)
    queries, count = _queries(e, X), int(k) + (X is None)

    def search(device: Device, tree: TreeSearch | None) -> Neighbours:
        if tree:
            return tree.nearest(np.asarray(queries), count)
        return index.nearest(device, queries, count, ordered=ordered or X is None)

    found = _run(e, method, index, search, queries, count)
    if X is None:
        found = found.without_self()
    if not return_distance:
        return found.rows
    return found.distances.astype(index.dtype(queries), copy=False), found.rows


def kneighbors_graph(estimator: Any, X: Any, n_neighbors: Any, mode: str) -> Any:
    e = _fitted(estimator, X)[0]
    asking = copy_with(e, kneighbors=kneighbors_of(estimator))
    return plain_class(type(e)).kneighbors_graph(asking, X, plain_integers(n_neighbors), mode)


def radius_neighbors(estimator: Any, X: Any, radius: Any, distances: bool, sort: bool) -> Any:
    (e, index), method = _fitted(estimator, X), "radius_neighbors"
    reach = e.radius if radius is None else plain_integers(radius)
    if not (isinstance(reach, Real) and float(reach) >= 0):
        index = "this radius is CPU-only; pass one radius, of zero or more, to use the GPU"

    def plain() -> Any:
        model, op = _plain(e), f"{type(e).__name__}.{method}"
        check_radius_result_fits(op, model, X, reach, distances=distances)
        return model.radius_neighbors(_summed(e, X), reach, distances, sort)

    def finish(lengths: Any, rows: Any) -> Any:
        for query in range(len(rows) if X is None else 0):
            others = rows[query] != query
            for found in (rows, lengths) if distances else (rows,):
                found[query] = found[query][others]
        return (lengths, rows) if distances else rows

    if isinstance(index, str):
        return leave_to_sklearn(e, method, index, plain)
    if sort and not distances:
        return plain_class(type(e)).radius_neighbors(e, X, reach, distances, sort)  # which raises
    if not isinstance(index, Index):
        options = {"distances": distances, "sort": sort}
        return sparse.radius_neighbors(e, index, X, float(reach), finish, plain, **options)
    queries = _queries(e, X)

    def search(device: Device, tree: TreeSearch | None) -> Any:
        return radius_lists(
            device, index, tree, queries, float(reach), distances=distances, sort=sort
        )

    return finish(*_run(e, method, index, search, queries, 1))


def predict(estimator: Any, method: str, X: Any) -> Any:
    """Answer ``predict`` or ``predict_proba``."""
    e, index = _fitted(estimator, X)
    if isinstance(index, str) and not (overrides_search(e) or recall(e, X, e.n_neighbors)):
        _check_size(e, method, X, e.n_neighbors)
        return leave_to_sklearn(e, method, index, lambda: getattr(_plain(e), method)(X))
    votes = is_classifier(e) and e.weights == "uniform" and hasattr(e, "_y")
    # A mean's last bit depends on the order, which is worth less than a download.
    ordered = not (votes or (e.weights == "uniform" and isinstance(X, Array)))
    search = kneighbors_of(estimator, method=method, ordered=ordered)
    if not votes:
        return getattr(plain_class(type(e)), method)(copy_with(e, kneighbors=search), X)
    # scikit-learn would count these votes within a search of its own.
    rows = search(X, return_distance=False)
    outputs = zip(e._y.T, e.classes_, strict=True) if e.outputs_2d_ else [(e._y, e.classes_)]
    if method == "predict":
        found = [classes.take(commonest(y[rows])) for y, classes in outputs]
        return np.stack(found, axis=1) if e.outputs_2d_ else found[0]
    found = [shares(y[rows], len(classes)) for y, classes in outputs]
    return found if e.outputs_2d_ else found[0]


def host_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return these attributes without the caches, and with the rows on the host."""
    kept = {k: v for k, v in state.items() if k not in ("_index", "_known_neighbors")}
    return {k: np.asarray(v) if isinstance(v, DeviceMatrix) else v for k, v in kept.items()}


def _fitted(estimator: Any, X: Any) -> tuple[Any, Index | sparse.Searcher | str]:
    """Return the working copy, and its index or the reason why none serves ``X``."""
    e = fitted(estimator)
    index, kept = index_of(e), vars(e).get("_index")
    if isinstance(index, str):
        return e, index
    if not (kept and kept.given is index.given and kept.metric == index.metric):
        e._index = estimator._index = index
    if issparse(X) and isinstance(index, Index):
        return e, for_sparse_queries(e, e._index)
    return e, e._index


def _queries(e: Any, X: Any) -> Any:
    if X is None:
        return e._index.rows
    return resident_rows(e, X, reset=False) or validate_data(e, X, reset=False, order="C")


def _run(e: Any, method: str, index: Index, search: Any, queries: Any, k: int) -> Any:
    """Execute a search. It is at home on the GPU that has the queries, or else the rows."""
    placed = queries if isinstance(queries, DeviceMatrix) else index.given
    return run(e, method, search_routes(e, index, search, len(queries), k), placed)


def overrides_search(e: Any) -> bool:
    return not type(e).kneighbors.__module__.startswith(("scrygpu.", "sklearn."))


def kneighbors_of(e: Any, **details: Any) -> Any:
    """Return the ``kneighbors`` that other methods rest on, which is a subclass's if it has one."""

    def search(X: Any, n_neighbors: Any = None, return_distance: bool = True) -> Any:
        return kneighbors(e, X, n_neighbors, return_distance, **details)

    return e.kneighbors if overrides_search(e) else search


def _plain(e: Any) -> Any:
    """Return a shallow copy of scikit-learn's class, whose methods never call back into ours."""
    plain = object.__new__(plain_class(type(e)))
    vars(plain).update(host_state(vars(e)))
    return plain


def _summed(e: Any, X: Any) -> Any:
    """Return the queries for scikit-learn's search. Distances that are given stay as they are."""
    return X if e.metric == "precomputed" else without_repeats(X)


def _check_size(e: Any, method: str, X: Any, k: Any) -> None:
    if isinstance(k, int) and k <= e.n_samples_fit_ and not common.missing:
        with contextlib.suppress(TypeError):  # the search words an error in X
            count = e.n_samples_fit_ if X is None else common.count_rows(X)
            what = f"{count:,} x {k:,} neighbours"
            check_result_fits(f"{type(e).__name__}.{method}", what, 16 * count * k)
