"""Gives this process over to a program, as ``python`` would.

Unlike runpy's public functions it undoes nothing at the end, for the program's threads and exit
handlers go on.
"""

import atexit
import builtins
import contextlib
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from scrygpu._runtime.profile import profile
from scrygpu.accel import install

_USAGE = "usage: python -m scrygpu.accel [--profile] (script | -m module | -c code | -) [arg ...]"
_HELP = f"""{_USAGE}

Run a scikit-learn program unchanged, with scrygpu behind its estimators.

  --profile   at the end, print to stderr where the time went
  -h, --help  show this message

Choose the device with the SCRYGPU_DEVICE variable: auto, cpu, gpu or gpu:N.
"""


def main() -> None:
    """Run the program that ``sys.argv`` names. Everything after that name is the program's."""
    words, is_profiled = sys.argv[1:], False
    while words[:1] == ["--profile"]:
        words, is_profiled = words[1:], True
    if words[:1] in (["-h"], ["--help"]):
        sys.stdout.write(_HELP)
        return
    option, target, arguments = _program(words)
    install()
    if is_profiled:
        _profile_until_exit()
    module = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __loader__=BuiltinImporter)
    if sys.version_info < (3, 14):
        module.__annotations__ = {}
    sys.modules["__main__"] = module
    sys.argv[:] = [option or target, *arguments]
    try:
        _run(option, target, vars(module))
    except SystemExit:
        raise
    except BaseException as error:
        _hide_our_frames(error)
        raise


def _program(words: list[str]) -> tuple[str, str, list[str]]:
    """Return "-m", "-c" or "" for a script, then what to run, and its arguments."""
    if words[:1] == ["--"]:
        words = words[1:]
    elif words and words[0][:2] in ("-m", "-c"):
        option, attached = words[0][:2], words[0][2:]
        if rest := [attached] * bool(attached) + words[1:]:
            return option, rest[0], rest[1:]
        _refuse(f"{_USAGE}\nArgument expected for the {option} option")
    elif words and words[0].startswith("-") and words[0] != "-":
        _refuse(
            f"{_USAGE}\nUnknown option {words[0]}. Python's own options go before the first -m."
        )
    if not words:
        _refuse(f"{_USAGE}\nName a script, a module or code to run.")
    return "", words[0], words[1:]


def _run(option: str, target: str, namespace: dict[str, Any]) -> None:
    # What the interpreter itself calls for -m, a directory or an archive.
    run_as_main = vars(runpy)["_run_module_as_main"]
    path = Path(target).absolute()
    if option == "-m":
        run_as_main(target)
    elif option == "-c" or target == "-":
        _start_path_with("")
        source, name = (target, "<string>") if option else (sys.stdin.buffer.read(), "<stdin>")
        if not option:
            namespace.update(__file__=name, __cached__=None)
        exec(compile(source, name, "exec", dont_inherit=True), namespace)
    elif pkgutil.get_importer(str(path)) is not None:
        sys.path[: 0 if sys.flags.safe_path else 1] = [str(path)]
        run_as_main("__main__", alter_argv=False)
    else:
        try:
            data = path.read_bytes()
        except OSError as error:
            cause = f"[Errno {error.errno}] {error.strerror}"
            _refuse(f"{sys.executable}: can't open file {str(path)!r}: {cause}")
        _start_path_with(str(path.resolve().parent))
        is_compiled = path.suffix == ".pyc"
        loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", str(path))
        namespace.update(__file__=str(path), __cached__=None, __loader__=loader)
        code: Any = loader.get_code("__main__") if is_compiled else None
        exec(code or compile(data, str(path), "exec", dont_inherit=True), namespace)


def _start_path_with(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _hide_our_frames(error: BaseException) -> None:
    """Start the traceback in the program. The interpreter still reports it, and sets the status."""
    frames, report = error.__traceback__, sys.excepthook
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next

    def report_trimmed(kind: type[BaseException], value: BaseException, _: object) -> None:
        sys.excepthook = report
        report(kind, value.with_traceback(frames), frames)

    sys.excepthook = report_trimmed


def _profile_until_exit() -> None:
    """Print after the program's own threads and exit handlers, and not in a child that it forks."""
    stack, process = contextlib.ExitStack(), os.getpid()
    recorded = stack.enter_context(profile())

    @atexit.register
    def report() -> None:
        stack.close()
        if os.getpid() == process:
            sys.stderr.write(f"{recorded}\n")


def _refuse(message: str) -> NoReturn:
    sys.stderr.write(f"{message}\n")
    sys.exit(2)
