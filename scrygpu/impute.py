"""Imputation from nearest neighbours on any GPU."""

from typing import Any, Self

from sklearn import impute as plain

from scrygpu._compat import impute as steps
from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names

forward_missing_names(__name__)


class KNNImputer(DropIn, plain.KNNImputer):
    """Fill missing values from the nearest rows that have them, on any GPU.

    The values are those that :class:`sklearn.impute.KNNImputer` gives in float64. Among donors at
    one distance, the earlier row is taken.

    Examples
    --------
    >>> from scrygpu import KNNImputer
    >>> nan = float("nan")
    >>> KNNImputer(n_neighbors=2).fit_transform([[0, nan], [1, 4], [2, 6], [9, 0]])[0]
    array([0., 5.])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows of ``X`` as donors. An error keeps the earlier fit."""
        return steps.fit(self, X, y)

    def transform(self, X: Any) -> Any:
        """Return ``X`` with its missing values filled."""
        return steps.transform(self, X)
