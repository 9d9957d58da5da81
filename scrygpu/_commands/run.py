"""`scrygpu run`: an unchanged program, with scrygpu's estimators in place of scikit-learn's."""

import contextlib
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from scrygpu._patching import patch_sklearn, unpatch_sklearn
from scrygpu._runtime.profile import profile


def run(script: str, arguments: Sequence[str], *, profiled: bool) -> int:
    """The script's own exit and errors pass through, as under ``python script``."""
    with contextlib.ExitStack() as stack:
        stack.callback(_set_command_line, sys.argv[:], sys.path[:])
        _set_command_line([script, *arguments], [str(Path(script).resolve().parent), *sys.path[1:]])
        patch_sklearn()
        stack.callback(unpatch_sklearn)
        if profiled:
            stack.callback(print, stack.enter_context(profile()))
        runpy.run_path(script, run_name="__main__")
    return 0


def _set_command_line(argv: list[str], path: list[str]) -> None:
    sys.argv[:], sys.path[:] = argv, path
