"""Writes results so that a process which is killed leaves the old file or the new, whole."""

import json
from pathlib import Path
from typing import Any


def write_text(path: Path, text: str) -> None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_text(text, encoding="utf-8")  # a rename would replace /dev/stdout itself
        return
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")
