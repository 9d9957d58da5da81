"""Histogram gradient boosting."""

import functools
from typing import Any, Self

from sklearn import ensemble as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.progress import CallbackSupportMixin
from scrygpu._compat.steps import fitted
from scrygpu._compat.trees import boosting, prediction

forward_missing_names(__name__)


class _Boosting(DropIn):
    # The signature is the installed scikit-learn's, which takes a validation set from 1.7 on.
    @functools.wraps(plain.HistGradientBoostingRegressor.fit, assigned=["__doc__"], updated=[])
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **validation: Any) -> Self:
        boosting.fit(self, X=X, y=y, sample_weight=sample_weight, **validation)
        return self

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Any:
        return prediction.raw_predict(self, X, n_threads)


class HistGradientBoostingClassifier(
    _Boosting, plain.HistGradientBoostingClassifier, CallbackSupportMixin
):
    """Gradient-boosted trees for classification, grown on any GPU.

    The fitted trees are scikit-learn's own, and give the same predictions on any ``device``, to
    the bit. On the CPU, scikit-learn grows them too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier(max_iter=10).fit(X, y).score(X, y) > 0.95
    True
    """

    def predict(self, X: Any) -> Any:
        """Predict each row's class."""
        return plain.HistGradientBoostingClassifier.predict(fitted(self), X)

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's probability for each row."""
        return plain.HistGradientBoostingClassifier.predict_proba(fitted(self), X)

    def decision_function(self, X: Any) -> Any:
        """Add up each row's leaves: for each class, or for the second of two."""
        return plain.HistGradientBoostingClassifier.decision_function(fitted(self), X)

    def staged_predict(self, X: Any) -> Any:
        """Yield each row's class after each iteration."""
        return plain.HistGradientBoostingClassifier.staged_predict(fitted(self), X)


class HistGradientBoostingRegressor(
    _Boosting, plain.HistGradientBoostingRegressor, CallbackSupportMixin
):
    """Gradient-boosted trees for regression, grown on any GPU.

    The fitted trees are scikit-learn's own, and give the same predictions on any ``device``, to
    the bit. On the CPU, scikit-learn grows them too.

    Examples
    --------
    >>> from scrygpu import HistGradientBoostingRegressor
    >>> model = HistGradientBoostingRegressor(learning_rate=1, max_iter=1, min_samples_leaf=1)
    >>> model.fit([[0], [1], [2], [3]], [5, 5, 9, 9]).predict([[0.5], [7]])
    array([5., 9.])
    """

    def predict(self, X: Any) -> Any:
        """Predict each row's target."""
        return plain.HistGradientBoostingRegressor.predict(fitted(self), X)
