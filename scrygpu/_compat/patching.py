"""Puts scrygpu's estimators in the place of scikit-learn's, for programs that cannot change."""

import copyreg
import importlib
import pkgutil
import sys
from types import ModuleType
from typing import Any

from scrygpu._compat.registry import REGISTRY
from scrygpu._runtime import fork

_originals: dict[tuple[Any, str], Any] = {}
_lock = fork.new_lock()


class _PatchedModule(ModuleType):
    """Gives scikit-learn and scrygpu the originals, however late they import them."""

    def __getattribute__(self, name: str) -> Any:
        if name in REGISTRY and (original := _originals.get((self, name))):
            asker = str(sys._getframe(1).f_globals.get("__name__"))
            if asker.partition(".")[0] in ("sklearn", "scrygpu"):
                return original
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """joblib sends a function's modules to its workers, but knows only the plain type."""
        return importlib.import_module, (self.__name__,)


class _ByName:
    """Stands in a pickle for a class whose own module now gives ours, as KernelRidge's does."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __call__(self) -> Any:
        return self._kind()

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self._kind.__module__}:{self._kind.__name__}",)


def _reduce_by_name(model: Any) -> tuple[Any, ...]:
    return _ByName(type(model)), (), model.__getstate__()


def patch_sklearn() -> None:
    """Make scikit-learn's public modules give scrygpu's estimators and functions.

    Call it before the program imports them: a name that is already imported stays as it is. So do
    the estimators that scikit-learn uses inside its own. Calling it again does nothing.

    Examples
    --------
    >>> import scrygpu
    >>> scrygpu.patch_sklearn()
    >>> from sklearn.cluster import KMeans
    >>> KMeans is scrygpu.KMeans
    True
    >>> scrygpu.unpatch_sklearn()
    """
    with _lock:
        for name, entry in REGISTRY.items():
            replacement = entry.ours
            for module in map(importlib.import_module, {f"sklearn.{entry.module}", entry.home}):
                if hasattr(module, name):
                    original = _originals.setdefault((module, name), getattr(module, name))
                    if isinstance(original, type) and original.__module__ == module.__name__:
                        copyreg.pickle(original, _reduce_by_name)
                    module.__class__ = _PatchedModule
                    setattr(module, name, replacement)


def unpatch_sklearn() -> None:
    """Undo :func:`patch_sklearn`. Estimators that exist already stay scrygpu's.

    Examples
    --------
    >>> import scrygpu, sklearn.cluster
    >>> scrygpu.patch_sklearn()
    >>> scrygpu.unpatch_sklearn()
    >>> sklearn.cluster.KMeans is scrygpu.KMeans
    False
    """
    with _lock:
        while _originals:
            (module, name), original = _originals.popitem()
            setattr(module, name, original)
            copyreg.dispatch_table.pop(original, None)
            module.__class__ = ModuleType
