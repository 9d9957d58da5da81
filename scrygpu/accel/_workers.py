"""Carries the hooks to joblib's workers, and their profiles back.

joblib reuses its processes, so each task turns the hooks on for its own duration.
"""

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Iterable, Sized
from typing import Any

import joblib

from scrygpu._runtime import profile
from scrygpu.accel import _switch
from scrygpu.accel._context import Context, current, entered, in_route
from scrygpu.accel._hooks import Hook, function_in

_INTERPRETER = uuid.uuid4().int  # A worker on another machine may have the same process id.


@functools.cache
def hooks() -> list[Hook]:
    function = function_in(joblib.Parallel.__call__, "joblib")
    return [Hook(function, _call_parallel)] if function else []


def _call_parallel(hook: Hook, args: Any, kwargs: Any) -> Any:
    def run(parallel: Any, iterable: Iterable[Any]) -> Any:
        context = Context(is_listed=current.get().is_listed, is_plain=in_route())
        about = context, (_INTERPRETER, os.getpid()), profile.is_active()
        tasks = ((_Task(function, *about), *rest) for function, *rest in iterable)
        return hook.original(parallel, list(tasks) if isinstance(iterable, Sized) else tasks)

    return run(*args, **kwargs)


class _Task:
    """A joblib task that runs as it would have in the code that created it."""

    def __init__(
        self, function: Callable[..., Any], context: Context, home: object, is_profiled: bool
    ) -> None:
        self.function, self.context = function, context
        self.home, self.is_profiled = home, is_profiled

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            stack.enter_context(entered(self.context))
            if self.home == (_INTERPRETER, os.getpid()) or self.context.is_plain:
                return self.function(*args, **kwargs)
            _switch.hold(holder := object())
            stack.callback(_switch.release, holder)
            if not self.is_profiled:
                return self.function(*args, **kwargs)
            recorded = stack.enter_context(profile.profile())
            return _Profiled(self.function(*args, **kwargs), recorded)


class _Profiled:
    """A task's result, which hands in its profile and turns into the bare value on arrival."""

    def __init__(self, value: Any, recorded: profile.Profile) -> None:
        self.value, self.recorded = value, recorded

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.value, self.recorded)


def _arrive(value: Any, recorded: profile.Profile) -> Any:
    profile.merge(recorded)
    return value
