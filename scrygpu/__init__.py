"""scikit-learn's estimators on any GPU.

Importing this package starts no device. Estimators load on first use, so that a program which
only calls :mod:`scrygpu.ops` does not wait for scikit-learn.
"""

import importlib
import sys
from typing import Any

from scrygpu import ops
from scrygpu._compat import forwarding as _forwarding
from scrygpu._compat import registry as _registry
from scrygpu._runtime.adapters import devices
from scrygpu._runtime.config import config_context, get_config, set_config
from scrygpu._runtime.errors import DeviceError, FallbackWarning
from scrygpu._runtime.profile import profile
from scrygpu.ops._array import Array, to_device

__version__ = "0.1.0"

__all__ = [
    "Array",
    "DeviceError",
    "FallbackWarning",
    "config_context",
    "devices",
    "get_config",
    "ops",
    "patch_sklearn",
    "profile",
    "set_config",
    "to_device",
    "to_sklearn",
    "unpatch_sklearn",
]
_ENTRIES = _registry.REGISTRY | _registry.ADDED
__all__.extend(_ENTRIES)

_MODULES = {"accel", *(entry.module for entry in _ENTRIES.values())}
sys.meta_path.append(_forwarding.ForwardingImporter())


def __getattr__(name: str) -> Any:
    if name in _ENTRIES:
        return _ENTRIES[name].ours
    if name in ("patch_sklearn", "unpatch_sklearn"):
        return getattr(importlib.import_module("scrygpu._compat.patching"), name)
    if name == "to_sklearn":
        return importlib.import_module("scrygpu._compat.conversion").to_sklearn
    if name in ("load_ipython_extension", "unload_ipython_extension"):
        return getattr(importlib.import_module("scrygpu.accel"), name)
    if name in _MODULES:
        return importlib.import_module(f"scrygpu.{name}")
    if not name.startswith("_"):
        return _forwarding.forwarded(__name__, name)
    raise AttributeError(f"module 'scrygpu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
