"""Neighbour models that differ only in ``n_neighbors`` and ``weights`` share one search."""

import contextlib
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from scrygpu._compat.private import common
from scrygpu._compat.shared_fit import Family, Fit, grouped, shared_by, timed, value_key
from scrygpu._compat.steps import copy_with, fitting
from scrygpu._runtime.program import HostArray

_OF_THE_SEARCH = ("algorithm", "leaf_size", "metric", "p", "metric_params", "device")


class Known(NamedTuple):
    """The neighbours of the rows ``X``, found ahead of time."""

    X: Any
    distances: HostArray
    rows: HostArray


def recall(estimator: Any, X: Any, k: Any) -> Known | None:
    """Return the neighbours that a shared search has found for these rows, if it has."""
    # They are narrowed only now, so that memory does not grow with the number of candidates.
    for searcher, widest in vars(estimator).get("_known_neighbors", ()):
        if (
            isinstance(k, Integral)
            and 0 < int(k) <= widest.rows.shape[1]
            and _are_equal(X, widest.X)
        ):
            return _narrowed(searcher, widest, int(k))
    return None


def _are_equal(X: Any, Y: Any) -> bool:
    if X is Y:
        return True
    if type(X) is not type(Y) or getattr(X, "shape", None) != getattr(Y, "shape", None):
        return False
    if issparse(X):
        return bool(X.dtype == Y.dtype and (X != Y).nnz == 0)
    if hasattr(X, "equals"):
        return bool(X.equals(Y))
    return getattr(X, "dtype", None) == getattr(Y, "dtype", None) and np.array_equal(X, Y)


def _key(estimator: Any) -> Hashable | None:
    return (
        None if common.missing else tuple(value_key(getattr(estimator, n)) for n in _OF_THE_SEARCH)
    )


def _fit_together(fits: Sequence[Fit]) -> None:
    for fit in fits:
        with fit.alone(), fitting(fit.estimator):
            pass  # only the first of a group is fitted, but each has its parameters checked
    valid = (fit for fit in fits if not fit.error)
    for group in grouped(valid, lambda fit: (id(fit.train), _key(fit.estimator), _is_wide(fit))):
        first = group[0]
        with shared_by(group):
            unfitted = set(vars(first.estimator))
            first.estimator.fit(first.train.X, first.y, **first.params)
            learnt = {k: v for k, v in vars(first.estimator).items() if k not in unfitted}
            for fit in group[1:]:
                vars(fit.estimator).update(learnt)
        if not first.error:
            with timed(group, "score"):
                _search_ahead([fit.estimator for fit in group], [q.X for q in first.queries])


def _is_wide(fit: Fit) -> bool:
    """Whether ``algorithm="auto"`` gives up trees for this many neighbours."""
    k = fit.estimator.n_neighbors
    return k is not None and k >= common.count_rows(fit.train.X) // 2


def _search_ahead(estimators: Sequence[Any], queries: Sequence[Any]) -> None:
    rows = estimators[0].n_samples_fit_
    sizes = sorted({e.n_neighbors for e in estimators if e.n_neighbors and e.n_neighbors <= rows})
    # A copy that knows no answers, and so can search tied rows again.
    searcher, found = copy_with(estimators[0]), []
    for X in queries if sizes else ():
        # The scorer will meet the same error, and report it as the search was told to.
        with contextlib.suppress(Exception):
            found.append((searcher, Known(X, *searcher.kneighbors(X, sizes[-1]))))
    for estimator in estimators:
        estimator._known_neighbors = found


def _narrowed(estimator: Any, widest: Known, k: int) -> Known | None:
    """Return what a search for ``k`` would have found, unless only that search can tell.

    Our scan breaks ties by row number, whatever k is. scikit-learn's searches do not.
    """
    X, distances, rows = widest
    ours = hasattr(estimator, "_index") and not (issparse(X) or issparse(estimator._fit_X))
    if ours and (estimator._tree is None or estimator.device_ == "gpu"):
        return Known(X, distances[:, :k], rows[:, :k])
    tied = np.flatnonzero((distances[:, k : k + 1] == distances[:, k - 1 : k]).any(axis=1))
    if len(tied) and not ours:
        return None
    distances, rows = distances[:, :k].copy(), rows[:, :k].copy()
    if len(tied):
        distances[tied], rows[tied] = estimator.kneighbors(common.pick_rows(X, tied), k)
    return Known(X, distances, rows)


NEIGHBORS = Family(_key, _fit_together, joins_folds=False)
