"""The passes of k-means over its rows. They report only the rows that the host must look at."""

from typing import Any

import numpy as np

from scrygpu._kernels.neighbors.distances import DevicePoints, scan_cost
from scrygpu._kernels.products.tiles import (
    BUSY_GROUPS,
    LARGE,
    MEDIUM,
    NARROW,
    Tile,
    choose_tile,
    default_tile,
    dispatch_tiles,
    load_operands,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, round_up, spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

DOUBTFUL = -1
"""The label of a row whose nearest centre the bound cannot name."""

MOST_TRIALS = NARROW.cols
HUGE_GAIN = 2.0**110
"""An upper bound of this or more stands for infinity. The cap keeps sums from overflowing."""

GAIN_ERROR = 512 * 2.0**-23
"""Of a workgroup's gains, relative. No term takes more than 4 * _LONGEST_RUN + 20 roundings."""

# Lighter rows count as this in upper bounds and as nothing in lower ones, so no weight underflows.
_LIGHTEST = 2.0**-60
_LONGEST_RUN = 64
# Mesa ends an invocation's loops after 65,535 rounds in all.
_MOST_ROUNDS = 60_000


class Workspace:
    """A GPU's state for a block of rows, and its room to report on them."""

    def __init__(self, gpu: Device, rows: int, width: int, seeding: bool) -> None:
        self.labels, self.count, self.listed = (
            gpu.empty((size,), np.intp) for size in (rows, 1, 2 * rows)
        )
        if seeding:
            self.closest, self.weights = gpu.empty((rows, 2)), gpu.empty((rows,))
            self.marks = gpu.empty((round_up(rows, 4),), np.int32)
            self.run = rows_per_group(rows, width)
            self.gains = gpu.empty((ceil_div(rows, self.run) * MOST_TRIALS * 2,))


def can_assign(centres: int, width: int) -> bool:
    """Whether one workgroup's loops can visit all these centres."""
    return _rounds(_assign_tile(1, centres, width), centres, width) <= _MOST_ROUNDS


def assign_cost(rows: int, centres: int, width: int) -> Cost:
    return scan_cost(rows, max(centres, NARROW.cols), width)


def trial_cost(rows: int, width: int) -> Cost:
    return scan_cost(rows, MOST_TRIALS, width)


def rows_per_group(rows: int, width: int) -> int:
    """Return the most rows that leave the GPU busy, as each workgroup's gains are downloaded."""
    most = min(_LONGEST_RUN, _MOST_ROUNDS // _rounds(NARROW, 1, width))
    return NARROW.rows * max(1, min(most, rows // (NARROW.rows * 8 * BUSY_GROUPS)))


def assign(
    program: Program,
    rows: DevicePoints,
    centres: DevicePoints,
    labels: DeviceArray,
    count: DeviceArray,
    listed: DeviceArray,
) -> None:
    """Record setting ``labels`` to each row's nearest centre, or to ``DOUBTFUL``.

    Each row that changes or is doubtful is appended to ``listed`` as (row, label), in any order.
    """
    if not program.on_gpu:
        program.call(_assign_numpy, rows, centres, labels, count, listed)
        return
    tile = default_tile(program.gpu, _assign_tile(len(rows), len(centres), rows.width))
    tensors = {"centre_terms": centres.terms, "labels": labels, "count": count, "listed": listed}
    cost = assign_cost(len(rows), len(centres), rows.width)
    _record(program, "assign", tile, {}, rows, centres, tensors, tile.rows, cost)


def assign_products(
    program: Program,
    rows: DevicePoints,
    centres: DevicePoints,
    labels: DeviceArray,
    count: DeviceArray,
    listed: DeviceArray,
) -> None:
    """As :func:`assign`, on a GPU, for rows that hold their products with the centres."""
    tensors = {"products": rows.coordinates, "row_terms": rows.terms, "centre_terms": centres.terms}
    tensors |= {"labels": labels, "count": count, "listed": listed}
    groups, cost = (
        ceil_div(len(rows), 32),
        Cost(memory_bytes=4 * rows.coordinates.size, dispatches=1),
    )
    program.dispatch(shader("assign_products"), tensors, groups, cost, m=len(rows), n=rows.width)


def bound_gains(
    program: Program,
    rows: DevicePoints,
    trials: DevicePoints,
    closest: DeviceArray,
    weights: DeviceArray,
    gains: DeviceArray,
    run: int,
    marks: DeviceArray,
) -> None:
    """Record bounding ``sum(weights * max(0, closest - squared distance))`` for each trial.

    ``closest`` is (rows, 2): an interval for each. ``weights`` are at most 1. ``gains`` is
    (runs, trials, 2), and gets an interval for each ``run`` rows, to within ``GAIN_ERROR``. A GPU
    also notes in ``marks``, a word for each row, which trials may bring which rows closer.
    """
    if not program.on_gpu:
        program.call(_bound_gains_numpy, rows, trials, closest, weights, gains, run)
        return
    tensors = {"trial_terms": trials.terms, "closest": closest, "weights": weights, "gains": gains}
    tensors["marks"], cost = marks, trial_cost(len(rows), rows.width)
    _record(program, "try_seeds", NARROW, {"listing": False}, rows, trials, tensors, run, cost)


def list_closer(
    program: Program,
    rows: DevicePoints,
    trial: DevicePoints,
    closest: DeviceArray,
    count: DeviceArray,
    listed: DeviceArray,
    *,
    adopt: bool,
) -> None:
    """Record appending the rows that one trial may bring closer, in any order.

    With ``adopt`` the trial becomes a seed, and lowers the intervals in ``closest``.
    """
    if not program.on_gpu:
        program.call(_list_closer_numpy, rows, trial, closest, count, listed, adopt)
        return
    tensors = {"trial_terms": trial.terms, "closest": closest, "count": count, "listed": listed}
    cost, run = trial_cost(len(rows), rows.width), NARROW.rows
    variant = {"listing": True}
    _record(program, "try_seeds", NARROW, variant, rows, trial, tensors, run, cost, adopt=adopt)


def _assign_tile(rows: int, centres: int, width: int) -> Tile:
    # A workgroup visits all the centres, so only the rows can fill the GPU.
    large = rows >= BUSY_GROUPS * LARGE.rows and all(
        _rounds(tile, centres, width) <= _MOST_ROUNDS for tile in (LARGE, MEDIUM)
    )
    tile = choose_tile(1, rows, centres)
    return MEDIUM if tile == LARGE and not large else tile


def _rounds(tile: Tile, centres: int, width: int) -> int:
    return ceil_div(centres, tile.cols) * (width // tile.depth + 9)


def _record(
    program: Program,
    name: str,
    tile: Tile,
    variant: dict[str, Any],
    rows: DevicePoints,
    others: DevicePoints,
    tensors: dict[str, Any],
    run: int,
    cost: Cost,
    **params: Any,
) -> None:
    a, b = rows.coordinates, others.coordinates
    loaders, operands = load_operands(program, tile, a[None], b.mT[None], b_along_depth=True)
    dispatch_tiles(
        program,
        shader(name, tile=tile, operands=loaders, form="product", **variant),
        operands | tensors | {"row_terms": rows.terms},
        ceil_div(len(rows), run),
        cost,
        m=len(rows),
        n=len(others),
        k=a.shape[1],
        run=run,
        **params,
    )


def _scores(rows: DevicePoints, others: DevicePoints) -> HostArray:
    scores: HostArray = others.terms[:, 0] - 2 * rows.coordinates @ others.coordinates.T
    return scores


def _distances(rows: DevicePoints, trials: DevicePoints) -> tuple[HostArray, HostArray]:
    lower = _scores(rows, trials) + rows.terms[:, :1]
    return lower, lower + (trials.terms[:, 1] + rows.terms[:, 1:])


def _append(count: HostArray, listed: HostArray, entries: HostArray) -> None:
    listed[count[0] : count[0] + len(entries)] = entries
    count += len(entries)


def _assign_numpy(
    rows: DevicePoints,
    centres: DevicePoints,
    labels: HostArray,
    count: HostArray,
    listed: HostArray,
) -> None:
    scores = _scores(rows, centres)
    nearest, best = scores.argmin(axis=1), scores.min(axis=1)
    scores[np.arange(len(rows)), nearest] = np.inf
    sure = best + (centres.terms[nearest, 1] + rows.terms[:, 1]) < scores.min(axis=1)
    news = np.flatnonzero(~sure | (nearest != labels))
    labels[:] = np.where(sure, nearest, DOUBTFUL)
    _append(count, listed, np.column_stack([news, labels[news]]))


def _bound_gains_numpy(
    rows: DevicePoints,
    trials: DevicePoints,
    closest: HostArray,
    weights: HostArray,
    gains: HostArray,
    run: int,
) -> None:
    (lower, upper), weights = _distances(rows, trials), weights[:, None]
    least = np.where(weights > _LIGHTEST, weights, 0) * (closest[:, :1] - upper).clip(0, HUGE_GAIN)
    most = np.maximum(closest[:, 1:] - lower, 0)
    most = np.where(most > HUGE_GAIN, HUGE_GAIN, np.maximum(weights, _LIGHTEST) * most)
    for group, part in enumerate(spans(len(rows), run)):
        gains[group] = np.column_stack([least[part].sum(axis=0), most[part].sum(axis=0)])


def _list_closer_numpy(
    rows: DevicePoints,
    trial: DevicePoints,
    closest: HostArray,
    count: HostArray,
    listed: HostArray,
    adopt: bool,
) -> None:
    bounds = np.hstack(_distances(rows, trial))
    _append(count, listed, np.flatnonzero(bounds[:, 0] < closest[:, 1]))
    if adopt:
        np.minimum(closest, bounds, out=closest)
