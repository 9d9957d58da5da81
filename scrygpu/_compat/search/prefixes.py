"""Lets pipelines that begin alike fit and apply those steps once for each fold.

Each pipeline still runs its own ``fit`` and ``predict``. Only its steps' methods are intercepted,
on the instance, to replay what an equal step has done with the same rows.
"""

import contextlib
import copy
import inspect
import operator
import pickle
import random
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from scrygpu._compat.search.same_data import are_equal, is_comparable, size_in_bytes
from scrygpu._compat.shared_fit import value_key

_MOST_TRANSFORMS = 3
"""Kept for each step: of the test rows, the training rows and a validation set."""
_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_FITS = ("fit_transform", "fit_resample", "fit")
"""A pipeline calls the first of these that a step has."""
_FOLD = object()
_KNOWN_PIPELINES = ("sklearn.pipeline", "imblearn.pipeline")


def prefix_keys(candidate: Any, parameters: dict[str, Any]) -> tuple[Hashable, ...]:
    """Return a key for each earlier step, equal for candidates that agree up to that step."""
    leaves = list(_leaves(candidate))
    places = {}
    for name in sorted(parameters):
        parts = name.split("__")
        reached = (i for i, (path, _) in enumerate(leaves) if all(map(operator.eq, path, parts)))
        places[name] = next(reached, 0)  # a pipeline's own parameter bears on every step
    return tuple(
        (i, *((name, value_key(parameters[name])) for name in places if places[name] <= i))
        for i, (_, step) in enumerate(leaves[:-1])
        if _can_intercept(step)
    )


def global_draws() -> bytes:
    """Return a value that changes whenever a global random generator is drawn from."""
    return pickle.dumps((np.random.get_state(legacy=False), hash(random.getstate())))  # noqa: NPY002


@contextlib.contextmanager
def intercepted(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Send the next call of a method to ``replacement``, with the method as its first argument."""

    def once(*args: Any, **kwargs: Any) -> Any:
        del vars(owner)[name]
        return replacement(getattr(owner, name), *args, **kwargs)

    vars(owner)[name] = once
    try:
        yield
    finally:
        if vars(owner).get(name) is once:
            del vars(owner)[name]


@dataclass
class Work:
    """Time that one pipeline spent, and that several have gained from."""

    seconds: float
    users: list[int]
    """The first is the one that spent it."""


@dataclass
class _Prefix:
    """What is known of one step on one fold, after the same earlier steps."""

    state: dict[str, Any] | None = None
    source: Any = None
    """Where its input came from: the fold, or a shared step's work. Otherwise, a copy of it."""
    output: Any = None
    transforms: list[tuple[Any, Any]] = field(default_factory=list)
    work: dict[str, Work] = field(default_factory=dict)
    size: int = 0


class Prefixes:
    """Keeps fitted steps and their outputs for as long as a pipeline to come has use for them."""

    def __init__(self, wanted: Iterable[Sequence[Hashable]], most_bytes: float) -> None:
        self._uses_left = Counter(key for keys in wanted for key in keys)
        self._kept: dict[Hashable, _Prefix] = {}
        self._most_bytes = most_bytes
        self.work: list[tuple[str, Work]] = []
        """What was shared, under "fit" or "score"."""

    @contextlib.contextmanager
    def shared_with(self, pipeline: Any, keys: Sequence[Hashable], user: int) -> Iterator[None]:
        """Share steps with the pipeline's next ``fit``, and then with its predictions."""
        self._user = user
        try:
            with contextlib.ExitStack() as self._undo:
                if any(key in self._kept or self._uses_left[key] > 1 for key in keys):
                    fit = partial(self._fit_pipeline, pipeline, keys)
                    self._undo.enter_context(intercepted(pipeline, "fit", fit))
                yield
        finally:
            self._uses_left.subtract(keys)
            for key in keys:
                if not self._uses_left[key]:
                    self._kept.pop(key, None)

    def _fit_pipeline(
        self, pipeline: Any, keys: Sequence[Hashable], fit: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        self._draws = global_draws()
        self._source: Any = _FOLD
        steps = _earlier_steps(pipeline)
        with contextlib.ExitStack() as stack:
            for key, step in zip(keys, steps, strict=True):
                if key not in self._kept and self._uses_left[key] > 1 and self._has_room():
                    self._kept[key] = _Prefix()
                name = next(filter(partial(hasattr, step), _FITS))
                call = partial(self._fit_step, key, step, name)
                stack.enter_context(intercepted(step, name, call))
            result = fit(*args, **kwargs)
        # With memory=, the pipeline has put fitted clones from its own cache in the steps' place.
        for key, before, step in zip(keys, steps, _earlier_steps(pipeline), strict=True):
            if step is not before and key in self._kept and global_draws() == self._draws:
                self._share_transforms(self._kept[key], step)
        return result

    def _fit_step(
        self, key: Hashable, step: Any, name: str, fit: Any, X: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        call, prefix = partial(fit, X, *args, **kwargs), self._kept.get(key)
        source, self._source = self._source or X, None
        if prefix is None or global_draws() != self._draws:  # then X is this pipeline's own draw
            return call()
        if prefix.state is not None and are_equal(prefix.source, source):
            vars(step).update(_with_own_generators(prefix.state))
            prefix.work["fit"].users.append(self._user)
            output = step if name == "fit" else copy.deepcopy(prefix.output)
        elif "fit" in prefix.work or not is_comparable(X):  # it has proved unfit to replay
            return call()
        else:
            output, prefix.work["fit"], is_pure = self._watch(call, X)
            if not (is_pure and (name == "fit" or is_comparable(output))):
                return output
            prefix.state = _with_own_generators(_state(step))
            prefix.source = copy.deepcopy(X) if source is X else source
            if name != "fit":
                prefix.output = copy.deepcopy(output)  # since the next step may write into it
                prefix.size += size_in_bytes(output[0] if name == "fit_resample" else output)
            self.work.append(("fit", prefix.work["fit"]))
        self._source = prefix.work["fit"]
        self._share_transforms(prefix, step)
        return output

    def _share_transforms(self, prefix: _Prefix, step: Any) -> None:
        is_method = inspect.isfunction(inspect.getattr_static(step, "transform", None))
        if is_method and "transform" not in vars(step):
            call = partial(self._transform, prefix, step, step.transform, _state(step))
            vars(step)["transform"] = _Transform(step, call)
            self._undo.callback(vars(step).pop, "transform", None)

    def _transform(
        self, prefix: _Prefix, step: Any, transform: Any, fitted: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if kwargs or len(args) != 1 or not (is_comparable(args[0]) and _is_as(step, fitted)):
            return transform(*args, **kwargs)
        for place, (X, output) in enumerate(prefix.transforms):
            if are_equal(X, args[0]):
                if not place and self._user not in prefix.work["score"].users:
                    prefix.work["score"].users.append(self._user)
                return copy.deepcopy(output)
        if len(prefix.transforms) == _MOST_TRANSFORMS:
            return transform(*args)
        generators = [value for value in fitted.values() if isinstance(value, _GENERATORS)]
        draws = pickle.dumps(generators)
        output, work, is_pure = self._watch(partial(transform, *args), args[0])
        is_pure = is_pure and _is_as(step, fitted) and draws == pickle.dumps(generators)
        if is_pure and is_comparable(output):
            prefix.transforms.append(copy.deepcopy((args[0], output)))
            prefix.size += size_in_bytes(args[0]) + size_in_bytes(output)
            if prefix.work.setdefault("score", work) is work:
                self.work.append(("score" if hasattr(step, "fit_transform") else "fit", work))
        return output

    def _watch(self, call: Callable[[], Any], X: Any) -> tuple[Any, Work, bool]:
        """Return a call's output and time, and whether a copy of that output can stand for it."""
        before, draws, start = copy.deepcopy(X), global_draws(), time.perf_counter()
        output = call()
        work = Work(time.perf_counter() - start, [self._user])
        are_arrays = isinstance(X, np.ndarray) and isinstance(output, np.ndarray)
        is_view = output is X or (are_arrays and np.may_share_memory(X, output))
        return output, work, not is_view and draws == global_draws() and are_equal(before, X)

    def _has_room(self) -> bool:
        return sum(prefix.size for prefix in self._kept.values()) < self._most_bytes


class _Transform:
    """Stands for a step's ``transform``. A pickle or copy of the step gets the real one."""

    def __init__(self, step: Any, call: Callable[..., Any]) -> None:
        self._step, self._call = step, call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._step, "transform")


def _leaves(estimator: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the steps in the order in which they run, with nested pipelines opened."""
    is_known = isinstance(estimator, Pipeline) and all(
        getattr(type(estimator), name).__module__ in _KNOWN_PIPELINES
        for name in ("fit", "_fit", "fit_transform", "_iter")
    )
    try:
        steps = [(name, step) for name, step in estimator.steps] if is_known else []
    except (TypeError, ValueError):
        steps = []  # its own fit words the error
    if not steps:
        yield path, estimator
    for name, step in steps:
        yield from _leaves(step, (*path, name))


def _earlier_steps(pipeline: Any) -> list[Any]:
    return [step for _, step in list(_leaves(pipeline))[:-1] if _can_intercept(step)]


def _can_intercept(step: Any) -> bool:
    # A frozen step is not cloned, so it is the user's own object.
    is_own = hasattr(step, "__dict__") and not isinstance(step, type | FrozenEstimator)
    return is_own and hasattr(step, "fit") and vars(step).keys().isdisjoint(_FITS)


def _state(step: Any) -> dict[str, Any]:
    skipped = ("transform", "_skl_callbacks", "_parent_callback_ctx")
    return {name: value for name, value in vars(step).items() if name not in skipped}


def _is_as(step: Any, state: dict[str, Any]) -> bool:
    """Whether no attribute has been set since, as by a scorer that refits the step."""
    now = _state(step)
    return now.keys() == state.keys() and all(now[name] is state[name] for name in now)


def _with_own_generators(state: dict[str, Any]) -> dict[str, Any]:
    return state | copy.deepcopy({k: v for k, v in state.items() if isinstance(v, _GENERATORS)})
