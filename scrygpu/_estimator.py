"""What every estimator adds to scikit-learn's: a device, safe fits, pickles and conversion."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator

from scrygpu._config import DEVICE_NAMES, is_device_name
from scrygpu._sklearn import StrOptions, request_owner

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

    device: str

    def to_sklearn(self) -> Any:
        """Return an equal, plain scikit-learn estimator that shares no memory with this one."""
        ancestors = type(self).__mro__
        plain_class: Any = next(
            base
            for base in ancestors
            if base.__module__.startswith("sklearn.") and hasattr(base, "fit")
        )
        for base in ancestors[: ancestors.index(plain_class)]:
            changed = [name for name in _ANSWERING_METHODS if name in vars(base)]
            if changed and not base.__module__.startswith("scrygpu."):
                raise TypeError(
                    f"{base.__name__} overrides {changed[0]}, so no plain scikit-learn estimator "
                    f"equals this {type(self).__name__}."
                )
        plain = plain_class.__new__(plain_class)
        # References back to this estimator must lead to the plain one, or it would need scrygpu.
        replaced = {id(self): plain, id(request_owner(self)): plain}
        vars(plain).update(copy.deepcopy(self._sklearn_state(), replaced))
        return plain

    def _sklearn_state(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("device", "device_")}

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
        self.__dict__.update(self._restored(state))

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        """Turn attributes into what a pickle holds: host data, under public class names."""
        return state

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        return state


@contextlib.contextmanager
def unchanged_on_error(estimator: object) -> Iterator[None]:
    """Undo a fit that fails. The fit may change lists, but must replace other attributes."""
    before = dict(vars(estimator))
    lists = [(value, value.copy()) for value in before.values() if type(value) is list]
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        # In place, because the user or another attribute may hold the same list.
        for value, items in lists:
            value[:] = items
        raise
