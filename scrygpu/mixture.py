"""Gaussian mixtures on any GPU."""

from typing import Any, Self

from sklearn import mixture as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.mixture import fit as steps
from scrygpu._compat.mixture.prediction import answer

forward_missing_names(__name__)


class GaussianMixture(DropIn, plain.GaussianMixture):
    """Fit a mixture of Gaussians by expectation-maximisation, on any GPU.

    It replaces :class:`sklearn.mixture.GaussianMixture`, and one ``random_state`` gives the same
    starts. Variances keep their digits even in a tight component far from zero.

    Examples
    --------
    >>> from scrygpu import GaussianMixture
    >>> X = [[0], [2], [1e9], [1e9 + 1]]
    >>> model = GaussianMixture(2, covariance_type="diag", means_init=[[1], [1e9]], random_state=1)
    >>> model.fit_predict(X)
    array([0, 0, 1, 1])
    >>> model.covariances_.ravel().round(3)
    array([1.  , 0.25])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run EM from each start, and keep the best. An error keeps the earlier fit."""
        return steps.fit(self, X)

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the likeliest component of each row."""
        return steps.fit_predict(self, X)

    def predict(self, X: Any) -> Any:
        """Return the likeliest component of each row."""
        return answer(self, "predict", X)

    def predict_proba(self, X: Any) -> Any:
        """Return the probability that each row comes from each component."""
        return answer(self, "predict_proba", X)

    def score_samples(self, X: Any) -> Any:
        """Return the log of the mixture's density at each row."""
        return answer(self, "score_samples", X)
