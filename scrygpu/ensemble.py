"""Random forests, extra trees and histogram gradient boosting."""

import functools
from typing import Any, Self

from sklearn import ensemble as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forest import fit as forest_fit
from scrygpu._compat.forest import prediction as forest_prediction
from scrygpu._compat.forest.together import FORESTS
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


class _Forest(DropIn):
    _shared_fits = FORESTS

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, on ``n_jobs`` threads or on a GPU."""
        forest_fit.fit(self, X, y, sample_weight)
        return self

    def apply(self, X: Any) -> Any:
        """Return the number of the leaf that each row reaches in each tree, as (rows, trees)."""
        return forest_prediction.apply(self, X)


class _ForestClassifier(_Forest):
    def predict(self, X: Any) -> Any:
        """Predict each row's class, which has the highest mean probability among the trees."""
        return plain.RandomForestClassifier.predict(fitted(self), X)

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' probabilities, or for several outputs a list of them."""
        return forest_prediction.average(self, "predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of ``predict_proba``."""
        return plain.RandomForestClassifier.predict_log_proba(fitted(self), X)


class _ForestRegressor(_Forest):
    def predict(self, X: Any) -> Any:
        """Return the mean of the trees' predictions."""
        return forest_prediction.average(self, "predict", X)


class RandomForestClassifier(_ForestClassifier, plain.RandomForestClassifier, CallbackSupportMixin):
    """A random forest for classification, with exact splits, grown on any GPU.

    The trees are of scikit-learn's classes, and predict the same bits on any ``device``. A seed
    gives scikit-learn's bootstrap samples, but other draws within a tree. ``device="auto"`` leaves
    a small fit to scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(10, random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """


class RandomForestRegressor(_ForestRegressor, plain.RandomForestRegressor, CallbackSupportMixin):
    """A random forest for regression, with exact splits, grown on any GPU.

    The trees are of scikit-learn's classes, and predict the same bits on any ``device``. A seed
    gives scikit-learn's bootstrap samples, but other draws within a tree. ``device="auto"`` leaves
    a small fit to scikit-learn.

    Examples
    --------
    >>> from scrygpu import RandomForestRegressor
    >>> model = RandomForestRegressor(3, bootstrap=False)
    >>> model.fit([[0], [1], [2], [3]], [5, 5, 9, 9]).predict([[0.5], [7]])
    array([5., 9.])
    """


class ExtraTreesClassifier(_ForestClassifier, plain.ExtraTreesClassifier, CallbackSupportMixin):
    """Extremely randomised trees for classification, grown on any GPU.

    The trees are of scikit-learn's classes, and predict the same bits on any ``device``. A seed
    gives scikit-learn's bootstrap samples, but other draws within a tree. ``device="auto"`` leaves
    a small fit to scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier(10, random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """


class ExtraTreesRegressor(_ForestRegressor, plain.ExtraTreesRegressor, CallbackSupportMixin):
    """Extremely randomised trees for regression, grown on any GPU.

    The trees are of scikit-learn's classes, and predict the same bits on any ``device``. A seed
    gives scikit-learn's bootstrap samples, but other draws within a tree. ``device="auto"`` leaves
    a small fit to scikit-learn.

    Examples
    --------
    >>> from scrygpu import ExtraTreesRegressor
    >>> model = ExtraTreesRegressor(3, bootstrap=False)
    >>> model.fit([[0], [1], [2], [3]], [5, 5, 9, 9]).predict([[0.5], [7]])
    array([5., 9.])
    """
