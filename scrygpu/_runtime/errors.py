"""The errors and warnings that scrygpu adds to scikit-learn's."""

import re
import sys
import warnings
from types import FrameType

from scrygpu._runtime.shown import is_first

# What may lie between the user's line and ours.
_LIBRARIES = ("scrygpu", "sklearn", "joblib", "contextlib")


class DeviceError(RuntimeError):
    """A GPU was required, but there is none, it failed, or it cannot run the job."""

    __module__ = "scrygpu"


class DeviceFaultError(DeviceError):
    """A GPU gave up on work that the CPU can still do."""


class DeviceLostError(DeviceFaultError):
    """The device is gone, with all that it held. The next call opens a new one."""


class DeviceMemoryError(DeviceFaultError, MemoryError):
    """An allocation was refused. The device is still usable."""


class ShaderError(DeviceFaultError):
    """The driver rejected a variant of the shader named ``kernel``. The device is still usable."""

    # The default lets pickle rebuild the error from its message, and then restore the attribute.
    def __init__(self, message: str, kernel: str = "") -> None:
        super().__init__(message)
        self.kernel = kernel


class StrictFaultError(DeviceError):
    """A GPU has failed or is barred, and ``strict`` forbids going elsewhere."""


class Unsupported(Exception):  # noqa: N818 (it only passes the work on)
    """A route has found that it cannot serve this call. The message says why."""


class PrecisionLost(ArithmeticError):  # noqa: N818
    """A route cannot reach float64's answer on this data. The message says why."""

    def __init__(self, reason: str, *, by_design: bool = False) -> None:
        """``by_design`` marks work that is the CPU's as a matter of course, and so no fallback."""
        super().__init__(reason)
        self.by_design = by_design


class FallbackWarning(UserWarning):
    """A GPU was asked for or failed, so the job ran on the CPU. The message gives the reason."""

    __module__ = "scrygpu"


def warn(message: str, category: type[Warning] = UserWarning, *, once: bool = True) -> None:
    """Warn at the caller's own line, however many of our frames lie in between.

    Warnings that scikit-learn also gives stop at its frames, since filters may name its modules.
    ``once`` holds back a message that was shown before, even with other numbers in it. Python's
    own record of these is wiped whenever a filter changes, as it does in each fit of a search.
    """
    skipped = _LIBRARIES if category is FallbackWarning else ("scrygpu",)
    level, frame = 1, sys._getframe()
    while frame.f_back and _module(frame).partition(".")[0] in skipped:
        frame, level = frame.f_back, level + 1
    may_repeat = not once or _action(message, category, frame) in ("error", "ignore")
    if may_repeat or is_first(without_numbers(message)):
        warnings.warn(message, category, stacklevel=level)


def without_numbers(text: str) -> str:
    """Blank the sizes and times in a reason. Names such as "float32" and "gpu:1" stay."""
    return re.sub(r"(?<![\w:.])\d[\d,]*(\.\d+)?(e[-+]?\d+)?", "#", text)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _action(message: str, category: type[Warning], frame: FrameType) -> str:
    """What the warning filters will do with this."""
    for action, text, kind, module, line in warnings.filters:
        patterns = (text, message), (module, _module(frame))
        matches = all(re.match(pattern or "", subject) for pattern, subject in patterns)
        if matches and issubclass(category, kind) and line in (0, frame.f_lineno):
            return action
    return "default"
