"""Distance matrices on any GPU."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import pairwise as plain
from sklearn.metrics.pairwise import check_pairwise_arrays

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import check_matrix_fits, pairwise
from scrygpu._compat.legacy import count_rows
from scrygpu._dispatch.legacy import SPARSE, leave_to_sklearn

__all__ = ["pairwise_distances"]

_OP = "pairwise_distances"
# scikit-learn computes these itself, in the input's dtype. The rest come from SciPy, in float64.
_KEEP_FLOAT32 = ("euclidean", "l2", "cosine")


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    device: str = "auto",
    **kwds: Any,
) -> Any:
    """The distance from each row of ``X`` to each row of ``Y``.

    It takes the arguments of :func:`sklearn.metrics.pairwise_distances`. The euclidean,
    sqeuclidean, manhattan, cosine, chebyshev and minkowski metrics have kernels: each entry is
    within 1e-5 of its own float64 value, and equal rows are at distance 0. scikit-learn serves the
    other metrics, and sparse input.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to compute.

    Examples
    --------
    >>> from scrygpu import pairwise_distances
    >>> pairwise_distances([[1e8, 0.0], [1e8 + 3, 4.0]]).round(3)
    array([[0., 5.],
           [5., 0.]])
    """
    own = _own_metric(metric, kwds)
    if own is None:
        reason = f"metric={metric!r}{f' with {sorted(kwds)}' if kwds else ''} has no GPU kernel"
    elif issparse(X) or issparse(Y):
        reason = SPARSE
    else:
        # scikit-learn checks the other arguments, on a problem too small to cost anything.
        given = [X] if Y is None else [X, Y]
        tiny = [[[0]] if _is_array_like(x) else x for x in given]
        if n_jobs is not None or ensure_all_finite is not True or any(x != [[0]] for x in tiny):
            plain.pairwise_distances(*tiny, n_jobs=n_jobs, ensure_all_finite=ensure_all_finite)
        left, right = check_pairwise_arrays(X, Y, ensure_all_finite=ensure_all_finite)
        if ensure_all_finite is True or (np.isfinite(left).all() and np.isfinite(right).all()):
            dtype = left.dtype if metric in _KEEP_FLOAT32 else np.float64
            return pairwise(_OP, device, own, left, right, dtype)
        reason = "NaN and infinity have no GPU kernel"

    leave_to_sklearn(_OP, device, reason)
    if metric != "precomputed" and all(map(_has_rows, (X, X if Y is None else Y))):
        check_matrix_fits(_OP, count_rows(X), count_rows(X if Y is None else Y), np.float32)
    return plain.pairwise_distances(
        X, Y, metric, n_jobs=n_jobs, ensure_all_finite=ensure_all_finite, **kwds
    )


def _has_rows(x: Any) -> bool:
    return isinstance(x, list | tuple) or bool(getattr(x, "shape", ()))


def _is_array_like(x: Any) -> bool:
    return not np.isscalar(x) and any(hasattr(x, n) for n in ("__len__", "shape", "__array__"))


def _own_metric(metric: Any, kwds: dict[str, Any]) -> Metric | None:
    if metric == "euclidean" and kwds.keys() == {"squared"} and kwds["squared"] in (True, False):
        return Metric(squared=bool(kwds["squared"]))
    if kwds.keys() - ({"p", "w"} if metric == "minkowski" else set()) or kwds.get("p", 2) is None:
        return None
    # Only scikit-learn's trees know the name "infinity".
    return None if metric == "infinity" else Metric.parse(metric, kwds)
