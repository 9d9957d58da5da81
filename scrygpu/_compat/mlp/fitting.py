"""Fits one model: lists the routes, follows the solver on the chosen one, and takes the result."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from sklearn import config_context

from scrygpu._algorithms.mlp.objective import Objective
from scrygpu._algorithms.mlp.problem import OVERFLOW
from scrygpu._algorithms.mlp.trainer import Trainer, step_cost
from scrygpu._compat.mlp import optimizers, options
from scrygpu._compat.mlp.history import History
from scrygpu._compat.mlp.model import attributes, is_best, mark_as_best, parameters_of
from scrygpu._compat.mlp.preparing import Prepared, prepared_fit
from scrygpu._compat.mlp.private import names, warn_as_sklearn
from scrygpu._compat.mlp.routes import fit_routes
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import copy_with, fitting, leave_to_sklearn, plain_class, run
from scrygpu._dispatch.route import Result, Route, no_gpu
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import Device, HostArray

# Placement cannot know when a fit will converge, so it counts on no more than these.
_EPOCHS_COUNTED_ON, _EVALUATIONS_COUNTED_ON = 30, 50
_INTERRUPTED = "Training interrupted by user."


def fit(estimator: Result, X: Any, y: Any, method: str = "fit", **params: Any) -> Result:
    """Serve ``fit`` or ``partial_fit``, whose other arguments are ``params``."""
    if reason := names.missing:
        given = {name: value for name, value in params.items() if value is not None}
        reporter = Reporter(estimator, X, y, params.get("sample_weight"))
        with fitting(estimator) as e, reporter.reporting(e):
            options.check_expressible(vars(e), training=True, reason=reason)
            plain = partial(getattr(plain_class(type(e)), method), e, X, y, **given)
            leave_to_sklearn(e, method, reason, plain)
        return estimator
    with prepared_fit(estimator, X, y, params, incremental=method != "fit") as prepared:
        train(prepared)
    return estimator


def train(prepared: Prepared, *, outlives_ctrl_c: bool = True, overflowed: bool = False) -> None:
    """Train one model into its working copy. ``overflowed`` says that a GPU has tried in vain."""
    e, problem = prepared.estimator, prepared.problem

    def on(device: Device) -> Any:
        nonlocal overflowed
        try:
            if e.solver == "lbfgs":
                return _by_lbfgs(prepared, device)
            return _by_epochs(prepared, device, outlives_ctrl_c)
        except PrecisionLost:
            overflowed = True
            raise

    routes = fit_routes(e, problem, training_cost(prepared), on, prepared.numpy_epochs)
    if overflowed:
        routes[0] = no_gpu(float64=OVERFLOW)
    method = "partial_fit" if prepared.incremental else "fit"
    with config_context(skip_parameter_validation=True):
        vars(e).update(vars(run(e, method, routes, problem.X, random_state=e._random_state)))
    # Only now is it a fallback. If float64 diverges as well, that is what the user needs to hear.
    if overflowed and all(np.isfinite(x).all() for x in (getattr(e, "loss_", 0), *e.coefs_)):
        run(e, method, [no_gpu(OVERFLOW), Route("cpu", Cost(), lambda _: None)])


def training_cost(first: Prepared, models: int = 1) -> Cost:
    """Estimate the arithmetic of one fit, or of several like it in one trainer."""
    e, architecture, rows = first.estimator, first.problem.architecture, len(first.order)
    if e.solver == "lbfgs":
        moved = Cost(transfer_bytes=8 * architecture.size, readbacks=1)
        evaluations = min(e.max_iter, e.max_fun, _EVALUATIONS_COUNTED_ON)
        return (architecture.gradient_cost(rows) + moved) * int(evaluations)
    step = step_cost(architecture, first.batch_size, kernel_of(first), models)
    epoch = step * (rows / first.batch_size) + Cost(transfer_bytes=4 * rows * models, readbacks=1)
    epochs: int = 1 if first.incremental else min(e.max_iter, _EPOCHS_COUNTED_ON)
    return epoch * epochs + Cost(transfer_bytes=16 * architecture.size * (models - 1))


def kernel_of(prepared: Prepared) -> str:
    e = prepared.estimator
    return optimizers.describe(e, optimizers.optimizer_for(e, prepared.incremental)).kernel


def _by_epochs(prepared: Prepared, device: Device, outlives_ctrl_c: bool) -> Any:
    history, problem = History(prepared, device), prepared.problem
    trainer = largest_that_fits(
        lambda window: Trainer(problem, [history.run], problem.table(device, window)),
        problem.X.shape[0],
        prepared.batch_size,
    )
    trainer.state.load()
    try:
        history.begin()
        for epoch in trainer.epochs():
            history.end_epoch(epoch)
    except KeyboardInterrupt:
        if not outlives_ctrl_c:
            raise
        warn_as_sklearn(_INTERRUPTED)
    history.finish(*trainer.state.read([0])[0])
    return history.estimator


def _by_lbfgs(prepared: Prepared, device: Device) -> Any:
    """Return a trained copy of the estimator. For callbacks, an iteration counts as an epoch."""
    problem, architecture = prepared.problem, prepared.problem.architecture
    e, reporter = copy_with(prepared.estimator, device_=device.kind, n_iter_=0), prepared.reporter
    reporter.restart(e)
    objective = largest_that_fits(partial(Objective, device, problem, e.alpha), problem.X.shape[0])

    def snapshot(packed: HostArray) -> dict[str, Any]:
        return attributes(architecture, architecture.unravel(packed.copy()))

    def before(packed: HostArray) -> None:
        # Only an evaluation shows that the last iteration was not the final one.
        reporter.begin("epoch", partial(snapshot, packed))

    def after(packed: HostArray) -> bool:
        e.n_iter_ += 1
        return reporter.end("epoch", partial(snapshot, packed))

    start = np.concatenate([array.ravel() for array in parameters_of(e)])
    limits = {"maxfun": e.max_fun, "maxiter": e.max_iter, "gtol": e.tol}
    try:
        result = objective.minimize(start, limits, before, after)
        e.loss_, packed = result.fun, result.x
        if not result.stopped:
            e.n_iter_ = int(names.check_lbfgs_result("lbfgs", result, e.max_iter))
    except KeyboardInterrupt:
        if objective.best is None:
            raise
        e.loss_, packed = objective.best
        warn_as_sklearn(_INTERRUPTED)
    was_best = is_best(e)
    vars(e).update(attributes(architecture, architecture.unravel(packed)))
    if was_best:
        mark_as_best(e)
    # Where each array lies in the vector, as scikit-learn's inherited methods expect to find it.
    ranges = list(pairwise([0, *accumulate(array.size for array in e.coefs_ + e.intercepts_)]))
    e._coef_indptr = [(*own, w.shape) for own, w in zip(ranges, e.coefs_, strict=False)]
    e._intercept_indptr = ranges[architecture.depth :]
    return e
