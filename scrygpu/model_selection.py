"""Parameter searches and cross-validation whose fits share their work."""

import inspect
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from sklearn import model_selection as plain

from scrygpu._compat.base import DropIn, OnDevice
from scrygpu._compat.docstrings import merged_docstring
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.search import steps

forward_missing_names(__name__)


class _Search(DropIn):
    _added_parameters: ClassVar[dict[str, Any]] = {}

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        return steps.fit(self, X, y, **params)

    def _nested(self) -> Iterator[OnDevice]:
        return steps.nested_estimators(self)


class GridSearchCV(_Search, plain.GridSearchCV):
    """An exhaustive parameter search that fits its candidates together.

    scrygpu's MLPs train as one batch, its neighbour models share a search, and its penalised least
    squares a Gram matrix, also at the end of a pipeline. Other estimators are fitted one at a time,
    but a pipeline's earlier steps are shared whatever ends it. The estimator's own ``device`` says
    where the work runs.

    In ``cv_results_``, the time of shared work is divided equally among the fits that shared it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import GridSearchCV, KNeighborsClassifier
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 7, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 7}
    """


class RandomizedSearchCV(_Search, plain.RandomizedSearchCV):
    """A random parameter search that fits its candidates together.

    It draws the same candidates as scikit-learn's, and shares work as :class:`GridSearchCV` does.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from scrygpu import RandomizedSearchCV, Ridge
    >>> search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1e-3, 10)}, random_state=0)
    >>> bool(search.fit(*load_diabetes(return_X_y=True)).best_score_ > 0.47)
    True
    """


def cross_validate(*args: Any, **kwargs: Any) -> Any:
    """Evaluate metrics by cross-validation, with the folds fitted together.

    The folds of scrygpu's MLPs train as one batch, also at the end of a pipeline, and divide its
    time equally. Other estimators are fitted one fold at a time.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import MLPClassifier, cross_validate
    >>> model = MLPClassifier((8,), learning_rate_init=0.03, tol=0.01, random_state=0)
    >>> cross_validate(model, *load_iris(return_X_y=True), cv=3)["test_score"].shape
    (3,)
    """
    return steps.cross_validate(plain.cross_validate, *args, **kwargs)


def cross_val_score(*args: Any, **kwargs: Any) -> Any:
    """Evaluate a score by cross-validation, with the folds fitted together.

    It batches the folds as :func:`cross_validate` does.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import MLPClassifier, cross_val_score
    >>> model = MLPClassifier((8,), learning_rate_init=0.03, tol=0.01, random_state=0)
    >>> cross_val_score(model, *load_iris(return_X_y=True), cv=3).shape
    (3,)
    """
    return steps.cross_validate(plain.cross_val_score, *args, **kwargs)


def cross_val_predict(*args: Any, **kwargs: Any) -> Any:
    """Predict each row by the model whose fold left it out, with the folds fitted together.

    It batches the folds as :func:`cross_validate` does.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import MLPClassifier, cross_val_predict
    >>> model = MLPClassifier((8,), learning_rate_init=0.03, tol=0.01, random_state=0)
    >>> cross_val_predict(model, *load_iris(return_X_y=True), cv=3).shape
    (150,)
    """
    return steps.cross_validate(plain.cross_val_predict, *args, **kwargs)


for _ours in (cross_validate, cross_val_score, cross_val_predict):
    _parent = getattr(plain, _ours.__name__)
    vars(_ours)["__signature__"] = inspect.signature(_parent)
    if _ours.__doc__:  # python -OO strips docstrings
        _ours.__doc__ = merged_docstring(_parent.__doc__, _ours.__doc__)
