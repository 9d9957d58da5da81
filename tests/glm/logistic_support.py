"""Data and a float64 objective for the tests of LogisticRegression."""

import warnings

import numpy as np
from scipy import sparse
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


def sparse_labelled(classes=3, rows=400, width=60):
    """Rows of up to 12 entries, some empty, whose first columns are the most common."""
    rng = np.random.RandomState(0)
    own = np.repeat(np.arange(rows), rng.randint(13, size=rows))
    columns = (width * rng.rand(len(own)) ** 3).astype(np.int32)
    X = sparse.csr_array((rng.rand(len(own)), (own.astype(np.int32), columns)), (rows, width))
    return X, (X @ rng.randn(width, classes) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def steepest_slope(model, X, y):
    """The largest entry of a multinomial objective's gradient, which `tol` bounds."""
    X = X.astype(float)
    slopes = model.predict_proba(X) - np.eye(len(model.classes_))[y]
    return np.abs(np.c_[slopes.T @ X + model.coef_ / model.C, slopes.sum(axis=0)]).max() / len(y)
