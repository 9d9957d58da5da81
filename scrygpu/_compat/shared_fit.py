"""What a search asks of an estimator family that can share work between fits."""

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scrygpu._runtime.program import HostArray

Item = TypeVar("Item")


class Rows(NamedTuple):
    """Some rows of data. Equal ``numbers`` in any two of these stand for equal rows."""

    X: Any
    numbers: HostArray | None = None


@dataclass(eq=False)
class Fit:
    """A call of ``fit`` on a fresh clone. Fits of one fold hold the very same ``train``."""

    estimator: Any
    train: Rows
    y: Any
    params: dict[str, Any]
    queries: Sequence[Rows] = ()
    """What the estimator will be scored on, which it may answer ahead of time."""
    queries_are_copied: bool = False
    """Whether the scorer will pass equal copies of ``queries``, and not those objects."""
    only_queried: bool = False
    """Whether the search wants nothing of the estimator but its answers to ``queries``."""
    only_predicts: bool = False
    """Whether the scorer calls no method but ``predict`` or ``score``."""
    search_fits: int = 1
    """How many fits of the whole search go through families, and so share any start-up."""
    waves: float = 1
    """How many calls of this size its family gets, for the task's fits of equal key."""
    fold_cache: dict[str, Any] = field(default_factory=dict)
    """Is the same for all that hold this ``train``, so a family can keep work between its calls."""
    error: Exception | None = None
    seconds: dict[str, float] = field(default_factory=lambda: {"fit": 0.0, "score": 0.0})

    def alone(self) -> contextlib.AbstractContextManager[None]:
        """Time work that is this fit's own, and keep its error from the others."""
        return shared_by([self])


def data_shape(fit: Fit) -> tuple[int, int, int]:
    """Estimate the rows, features and targets of data that nothing has checked yet."""
    X, y = fit.train.X, fit.y
    rows, features = X.shape if hasattr(X, "shape") else (len(X), len(X[0]))
    return rows, features, math.prod(getattr(y, "shape", ())[1:])


def coefficient_bytes(fit: Fit) -> float:
    """The footprint of a linear model."""
    _, features, targets = data_shape(fit)
    return 8 * features * targets


class Family(NamedTuple):
    """How an estimator's fits go together. Its class holds this as ``_shared_fits``."""

    key: Callable[[Any], Hashable | None]
    """Is equal for estimators that can share work, and None for one that must fit alone."""
    fit: Callable[[Sequence[Fit]], None]
    joins_folds: bool
    """Whether fits of different folds gain from running together."""
    footprint: Callable[[Fit], float] = coefficient_bytes
    """Estimates the bytes that a fit holds on the host until it is scored, beside the data."""
    model_key: Callable[[Any], Hashable] | None = None
    """Is equal for estimators that one model serves, which are never parted. Others of equal
    ``key`` share little, and go to different workers rather than leave any idle."""


@contextlib.contextmanager
def shared_by(fits: Sequence[Fit]) -> Iterator[None]:
    """Divide the block's time equally among the fits, and fail them all if it fails."""
    with timed(fits, "fit"):
        try:
            yield
        except Exception as error:
            drop_frames(error)
            for fit in fits:
                fit.error = fit.error or error


def drop_frames(error: BaseException | None) -> None:
    """Turn the traceback into text. Its frames hold device memory that the next fits need."""
    if error is not None and error.__traceback__ is not None:
        error.add_note("Raised at:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
        error.__traceback__ = None
        drop_frames(error.__cause__)
        drop_frames(error.__context__)


@contextlib.contextmanager
def timed(fits: Sequence[Fit], column: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        elapsed = time.perf_counter() - start
        for fit in fits:
            fit.seconds[column] += elapsed / len(fits)


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """Sort items into lists of equal key, keeping their order."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def value_key(value: Any) -> Any:
    """Return a key that is equal only for parameter values that are sure to mean the same."""
    if isinstance(value, dict):
        return dict, tuple((name, value_key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(value_key, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return (type(value), value) if isinstance(value, str | int | float | np.number) else id(value)
