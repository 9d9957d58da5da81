"""What scrygpu has found out about this machine, kept in the user's cache folder.

A record is only ever a shortcut. One that is missing, damaged, stale or unwritable is no error.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_FORMAT = 1


def folder() -> Path:
    if chosen := os.environ.get("SCRYGPU_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("scrygpu", appauthor=False)


def load(kind: str, identity: Sequence[str]) -> dict[str, Any]:
    """Return what was saved about the very same hardware and software, or nothing."""
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, RuntimeError):
        record = json.loads(_path(kind, identity).read_bytes())
        if record["format"] == _FORMAT and record["identity"] == list(identity):
            return dict(record["values"])
    return {}


def save(kind: str, identity: Sequence[str], values: dict[str, Any]) -> bool:
    """Return whether it could be written. Other processes see the old record or the new, whole."""
    text = json.dumps({"format": _FORMAT, "identity": list(identity), "values": values}, indent=1)
    try:
        path = _path(kind, identity)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as beside:
            draft = Path(beside, path.name)
            draft.write_text(text)
            draft.replace(path)
    except (OSError, RuntimeError):
        return False
    return True


def _path(kind: str, identity: Sequence[str]) -> Path:
    return (
        folder() / f"{kind}-{hashlib.sha256(repr(list(identity)).encode()).hexdigest()[:16]}.json"
    )
