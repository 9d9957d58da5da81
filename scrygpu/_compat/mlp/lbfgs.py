"""Fits by L-BFGS: SciPy drives, and the device gives the loss and the gradient."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize

from scrygpu._algorithms.mlp.architecture import parameters_of
from scrygpu._algorithms.mlp.objective import placed_objective
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.legacy import check_lbfgs_result
from scrygpu._compat.mlp.best import is_best, mark_as_best
from scrygpu._compat.mlp.callbacks import Reporter
from scrygpu._runtime.errors import warn
from scrygpu._runtime.program import HostArray


def fit_lbfgs(estimator: Any, problem: Problem, reporter: Reporter, on_cpu: bool) -> None:
    """An iteration counts as an epoch for callbacks."""
    e, architecture = estimator, problem.architecture
    objective = placed_objective(e, problem, on_cpu)
    start = np.concatenate([array.ravel() for array in parameters_of(e)])
    e.n_iter_, stopped, current = 0, False, start

    def attributes(packed: HostArray) -> dict[str, Any]:
        return architecture.attributes(architecture.unravel(packed.copy()))

    def evaluate(packed: HostArray) -> tuple[float, HostArray]:
        # Only an evaluation shows that the last iteration was not the final one.
        reporter.begin_epoch(lambda: attributes(current))
        return objective(packed)

    def after_iteration(packed: HostArray) -> None:
        nonlocal stopped, current
        e.n_iter_, current = e.n_iter_ + 1, packed
        if stopped := reporter.end_epoch(lambda: attributes(packed)):
            raise StopIteration

    options = {"maxfun": e.max_fun, "maxiter": e.max_iter, "gtol": e.tol}
    try:
        result = minimize(
            evaluate, start, method="L-BFGS-B", jac=True, callback=after_iteration, options=options
        )
        e.loss_, packed = result.fun, result.x
        if not stopped:
            e.n_iter_ = check_lbfgs_result(result, e.max_iter)
    except KeyboardInterrupt:
        if objective.best is None:
            raise
        e.loss_, packed = objective.best
        warn("Training interrupted by user.")
    was_best = is_best(e)
    vars(e).update(architecture.attributes(architecture.unravel(packed)))
    if was_best:
        mark_as_best(e)
    e.device_ = objective.device.kind

    # Where each array lies in the vector, as scikit-learn's inherited methods expect to find it.
    ranges = list(pairwise([0, *accumulate(array.size for array in e.coefs_ + e.intercepts_)]))
    e._coef_indptr = [(*own, w.shape) for own, w in zip(ranges, e.coefs_, strict=False)]
    e._intercept_indptr = ranges[architecture.depth :]
