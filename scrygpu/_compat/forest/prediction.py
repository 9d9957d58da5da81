"""A forest's predictions and leaves, which are the same bits on every route."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import is_classifier

from scrygpu._algorithms.forest import costs, cpu_prediction, gpu_prediction
from scrygpu._compat.forest.trees import KINDS, NAMES, has_categories, view_of, why_unknown
from scrygpu._compat.steps import (
    fitted,
    leave_to_sklearn,
    note_download,
    on_device,
    on_host,
    plain_class,
    run,
    why_sklearn,
)
from scrygpu._dispatch.route import Route
from scrygpu._runtime import jit
from scrygpu._runtime.cost import Cost, core_count
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

# A thread needs this many rows for its walks to outlast the calls, which hold the GIL.
_ROWS_FOR_A_THREAD = 256
_TREES_AT_ONCE = 16


def threads_of(e: Any) -> int:
    return min(int(joblib.effective_n_jobs(e.n_jobs)), core_count())


def average(estimator: Any, method: str, X: Any) -> Any:
    """Return a regressor's ``predict`` or a classifier's ``predict_proba``."""
    e = fitted(estimator)
    if reason := _why_not_walked(e, X):
        return _by_sklearn(e, method, reason, X)
    X, trees = _checked(e, X), e.estimators_
    walks = _Walks(trees, X, threads_of(e))
    routes = walks.routes(
        math.prod(_value_shape(e)),
        lambda gpu: gpu_prediction.sum_values(gpu, walks.views(), X),
        lambda: cpu_prediction.sum_values(walks.views(), np.asarray(X), walks.threads),
        walks.sum_values,
    )
    sums = run(e, "predict", routes, X)
    mean = partial(np.divide, order="C")
    if not is_classifier(e):
        return mean(sums[:, 0, 0] if e.n_outputs_ == 1 else sums[:, :, 0], len(trees))
    counts = np.atleast_1d(e.n_classes_)
    chances = [mean(sums[:, k, :count], len(trees)) for k, count in enumerate(counts)]
    return chances if len(chances) > 1 else chances[0]


def apply(estimator: Any, X: Any) -> Any:
    """Return the leaf that each row reaches in each tree."""
    e = fitted(estimator)
    if reason := _why_not_walked(e, X):
        return _by_sklearn(e, "apply", reason, X)
    return _leaves(e, "apply", _checked(e, X), np.dtype(np.intp)).T


def score_out_of_bag(e: Any, X: HostArray, y: HostArray, **options: Any) -> None:
    """Have scikit-learn score a working copy, on row numbers for X and leaves found beforehand."""
    score, trees = type(e)._set_oob_score_and_attributes, e.estimators_
    if _why_not_walked(e, X):
        score(e, X, y, **options)
        return
    narrowest = np.min_scalar_type(max(tree.tree_.node_count for tree in trees))
    found = _leaves(e, "apply (out of bag)", X, narrowest)
    leaves = dict(zip(map(id, trees), found, strict=True))

    def predictions(tree: Any, rows: HostArray) -> Any:
        return tree.tree_.value.take(leaves[id(tree)][rows[:, 0]], axis=0).swapaxes(1, 2)

    e._get_oob_predictions = predictions
    score(e, np.arange(len(X))[:, None], y, **options)
    del e._get_oob_predictions


def _leaves(e: Any, method: str, X: Any, dtype: np.dtype[Any]) -> HostArray:
    """Return (trees, rows)."""
    walks = _Walks(e.estimators_, X, threads_of(e))

    def compiled() -> HostArray:
        rows, views = np.ascontiguousarray(X), walks.views()
        leaves = np.empty((len(views), len(X)), dtype)
        for own in spans(len(views), _TREES_AT_ONCE):
            leaves[own] = cpu_prediction.find_leaves(views[own], rows, walks.threads).T
        return leaves

    routes = walks.routes(
        None,
        lambda gpu: gpu_prediction.find_leaves(gpu, walks.views(), X, dtype),
        compiled,
        partial(walks.find_leaves, dtype),
    )
    return run(e, method, routes, X)


class _Walks:
    """The walks of some rows down some trees, and the simplest way to do them."""

    def __init__(self, trees: Any, X: Any, threads: int) -> None:
        self._trees, self._X, self.threads = trees, X, threads

    def views(self) -> list[Any]:
        return [view_of(tree) for tree in self._trees]

    def routes(
        self,
        width: int | None,
        on_gpu: Callable[[Any], HostArray],
        compiled: Callable[[], HostArray],
        tree_by_tree: Callable[[], HostArray],
    ) -> list[Route[HostArray]]:
        """List the routes to sums of ``width`` values, or with None to the leaves."""
        count, nodes = len(self._trees), self._trees[0].tree_.node_count
        depth = (math.log2(nodes + 1) + self._trees[0].tree_.max_depth) / 2
        job = len(self._X), count, depth, width or 1, self.threads
        # scikit-learn's time for a call of a tree is mostly joblib's, which is spared here.
        plain = costs.sklearn_predict_seconds(*job) - costs.sklearn_predict_seconds(0, *job[1:])
        quick = costs.predict_seconds(*job)
        # The answers are the same, so what is loaded may count.
        quick += 0 if cpu_prediction.is_loaded() else jit.LOAD_SECONDS

        def with_numba(_: object) -> HostArray:
            if reason := jit.why_unavailable():
                raise Unsupported(reason)
            return compiled()

        return [
            Route("gpu", gpu_prediction.cost(self._X.shape, count, nodes, depth, width), on_gpu),
            *([Route("cpu", Cost(host_seconds=quick), with_numba)] if quick < plain else []),
            Route("cpu", Cost(host_seconds=plain), lambda _: tree_by_tree()),
        ]

    def sum_values(self) -> HostArray:
        X = np.asarray(self._X)
        sums = np.zeros((len(X), *self._trees[0].tree_.value.shape[1:]))

        def add(own: slice) -> None:
            rows, total = X[own], sums[own]
            for tree in until_abandoned(self._trees):
                total += tree.tree_.predict(rows).reshape(total.shape)

        self._by_rows(add)
        return sums

    def find_leaves(self, dtype: np.dtype[Any]) -> HostArray:
        X = np.asarray(self._X)
        leaves = np.empty((len(self._trees), len(X)), dtype)

        def find(own: slice) -> None:
            for found, tree in zip(leaves, until_abandoned(self._trees), strict=True):
                found[own] = tree.tree_.apply(X[own])

        self._by_rows(find)
        return leaves

    def _by_rows(self, walk: Callable[[slice], None]) -> None:
        """Threads share out the rows, so that each sum takes the trees in order."""
        rows = len(self._X)
        threads = max(1, min(self.threads, rows // _ROWS_FOR_A_THREAD))
        parallel_map(walk, spans(rows, ceil_div(rows, threads)), threads=threads)


def _value_shape(e: Any) -> tuple[int, int]:
    return e.n_outputs_, int(np.max(e.n_classes_)) if is_classifier(e) else 1


def _why_not_walked(e: Any, X: Any) -> str | None:
    if reason := why_unknown() or why_sklearn(NAMES, X):
        return reason
    # Users merge, thin and assemble forests by hand, and a walk does not check its bounds.
    try:
        if has_categories(e) or any(map(has_categories, e.estimators_)):
            return "categorical features are CPU-only; encode them as numbers to use the GPU"
        wanted = {(e.n_features_in_, *_value_shape(e))}
        nodes = [tree.tree_ for tree in e.estimators_]
        shapes = {(own.n_features, own.n_outputs, own.max_n_classes) for own in nodes}
        if shapes == wanted and KINDS.issuperset(map(type, e.estimators_)):
            return None
    except (AttributeError, TypeError):
        pass
    return "estimators_ holds other models than a fit gives; refit the forest to use the GPU"


def _by_sklearn(e: Any, method: str, reason: str, X: Any) -> Any:
    call = partial(getattr(plain_class(type(e)), method), e, on_host(X))
    return leave_to_sklearn(e, method.removesuffix("_proba"), reason, call)


def _checked(e: Any, X: Any) -> Any:
    if (resident := on_device(e, X, reset=False)) is not None:
        return resident
    note_download(X, "X is checked on the CPU")
    return e._validate_X_predict(on_host(X))
