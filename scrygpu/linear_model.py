"""Linear models on any GPU, with float64's answers."""

from scrygpu._compat.glm.logistic import LogisticRegression
from scrygpu._compat.least_squares.regression import LinearRegression, Ridge

__all__ = ["LinearRegression", "LogisticRegression", "Ridge"]
