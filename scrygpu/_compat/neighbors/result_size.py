"""Refuses a radius search whose result would not fit in memory, before it starts."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._compat.legacy import count_rows, pick_rows
from scrygpu._runtime.host import check_result_fits, result_fits

_SAMPLED_QUERIES, _SAMPLED_ROWS = 128, 1024
_TRIAL_QUERIES = 32


def check_radius_result_fits(
    op: str, index: Index, X: Any, radius: float, return_distance: bool
) -> None:
    """Estimate the number of neighbours from a sample, so that a hopeless call fails at once."""
    rows = index.shape[0]
    most_bytes = (len(X) if hasattr(X, "__len__") else 0) * rows * (16 if return_distance else 8)
    if result_fits(most_bytes):
        return
    X = check_array(X, input_name="X")
    if X.shape[1] != index.shape[1]:
        return  # scikit-learn words that error
    rng = np.random.default_rng(0)
    queries = X[rng.integers(len(X), size=_SAMPLED_QUERIES)]
    inside = np.count_nonzero(
        index.distances(queries, rng.integers(rows, size=_SAMPLED_ROWS)) <= radius
    )
    # A handful of hits says little, and the search itself keeps count as well.
    if inside > _SAMPLED_QUERIES:
        share = inside / (_SAMPLED_QUERIES * _SAMPLED_ROWS)
        check_result_fits(op, f"about {share * len(X) * rows:.2g} neighbours", share * most_bytes)


def check_sklearns_radius_result_fits(
    op: str, fitted: Any, X: Any, radius: Any, return_distance: bool
) -> None:
    """The same for a search that only scikit-learn can do, which is tried on a few queries."""
    each = 16 if return_distance else 8
    try:
        queries = count_rows(X)
        # Precomputed distances are in memory already, and no fewer than the neighbours.
        if result_fits(each * queries * fitted.n_samples_fit_) or fitted.metric == "precomputed":
            return
        counts = _trial_counts(fitted, X, np.broadcast_to(radius, queries))
    except (TypeError, ValueError):
        return  # the search itself words the error
    # One or two crowded queries may be all that there are.
    total = float(np.minimum(counts, sorted(counts)[-3]).mean()) * queries
    check_result_fits(op, f"about {total:.2g} neighbours", each * total)


def _trial_counts(fitted: Any, X: Any, radii: Any) -> list[int]:
    plain = NearestNeighbors.__new__(NearestNeighbors)
    vars(plain).update(vars(fitted), n_jobs=None)
    vars(plain).pop("feature_names_in_", None)
    picked = np.random.default_rng(0).integers(len(radii), size=_TRIAL_QUERIES)
    sample = X.tocsr()[picked] if issparse(X) else np.asarray(pick_rows(X, picked))
    return [
        len(plain.radius_neighbors(sample[i : i + 1], radius, return_distance=False)[0])
        for i, radius in enumerate(radii[picked])
    ]
