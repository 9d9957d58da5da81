"""The ``scrygpu`` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from scrygpu import __version__
from scrygpu._runtime.config import is_device_name, setting
from scrygpu._runtime.errors import DeviceError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = _parser()
    options = parser.parse_args(argv)
    if options.command == "run":
        from scrygpu._commands.run import run

        script, *arguments = options.script[options.script[0] == "--" :]
        if not Path(script).is_file():
            parser.error(f"there is no file {script!r}")
        return run(script, arguments, profiled=options.profile)

    from scrygpu._commands.check import check
    from scrygpu._commands.info import info
    from scrygpu._commands.tune import tune

    try:
        if options.command == "info":
            return info()
        device = options.device or _adapter_in_environment()
        return tune(device) if options.command == "tune" else check(device or "gpu")
    except (DeviceError, ValueError) as error:
        print(f"scrygpu: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scrygpu", description="scikit-learn on any GPU.")
    parser.add_argument("--version", action="version", version=f"scrygpu {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="list the adapters and say which one would be used")
    for name, purpose in {
        "tune": 'measure this machine, so that device="auto" knows when a GPU pays',
        "check": "run every kernel against NumPy, and print a report",
    }.items():
        commands.add_parser(name, help=purpose, description=purpose).add_argument(
            "--device", type=_adapter, help="gpu or gpu:N (default: SCRYGPU_DEVICE, or the best)"
        )
    run = commands.add_parser("run", help="run a scikit-learn program with scrygpu's estimators")
    run.add_argument("--profile", action="store_true", help="then print what ran where, and why")
    # As two arguments, argparse would swallow a "--" that follows the script.
    run.add_argument("script", nargs=argparse.PARSER, help="a Python file, and its own arguments")
    return parser


def _adapter(name: str) -> str:
    if not (is_device_name(name) and name.startswith("gpu")):
        raise argparse.ArgumentTypeError(f"must be gpu or gpu:N, not {name!r}")
    return name


def _adapter_in_environment() -> str | None:
    chosen: str = setting("device")
    return chosen if chosen.startswith("gpu") else None


if __name__ == "__main__":
    sys.exit(main())
