"""Support vector machines on any GPU."""

from typing import Any, Self

from sklearn import svm as plain
from sklearn.utils.metaestimators import available_if

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.svm import fit as steps
from scrygpu._compat.svm.prediction import answer
from scrygpu._compat.svm.together import MACHINES

forward_missing_names(__name__)


class SVC(DropIn, plain.SVC):
    """Classify with a support vector machine, on any GPU.

    It replaces :class:`sklearn.svm.SVC`, and meets the same optimality conditions to ``tol``. All
    pairs of classes train together and share their kernel rows.

    Examples
    --------
    >>> from scrygpu import SVC
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [4]], ["low", "low", "high", "high"])
    >>> model.support_vectors_.ravel(), model.predict([[1.9], [2.1]]).tolist()
    (array([3., 1.]), ['low', 'high'])
    """

    _shared_fits = MACHINES

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem of each pair of classes. An error keeps the earlier fit."""
        steps.fit(self, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """Return the class that wins most of its pairs."""
        return answer(self, "predict", X)

    def decision_function(self, X: Any) -> Any:
        """Return each row's score for each class or pair, as ``decision_function_shape`` says."""
        return answer(self, "decision_function", X)

    if hasattr(plain.SVC, "_check_proba"):

        @available_if(plain.SVC._check_proba)
        def predict_proba(self, X: Any) -> Any:
            """Return each class's probability. It needs ``probability=True``."""
            return answer(self, "predict_proba", X)


class SVR(DropIn, plain.SVR):
    """Regress with a support vector machine, on any GPU.

    It replaces :class:`sklearn.svm.SVR`, and meets the same optimality conditions to ``tol``.

    Examples
    --------
    >>> from scrygpu import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0.0, 2.0, 4.0])
    >>> model.predict([[0], [2]]).round(2)
    array([0.5, 3.5])
    """

    _shared_fits = MACHINES

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem. An error keeps the earlier fit."""
        steps.fit(self, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """Return the predicted target of each row."""
        return answer(self, "predict", X)
