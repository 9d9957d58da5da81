"""Multi-layer perceptrons that train on any GPU."""

from scrygpu._compat.mlp.estimators import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
