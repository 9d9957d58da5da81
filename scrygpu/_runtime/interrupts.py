"""Holds Ctrl-C back during short stretches that must not be cut in half."""

import importlib
import signal
import threading
from types import FrameType
from typing import Any

# `signal` wraps these two functions in conversions to enums that take ten times as long as they do.
_plain: Any = importlib.import_module("_signal")
# Timeouts and shutdowns are raised from handlers too, at any line of the main thread.
_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]


class hold_interrupts:  # noqa: N801 (used like a function)
    """Deliver the signals that arrive inside the block when the block ends."""

    _holding = False

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._caught: list[int] = []
        # Python runs signal handlers on the main thread alone.
        if hold_interrupts._holding or threading.current_thread() is not threading.main_thread():
            return
        try:
            for number in _SIGNALS:
                if callable(handler := _plain.getsignal(number)):
                    self._handlers[number] = handler
                    _plain.signal(number, self._catch)
        except BaseException:
            self.__exit__()
            raise
        hold_interrupts._holding = bool(self._handlers)

    def __exit__(self, *exception: object) -> None:
        if not self._handlers:
            return
        hold_interrupts._holding = False
        # Ctrl-C's handler goes back last, so that it cannot keep the others from going back.
        for number, handler in reversed(self._handlers.items()):
            _plain.signal(number, handler)
        for number in self._caught:
            self._handlers[number](number, None)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._caught.append(number)
