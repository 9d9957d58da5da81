"""Ties the life of each wgpu object to a handle, and frees it at a safe moment.

No Python code runs when a handle goes. A finaliser would swallow a Ctrl-C that landed in it, and
would call the driver from any thread, or from a forked child.
"""

import atexit
import queue
import threading
import time
import weakref
from typing import Any

from scrygpu._runtime import fork

_TIDY_DELAY = 0.05


class Handle:
    """Stands for a wgpu object, which lives until the last reference to this goes."""

    __slots__ = ("__weakref__", "key", "nbytes")
    key: object
    nbytes: int

    def __reduce__(self) -> Any:
        raise TypeError("GPU memory cannot be copied or pickled by its handle.")


class Registry:
    """Owns one device's wgpu objects. Hold ``lock`` around every method."""

    def __init__(self, lock: "threading.RLock") -> None:
        self.lock = lock
        self.objects: dict[object, Any] = {}
        self.held_bytes = 0
        self._sizes: dict[object, tuple[int, object]] = {}
        self._dropped: list[object] = []
        self._alarm: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._exiting = False
        threading.Thread(target=self._tidy_when_idle, name="scrygpu-tidy", daemon=True).start()
        atexit.register(self._stop_tidying)

    def keep(self, native: Any, nbytes: int = 0) -> Handle:
        handle = Handle()
        handle.nbytes = nbytes
        handle.key = weakref.ref(handle, self._dropped.append)
        self.objects[handle.key] = native
        if nbytes:
            self._sizes[handle.key] = nbytes, weakref.ref(handle, self._alarm.put)
            self.held_bytes += nbytes
        return handle

    def free_dropped(self) -> None:
        while self._dropped:
            key = self._dropped.pop()
            del self.objects[key]
            self.held_bytes -= self._sizes.pop(key, (0, None))[0]

    def _tidy_when_idle(self) -> None:
        """Give memory back even if the program never calls the GPU again."""
        while True:
            self._alarm.get()
            time.sleep(_TIDY_DELAY)
            while not self._alarm.empty():
                self._alarm.get()
            with self.lock:
                if self._exiting:
                    return
                self.free_dropped()

    def _stop_tidying(self) -> None:
        """Keep the thread out of the driver while that unloads."""
        if not fork.inherited_a_device():
            with self.lock:
                self._exiting = True
