"""The MLP fits of a search: each begins and ends as a plain fit does, and all train at once."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_random_state, validate_data

from scrygpu._algorithms.mlp.batch import split_for_cpu, train_runs
from scrygpu._algorithms.mlp.forward import finish_outputs
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.run import Epoch, Run, Samples
from scrygpu._algorithms.mlp.scoring import Query, answer_queries
from scrygpu._algorithms.mlp.stack import Stack
from scrygpu._algorithms.mlp.state import TrainingState
from scrygpu._algorithms.mlp.table import Table
from scrygpu._compat.mlp.fitting import kernel_of, train, training_cost
from scrygpu._compat.mlp.held_out import VALIDATION_SET
from scrygpu._compat.mlp.history import History
from scrygpu._compat.mlp.model import BEST_LISTS
from scrygpu._compat.mlp.preparing import Prepared, prepared_fit
from scrygpu._compat.mlp.private import names
from scrygpu._compat.mlp.routes import fit_routes, rate_problem
from scrygpu._compat.shared_fit import (
    Family,
    Fit,
    data_shape,
    drop_frames,
    grouped,
    shared_by,
    value_key,
)
from scrygpu._compat.steps import run
from scrygpu._dispatch.route import Route
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceError, DeviceMemoryError, FallbackWarning, PrecisionLost
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.program import Device, HostArray

_SHAPE_A_STEP = ("hidden_layer_sizes", "activation", "normalization", "solver", "batch_size")
_LABELS_SAMPLED = 4096


@dataclass
class _Member:
    fit: Fit
    prepared: Prepared
    ending: contextlib.ExitStack
    """Stores the fit when it closes."""
    draws: Any
    """The state of its random generator before training."""
    samples: Samples = field(default_factory=Samples)
    query_rows: list[HostArray] = field(default_factory=list)

    def rewind(self) -> None:
        self.prepared.estimator._random_state.set_state(self.draws)


@dataclass
class _Outcome:
    """What one route of a batch has come to for one member."""

    member: _Member
    history: History
    error: Exception | None = None
    answers: HostArray | None = None
    """Its raw outputs or labels on the rows of its queries, if a GPU has found them."""

    @property
    def needs_weights(self) -> bool:
        """Whether anything will look at the model, beyond its answers."""
        m = self.member
        only_queried = m.fit.only_queried and len(m.query_rows) == len(m.fit.queries)
        return self.answers is None or not only_queried or m.prepared.reporter.has_callbacks

    def attempt(self, step: Callable[..., None], *args: Any) -> None:
        """Take one of this model's steps. Its own error ends it alone."""
        try:
            step(*args)
        except DeviceError:
            raise
        except Exception as error:
            drop_frames(error)
            self.history.run.active, self.error = False, error


def _key(estimator: Any) -> Hashable | None:
    if names.missing or (isinstance(estimator.solver, str) and estimator.solver == "lbfgs"):
        return None
    return tuple(value_key(getattr(estimator, name)) for name in _SHAPE_A_STEP)


def _footprint(fit: Fit) -> float:
    """Its first, trained and best weights, two moments, and its tables of row numbers."""
    e, (rows, features, outputs) = fit.estimator, data_shape(fit)
    if outputs == 1 and is_classifier(e):
        outputs = len(np.unique(np.asarray(fit.y)[:: 1 + rows // _LABELS_SAMPLED]))
    widths = [features, *map(int, np.ravel(e.hidden_layer_sizes)), outputs]
    itemsize = 4 if getattr(fit.train.X, "dtype", None) == np.float32 else 8
    return 5 * itemsize * sum((m + 1) * n for m, n in pairwise(widths)) + 24 * rows


def _fit_together(fits: Sequence[Fit]) -> None:
    members: list[_Member] = []
    first_of_fold: dict[int, Prepared] = {}
    with contextlib.ExitStack() as unfinished:
        for fit in fits:
            with fit.alone():
                members.append(_begin(fit, first_of_fold.get(id(fit.train))))
                unfinished.push(members[-1].ending)
                first_of_fold.setdefault(id(fit.train), members[-1].prepared)
        with sklearn.config_context(skip_parameter_validation=True):
            for group in grouped(members, _table_key):
                stack = None
                with shared_by([member.fit for member in group]):
                    stack = _stacked(group) if len(group) > 1 else None
                for batch in grouped(group, _step_key):
                    outcomes = None
                    with shared_by([member.fit for member in batch]):
                        outcomes = _train_as_one(batch, stack) if stack else None
                    for i, member in enumerate(batch):
                        with member.fit.alone():
                            _conclude(member, outcomes[i] if outcomes else None)


def _begin(fit: Fit, like: Prepared | None) -> _Member:
    e, X, ending = fit.estimator, fit.train.X, contextlib.ExitStack()
    if not fit.params.keys() <= {"sample_weight", *VALIDATION_SET}:
        e.fit(X, fit.y, **fit.params)  # which words the error
    # Models that train side by side would otherwise take turns at NumPy's global generator.
    seed = check_random_state(None).randint(2**31 - 1) if e.random_state is None else None
    prepared = ending.enter_context(prepared_fit(e, X, fit.y, fit.params, like=like, seed=seed))
    prepared.fits = fit.search_fits
    return _Member(fit, prepared, ending, prepared.estimator._random_state.get_state(legacy=False))


def _table_key(member: _Member) -> Hashable:
    problem, held_out = member.prepared.problem, member.prepared.held_out
    inputs = [problem.X] + ([held_out.problem.X] if held_out else [])
    layouts = frozenset((X.dtype, X.shape[1], issparse(X)) for X in inputs)
    # Only host rows of one kind can share a table, so any other fit gets a key of its own.
    is_resident = any(isinstance(X, DeviceMatrix) for X in inputs)
    apart = (is_resident or len({issparse(X) for X in inputs}) > 1) and id(member)
    return problem.dtype, layouts, problem.targets.dtype, problem.targets.shape[1:], apart


def _step_key(member: _Member) -> Hashable:
    problem, e = member.prepared.problem, member.prepared.estimator
    architecture = replace(problem.architecture, dropout=())
    drops, kernel = bool(problem.architecture.dropout), kernel_of(member.prepared)
    return architecture, drops, problem.shape, kernel, e.batch_size, e.device, rate_problem(e)


def _stacked(members: Sequence[_Member]) -> Stack:
    stack, checked = Stack(), dict[int, Any]()
    for member in members:
        fit, problem, held_out = member.fit, member.prepared.problem, member.prepared.held_out
        rows, held = stack.add_rows(fit.train, problem.X, fit.train.numbers), None
        if held_out and held_out.problem is problem:
            held = rows[held_out.rows]
        elif held_out:
            held = stack.add_rows(fit.params["X_val"], held_out.problem.X)
        member.samples = stack.add_samples(problem, rows)._replace(held_rows=held)
        for query in () if fit.queries_are_copied else fit.queries:
            if id(query) not in checked:
                checked[id(query)] = _checked_like(problem.X, member.prepared.estimator, query.X)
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


def _train_as_one(batch: Sequence[_Member], stack: Stack) -> list[_Outcome] | None:
    """Return the members' outcomes, or None if each must train alone."""
    e, own = batch[0].prepared.estimator, batch[0].prepared.problem
    problem = replace(stack.problem, architecture=own.architecture, shape=own.shape)
    tried: list[Device] = []

    def on(device: Device) -> list[_Outcome] | str:
        for member in batch if tried else ():
            member.rewind()
        tried.append(device)
        outcomes = [_Outcome(m, History(m.prepared, device, m.samples)) for m in batch]
        try:
            _train(problem, outcomes, stack.table(device))
        except DeviceError as error:
            stack.release()
            if not isinstance(error, DeviceMemoryError):
                raise
            return (
                "the models do not fit in GPU memory together; raise memory_limit if there is room"
            )
        return outcomes

    # The other waves count too, so that their size does not decide where the search runs.
    cost = training_cost(batch[0].prepared, round(len(batch) * batch[0].fit.waves))
    method = f"fit (batch of {len(batch)})"
    try:
        routes = fit_routes(e, problem, cost, on, min(m.prepared.numpy_epochs for m in batch))
        result = run(e, method, routes, fitted=False)
    except (DeviceError, FallbackWarning):
        if tried:
            raise
        return None  # the obstacle may lie in rows that only some of the fits train on
    if not isinstance(result, str):
        return result
    noted = Route("gpu", Cost(), lambda _: None, result)
    return run(e, method, [noted, noted._replace(backend="cpu")], fitted=False, home=tried[-1])


def _train(problem: Problem, outcomes: list[_Outcome], table: Table) -> None:
    by_run = {outcome.history.run: outcome for outcome in outcomes}

    def follow(runs: Sequence[Run]) -> None:
        for outcome in map(by_run.__getitem__, runs):
            outcome.attempt(outcome.history.begin)
        for event in train_runs(problem, runs, table):
            if isinstance(event, Epoch):
                by_run[event.run].attempt(by_run[event.run].history.end_epoch, event)
            else:
                _collect(event, table, [by_run[own] for own in event.runs])
            del event  # which holds device memory that the next trainer needs

    if table.device.is_gpu:
        follow(list(by_run))
        return
    config, settings = sklearn.get_config(), contextvars.copy_context()

    def follow_quietly(runs: Sequence[Run]) -> None:
        # One model's overflow must not raise in the step that it shares with the others.
        with sklearn.config_context(**config), np.errstate(all="ignore"):
            follow(runs)

    in_turn = any(_runs_user_code(outcome.member.prepared) for outcome in outcomes)
    threads = 1 if in_turn else min(thread_count(), len(outcomes))
    parts = split_for_cpu(problem, list(by_run), threads)
    if threads == 1:
        for part in parts:
            follow_quietly(part)
    else:
        parallel_map(lambda part: settings.copy().run(follow_quietly, part), parts)


def _runs_user_code(prepared: Prepared) -> bool:
    """Whether it does, since such code may not be safe in threads, and printed lines would mix."""
    e = prepared.estimator
    return bool(e.verbose or callable(e.scoring) or prepared.reporter.has_callbacks)


def _collect(state: TrainingState, table: Table, outcomes: list[_Outcome]) -> None:
    """Score the stopped models on their GPU, and read back those whose weights are needed."""
    stopped = {
        i: own for i, own in enumerate(outcomes) if not (own.history.run.active or own.error)
    }
    queries = {
        i: Query(np.concatenate(own.member.query_rows), own.member.fit.only_predicts)
        for i, own in stopped.items()
        if state.device.is_gpu and own.member.query_rows and own.history.keeps_trained_weights
    }
    if queries:
        # The CPU's route answers nothing, so that a fault costs a readback and not the training.
        routes: list[Route[dict[int, HostArray]]] = [
            Route("gpu", Cost(), lambda _: answer_queries(state, table, queries)),
            Route("cpu", Cost(), lambda _: {}, "each model's own predict"),
        ]
        e, start = outcomes[0].history.estimator, time.perf_counter()
        answers = run(e, f"predict (batch of {len(queries)})", routes, home=state.device)
        share = (time.perf_counter() - start) / len(queries)
        for i in queries:
            stopped[i].answers = answers.get(i)
            stopped[i].member.fit.seconds["fit"] -= share
            stopped[i].member.fit.seconds["score"] += share
    wanted = [i for i, own in stopped.items() if own.needs_weights]
    for i, result in zip(wanted, state.read(wanted), strict=True):
        stopped[i].attempt(stopped[i].history.finish, *result)


def _conclude(member: _Member, outcome: _Outcome | None) -> None:
    """Store a member's fit, after training it alone if the batch has not served."""
    fit, e = member.fit, member.prepared.estimator
    with member.ending:
        overflowed = outcome is not None and isinstance(outcome.error, PrecisionLost)
        if error := fit.error or (outcome.error if outcome and not overflowed else None):
            raise error
        if outcome is None or overflowed:
            member.rewind()
            # A model cut short by Ctrl-C would be ranked as if it had finished.
            train(member.prepared, outlives_ctrl_c=False, overflowed=overflowed)
            return
        vars(e).update(vars(outcome.history.estimator))
    if outcome.answers is None:
        return
    if outcome.answers.ndim == 1:
        outputs = np.asarray(outcome.answers[:, None] == np.arange(e.n_outputs_), np.int8)
    else:
        outputs = finish_outputs(outcome.answers.astype(e.coefs_[0].dtype), e.out_activation_)
    parts = np.split(outputs, np.cumsum([len(own) for own in member.query_rows[:-1]]))
    state = vars(fit.estimator)
    state["_known_outputs"] = [(q.X, part) for q, part in zip(fit.queries, parts, strict=False)]
    # Without a readback these are still the initial weights, from which nothing may answer.
    for name in () if outcome.needs_weights else (*BEST_LISTS, *BEST_LISTS.values()):
        state.pop(name, None)


NETWORKS = Family(_key, _fit_together, joins_folds=True, footprint=_footprint)
