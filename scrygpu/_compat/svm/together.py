"""A search's support vector machines of one kernel share its rows, whatever their folds and C."""

import contextlib
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from scrygpu._algorithms.svm import expansion
from scrygpu._algorithms.svm.machines import Machine
from scrygpu._compat.shared_fit import (
    Family,
    Fit,
    data_shape,
    grouped,
    shared_by,
    timed,
    value_key,
)
from scrygpu._compat.steps import fitting, on_host
from scrygpu._compat.svm import fit as steps
from scrygpu._compat.svm.folds import joined, rows_key
from scrygpu._compat.svm.prediction import model_of
from scrygpu._compat.svm.private import kernel_of, names, why_plain
from scrygpu._runtime import jit
from scrygpu._runtime.program import HostArray

_OF_THE_KERNEL = ("kernel", "gamma", "degree", "coef0", "device")
_BYTES_FOR_A_ROW = 128
_MOST_KNOWN_VALUES = 2**24


def kernel_key(estimator: Any) -> Hashable | None:
    values = (getattr(estimator, name) for name in _OF_THE_KERNEL)
    return None if callable(estimator.kernel) else tuple(map(value_key, values))


def _fit_together(fits: Sequence[Fit]) -> None:
    requests: dict[Fit, steps.Request] = {}
    checked: dict[int, HostArray] = {}

    def postpone(fit: Fit, request: steps.Request) -> None:
        # Each fit may have converted X anew, and one copy is enough.
        requests[fit] = request._replace(X=checked.setdefault(id(fit.train), request.X))
        e = request.e
        e.intercept_ = e.dual_coef_ = e._num_iter = np.zeros(1)

    for fit in fits:
        with fit.alone():
            if why_plain(fit.estimator, fit.train.X) or fit.params.keys() - {"sample_weight"}:
                fit.estimator.fit(fit.train.X, fit.y, **fit.params)
                continue
            with fitting(fit.estimator, validate=False) as e:
                weights = fit.params.get("sample_weight")
                steps.intercepted_fit(e, fit.train.X, fit.y, weights, partial(postpone, fit))
            requests[fit] = requests[fit]._replace(e=fit.estimator)

    def key(fit: Fit) -> Hashable:
        e = fit.estimator
        classes = tuple(getattr(e, "classes_", ()))
        shared = kernel_of(e), e.device, classes, rows_key(fit, e.kernel)
        return id(fit) if requests[fit].problem() else shared

    for group in grouped((fit for fit in requests if not fit.error), key):
        _fit_group(group, [requests[fit] for fit in group])


def _fit_group(fits: list[Fit], requests: list[steps.Request]) -> None:
    machines, first = None, requests[0]
    if first.problem():
        with fits[0].alone():
            steps.fit(first.e, fits[0].train.X, fits[0].y, **fits[0].params)
        return
    with shared_by(fits):
        X, places = joined(fits, [request.X for request in requests])
        loading = jit.LOAD_SECONDS * len(fits) / fits[0].search_fits
        machines = steps.solve(requests, X, places, loading)
    if fits[0].error:
        return
    for same in grouped(range(len(fits)), lambda number: id(fits[number].train)):
        if machines and all(fits[i].only_queried for i in same):
            own = [fits[i] for i in same], [requests[i] for i in same], [machines[i] for i in same]
            _store_for_scoring(*own, first.e.device_)
            continue
        for number in same:
            with fits[number].alone():
                request = requests[number]
                request.store(machines[number]) if machines else request.by_libsvm()
                _publish(fits[number], first.e.device_)


def _publish(fit: Fit, device: str) -> None:
    """Derive the attributes that scikit-learn's ``fit`` sets once libsvm has returned."""
    e = fit.estimator
    if not (np.isfinite(e.intercept_).all() and np.isfinite(e.dual_coef_).all()):
        steps.fit(e, fit.train.X, fit.y, **fit.params)  # which words the error
    classes = len(getattr(e, "classes_", ()))
    e._intercept_, e._dual_coef_ = e.intercept_.copy(), e.dual_coef_
    if classes == 2:
        e.intercept_, e.dual_coef_ = -e.intercept_, -e.dual_coef_
    e.n_iter_, e.device_ = e._num_iter if classes else e._num_iter.item(), device


def _store_for_scoring(
    fits: list[Fit], requests: list[steps.Request], machines: list[Machine], device: str
) -> None:
    """Give one fold's models the same vectors, so that one block of the kernel scores them all."""
    first = requests[0]
    with timed(fits, "fit"):
        support = np.unique(np.concatenate([machine.support for machine in machines]))
        labels = first.y[support].astype(np.intp) * (first.classes > 1)
        support = support[np.argsort(labels, kind="stable")]
        counts, places = np.bincount(labels, minlength=first.classes), np.empty(len(first.y), int)
        places[support] = np.arange(len(support))
        vectors = np.empty((0, 0)) if first.kernel == "precomputed" else first.X[support]
        for fit, request, machine in zip(fits, requests, machines, strict=True):
            dual_coef = np.zeros((len(machine.dual_coef), len(support)))
            dual_coef[:, places[machine.support]] = machine.dual_coef
            request.store(
                machine._replace(support=support, counts=counts, dual_coef=dual_coef), vectors
            )
            _publish(fit, device)
    if device == "cpu" and len(support):
        # The scorer will meet the same error, and report it as the search was told to.
        with timed(fits, "score"), contextlib.suppress(ValueError, TypeError):
            _answer_ahead([fit.estimator for fit in fits], [rows.X for rows in fits[0].queries])


def _answer_ahead(estimators: list[Any], queries: list[Any]) -> None:
    models = list(map(model_of, estimators))
    stacked = models[0].sums._replace(weights=np.concatenate([m.sums.weights for m in models]))
    checked = [names.validate_for_predict(estimators[0], on_host(X)) for X in queries]
    if sum(map(len, checked)) * np.prod(stacked.shape) > _MOST_KNOWN_VALUES:
        return
    sums = [np.split(expansion.exact_sums(stacked, X), len(models), axis=2) for X in checked]
    for number, (e, model) in enumerate(zip(estimators, models, strict=True)):
        found = (model.outputs(own[number]) + model.intercept for own in sums)
        e._known_decisions = list(zip(queries, found, strict=True))
        e.support_vectors_ = np.empty((0, 0))


def _footprint(fit: Fit) -> float:
    rows, features, _ = data_shape(fit)
    return rows * (_BYTES_FOR_A_ROW + 4 * features * (not fit.only_queried))


MACHINES = Family(kernel_key, _fit_together, joins_folds=True, footprint=_footprint)
