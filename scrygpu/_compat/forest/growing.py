"""Chooses who grows a forest's trees, and reports each to the callbacks and the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils.parallel import Parallel, delayed

from scrygpu._algorithms.forest import costs
from scrygpu._algorithms.forest.gpu_costs import gpu_cost
from scrygpu._algorithms.forest.grow import grow
from scrygpu._algorithms.forest.problem import Problem
from scrygpu._algorithms.forest.ranks import Ranks, has_few_values, rank_features
from scrygpu._compat.forest.prediction import threads_of
from scrygpu._compat.forest.tasks import Task
from scrygpu._compat.forest.trees import CRITERIA, features_drawn, fill, limits_of, why_not_grown
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import run
from scrygpu._dispatch.placement import effective_device
from scrygpu._dispatch.route import SPARSE, Route, no_gpu
from scrygpu._runtime import jit
from scrygpu._runtime.config import setting
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import Device, HostArray

# Our way on the CPU must promise this much, since scikit-learn's gives its very trees.
_MARGIN = 1.2
# That choice changes the draws, so it counts on these threads whatever n_jobs is.
_USUAL_THREADS = 2
# A sparse X is ranked as a dense one if that takes at most four times its memory.
_CELLS_FOR_AN_ENTRY = 8
# A watched fit grows its trees in about this many batches.
_REPORTS = 10


@dataclass
class Shared:
    """What a search's fits on one fold leave for each other."""

    ranks: dict[bool, Ranks] = field(default_factory=dict)
    """By whether every feature is ranked."""
    trees: dict[str, list[Any]] = field(default_factory=dict)
    """Of the forests that differ only in size, by who grew them."""


class Growth:
    """The trees that one fit adds."""

    def __init__(self, e: Any, tasks: list[Task], reporter: Reporter, shared: Shared) -> None:
        self._e, self._tasks, self._reporter, self._shared = e, tasks, reporter, shared
        self._tree, self._threads = tasks[0].tree, threads_of(e)

    def run(self, options: dict[str, Any]) -> tuple[str, list[Any]]:
        """Return who grew the trees, and the fitted trees. ``options`` are joblib's."""
        routes: list[Route[tuple[str, list[Any]]]]
        by_sklearn = partial(self._by_sklearn, options)
        sample = None if (reason := why_not_grown(self._tree)) else self._tasks[0].sample()
        if sample is None or (reason := _why_not_ranked(*sample)):
            routes = [no_gpu(reason), Route("sklearn", Cost(), by_sklearn, "scikit-learn")]
            return run(self._e, "fit", routes)

        X, y, weights = sample
        rows, features = X.shape
        classes = tuple(map(int, self._e.n_classes_)) if is_classifier(self._e) else ()
        shape = costs.Shape(
            rows,
            features,
            min(features, features_drawn(self._tree, features)),
            y.shape[1],
            max(classes, default=1),
            self._tree.splitter == "random",
            1.0 if weights is None else np.count_nonzero(weights) / rows,
            limits_of(self._tree, rows),
        )
        del sample, weights
        count, threads = len(self._tasks), self._threads
        ours = costs.cpu_seconds(shape, count, threads) + jit.LOAD_SECONDS
        theirs = costs.sklearn_seconds(shape, count, threads)
        on_gpu = gpu_cost(shape, count, threads)
        by_us = partial(self._by_us, X, y, classes, shape)
        routes = [
            Route("gpu", on_gpu, by_us),
            Route("cpu", Cost(host_seconds=ours), by_us),
            Route("sklearn", Cost(host_seconds=theirs), by_sklearn, "scikit-learn"),
        ]
        if effective_device(self._e.device) == "auto" and _is_small(shape, count, on_gpu):
            del routes[1]
        return run(self._e, "fit", routes)

    def _by_sklearn(self, options: dict[str, Any], _: Device) -> tuple[str, list[Any]]:
        if not self._reporter.has_callbacks:
            return self._served("sklearn", lambda: Parallel(**options)(self._tasks))
        quiet = Parallel(**options | {"verbose": 0})
        return self._served("sklearn", partial(self._watched, lambda own: quiet(self._tasks[own])))

    def _by_us(
        self,
        X: Any,
        y: HostArray,
        classes: tuple[int, ...],
        shape: costs.Shape,
        device: Device,
    ) -> tuple[str, list[Any]]:
        if reason := jit.why_unavailable():
            raise Unsupported(reason)
        ranks, sorts = self._shared.ranks, device.is_gpu or not shape.random_splits
        # Bytes are read so much faster than float32's bits that they repay the sort.
        sorts = sorts or issparse(X) or has_few_values(X)
        if sorts not in ranks:
            ranks.clear()
            dense = X.toarray() if issparse(X) else X
            ranks[sorts] = rank_features(dense, self._threads, sorts=sorts)
            del dense
        problem = Problem(
            ranks[sorts],
            np.ascontiguousarray(y, np.int32 if classes else np.float64),
            classes,
            CRITERIA[self._tree.criterion],
            shape.max_features,
            shape.random_splits,
            shape.limits,
        )

        def batch(own: slice) -> list[Any]:
            tasks = self._tasks[own]
            return grow(
                device,
                problem,
                [int(task.tree.random_state) for task in tasks],
                lambda index: self._weights(own.start + index),
                lambda index, grown: fill(tasks[index].tree, problem, grown),
                self._threads,
            )

        if self._reporter.has_callbacks or self._e.verbose:
            return self._served(device.kind, partial(self._watched, batch))
        return self._served(device.kind, partial(batch, slice(0, len(self._tasks))))

    def _weights(self, index: int) -> HostArray | None:
        weights = (
            self._tasks[index].sample(logs=self._e.verbose > 1 and self._is_new(index)).weights
        )
        if reason := _why_not_weighed(weights):
            raise Unsupported(reason)
        return weights

    def _is_new(self, index: int) -> bool:
        return self._reporter.logs("tree", index)

    def _served(self, grower: str, fit_trees: Callable[[], list[Any]]) -> tuple[str, list[Any]]:
        """Take the trees from a larger forest of this grower if there is one, or else fit them."""
        count, known = len(self._tasks), self._shared.trees.get(grower, [])
        has_seed = self._e.random_state is not None
        if len(known) < count or (has_seed and known[0].random_state != self._tree.random_state):
            known = self._shared.trees[grower] = fit_trees()
        return grower, known[:count]

    def _watched(self, batch: Callable[[slice], list[Any]]) -> list[Any]:
        """Fit the trees in batches, until all are there or a callback asks to stop."""
        count, reporter, trees = len(self._tasks), self._reporter, list[Any]()
        size = self._threads * ceil_div(count, _REPORTS * self._threads)
        coming: Iterator[Any] = (tree for own in spans(count, size) for tree in batch(own))
        stops = False

        def add_tree() -> None:
            nonlocal stops
            reporter.begin("tree")
            trees.append(next(coming))
            stops = reporter.end("tree", partial(self._snapshot, trees))

        reporter.restart(self._e)
        # joblib keeps the log. With one job it runs each task before it asks for the next.
        log = Parallel(1, backend="sequential", verbose=self._e.verbose)
        log(delayed(add_tree)() for _ in range(count) if not stops)
        return trees

    def _snapshot(self, trees: list[Any]) -> dict[str, Any]:
        e = self._e
        state = {"estimators_": [*e.estimators_, *trees]}
        if is_classifier(e) and e.n_outputs_ == 1:
            state |= {"classes_": e.classes_[0], "n_classes_": e.n_classes_[0]}
        return state


def _is_small(shape: costs.Shape, trees: int, on_gpu: Cost) -> bool:
    """Whether "auto" leaves a fit to scikit-learn."""
    if on_gpu.flops >= setting("thresholds").get("forest", np.inf):
        return False  # It is meant for a GPU, and must be the same forest without one.
    ours = costs.cpu_seconds(shape, trees, _USUAL_THREADS) + jit.LOAD_SECONDS
    return costs.sklearn_seconds(shape, trees, _USUAL_THREADS) < _MARGIN * ours


def _why_not_ranked(X: Any, y: HostArray, weights: HostArray | None) -> str | None:
    if issparse(X) and X.shape[0] * X.shape[1] > _CELLS_FOR_AN_ENTRY * X.nnz:
        return SPARSE
    if not np.isfinite(y).all():
        return "y is not finite; drop those rows to use the GPU"
    return _why_not_weighed(weights)


def _why_not_weighed(weights: HostArray | None) -> str | None:
    if weights is None:
        return None
    if weights.min() < 0:
        return "negative weights are CPU-only; clip them at zero to use the GPU"
    if not 0 < weights.sum() < np.inf:
        return "a tree's weights have no positive, finite sum; change them to use the GPU"
    return None
