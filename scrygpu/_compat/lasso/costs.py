"""Estimates whether a Gram matrix and Numba's import repay themselves against scikit-learn."""

import contextlib
import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from scrygpu._compat.gram_routes import gram_fit_cost
from scrygpu._compat.private import PrivateNames
from scrygpu._kernels.least_squares.gram import gram_cost
from scrygpu._runtime import jit
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.program import HostArray

_FEWEST_SWEEPS, _MOST_SWEEPS = 2, 1000
# On Fashion-MNIST, an alpha of a path takes this share of the sweeps of a fit from zero, and our
# loop this share of scikit-learn's time for a sweep over the Gram matrix.
_WARM_SHARE = _OUR_SHARE = 1 / 3
# scikit-learn checks, copies and centres X, and takes its norms and two gradients.
_PREPARING_PASSES = 10

_NAMES = PrivateNames(descend="linear_model._cd_fast:enet_coordinate_descent")
# Compiled code warns in the name of its caller, so this filter silences the trial fit alone.
_TRIAL_FILTER = ("ignore", None, ConvergenceWarning, re.compile(re.escape(__name__)), 0)


class Work(NamedTuple):
    """What a job asks for, besides the shape of X."""

    alpha: float | None
    """A typical one. None stands for one on the lower part of the data's own grid."""
    l1_ratio: float
    fits: int = 1
    """How many fits of all rows share one Gram matrix."""
    grams: int = 1
    """How many times the rows enter a Gram matrix of ours."""
    paths: int = 0
    alphas: int = 0


class Costs(NamedTuple):
    gpu: Cost
    cpu: Cost
    sklearn: Cost

    @property
    def gram_pays(self) -> bool:
        return _seconds(self.cpu) < _seconds(self.sklearn)


def estimate(estimator: Any, X: Any, y: HostArray, work: Work) -> Costs:
    """Return each route's cost. ``y`` has a column for each target."""
    (rows, width), targets = X.shape, y.shape[1]
    gram, one_pass = gram_cost(rows, width).on_cpu(8), Cost(memory_bytes=8 * rows * width)
    # About half of the coefficients move in a sweep, and each reads its row of the Gram matrix.
    on_gram = Cost(memory_bytes=4 * width**2)
    solves, path_solves = work.fits * targets, _WARM_SHARE * work.paths * work.alphas
    # Each path copies and multiplies four fifths of the rows, and stores the errors of the rest.
    errors = Cost(memory_bytes=8 * rows * work.alphas)
    their_start = (gram + one_pass * 4) * (0.8 * work.paths) + errors * (1.6 * work.paths)
    their_start += one_pass * (_PREPARING_PASSES * work.fits)
    their_sweep = one_pass * solves + on_gram * path_solves
    if not work.paths and estimator.precompute:
        their_start, their_sweep = their_start + gram * work.fits, on_gram * solves
    our_start = Cost(host_seconds=jit.LOAD_SECONDS)
    our_sweep = Cost(host_seconds=_seconds(on_gram * (_OUR_SHARE * (solves + path_solves))))

    outlay = _seconds(our_start + gram * work.grams) - _seconds(their_start)
    break_even = math.ceil(outlay / (_seconds(their_sweep) - _seconds(our_sweep))) + 1
    sweeps = _FEWEST_SWEEPS
    if sweeps < break_even <= min(estimator.max_iter, _MOST_SWEEPS):
        sweeps = _sweeps_on_a_sample(estimator, X, y[:, 0], work, break_even)
    on_host = our_start + our_sweep * sweeps
    return Costs(
        gram_fit_cost(rows, width, X.itemsize, 2 * solves) * work.grams + on_host,
        gram * work.grams + on_host,
        their_start + their_sweep * sweeps,
    )


def _sweeps_on_a_sample(estimator: Any, X: Any, y: HostArray, work: Work, most: int) -> int:
    """Fit a sixteenth of the rows or fewer, since only the data can tell the number of sweeps."""
    if not isinstance(X, np.ndarray):  # it is on a GPU, where the job will stay
        return most
    if _NAMES.missing:
        return _FEWEST_SWEEPS
    rows, width = X.shape
    picked = np.arange(0, rows, max(16, rows // max(8 * width, 2000)))
    # With too many columns for its rows, a sample would converge more slowly than the whole.
    columns = max(1, int(len(picked) / min(4, rows / width)))
    sample, y = np.array(X[picked, :columns], np.float64, order="F"), y[picked].astype(np.float64)
    with np.errstate(all="ignore"):
        alpha = work.alpha or 0.01 * np.abs((y - y.mean()) @ sample).max() / len(y) / work.l1_ratio
        if estimator.fit_intercept:
            sample -= sample.mean(axis=0)
            y -= y.mean()
        if not np.isfinite(alpha + np.square(sample).sum() + y @ y):
            return _FEWEST_SWEEPS  # NaN or overflow, which the fit itself reports
    if not alpha:
        return 0
    penalty = alpha * work.l1_ratio * len(y), alpha * (1 - work.l1_ratio) * len(y)
    rule = most, estimator.tol, np.random.RandomState(0), False, estimator.positive
    # catch_warnings would swap the whole list, and so undo or prolong other threads' filters.
    filters: Any = warnings.filters
    filters.insert(0, _TRIAL_FILTER)
    try:
        return int(_NAMES.descend(np.zeros(sample.shape[1]), *penalty, sample, y, *rule)[3])
    finally:
        with contextlib.suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_TRIAL_FILTER)


def _seconds(cost: Cost) -> float:
    return CPU_RATES.seconds(cost) + cost.host_seconds
