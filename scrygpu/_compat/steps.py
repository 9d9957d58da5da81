"""What every family's fits and predictions share. It works on scikit-learn's own classes too."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from scrygpu._compat.autolog import warn_if_unrecorded
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.registry import REGISTRY, Entry
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import SPARSE, Op, Route, by_sklearn, no_gpu
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime import fork
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.profile import note_float64_step
from scrygpu.ops._array import Array

Result = TypeVar("Result")

# Fitted attributes that are read as arrays. Any other list may be a subclass's own.
_ARRAYS = {
    *("coef_", "intercept_", "classes_", "feature_names_in_", "cluster_centers_", "mean_"),
    *("components_", "explained_variance_", "is_categorical_", "train_score_", "validation_score_"),
    *("support_", "support_vectors_"),
}
_OPENMP = ThreadpoolController().select(user_api="openmp")


@fork.in_child
def _use_no_openmp_threads() -> None:
    """GNU OpenMP would wait for ever for threads that only the parent has."""
    _OPENMP.limit(limits=1)


def plain_class(kind: type) -> Any:
    """Return the scikit-learn class in the registry from which ``kind`` descends."""
    for base in kind.__mro__:
        if base.__name__ in REGISTRY and base.__module__.startswith("sklearn."):
            return base
    raise TypeError(f"{kind.__name__} descends from no class that scrygpu replaces.")


def entry_of(estimator: object) -> Entry:
    return REGISTRY[plain_class(type(estimator)).__name__]


@contextlib.contextmanager
def fitting(estimator: Any, *, validate: bool = True) -> Iterator[Any]:
    """Check the parameters, and yield a working copy for a fit to fill.

    Its state is stored in the estimator when the block ends, so an error changes nothing. The
    copy has lists of its own, and its parameters are as :func:`fitted` gives them. Other values
    are shared, and must be replaced and not changed.
    """
    if validate and not get_config()["skip_parameter_validation"]:
        estimator._validate_params()
    # Under accel a search's clones borrow our class, but no device of their own.
    if "device" in vars(estimator) and hasattr(estimator, "_added_parameters"):
        warn_if_unrecorded()
    before, replaced = vars(estimator), _replacements(estimator)
    # One copy for each list, because two attributes may hold the same one.
    lists = {id(x): (x, tuple(x), x.copy()) for x in before.values() if type(x) is list}
    own = {name: lists[id(value)][2] for name, value in before.items() if id(value) in lists}
    draft = copy_with(estimator, **own | replaced)
    start = dict(vars(draft))
    yield draft
    state = vars(draft)
    for name in start.keys() - state.keys():
        before.pop(name, None)
    before.update({k: v for k, v in state.items() if k not in start or v is not start[k]})
    for original, items, copy in lists.values():
        if len(copy) != len(items) or not all(map(operator.is_, copy, items)):
            original[:] = copy


@contextlib.contextmanager
def lending_state(draft: Any, estimator: Result) -> Iterator[Result]:
    """Let the user's own object hold a working copy's state, for callbacks that must see it."""
    own, estimator.__dict__ = vars(estimator), vars(draft)
    try:
        yield estimator
    finally:
        estimator.__dict__ = own


def fitted(estimator: Any) -> Any:
    """Check that the estimator is fitted, and return it or a copy with plain values.

    In the copy NumPy's integers are Python's, which cannot overflow, fitted attributes that were
    assigned as lists are arrays, and a parameter of ours that is missing has its default.
    """
    check_is_fitted(estimator)
    replaced = _replacements(estimator)
    return copy_with(estimator, **replaced) if replaced else estimator


def copy_with(estimator: Result, /, **changes: Any) -> Result:
    """Return a shallow copy with these attributes changed. ``copy.copy`` would drop caches."""
    other = object.__new__(type(estimator))
    vars(other).update(vars(estimator), **changes)
    return other


def plain_integers(value: Any) -> Any:
    """Turn NumPy's integers into Python's, also within a list, a tuple or a short array."""
    if isinstance(value, np.integer):
        return int(value)
    if type(value) in (list, tuple) and any(isinstance(item, np.integer) for item in value):
        return type(value)(map(plain_integers, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.ndim < 2:
        return value.astype(np.int64, copy=False)
    return value


def run(
    estimator: Any, method: str, routes: Sequence[Route[Result]], X: Any = None, **details: Any
) -> Result:
    """Execute one of an estimator's methods. ``details`` are further fields of its ``Op``.

    Give ``X`` if it may be a :class:`DeviceMatrix`. A fit notes its device in ``device_``, so
    ``estimator`` is then the working copy.
    """
    is_fit = "fit" in method.partition(" ")[0].split("_")
    fields: dict[str, Any] = {
        "threshold": details.get("threshold") or entry_of(estimator).threshold,
        "fitted": not is_fit,
        "random_state": getattr(estimator, "random_state", None) if is_fit else None,
        "home": X.gpu if isinstance(X, DeviceMatrix) else None,
    }
    op = Op(f"{type(estimator).__name__}.{method}", **fields | details)
    result, decision = execute(op, routes, estimator.device)
    if is_fit:
        estimator.device_ = decision.device
    return result


def leave_to_sklearn(
    estimator: Any, method: str, reason: str, call: Callable[[], Result]
) -> Result:
    """Execute a method that only scikit-learn can serve."""
    routes: list[Route[Result]] = [no_gpu(reason), by_sklearn(call)]
    return run(estimator, method, routes)


def why_sklearn(names: PrivateNames, *inputs: Any) -> str | None:
    """Give the reason why a family that takes dense arrays must leave a call to scikit-learn."""
    if any(map(issparse, inputs)):
        return SPARSE
    if get_config()["array_api_dispatch"]:
        return "array_api_dispatch leaves the device to the array's library; turn it off for ours"
    return names.missing


def device_matrix(X: Any) -> DeviceMatrix | None:
    """Return a float32 ``Array`` of finite values on a GPU as a matrix.

    None means that ``X`` must take the usual way, which also words every error in its values.
    """
    is_matrix = isinstance(X, Array) and X.ndim == 2 and X.size and X.dtype == np.float32
    if not (is_matrix and X._device.is_gpu):
        return None
    matrix = DeviceMatrix(cast(GpuDevice, X._device), X._data)
    # Through execute, since the check is a kernel that a driver may reject.
    op = Op("magnitude", "ops", home=matrix.gpu, pinned="an Array is checked for NaN on its GPU")
    check = Route("gpu", Cost(), lambda _: np.isfinite(matrix.largest_magnitude()))
    return (
        matrix if execute(op, [check, Route("cpu", Cost(), lambda _: False)], "auto")[0] else None
    )


def on_device(estimator: Any, X: Any, *, reset: bool) -> DeviceMatrix | None:
    """Return :func:`device_matrix`, having checked its features as ``validate_data`` would."""
    if (matrix := device_matrix(X)) is not None:
        stand_in = np.broadcast_to(np.float32(0), matrix.shape)
        validate_data(estimator, stand_in, reset=reset, ensure_all_finite=False)
    return matrix


def on_host(x: Any) -> Any:
    return x.numpy() if isinstance(x, Array) else x


def note_download(X: Any, cause: str) -> None:
    if isinstance(X, Array) and X.device != "cpu":
        note_float64_step(f"{cause}, so the Array is downloaded; nothing to change")


def _replacements(estimator: Any) -> dict[str, Any]:
    replaced = {}
    for name, value in vars(estimator).items():
        if not isinstance(value, np.integer | np.ndarray | list | tuple) or name[0] == "_":
            continue
        if not name.endswith("_"):
            plain = plain_integers(value)
        elif type(value) is not list or name not in _ARRAYS:
            continue
        elif name == "classes_" and value and np.ndim(value[0]):  # one array for each output
            plain = value if type(value[0]) is np.ndarray else list(map(np.asarray, value))
        else:
            plain = np.asarray(value)
        if plain is not value:
            replaced[name] = plain
    if not hasattr(estimator, "_added_parameters"):
        replaced = entry_of(estimator).ours._added_parameters | replaced
    return replaced
