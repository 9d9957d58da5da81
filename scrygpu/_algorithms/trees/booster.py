"""Grows gradient-boosted trees on a GPU, from binned rows."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.trees.boosting_loss import MOST_OUTPUTS, Scores, drowns_the_rest, loss_cost
from scrygpu._kernels.trees.histogram import SUMS, PackedBins
from scrygpu._kernels.trees.tree import Grower, Grown, Limits, rows_per_split, tree_cost
from scrygpu._runtime.cost import Cost, core_count, speed_up_on
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import first_that_fits
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import HostArray

LOSSES = {"squared_error": "squared", "poisson": "poisson", "log_loss": "logistic"}
# Kept histograms may take as much memory as the table itself, or this much.
_KEPT_BYTES = 2**26
# scikit-learn's time on one core: for a cell of a histogram, a row that it parts, and a split.
_CELL_SECONDS, _ROW_SECONDS, _SPLIT_SECONDS = 1.7e-9, 3e-9, 1e-4
# For each node it also fills every bin, and weighs a split at each that is in use. That is most of
# the time on a wide table of few rows.
_BIN_SECONDS, _SEARCH_SECONDS = 1e-9, 5e-9
# To bin a cell. Finding the thresholds takes twice that, for each cell of up to 200,000 rows.
_BINNING_SECONDS = 7e-9


class Binned(NamedTuple):
    X: HostArray
    y: HostArray
    weights: HostArray | None


class Settings(NamedTuple):
    loss: str
    bins: int
    limits: Limits
    learning_rate: float
    iterations: int
    reads_loss: bool
    draw_masks: Callable[[np.random.Generator, int], HostArray] | None
    """Draws the features that each of this many searches for a split may use, if not all."""


class Tree(NamedTuple):
    """A tree's nodes as the device left them, and their numbers in float64."""

    nodes: HostArray
    values: HostArray
    gains: HostArray
    counts: HostArray


class Costs(NamedTuple):
    on_gpu: Cost = Cost()
    by_sklearn: Cost = Cost()
    binning_seconds: float = 0.0
    """The same on either route, but it can exceed the time of all the trees."""


def costs(
    shape: tuple[int, int],
    bins: int,
    bins_in_use: float,
    leaves: int,
    outputs: int,
    iterations: int,
) -> Costs:
    """Estimate a fit. ``bins_in_use`` is the mean over the features."""
    (rows, features), trees, cores = shape, outputs * iterations, speed_up_on(core_count())
    on_gpu = tree_cost(rows, features, bins, leaves) * trees + loss_cost(rows, outputs) * iterations
    on_gpu += Cost(transfer_bytes=rows * (features + 8 * outputs + 8))
    on_gpu += Cost(host_seconds=rows * (features + 20 * outputs) * 1e-9 + 3e-4 * trees)
    parted = rows_per_split(rows, leaves) * (leaves - 1)
    threaded = (rows + parted / 3) * features * _CELL_SECONDS + (parted + 4 * rows) * _ROW_SECONDS
    threaded += features * (bins * _BIN_SECONDS + bins_in_use * _SEARCH_SECONDS) * (2 * leaves - 1)
    by_sklearn = Cost(host_seconds=(threaded / cores + leaves * _SPLIT_SECONDS) * trees)
    binning = (rows + 2 * min(rows, 200_000)) * features * _BINNING_SECONDS
    return Costs(on_gpu, by_sklearn, binning / cores)


def obstacle(loss: str, y: HostArray | None, weights: HostArray | None) -> str | None:
    """Say why a GPU cannot take these targets and weights, if it cannot."""
    if weights is not None and weights.min() < 0:
        return "a negative sample_weight is CPU-only; drop those rows to use the GPU"
    y = y if y is None or weights is None else y[weights > 0]
    if reason := beyond_float32(y=y, sample_weight=weights):
        return reason
    if loss == "squared_error" and y is not None and drowns_the_rest(y):
        return "y has an outlier too large for the GPU's sums; clip or transform y to use the GPU"
    return None


def boost(
    gpu: GpuDevice,
    train: Binned,
    features: HostArray,
    raw: HostArray,
    settings: Settings,
    generator: np.random.Generator,
) -> Iterator[tuple[list[Tree], float | None]]:
    """Yield each iteration's trees, one for each output, and the mean loss if it is to be read.

    ``features`` is as ``Grower`` takes it, and ``raw`` holds the predictions to start from. The
    device has begun the next tree by the time that the caller gets these.
    """
    (rows, width), outputs, limits = train.X.shape, raw.shape[1], settings.limits
    if outputs > MOST_OUTPUTS:
        raise Unsupported(f"the GPU takes up to {MOST_OUTPUTS:,} classes; nothing to change")
    if reason := obstacle(settings.loss, train.y, train.weights):
        raise Unsupported(reason)
    table, loss = PackedBins(gpu, rows, width), "softmax" if outputs > 1 else LOSSES[settings.loss]
    scores, draw = Scores(gpu, loss, train.y, train.weights, raw), settings.draw_masks
    del raw
    kept_bytes = limits.leaves * width * settings.bins * SUMS.itemsize
    grower = first_that_fits(
        lambda keeps: Grower(table, scores, features, settings.bins, limits, bool(draw), keeps),
        (kept_bytes <= max(_KEPT_BYTES, train.X.size), False),
    )
    table.write(train.X)

    def begin(output: int) -> None:
        # The number of searches is known only afterwards, so a copy of the generator looks ahead.
        grower.begin(
            output, draw(copy.deepcopy(generator), 2 * limits.leaves - 1) if draw else None
        )

    def finish(output: int) -> Tree:
        # Reading the loss takes one of the first tree's readbacks.
        grown = grower.finish(output, 1 if settings.reads_loss and output == 0 else 2)
        if draw:
            draw(generator, grown.searches)
        return _in_float64(grown, rows, scores, settings)

    scores.differentiate.run()
    begin(0)
    for to_come in reversed(range(settings.iterations)):
        trees = [finish(0)]
        for output in range(1, outputs):
            grower.add_to_scores(output - 1, trees[-1].nodes, trees[-1].values)
            begin(output)
            trees.append(finish(output))
        if to_come or settings.reads_loss:
            grower.add_to_scores(outputs - 1, trees[-1].nodes, trees[-1].values)
            scores.differentiate.run()
        mean_loss = scores.mean_loss() if settings.reads_loss else None
        if to_come:
            begin(0)
        yield trees, mean_loss


def _in_float64(grown: Grown, rows: int, scores: Scores, settings: Settings) -> Tree:
    """Work out a tree's numbers from its exact sums. As in scikit-learn, only leaves shrink."""
    nodes, sums, leaves = grown.nodes, grown.nodes["sides"], grown.nodes["left"] == 0
    gradients = sums["gradient"] * grown.gradient_step
    sides = -gradients / (sums["hessian"] * grown.hessian_step + settings.limits.penalty + 1e-15)
    values, losses = _of_children(nodes, sides), _of_children(nodes, sides * gradients)
    gains = np.where(nodes["merit"] > 0, losses - (sides * gradients).sum(axis=1), -1)
    # The tree keeps just what is added, so a warm start finds the same scores again.
    values[leaves] = scores.rounded(values[leaves] * settings.learning_rate)
    return Tree(nodes, values, gains, _of_children(nodes, sums["count"], root=rows))


def _of_children(nodes: HostArray, sides: HostArray, root: int = 0) -> HostArray:
    """Give each node its own side of its parent's split."""
    own, parents = np.full(len(nodes), root, sides.dtype), np.flatnonzero(nodes["left"])
    own[nodes["left"][parents, None] + [0, 1]] = sides[parents]
    return own
