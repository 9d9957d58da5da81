"""The answers of a fitted SVC or SVR. scikit-learn checks the input and shapes the result."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from scrygpu._algorithms.svm import answers, calibration, costs
from scrygpu._algorithms.svm.expansion import Expansion
from scrygpu._compat.steps import (
    copy_with,
    fitted,
    leave_to_sklearn,
    note_download,
    on_host,
    plain_class,
    run,
)
from scrygpu._compat.svm.private import kernel_of, why_plain
from scrygpu._dispatch.route import SPARSE, Route, by_sklearn, refusal, stays_as_it_is
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.profile import running_op
from scrygpu._runtime.program import HostArray

_READS_ONCE = "this kernel reads X only once, which the CPU does sooner; nothing to change"
_NO_VECTORS = "the model has no support vectors; nothing to change"
_STEPS = ("_dense_predict", "_dense_decision_function", "_dense_predict_proba")
_COUPLED_VALUES = 2**20


def answer(estimator: Any, method: str, X: Any) -> Any:
    """Answer ``predict``, ``decision_function`` or ``predict_proba``."""
    e, plain = fitted(estimator), getattr(plain_class(type(estimator)), method)
    if _is_under_way(e):
        return plain(e, X)
    if reason := why_plain(e, X) or (SPARSE if e._sparse else None):
        return leave_to_sklearn(e, method, reason, lambda: plain(e, on_host(X)))
    note_download(X, "its rows are centred on the CPU")
    steps = {step: partial(_serve, e, method, step, X) for step in _STEPS}
    return plain(copy_with(e, **steps), on_host(X))


def model_of(e: Any) -> answers.Model:
    kernel = kernel_of(e)
    vectors = e.support_ if kernel.name == "precomputed" else e.support_vectors_
    counts = e._n_support if is_classifier(e) else [len(vectors)]
    weights, edges = np.asarray(e._dual_coef_), np.cumsum([0, *counts])
    outputs = max(1, len(counts) * (len(counts) - 1) // 2)
    wanted = (max(1, len(counts) - 1), len(vectors)), (outputs,), len(vectors)
    if (weights.shape, np.shape(e._intercept_), edges[-1]) != wanted:
        raise ValueError(f"The fitted attributes of this {type(e).__name__} do not go together.")
    return answers.Model(Expansion(kernel, np.asarray(vectors), weights, edges), e._intercept_)


def routes_for(
    model: answers.Model, X: HostArray, serve: Callable[[Any], Any], dtype: Any = None
) -> list[Route[Any]]:
    """Return our routes for values on input of this ``dtype``, or with none for labels."""
    kernel, vectors = model.sums[:2]
    width = 0 if kernel.name == "precomputed" else X.shape[1]
    sizes = len(X), len(vectors), width, model.sums.shape
    on_gpu, on_cpu = costs.expansion_costs(kernel, *sizes, 4 if dtype is None else 8)
    # A GPU's labels are float64's, but its values have float32's digits.
    slower = None if dtype is None or dtype == np.float32 else stays_as_it_is(dtype)
    by_design = None if len(vectors) else _NO_VECTORS
    by_design = _READS_ONCE if kernel.name in ("linear", "precomputed") else by_design
    refused = refusal(kernel.gpu_problem(width), float64=by_design, slower=slower)
    return [Route("gpu", on_gpu, serve, refusal=refused), Route("cpu", on_cpu, serve)]


def dtype_of(X: Any) -> np.dtype[Any]:
    """Return float32 if an array or all of a frame's columns are that, and else float64."""
    kinds = [X.dtype] if hasattr(X, "dtype") else getattr(X, "dtypes", [None])
    return np.dtype("f4" if all(str(kind).lower() == "float32" for kind in kinds) else "f8")


def _is_under_way(e: Any) -> bool:
    """Whether this is the copy that :func:`answer` made, on which scikit-learn calls further."""
    return getattr(vars(e).get(_STEPS[0]), "func", None) is _serve


def _serve(e: Any, method: str, step: str, given: Any, X: HostArray) -> HostArray:
    then, shape = _conversion(e, step)
    for query, decisions in vars(e).get("_known_decisions", ()):
        if query is given:
            return then(decisions)
    model, gives_labels = model_of(e), step == "_dense_predict" and is_classifier(e)

    def by_us(device: Any) -> HostArray:
        if gives_labels:
            return answers.labels(device, model, X)
        count = len(X) * np.prod(shape, dtype=int)
        check_result_fits(running_op.get(), f"{count:,} values of float64", 8 * count)
        return answers.values(device, model, X, then, np.empty((len(X), *shape)))

    gpu, ours = routes_for(model, X, by_us, None if gives_labels else dtype_of(given))
    width = 0 if e.kernel == "precomputed" else X.shape[1]
    seconds = costs.libsvm_predict_seconds(len(X), len(model.sums.vectors), width)
    if seconds < 2 * (CPU_RATES.seconds(ours.cost) + ours.cost.host_seconds) + 2e-4:
        by_libsvm = partial(getattr(plain_class(type(e)), step), e, X)
        ours = by_sklearn(by_libsvm, Cost(host_seconds=seconds))
    return np.asarray(run(e, method, [gpu, ours]))


def _conversion(e: Any, step: str) -> tuple[Callable[[HostArray], HostArray], tuple[int, ...]]:
    """Return what turns decision values into this step's result, and the shape of one row's."""
    classes = len(e._n_support)
    if step == "_dense_decision_function":
        return np.array, (len(e._intercept_),)
    if step == "_dense_predict":
        return partial(answers.winners, classes=classes) if is_classifier(
            e
        ) else np.ndarray.flatten, ()

    def chances(decisions: HostArray) -> HostArray:
        parts = np.array_split(decisions, 1 + len(decisions) * classes**2 // _COUPLED_VALUES)
        return np.concatenate([calibration.couple(x, e._probA, e._probB, classes) for x in parts])

    return chances, (classes,)
