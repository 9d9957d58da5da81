"""Finds the machine's GPU adapters."""

import os
import sys
from dataclasses import dataclass, field, replace
from typing import Any

from scrygpu._errors import DeviceError
from scrygpu._runtime import fork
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
        Each has ``index``, ``name``, ``kind``, ``backend``, ``driver``, ``limits`` and
        ``features``. The list is empty if there is no driver.

    Examples
    --------
    >>> import scrygpu
    >>> has_gpu = any(adapter.kind != "software" for adapter in scrygpu.devices())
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


def driver_error() -> type[Exception]:
    """What a driver raises for a shader that it rejects."""
    import wgpu

    error: type[Exception] = wgpu.GPUError
    return error


def install_hint() -> str:
    if _load_error:
        return f"wgpu did not load ({_load_error}); reinstall it with pip."
    return {
        "darwin": "Metal comes with macOS 10.13 and later, but many virtual machines lack it.",
        "win32": "Install your GPU maker's current driver, which brings Vulkan and DirectX 12.",
    }.get(
        sys.platform,
        "Install the Vulkan loader and your GPU's Vulkan driver: on Debian or Ubuntu, "
        "`apt-get install libvulkan1 mesa-vulkan-drivers`, and for NVIDIA its own driver.",
    )


def _listing() -> list[tuple[Adapter, Any]]:
    global _found
    if _found is None:
        with hold_interrupts(), _lock:
            if _found is None:
                pairs = [(_describe(native), native) for native in _enumerate()]
                pairs.sort(key=lambda pair: _rank(pair[0]))
                _found = [(replace(a, index=i), native) for i, (a, native) in enumerate(pairs)]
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
        driver=info["description"],
        limits=dict(native.limits),
        features=frozenset(native.features),
    )


def _rank(adapter: Adapter) -> tuple[bool, bool, int, bool]:
    # One card is listed once for each API. This order makes gpu:0 and gpu:1 two different cards.
    return (
        adapter.kind == "software",
        adapter.backend.startswith("OpenGL"),
        _KIND_ORDER.index(adapter.kind),
        adapter.backend not in ("Vulkan", "Metal"),
    )
