"""Puts scrygpu's estimators in the place of scikit-learn's, for programs that cannot change."""

import contextlib
import importlib
import threading
from typing import Any

import sklearn

import scrygpu
from scrygpu import _MODULE_OF

_originals: dict[tuple[Any, str], Any] = {}
_lock = threading.Lock()


def patch_sklearn() -> None:
    """Make scikit-learn's public modules give scrygpu's estimators and ``pairwise_distances``.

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
        # Whatever imported these names later would get ours, and keep them after unpatching.
        ours = {name: getattr(scrygpu, name) for name in _MODULE_OF}
        for name in sklearn.__all__:
            with contextlib.suppress(ImportError, AttributeError):
                getattr(sklearn, name)
        for name, replacement in ours.items():
            module = importlib.import_module(f"sklearn.{_MODULE_OF[name]}")
            _originals.setdefault((module, name), getattr(module, name))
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
