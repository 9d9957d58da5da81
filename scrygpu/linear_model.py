"""Linear models on any GPU, with float64's answers."""

from functools import partial
from typing import Any, Self

from sklearn import linear_model as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.glm import logistic
from scrygpu._compat.lasso import elastic_net
from scrygpu._compat.lasso.cross_validation import fit_cv
from scrygpu._compat.least_squares import regression, ridge_cv
from scrygpu._compat.linear_prediction import linear_scores
from scrygpu._compat.progress import CallbackSupportMixin
from scrygpu._compat.steps import plain_class

forward_missing_names(__name__)


class _Regressor(DropIn):
    def predict(self, X: Any) -> Any:
        """Return the fitted values, in the dtype that scikit-learn would."""
        by_sklearn = partial(plain_class(type(self)).predict, self, X)
        return linear_scores(self, "predict", X, by_sklearn)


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


class ElasticNet(_Regressor, plain.ElasticNet, CallbackSupportMixin):
    """Least squares with L1 and L2 penalties, from a Gram matrix that any GPU can form.

    It takes the steps of :class:`sklearn.linear_model.ElasticNet` in float64, and ``dual_gap_``
    holds for the data in float64 on every device.

    Examples
    --------
    >>> from scrygpu import ElasticNet
    >>> ElasticNet(alpha=0.5, l1_ratio=1 / 3).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(3)
    array([1.167])
    """

    _shared_fits = elastic_net.ELASTIC_NETS

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the coefficients. An error keeps the earlier fit."""
        return elastic_net.fit(self, X, y, sample_weight, check_input)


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


class ElasticNetCV(_Regressor, plain.ElasticNetCV, CallbackSupportMixin):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalties, and fit all rows with them. An error keeps the earlier fit."""
        return fit_cv(self, X, y, sample_weight, params)


class LassoCV(_Regressor, plain.LassoCV, CallbackSupportMixin):
    """Lasso with a penalty chosen by cross-validation, on any GPU.

    One Gram matrix for each fold serves every ``alpha``. The grid, the errors and the choice are
    those of :class:`sklearn.linear_model.LassoCV` in float64.

    Examples
    --------
    >>> from scrygpu import LassoCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 4, 6, 8, 10]
    >>> LassoCV(cv=3).fit(X, y).coef_.round(3)
    array([1.995])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty, and fit all rows with it. An error keeps the earlier fit."""
        return fit_cv(self, X, y, sample_weight, params)


class LogisticRegression(DropIn, plain.LogisticRegression):
    """Binary and multinomial logistic regression, on any GPU.

    It replaces :class:`sklearn.linear_model.LogisticRegression`. The "lbfgs" solver has a GPU
    kernel, for dense or sparse input and an L2 penalty or none. scikit-learn serves the other
    solvers, and the CPU.

    Examples
    --------
    >>> from scrygpu import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [5], [6]], list("aabb")).predict([[4]]).tolist()
    ['b']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the coefficients. An error keeps the earlier fit."""
        return logistic.fit(self, X, y, sample_weight, params)

    def decision_function(self, X: Any) -> Any:
        """Return each class's score, or for two classes the second one's."""
        return logistic.decision_function(self, X)

    def predict(self, X: Any) -> Any:
        """Return the likeliest class of each row."""
        return logistic.predict(self, X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, in the order of ``classes_``."""
        return logistic.classify(self, "predict_proba", X)
