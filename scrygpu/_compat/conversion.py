"""Converts our estimators to scikit-learn's, wherever they are held."""

from typing import Any

from scrygpu._compat.base import DropIn, OnDevice
from scrygpu._compat.copying import deep_copy, parts
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.steps import plain_class


def to_sklearn(anything: Any) -> Any:
    """Return a deep copy in which each of scrygpu's estimators is scikit-learn's own.

    The copy pickles without scrygpu, and suits tools that know scikit-learn's classes by identity.

    Parameters
    ----------
    anything : object
        An estimator, or whatever holds some at any depth: a pipeline, a search, an ensemble, a
        list, a dict or a pandas table. It is not changed.

    Raises
    ------
    TypeError, ValueError
        If an estimator, a subclass or an option gives answers that no scikit-learn estimator can.

    Examples
    --------
    >>> import scrygpu, sklearn.linear_model
    >>> from sklearn.pipeline import make_pipeline
    >>> plain = scrygpu.to_sklearn(make_pipeline(scrygpu.PCA(), scrygpu.Ridge()))
    >>> type(plain[-1]) is sklearn.linear_model.Ridge
    True
    """
    replaced: dict[int, Any] = {}
    for part in parts(anything, lambda part: isinstance(part, OnDevice)):
        if isinstance(part, OnDevice):
            replaced[id(part)] = part.to_sklearn()
        elif isinstance(part, type) and issubclass(part, DropIn):
            entry = REGISTRY.get(part.__name__)
            replaced[id(part)] = plain_class(part) if entry and part is entry.ours else part
    return deep_copy(anything, replaced)
