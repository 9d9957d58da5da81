"""Runs scikit-learn's own fit of a forest, and takes over the tasks that it has for joblib.

That fit checks the input, weighs the classes, draws the seeds and scores out of bag, and each task
draws a tree's bootstrap sample. All of it differs between versions, so none of it is repeated here.
"""

import inspect
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from scrygpu._compat.forest.trees import KINDS, NAMES
from scrygpu._compat.steps import copy_with, plain_class
from scrygpu._runtime.program import HostArray

_SEEDS = np.iinfo(np.int32).max


class Sample(NamedTuple):
    """The checked input that a tree is fitted on."""

    X: Any
    y: HostArray
    """(rows, outputs) float64. Classes are numbered from zero."""
    weights: HostArray | None


class Task(NamedTuple):
    """A call that fits the tree which is its first argument."""

    call: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tree(self) -> Any:
        return self.args[0]

    def sample(self, *, logs: bool = False) -> Sample:
        """Run the task up to the tree's fit, and return what that would get."""
        found = []

        def note(X: Any, y: Any, sample_weight: Any = None, **_: Any) -> None:
            weights = None if sample_weight is None else np.ascontiguousarray(sample_weight, float)
            found.append(Sample(X, y, weights))

        stand_in = copy_with(self.tree, _fit=note)
        # The wrapper sets warning filters, which is not safe on threads.
        call = getattr(self.call, "function", self.call)
        call(stand_in, *self.args[1:], **self.kwargs | ({} if logs else {"verbose": 0}))
        return found[0]


Grower = Callable[[list[Task], dict[str, Any]], list[Any]]
"""Takes the tasks and the options of their ``Parallel``, and returns the fitted trees."""


def fit_by_sklearn(e: Any, grower: Grower, *data: Any) -> None:
    """Fit a working copy whose parameters have been checked, with ``grower`` for joblib."""

    def parallel(**options: Any) -> Callable[[Iterable[Any]], list[Any]]:
        def run(tasks: Iterable[Any]) -> list[Any]:
            vars(e).pop("_make_estimator", None)
            return grower([Task(*task) for task in tasks], options)

        return run

    # A function of the same code with globals of its own, so that no other fit is affected.
    plain = inspect.unwrap(plain_class(type(e)).fit)
    names = plain.__globals__ | {"Parallel": parallel}
    fit = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
    fit.__kwdefaults__ = plain.__kwdefaults__
    if type(e)._make_estimator is NAMES._make_estimator:
        e._make_estimator = _tree_maker(e)
    with config_context(skip_parameter_validation=True):
        NAMES.fit_context(prefer_skip_nested_validation=True)(fit)(e, *data)
    vars(e).pop("_make_estimator", None)


def _tree_maker(e: Any) -> Callable[..., Any]:
    """Copy the first tree for the others, since a clone takes longer than a small tree's fit."""
    made: list[Any] = []

    def make(append: bool, random_state: np.random.RandomState) -> Any:
        if made:
            return copy_with(made[0], random_state=random_state.randint(_SEEDS))
        tree = NAMES._make_estimator(e, append, random_state)
        if not append and type(tree) in KINDS:
            made.append(tree)
        return tree

    return make
