"""Parameter searches whose candidates share their work."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from sklearn import model_selection as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.search import steps

forward_missing_names(__name__)


class _Search(DropIn):
    _added_parameters: ClassVar[dict[str, Any]] = {}

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        return steps.fit(self, X, y, **params)

    def to_sklearn(self) -> Any:
        """Return scikit-learn's equal search, over plain scikit-learn estimators."""
        return steps.with_own_parameter_columns(super().to_sklearn())

    def _nested(self) -> Iterator[DropIn]:
        return steps.nested_estimators(self)


class GridSearchCV(_Search, plain.GridSearchCV):
    """An exhaustive parameter search that fits its candidates together.

    scrygpu's MLPs train as one batch, its neighbour models share a search, and its penalised least
    squares a Gram matrix, also at the end of a pipeline. Other estimators are fitted one at a time.
    The estimator's own ``device`` says where the work runs.

    In ``cv_results_``, the time of shared work is divided equally among the fits that shared it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import GridSearchCV, KNeighborsClassifier
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 7, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 7}
    """


class RandomizedSearchCV(_Search, plain.RandomizedSearchCV):
    """A random parameter search that fits its candidates together.

    It draws the same candidates as scikit-learn's, and shares work as :class:`GridSearchCV` does.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from scrygpu import RandomizedSearchCV, Ridge
    >>> search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1e-3, 10)}, random_state=0)
    >>> bool(search.fit(*load_diabetes(return_X_y=True)).best_score_ > 0.47)
    True
    """
