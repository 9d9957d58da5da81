"""A fitted kernel machine's decision values and labels. Float32 proposes, and float64 decides."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from scrygpu._algorithms.svm import expansion
from scrygpu._algorithms.svm.expansion import Expansion, Finish
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device, HostArray

# A GPU's value stands if its likely error is below this share of the outputs' size.
_TOLERANCE = 1e-4
# A bound has every rounding go one way. Their sum is usually this much smaller, or more.
_LIKELY_SHARE = 1 / 8
_PROBED_ROWS = 512
_ROUGH = "the dual coefficients cancel beyond float32's digits; regularise more to use the GPU"


class Model(NamedTuple):
    """An expansion with intercepts. Several groups are classes, with an output for each pair."""

    sums: Expansion
    intercept: HostArray

    def outputs(self, sums: HostArray) -> HostArray:
        """Turn (..., groups, weights) into (..., outputs), without the intercepts."""
        if (classes := sums.shape[-2]) == 1:
            return sums[..., 0, :]
        first, second = np.triu_indices(classes, 1)
        return np.asarray(sums[..., first, second - 1] + sums[..., second, first])


def values(
    device: Device,
    model: Model,
    X: HostArray,
    then: Callable[[HostArray], HostArray],
    out: HostArray,
) -> HostArray:
    """Fill ``out`` with ``then`` of each row's outputs."""
    is_unsure = np.zeros(len(X), bool)
    spread = np.sqrt(model.outputs(model.sums.totals(model.sums.weights**2)))

    def finish(rows: slice, sums: HostArray, errors: HostArray) -> None:
        found = model.outputs(sums) + model.intercept
        out[rows] = then(found)
        if device.is_gpu:
            # A classifier's margin is 1, however near to the boundary these rows are.
            size = np.maximum(np.abs(found).max(axis=0), sums.shape[1] > 1)
            likely = _LIKELY_SHARE * errors[:, None] * spread
            is_unsure[rows] = ~(likely <= _TOLERANCE * size).all(axis=1)
            if is_unsure[rows].mean() > 0.5:
                raise PrecisionLost(_ROUGH, by_design=True)

    _run(device, model.sums, X, finish, np.float64)
    if len(unsure := np.flatnonzero(is_unsure)):
        out[unsure] = then(
            model.outputs(expansion.exact_sums(model.sums, X[unsure])) + model.intercept
        )
    return out


def labels(device: Device, model: Model, X: HostArray) -> HostArray:
    """Return the class that wins most of its pairs in float64, and among equals the first."""
    found, classes = np.empty(len(X), np.intp), model.sums.shape[0]
    weight = model.outputs(model.sums.totals(np.abs(model.sums.weights)))

    def vote(numbers: HostArray, rows: HostArray, dtype: type, on: Device | None) -> HostArray:
        """Label these rows, and return the numbers of those whose winner is in doubt."""
        is_unsure = np.zeros(len(rows), bool)

        def finish(own: slice, sums: HostArray, errors: HostArray) -> None:
            decisions = model.outputs(sums) + model.intercept
            found[numbers[own]], is_unsure[own] = _winners(decisions, errors, weight, classes)

        if len(rows):
            _run(on, model.sums, rows, finish, dtype)
        return np.asarray(numbers[is_unsure])

    numbers, start = np.arange(len(X)), _PROBED_ROWS
    if device.is_gpu:
        unsure = vote(numbers, X, np.float32, device)
    elif len(X) <= 2 * start:
        unsure = numbers
    else:
        # A few rows show whether float32 settles enough of them to be worth its pass.
        unsure = vote(numbers[:start], X[:start], np.float32, None)
        rest = numbers[start:]
        is_useful = len(unsure) < start / 3
        unsure = np.r_[unsure, vote(rest, X[start:], np.float32, None) if is_useful else rest]
    vote(unsure, X if len(unsure) == len(X) else X[unsure], np.float64, None)
    return found


def winners(decisions: HostArray, classes: int) -> HostArray:
    """Return each row's winner, from exact decision values."""
    return _winners(decisions, np.zeros(1), np.zeros(1), classes)[0]


def _run(device: Device | None, sums: Expansion, X: HostArray, finish: Finish, dtype: type) -> None:
    if device is not None and device.is_gpu:
        expansion.on_gpu(cast(GpuDevice, device), sums, X, finish)
    else:
        expansion.on_host(sums, X, finish, dtype)


@np.errstate(invalid="ignore", over="ignore")
def _winners(
    decisions: HostArray, errors: HostArray, weight: HostArray, classes: int
) -> tuple[HostArray, HostArray]:
    """Return each row's winner, and whether another could win within the decisions' errors."""
    first, second = np.triu_indices(classes, 1)
    rows = np.arange(len(decisions))

    def tally(chosen: HostArray, counts: HostArray | None = None) -> HostArray:
        places = (chosen + classes * rows[:, None]).ravel()
        weights = None if counts is None else counts.ravel()
        return np.bincount(places, weights, len(rows) * classes).reshape(-1, classes)

    ahead = np.where(decisions > 0, first, second)
    votes = tally(ahead)
    best = votes.argmax(axis=1)
    if not errors.any():
        return best, np.zeros(len(rows), bool)
    is_open = ~(np.abs(decisions) > errors[:, None] * weight) | np.isinf(decisions)
    least = (votes - tally(ahead, is_open))[rows, best]
    most = votes + tally(first + second - ahead, is_open)
    most[rows, best] = -1
    return best, most.max(axis=1) >= least
