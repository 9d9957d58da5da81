"""Writes a page of the API reference for each public module, from the registry and ``__all__``."""

import importlib
import pkgutil
import re
import shutil
from types import ModuleType
from typing import Any

import scrygpu
from scrygpu._compat.registry import REGISTRY

PAGE = """\
{name}
{underline}

.. automodule:: {name}

.. autosummary::
   :toctree: generated
   :nosignatures:

{members}
"""
# scikit-learn gives every estimator these, with a page of text each.
ROUTING_METHOD = re.compile(r"set_\w+_request|get_metadata_routing")


def public_names() -> dict[str, list[str]]:
    """Return the names to document in each module. One that two modules export is listed once."""
    found = (module.name for module in pkgutil.iter_modules(scrygpu.__path__))
    modules = [importlib.import_module(f"scrygpu.{name}") for name in found if name[0] != "_"]
    names = {module.__name__: own_names(module) for module in modules}
    listed = [getattr(module, name) for module in modules for name in names[module.__name__]]
    names["scrygpu"] = [name for name in own_names(scrygpu) if getattr(scrygpu, name) not in listed]
    return {module: members for module, members in names.items() if members}


def own_names(module: ModuleType) -> list[str]:
    """Leave out submodules, and the names that a module passes on from scikit-learn."""
    names = set(getattr(module, "__all__", ()))
    names |= {e.name for e in REGISTRY.values() if f"scrygpu.{e.module}" == module.__name__}
    return sorted(name for name in names if is_ours(getattr(module, name)))


def is_ours(member: object) -> bool:
    return getattr(member, "__module__", "").startswith("scrygpu")


def write_pages(app: Any, config: Any) -> None:
    folder = app.srcdir / "api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, members in public_names().items():
        lines = "\n".join(f"   {member}" for member in members)
        text = PAGE.format(name=name, underline="=" * len(name), members=lines)
        (folder / f"{name}.rst").write_text(text, encoding="utf-8")


def skip_member(app: Any, what: str, name: str, *details: Any) -> bool | None:
    return True if ROUTING_METHOD.fullmatch(name) else None


def setup(app: Any) -> dict[str, bool]:
    # Before Sphinx lists the sources, so that autosummary sees these.
    app.connect("config-inited", write_pages)
    app.connect("autodoc-skip-member", skip_member)
    return {"parallel_read_safe": True}
