"""Writes the public modules' stubs, which show editors and mypy the derived constructors.

Run `python scripts/stubs.py` after changing the registry or an estimator's methods.
"""

import importlib
import inspect
import subprocess
import sys
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import scrygpu
from scrygpu._compat.registry import ADDED, REGISTRY, Entry

PACKAGE = Path(scrygpu.__file__).parent
HEADER = "# Written by scripts/stubs.py.\n"
_FORWARDED = "def __getattr__(name: str) -> Any: ...\n"
"""Stands for experimental names, newer ones, and in the package for scikit-learn's modules."""
_SHOWN = (bool, int, float, str, type(None))


class _Text(str):
    __repr__ = str.__str__


def _definition(name: str, function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    parameters = []
    for p in signature.parameters.values():
        # NaN is the one value that differs from itself, and has no literal.
        is_shown = p.default is p.empty or (
            isinstance(p.default, _SHOWN) and p.default == p.default
        )
        annotation = p.empty if p.name == "self" else _Text("str" if p.name == "device" else "Any")
        parameters.append(
            p.replace(annotation=annotation, default=p.default if is_shown else _Text("..."))
        )
    returned = "None" if name == "__init__" else "Self" if name in ("fit", "partial_fit") else "Any"
    return f"def {name}{inspect.Signature(parameters)} -> {returned}: ..."


def _stub(entry: Entry) -> str:
    ours = entry.ours
    if not inspect.isclass(ours):
        return _definition(entry.name, ours)
    methods = {"__init__", "fit", *(name for name in vars(ours) if not name.startswith("_"))}
    lines = ["device_: str"] * ("device" in ours._added_parameters) + [
        _definition(name, getattr(ours, name))
        for name in sorted(methods)
        if inspect.isfunction(getattr(ours, name)) and not name.startswith("set_")
    ]
    return f"class {entry.name}(DropIn, plain.{entry.name}):\n    " + "\n    ".join(lines)


def _imports_from_sklearn(module: str) -> str:
    exported = getattr(importlib.import_module(f"sklearn.{module}"), "__all__", ())
    names = set(exported) - REGISTRY.keys()
    return "".join(f"from sklearn.{module} import {name} as {name}\n" for name in sorted(names))


def stubs() -> dict[str, str]:
    """Return each stub's text, by its module."""
    entries = sorted(REGISTRY.values(), key=lambda entry: (entry.module, entry.name))
    texts = {
        module: f"from typing import Any, Self\nfrom sklearn import {module} as plain\n"
        "from scrygpu._compat.base import DropIn\n"
        + _imports_from_sklearn(module)
        + _FORWARDED
        + "\n".join(map(_stub, own))
        for module, own in groupby(entries, lambda entry: entry.module)
    }
    homes = {name: f"scrygpu.{entry.module}" for name, entry in (REGISTRY | ADDED).items()} | {
        "Array": "scrygpu.ops._array",
        "DeviceError": "scrygpu._runtime.errors",
        "FallbackWarning": "scrygpu._runtime.errors",
        "ops": "scrygpu",
    }
    imports = (
        f"from {homes.get(name) or getattr(scrygpu, name).__module__} import {name}\n"
        for name in scrygpu.__all__
    )
    rest = f"from typing import Any\n{_FORWARDED}__version__: str\n__all__ = {scrygpu.__all__}"
    return texts | {"__init__": "".join(imports) + rest}


if __name__ == "__main__":
    paths = {PACKAGE / f"{module}.pyi": text for module, text in stubs().items()}
    for path, text in paths.items():
        path.write_text(f"{HEADER}{text}\n")
    for tidy in (["check", "--fix-only"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *tidy, "--quiet", *paths], check=True)
