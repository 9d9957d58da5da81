"""The thin classes."""

from typing import Any, Self

from sklearn import linear_model as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.lasso.cross_validation import fit_cv
from scrygpu._compat.lasso.fit import ELASTIC_NETS, fit
from scrygpu._compat.linear_prediction import linear_scores


class _Predicting(DropIn):
    def predict(self, X: Any) -> Any:
        """Return the fitted values, in the dtype that scikit-learn would."""
        return linear_scores(self, "predict", X, lambda: super(_Predicting, self).predict(X))


class ElasticNet(_Predicting, plain.ElasticNet):
    """Least squares with L1 and L2 penalties, from a Gram matrix that any GPU can form.

    It takes the steps of :class:`sklearn.linear_model.ElasticNet` in float64, and ``dual_gap_``
    holds for the data in float64 on every device.

    Examples
    --------
    >>> from scrygpu import ElasticNet
    >>> ElasticNet(alpha=0.5, l1_ratio=1 / 3).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(3)
    array([1.167])
    """

    __module__ = "scrygpu.linear_model"
    _shared_fits = ELASTIC_NETS

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the coefficients. An error keeps the earlier fit."""
        return fit(self, X, y, sample_weight, check_input)


class Lasso(ElasticNet, plain.Lasso):
    """Least squares with an L1 penalty, from a Gram matrix that any GPU can form.

    It takes the steps of :class:`sklearn.linear_model.Lasso` in float64, and ``dual_gap_`` holds
    for the data in float64 on every device.

    Examples
    --------
    >>> from scrygpu import Lasso
    >>> Lasso(alpha=0.5).fit([[0, 1], [1, 0], [2, 1]], [0, 2, 4]).coef_.round(3)
    array([1.25, 0.  ])
    """

    __module__ = "scrygpu.linear_model"


class ElasticNetCV(_Predicting, plain.ElasticNetCV):
    """Elastic net with penalties chosen by cross-validation, on any GPU.

    One Gram matrix for each fold serves every ``alpha`` and ``l1_ratio``. The grid, the errors and
    the choice are those of :class:`sklearn.linear_model.ElasticNetCV` in float64.

    Examples
    --------
    >>> from scrygpu import ElasticNetCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 4, 6, 8, 10]
    >>> float(ElasticNetCV(l1_ratio=[0.1, 0.9], cv=3).fit(X, y).l1_ratio_)
    0.9
    """

    __module__ = "scrygpu.linear_model"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalties, and fit all rows with them. An error keeps the earlier fit."""
        return fit_cv(self, X, y, sample_weight, params)


class LassoCV(_Predicting, plain.LassoCV):
    """Lasso with a penalty chosen by cross-validation, on any GPU.

    One Gram matrix for each fold serves every ``alpha``. The grid, the errors and the choice are
    those of :class:`sklearn.linear_model.LassoCV` in float64.

    Examples
    --------
    >>> from scrygpu import LassoCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 4, 6, 8, 10]
    >>> LassoCV(cv=3).fit(X, y).coef_.round(3)
    array([1.998])
    """

    __module__ = "scrygpu.linear_model"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty, and fit all rows with it. An error keeps the earlier fit."""
        return fit_cv(self, X, y, sample_weight, params)
