"""Finds out which work a candidate can share, and with whom."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from scrygpu._compat.least_squares.together import RIDGES
from scrygpu._compat.legacy import has_callbacks
from scrygpu._compat.mlp.together import NETWORKS
from scrygpu._compat.neighbors.together import NEIGHBORS
from scrygpu._compat.shared_fit import Family, value_key
from scrygpu.linear_model import Ridge
from scrygpu.neighbors import KNeighborsClassifier, KNeighborsRegressor
from scrygpu.neural_network import MLPClassifier, MLPRegressor

_FAMILIES = {
    MLPClassifier: NETWORKS,
    MLPRegressor: NETWORKS,
    KNeighborsClassifier: NEIGHBORS,
    KNeighborsRegressor: NEIGHBORS,
    Ridge: RIDGES,
}


class Sharing(NamedTuple):
    """Candidates of equal ``preparation`` give their last steps the same data on each fold."""

    preparation: Hashable
    work: tuple[type, Hashable]
    """Is equal for candidates whose last steps can share work."""
    has_earlier_steps: bool
    joins_folds: bool


def sharing_of(estimator: Any, parameters: dict[str, Any]) -> Sharing | None:
    """Return None for a candidate that takes scikit-learn's route."""
    if not any(family_of(last_step(x)[0]) for x in (estimator, *parameters.values())):
        return None
    candidate = clone(estimator).set_params(**clone(parameters, safe=False))
    last, path = last_step(candidate)
    family = family_of(last)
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
    )


def family_of(estimator: Any) -> Family | None:
    """A subclass belongs to its parent's family, unless it changes any behaviour."""
    for kind in type(estimator).__mro__:
        if kind in _FAMILIES:
            return _FAMILIES[kind]
        methods = (name for name, value in vars(kind).items() if hasattr(type(value), "__get__"))
        if any(name != "__init__" and not name.endswith("_request") for name in methods):
            break
    return None


def pipelines_in(estimator: Any) -> list[Pipeline]:
    """The estimator and its last steps, for as long as those are plain pipelines."""
    found = []
    while type(estimator) is Pipeline and not has_callbacks(estimator):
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
