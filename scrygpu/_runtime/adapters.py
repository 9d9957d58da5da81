"""Finds the machine's GPU adapters."""

import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from scrygpu._runtime import cards, fork
from scrygpu._runtime.errors import DeviceError
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.loader import load_wgpu

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_KIND_ORDER = ("discrete", "integrated", "unknown", "software")
# Some drivers do not own up to being software.
_SOFTWARE_NAMES = ("llvmpipe", "softpipe", "swiftshader", "basic render driver")


@dataclass(frozen=True)
class Adapter:
    """One GPU, as one graphics API sees it. ``device="gpu:N"`` selects the one with index N."""

    index: int
    name: str
    kind: str
    """One of "discrete", "integrated", "unknown" and "software"."""
    backend: str
    driver: str
    limits: dict[str, int] = field(repr=False, hash=False)
    features: frozenset[str] = field(repr=False)
    same_card_as: int | None = None
    """The index of an earlier entry that is this card under another API or driver, if any is."""

    @property
    def identity(self) -> tuple[str, ...]:
        """All that a measurement or a check of this adapter depends on."""
        versions = (
            f"{name} {getattr(sys.modules.get(name), '__version__', '')}"
            for name in ("scrygpu", "wgpu")
        )
        return self.name, self.kind, self.backend, self.driver, *versions

    def __str__(self) -> str:
        return f"{self.name} [{self.kind}, {self.backend}]"


_found: list[tuple[Adapter, Any]] | None = None
_load_error = ""
_lock = fork.new_lock()


def devices() -> list[Adapter]:
    """List the GPU adapters, best first. This loads the drivers but opens no device.

    Returns
    -------
    list of Adapter
        Each has ``index``, ``name``, ``kind``, ``backend``, ``driver``, ``limits``,
        ``features`` and ``same_card_as``. A card is listed once for each API that reaches it:
        ``same_card_as`` is None in its first entry, and that entry's index in the others. The
        list is empty if there is no driver.

    Examples
    --------
    >>> import scrygpu
    >>> has_gpu = any(adapter.kind != "software" for adapter in scrygpu.devices())
    >>> cards = [adapter for adapter in scrygpu.devices() if adapter.same_card_as is None]
    """
    return [adapter for adapter, _ in _listing()]


def are_listed() -> bool:
    return _found is not None


def find_adapter(name: str) -> Adapter:
    """Return the adapter that "gpu" or "gpu:N" stands for."""
    found = devices()
    if not found:
        raise DeviceError(f"No GPU adapter was found. {install_hint()}")
    index = int(name.partition(":")[2] or 0)
    if index >= len(found):
        listing = "; ".join(f"gpu:{adapter.index} is {adapter}" for adapter in found)
        raise DeviceError(f"There is no adapter {name!r} on this machine: {listing}.")
    return found[index]


def native_adapter(adapter: Adapter) -> Any:
    return _listing()[adapter.index][1]


def is_known_to_lack_hardware() -> bool:
    """Whether there is surely no hardware GPU to use. It loads no driver to find out."""
    if _found is None:
        return not cards.may_be_reachable()
    return all(adapter.kind == "software" for adapter, _ in _found)


def install_hint() -> str:
    """Say what would give a hardware adapter to a machine that lists none, if anything would."""
    listed = devices()
    if _load_error:
        return f"wgpu did not load ({_load_error}); reinstall it with pip."
    if sys.platform == "darwin":
        return "Metal comes with macOS, but many virtual machines lack it. No driver adds it."
    if sys.platform == "win32":
        return "If this machine has a GPU, its maker's current driver makes it usable."
    vendors, has_vulkan = cards.vendors(), any(a.backend == "Vulkan" for a in listed)
    mesa = "on Debian or Ubuntu, `apt-get install libvulkan1 mesa-vulkan-drivers`"
    limit = next(filter(os.environ.get, ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")), None)
    if limit and not has_vulkan:
        return f"{limit} names no driver that works, so unset it. If none is installed: {mesa}."
    if limit and cards.may_be_reachable():
        return f"{limit} limits which drivers load, and may hide the GPU's. Unset it."
    if cards.has_nvidia_driver():
        loader = "" if has_vulkan else " Vulkan also needs its loader (libvulkan1)."
        return (
            "NVIDIA's driver is there, but Vulkan does not reach the GPU. Start a container with "
            f"`--gpus all -e NVIDIA_DRIVER_CAPABILITIES=all`.{loader} A compute-only driver lacks "
            "NVIDIA's Vulkan library (libnvidia-gl on Ubuntu)."
        )
    if "NVIDIA" in vendors:
        return "There is an NVIDIA GPU, but its driver is missing. Install NVIDIA's driver."
    if not (vendors or cards.may_be_reachable()):
        if listed or cards.has_mesa_driver():
            return "This machine shows no GPU, so there is nothing to install."
        return f'This machine shows no GPU. To try device="gpu" in software: {mesa}.'
    gpu = f"an {min(vendors)} GPU" if vendors else "a graphics device"
    if not has_vulkan and cards.has_mesa_driver():
        return f"There is {gpu}, but Mesa's Vulkan driver does not load. It needs libvulkan1."
    if not has_vulkan:
        return f"There is {gpu}, but its Vulkan driver is missing. Install it: {mesa}."
    return (
        f"There is {gpu}, but the Vulkan drivers here do not reach it. Join the `render` group, "
        "or start a container with `--device /dev/dri`."
    )


def _listing() -> list[tuple[Adapter, Any]]:
    global _found
    if _found is None:
        with hold_interrupts(), _lock:
            if _found is None:
                pairs = [(_describe(native), native) for native in _enumerate()]
                pairs.sort(key=lambda pair: _rank(pair[0]))
                firsts = _first_entries([native.info for _, native in pairs])
                _found = [
                    (replace(a, index=i, same_card_as=firsts[i]), native)
                    for i, (a, native) in enumerate(pairs)
                ]
                fork.protect(_found, is_device=False)
    return _found


def _enumerate() -> list[Any]:
    global _load_error
    fork.prepare_driver()
    if sys.platform == "linux" and not os.environ.get("XDG_RUNTIME_DIR"):
        # Mesa's device-select layer looks for a desktop, and complains on stderr without one.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        return list(load_wgpu().gpu.enumerate_adapters_sync())
    except (ImportError, OSError, RuntimeError) as error:
        _load_error = str(error)
        return []


def _describe(native: Any) -> Adapter:
    info = native.info
    software = any(word in info["device"].lower() for word in _SOFTWARE_NAMES)
    return Adapter(
        index=0,
        name=info["device"],
        kind="software" if software else _KINDS.get(info["adapter_type"], "unknown"),
        backend=info["backend_type"],
        driver=_driver_version(info),
        limits=dict(native.limits),
        features=frozenset(native.features),
    )


def _driver_version(info: Mapping[str, Any]) -> str:
    if info["backend_type"] == "Metal":  # which comes with the system
        return f"macOS {platform.mac_ver()[0]} (Darwin {platform.release()})"
    if info["backend_type"] == "D3D12":
        return f"{info['vendor']} {info['description']}".strip()
    return str(info["description"])


def _first_entries(infos: Sequence[Mapping[str, Any]]) -> list[int | None]:
    """For each entry, the first one of the same card, or None if it is the first.

    wgpu tells a card's model but not its slot. So entries from one driver are different cards,
    and identical cards pair up in the order that each driver lists them.
    """
    drivers: dict[int, set[tuple[str, str]]] = {}
    firsts: list[int | None] = []
    for index, info in enumerate(infos):
        driver = info["backend_type"], _driver_version(info)
        likeness = {i: _likeness(infos[i], info) for i, own in drivers.items() if driver not in own}
        first = max(filter(likeness.get, likeness), key=likeness.__getitem__, default=None)
        drivers.setdefault(index if first is None else first, set()).add(driver)
        firsts.append(first)
    return firsts


def _likeness(a: Mapping[str, Any], b: Mapping[str, Any]) -> float:
    """Zero for entries that are not of one model. OpenGL and Metal give no device's number."""
    if a["device_id"] and b["device_id"]:
        return float((a["vendor_id"], a["device_id"]) == (b["vendor_id"], b["device_id"]))
    # Drivers add remarks, as in "Mesa Intel(R) Graphics (ADL GT2)" and "GeForce 940M/PCIe/SSE2".
    names = a["device"], b["device"]
    words = [set(re.findall(r"\w+", name.lower())) for name in names]
    models = [set(re.findall(r"\w+", re.split(r" \(|/", name.lower())[0])) for name in names]
    if not (models[0] <= words[1] or models[1] <= words[0]):
        return 0.0
    return len(words[0] & words[1]) / max(1, len(words[0] | words[1]))


def _rank(adapter: Adapter) -> tuple[bool, bool, int, bool]:
    # Users' settings hold these indices, so the order must stay as it is.
    return (
        adapter.kind == "software",
        adapter.backend.startswith("OpenGL"),
        _KIND_ORDER.index(adapter.kind),
        adapter.backend not in ("Vulkan", "Metal"),
    )
