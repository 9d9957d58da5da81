"""The fit of histogram gradient boosting."""

import contextlib
import copy
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils import check_array

from scrygpu._algorithms.trees import booster
from scrygpu._compat.private import common
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import copy_with, fitting, lending_state, note_download, on_host, run
from scrygpu._compat.trees.iterations import fit_on_gpu, limits_of
from scrygpu._compat.trees.preparation import NAMES, fit_by_sklearn, iterations_done
from scrygpu._compat.trees.progress import follow_sklearn
from scrygpu._dispatch.route import Route, refusal

# Placement cannot know when early stopping will end a fit, so it counts on no more than this.
_ITERATIONS_COUNTED_ON = 100
_SAMPLED_ROWS, _SAMPLED_FEATURES = 512, 16


def fit(estimator: Any, **given: Any) -> None:
    """Fit the trees. The route is chosen first, so that the data is binned only on that route."""
    reporter = Reporter(estimator, given["X"], given["y"], given["sample_weight"])
    with fitting(estimator) as e, reporter.reporting(e, max(0, e.max_iter - iterations_done(e))):
        data = {name: on_host(value) for name, value in given.items()}

        def serve(device: Any) -> Any:
            note_download(given["X"], "X is binned on the CPU")
            # Scorers are called with the user's own object, and may keep a reference to it.
            with lending_state(_working_copy(e), estimator) as model:
                reporter.restart(e)
                if device.is_gpu:
                    fit_on_gpu(device, model, data, reporter)
                elif (reporter.has_callbacks or reporter.has_logged) and not NAMES.missing:
                    follow_sklearn(model, data, reporter)
                else:
                    fit_by_sklearn(model, data)
                return vars(model)

        reason = NAMES.missing or _unsupported(e)
        costs = booster.Costs() if reason else _costs(e, data["X"], data["y"])
        routes = [
            Route("gpu", costs.on_gpu, serve, "", refusal(reason), lambda _: _obstacle(e, data)),
            Route("sklearn", costs.by_sklearn, serve, "scikit-learn"),
        ]
        state = run(e, "fit", routes, spent_seconds=costs.binning_seconds)
        # scikit-learn's scoring leaves a bound method here, which would tie copies to this object.
        state.pop("_raw_predict", None)
        e.__dict__ = state | {"device_": e.device_}


def _working_copy(e: Any) -> Any:
    """Copy the estimator, and what a warm start changes in place: its trees and its generator."""
    private = {name: value for name, value in vars(e).items() if name.startswith("_")}
    trees = {name: x.copy() for name, x in private.items() if name == "_predictors"}
    generators = {k: copy.deepcopy(x) for k, x in private.items() if type(x) is np.random.Generator}
    return copy_with(e, **trees, **generators)


def _unsupported(e: Any) -> str | None:
    """Name a parameter that has no kernel."""
    if not (isinstance(e.loss, str) and e.loss in booster.LOSSES):
        return f"loss={e.loss!r} is CPU-only; the default loss can use the GPU"
    if e.interaction_cst is not None:
        return "interaction_cst is CPU-only; leave it out to use the GPU"
    signs = e.monotonic_cst
    if signs is not None and np.any(list(signs.values()) if isinstance(signs, dict) else signs):
        return "monotonic_cst is CPU-only; leave it out to use the GPU"
    return None


def _costs(e: Any, X: Any, y: Any) -> booster.Costs:
    """Estimate a fit from a sample of its unchecked input. Errors are left for the fit to word."""
    if issparse(X):
        return booster.Costs()
    try:
        rows = common.count_rows(X)
        picked = np.arange(min(rows, _SAMPLED_ROWS))
        if rows > _SAMPLED_ROWS:
            picked = np.random.default_rng(0).integers(rows, size=_SAMPLED_ROWS)
        sample = np.asarray(common.pick_rows(X, picked))
        _, features = sample.shape
        columns = sample.T[:: max(1, features // _SAMPLED_FEATURES)].tolist()
        bins = sum(min(len(set(column)), e.max_bins) for column in columns) / len(columns)
        classes = len(np.unique(common.pick_rows(y, picked))) if is_classifier(e) else 1
    except (ValueError, TypeError, LookupError, ZeroDivisionError):
        return booster.Costs()
    iterations = max(1, e.max_iter - iterations_done(e))
    if rows > 10_000 if e.early_stopping == "auto" else e.early_stopping:
        iterations, held_out = min(iterations, _ITERATIONS_COUNTED_ON), e.validation_fraction or 0
        rows -= int(held_out * rows) if held_out < 1 else held_out
    shape, outputs = (max(1, rows), features), classes if classes > 2 else 1
    leaves = limits_of(e, shape[0]).leaves
    return booster.costs(shape, e.max_bins + 1, bins, leaves, outputs, iterations)


def _obstacle(e: Any, data: dict[str, Any]) -> str | None:
    """Look for the booster's objections to the input as it came, to spare a binning in vain."""
    as_floats = partial(check_array, ensure_2d=False, dtype=np.float64)
    with contextlib.suppress(ValueError, TypeError, IndexError):
        weights = None if data["sample_weight"] is None else as_floats(data["sample_weight"])
        y = None if is_classifier(e) else as_floats(data["y"]).ravel()
        return booster.obstacle(e.loss, y, weights)
    return None
