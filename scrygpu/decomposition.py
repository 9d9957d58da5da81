"""Principal component analysis and the truncated SVD on any GPU, with float64's answers."""

from typing import Any

from sklearn import decomposition as plain

from scrygpu._compat import truncated_svd
from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.least_squares import pca

forward_missing_names(__name__)


class PCA(DropIn, plain.PCA):
    """Principal component analysis from the centred covariance, on any GPU.

    It has the methods and signs of :class:`sklearn.decomposition.PCA`. The data is centred before
    any product, so float32 input far from the origin comes out right.

    Examples
    --------
    >>> from scrygpu import PCA
    >>> PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    def fit(self, X: Any, y: Any = None) -> Any:
        """Find the components. An error keeps the earlier fit."""
        return pca.fit(self, X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Find the components, and project X on them."""
        return pca.fit(self, X, "fit_transform")

    def transform(self, X: Any) -> Any:
        """Project X on the components."""
        return pca.transform(self, X)

    def inverse_transform(self, X: Any) -> Any:
        """Map components back to the original features."""
        return pca.inverse_transform(self, X)


class TruncatedSVD(DropIn, plain.TruncatedSVD):
    """The leading singular vectors of a dense or sparse matrix, on any GPU.

    It takes the random draws of :class:`sklearn.decomposition.TruncatedSVD`, so a seed gives the
    same components. A sparse matrix is never made dense.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> from scrygpu import TruncatedSVD
    >>> TruncatedSVD(1).fit(csr_array([[3, 4], [6, 8], [0, 0]])).components_.round(6)
    array([[0.6, 0.8]])
    """

    def fit(self, X: Any, y: Any = None) -> Any:
        """Find the components. An error keeps the earlier fit."""
        return truncated_svd.fit_transform(self, X, "fit")

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Find the components, and project X on them."""
        return truncated_svd.fit_transform(self, X)

    def transform(self, X: Any) -> Any:
        """Project X on the components."""
        return truncated_svd.transform(self, X)

    def inverse_transform(self, X: Any) -> Any:
        """Map components back to the original features, as a dense array."""
        return truncated_svd.inverse_transform(self, X)
