"""The MLP fits of a search: each begins and ends as a plain fit does, and all train at once."""

import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.utils.validation import check_random_state, validate_data

from scrygpu._algorithms.mlp.batch import train_runs
from scrygpu._algorithms.mlp.problem import Problem, rate_problem
from scrygpu._algorithms.mlp.run import Query, Run
from scrygpu._algorithms.mlp.stack import Stack
from scrygpu._algorithms.mlp.trainer import training_job
from scrygpu._compat.legacy import callback_management_context, has_callbacks, validate_parameters
from scrygpu._compat.mlp.best import forget_parameters
from scrygpu._compat.mlp.callbacks import Reporter
from scrygpu._compat.mlp.fitting import Prepared, conclude, prepare
from scrygpu._compat.mlp.overflow import (
    Float32OverflowError,
    Start,
    fit_or_redo_on_cpu,
    redo_on_cpu,
)
from scrygpu._compat.shared_fit import Family, Fit, grouped, shared_by, value_key
from scrygpu._dispatch.legacy import Job, give_up_on_gpu, place
from scrygpu._runtime.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    FallbackWarning,
)
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray

_VALIDATION_SET = ("X_val", "y_val", "sample_weight_val")
_SHAPE_A_STEP = ("hidden_layer_sizes", "activation", "normalization", "solver", "batch_size")


@dataclass
class _Member:
    fit: Fit
    prepared: Prepared
    reporter: Reporter
    start: Start
    run: Run
    query_rows: list[HostArray] = field(default_factory=list)


def _key(estimator: Any) -> Hashable | None:
    if isinstance(estimator.solver, str) and estimator.solver == "lbfgs":
        return None
    return tuple(value_key(getattr(estimator, name)) for name in _SHAPE_A_STEP)


def _fit_together(fits: Sequence[Fit]) -> None:
    members: list[_Member] = []
    first_of_fold: dict[int, Prepared] = {}
    with contextlib.ExitStack() as callbacks:
        for fit in fits:
            with fit.alone():
                if not fit.params.keys() <= {"sample_weight", *_VALIDATION_SET}:
                    fit.estimator.fit(fit.train.X, fit.y, **fit.params)  # which words the error
                validate_parameters(fit.estimator)
                callbacks.enter_context(callback_management_context(fit.estimator))
                members.append(_begin(fit, first_of_fold.get(id(fit.train))))
                first_of_fold.setdefault(id(fit.train), members[-1].prepared)
        with sklearn.config_context(skip_parameter_validation=True):
            for group in grouped(members, _table_key):
                with shared_by([member.fit for member in group]):
                    stack = _stacked(group)
                for batch in grouped((m for m in group if not m.fit.error), _step_key):
                    _train(batch, stack)


def _begin(fit: Fit, like: Prepared | None) -> _Member:
    e, X, weights = fit.estimator, fit.train.X, fit.params.get("sample_weight")
    validation = tuple(map(fit.params.get, _VALIDATION_SET))
    if (seed := e.random_state) is None:
        # Models that train side by side would otherwise take turns at NumPy's global generator.
        e.random_state = check_random_state(None).randint(2**31 - 1)
    with sklearn.config_context(skip_parameter_validation=True):
        prepared = prepare(e, X, fit.y, weights, False, validation, like)
        e.random_state = seed
        reporter = Reporter(e, X, fit.y, weights, e.max_iter)
        return _Member(fit, prepared, reporter, Start(e), prepared.run(reporter))


def _table_key(member: _Member) -> Hashable:
    problem, held_out = member.prepared.problem, member.prepared.held_out
    inputs = [problem.X] + ([held_out.problem.X] if held_out else [])
    layouts = frozenset((X.dtype, X.shape[1], issparse(X)) for X in inputs)
    # Sparse and dense rows cannot share a table, so such a fit gets a key of its own.
    mixed = len({issparse(X) for X in inputs}) > 1 and id(member)
    return problem.dtype, layouts, problem.targets.dtype, problem.targets.shape[1:], mixed


def _step_key(member: _Member) -> Hashable:
    problem, e = member.prepared.problem, member.fit.estimator
    architecture = replace(problem.architecture, dropout=())
    drops, kernel = bool(problem.architecture.dropout), member.run.optimizer.kernel
    return architecture, drops, problem.shape, kernel, e.batch_size, e.device, rate_problem(e)


def _stacked(members: Sequence[_Member]) -> Stack | None:
    if len(members) == 1:
        return None
    stack, checked = Stack(), dict[int, Any]()
    for member in members:
        fit, problem = member.fit, member.prepared.problem
        stack.seat(member.run, problem, fit.train, fit.params.get("X_val"))
        for query in () if fit.queries_are_copied else fit.queries:
            if id(query) not in checked:
                checked[id(query)] = _checked_like(problem.X, fit.estimator, query.X)
            if checked[id(query)] is None:
                break
            member.query_rows.append(stack.add_rows(query, checked[id(query)], query.numbers))
        member.run.query = _query(member)
    stack.close()
    return stack


def _query(member: _Member) -> Query | None:
    fit, rows = member.fit, member.query_rows
    if not rows:
        return None
    only_queried = fit.only_queried and len(rows) == len(fit.queries)
    needs_weights = not only_queried or has_callbacks(fit.estimator)
    return Query(np.concatenate(rows), fit.only_predicts, needs_weights)


def _checked_like(training_X: Any, estimator: Any, X: Any) -> Any:
    """Return ``X`` as it can lie beside the training rows, or None to leave it to ``predict``."""
    try:
        X = validate_data(estimator, X, accept_sparse="csr", reset=False)
    except (ValueError, TypeError):
        return None
    fits = np.result_type(X.dtype, training_X.dtype) == training_X.dtype
    same_kind = issparse(X) == issparse(training_X)
    return X.astype(training_X.dtype, copy=False) if fits and same_kind else None


def _train(batch: Sequence[_Member], stack: Stack | None) -> None:
    fits, runs, own = [m.fit for m in batch], [m.run for m in batch], batch[0].prepared.problem
    trained = False
    if stack is not None:
        problem = replace(stack.problem, architecture=own.architecture, shape=own.shape)
        with shared_by(fits):
            job = training_job(problem, runs)
            job.op += f" (batch of {len(runs)})"
            trained = _train_as_one(job, problem, runs, stack)
    for member in batch:
        if not member.fit.error:
            with member.fit.alone():
                _conclude(member, trained)


def _train_as_one(job: Job, problem: Problem, runs: Sequence[Run], stack: Stack) -> bool:
    """Return whether the runs have trained. If not, each must start again alone."""
    try:
        device = place(job, runs[0].estimator.device)
    except (DeviceError, FallbackWarning):
        return False  # the obstacle may lie in rows that only some of the fits train on
    try:
        train_runs(problem, runs, stack.table(device))
    except DeviceMemoryError as error:
        note_decision(job.op, device.kind, f"each model streams its rows alone. {error}")
        fault = None
    except DeviceFaultError as error:
        fault = DeviceFaultError(str(error))
    else:
        return True
    stack.release()
    if fault:
        give_up_on_gpu(job.op, str(fault))
    for run in runs:
        run.error = fault
    return False


def _conclude(member: _Member, trained: bool) -> None:
    e, op, error = member.fit.estimator, member.prepared.op, member.run.error
    # A model cut short by Ctrl-C would be ranked as if it had finished.
    train_alone = partial(member.prepared.train, member.reporter, outlives_ctrl_c=False)
    if isinstance(error, DeviceFaultError):
        member.start.restore()
        train_alone(True)
    elif not trained:
        member.start.restore()
        fit_or_redo_on_cpu(e, op, train_alone)
    elif isinstance(error, Float32OverflowError):
        member.start.restore()
        redo_on_cpu(e, op, train_alone)
    elif error:
        raise error
    query = member.run.query if trained and not error else None
    if query and not member.run.needs_weights:
        forget_parameters(e)  # the GPU has checked the trained ones
    conclude(e, member.reporter)
    if query:
        _hand_over(member, query)


def _hand_over(member: _Member, query: Query) -> None:
    """Let the estimator answer its scorer with the outputs that the GPU has found."""
    fit = member.fit
    fit.seconds["fit"] -= query.seconds
    fit.seconds["score"] += query.seconds
    if query.outputs is not None:
        parts = np.split(query.outputs, np.cumsum([len(own) for own in member.query_rows[:-1]]))
        fit.estimator._known_outputs = [
            (rows.X, part) for rows, part in zip(fit.queries, parts, strict=False)
        ]


NETWORKS = Family(_key, _fit_together, joins_folds=True)
