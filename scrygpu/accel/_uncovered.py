"""Times the calls of scikit-learn's that we do not cover. Its hooks last as long as a profile."""

import functools
import importlib
import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import sklearn
from sklearn.base import BaseEstimator

from scrygpu._runtime import profile
from scrygpu.accel._context import current, entered, in_route
from scrygpu.accel._hooks import Hook, function_in

ROUTED: set[FunctionType] = set()
"""The functions that have a hook already, which comes here for a class that it does not cover."""
COVERED: set[type] = set()
"""scikit-learn's classes that do their work in our methods."""

# Where we have not replaced these, they only call the methods that we have.
_PASSING_ON = {"fit_transform", "fit_predict", "predict", "predict_log_proba", "decision_function"}
_METHODS = (
    *("fit", "partial_fit", "fit_transform", "fit_predict", "transform", "inverse_transform"),
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
)
_NO_WORK = {"base", "callback", "exceptions", "experimental", "externals", "utils"}
# A call with one of these parameters runs the user's estimators, which get rows of their own.
_HOLDING = {"estimator", "estimators", "regressor", "steps", "transformers", "transformer_list"}
_REASON = "scrygpu does not cover this call"


@functools.cache
def hooks() -> list[Hook]:
    """Return hooks for all of scikit-learn, since the program may import any of it later."""
    names = [name for name in sklearn.__all__ if name not in _NO_WORK]
    modules = [
        importlib.import_module(f"sklearn.{name}")
        for name in names
        if inspect.ismodule(getattr(sklearn, name))
    ]
    modules.append(importlib.import_module("sklearn.metrics.pairwise"))
    functions = {
        function_in(value, "sklearn")
        for module in modules
        for name, value in list(vars(module).items())
        if not name.startswith("_") and _is_work(value)
    }
    methods = {
        function_in(inspect.getattr_static(kind, name, None), "sklearn")
        for kind in set(_descendants(BaseEstimator))
        for name in _METHODS
    }
    return [Hook(f, _call_function) for f in functions - ROUTED if f] + [
        Hook(f, call_method) for f in methods - ROUTED if f
    ]


def call_method(hook: Hook, args: Any, kwargs: Any, reason: str = _REASON) -> Any:
    """Run scikit-learn's method, and give it a row if a profile is recording."""
    if not (args and _is_listed()) or type(args[0]).__module__.startswith("scrygpu."):
        return hook.original(*args, **kwargs)
    kind, name = type(args[0]), hook.function.__name__
    if name.startswith("_"):
        return hook.original(*args, **kwargs)
    if name in _PASSING_ON and kind in COVERED and reason is _REASON:
        return hook.original(*args, **kwargs)
    key = id(args[0])
    if key in current.get().serving:  # a method that it calls on itself
        return hook.original(*args, **kwargs)
    return _timed(f"{kind.__name__}.{name}", _holds(kind.__init__), key, reason, hook, args, kwargs)


def _call_function(hook: Hook, args: Any, kwargs: Any) -> Any:
    if not _is_listed():
        return hook.original(*args, **kwargs)
    function = hook.function
    return _timed(function.__name__, _holds(function), None, _REASON, hook, args, kwargs)


def _timed(
    op: str, holds: bool, key: int | None, reason: str, hook: Hook, args: Any, kwargs: Any
) -> Any:
    outer = current.get()
    inner = outer._replace(serving=outer.serving | {key}, is_listed=holds)
    with entered(inner), profile.timed(op, "cpu", reason, "uncovered"):
        return hook.original(*args, **kwargs)


def _is_listed() -> bool:
    return profile.is_active() and current.get().is_listed and not in_route()


def _is_work(value: Any) -> bool:
    """Whether it is a function, other than the helpers that a module has imported."""
    if not inspect.isfunction(value) or value.__name__.startswith(("check_", "get_")):
        return False
    part = f"{value.__module__}.".split(".")[1]
    is_factory = value.__name__.startswith("make_") and part != "datasets"
    return not (part in _NO_WORK or part.startswith("_") or is_factory)


@functools.lru_cache(maxsize=1024)
def _holds(function: Any) -> bool:
    return not _HOLDING.isdisjoint(inspect.signature(function).parameters)


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        if child.__module__.startswith("sklearn."):
            yield child
            yield from _descendants(child)
