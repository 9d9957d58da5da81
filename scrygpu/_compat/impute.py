"""The steps of ``KNNImputer``."""

from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.impute.gpu_scan import gpu_problem
from scrygpu._algorithms.impute.imputation import costs, impute
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import (
    fitted,
    fitting,
    leave_to_sklearn,
    note_download,
    on_host,
    plain_class,
    run,
    why_sklearn,
)
from scrygpu._dispatch.route import Route, gpu_or_cpu, no_gpu, refusal
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Device, HostArray

_names = PrivateNames(
    get_mask="utils._mask:_get_mask",
    is_nan="utils._missing:is_scalar_nan",
    indicate="impute._base:_BaseImputer._transform_indicator",
    append_indicator="impute._base:_BaseImputer._concatenate_indicator",
)
_FLOATS = (np.float64, np.float32, np.float16)
_ONLY_STORES = "the fit only stores the rows; nothing to change"
_MEASURED = "donors are measured in float64"
_NO_GAPS = "no value is missing; nothing to change"
_NO_GAIN = "most rows are neighbours, so a search gains nothing; lower n_neighbors to use the GPU"
# Measuring and ranking a donor takes as long as scikit-learn spends on this many rows.
_ROWS_PER_DONOR = 16
_FEW_DONORS = 128

Estimator = TypeVar("Estimator")


def fit(estimator: Estimator, X: Any, y: Any) -> Estimator:
    """Store the rows. A GPU that is asked for is opened now, so that a missing one is an error."""
    with fitting(estimator) as e:

        def store(_: Device) -> None:
            plain_class(type(e)).fit(e, on_host(X), y)
            note_download(X, _MEASURED)

        run(e, "fit", gpu_or_cpu(Cost(), store, refusal=refusal(slower=_ONLY_STORES)))
    return estimator


def transform(estimator: Any, original: Any) -> Any:
    e, given = fitted(estimator), on_host(original)
    if reason := _why_sklearn(e):
        # Without scikit-learn's wrapper for set_output, which is around this call already.
        method = plain_class(type(e)).transform
        plain = getattr(method, "__wrapped__", method)
        return leave_to_sklearn(e, "transform", reason, lambda: plain(e, given))
    X = validate_data(
        e,
        given,
        reset=False,
        dtype=_FLOATS,
        copy=e.copy,
        force_writeable=True,
        ensure_all_finite="allow-nan" if _names.is_nan(e.missing_values) else True,
    )
    missing, valid = _names.get_mask(X, e.missing_values), e._valid_mask
    indicator = _names.indicate(e, missing)
    rows = np.flatnonzero((missing & valid).any(axis=1))
    if len(rows):
        places = np.ix_(rows, valid)
        X[places] = _filled(e, np.where(missing[places], np.nan, X[places]), original)
    else:
        run(e, "transform", [no_gpu(float64=_NO_GAPS), Route("cpu", Cost(), lambda _: None)])
    if e.keep_empty_features:
        X[:, ~valid] = 0
    return _names.append_indicator(e, X if e.keep_empty_features else X[:, valid], indicator)


def _why_sklearn(e: Any) -> str | None:
    if e.metric != "nan_euclidean":
        return "a metric of your own is CPU-only; metric='nan_euclidean' can use the GPU"
    if reason := why_sklearn(_names):
        return reason
    rows = len(e._fit_X)
    return _NO_GAIN if min(e.n_neighbors, rows) > max(_FEW_DONORS, rows / _ROWS_PER_DONOR) else None


def _filled(e: Any, queries: HostArray, original: Any) -> HostArray:
    k, valid = min(e.n_neighbors, len(e._fit_X)), e._valid_mask

    def fill(device: Device) -> HostArray:
        note_download(original, _MEASURED)
        table = np.where(e._mask_fit_X, np.nan, e._fit_X)
        table = np.ascontiguousarray(table if valid.all() else table[:, valid])
        return impute(device, table, queries, k, e.weights, len(valid))

    count, width = queries.shape
    on_gpu, on_cpu = costs(count, int(np.isnan(queries).sum()), len(e._fit_X), width, k)
    routes = [
        Route("gpu", on_gpu, fill, refusal=refusal(gpu_problem(width, k))),
        Route("cpu", on_cpu, fill),
    ]
    return run(e, "transform", routes)
