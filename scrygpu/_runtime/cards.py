"""What Linux says of the machine's graphics cards, without loading a driver."""

import contextlib
import functools
import sys
from pathlib import Path

ROOT = Path("/")

_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_DISPLAY_CONTROLLER = "0x03"
# A driver reaches its card through one of these: Mesa's, NVIDIA's, WSL's, and those of phones.
_DEVICE_FILES = ("dri/renderD*", "nvidia*", "nvhost*", "dxg", "mali*", "kgsl*")


def vendors() -> set[str]:
    """The makers of the GPUs on the PCI bus. A container sees its host's."""
    found = set()
    for device in (ROOT / "sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError, KeyError):
            if (device / "class").read_text().startswith(_DISPLAY_CONTROLLER):
                found.add(_VENDORS[(device / "vendor").read_text().strip()])
    return found


def has_nvidia_driver() -> bool:
    return (ROOT / "proc/driver/nvidia").exists() or (ROOT / "dev/nvidiactl").exists()


def has_mesa_driver() -> bool:
    return any((ROOT / "usr/share/vulkan/icd.d").glob("lvp_icd*.json"))


@functools.cache
def may_be_reachable() -> bool:
    """False if no driver could reach a GPU from here. Other systems do not tell."""
    files = (file for pattern in _DEVICE_FILES for file in (ROOT / "dev").glob(pattern))
    return sys.platform != "linux" or next(files, None) is not None
