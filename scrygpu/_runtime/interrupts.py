"""Holds Ctrl-C back during short stretches that must not be cut in half."""

import signal
import threading
from types import FrameType
from typing import Any


class hold_interrupts:  # noqa: N801 (used like a function)
    """Deliver a SIGINT that arrives inside the block when the block ends."""

    def __enter__(self) -> None:
        self._handler: Any = None
        self._caught = False
        # Python runs signal handlers on the main thread alone.
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGINT)
            if callable(handler):
                signal.signal(signal.SIGINT, self._catch)
                self._handler = handler

    def __exit__(self, *exception: object) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            if self._caught:
                self._handler(signal.SIGINT, None)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._caught = True
