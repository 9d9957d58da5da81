"""The base classes, which add a device, pickles and conversion to scikit-learn's estimators."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import StrOptions

from scrygpu._compat.copying import deep_copy
from scrygpu._compat.docstrings import merged_docstring
from scrygpu._compat.progress import CALLBACK_STATE
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.steps import plain_class
from scrygpu._runtime.config import DEVICE_NAMES, is_device_name
from scrygpu._runtime.profile import timed_method

FORMAT_VERSION = 1
"""Of pickled estimators. Raise it when stored state changes, and migrate in ``_restored``."""

_ANSWERING_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "transform",
    "inverse_transform",
    "kneighbors",
    "radius_neighbors",
)
_TIMED_METHODS = (
    *_ANSWERING_METHODS,
    "fit",
    "fit_predict",
    "fit_transform",
    "partial_fit",
    "kneighbors_graph",
    "score",
)


class _DeviceName(StrOptions):
    def is_satisfied_by(self, val: object) -> bool:
        return is_device_name(val)

    def __str__(self) -> str:
        return f"one of {DEVICE_NAMES}"


DEVICE_CONSTRAINT = {"device": [_DeviceName({"auto", "cpu", "gpu"})]}
_DEVICE_DOCSTRING = """
Parameters
----------
device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
    Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs that
    are large enough to gain from it.

Attributes
----------
device_ : {"cpu", "gpu"}
    Where the last fit ran.
"""


class OnDevice(BaseEstimator):
    """An estimator of ours: it has a device, profiles time it, and its pickles have a format."""

    _added_parameters: ClassVar[dict[str, Any]] = {"device": "auto"}
    """Our keyword-only parameters, with their defaults."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if cls.__module__.startswith("scrygpu."):
            for name in _TIMED_METHODS:
                if inspect.isfunction(method := vars(cls).get(name)):
                    setattr(cls, name, timed_method(method))
        super().__init_subclass__(**kwargs)

    def to_sklearn(self) -> Any:
        """Raise TypeError, since scikit-learn has no such estimator."""
        raise TypeError(f"scikit-learn has no estimator that equals a {type(self).__name__}.")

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


class DropIn(OnDevice):
    """Mixin that goes before the scikit-learn class which an estimator replaces.

    A class in the registry gets its constructor, constraints and docstring from that parent, as it
    is installed. Its own ``_parameter_constraints`` and docstring give only what it adds.
    """

    _float64: dict[str, Any]
    """Where an estimator keeps the unrounded values of float32 attributes."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if cls.__name__ in REGISTRY and cls.__module__.startswith("scrygpu."):
            _derive_from_parent(cls)
        super().__init_subclass__(**kwargs)

    def to_sklearn(self) -> Any:
        """Return an equal, plain scikit-learn estimator that shares no memory with this one."""
        ancestors, parent = type(self).__mro__, plain_class(type(self))
        for base in ancestors[: ancestors.index(parent)]:
            changed = [name for name in _ANSWERING_METHODS if name in vars(base)]
            if changed and not base.__module__.startswith("scrygpu."):
                raise TypeError(
                    f"{base.__name__} overrides {changed[0]}, so no plain scikit-learn estimator "
                    f"equals this {type(self).__name__}."
                )
        plain = parent.__new__(parent)
        # References back to this estimator must lead to the plain one, or it would need scrygpu.
        replaced = {id(own): own.to_sklearn() for own in self._nested()}
        # In a clone, the metadata requests refer to the original.
        owner = getattr(getattr(self, "_metadata_request", None), "owner", self)
        replaced |= {id(self): plain, id(owner): plain}
        vars(plain).update(deep_copy(self._sklearn_state(), replaced))
        return plain

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads the signature on every call, and a search makes thousands."""
        kind: Any = cls
        return list(_parameter_names(kind, kind.__init__))

    def _get_doc_link(self) -> str:
        """Link the HTML diagram to scikit-learn's page for the class that this one replaces."""
        if not type(self).__module__.startswith("scrygpu."):
            return str(super()._get_doc_link())
        parent = plain_class(type(self))
        return str(parent.__new__(parent)._get_doc_link())

    def _nested(self) -> Iterable[OnDevice]:
        """Our estimators that this one holds."""
        return ()

    def _sklearn_state(self) -> dict[str, Any]:
        has_callbacks = hasattr(plain_class(type(self)), "set_callbacks")
        ours = ("device", "device_", "_float64", *(() if has_callbacks else CALLBACK_STATE))
        return {k: v for k, v in vars(self).items() if k not in ours}


def _derive_from_parent(cls: Any) -> None:
    parent, added = plain_class(cls), cls._added_parameters
    # Class attributes serve a subclass whose constructor was written for scikit-learn's class.
    for name, default in added.items():
        setattr(cls, name, default)
    own = vars(cls).get("_parameter_constraints", {})
    cls._parameter_constraints = parent._parameter_constraints | own
    if "device" in added:
        cls._parameter_constraints |= DEVICE_CONSTRAINT
    if cls.__doc__ and parent.__doc__:
        device = [_DEVICE_DOCSTRING] if "device" in added else []
        cls.__doc__ = merged_docstring(parent.__doc__, cls.__doc__, *device)
    cls.__init__ = _constructor(cls, parent, added)


def _constructor(cls: Any, parent: Any, added: dict[str, Any]) -> Callable[..., None]:
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        values = {name: kwargs.pop(name, default) for name, default in added.items()}
        super(cls, self).__init__(*args, **kwargs)
        for name, value in values.items():
            setattr(self, name, value)

    inherited = inspect.signature(parent.__init__).parameters.values()
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    own = (inspect.Parameter(name, keyword_only, default=value) for name, value in added.items())
    vars(construct)["__signature__"] = inspect.Signature([*inherited, *own])
    construct.__name__, construct.__qualname__ = "__init__", f"{cls.__name__}.__init__"
    construct.__module__ = cls.__module__
    return construct


@functools.lru_cache(maxsize=256)
def _parameter_names(kind: Any, constructor: object) -> tuple[str, ...]:
    return tuple(super(DropIn, kind)._get_param_names())
