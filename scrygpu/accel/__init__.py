"""Speeds up an unchanged scikit-learn program, whose models stay scikit-learn's own objects.

Call :func:`install`, run ``%load_ext scrygpu`` in a notebook, or start the program with
``python -m scrygpu.accel``.
"""

from typing import Any

from scrygpu._notebook import register_magics
from scrygpu.accel import _switch, _workers

__all__ = ["install", "is_installed", "uninstall"]

_switch.SOURCES.append(_workers.hooks)


def install() -> None:
    """Route the methods of scikit-learn's estimators, and its functions, through scrygpu's.

    It holds for every thread and for joblib's workers, and for names and models that exist
    already. Calling it again does nothing.

    Examples
    --------
    >>> import scrygpu.accel
    >>> from sklearn.linear_model import Ridge
    >>> scrygpu.accel.install()
    >>> with scrygpu.profile() as p:
    ...     model = Ridge().fit([[0.0], [1.0]], [0.0, 1.0])
    >>> type(model) is Ridge, p.decisions[0].op
    (True, 'Ridge.fit')
    >>> scrygpu.accel.uninstall()
    """
    _switch.hold("install")


def uninstall() -> None:
    """Give scikit-learn its own code back. Models that were fitted meanwhile keep working.

    Examples
    --------
    >>> import scrygpu.accel
    >>> scrygpu.accel.install()
    >>> scrygpu.accel.uninstall()
    >>> scrygpu.accel.is_installed()
    False
    """
    _switch.release("install")


def is_installed() -> bool:
    """Return whether scikit-learn's calls go through scrygpu in this process.

    Examples
    --------
    >>> import scrygpu.accel
    >>> scrygpu.accel.is_installed()
    False
    """
    return _switch.is_on()


def load_ipython_extension(shell: Any) -> None:
    """Serve ``%load_ext``."""
    install()
    register_magics(shell)


def unload_ipython_extension(shell: Any) -> None:
    """Serve ``%unload_ext``."""
    uninstall()
