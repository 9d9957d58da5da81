"""`scrygpu info`: the adapters, and which one would be used."""

import platform
from importlib import metadata

from scrygpu import __version__
from scrygpu._config import get_config
from scrygpu._runtime.adapters import Adapter, devices, find_adapter, install_hint
from scrygpu._runtime.tuning import gpu_tuning
from scrygpu._vetting import verdict


def info() -> int:
    print_versions()
    if not devices():
        print(f"No GPU adapter was found, so everything runs on the CPU.\n{install_hint()}")
        return 0
    for adapter in devices():
        print_adapter(adapter)
        failure = verdict(adapter)
        checked = {None: "not checked yet", "": "passed its check"}.get(
            failure, f"FAILED: {failure}"
        )
        speed = (
            "measured" if gpu_tuning(adapter).measured else "assumed; `scrygpu tune` measures it"
        )
        print(f"       {checked}; its speed is {speed}")
    print(f'\ndevice="gpu" uses {label(find_adapter("gpu"))}')
    print(f'device="auto" uses {_automatic_choice()}')
    return 0


def print_versions() -> None:
    libraries = (f"{name} {metadata.version(name)}" for name in ("scikit-learn", "wgpu", "numpy"))
    print(f"scrygpu {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(libraries), end="\n\n")


def print_adapter(adapter: Adapter) -> None:
    binding = adapter.limits["max-storage-buffer-binding-size"] / 2**20
    print(f"{label(adapter)}\n       driver {adapter.driver}, bindings to {binding:.0f} MiB")


def label(adapter: Adapter) -> str:
    return f"gpu:{adapter.index}  {adapter}"


def _automatic_choice() -> str:
    setting = get_config()["device"]
    if setting != "auto":
        chosen = "the CPU" if setting == "cpu" else label(find_adapter(setting))
        return f"{chosen}, because SCRYGPU_DEVICE={setting}"
    hardware = [adapter for adapter in devices() if adapter.kind != "software"]
    if sound := [adapter for adapter in hardware if not verdict(adapter)]:
        return f"{label(sound[0])} for large jobs, and the CPU for small ones"
    if hardware:
        return "the CPU, because every hardware adapter failed its check."
    return f"the CPU, because every adapter here is software.\n{install_hint()}"
