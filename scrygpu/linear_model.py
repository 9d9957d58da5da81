"""Linear models on any GPU, with float64's answers."""

from functools import partial
from typing import Any

from sklearn import linear_model as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.glm.logistic import LogisticRegression
from scrygpu._compat.lasso.estimators import ElasticNet, ElasticNetCV, Lasso, LassoCV
from scrygpu._compat.least_squares import regression, ridge_cv
from scrygpu._compat.linear_prediction import linear_scores

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "RidgeCV",
]


class _Regressor(DropIn):
    def predict(self, X: Any) -> Any:
        """Return the fitted values, in the dtype that scikit-learn would."""
        return linear_scores(self, "predict", X, partial(super().predict, X))


class LinearRegression(_Regressor, plain.LinearRegression):
    """Ordinary least squares from one pass over the rows, on any GPU.

    It gives the float64 answer of :class:`sklearn.linear_model.LinearRegression` on every device:
    the minimum-norm one, if columns are collinear.

    Examples
    --------
    >>> from scrygpu import LinearRegression
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 3, 5])
    >>> model.coef_.round(6), model.rank_
    (array([1., 1.]), 1)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the coefficients. An error keeps the earlier fit."""
        return regression.fit(self, X, y, sample_weight)


class Ridge(_Regressor, plain.Ridge):
    """Least squares with an L2 penalty, from one pass over the rows, on any GPU.

    It gives the float64 answer of :class:`sklearn.linear_model.Ridge` on every device. The solvers
    "auto" and "cholesky" have a GPU kernel.

    Examples
    --------
    >>> from scrygpu import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(6)
    array([1.])
    """

    _shared_fits = regression.RIDGES

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the coefficients. An error keeps the earlier fit."""
        return regression.fit(self, X, y, sample_weight)


class RidgeCV(_Regressor, plain.RidgeCV):
    """Ridge regression that chooses its alpha by cross-validation, on any GPU.

    One Gram matrix, or with ``cv`` one for each fold, serves every alpha. The errors and scores are
    those of :class:`sklearn.linear_model.RidgeCV` in float64, whatever ``gcv_mode`` is.

    Examples
    --------
    >>> from scrygpu import RidgeCV
    >>> RidgeCV(alphas=[0.01, 100]).fit([[0], [1], [2], [3]], [0, 2, 4, 6]).alpha_
    0.01
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Choose alpha, and fit the coefficients with it. An error keeps the earlier fit."""
        return ridge_cv.fit(self, X, y, sample_weight, **params)
