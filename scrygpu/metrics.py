"""Distance matrices on any GPU."""

from typing import Any

from sklearn import metrics as plain

from scrygpu._compat.docstrings import merged_docstring
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.neighbors.pairwise import distances
from scrygpu._runtime.profile import whole_call

forward_missing_names(__name__)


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
    """Compute the distance from each row of ``X`` to each row of ``Y``.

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
    with whole_call("pairwise_distances"):
        return distances(
            X, Y, metric, device, kwds, n_jobs=n_jobs, ensure_all_finite=ensure_all_finite
        )


if pairwise_distances.__doc__:  # python -OO strips docstrings
    _parent = plain.pairwise_distances.__doc__
    pairwise_distances.__doc__ = merged_docstring(_parent, pairwise_distances.__doc__)
