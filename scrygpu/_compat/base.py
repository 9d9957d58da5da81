"""What every estimator adds to scikit-learn's: a device, safe fits, pickles and conversion."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator

from scrygpu._compat.legacy import StrOptions, request_owner
from scrygpu._dispatch.placement import SPARSE
from scrygpu._runtime.config import DEVICE_NAMES, is_device_name

FORMAT_VERSION = 1
"""Of pickled estimators. Raise it when stored state changes, and migrate in ``_restored``."""

_ANSWERING_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "transform",
    "inverse_transform",
    "kneighbors",
    "radius_neighbors",
)


class _DeviceName(StrOptions):
    def is_satisfied_by(self, val: object) -> bool:
        return is_device_name(val)

    def __str__(self) -> str:
        return f"one of {DEVICE_NAMES}"


DEVICE_CONSTRAINT = {"device": [_DeviceName({"auto", "cpu", "gpu"})]}


class DropIn(BaseEstimator):
    """Mixin that goes before the scikit-learn class which an estimator replaces."""

    device: str = "auto"
    """The default serves a subclass whose constructor was written for scikit-learn's class."""
    _float64: dict[str, Any]
    """Where an estimator keeps the unrounded values of float32 attributes."""

    def to_sklearn(self) -> Any:
        """Return an equal, plain scikit-learn estimator that shares no memory with this one."""
        ancestors, plain_class = type(self).__mro__, self._plain_class()
        for base in ancestors[: ancestors.index(plain_class)]:
            changed = [name for name in _ANSWERING_METHODS if name in vars(base)]
            if changed and not base.__module__.startswith("scrygpu."):
                raise TypeError(
                    f"{base.__name__} overrides {changed[0]}, so no plain scikit-learn estimator "
                    f"equals this {type(self).__name__}."
                )
        plain = plain_class.__new__(plain_class)
        # References back to this estimator must lead to the plain one, or it would need scrygpu.
        replaced = {id(own): own.to_sklearn() for own in self._nested()}
        replaced |= {id(self): plain, id(request_owner(self)): plain}
        vars(plain).update(copy.deepcopy(self._sklearn_state(), replaced))
        return plain

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads the signature on every call, and a search makes thousands."""
        kind: Any = cls
        return list(_parameter_names(kind, kind.__init__))

    def _nested(self) -> Iterable["DropIn"]:
        """Our estimators that this one holds."""
        return ()

    def _twin(self, **changes: Any) -> Self:
        """A shallow copy with these attributes changed. ``copy.copy`` would drop caches."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), **changes)
        return twin

    @classmethod
    def _plain_class(cls) -> Any:
        return next(
            b for b in cls.__mro__ if b.__module__.startswith("sklearn.") and hasattr(b, "fit")
        )

    def _plain_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._plain_class()().get_params()}

    def _sklearn_state(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("device", "device_", "_float64")}

    def __getstate__(self) -> dict[str, Any]:
        return self._stored(dict(super().__getstate__())) | {"_scrygpu_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_scrygpu_format", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored by a newer scrygpu, in format {version}. "
                f"This one reads formats up to {FORMAT_VERSION}; upgrade scrygpu to load it."
            )
        # A parameter that is newer than the pickle is off, as its default always is.
        signature = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in signature if p.default is not p.empty}
        self.__dict__.update(defaults | self._restored(state))

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        """Turn attributes into what a pickle holds: host data, under public class names."""
        return state

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        return state


@functools.lru_cache(maxsize=256)
def _parameter_names(kind: Any, constructor: object) -> tuple[str, ...]:
    return tuple(super(DropIn, kind)._get_param_names())


def why_not_dense(X: Any) -> str | None:
    """Give the reason why only scikit-learn can take this input, if there is one."""
    if issparse(X):
        return SPARSE
    if get_config()["array_api_dispatch"]:
        return "array_api_dispatch leaves the choice of device to the array's own library"
    return None


def checkpoint(estimator: object) -> Callable[[], None]:
    """Return a function that undoes a fit, which may change lists but must replace the rest."""
    before = dict(vars(estimator))
    lists = [(value, value.copy()) for value in before.values() if type(value) is list]

    def restore() -> None:
        vars(estimator).clear()
        vars(estimator).update(before)
        # In place, because the user or another attribute may hold the same list.
        for value, items in lists:
            value[:] = items

    return restore


@contextlib.contextmanager
def unchanged_on_error(estimator: object) -> Iterator[None]:
    """Undo a fit that fails."""
    restore = checkpoint(estimator)
    try:
        yield
    except BaseException:
        restore()
        raise
