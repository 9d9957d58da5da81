"""Converts our estimators to scikit-learn's, wherever they are held."""

import copy
import gc
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from scrygpu._compat.base import DropIn
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.steps import plain_class


def to_sklearn(anything: Any) -> Any:
    """Return a deep copy in which each of scrygpu's estimators is scikit-learn's own.

    The copy pickles without scrygpu, and suits tools that know scikit-learn's classes by identity.

    Parameters
    ----------
    anything : object
        An estimator, or whatever holds some at any depth: a pipeline, a search, an ensemble, a
        list or a dict. It is not changed.

    Raises
    ------
    TypeError, ValueError
        If a subclass or an option gives answers that no scikit-learn estimator can.

    Examples
    --------
    >>> import scrygpu, sklearn.linear_model
    >>> from sklearn.pipeline import make_pipeline
    >>> plain = scrygpu.to_sklearn(make_pipeline(scrygpu.PCA(), scrygpu.Ridge()))
    >>> type(plain[-1]) is sklearn.linear_model.Ridge
    True
    """
    memo: dict[int, Any] = {}
    masked, parts = [], list(_parts(anything))
    for part in parts:
        if isinstance(part, DropIn):
            memo[id(part)] = part.to_sklearn()
        elif isinstance(part, type) and issubclass(part, DropIn):
            if part.__name__ in REGISTRY and part is REGISTRY[part.__name__].ours:
                memo[id(part)] = plain_class(part)
        elif isinstance(part, np.ma.MaskedArray) and part.dtype == object:
            # A search's param_ columns. Their own deep copy would ignore the memo.
            memo[id(part)] = part.copy()
            masked.append(part)
    for column in masked:
        for index, value in np.ndenumerate(column.data):
            memo[id(column)].data[index] = copy.deepcopy(value, memo)
    return copy.deepcopy(anything, memo)


def _parts(anything: Any) -> Iterator[Any]:
    """Give all that a deep copy would visit. Our estimators convert their own contents."""
    seen, todo = {}, [anything]
    while todo:
        part = todo.pop()
        if id(part) in seen:
            continue
        yield seen.setdefault(id(part), part)
        if isinstance(part, np.ndarray):
            todo += np.asarray(part).flat if part.dtype == object else ()
        elif not isinstance(part, DropIn | type | ModuleType | FunctionType):
            todo += gc.get_referents(part)
