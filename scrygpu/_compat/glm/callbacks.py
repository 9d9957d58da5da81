"""Calls the hooks of callbacks as ``LogisticRegression.fit`` does, from scikit-learn 1.9 on."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from scrygpu._algorithms.glm.logistic import Report
from scrygpu._compat.fitted_floats import result_dtype
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames
from scrygpu._runtime.program import HostArray

_ROUTED = SKLEARN_VERSION >= (1, 10)
_ESTIMATOR = "linear_model:LogisticRegression"

private = PrivateNames(
    managed="callback._callback_support:callback_management_context",
    begin=f"{_ESTIMATOR}._init_callback_context",
    **{"unrouted": f"{_ESTIMATOR}._get_manual_callback_params"} if _ROUTED else {},
)


@contextlib.contextmanager
def reporting(
    e: Any, X: Any, y: HostArray, sample_weight: Any, weights: Any, start: HostArray
) -> Iterator[Report]:
    """Yield the function to call after each iteration. ``weights`` include the classes'."""
    outer = {"estimator": e, "X": X, "y": y}
    inner = outer | {"y": np.searchsorted(e.classes_, y).astype(float)} if _ROUTED else outer
    whole, each = _metadata(e, weights if _ROUTED else sample_weight), _metadata(e, weights)
    task: Any = None

    def details(parameters: HostArray) -> dict[str, Any]:
        values = parameters.astype(result_dtype(X))
        fitted = {"coef_": values[:-1].T, "intercept_": values[-1]}
        return inner | {"reconstruction_attributes": fitted}

    def report(parameters: HostArray) -> bool:
        nonlocal task
        stop = task and task.call_on_fit_task_end(**details(parameters), metadata=each[1])
        task = None if stop and _ROUTED else context.subcontext(task_name="lbfgs-iter")
        if task:
            task.call_on_fit_task_begin(**details(parameters), metadata=each[0])
        return task is None

    with private.managed(e):
        context = private.begin(e, max_subtasks=max(e.max_iter, 1) + 1)
        context.call_on_fit_task_begin(**outer, metadata=whole[0])
        report(start)
        yield report
        if task:
            task.call_on_fit_task_end(estimator=e)
        context.call_on_fit_task_end(**outer, metadata=whole[1], reconstruction_attributes={})


def _metadata(e: Any, weights: Any) -> list[Any]:
    """Return what goes to the hooks at a task's beginning, and at its end."""
    if not _ROUTED:
        return [None if weights is None else {"sample_weight": weights}] * 2
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(e, "fit", sample_weight=weights).callback
    else:
        routed = private.unrouted(e, weights)
    return [routed["on_fit_task_begin"], routed["on_fit_task_end"]]
