"""Linear models on any GPU, with float64's answers."""

from scrygpu._compat.glm.logistic import LogisticRegression
from scrygpu._compat.lasso.estimators import ElasticNet, ElasticNetCV, Lasso, LassoCV
from scrygpu._compat.least_squares.regression import LinearRegression, Ridge

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
]
