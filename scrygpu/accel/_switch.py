"""Keeps the hooks applied for as long as the user, or a task in a worker, holds them."""

from collections.abc import Callable, Hashable, Iterable

from scrygpu._compat import side_table
from scrygpu._runtime import fork, profile
from scrygpu.accel import _routing, _uncovered
from scrygpu.accel._hooks import Hook

SOURCES: list[Callable[[], Iterable[Hook]]] = [_routing.hooks]
"""Each gives hooks that are applied whenever anyone holds them."""

_holders: set[Hashable] = set()
_applied: set[Hook] = set()
_lock = fork.new_lock()


def is_on() -> bool:
    return bool(_holders)


def hold(holder: Hashable) -> None:
    _holders.add(holder)
    try:
        _update()
    except BaseException:
        release(holder)
        raise


def release(holder: Hashable) -> None:
    _holders.discard(holder)
    _update()


def _update() -> None:
    with _lock:
        wanted = {hook for source in SOURCES for hook in source()} if _holders else set()
        if wanted and profile.is_active():
            wanted.update(_uncovered.hooks())
        for hook in _applied - wanted:
            hook.revert()
        for hook in wanted - _applied:
            hook.apply()
        _applied.clear()
        _applied.update(wanted)
        side_table.set_enabled(bool(wanted))


profile.watchers.append(_update)
