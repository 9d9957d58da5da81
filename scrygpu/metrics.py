"""Distance matrices, kernel matrices and silhouettes on any GPU."""

from functools import partial
from typing import Any

from sklearn.metrics import pairwise as plain

from scrygpu._compat import silhouette
from scrygpu._compat.docstrings import merged_docstring
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.neighbors.pairwise import distances
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.svm.pairwise import kernels, used_params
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


def pairwise_kernels(
    X: Any,
    Y: Any = None,
    metric: Any = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    device: str = "auto",
    **kwds: Any,
) -> Any:
    """Compute a kernel of each row of ``X`` with each row of ``Y``.

    It takes the arguments of :func:`sklearn.metrics.pairwise.pairwise_kernels`. The linear,
    polynomial, rbf and sigmoid kernels can use a GPU, where they have float32's digits.
    scikit-learn serves the others, and sparse input.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to compute.

    Examples
    --------
    >>> from scrygpu import pairwise_kernels
    >>> pairwise_kernels([[1.0], [2.0]], metric="poly", degree=2, coef0=0)
    array([[ 1.,  4.],
           [ 4., 16.]])
    """
    options = {"metric": metric, "filter_params": filter_params, "n_jobs": n_jobs}
    theirs = partial(plain.pairwise_kernels, **options, **kwds)
    params = used_params(metric, kwds) if filter_params is True else kwds
    with whole_call("pairwise_kernels"):
        return kernels("pairwise_kernels", theirs, X, Y, metric, params, device)


def rbf_kernel(X: Any, Y: Any = None, gamma: Any = None, *, device: str = "auto") -> Any:
    """Compute the Gaussian kernel of each row of ``X`` with each row of ``Y``.

    It takes the arguments of :func:`sklearn.metrics.pairwise.rbf_kernel`.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to compute.

    Examples
    --------
    >>> from scrygpu import rbf_kernel
    >>> rbf_kernel([[0.0], [1.0]], gamma=2).round(3)
    array([[1.   , 0.135],
           [0.135, 1.   ]])
    """
    theirs = partial(plain.rbf_kernel, gamma=gamma)
    with whole_call("rbf_kernel"):
        return kernels("rbf_kernel", theirs, X, Y, "rbf", {"gamma": gamma}, device)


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


for _entry in REGISTRY.values():
    # python -OO strips docstrings
    if _entry.module == "metrics" and (_function := globals()[_entry.name]).__doc__:
        _function.__doc__ = merged_docstring(_entry.plain.__doc__, _function.__doc__)
