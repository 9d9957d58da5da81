"""Joins the rows of a search's folds, so that they can share one kernel matrix."""

from collections.abc import Sequence

import numpy as np

from scrygpu._compat.shared_fit import Fit, grouped
from scrygpu._runtime.program import HostArray


def rows_key(fit: Fit, kernel: object) -> int | None:
    """Is equal for fits whose rows can be joined. A precomputed kernel is one fold's own."""
    numbers = fit.train.numbers
    if numbers is None or kernel == "precomputed" or np.bincount(numbers).max(initial=0) > 1:
        return id(fit.train)
    return None


def joined(fits: Sequence[Fit], matrices: Sequence[HostArray]) -> tuple[HostArray, list[HostArray]]:
    """Return the rows of all the fits' checked ``matrices``, and where each fit's own lie."""
    folds = grouped(range(len(fits)), lambda number: id(fits[number].train))
    if len(folds) == 1:
        return matrices[0], [np.arange(len(matrices[0]))] * len(fits)
    numbers = [np.asarray(fits[same[0]].train.numbers) for same in folds]
    every = np.unique(np.concatenate(numbers))
    X, places = np.empty((len(every), matrices[0].shape[1])), dict[int, HostArray]()
    for same, own in zip(folds, numbers, strict=True):
        places |= dict.fromkeys(same, np.searchsorted(every, own))
        X[places[same[0]]] = matrices[same[0]]
    return X, [places[number] for number in range(len(fits))]
