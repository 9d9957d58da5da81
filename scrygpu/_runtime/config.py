"""Settings: their defaults, their checks, and how far each change reaches."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

DEVICE_NAMES = "'auto', 'cpu', 'gpu' or 'gpu:N'"
THRESHOLD_NAMES = {"distances", "gram", "histogram", "linear", "matmul", "ops", "sparse"}
"""The keys of array functions and sparse products. The registry adds those of the estimators."""

_DEFAULTS: dict[str, Any] = {"strict": False, "memory_limit": None, "thresholds": {}}

# Only what the user changed is stored, so that a worker keeps its own SCRYGPU_DEVICE.
_process_changes: dict[str, Any] = {}
_context_changes: ContextVar[dict[str, Any] | None] = ContextVar("scrygpu_settings", default=None)


def get_config() -> dict[str, Any]:
    """Return the settings in force, as :func:`set_config` takes them.

    Examples
    --------
    >>> import scrygpu
    >>> sorted(scrygpu.get_config())
    ['device', 'memory_limit', 'strict', 'thresholds']
    """
    config = {name: setting(name) for name in ("device", *_DEFAULTS)}
    return config | {"thresholds": dict(config["thresholds"])}


def set_config(**settings: Any) -> None:
    """Change settings until further notice.

    On the main thread this sets the whole process's defaults. In another thread, or inside
    :func:`config_context`, it lasts for that thread or block. joblib workers inherit the settings
    of the code that starts them.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}
        Where calls left on ``device="auto"`` run. Defaults to ``SCRYGPU_DEVICE``, or "auto".
    strict : bool
        Raise :class:`DeviceError` in place of a :class:`FallbackWarning`.
    memory_limit : int or None
        The most bytes that this process may hold on one GPU. None means the default budget for
        that kind of adapter, which a number may raise or lower.
    thresholds : dict
        For each family of work ("matmul", "mlp", ...), the number of floating-point operations
        from which "auto" picks a hardware GPU. It replaces the cost model for that family.

    Examples
    --------
    >>> import scrygpu
    >>> scrygpu.set_config(memory_limit=2**30)
    >>> scrygpu.get_config()["memory_limit"]
    1073741824
    >>> scrygpu.set_config(memory_limit=None)
    """
    checked = _checked(settings)
    _reach_joblib_workers()
    if _context_changes.get() is None and threading.current_thread() is threading.main_thread():
        _process_changes.update(checked)
    else:
        _context_changes.set(_changes() | checked)


@contextlib.contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change settings for one ``with`` block, in this thread or task and its joblib workers.

    Takes the same keywords as :func:`set_config`.

    Examples
    --------
    >>> import scrygpu
    >>> with scrygpu.config_context(device="cpu"):
    ...     scrygpu.get_config()["device"]
    'cpu'
    """
    checked = _checked(settings)
    _reach_joblib_workers()
    with overridden(**checked):
        yield


@contextlib.contextmanager
def overridden(**settings: Any) -> Iterator[None]:
    """Change settings for our own code, with no checks and no wrapping of joblib."""
    token = _context_changes.set(_changes() | settings)
    try:
        yield
    finally:
        _context_changes.reset(token)


def setting(name: str) -> Any:
    """Return one setting, without the copying that :func:`get_config` does."""
    changes = _changes()
    if name in changes:
        return changes[name]
    if name == "device":
        return check_device(os.environ.get("SCRYGPU_DEVICE") or "auto", "SCRYGPU_DEVICE")
    return _DEFAULTS[name]


def is_device_name(value: object) -> bool:
    return isinstance(value, str) and (
        value in ("auto", "cpu", "gpu") or re.fullmatch("gpu:[0-9]+", value) is not None
    )


def check_device(value: object, source: str = "device") -> str:
    if not is_device_name(value):
        raise ValueError(f"{source} must be {DEVICE_NAMES}, got {value!r}.")
    return str(value)


def _changes() -> dict[str, Any]:
    local = _context_changes.get()
    return _process_changes if local is None else local


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    for name, value in settings.items():
        if name == "device":
            check_device(value)
        elif name == "strict":
            if value not in (True, False):
                raise ValueError(f"strict must be True or False, got {value!r}.")
        elif name == "memory_limit":
            _check_memory_limit(value)
        elif name == "thresholds":
            settings = settings | {name: _checked_thresholds(value)}
        else:
            raise TypeError(f"Unknown setting {name!r}. The settings are {sorted(get_config())}.")
    return settings


def _check_memory_limit(value: Any) -> None:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if value is not None and (isinstance(value, bool) or not whole or value <= 0):
        raise ValueError(f"memory_limit must be a positive number of bytes or None, got {value!r}.")


def _checked_thresholds(value: object) -> dict[str, float]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(
            f"thresholds must be a dict with keys in {sorted(THRESHOLD_NAMES)}, got {value!r}."
        )
    for family, flops in value.items():
        if family not in THRESHOLD_NAMES:
            known = sorted(THRESHOLD_NAMES)
            raise ValueError(f"Unknown key {family!r} in thresholds. Use one of {known}.")
        if not (isinstance(flops, Real) and float(flops) >= 0):
            raise ValueError(f"thresholds[{family!r}] must be a number >= 0, got {flops!r}.")
    return dict(value)


class _TaskWithSettings:
    """A joblib task that runs under the settings of the code that created it."""

    def __init__(self, function: Callable[..., Any], changes: dict[str, Any]) -> None:
        self.function = function
        self.changes = changes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with config_context(**self.changes):
            return self.function(*args, **kwargs)


@functools.cache
def _reach_joblib_workers() -> None:
    """Make ``joblib.Parallel`` hand changed settings to its tasks, on every backend.

    joblib has no hook for this and scikit-learn forwards only its own settings. The environment
    will not do either, because loky reuses workers. So the call is wrapped, and only in programs
    that change a setting.
    """
    import joblib

    run = joblib.Parallel.__call__

    @functools.wraps(run)
    def run_with_settings(self: Any, iterable: Iterable[Any]) -> Any:
        if changes := dict(_changes()):
            tasks = ((_TaskWithSettings(function, changes), *rest) for function, *rest in iterable)
            iterable = list(tasks) if isinstance(iterable, Sized) else tasks
        return run(self, iterable)

    joblib.Parallel.__call__ = run_with_settings
