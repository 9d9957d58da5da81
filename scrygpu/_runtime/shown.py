"""Remembers which warnings were shown, in this process and in its workers."""

import functools
import hashlib
import inspect
import os
import warnings
from pathlib import Path


def is_first(cause: str) -> bool:
    """Whether whoever now gets the warnings has not had this one. From here on they have."""
    # Each catch_warnings(record=True), and so each pytest.warns, is a new listener.
    listener = getattr(warnings, "_showwarnmsg_impl", None)
    shown = _shown_to(listener)
    if cause in shown:
        return False
    shown.add(cause)
    is_printed = inspect.isfunction(listener) and warnings.showwarning.__module__.endswith(
        "warnings"
    )
    return not is_printed or _is_first_among_processes(cause)


@functools.lru_cache(maxsize=32)
def _shown_to(listener: object) -> set[str]:
    return set()


def _is_first_among_processes(cause: str) -> bool:
    """Workers print to their parent's stderr, so the first leaves an empty file until it exits."""
    import multiprocessing.util
    import tempfile

    # A program draws this at random, and its workers inherit it.
    program = bytes(multiprocessing.current_process().authkey)
    name = hashlib.sha256(program + cause.encode(errors="replace")).hexdigest()[:32]
    try:
        mark = Path(tempfile.gettempdir(), f"scrygpu-warned-{name}")
        os.close(os.open(mark, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        return not isinstance(error, FileExistsError)
    # Workers do not run atexit's functions.
    multiprocessing.util.Finalize(None, mark.unlink, kwargs={"missing_ok": True}, exitpriority=0)
    return True
