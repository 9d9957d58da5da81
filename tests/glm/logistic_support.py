"""Data and a float64 objective for the tests of LogisticRegression."""

import warnings

import numpy as np
from scipy.special import logsumexp


def labelled(classes=3, rows=300, width=4, seed=0):
    rng = np.random.RandomState(seed)
    X = rng.randn(rows, width)
    return X, (X @ rng.randn(width, classes) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def objective(model, X, y):
    """The penalised mean loss, from the scores that the model itself gives."""
    scores = model.decision_function(X.astype(float))
    scores = np.c_[np.zeros(len(X)), scores] if scores.ndim == 1 else scores
    losses = logsumexp(scores - scores[np.arange(len(X)), y, None], axis=1)
    return (losses.sum() + np.square(model.coef_, dtype=float).sum() / (2 * model.C)) / len(X)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [(warning.category, str(warning.message)) for warning in caught]
