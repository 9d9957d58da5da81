"""A search's forests share each fold's ranks, and those that differ in size share their trees."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from scrygpu._compat.forest.fit import fit as fit_forest
from scrygpu._compat.forest.growing import Shared
from scrygpu._compat.progress import has_callbacks
from scrygpu._compat.shared_fit import Family, Fit, data_shape, grouped, shared_by, value_key

_NOT_OF_THE_TREES = {"n_estimators", "oob_score", "n_jobs", "warm_start"}
# A row adds up to two nodes to a tree, of 64 bytes and a value or a few.
_BYTES_FOR_A_ROW = 160


def _key(estimator: Any) -> Hashable | None:
    """A watched forest must grow each of its trees."""
    return None if has_callbacks(estimator) or np.any(estimator.verbose) else ()


def _trees_key(estimator: Any) -> Hashable:
    params = estimator.get_params(deep=False)
    if isinstance(params.get("random_state"), np.random.RandomState):
        params["random_state"] = params["random_state"].get_state(legacy=False)
    return tuple((k, value_key(v)) for k, v in params.items() if k not in _NOT_OF_THE_TREES)


def _size(fit: Fit) -> int:
    count = fit.estimator.n_estimators
    return int(count) if isinstance(count, Integral) else 0


def _fit_together(fits: Sequence[Fit]) -> None:
    for group in grouped(fits, lambda fit: (id(fit.train), _trees_key(fit.estimator))):
        shared = Shared(group[0].fold_cache.setdefault("ranks", {}))
        with shared_by(group):
            for fit in sorted(group, key=_size, reverse=True):
                before = fit.seconds["fit"]
                with fit.alone():
                    fit_forest(fit.estimator, fit.train.X, fit.y, **fit.params, shared=shared)
                fit.seconds["fit"] = before  # the group's time is shared out instead


def _footprint(fit: Fit) -> float:
    return _size(fit) * data_shape(fit)[0] * _BYTES_FOR_A_ROW


FORESTS = Family(_key, _fit_together, joins_folds=False, footprint=_footprint, model_key=_trees_key)
