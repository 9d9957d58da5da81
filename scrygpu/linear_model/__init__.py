"""Linear models on any GPU, with float64's answers."""

from scrygpu.linear_model._least_squares import LinearRegression, Ridge
from scrygpu.linear_model._logistic import LogisticRegression

__all__ = ["LinearRegression", "LogisticRegression", "Ridge"]
