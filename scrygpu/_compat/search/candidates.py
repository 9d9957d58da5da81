"""Finds out which work a candidate can share, and with whom."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from scrygpu._compat import side_table
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.search.global_seed import may_draw
from scrygpu._compat.search.prefixes import prefix_keys
from scrygpu._compat.shared_fit import Family, value_key
from scrygpu._compat.steps import copy_with, plain_integers


class Sharing(NamedTuple):
    """What a candidate can share with others."""

    preparation: Hashable
    """Is equal for candidates whose last steps get the same data on each fold."""
    work: tuple[type, Hashable]
    """Is equal for candidates whose last steps can share work."""
    has_earlier_steps: bool
    joins_folds: bool
    may_draw: bool
    """Whether any of its steps may draw from NumPy's global generator."""
    model: Hashable | None
    """Its family's ``model_key``, if that has one."""


def sharing_of(
    estimator: Any, parameters: dict[str, Any]
) -> tuple[Sharing | None, tuple[Hashable, ...]]:
    """Return what a candidate's last step can share, if anything, and its earlier steps' keys."""
    if not (isinstance(estimator, Pipeline) or family_of(estimator)):
        return None, ()
    candidate = configured(clone(estimator), parameters)
    return _sharing_of_last_step(candidate, parameters), prefix_keys(candidate, parameters)


def _sharing_of_last_step(candidate: Any, parameters: dict[str, Any]) -> Sharing | None:
    last, path = last_step(candidate)
    family = family_of(last)
    if family and (ours := replacement_of(last)):
        last = copy_with(last)
        last.__class__ = ours
    if family is None or (key := family.key(last)) is None:
        return None
    preparation: list[Hashable] = []
    for name, value in sorted(parameters.items()):
        # Under routing, the estimator that ends the pipeline decides which metadata it gets.
        swaps_last = name == "__".join(path) and sklearn.get_config()["enable_metadata_routing"]
        if swaps_last or name.split("__")[: len(path)] != path:
            preparation.append((name, value_key(value)))
    return Sharing(
        (get_tags(candidate).input_tags.pairwise, *preparation),
        (type(last), key),
        any(len(pipeline.steps) > 1 for pipeline in pipelines_in(candidate)),
        family.joins_folds,
        may_draw(candidate),
        family.model_key(last) if family.model_key else None,
    )


def configured(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Set a candidate's parameters, with Python's integers for NumPy's in a step that shares."""
    last = last_step(estimator.set_params(**clone(parameters, safe=False)))[0]
    if family_of(last):
        vars(last).update({name: plain_integers(value) for name, value in vars(last).items()})
    return estimator


def family_of(estimator: Any) -> Family | None:
    """Return how an estimator shares fits. A subclass that changes any behaviour does not."""
    for kind in (replacement_of(estimator) or type(estimator)).__mro__:
        if kind.__name__ in REGISTRY and kind.__module__.startswith("scrygpu."):
            return getattr(kind, "_shared_fits", None)
        methods = (name for name, value in vars(kind).items() if hasattr(type(value), "__get__"))
        if any(name != "__init__" and not name.endswith("_request") for name in methods):
            break
    return None


def replacement_of(estimator: Any) -> Any:
    """Return our class for one of scikit-learn's own estimators, if accel is routing those."""
    kind = type(estimator)
    is_listed = kind.__name__ in REGISTRY and kind.__module__.startswith("sklearn.")
    if side_table.is_enabled() and is_listed:
        return REGISTRY[kind.__name__].ours
    return None


def pipelines_in(estimator: Any) -> list[Pipeline]:
    """Return the estimator and its last steps, for as long as those are plain pipelines."""
    found = []
    while type(estimator) is Pipeline and not getattr(estimator, "_skl_callbacks", None):
        try:
            _, following = estimator.steps[-1]
        except (TypeError, ValueError, LookupError):
            break  # its own fit words the error
        found.append(estimator)
        estimator = following
    return found


def last_step(estimator: Any) -> tuple[Any, list[str]]:
    """Return the estimator that predicts, and the names of the steps that lead to it."""
    ends = [pipeline.steps[-1] for pipeline in pipelines_in(estimator)]
    return ends[-1][1] if ends else estimator, [name for name, _ in ends]
