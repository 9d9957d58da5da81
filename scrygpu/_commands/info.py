"""`scrygpu info`: the adapters, and which one would be used."""

import platform
import textwrap
from importlib import metadata

from scrygpu import __version__
from scrygpu._dispatch.vetting import hardware, objection, verdict
from scrygpu._kernels.families import EVERY_KERNEL
from scrygpu._runtime.adapters import Adapter, devices, find_adapter, install_hint
from scrygpu._runtime.config import get_config
from scrygpu._runtime.memory import default_budget
from scrygpu._runtime.tuning import gpu_tuning, note_best


def info() -> int:
    print_versions()
    note_best(next(iter(hardware()), None))
    if not devices():
        print("No GPU adapter was found, so everything runs on the CPU.")
        print(textwrap.fill(install_hint(), 100))
        return 0
    for adapter in devices():
        print_adapter(adapter)
        _print_findings(adapter)
    if len(cards := [a for a in hardware() if a.same_card_as is None]) > 1:
        print("\nThese are different cards: " + ", ".join(f"gpu:{a.index}" for a in cards))
    print(f'\ndevice="gpu" uses {label(find_adapter("gpu"))}')
    if not hardware():
        print("       which runs on the CPU: right answers, but slowly")
    print(f'device="auto" uses {_automatic_choice()}')
    return 0


def print_versions() -> None:
    libraries = (f"{name} {metadata.version(name)}" for name in ("scikit-learn", "wgpu", "numpy"))
    print(f"scrygpu {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(libraries), end="\n\n")


def print_adapter(adapter: Adapter) -> None:
    largest = adapter.limits["max-storage-buffer-binding-size"] / 2**20
    budget = default_budget(adapter.kind) / 2**30
    print(label(adapter))
    if adapter.same_card_as is not None:
        print(f"       the same card as gpu:{adapter.same_card_as}")
    print(f"       driver {adapter.driver}")
    print(f"       arrays of up to {largest:.0f} MiB at once, {budget:.1f} GiB in all by default")


def _print_findings(adapter: Adapter) -> None:
    failures = verdict(adapter)
    checked = "not checked yet" if failures is None else "passed its check"
    speed = "measured" if gpu_tuning(adapter).measured else "not measured yet"
    print(f"       {'FAILED its check' if failures else checked}; its speed is {speed}")
    for family, failure in (failures or {}).items():
        print(f"       barred: {family_label(family)} ({failure.reason})")


def family_label(family: str) -> str:
    return "every kernel" if family == EVERY_KERNEL else f"the {family} kernels"


def label(adapter: Adapter) -> str:
    return f"gpu:{adapter.index}  {adapter}"


def _automatic_choice() -> str:
    setting = get_config()["device"]
    if setting != "auto":
        chosen = "the CPU" if setting == "cpu" else label(find_adapter(setting))
        return f"{chosen}, because SCRYGPU_DEVICE={setting}"
    if usable := [adapter for adapter in hardware() if not objection(adapter, {})]:
        jobs = "large jobs that need no barred kernel" if verdict(usable[0]) else "large jobs"
        return f"{label(usable[0])} for {jobs}, and the CPU for small ones"
    if hardware():
        return "the CPU, because every hardware adapter failed its check."
    hint = textwrap.fill(install_hint(), 100)
    return f"the CPU, because there is no hardware GPU: every adapter here is software.\n{hint}"
