"""Searches and cross-validation: scikit-learn splits, routes and ranks, and we batch the fits."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from scrygpu._compat.base import OnDevice
from scrygpu._compat.search.backend import tasks_run_by
from scrygpu._compat.search.batching import run_in_batches
from scrygpu._compat.search.candidates import family_of, last_step
from scrygpu._compat.steps import fitting, lending_state, plain_class
from scrygpu._dispatch.execute import execute, heeding_faults
from scrygpu._dispatch.route import Op, by_sklearn, no_gpu
from scrygpu.ops._array import Array

Search = TypeVar("Search")

_OF_JOBLIB: tuple[str, ...] = ("n_jobs", "pre_dispatch")


def fit(search: Search, X: Any, y: Any = None, /, **params: Any) -> Search:
    op = Op(f"{type(search).__name__}.fit")
    X, y = _on_host(op, X), _on_host(op, y)
    params = {name: _on_host(op, value) for name, value in params.items()}
    options = {name: getattr(search, name) for name in _OF_JOBLIB}
    run = partial(run_in_batches, op, options)
    with fitting(search, validate=False) as e, lending_state(e, search), tasks_run_by(run):
        plain_class(type(search)).fit(search, X, y, **params)
    return search


def cross_validate(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of scikit-learn's cross-validation functions, with its folds in batches."""
    try:
        call = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return function(*args, **kwargs)  # which words the error
    op, given = Op(function.__name__), call.arguments
    for name in given.keys() & {"X", "y", "groups"}:
        given[name] = _on_host(op, given[name])
    if isinstance(given.get("params"), dict):
        given["params"] = {name: _on_host(op, value) for name, value in given["params"].items()}
    family = family_of(last_step(given["estimator"])[0])
    if not (family and family.joins_folds):
        return heeding_faults(function, *call.args, **call.kwargs)
    options = {name: given[name] for name in (*_OF_JOBLIB, "verbose") if name in given}
    with tasks_run_by(partial(run_in_batches, op, options)):
        return function(*call.args, **call.kwargs)


def nested_estimators(search: object) -> Iterator[OnDevice]:
    """Find our estimators anywhere in a search's parameters and results."""
    seen, todo = {id(search)}, list(vars(search).values())
    while todo:
        value: Any = todo.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, OnDevice):
            yield value
        elif isinstance(value, list | tuple):
            todo += value
        elif isinstance(value, dict):
            todo += value.values()
        elif isinstance(value, np.ndarray) and value.dtype == object:
            todo += np.asarray(value).flat
        elif isinstance(value, BaseEstimator) or type(value).__module__.startswith("sklearn."):
            todo += getattr(value, "__dict__", {}).values()


def _on_host(op: Op, data: Any) -> Any:
    if not isinstance(data, Array):
        return data
    refused = no_gpu(float64="an Array is downloaded to cut the folds; pass NumPy's to spare that")
    return execute(op, [refused, by_sklearn(data.numpy)], "auto")[0]
