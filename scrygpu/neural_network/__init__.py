"""Multi-layer perceptrons that train on any GPU."""

from scrygpu.neural_network._estimators import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
