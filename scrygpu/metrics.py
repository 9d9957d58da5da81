"""Distance matrices and silhouettes on any GPU."""

from typing import Any

from sklearn import metrics as plain

from scrygpu._compat import silhouette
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


def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", device: str = "auto", **kwds: Any
) -> Any:
    """Compute each row's silhouette, without storing the distances.

    It takes the arguments of :func:`sklearn.metrics.silhouette_samples`. For the euclidean,
    sqeuclidean, manhattan, cosine, chebyshev and minkowski metrics, each value is within 1e-6 of
    float64's, and memory does not grow with the number of clusters. scikit-learn serves the other
    metrics, and large sparse input.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to compute.

    Examples
    --------
    >>> from scrygpu import silhouette_samples
    >>> silhouette_samples([[0], [1], [4], [9]], ["a", "a", "b", "c"]).round(2)
    array([0.75, 0.67, 0.  , 0.  ])
    """
    with whole_call("silhouette_samples"):
        return silhouette.samples(X, labels, metric, device, kwds)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    device: str = "auto",
    **kwds: Any,
) -> Any:
    """Compute the mean of :func:`silhouette_samples`.

    It takes the arguments of :func:`sklearn.metrics.silhouette_score`. With ``sample_size``, one
    ``random_state`` draws the rows that it draws there.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to compute.

    Examples
    --------
    >>> from scrygpu import silhouette_score
    >>> round(silhouette_score([[0], [1], [8], [9]], [0, 0, 1, 1]), 3)
    0.875
    """
    with whole_call("silhouette_score"):
        return silhouette.score(
            X, labels, metric, device, kwds, sample_size=sample_size, random_state=random_state
        )


for _function in (pairwise_distances, silhouette_samples, silhouette_score):
    if _function.__doc__:  # python -OO strips docstrings
        _parent = getattr(plain, _function.__name__).__doc__
        _function.__doc__ = merged_docstring(_parent, _function.__doc__)
