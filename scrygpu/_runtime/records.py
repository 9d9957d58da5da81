"""What scrygpu has found out about this machine, kept in the user's cache folder.

A record is only ever a shortcut. One that is missing, damaged, stale or unwritable is no error.
"""

import contextlib
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_FORMAT = 1
# A lock that is older than this was left by a process that died.
_LOCK_SECONDS = 20

_unsaved: dict[tuple[str, ...], dict[str, Any]] = {}


def folder() -> Path:
    if chosen := os.environ.get("SCRYGPU_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("scrygpu", appauthor=False)


def load(kind: str, identity: Sequence[str]) -> dict[str, Any]:
    """Return what was saved about the very same hardware and software, or nothing."""
    if (kind, *identity) in _unsaved:
        return _unsaved[kind, *identity]
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, RuntimeError):
        record = json.loads(_path(kind, identity).read_bytes())
        if record["format"] == _FORMAT and record["identity"] == list(identity):
            return dict(record["values"])
    return {}


def save(kind: str, identity: Sequence[str], values: dict[str, Any]) -> bool:
    """Return whether it could be written. If not, it lasts as long as this process.

    Other processes see the old record or the new, whole.
    """
    text = json.dumps({"format": _FORMAT, "identity": list(identity), "values": values}, indent=1)
    try:
        path = _path(kind, identity)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as beside:
            draft = Path(beside, path.name)
            draft.write_text(text)
            draft.replace(path)
    except (OSError, RuntimeError):
        _unsaved[kind, *identity] = values
        return False
    _unsaved.pop((kind, *identity), None)
    return True


@contextlib.contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Let this machine's processes take turns, as far as the folder allows."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, RuntimeError):
            lock = folder() / f"{name}.lock"
            lock.parent.mkdir(parents=True, exist_ok=True)
            _acquire(lock)
            stack.callback(_release, lock)
        yield


def _acquire(lock: Path) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(FileExistsError):
            return lock.mkdir()
        with contextlib.suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > _LOCK_SECONDS:
                lock.rmdir()
        time.sleep(0.02)
    raise TimeoutError(lock)


def _release(lock: Path) -> None:
    with contextlib.suppress(OSError):
        lock.rmdir()


def _path(kind: str, identity: Sequence[str]) -> Path:
    return (
        folder() / f"{kind}-{hashlib.sha256(repr(list(identity)).encode()).hexdigest()[:16]}.json"
    )
