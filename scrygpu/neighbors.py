"""Exact nearest neighbours, and the outliers that they reveal, on any GPU."""

from typing import Any, Self, cast

from sklearn import neighbors as plain
from sklearn.utils.metaestimators import available_if

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.neighbors import outliers, steps
from scrygpu._compat.neighbors.together import NEIGHBORS

forward_missing_names(__name__)


class _KNeighbors(DropIn):
    def fit(self, X: Any, y: Any) -> Self:
        """Store the training set. On a GPU it stays there between queries."""
        return cast(Self, steps.fit(self, X, y))

    def kneighbors(
        self, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest rows of the training set, as scikit-learn's method does."""
        return steps.kneighbors(self, X, n_neighbors, return_distance)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: Any = None, mode: str = "connectivity"
    ) -> Any:
        """Return the nearest rows as a sparse matrix, as scikit-learn's method does."""
        return steps.kneighbors_graph(self, X, n_neighbors, mode)

    def _sklearn_state(self) -> dict[str, Any]:
        state = steps.host_state(super()._sklearn_state())
        state.pop("_borrows_tree", None)
        return state

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        return steps.host_state(state)

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        # A first query must add no attribute, since other threads may be going through them.
        return state | {"_index": None} if "_fit_X" in state else state


class NearestNeighbors(_KNeighbors, plain.NearestNeighbors):
    """Find the neighbours that a float64 brute-force search would, on any GPU.

    Examples
    --------
    >>> from scrygpu import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=1).fit([[1e9], [1e9 + 1], [1e9 + 5]])
    >>> search.kneighbors([[1e9 + 4]])
    (array([[1.]]), array([[2]]))
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows to search. On a GPU they stay there between queries."""
        return cast(Self, steps.fit(self, X, y))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within ``radius``, inclusive, as scikit-learn does."""
        return steps.radius_neighbors(self, X, radius, return_distance, sort_results)


class KNeighborsClassifier(_KNeighbors, plain.KNeighborsClassifier):
    """Classify by a vote of the exact nearest neighbours, on any GPU.

    Examples
    --------
    >>> from scrygpu import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['a', 'b']
    """

    _shared_fits = NEIGHBORS

    def predict(self, X: Any) -> Any:
        """Return the class that each row's neighbours vote for."""
        return steps.predict(self, "predict", X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote."""
        return steps.predict(self, "predict_proba", X)


class KNeighborsRegressor(_KNeighbors, plain.KNeighborsRegressor):
    """Predict the mean target of the exact nearest neighbours, on any GPU.

    Examples
    --------
    >>> from scrygpu import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [2.0, 4.0, 50.0]).predict([[0.4]])
    array([3.])
    """

    _shared_fits = NEIGHBORS

    def predict(self, X: Any) -> Any:
        """Return the weighted mean of each row's neighbours' targets."""
        return steps.predict(self, "predict", X)


def _detects_novelty(estimator: Any) -> bool:
    if not estimator.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False; read negative_outlier_factor_ "
            "for the training rows, or set novelty=True to score new ones."
        )
    return True


class LocalOutlierFactor(_KNeighbors, plain.LocalOutlierFactor):
    """Find the rows that lie in sparser places than their exact neighbours do, on any GPU.

    Examples
    --------
    >>> from scrygpu import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [50]])
    array([ 1,  1,  1,  1, -1])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each row's neighbours, and compare its density with theirs."""
        return outliers.fit(self, X)

    @available_if(_detects_novelty)
    def score_samples(self, X: Any) -> Any:
        """Return the negated outlier factors of new rows. Those of inliers are near -1."""
        return outliers.score_samples(self, X)
