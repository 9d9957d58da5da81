"""Gives scikit-learn's fit its own thresholds and bins, sooner."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from scrygpu._algorithms.trees import binning
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames, common
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.program import HostArray

NAMES = PrivateNames(
    find_thresholds="ensemble._hist_gradient_boosting.binning:_find_binning_thresholds",
    bin_data="ensemble:HistGradientBoostingRegressor._bin_data",
)
# The rules differ by version, so a later one keeps its own code until it has been compared.
_LAST_KNOWN = (1, 10)
# From 1.9 on, weights count, the quantiles are averaged, and rows are drawn with replacement.
_WEIGHS = SKLEARN_VERSION >= (1, 9)
# scikit-learn caps thresholds here, and its arithmetic overflows not far beyond.
_HUGE = 1e300
# Its search gains from every thread, and NumPy's lookups only from the first few.
_MOST_THREADS = 4 if SKLEARN_VERSION >= (1, 10) else 16
_THREADED_CELLS = 2**18


@contextlib.contextmanager
def quick_binning(model: Any) -> Iterator[None]:
    """Have a fit of ``model`` bin by our methods. The mapper that it keeps is scikit-learn's."""
    if SKLEARN_VERSION > _LAST_KNOWN or NAMES.missing:
        yield
        return
    before = vars(model).get("_bin_data")
    model._bin_data = partial(_bin_data, model, model._bin_data)
    try:
        yield
    finally:
        del model._bin_data
        if before:
            model._bin_data = before


def _bin_data(model: Any, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    mapper = model._bin_mapper
    mapper.fit_transform = partial(fit_transform, mapper)
    mapper.transform = partial(_transform, mapper, by_rows=True)
    try:
        return method(*args, **kwargs)
    finally:
        del mapper.fit_transform, mapper.transform


def fit_transform(mapper: Any, X: HostArray, sample_weight: HostArray | None = None) -> HostArray:
    """Do as the mapper's own method does, given a checked float64 table."""
    rows, width = _subsample(mapper, len(X), sample_weight), X.shape[1]
    weights = sample_weight if rows is None else None
    quantiles = binning.Quantiles(mapper.n_bins - 1, averaged=_WEIGHS)
    categories = mapper.known_categories or [None] * width

    def thresholds_of(group: slice) -> list[HostArray]:
        found = []
        for column, known in zip(
            binning.columns_of(X, group, rows), categories[group], strict=True
        ):
            if known is not None:
                found.append(known)
            elif weights is None:
                found.append(_thresholds(column, quantiles))
            else:
                found.append(_weighted_thresholds(column, weights, quantiles))
        return found

    groups = binning.feature_groups(width)
    # On short columns, threads would only take turns with the GIL.
    is_large = len(X) >= binning.LOOKUP_ROWS and X.size >= _THREADED_CELLS
    found = parallel_map(thresholds_of, groups) if is_large else map(thresholds_of, groups)
    mapper.is_categorical_ = np.array([own is not None for own in categories], np.uint8)
    mapper.missing_values_bin_idx_ = mapper.n_bins - 1
    mapper.bin_thresholds_ = [own for group in found for own in group]
    counts = np.array([len(own) for own in mapper.bin_thresholds_], np.uint32)
    mapper.n_bins_non_missing_ = counts + (1 - mapper.is_categorical_)
    return _transform(mapper, X)


def _subsample(mapper: Any, rows: int, weights: HostArray | None) -> HostArray | None:
    """Draw the rows from which a long table's thresholds are found."""
    if mapper.subsample is None or rows <= mapper.subsample:
        return None
    chances = None if weights is None else weights / weights.sum()
    generator = check_random_state(mapper.random_state)
    return np.sort(generator.choice(rows, mapper.subsample, replace=_WEIGHS, p=chances))


def _thresholds(column: HostArray, quantiles: binning.Quantiles) -> HostArray:
    missing = np.isnan(column)
    values = column.compress(~missing) if missing.any() else column
    if not _are_ordinary(values):
        return np.asarray(NAMES.find_thresholds(column, quantiles.bins))
    between = quantiles.midpoints(values)
    return quantiles.of(values) if between is None else between


def _weighted_thresholds(
    column: HostArray, all_weights: HostArray, quantiles: binning.Quantiles
) -> HostArray:
    counted = ~np.isnan(column) & (all_weights != 0)
    values, weights = column[counted], all_weights[counted]
    if not (_are_ordinary(values) and 1 / _HUGE < weights.min() <= weights.max() < _HUGE):
        return np.asarray(NAMES.find_thresholds(column, quantiles.bins, all_weights))
    if (between := quantiles.midpoints(values)) is not None:
        return between
    # The order of tied values decides how their weights' sum rounds, and 1.9 sorts them twice.
    order = values.argsort()
    values, weights = values[order], weights[order]
    if SKLEARN_VERSION < (1, 10):
        weights = weights[values.argsort()]
    return quantiles.weighted(values, weights)


def _are_ordinary(values: HostArray) -> bool:
    """Whether the values can give no infinite or NaN threshold, which versions treat apart."""
    return bool(len(values) and values.min() > -_HUGE and values.max() < _HUGE)


def _transform(mapper: Any, X: HostArray, *, by_rows: bool = False) -> HostArray:
    thresholds = mapper.bin_thresholds_
    pays = len(X) >= binning.LOOKUP_ROWS and common.openmp_threads() <= _MOST_THREADS
    # Among thresholds that are NaN, a value's bin depends on the path of the search.
    if pays and all((own[:1] <= own).all() and (own[:-1] <= own[1:]).all() for own in thresholds):
        return binning.bin_table(X, thresholds, mapper.missing_values_bin_idx_, by_rows=by_rows)
    return np.asarray(type(mapper).transform(mapper, X))
