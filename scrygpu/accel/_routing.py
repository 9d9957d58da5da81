"""Sends the calls of scikit-learn's methods and functions in the registry to ours."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from scrygpu._compat import side_table
from scrygpu._compat.base import DropIn, OnDevice
from scrygpu._compat.registry import REGISTRY, Entry
from scrygpu._compat.steps import plain_class
from scrygpu.accel import _uncovered
from scrygpu.accel._context import Context, current, entered, in_route
from scrygpu.accel._hooks import Hook, function_in
from scrygpu.accel._subclasses import overridden_hook


class _Target:
    def __init__(self, entry: Entry, name: str, ours: Callable[..., Any]) -> None:
        self.entry, self.name, self.ours = entry, name, ours
        self.is_fit = "fit" in name.split("_")
        # One fit may be built on another of scikit-learn's, so they count as one call.
        self.key = entry.name, "fit" if self.is_fit else name


@functools.cache
def hooks() -> list[Hook]:
    """Return a hook for each function. Classes share some, also with those that we do not cover."""
    found, methods = [], dict[FunctionType, dict[type, _Target]]()
    for entry in REGISTRY.values():
        plain = entry.plain
        if inspect.isclass(plain):
            _uncovered.COVERED.update([plain] if entry.threshold else [])
            for name, ours in replaced_methods(entry.ours):
                if function := function_in(inspect.getattr_static(plain, name), "sklearn"):
                    methods.setdefault(function, {})[plain] = _Target(entry, name, ours)
        elif function := function_in(plain, "sklearn"):
            target = _Target(entry, entry.name, entry.ours)
            found.append(Hook(function, functools.partial(_call_function, target)))
    found += [Hook(f, functools.partial(_call_method, targets)) for f, targets in methods.items()]
    _uncovered.ROUTED.update(hook.function for hook in found)
    return found


def replaced_methods(ours: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Give the methods and properties that our class has in place of its parent's."""
    plain = plain_class(ours)
    own = [kind for kind in ours.__mro__ if kind.__module__.startswith("scrygpu.")]
    shared = {*vars(DropIn), *vars(OnDevice)}
    for name in sorted({name for kind in own for name in vars(kind)} - shared):
        value = inspect.getattr_static(ours, name)
        function = getattr(value, "fget", None) or getattr(value, "fn", value)
        if inspect.isfunction(function) and hasattr(plain, name) and not name.startswith("__"):
            yield name, function


def _call_function(target: _Target, hook: Hook, args: Any, kwargs: Any) -> Any:
    if in_route() or target.key in current.get().serving:
        return _for_our_step(target, hook, args, kwargs)
    if "device" in kwargs:  # To scikit-learn it is a keyword of the user's metric, or an error.
        return _for_our_step(target, hook, args, kwargs)
    with entered(_serving(target)):
        return target.ours(*args, **kwargs)


def _call_method(targets: dict[type, _Target], hook: Hook, args: Any, kwargs: Any) -> Any:
    if not args or isinstance(args[0], DropIn):
        return hook.original(*args, **kwargs)
    estimator = args[0]
    if (plain := type(estimator)) not in targets:
        plain = next((kind for kind in plain.__mro__ if kind in targets), object)
        if plain is object or plain is not plain_class(type(estimator)):
            return _uncovered.call_method(hook, args, kwargs)
    target = targets[plain]
    if in_route() or target.key in current.get().serving:
        if target.is_fit:
            side_table.take(estimator)
        return _for_our_step(target, hook, args, kwargs)
    if changed := overridden_hook(estimator, plain, target.name):
        if target.is_fit:
            side_table.take(estimator)
        reason = f"it overrides {changed}, which scrygpu would bypass; use {plain.__name__} itself"
        return _uncovered.call_method(hook, args, kwargs, reason)
    token = current.set(_serving(target))
    try:
        if not target.is_fit:
            return side_table.read(estimator, target.ours, args[1:], kwargs)
        with side_table.writing(estimator):
            return target.ours(*args, **kwargs)
    finally:
        current.reset(token)


def _serving(target: _Target) -> Context:
    outer = current.get()
    return Context(outer.serving | {target.key}, outer.is_listed and not target.entry.threshold)


def _for_our_step(target: _Target, hook: Hook, args: Any, kwargs: Any) -> Any:
    """Run scikit-learn's code. What that calls, such as a search within a search, is ours again."""
    context = current.get()
    with entered(context._replace(serving=context.serving - {target.key})):
        return hook.original(*args, **kwargs)
