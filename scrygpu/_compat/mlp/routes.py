"""The MLP's routes: what they cost, and what keeps a job off a GPU."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.mlp.model import parameters_of, suits_float32
from scrygpu._dispatch.route import Result, Route, refusal
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.mlp.sparse import WIDEST_SPARSE
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.precision import FLOAT32_MAX, beyond_float32, largest_magnitude, range_problem
from scrygpu._runtime.program import Device

# SciPy takes about this many times as long for each stored entry as BLAS does for each dense one.
_SPARSE_PENALTY = 20


def network_routes(
    X: Any,
    cost: Cost,
    itemsize: int,
    run: Callable[[Device], Result],
    obstacle: Callable[[Any], str | None],
) -> list[Route[Result]]:
    """Return the routes of passes over ``X``, whose ``cost`` includes their transfers."""
    on_cpu, too_wide = cost.on_cpu(itemsize), None
    if issparse(X):
        # A GPU multiplies a dense minibatch, where the CPU visits the stored entries alone.
        on_cpu *= min(1, max(0.2, _SPARSE_PENALTY * X.nnz / math.prod(X.shape)))
        if X.shape[1] > WIDEST_SPARSE:
            too_wide = (
                f"the GPU takes up to {WIDEST_SPARSE:,} sparse features; reduce them to use it"
            )
    return [Route("gpu", cost, run, "", refusal(too_wide), obstacle), Route("cpu", on_cpu, run)]


def fit_routes(
    e: Any, problem: Problem, cost: Cost, run: Callable[[Device], Result], numpy_epochs: float
) -> list[Route[Result]]:
    """Return the routes of a fit whose arithmetic is ``cost``."""
    X = problem.X
    moved = X.size * (1 + issparse(X)) + problem.targets.size + 4 * problem.architecture.size
    cost += Cost(transfer_bytes=4 * moved)
    gpu, cpu = network_routes(X, cost, problem.dtype.itemsize, run, lambda _: _obstacle(e, problem))
    if math.isfinite(numpy_epochs):
        cpu = cpu._replace(method=f"compiled steps from epoch {numpy_epochs + 1}")
    return [gpu, cpu]


def rate_problem(e: Any) -> str | None:
    """Say so if a number that steers training is beyond float32's range."""
    numbers = ("alpha", "epsilon", "learning_rate_init")
    return beyond_float32(**{name: np.array(getattr(e, name), float) for name in numbers})


def parameter_problem(e: Any) -> str | None:
    """Say so if the fitted weights are beyond float32's range. Vanishing ones do no harm."""
    return range_problem("coefs_", max(1.0, *map(largest_magnitude, parameters_of(e))))


def stored_values(X: Any) -> Any:
    return X.data if issparse(X) else X


def _obstacle(e: Any, problem: Problem) -> str | None:
    if problem.dtype == np.float32:
        return None
    X, weights, y = stored_values(problem.X), problem.weights, largest_magnitude(problem.targets)
    x = X.largest_magnitude() if isinstance(X, DeviceMatrix) else largest_magnitude(X)
    if why := range_problem("X", x) or range_problem("y", y) or parameter_problem(e):
        return why
    # Adam squares gradients, and a regressor's grow with X twice over: input times residual.
    gradient = x * max(x, y) if problem.architecture.loss in ("squared", "poisson") else x
    if 100 * max(gradient, y) > FLOAT32_MAX**0.5:
        return f"at {max(x, y):.3g}, squared gradients go beyond float32's range; scale X and y"
    if weights is not None and weights.any():
        sizes = np.abs(weights[weights != 0])
        if not (suits_float32(sizes.min()) and suits_float32(sizes.max())):
            return "sums over sample_weight could go beyond float32's range; rescale it"
    return rate_problem(e)
