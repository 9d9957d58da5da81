"""Clustering on any GPU."""

from typing import Any, Self

from sklearn import cluster as plain

from scrygpu._compat import density, hdbscan, kmeans
from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.progress import CallbackSupportMixin

forward_missing_names(__name__)


class KMeans(DropIn, plain.KMeans, CallbackSupportMixin):
    """K-means clustering with float64's answers, on any GPU.

    It replaces :class:`sklearn.cluster.KMeans`. On a GPU, one ``random_state`` gives the seeds,
    labels and centres that scikit-learn finds in float64.

    Examples
    --------
    >>> from scrygpu import KMeans
    >>> model = KMeans(2, init=[[0], [9]]).fit([[0], [1], [8], [10]])
    >>> model.cluster_centers_.ravel()
    array([0.5, 9. ])
    >>> model.predict([[2], [7]])
    array([0, 1], dtype=int32)
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``, which is never changed. An error keeps the earlier fit."""
        return kmeans.fit(self, X, sample_weight, y)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distance from each row to each centre."""
        return kmeans.fit_transform(self, X, sample_weight)

    def predict(self, X: Any) -> Any:
        """Return the number of the centre nearest to each row."""
        return kmeans.predict(self, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' squared distances to their centres."""
        return kmeans.score(self, X, sample_weight)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        return kmeans.transform(self, X)


class DBSCAN(DropIn, plain.DBSCAN):
    """Cluster by density, with exact neighbourhoods, on any GPU.

    The labels are scikit-learn's. A pair whose float64 distance is exactly ``eps`` counts as
    neighbours. Memory does not grow with ``eps``.

    Examples
    --------
    >>> from scrygpu import DBSCAN
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [9], [10]])
    array([ 0,  0, -1,  1,  1])
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``. An error keeps the earlier fit."""
        return density.fit(self, X, sample_weight)


class HDBSCAN(DropIn, plain.HDBSCAN):
    """Cluster by density at every scale, from an exact spanning tree, on any GPU.

    The labels and probabilities are scikit-learn's, unless several pairs of rows are exactly as
    far apart. Memory grows with the rows times ``min_samples``.

    Examples
    --------
    >>> from scrygpu import HDBSCAN
    >>> X = [[0], [1], [2], [20], [21], [23], [90]]
    >>> HDBSCAN(min_cluster_size=3, copy=True).fit_predict(X)
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``. An error keeps the earlier fit."""
        return hdbscan.fit(self, X)
