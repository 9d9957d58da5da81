"""Places a boosting fit, and grows its trees on a GPU."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scrygpu._compat.trees.binned import Binned
from scrygpu._compat.trees.predictors import predictor_of, values_and_gains
from scrygpu._dispatch.legacy import Job
from scrygpu._kernels.trees.boosting_loss import MOST_OUTPUTS, Scores, drowns_the_rest, loss_cost
from scrygpu._kernels.trees.histogram import SUMS, PackedBins
from scrygpu._kernels.trees.tree import Grower, Limits, rows_per_split, tree_cost
from scrygpu._runtime.cost import Cost, core_count, speed_up_on
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import first_that_fits
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import HostArray

_LOSSES = {"squared_error": "squared", "poisson": "poisson", "log_loss": "logistic"}
# Placement cannot know when early stopping will end a fit, so it counts on no more than this.
_ITERATIONS_COUNTED_ON = 100
# Kept histograms may take as much memory as the table itself, or this much.
_KEPT_BYTES = 2**26
# scikit-learn's time on one core: for a cell of a histogram, a row that it parts, and a split.
_CELL_SECONDS, _ROW_SECONDS, _SPLIT_SECONDS = 1.7e-9, 3e-9, 1e-4
# For each node it also fills every bin, and weighs a split at each that is in use. That is most of
# the time on a wide table of few rows.
_BIN_SECONDS, _SEARCH_SECONDS = 1e-9, 5e-9


def unsupported(estimator: Any) -> str | None:
    """Name a parameter that has no kernel."""
    if not (isinstance(estimator.loss, str) and estimator.loss in _LOSSES):
        return f"loss={estimator.loss!r} has no GPU kernel"
    if estimator.interaction_cst is not None:
        return "interaction_cst has no GPU kernel"
    signs = estimator.monotonic_cst
    if signs is not None and np.any(list(signs.values()) if isinstance(signs, dict) else signs):
        return "monotonic_cst has no GPU kernel"
    return None


def boosting_job(
    op: str, estimator: Any, shape: tuple[int, ...], train: Callable[[], Binned]
) -> Job:
    """``train`` is called only if a GPU is chosen, since it may repeat the split."""
    e, (rows, features) = estimator, shape
    outputs, leaves = e.n_trees_per_iteration_, _limits(e, rows).leaves
    iterations = max(1, int(e.max_iter) - len(e._predictors))
    iterations = min(iterations, _ITERATIONS_COUNTED_ON) if e.do_early_stopping_ else iterations
    iteration = tree_cost(rows, features, int(e.max_bins) + 1, leaves) * outputs
    cost = (iteration + loss_cost(rows, outputs)) * iterations
    cost += Cost(transfer_bytes=rows * (features + 8 * outputs + 8))

    parted = rows_per_split(rows, leaves) * (leaves - 1)
    threaded = (rows + parted / 3) * features * _CELL_SECONDS + (parted + 4 * rows) * _ROW_SECONDS
    bins, in_use = features * e._bin_mapper.n_bins, e._bin_mapper.n_bins_non_missing_.sum()
    threaded += float(bins * _BIN_SECONDS + in_use * _SEARCH_SECONDS) * (2 * leaves - 1)
    tree = threaded / speed_up_on(core_count()) + leaves * _SPLIT_SECONDS
    return Job(
        op,
        "boosting",
        cost,
        cpu_seconds=tree * outputs * iterations,
        host_seconds=rows * (features + 20 * outputs) * 1e-9 + 3e-4 * outputs * iterations,
        cpu_method="scikit-learn",
        obstacle=lambda _: _obstacle(e.loss, outputs, train()),
    )


def _obstacle(loss: str, outputs: int, train: Binned) -> str | None:
    _, y, weights = train
    if outputs > MOST_OUTPUTS:
        return f"the GPU kernel takes up to {MOST_OUTPUTS:,} classes"
    if weights is not None and weights.min() < 0:
        return "a negative sample_weight has no GPU kernel"
    y = y if weights is None else y[weights > 0]
    if reason := beyond_float32(y=y, sample_weight=weights):
        return reason
    if loss == "squared_error" and drowns_the_rest(y):
        return "y has an outlier beside which a GPU's fixed point would lose the other values"
    return None


def _limits(estimator: Any, rows: int) -> Limits:
    e = estimator
    depth, least = int(min(e.max_depth or rows, rows)), int(min(e.min_samples_leaf, rows))
    leaves = min(int(e.max_leaf_nodes or rows), rows // least, 2 ** min(depth, 32))
    return Limits(leaves, depth, least, float(e.l2_regularization))


class Booster:
    """Holds the training set and its scores on a GPU."""

    def __init__(self, gpu: GpuDevice, estimator: Any, train: Binned) -> None:
        self._estimator = e = estimator
        self._rows, width = train.X.shape
        mapper, self._limits = e._bin_mapper, _limits(e, self._rows)
        bins = int(mapper.n_bins)
        table = PackedBins(gpu, self._rows, width)
        loss = "softmax" if e.n_trees_per_iteration_ > 1 else _LOSSES[e.loss]
        self.scores = Scores(gpu, loss, train.y, train.weights, e._raw_predict(train.X))
        self._has_missing = train.X.max(axis=0) == mapper.missing_values_bin_idx_
        features = np.c_[mapper.n_bins_non_missing_, self._has_missing, mapper.is_categorical_]
        self._mask = None
        if e.max_features < 1:
            self._mask = np.arange(width) < max(1, math.ceil(e.max_features * width))

        def grower(keeps: bool) -> Grower:
            options = {"masked": self._mask is not None, "keeps": keeps}
            return Grower(table, self.scores, features, bins, self._limits, **options)

        kept_bytes = self._limits.leaves * width * bins * SUMS.itemsize
        self._grower = first_that_fits(
            grower, (kept_bytes <= max(_KEPT_BYTES, train.X.size), False)
        )
        table.write(train.X)
        # Put off until a result needs it, since work that is left in the queue holds its memory.
        self._put_off: list[Callable[[], None]] = [self.scores.differentiate.run]

    def grow_iteration(self, *, reads_loss: bool) -> list[Any]:
        """Grow a tree for each output. Reading the loss takes one of the first tree's readbacks."""
        e, predictors = self._estimator, []
        for output in range(e.n_trees_per_iteration_):
            self._catch_up()
            masks = self._draw_masks(2 * self._limits.leaves - 1, ahead=True)
            tree = self._grower.grow(output, masks, 1 if reads_loss and output == 0 else 2)
            self._draw_masks(tree.searches, ahead=False)
            values, gains = values_and_gains(tree, self._limits.penalty, e.learning_rate)
            # The tree keeps just what is added, so a warm start finds the same scores again.
            leaves = tree.nodes["left"] == 0
            values[leaves] = self.scores.rounded(values[leaves])
            self._put_off.append(partial(self._grower.add_to_scores, output, tree.nodes, values))
            predictors.append(
                predictor_of(
                    tree.nodes, values, gains, self._rows, e._bin_mapper, self._has_missing
                )
            )
        self._put_off.append(self.scores.differentiate.run)
        return predictors

    def mean_loss(self) -> float:
        self._catch_up()
        return self.scores.mean_loss()

    def _catch_up(self) -> None:
        while self._put_off:
            self._put_off.pop(0)()

    def _draw_masks(self, count: int, *, ahead: bool) -> HostArray | None:
        """Shuffle a mask for each search as scikit-learn does, or look ``ahead`` at the next."""
        if self._mask is None:
            return None
        generator = self._estimator._feature_subsample_rng
        generator = copy.deepcopy(generator) if ahead else generator
        return generator.permuted(np.tile(self._mask, (count, 1)), axis=1)  # type: ignore[no-any-return]
