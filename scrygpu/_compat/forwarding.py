"""Passes on the modules and names that scrygpu lacks to scikit-learn, imported on first use."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from scrygpu._compat.registry import ADDED, REGISTRY


def forward_missing_names(module_name: str) -> None:
    """Give one of our modules the names and submodules of its namesake in scikit-learn."""
    plain = importlib.import_module(_in_sklearn(module_name))

    def exports() -> list[str]:
        # An experimental estimator is in __all__, but is there only once it has been enabled.
        public = getattr(plain, "__all__", None) or (n for n in vars(plain) if n[0] != "_")
        return [name for name in public if name in vars(plain)]

    def lookup(name: str) -> Any:
        return exports() if name == "__all__" else forwarded(module_name, name)

    vars(sys.modules[module_name]).update(__getattr__=lookup, __dir__=exports, __path__=[])


def forwarded(module_name: str, name: str) -> Any:
    """Return what scikit-learn's module has under this name, or our replacement for that."""
    if name in ADDED and module_name == "scrygpu.neural_network":  # where users will look too
        return ADDED[name].ours
    plain_name = _in_sklearn(module_name)
    if name.startswith("__") or not hasattr(plain := importlib.import_module(plain_name), name):
        raise AttributeError(
            f"module {module_name!r} has no attribute {name!r}, and neither has {plain_name!r}"
        )
    value = getattr(plain, name)
    if isinstance(value, ModuleType) and value.__name__ == f"{plain_name}.{name}":
        return importlib.import_module(f"{module_name}.{name}")
    return REGISTRY[name].ours if name in REGISTRY else value


class ForwardingImporter:
    """Makes a module such as ``scrygpu.preprocessing``. It goes last, so that our files win."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, child = name.rpartition(".")
        is_top = parent == "scrygpu" and not child.startswith("_")
        if not (is_top or (parent.startswith("scrygpu.") and path == [])):
            return None
        is_package = hasattr(importlib.import_module(_in_sklearn(parent)), "__path__")
        if is_package and importlib.util.find_spec(_in_sklearn(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(spec.name, f"The names of {_in_sklearn(spec.name)}.")

    def exec_module(self, module: ModuleType) -> None:
        forward_missing_names(module.__name__)


def _in_sklearn(module_name: str) -> str:
    return "sklearn" + module_name.removeprefix("scrygpu")
