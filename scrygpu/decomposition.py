"""Principal component analysis on any GPU, with float64's answers."""

from typing import Any

from sklearn import decomposition as plain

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
