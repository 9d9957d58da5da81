"""Tells whether a subclass has changed something that scikit-learn's method would call."""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

# Our steps call these as scikit-learn does, or they have no part in fits and predictions.
_HARMLESS = {"get_params", "set_params", "_get_param_names", "_validate_params", "_more_tags"}
_HARMLESS |= {"get_metadata_routing", "get_feature_names_out"}


def overridden_hook(estimator: object, plain: type, method: str) -> str | None:
    """Name a method of the estimator's own that ours would bypass.

    Any private one counts. A public one counts if scikit-learn's ``method`` can reach it.
    """
    reached = _reached(plain, method)
    if not reached.isdisjoint(vars(estimator)):
        for name in reached.intersection(vars(estimator)):
            if callable(vars(estimator)[name]):
                return name
    for kind in () if type(estimator) is plain else type(estimator).__mro__:
        for name, value in () if kind in plain.__mro__ else vars(kind).items():
            if name == "__del__":  # It would run for each working copy, and free shared things.
                return name
            if name == method or name in _HARMLESS or name.startswith("__"):
                continue
            is_private = name.startswith("_") and hasattr(type(value), "__get__")
            if (is_private and hasattr(plain, name)) or name in reached:
                # A mixin that comes after scikit-learn's class overrides nothing.
                found = inspect.getattr_static(type(estimator), name)
                if found is not inspect.getattr_static(plain, name):
                    return name
    return None


@functools.cache
def _reached(plain: type, method: str) -> frozenset[str]:
    """Return the other methods that this one's code names, and those that they name."""
    found, todo = {method}, [method]
    while todo:
        name = todo.pop()
        for kind in plain.__mro__:
            value: Any = vars(kind).get(name)
            function = inspect.unwrap(getattr(value, "fget", None) or value)
            for other in _names(getattr(function, "__code__", None)):
                is_method = hasattr(type(inspect.getattr_static(plain, other, None)), "__get__")
                if is_method and other not in found and not other.startswith("__"):
                    found.add(other)
                    todo.append(other)
    return frozenset(found - _HARMLESS - {method})


def _names(code: Any) -> Iterator[str]:
    if isinstance(code, CodeType):
        yield from code.co_names
        for inner in code.co_consts:
            yield from _names(inner)
