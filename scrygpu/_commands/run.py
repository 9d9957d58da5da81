"""`scrygpu run`: an unchanged program, with scrygpu's estimators in place of scikit-learn's."""

import builtins
import contextlib
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from scrygpu._compat.patching import patch_sklearn
from scrygpu._runtime.profile import profile


def run(script: str, arguments: Sequence[str], *, profiled: bool) -> int:
    """Give this process over to the script, as ``python script`` would.

    Unlike runpy this undoes nothing at the end, for the script's threads and exit handlers go on.
    """
    patch_sklearn()
    path = Path(script).absolute()
    sys.argv[:] = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", str(path))
    vars(main).update(__file__=str(path), __loader__=loader, __builtins__=builtins)
    with contextlib.ExitStack() as stack:
        if profiled:
            stack.callback(print, stack.enter_context(profile()))
        try:
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(main))
        except Exception as error:
            # The traceback starts in the script.
            frames = error.__traceback__.tb_next if error.__traceback__ else None
            sys.excepthook(type(error), error.with_traceback(frames), frames)
            return 1
    return 0
