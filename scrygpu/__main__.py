"""The ``scrygpu`` command."""

import argparse
import platform
import sys
from collections.abc import Sequence
from importlib import metadata

from scrygpu import __version__
from scrygpu._config import get_config
from scrygpu._errors import DeviceError
from scrygpu._runtime.adapters import Adapter, best_hardware, devices, find_adapter, install_hint


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = argparse.ArgumentParser(prog="scrygpu", description="scikit-learn on any GPU.")
    parser.add_argument("--version", action="version", version=f"scrygpu {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="list the adapters and say which one would be used")
    parser.parse_args(argv)
    try:
        _print_info()
    except (DeviceError, ValueError) as error:
        print(f"scrygpu: {error}", file=sys.stderr)
        return 1
    return 0


def _print_info() -> None:
    libraries = (f"{name} {metadata.version(name)}" for name in ("scikit-learn", "wgpu", "numpy"))
    print(f"scrygpu {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(libraries), end="\n\n")
    if not devices():
        print(f"No GPU adapter was found, so everything runs on the CPU.\n{install_hint()}")
        return
    for adapter in devices():
        binding = adapter.limits["max-storage-buffer-binding-size"] / 2**20
        print(f"{_label(adapter)}\n       driver {adapter.driver}, bindings to {binding:.0f} MiB")
    print(f'\ndevice="gpu" uses {_label(find_adapter("gpu"))}')
    print(f'device="auto" uses {_automatic_choice()}')


def _automatic_choice() -> str:
    setting = get_config()["device"]
    if setting != "auto":
        chosen = "the CPU" if setting == "cpu" else _label(find_adapter(setting))
        return f"{chosen}, because SCRYGPU_DEVICE={setting}"
    if adapter := best_hardware():
        return f"{_label(adapter)} for large jobs, and the CPU for small ones"
    return f"the CPU, because every adapter here is software.\n{install_hint()}"


def _label(adapter: Adapter) -> str:
    return f"gpu:{adapter.index}  {adapter}"


if __name__ == "__main__":
    sys.exit(main())
