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

from scrygpu._errors import DeviceError, DeviceLostError, DeviceMemoryError, FallbackWarning
from scrygpu._kernels.table import Table
from scrygpu._placement import Job, give_up_on_gpu, place
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray
from scrygpu._shared_fit import Family, Fit, grouped, shared_by, timed, value_key
from scrygpu._sklearn import callback_management_context, validate_parameters
from scrygpu.neural_network._batch import raw_outputs, train_runs
from scrygpu.neural_network._callbacks import Reporter
from scrygpu.neural_network._fitting import Prepared, conclude, prepare
from scrygpu.neural_network._overflow import (
    Float32OverflowError,
    Start,
    fit_or_redo_on_cpu,
    redo_on_cpu,
)
from scrygpu.neural_network._predict import finish_outputs
from scrygpu.neural_network._problem import Problem, rate_problem
from scrygpu.neural_network._run import Run
from scrygpu.neural_network._stack import Stack
from scrygpu.neural_network._trainer import training_job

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
    stack.close()
    return stack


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
    table = None
    if stack is not None:
        problem = replace(stack.problem, architecture=own.architecture, shape=own.shape)
        with shared_by(fits):
            job = training_job(problem, runs)
            job.op += f" (batch of {len(runs)})"
            table = _train_as_one(job, problem, runs, stack)
    for member in batch:
        if not member.fit.error:
            with member.fit.alone():
                _conclude(member, trained=table is not None)
    if table is not None and table.device.is_gpu:
        # Where this fails, each scorer predicts for itself, and meets only its own error.
        with timed(fits, "score"), contextlib.suppress(Exception):
            _predict_ahead(problem, table, batch)


def _train_as_one(job: Job, problem: Problem, runs: Sequence[Run], stack: Stack) -> Table | None:
    """Return the table that the runs trained from, or None if each must start again alone."""
    try:
        device = place(job, runs[0].estimator.device)
    except (DeviceError, FallbackWarning):
        return None  # the obstacle may lie in rows that only some of the fits train on
    try:
        train_runs(problem, runs, stack.table(device))
    except DeviceMemoryError as error:
        note_decision(job.op, device.kind, f"each model streams its rows alone. {error}")
        loss = None
    except DeviceLostError as error:
        loss = DeviceLostError(str(error))
    else:
        return stack.table(device)
    stack.release()
    if loss:
        give_up_on_gpu(job.op, str(loss))
    for run in runs:
        run.error = loss
    return None


def _conclude(member: _Member, trained: bool) -> None:
    e, op, error = member.fit.estimator, member.prepared.op, member.run.error
    # A model cut short by Ctrl-C would be ranked as if it had finished.
    train_alone = partial(member.prepared.train, member.reporter, outlives_ctrl_c=False)
    if isinstance(error, DeviceLostError):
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
    conclude(e, member.reporter)


def _predict_ahead(problem: Problem, table: Table, batch: Sequence[_Member]) -> None:
    """The rows to score are on the device already, so all the models predict them at once."""
    able = [m for m in batch if m.query_rows and not (m.fit.error or m.run.error)]
    rows = [np.concatenate(member.query_rows) for member in able]
    outputs = raw_outputs(problem, [member.run for member in able], table, rows)
    for member, raw in zip(able, outputs, strict=True):
        if np.isfinite(raw).all():
            e, ends = member.fit.estimator, np.cumsum([len(own) for own in member.query_rows])
            parts = np.split(
                finish_outputs(raw.astype(e.coefs_[0].dtype), e.out_activation_), ends[:-1]
            )
            e._known_outputs = [
                (q.X, part) for q, part in zip(member.fit.queries, parts, strict=False)
            ]


NETWORKS = Family(_key, _fit_together, joins_folds=True)
