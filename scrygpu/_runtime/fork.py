"""Keeps a forked child away from its parent's GPU.

A driver's threads do not survive ``fork``. The child hangs or crashes if it uses the device, opens
another, frees an inherited GPU object, or runs the driver's exit handlers.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable

from scrygpu._runtime.errors import DeviceError

_owners: list[object] = []
_opened_a_device = _inherited_drivers = _inherited_a_device = False


def in_child(function: Callable[[], None]) -> Callable[[], None]:
    """Run ``function`` in every forked child, on platforms that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


def new_lock() -> threading.Lock:
    """A lock that is free in a forked child, whichever of the parent's threads held it."""
    lock = threading.Lock()
    # The standard library resets its own locks this way. The method exists wherever fork does.
    if reset := getattr(lock, "_at_fork_reinit", None):
        in_child(reset)
    return lock


def protect(owner: object, *, is_device: bool) -> None:
    """Never free ``owner``, and so the GPU objects that it holds, in a forked child."""
    global _opened_a_device
    _owners.append(owner)
    _opened_a_device |= is_device


def inherited_a_device() -> bool:
    return _inherited_a_device


def check_not_forked(backend: str = "") -> None:
    # Merely listing the adapters starts OpenGL's threads.
    if _inherited_a_device or (_inherited_drivers and backend.startswith("OpenGL")):
        raise DeviceError(
            "This process was forked from one that was using a GPU, so it cannot use one. Start "
            "workers with the 'spawn' or 'forkserver' method, or fork before the first GPU call."
        )


def prepare_driver() -> None:
    """Call before a driver loads."""
    # Mesa's exit handler waits for its shader cache's thread. Where we cannot skip the handler,
    # we do without the cache.
    if sys.platform == "linux" and not _can_skip_exit_handlers():
        os.environ.setdefault("MESA_SHADER_CACHE_DISABLE", "true")


def _can_skip_exit_handlers() -> bool:
    return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "on_exit")


@in_child
def _disown_devices() -> None:
    global _inherited_drivers, _inherited_a_device
    if not _owners:
        return
    _inherited_drivers, _inherited_a_device = True, _opened_a_device
    # A reference that is never dropped outlasts even the interpreter's shutdown.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_owners))
    if _can_skip_exit_handlers():
        # C handlers run last in, first out, and after Python has finished and flushed its files.
        # This one ends the process, with its status, before the driver's are reached.
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
