"""Keeps what our steps store, such as a neighbours index, out of scikit-learn's own objects.

An entry belongs to one object and goes with it, so that copies and pickles start with none. The
steps check their caches against the fitted attributes, as they do in our own classes.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from scrygpu._compat.steps import entry_of

# By id, since a subclass may define equality. The reference's callback removes the entry.
_entries: dict[int, tuple[weakref.ref[Any], dict[str, Any]]] = {}
_is_enabled = False


def is_enabled() -> bool:
    """Whether scikit-learn's classes are routed through our steps."""
    return _is_enabled


def set_enabled(enabled: bool) -> None:
    global _is_enabled
    _is_enabled = enabled
    if not enabled:
        _entries.clear()


def take(estimator: object) -> dict[str, Any]:
    """Remove an estimator's entry, and return it."""
    return _entries.pop(id(estimator), (None, {}))[1]


@contextlib.contextmanager
def writing(estimator: Any) -> Iterator[Any]:
    """Give an estimator its entry for the time of a fit, and then set aside all that is ours."""
    own, entry = set(vars(estimator)), take(estimator)
    vars(estimator).update(entry | vars(estimator))
    try:
        yield estimator
    except BaseException:
        # A fit that fails changes nothing.
        if aside := {name: vars(estimator).pop(name, None) for name in entry.keys() - own}:
            _store(estimator, aside)
        raise
    set_aside(estimator, keep=own)


def read(estimator: Any, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a method on a copy that has the entry, since other threads may be pickling the model."""
    entry = _entries.get(id(estimator), (None, {}))[1]
    before = entry | vars(estimator)
    other = object.__new__(type(estimator))
    vars(other).update(before)
    result = method(other, *args, **kwargs)
    if cached := {k: v for k, v in vars(other).items() if k not in before or v is not before[k]}:
        _store(estimator, entry | cached)
    return result


def set_aside(estimator: Any, keep: set[str] | None = None) -> None:
    """Leave the state that ``to_sklearn`` would give, and the attributes named in ``keep``."""
    state, ours = vars(estimator), entry_of(estimator).ours
    twin = object.__new__(ours)
    vars(twin).update(state | ours._added_parameters)
    plain = twin._sklearn_state()
    aside = {name: state.pop(name) for name in state.keys() - plain.keys() - (keep or set())}
    state.update({name: value for name, value in plain.items() if name in state})
    # A copy or a pickle must give the same answers, so only the public coefficients may count.
    aside.pop("_float64", None)
    if aside:
        _store(estimator, aside)


def _store(estimator: object, entry: dict[str, Any]) -> None:
    key, entries = id(estimator), _entries
    entries[key] = weakref.ref(estimator, lambda _: entries.pop(key, None)), entry
